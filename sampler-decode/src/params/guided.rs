//! The parameter of guided decoding.

use serde_json::Value;

use crate::limits::{MAX_GRAMMAR_BYTES, MAX_GRAMMAR_NESTING};
use crate::{Error, Result};

/// The form that an output must take. In JSON, an object with one of the four keys.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum GuidedDecoding {
    /// `json`: a value that fits this JSON schema.
    Json(Value),
    /// `json_object`: any JSON object.
    JsonObject,
    /// `regex`: a text that this regular expression matches from start to end.
    Regex(String),
    /// `grammar`: GBNF (`root ::= ...`) or Lark (`start: ...`).
    Grammar(String),
}

impl GuidedDecoding {
    /// Checks the limits that need no parsing.
    pub(crate) fn check(&self) -> Result<()> {
        let bytes = match self {
            Self::Json(schema) => schema_bytes(schema, 0)?,
            Self::JsonObject => 0,
            Self::Regex(source) | Self::Grammar(source) => source.len(),
        };
        if bytes > MAX_GRAMMAR_BYTES {
            let problem = format!("it has {bytes} bytes; the limit is {MAX_GRAMMAR_BYTES}");
            return Err(Error::Grammar(problem));
        }
        Ok(())
    }
}

/// About the length of a value as compact JSON, measured without writing it out.
fn schema_bytes(value: &Value, depth: usize) -> Result<usize> {
    let member = |key: usize, value| Ok(key + schema_bytes(value, depth + 1)? + 1);
    match value {
        Value::Array(_) | Value::Object(_) if depth == MAX_GRAMMAR_NESTING => Err(Error::Grammar(
            format!("the nesting passes the limit of {MAX_GRAMMAR_NESTING}"),
        )),
        Value::Array(items) => items.iter().map(|item| member(0, item)).sum(),
        Value::Object(map) => map.iter().map(|(k, v)| member(k.len() + 3, v)).sum(),
        Value::String(text) => Ok(text.len() + 2),
        _ => Ok(1),
    }
}
