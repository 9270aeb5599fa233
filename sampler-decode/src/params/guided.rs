//! The parameter of guided decoding.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::StructuralTags;
use super::json::{FromJson, mismatch, unknown_field};
use crate::limits::{MAX_GRAMMAR_BYTES, MAX_GRAMMAR_NESTING};
use crate::{Error, Result};

/// The form that an output must take. In JSON, an object with one of these keys.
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
    /// `json`, with `strict` or `max_whitespace` beside it.
    Schema(JsonSchema),
    /// `choice`: one of these strings.
    Choice(Vec<String>),
    /// `structural_tag`: free text, in which a trigger opens a value that fits a schema.
    StructuralTags(StructuralTags),
}

/// A JSON schema, and how to follow it.
///
/// ```
/// use sampler_decode::{GuidedDecoding, JsonSchema};
///
/// let schema = JsonSchema::new(serde_json::json!({"type": "array"}));
/// let compact = GuidedDecoding::Schema(schema.strict(true).max_whitespace(Some(0)));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct JsonSchema {
    /// The schema.
    pub schema: Value,
    /// Refuses a schema with a keyword that cannot be enforced, rather than list the keyword.
    pub strict: bool,
    /// The longest run of whitespace between two tokens of JSON. `None` is no bound.
    pub max_whitespace: Option<u32>,
}

impl JsonSchema {
    /// Room for a line break and an indent of four spaces, nine levels deep.
    pub const DEFAULT_MAX_WHITESPACE: u32 = 40;

    /// A schema that is followed as [`GuidedDecoding::Json`] follows it.
    pub fn new(schema: Value) -> Self {
        Self {
            schema,
            strict: false,
            max_whitespace: Some(Self::DEFAULT_MAX_WHITESPACE),
        }
    }

    /// Sets [the field](#structfield.strict).
    #[must_use]
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Sets [the field](#structfield.max_whitespace).
    #[must_use]
    pub fn max_whitespace(mut self, bytes: Option<u32>) -> Self {
        self.max_whitespace = bytes;
        self
    }
}

impl GuidedDecoding {
    /// Checks the limits that need no parsing.
    pub(crate) fn check(&self) -> Result<()> {
        let bytes = match self {
            Self::Json(schema) | Self::Schema(JsonSchema { schema, .. }) => {
                schema_bytes(schema, 0)?
            }
            Self::JsonObject => 0,
            Self::Regex(source) | Self::Grammar(source) => source.len(),
            Self::Choice(options) if options.is_empty() => {
                return Err(Error::param("guided_decoding.choice", "is empty"));
            }
            Self::Choice(options) => options.iter().map(|option| option.len() + 3).sum(),
            Self::StructuralTags(tags) => {
                tags.check()?;
                let sizes = tags.tags.iter().map(|tag| {
                    Ok(tag.begin.len() + schema_bytes(&tag.schema.schema, 0)? + tag.end.len())
                });
                sizes.sum::<Result<_>>()?
            }
        };
        if bytes > MAX_GRAMMAR_BYTES {
            let problem = format!("it has {bytes} bytes; the limit is {MAX_GRAMMAR_BYTES}");
            return Err(Error::Grammar(problem));
        }
        Ok(())
    }
}

impl FromJson for GuidedDecoding {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        const FORMS: [&str; 6] = [
            "json",
            "json_object",
            "regex",
            "grammar",
            "choice",
            "structural_tag",
        ];
        let keys = [FORMS.as_slice(), &["strict", "max_whitespace"]].concat();
        let (mut forms, mut strict, mut whitespace) = (Vec::new(), None, None);
        for (key, value) in Map::from_json(name, value)? {
            let name = &format!("{name}.{key}");
            match (key.as_str(), value) {
                // Dumps of TensorRT-LLM's class list its unset fields too.
                (key, Value::Null) if keys.contains(&key) => {}
                ("json", Value::String(text)) => {
                    let schema = serde_json::from_str(text.trim_start_matches('\u{feff}'));
                    let schema = schema.map_err(|error| Error::Grammar(error.to_string()))?;
                    forms.push(Self::Json(schema));
                }
                ("json", schema) => forms.push(Self::Json(schema)),
                ("json_object", on) => {
                    forms.extend(bool::from_json(name, on)?.then_some(Self::JsonObject));
                }
                ("regex", regex) => forms.push(Self::Regex(String::from_json(name, regex)?)),
                ("grammar", source) => forms.push(Self::Grammar(String::from_json(name, source)?)),
                ("choice", options) => forms.push(Self::Choice(Vec::from_json(name, options)?)),
                ("structural_tag", tags) => {
                    forms.push(Self::StructuralTags(StructuralTags::from_json(name, tags)?));
                }
                ("strict", on) => strict = Some(bool::from_json(name, on)?),
                ("max_whitespace", bound) => whitespace = Some(whitespace_bound(name, &bound)?),
                _ => return Err(unknown_field("guided_decoding.", &key, &keys)),
            }
        }
        let Ok([form]) = <[Self; 1]>::try_from(forms) else {
            let problem = format_args!("needs exactly one of `{}`", FORMS.join("`, `"));
            return Err(Error::param(name, problem));
        };
        let with_options = |schema: JsonSchema| JsonSchema {
            strict: strict.unwrap_or(schema.strict),
            max_whitespace: whitespace.unwrap_or(schema.max_whitespace),
            ..schema
        };
        let schema = match form {
            form if strict.is_none() && whitespace.is_none() => return Ok(form),
            Self::Json(schema) => schema,
            Self::JsonObject => json!({"type": "object"}),
            Self::StructuralTags(mut tags) => {
                for tag in &mut tags.tags {
                    tag.schema = with_options(tag.schema.clone());
                }
                return Ok(Self::StructuralTags(tags));
            }
            // The other forms are always enforced whole.
            form if whitespace.is_none() => return Ok(form),
            _ => {
                let problem = "goes only with `json`, `json_object` or `structural_tag`";
                return Err(Error::param(format!("{name}.max_whitespace"), problem));
            }
        };
        Ok(Self::Schema(with_options(JsonSchema::new(schema))))
    }
}

impl Serialize for GuidedDecoding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let object = match self {
            Self::Json(schema) => json!({"json": schema}),
            Self::JsonObject => json!({"json_object": true}),
            Self::Regex(regex) => json!({"regex": regex}),
            Self::Grammar(source) => json!({"grammar": source}),
            Self::Schema(options) => json!({
                "json": options.schema,
                "strict": options.strict,
                "max_whitespace": options.max_whitespace.map_or(-1, i64::from),
            }),
            Self::Choice(options) => json!({"choice": options}),
            Self::StructuralTags(tags) => json!({"structural_tag": tags.to_json()}),
        };
        object.serialize(serializer)
    }
}

pub(super) fn whitespace_bound(name: &str, value: &Value) -> Result<Option<u32>> {
    match value.as_f64() == Some(-1.0) {
        true => Ok(None),
        false => u32::from_json(name, value.clone())
            .map(Some)
            .map_err(|_| mismatch(name, value, "a number of characters, or -1 for no bound")),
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
