//! The parameter of structural tags, and XGrammar's two ways to write it.

use serde_json::{Map, Value, json};

use super::guided::{JsonSchema, whitespace_bound};
use super::json::{FromJson, mismatch, read, unknown_field};
use crate::limits::MAX_TRIGGERS;
use crate::text::check_strings;
use crate::{Error, Result};

/// Free text with any number of tags in it, such as tool calls.
///
/// ```
/// use sampler_decode::{GuidedDecoding, JsonSchema, StructuralTags, Tag};
///
/// let arguments = JsonSchema::new(serde_json::json!({"type": "object"}));
/// let call = Tag::new("<function=look_up>", arguments, "</function>");
/// let guide = GuidedDecoding::StructuralTags(StructuralTags::new(["<function="], [call]));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StructuralTags {
    /// The words that end free text. Exactly one of them starts each tag's `begin`.
    pub triggers: Vec<String>,
    /// What a trigger must grow into.
    pub tags: Vec<Tag>,
    /// The output starts with a tag.
    pub at_least_one: bool,
    /// The output ends with its first tag.
    pub stop_after_first: bool,
}

/// A JSON value between two fixed texts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tag {
    /// The text before the value, which starts with a trigger.
    pub begin: String,
    /// What the value fits.
    pub schema: JsonSchema,
    /// The text after the value.
    pub end: String,
}

impl Tag {
    /// The three parts, in the order of the text.
    pub fn new(begin: impl Into<String>, schema: JsonSchema, end: impl Into<String>) -> Self {
        let (begin, end) = (begin.into(), end.into());
        Self { begin, schema, end }
    }
}

impl StructuralTags {
    /// Tags that may stand anywhere in the text, or not at all.
    pub fn new(
        triggers: impl IntoIterator<Item: Into<String>>,
        tags: impl IntoIterator<Item = Tag>,
    ) -> Self {
        Self {
            triggers: triggers.into_iter().map(Into::into).collect(),
            tags: tags.into_iter().collect(),
            at_least_one: false,
            stop_after_first: false,
        }
    }

    /// Sets [the field](#structfield.at_least_one).
    #[must_use]
    pub fn at_least_one(mut self, on: bool) -> Self {
        self.at_least_one = on;
        self
    }

    /// Sets [the field](#structfield.stop_after_first).
    #[must_use]
    pub fn stop_after_first(mut self, on: bool) -> Self {
        self.stop_after_first = on;
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        const FIELD: &str = "guided_decoding.structural_tag";
        if self.tags.is_empty() || !(1..=MAX_TRIGGERS).contains(&self.triggers.len()) {
            let problem = format_args!("needs a tag, and from 1 to {MAX_TRIGGERS} triggers");
            return Err(Error::param(FIELD, problem));
        }
        check_strings(&format!("{FIELD}.triggers"), &self.triggers)?;
        for (index, tag) in self.tags.iter().enumerate() {
            let starts = |trigger: &&String| tag.begin.starts_with(*trigger);
            let count = self.triggers.iter().filter(starts).count();
            if count != 1 {
                let problem = format_args!(
                    "needs exactly one trigger at the start of each `begin`, but tag {index} has {count}"
                );
                return Err(Error::param(FIELD, problem));
            }
        }
        Ok(())
    }

    pub(super) fn to_json(&self) -> Value {
        let tag = |tag: &Tag| {
            let content = json!({
                "type": "json_schema",
                "json_schema": tag.schema.schema,
                "strict": tag.schema.strict,
                "max_whitespace": tag.schema.max_whitespace.map_or(-1, i64::from),
            });
            json!({"type": "tag", "begin": tag.begin, "content": content, "end": tag.end})
        };
        let format = json!({
            "type": "triggered_tags",
            "triggers": self.triggers,
            "tags": self.tags.iter().map(tag).collect::<Value>(),
            "at_least_one": self.at_least_one,
            "stop_after_first": self.stop_after_first,
        });
        json!({"type": "structural_tag", "format": format})
    }
}

impl FromJson for StructuralTags {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        // vLLM and SGLang send the object as a string.
        let value = match value {
            Value::String(text) => serde_json::from_str(&text)
                .map_err(|error| Error::param(name, format_args!("is no JSON: {error}")))?,
            value => value,
        };
        let mut object = Object::new(name, value, &["structural_tag", "triggered_tags"])?;
        if let Some((name, format)) = object.take("format") {
            object.finish(&["format"])?;
            object = Object::new(&name, format, &["triggered_tags"])?;
        }
        let mut tags = Self::new(object.need::<Vec<String>>("triggers")?, []);
        match object.take("tags").or_else(|| object.take("structures")) {
            Some((name, Value::Array(list))) => {
                let tag = |(at, tag)| Tag::from_json(&format!("{name}[{at}]"), tag);
                tags.tags = (list.into_iter().enumerate().map(tag)).collect::<Result<_>>()?;
            }
            Some((name, other)) => return Err(mismatch(&name, &other, "a list of tags")),
            None => return Err(object.lacks("tags")),
        }
        object.read("at_least_one", &mut tags.at_least_one)?;
        object.read("stop_after_first", &mut tags.stop_after_first)?;
        // XGrammar writes this option even where it is unused.
        (object.fields).retain(|key, value| key != "excludes" || *value != json!([]));
        object.finish(&["triggers", "tags", "at_least_one", "stop_after_first"])?;
        Ok(tags)
    }
}

impl FromJson for Tag {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        let mut object = Object::new(name, value, &["tag"])?;
        let (begin, end): (String, String) = (object.need("begin")?, object.need("end")?);
        let schema = match object.take("content") {
            Some((name, content)) => content_schema(&name, content)?,
            None => JsonSchema::new(object.need("schema")?),
        };
        object.finish(&["begin", "content", "end"])?;
        Ok(Self::new(begin, schema, end))
    }
}

fn content_schema(name: &str, content: Value) -> Result<JsonSchema> {
    let mut object = Object::new(name, content, &["json_schema"])?;
    let mut schema = JsonSchema::new(object.need("json_schema")?);
    object.read("strict", &mut schema.strict)?;
    if let Some((name, bound)) = object.take("max_whitespace") {
        schema.max_whitespace = whitespace_bound(&name, &bound)?;
    }
    if let Some((name, style)) = object.take("style").filter(|(_, style)| style != "json") {
        return Err(mismatch(&name, &style, r#""json""#));
    }
    object.finish(&["json_schema", "strict", "max_whitespace"])?;
    Ok(schema)
}

impl FromJson for Value {
    fn from_json(_: &str, value: Value) -> Result<Self> {
        Ok(value)
    }
}

/// A JSON object whose keys are taken one by one.
struct Object {
    name: String,
    fields: Map<String, Value>,
}

impl Object {
    /// Its `type`, if it has one, must be among `types`.
    fn new(name: &str, value: Value, types: &[&str]) -> Result<Self> {
        let (mut fields, name) = (Map::from_json(name, value)?, name.to_owned());
        fields.retain(|_, value| !value.is_null());
        let mut object = Self { name, fields };
        match object.take("type") {
            Some((name, kind)) if !types.iter().any(|known| kind == *known) => {
                Err(mismatch(&name, &kind, &format!("{:?}", types[0])))
            }
            _ => Ok(object),
        }
    }

    /// A value, with its name for messages.
    fn take(&mut self, key: &str) -> Option<(String, Value)> {
        let value = self.fields.remove(key)?;
        Some((format!("{}.{key}", self.name), value))
    }

    fn read<T: FromJson>(&mut self, key: &str, field: &mut T) -> Result<()> {
        (self.take(key)).map_or(Ok(()), |(name, value)| read(field, &name, value))
    }

    fn need<T: FromJson>(&mut self, key: &str) -> Result<T> {
        let (name, value) = self.take(key).ok_or_else(|| self.lacks(key))?;
        T::from_json(&name, value)
    }

    fn lacks(&self, key: &str) -> Error {
        Error::param(self.name.as_str(), format_args!("needs `{key}`"))
    }

    /// Refuses a key that was not taken.
    fn finish(&self, known: &[&str]) -> Result<()> {
        match self.fields.keys().next() {
            Some(key) => Err(unknown_field(&format!("{}.", self.name), key, known)),
            None => Ok(()),
        }
    }
}
