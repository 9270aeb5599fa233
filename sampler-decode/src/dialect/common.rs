//! The keys and values that several servers share.

use sampler_host::limits::MAX_HISTORY;
use serde_json::{Value, json};

use super::Dialect;
use super::body::Body;
use crate::params::mismatch;
use crate::{GenerationParams, Result};

/// A `max_tokens` that no output reaches before the model's context is full.
pub(super) const NO_LIMIT: usize = MAX_HISTORY;

/// What all the servers default to. None of them returns a cumulative logprob, which costs time.
pub(super) fn defaults() -> GenerationParams {
    GenerationParams::default()
        .max_tokens(NO_LIMIT)
        .return_cumulative_logprob(false)
}

/// Moves a number into a range. Anything else is left for its field to refuse.
pub(super) fn clamp(value: Value, least: f64, most: f64) -> Value {
    match value.as_f64() {
        Some(number) if !(least..=most).contains(&number) => number.clamp(least, most).into(),
        _ => value,
    }
}

pub(super) fn is_at_most(value: &Value, most: f64) -> bool {
    value.as_f64().is_some_and(|number| number <= most)
}

/// A seed may be negative. Those among `random` ask for a random one.
pub(super) fn seed(body: &mut Body, random: &[f64]) {
    body.with(&["seed"], |body, seed| {
        if seed.as_f64().is_some_and(|seed| random.contains(&seed)) {
            body.params.seed = None;
            return Ok(());
        }
        let bits = seed.as_i64().map(i64::cast_unsigned);
        body.set("seed", bits.map_or(seed, Value::from))
    });
}

/// `logprobs` is a count, or a switch whose count is `top_logprobs`, or else `default_top`.
pub(super) fn logprobs(body: &mut Body, default_top: u32) {
    let is_on = body.unread.get("logprobs") == Some(&Value::Bool(true));
    body.with(&["logprobs"], |body, value| match value {
        Value::Bool(on) => {
            body.params.logprobs = on.then_some(default_top);
            Ok(())
        }
        count => body.set("logprobs", count),
    });
    body.with(&["top_logprobs"], |body, count| match is_on {
        true => body.set("logprobs", count),
        false if count == 0 => Ok(()),
        false => Err(body.refusal("needs `logprobs` to be true")),
    });
}

pub(super) fn response_format(body: &mut Body, mut format: Value) -> Result<()> {
    let Some(kind) = format["type"].as_str().map(str::to_owned) else {
        return Err(mismatch(body.key(), &format, "an object with a `type`"));
    };
    // OpenAI wraps the schema in `json_schema`. llama.cpp also takes it bare, under either type.
    let wrapper = &format["json_schema"];
    let is_wrapped = wrapper.is_null() || wrapper.get("schema").or(wrapper.get("name")).is_some();
    if !is_wrapped && body.reader.dialect != Dialect::LlamaCpp {
        return Err(
            body.refusal("needs `json_schema` to be an object with a `name` and a `schema`")
        );
    }
    let holder = match format["json_schema"].is_object() {
        true => &mut format["json_schema"],
        false => &mut format,
    };
    let is_strict = holder["strict"] == true;
    let schema = holder.get_mut("schema").map(Value::take);
    // Here, unlike in JSON Schema, an empty schema means an object.
    let schema = schema.filter(|schema| !schema.is_null() && *schema != json!({}));
    let guide = match (kind.as_str(), schema) {
        ("text", _) => return Ok(()),
        ("structural_tag", _) => json!({"structural_tag": format}),
        ("json_object" | "json_schema", Some(schema)) => {
            json!({"json": schema, "strict": is_strict.then_some(true)})
        }
        ("json_schema", None) if format.as_object().is_some_and(|keys| keys.len() == 1) => {
            return Err(body.refusal("needs `json_schema`"));
        }
        ("json_object" | "json_schema", None) => json!({"json_object": true}),
        _ => {
            let expected = "of the type text, json_object, json_schema or structural_tag";
            return Err(mismatch(body.key(), &kind.into(), expected));
        }
    };
    body.set_guide(guide)
}

/// -1 is no budget, whatever the model's default.
pub(super) fn reasoning_budget(body: &mut Body, tokens: Value) -> Result<()> {
    body.params.reasoning_budget_tokens = None;
    body.set("reasoning_budget_tokens", tokens)
}
