//! JSON schemas: what is enforced, what is listed, and what is refused.

use sampler_decode::{Grammar, GuidedDecoding, JsonSchema, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::grammars::{COMPILER, END, assert_language, matches};
use crate::{assert_refused, params};

fn compile(schema: Value) -> Result<Grammar> {
    COMPILER.compile(&GuidedDecoding::Json(schema), &[END])
}

fn compile_request(guide: Value) -> Result<Grammar> {
    let guide = params(json!({"guided_decoding": guide})).guided_decoding;
    COMPILER.compile(&guide.unwrap(), &[END])
}

fn listed(grammar: &Grammar) -> Vec<String> {
    let unenforced = grammar.unenforced().iter();
    unenforced
        .map(|entry| format!("{} {}", entry.keyword, entry.path))
        .collect()
}

/// The schema holds for these texts, and lists exactly these keywords, which `strict` refuses.
#[track_caller]
fn assert_schema(schema: Value, inside: &[&str], outside: &[&str], unenforced: &[&str]) {
    let grammar = compile(schema.clone()).unwrap();
    assert_eq!(listed(&grammar), unenforced, "{schema}");
    let strict = compile_request(json!({"json": schema, "strict": true}));
    match grammar.unenforced().first() {
        Some(first) => assert_refused(strict, &format!("`strict` is set, but {first}")),
        None => assert_language(strict, inside, outside),
    }
    assert_language(Ok(grammar), inside, outside);
}

#[test]
fn whatever_pydantic_and_zod_emit_compiles() {
    #[derive(Deserialize)]
    struct Case {
        name: String,
        schema: Value,
        inside: Vec<String>,
        outside: Vec<String>,
    }
    let lines = [
        include_str!("../schemas/pydantic.jsonl"),
        include_str!("../schemas/zod.jsonl"),
    ];
    let mut unenforced = Vec::new();
    for line in lines.into_iter().flat_map(str::lines) {
        let Case {
            name,
            schema,
            inside,
            outside,
        } = serde_json::from_str(line).unwrap();
        let grammar = compile(schema).unwrap_or_else(|error| panic!("{name}: {error}"));
        for text in inside.iter().chain(&outside) {
            assert_eq!(
                matches(&grammar, text),
                inside.contains(text),
                "{name}: {text}"
            );
        }
        unenforced.extend(
            listed(&grammar)
                .iter()
                .map(|entry| format!("{name}: {entry}")),
        );
    }
    // The patterns have lookaheads.
    let expected = [
        "set: uniqueItems #",
        "duration: pattern #",
        "hostname: pattern #",
        "emoji: pattern #",
        "lookahead: pattern #",
        "exclusive: oneOf #",
    ];
    assert_eq!(unenforced, expected);
}

#[test]
fn whitespace_is_bounded_unless_the_request_says_otherwise() {
    let spaced = |count| format!("{{\"a\":{}1}}", "\n".repeat(count));
    let default = JsonSchema::DEFAULT_MAX_WHITESPACE as usize;
    for (guide, bound) in [
        (json!({"json": {}}), default),
        (json!({"json_object": true}), default),
        (json!({"grammar": "start: %json {}"}), default),
        (json!({"json": {}, "max_whitespace": 0}), 0),
        (json!({"json_object": true, "max_whitespace": 3}), 3),
        (
            json!({"json": {"x-guidance": {"whitespace_pattern": "\n{1,2}"}}}),
            2,
        ),
    ] {
        assert_language(
            compile_request(guide),
            &[&spaced(bound)],
            &[&spaced(bound + 1)],
        );
    }
    let unbounded = compile_request(json!({"json": {}, "max_whitespace": -1}));
    assert_language(unbounded, &[&spaced(10 * default)], &[]);
}

#[test]
fn the_options_of_a_schema_are_checked() {
    let read =
        |guide| sampler_decode::GenerationParams::from_value(json!({"guided_decoding": guide}));
    assert_refused(
        read(json!({"json": {}, "max_whitespace": -2})),
        "or -1 for no bound",
    );
    assert_refused(
        read(json!({"regex": "a", "max_whitespace": 1})),
        "goes only with `json`",
    );
    assert_refused(read(json!({"strict": true})), "exactly one of");
}

#[test]
fn unknown_formats_and_keywords_are_annotations() {
    let schema = json!({"type": "string", "format": "path", "x-order": 1, "uniqueItems": false});
    assert_schema(schema, &[r#""a b""#], &["1"], &[]);
}

#[test]
fn property_names_are_enforced() {
    let named = |names| json!({"type": "object", "propertyNames": names, "additionalProperties": {"type": "null"}});
    let (a, ab, c) = (r#"{"a":null}"#, r#"{"a":null,"b":null}"#, r#"{"cc":null}"#);
    let wrong = r#"{"a":1}"#;
    assert_schema(named(json!({"type": "string"})), &[a, c], &[wrong], &[]);
    assert_schema(
        named(json!({"enum": ["a", "b"]})),
        &["{}", a, ab],
        &[c, wrong],
        &[],
    );
    assert_schema(named(json!({"pattern": "^c"})), &[c], &[a], &[]);
    assert_schema(named(json!({"maxLength": 1})), &[ab], &[c], &[]);
    assert_schema(named(json!(false)), &["{}"], &[a], &[]);
    assert_schema(
        named(json!({"format": "email"})),
        &[a],
        &[wrong],
        &["propertyNames #"],
    );
    let declared = json!({"properties": {"a": {}, "cc": {}}, "propertyNames": {"const": "a"}});
    assert_schema(declared, &[a], &[c], &[]);
}

#[test]
fn what_no_grammar_holds_is_listed_and_the_rest_holds() {
    let overlapping =
        json!([{"type": "object", "required": ["a"]}, {"type": "object", "required": ["b"]}]);
    let (nulls, two) = (json!({"type": "null"}), json!({"a": {}, "b": {}}));
    for (schema, inside, outside, keyword) in [
        (
            json!({"type": "array", "items": nulls, "uniqueItems": true}),
            "[null,null]",
            "[1]",
            "uniqueItems",
        ),
        (
            json!({"type": "integer", "not": {"const": 0}}),
            "0",
            "0.5",
            "not",
        ),
        (
            json!({"oneOf": overlapping}),
            r#"{"a":1,"b":1}"#,
            "{}",
            "oneOf",
        ),
        (
            json!({"type": "string", "pattern": "^(?!a)", "maxLength": 1}),
            r#""a""#,
            r#""bb""#,
            "pattern",
        ),
        (
            json!({"type": "string", "pattern": r"\ba"}),
            r#""b""#,
            "1",
            "pattern",
        ),
        (
            json!({"items": [{}], "unevaluatedItems": false, "type": "array"}),
            "[1,2]",
            "1",
            "unevaluatedItems",
        ),
        (
            json!({"type": "array", "contains": nulls}),
            "[]",
            "1",
            "contains",
        ),
        (
            json!({"type": "object", "dependentRequired": {"a": ["b"]}}),
            r#"{"a":1}"#,
            "1",
            "dependentRequired",
        ),
        (
            json!({"type": "object", "unevaluatedProperties": false}),
            r#"{"a":1}"#,
            "1",
            "unevaluatedProperties",
        ),
        (
            json!({"type": "object", "properties": two, "minProperties": 2}),
            "{}",
            "1",
            "minProperties",
        ),
        (
            json!({"type": "object", "patternProperties": {"a": nulls, "b": nulls}}),
            r#"{"a":1}"#,
            "1",
            "patternProperties",
        ),
        (
            json!({"type": "number", "multipleOf": 1e-300, "minimum": 0}),
            "1",
            "-1",
            "multipleOf",
        ),
        (
            json!({"type": "null", "$ref": "https://example.com/other.json"}),
            "null",
            "1",
            "$ref",
        ),
        (
            json!({"enum": [1, 9_007_199_254_740_993_u64]}),
            "1",
            "2",
            "enum",
        ),
    ] {
        let outer = json!({"type": "object", "properties": {"x/y": schema}});
        let [inside, outside] = [inside, outside].map(|value| format!(r#"{{"x/y":{value}}}"#));
        assert_schema(
            outer,
            &[&inside],
            &[&outside],
            &[&format!("{keyword} #/properties/x~1y")],
        );
    }
}

#[test]
fn divisors_that_would_overflow_are_listed() {
    let both = |a, b| json!({"type": "integer", "multipleOf": a, "allOf": [{"multipleOf": b}]});
    assert_schema(both(4, 6), &["12"], &["4", "6"], &[]);
    assert_schema(
        both(70_000, 70_001),
        &["70000"],
        &["1"],
        &["multipleOf #/allOf/0"],
    );
}

#[test]
fn only_keywords_that_apply_are_listed_and_each_once() {
    let set = json!({"$ref": "#/$defs/set"});
    let schema = json!({
        "type": "array",
        "prefixItems": [set, set, {"if": {"const": 1}, "then": false}],
        "$defs": {"set": {"uniqueItems": true}, "unused": {"uniqueItems": true}},
    });
    let expected = [
        "uniqueItems #/$defs/set",
        "if #/prefixItems/2",
        "then #/prefixItems/2",
    ];
    assert_schema(schema, &["[]"], &["{}"], &expected);
}

#[test]
fn a_one_of_is_exact_where_its_options_exclude_each_other() {
    let tagged = |tag| json!({"properties": {"k": {"const": tag}}, "required": ["k"]});
    let schema = json!({
        "type": "object",
        "oneOf": [{"$ref": "#/$defs/one"}, tagged(2)],
        "$defs": {"one": tagged(1)},
    });
    assert_schema(schema, &[r#"{"k":1}"#, r#"{"k":2}"#], &[r#"{"k":3}"#], &[]);
    // Without the type, a string fits both.
    assert_schema(
        json!({"oneOf": [tagged(1), tagged(2)]}),
        &[],
        &[],
        &["oneOf #"],
    );
    let numbers = json!({"oneOf": [{"type": "integer"}, {"type": "number"}]});
    assert_schema(numbers, &["1.5"], &[], &["oneOf #"]);
}

#[test]
fn an_escape_cannot_spell_a_property_again() {
    for others in [json!(true), json!({"type": "string"})] {
        let schema =
            json!({"properties": {"a": {"type": "integer"}}, "additionalProperties": others});
        let outside = [
            r#"{"a":1,"\u0061":"x"}"#,
            r#"{"\u0061":"x"}"#,
            r#"{"a":1,"a":"x"}"#,
        ];
        assert_schema(schema, &[r#"{"a":1,"b\n":"x"}"#], &outside, &[]);
    }
}

#[test]
fn references_follow_pointers_anchors_and_ids() {
    let target = json!({"$id": "../b/t.json", "$anchor": "it", "type": "null"});
    for reference in [
        "#/$defs/a%20~1",
        "/b/t.json",
        "https://example.com/b/t.json#it",
    ] {
        let defs = json!({"a /": target});
        let schema =
            json!({"$id": "https://example.com/a/s.json", "$defs": defs, "$ref": reference});
        assert_schema(schema, &["null"], &["1"], &[]);
    }
    let inner = json!({"$id": "b/inner.json", "$ref": "t.json"});
    let defs =
        json!({"a": {"$id": "t.json", "type": "null"}, "b": {"$id": "b/t.json", "const": 1}});
    for (draft, fits, other) in [("draft-07", "null", "1"), ("draft/2020-12", "1", "null")] {
        let schema = json!({"$schema": draft, "allOf": [inner], "$defs": defs});
        assert_schema(schema, &[fits], &[other], &[]);
    }
    let beside = json!({"type": "array", "items": {"$ref": "#", "maxItems": 1}});
    assert_schema(beside, &["[[],[[]]]"], &["[[[],[]]]"], &[]);
}

#[test]
fn a_part_that_nothing_fits_is_left_out() {
    let empty = json!({"type": "integer", "minimum": 2, "maximum": 1});
    let schema = json!({"properties": {"a": {"$ref": "#/$defs/e"}}, "$defs": {"e": empty}});
    assert_schema(schema, &["{}"], &[r#"{"a":1}"#], &[]);
    let needed = json!({"type": "object", "properties": {"a": empty}, "required": ["a"]});
    for schema in [needed, json!(false), json!({"$ref": "#"})] {
        assert_refused(compile(schema), "no value fits");
    }
}

#[test]
fn a_malformed_schema_is_refused_with_a_path() {
    for (inner, words) in [
        (
            json!({"type": "strng"}),
            r#"`type` at #/items must be a JSON type, not "strng""#,
        ),
        (
            json!({"minLength": -1}),
            "`minLength` at #/items must be a whole number",
        ),
        (
            json!({"required": true}),
            "`required` at #/items must be an array",
        ),
        (
            json!({"$ref": "#/nowhere"}),
            "`$ref` at #/items points at nothing",
        ),
        (json!(3), "must be an object or a boolean, not 3"),
    ] {
        assert_refused(compile(json!({"items": inner})), words);
    }
}
