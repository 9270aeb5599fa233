//! Triggers and structural tags that are malformed, costly or many.

use sampler_decode::{GenerationParams, GrammarLimits, GuideCompiler, Piece, Tokenizer};
use serde_json::{Value, json};

use crate::guides::*;
use crate::triggers::{lazy, tags};
use crate::{assert_refused, params};

#[test]
fn bad_triggers_and_tags_are_refused_by_name() {
    let with = |mut request: Value, key: &str, value| {
        request[key] = value;
        request
    };
    let regex_tag =
        json!([{"begin": "<f=", "content": {"type": "regex", "pattern": "a"}, "end": ""}]);
    for (request, words) in [
        (
            json!({"grammar_triggers": ["a"]}),
            "needs `guided_decoding`",
        ),
        (
            json!({"guided_decoding": {"choice": []}}),
            "`guided_decoding.choice` is empty",
        ),
        (lazy(json!("")), "has an empty string"),
        (
            lazy(json!({"type": 4, "value": "a"})),
            "`grammar_triggers` must be",
        ),
        (
            with(lazy(json!("a")), "grammar_triggers", json!(vec!["a"; 65])),
            "the limit is 64",
        ),
        (
            with(tags(json!({})), "grammar_triggers", json!(["a"])),
            "triggers of its own",
        ),
        (tags(json!({"triggers": ["<g"]})), "tag 0 has 0"),
        (tags(json!({"triggers": ["<f", "<f=b"]})), "tag 1 has 2"),
        (tags(json!({"tags": []})), "needs a tag"),
        (
            tags(json!({"tags": regex_tag})),
            r#"tags[0].content.type` must be "json_schema""#,
        ),
        (
            tags(json!({"type": "sequence"})),
            r#"must be "triggered_tags""#,
        ),
        (
            tags(json!({"excludes": ["a"]})),
            "format.excludes` is not a parameter",
        ),
    ] {
        assert_refused(GenerationParams::from_value(request), words);
    }
    let uncounted = json!({"grammar": "start: a\na[stop=\"b\"]: /a*/"});
    for (request, words) in [
        (lazy(json!("<g")), "cannot begin with trigger 0"),
        (lazy(json!({"token": 1})), "cannot begin with trigger 0"),
        (
            lazy(json!({"token": vocab() - 1})),
            "which the vocabulary lacks",
        ),
        (
            lazy(json!({"token": u32::MAX})),
            "which the vocabulary lacks",
        ),
        (lazy(json!({"pattern": "a(?!b)"})), "look-around"),
        (lazy(json!({"pattern": r"\ba"})), "not supported"),
        (lazy(json!({"pattern": "a*"})), "matches the empty text"),
        (
            lazy(json!({"pattern": "((a{999}){999}){999}"})),
            "limit of 4096 states",
        ),
        (
            with(lazy(json!("a")), "guided_decoding", uncounted),
            "cannot wait for a trigger",
        ),
    ] {
        assert_refused(compile(&request, "a"), words);
    }
}

#[test]
fn the_search_for_triggers_is_held_to_the_budget() {
    // Every word of twelve letters leaves this pattern in a state of its own.
    let letters = |word: u32| (0..12).map(move |at| b"ab"[(word >> at & 1) as usize]);
    let words = (0..4096).map(|word| Piece::Bytes(letters(word).collect()));
    let tokenizer = Tokenizer::from_pieces(words);
    let limits = GrammarLimits::default().mask_work(5_000_000);
    let compiler = GuideCompiler::new(&tokenizer, 4096).with_limits(limits);
    let first_mask = |pattern| {
        compiler
            .compile(&params(lazy(json!({"pattern": pattern}))), &[0], &[])
            .unwrap()
            .allowed()
    };
    assert_refused(first_mask("a[ab]{20}c"), "`grammar.mask_work`");
    first_mask("a{20}c").unwrap();
}

#[test]
fn many_tools_fit_the_default_budget() {
    let tag = |index| {
        let properties = json!({format!("a{index}"): {"type": "string"}, "b": {"type": "integer"}});
        let schema =
            json!({"type": "object", "properties": properties, "additionalProperties": false});
        json!({"begin": format!("<f={index}>"), "schema": schema, "end": "</f>"})
    };
    let tags = json!({"triggers": ["<f="], "structures": (0..128).map(tag).collect::<Value>()});
    let request = json!({"guided_decoding": {"structural_tag": tags}});
    assert_only(&mut after(&request, "a", "<f=|12|1|>|{| |\"|a|12"), "1");
}
