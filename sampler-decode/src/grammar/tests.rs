//! The matcher, and the rewriting of schemas, against llguidance's own parser on the request as sent.

use llguidance::api::GrammarWithLexer;
use serde_json::json;

use super::*;
use crate::{JsonSchema, Piece};

const END: u32 = 0;

/// Bytes, and tokens that run across lexemes.
fn compiler() -> GrammarCompiler {
    let special = ["<end>", "<tool>"].map(|name| Piece::Special(name.into()));
    let bytes = (b' '..=b'~')
        .chain(*b"\n\xc3\xa9")
        .map(|byte| Piece::Bytes(vec![byte]));
    let longer =
        r#"ab|abc|bc|aa|if|if(|1+|12|))| a|a |  |{"|":|": |",|"}|"]|, |[1|1]|1,|},|é|null|true"#;
    let longer = longer.split('|').map(Piece::text);
    let pieces: Vec<_> = special.into_iter().chain(bytes).chain(longer).collect();
    GrammarCompiler::new(&Tokenizer::from_pieces(pieces.clone()), pieces.len()).unwrap()
}

/// Compares every mask along seeded walks. Backslashes are left out: see `ANY_NAME`.
#[track_caller]
fn assert_same_masks(guide: &GuidedDecoding, sent: GrammarWithLexer) {
    let compiler = compiler();
    let vocabulary = &compiler.vocabulary;
    let mut end_ids = vocabulary.empty_set();
    end_ids.allow_token(END);
    let ours = compiler.compile(guide, &[END]).unwrap();
    let start = (ours, Unmetered::new(sent, vocabulary, end_ids).unwrap());
    let (mut seed, mut longest) = (1_u64, 0);
    for _ in 0..20 {
        let ((mut ours, mut theirs), mut text) = (start.clone(), Vec::new());
        for _ in 0..30 {
            let allowed = |mask: &[u32]| -> Vec<u32> {
                let ids = (0..vocabulary.size).filter(|&id| vocabulary.text_of(id) != Some(b"\\"));
                ids.filter(|id| mask[*id as usize / 32] >> (id % 32) & 1 == 1)
                    .collect()
            };
            let mut tokens = allowed(&ours.mask().unwrap());
            let after = String::from_utf8_lossy(&text);
            assert_eq!(
                tokens,
                allowed(theirs.mask().unwrap().as_slice()),
                "{guide:?} after {after:?}"
            );
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            // Half the time a quote or a bracket is preferred, or no string would ever end.
            let closes = |&id: &u32| {
                vocabulary
                    .text_of(id)
                    .is_some_and(|text| b"\"]}".contains(&text[0]))
            };
            if seed >> 63 == 1 && tokens.iter().any(closes) {
                tokens.retain(closes);
            }
            tokens.retain(|&id| id != END);
            let Some(&token) = tokens.get((seed >> 33) as usize % tokens.len().max(1)) else {
                break;
            };
            ours.accept(token).unwrap();
            assert!(theirs.accept(token).unwrap());
            text.extend(vocabulary.text_of(token).unwrap_or(b"<tool>"));
        }
        longest = longest.max(text.len());
    }
    assert!(longest > 2, "{guide:?} was hardly followed");
}

#[test]
fn lark_has_the_masks_of_llguidance() {
    for source in [
        "start: (\"a\" | \"ab\") \"bc\" /[0-9]+/ \"0\"?",
        "start: sum\nsum: sum \"+\" atom | atom\natom: /[0-9]+/ | \"(\" sum \")\"\n%ignore \" \"",
        "start: (\"if\" \"(\" NAME \")\" | NAME \"=\")+\nNAME: /[a-i]+/\n%ignore /[ \\n]+/",
        "%llguidance {\"allow_initial_skip\": true}\nstart: \"a\"~2..5 [\"b\"]\n%ignore \" \"",
        "start: start start | /[ab]?/ | \"(\" start \")\"",
        "start: head \"!\" head\nhead[lazy]: /[a-c]*b/",
        "start: text \"!\"\ntext[capture, suffix=\"bc\"]: /[a-c]*/",
        "start: WORD (\",\" WORD)*\nWORD: /[a-c]{1,3}/ & ~/a+/",
        "start: /[ab]*/ <tool> \"c\" <tool>? \"if\"i",
        "%import common.INT\nstart: INT \" \" %regex {\"substring_chars\": \"abcab\"}",
        "start: \"a\" %json {\"type\": \"array\", \"maxItems\": 1, \"items\": {\"type\": \"null\"}} \"b\"",
        "start: \"a\" (%json {\"const\": [1]} | %json {\"const\": {\"a\": 1}})+",
    ] {
        let guide = GuidedDecoding::Grammar(source.into());
        assert_same_masks(&guide, GrammarWithLexer::from_lark(source.into()));
    }
}

#[test]
fn a_rewritten_schema_has_the_masks_of_the_original() {
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    for schema in [
        json!({}),
        json!({"type": "object", "properties": {"b": text, "a": number}, "required": ["c", "a"]}),
        json!({"type": "object", "properties": {"a": text}, "additionalProperties": number}),
        json!({"type": "object", "properties": {"ab": number}, "patternProperties": {"^a": {"minimum": 1}}}),
        json!({"type": "object", "properties": {"a": {}}, "patternProperties": {"^a": {"type": "array"}}, "additionalProperties": false}),
        json!({"type": "object", "properties": {"a": text, "b": text}, "additionalProperties": false, "minProperties": 1, "maxProperties": 1}),
        json!({"type": "object", "allOf": [{"properties": {"b": text}}], "properties": {"a": text}, "$ref": "#/$defs/c",
            "$defs": {"c": {"properties": {"c": number}, "required": ["a", "b", "c"]}}}),
        json!({"type": "array", "prefixItems": [number, {"enum": ["a", [1], {"b": null}]}], "items": {"$ref": "#"}, "minItems": 1}),
        json!({"type": ["string", "number"], "pattern": "^a+b", "maxLength": 4, "exclusiveMinimum": 0.5, "maximum": 120}),
        json!({"oneOf": [{"const": "abc"}, {"const": 12}, {"type": "array", "items": false}]}),
        json!({"enum": ["ab", "abc", "bc", 1], "pattern": "^a", "x-guidance": {"whitespace_flexible": false}}),
    ] {
        let guide = GuidedDecoding::Schema(JsonSchema::new(schema.clone()).max_whitespace(None));
        assert_same_masks(&guide, GrammarWithLexer::from_json_schema(schema));
    }
}
