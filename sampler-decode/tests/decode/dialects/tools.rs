//! `tools` and `tool_choice`.

use sampler_decode::Dialect::*;
use sampler_decode::{BodyReader, GuidedDecoding, JsonSchema, StructuralTags, Tag};
use serde_json::{Value, json};

use crate::assert_refused;

fn body(mut more: Value) -> Value {
    let tool = |name| json!({"type": "function", "function": {"name": name, "parameters": {"type": "object"}}});
    more["tools"] = json!([tool("f"), tool("g\"")]);
    more
}

fn guide(reader: &BodyReader, more: Value) -> Option<GuidedDecoding> {
    let request = reader.read(body(more)).unwrap();
    assert!(request.rest.contains_key("tools"));
    request.params.guided_decoding
}

fn call(open: &str, name: &str, close: &str) -> Tag {
    let begin = format!(r#"{open}{{"name": {name}, "arguments": "#);
    Tag::new(
        begin,
        JsonSchema::new(json!({"type": "object"})),
        format!("}}{close}"),
    )
}

fn tags(tags: StructuralTags) -> Option<GuidedDecoding> {
    Some(GuidedDecoding::StructuralTags(tags))
}

#[test]
fn with_markers_every_call_fits_a_tool() {
    let marked = |dialect| BodyReader::new(dialect).tool_call_markers("<c>\n", "</c>");
    let calls = [r#""f""#, r#""g\"""#].map(|name| call("<c>\n", name, "</c>"));
    let any = StructuralTags::new(["<c>"], calls.clone());
    for dialect in [OpenAi, Vllm, LlamaCpp, Ollama] {
        assert_eq!(guide(&marked(dialect), json!({})), tags(any.clone()));
    }
    let only_f = StructuralTags::new(["<c>"], [calls[0].clone()]);
    let only_f = tags(only_f.at_least_one(true).stop_after_first(true));
    for (more, expected) in [
        (json!({"tool_choice": "none"}), None),
        (
            json!({"tool_choice": "required"}),
            tags(any.clone().at_least_one(true)),
        ),
        (
            json!({"parallel_tool_calls": false}),
            tags(any.stop_after_first(true)),
        ),
        (
            json!({"tool_choice": {"type": "function", "function": {"name": "f"}}}),
            only_f.clone(),
        ),
        (json!({"function_call": {"name": "f"}}), only_f),
        (
            json!({"response_format": {"type": "json_object"}}),
            Some(GuidedDecoding::JsonObject),
        ),
    ] {
        assert_eq!(guide(&marked(OpenAi), more), expected);
    }
}

#[test]
fn without_markers_only_a_call_that_is_asked_for_is_guided() {
    let reader = BodyReader::new(Vllm);
    assert_eq!(guide(&reader, json!({"tool_choice": "auto"})), None);
    let calls = [r#""f""#, r#""g\"""#].map(|name| call("", name, ""));
    let one = StructuralTags::new([r#"{"name": "#], calls);
    assert_eq!(
        guide(&reader, json!({"tool_choice": "required"})),
        tags(one.at_least_one(true).stop_after_first(true))
    );
}

#[test]
fn a_call_that_cannot_be_made_sure_of_is_refused() {
    let format = json!({"type": "json_object"});
    for (body, words) in [
        (
            json!({"tool_choice": "required"}),
            "`tool_choice` asks for a function",
        ),
        (
            body(json!({"tool_choice": {"function": {"name": "h"}}})),
            "not among `tools`",
        ),
        (
            body(json!({"tool_choice": {"type": "allowed_tools"}})),
            "`tool_choice` must be",
        ),
        (
            body(json!({"tool_choice": "required", "response_format": format})),
            "`response_format`",
        ),
        (
            json!({"tools": [{"type": "custom"}], "tool_choice": "required"}),
            "`tools` must be",
        ),
        (
            json!({"tools": [{"function": {"name": "f", "strict": true}}]}),
            "markers",
        ),
    ] {
        assert_refused(OpenAi.read(body), words);
    }
}

#[test]
fn markers_that_are_special_tokens_stay_in_the_text() {
    let reader = BodyReader::new(Vllm).tool_call_markers("[TOOL_CALLS]", "");
    let skips = |more| reader.read(body(more)).unwrap().params.skip_special_tokens;
    assert!(!skips(json!({})));
    assert!(skips(json!({"tool_choice": "none"})) && skips(json!({"skip_special_tokens": true})));
}
