//! Small `tokenizer.json` files of both common kinds.

use sampler_decode::{Detokenizer, GenerationParams, Piece, Tokenizer};
use serde_json::{Map, Value, json};

use crate::assert_refused;

fn file(tokens: &[&str], merges: &[&str], parts: Value) -> String {
    let ids = tokens.iter().zip(0..);
    let vocab: Map<_, _> = ids.map(|(&t, id)| (t.to_owned(), json!(id))).collect();
    let mut file = json!({
        "version": "1.0",
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [{
            "id": 0, "content": tokens[0], "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        }],
        "model": {"type": "BPE", "vocab": vocab, "merges": merges, "byte_fallback": true},
    });
    for (key, part) in parts.as_object().unwrap() {
        file[key] = part.clone();
    }
    file.to_string()
}

fn decode(tokenizer: &Tokenizer, ids: &[u32]) -> String {
    let mut detokenizer = Detokenizer::new(tokenizer, &GenerationParams::default()).unwrap();
    let mut text = String::new();
    for &id in ids {
        detokenizer.push(id, &mut text);
    }
    detokenizer.finish(&mut text);
    text
}

#[test]
fn a_byte_level_vocabulary_round_trips() {
    let byte_level = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true});
    let tokens = ["<s>", "a", "Ġ", "Ċ", "â", "Ĥ", "¬", "Ġa", "Â", "Ń"];
    let parts = json!({"pre_tokenizer": byte_level, "decoder": byte_level});
    let tokenizer = Tokenizer::from_json(&file(&tokens, &["Ġ a"], parts)).unwrap();
    let ids = tokenizer.encode("<s>a a\n€\u{ad}", true).unwrap();
    assert_eq!(ids, [0, 1, 7, 3, 4, 5, 6, 8, 9]);
    assert_eq!(decode(&tokenizer, &ids), "a a\n€\u{ad}");
    assert_eq!(tokenizer.piece(0), Some(&Piece::Special("<s>".into())));
    assert_eq!(
        decode(&tokenizer, &[1, 99, 1]),
        "aa",
        "spare ids have no text"
    );
}

#[test]
fn a_byte_fallback_vocabulary_round_trips() {
    let sequence = json!({"Sequence": {"id": "A", "type_id": 0}});
    let parts = json!({
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, sequence],
            "pair": [sequence, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}},
        },
        "decoder": {"type": "Sequence", "decoders": [
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]},
    });
    let tokens = ["<s>", "<0xE2>", "<0x82>", "<0xAC>", "▁", "a", "▁a"];
    let tokenizer = Tokenizer::from_json(&file(&tokens, &["▁ a"], parts)).unwrap();
    assert_eq!(tokenizer.encode("a€ a", false).unwrap(), [6, 1, 2, 3, 6]);
    let ids = tokenizer.encode("a€ a", true).unwrap();
    assert_eq!(ids, [0, 6, 1, 2, 3, 6]);
    assert_eq!(decode(&tokenizer, &ids), " a€ a");
}

#[test]
fn an_unusable_file_is_refused_with_its_cause() {
    let parts = json!({"decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true}});
    assert_refused(
        Tokenizer::from_json(&file(&["<s>"], &[], parts)),
        "WordPiece",
    );
    assert_refused(Tokenizer::from_json("{\"model\":"), "EOF");
    assert_refused(Tokenizer::from_file("no/such.json"), "no/such.json");
}
