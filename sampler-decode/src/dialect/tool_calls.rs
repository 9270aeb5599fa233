//! `tools` and `tool_choice`, as structural tags.
//!
//! The caller puts the tools in the prompt and parses the calls, so it gets all these keys back.

use serde_json::{Value, json};

use super::Dialect;
use super::body::Body;
use crate::Result;
use crate::params::mismatch;

/// The texts around a call.
#[derive(Clone, Debug, Default)]
pub(super) struct Markers {
    pub open: String,
    pub close: String,
}

/// What follows the opening marker, up to the function's name.
const CALL_START: &str = r#"{"name": "#;

enum Choice<'a> {
    Auto,
    Required,
    Named(&'a str),
}

/// OpenAI's keys. `functions` and `function_call` are its older spellings.
pub(super) fn read(body: &mut Body) {
    body.hand_back(&["tools", "tool_choice", "parallel_tool_calls"]);
    body.hand_back(&["functions", "function_call"]);
    guide(body);
}

/// Makes the calls fit the tools that have been handed back. It must follow every other guide.
pub(super) fn guide(body: &mut Body) {
    let mut keys = ["tool_choice", "function_call"].into_iter();
    let key = keys.find(|&key| body.rest.contains_key(key));
    body.speak_of(key.unwrap_or("tools"));
    let result = tags(body, key.map(|key| &body.rest[key]))
        .and_then(|guide| guide.map_or(Ok(()), |guide| set_tags(body, guide)));
    body.note(result);
}

fn set_tags(body: &mut Body, guide: Value) -> Result<()> {
    // A marker may be a special token, and without it the text could not tell a call from prose.
    if body.reader.tool_call_markers.is_some() && body.source_of("skip_special_tokens").is_none() {
        body.params.skip_special_tokens = false;
        body.params.spaces_between_special_tokens = false;
    }
    body.set_guide(guide)
}

fn tags(body: &Body, choice: Option<&Value>) -> Result<Option<Value>> {
    let choice = match choice {
        Some(word) if word == "none" => return Ok(None),
        Some(word) if word == "required" => Choice::Required,
        Some(named) if named != "auto" => {
            let expected = r#""none", "auto", "required" or a named function"#;
            let name = function(named)["name"].as_str();
            Choice::Named(name.ok_or_else(|| mismatch(body.key(), named, expected))?)
        }
        _ => Choice::Auto,
    };
    let tools = body.rest.get("tools").or(body.rest.get("functions"));
    let mut tools = match tools {
        Some(Value::Array(tools)) => Vec::from_iter(tools.iter().map(function)),
        Some(other) => return Err(mismatch("tools", other, "a list")),
        None => Vec::new(),
    };
    let markers = body.reader.tool_call_markers.as_ref();
    let markers = markers.filter(|markers| !markers.open.trim().is_empty());
    match choice {
        Choice::Auto if tools.is_empty() || body.source_of("guided_decoding").is_some() => {
            return Ok(None);
        }
        // Nothing then tells a call from other text.
        Choice::Auto if markers.is_none() => {
            let is_strict = tools.iter().any(|tool| tool["strict"] == true);
            return match is_strict && body.reader.dialect == Dialect::OpenAi {
                true => {
                    Err(body.refusal("needs the model's tool-call markers for a `strict` tool"))
                }
                false => Ok(None),
            };
        }
        Choice::Named(name) => tools.retain(|tool| tool["name"] == name),
        Choice::Auto | Choice::Required => {}
    }
    if tools.is_empty() {
        return Err(body.refusal("asks for a function that is not among `tools`"));
    }

    let is_single = markers.is_none()
        || matches!(choice, Choice::Named(_))
        || (body.rest.get("parallel_tool_calls")).is_some_and(|allowed| *allowed == false);
    let markers = markers.cloned().unwrap_or_default();
    let trigger = match markers.open.trim_end() {
        "" => CALL_START,
        open => open,
    };
    let tags = tools.iter().map(|tool| tag(tool, &markers));
    Ok(Some(json!({"structural_tag": {
        "triggers": [trigger],
        "tags": tags.collect::<Result<Value>>()?,
        "at_least_one": !matches!(choice, Choice::Auto),
        "stop_after_first": is_single,
    }})))
}

/// The older spellings have no wrapper around a function.
fn function(tool: &Value) -> &Value {
    tool.get("function").unwrap_or(tool)
}

fn tag(function: &Value, Markers { open, close }: &Markers) -> Result<Value> {
    let name = function.get("name").filter(|name| name.is_string());
    let name = name.ok_or_else(|| mismatch("tools", function, "functions with a `name`"))?;
    let no_arguments = json!({"type": "object", "additionalProperties": false});
    let schema = function
        .get("parameters")
        .filter(|schema| !schema.is_null());
    Ok(json!({
        "begin": format!(r#"{open}{CALL_START}{name}, "arguments": "#),
        "content": {"json_schema": schema.unwrap_or(&no_arguments), "strict": function["strict"]},
        "end": format!("}}{close}"),
    }))
}
