//! Nested JSON arrays: alone, one to a line, or under a key of an object.

use std::fmt;

use anyhow::{Result, bail};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::stack::Stack;
use super::{DEFAULT_TENSOR, Logits, Shape, Values, printed};
use crate::json_text;

/// Reads text that begins with a bracket or a brace. A list that is not JSON may be Python's.
pub fn read(original: &str, key: Option<&str>) -> Result<Logits> {
    let text = json_text::replace_non_finite(original);
    let mut values = Vec::new();
    let dims = match documents(&text, key, &mut values) {
        Ok(dims) => dims,
        Err(error) if error.is_eof() => bail!("its JSON is truncated: {error}"),
        Err(error) if error.is_syntax() && !text.contains(['{', '"']) => {
            return printed::read(original);
        }
        Err(error) if error.is_syntax() && !text.trim_end().ends_with([']', '}']) => {
            bail!("its JSON is truncated or not valid: {error}")
        }
        Err(error) if error.is_syntax() => bail!("its JSON is not valid: {error}"),
        Err(error) => bail!(error),
    };
    Ok(Logits {
        values: Values::F32(values),
        shape: Shape::new(&dims)?,
    })
}

/// Reads every document in `text`, and returns their shape, stacked if there are several.
fn documents(
    text: &str,
    key: Option<&str>,
    values: &mut Vec<f32>,
) -> serde_json::Result<Vec<usize>> {
    let mut json = serde_json::Deserializer::from_str(text);
    let first = json.deserialize_any(Document { key, values })?;
    if json.end().is_ok() {
        return Ok(first);
    }
    // Asking `end` after each one would take quadratic time, as its error counts the lines so far.
    let count = serde_json::Deserializer::from_str(text)
        .into_iter::<IgnoredAny>()
        .count();
    let mut stack = Stack::default();
    stack.push(first).map_err(de::Error::custom)?;
    while stack.len() < count {
        let next = json.deserialize_any(Document { key, values })?;
        stack.push(next).map_err(de::Error::custom)?;
    }
    json.end().map(|()| stack.dims())
}

/// An array, or an object that holds one under `key`.
struct Document<'a> {
    key: Option<&'a str>,
    values: &'a mut Vec<f32>,
}

impl<'de> Visitor<'de> for Document<'_> {
    type Value = Vec<usize>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of logits")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        if self.key.is_some() {
            return Err(de::Error::custom(
                "--tensor needs a JSON object, but there is an array",
            ));
        }
        Tensor(self.values).visit_seq(items)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let wanted = self.key.unwrap_or(DEFAULT_TENSOR);
        let mut dims = None;
        while let Some(key) = entries.next_key::<String>()? {
            if key != wanted {
                entries.next_value::<IgnoredAny>()?;
            } else if dims
                .replace(entries.next_value_seed(Tensor(self.values))?)
                .is_some()
            {
                return Err(de::Error::custom(format!("the key {wanted:?} is repeated")));
            }
        }
        dims.ok_or_else(|| {
            de::Error::custom(format!(
                "no key {wanted:?} (--tensor picks another) in the object"
            ))
        })
    }
}

/// Appends a number or nested arrays of them to a list, and returns the shape.
struct Tensor<'a>(&'a mut Vec<f32>);

impl<'de> DeserializeSeed<'de> for Tensor<'_> {
    type Value = Vec<usize>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Tensor<'_> {
    type Value = Vec<usize>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a logit or an array of logits")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut stack = Stack::default();
        while let Some(item) = items.next_element_seed(Tensor(self.0))? {
            stack.push(item).map_err(de::Error::custom)?;
        }
        Ok(stack.dims())
    }

    fn visit_f64<E: de::Error>(self, logit: f64) -> Result<Self::Value, E> {
        self.0.push(logit as f32);
        Ok(Vec::new())
    }

    fn visit_i64<E: de::Error>(self, logit: i64) -> Result<Self::Value, E> {
        self.visit_f64(logit as f64)
    }

    fn visit_u64<E: de::Error>(self, logit: u64) -> Result<Self::Value, E> {
        self.visit_f64(logit as f64)
    }

    /// Strict writers put `"-Infinity"` in quotes.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        match text.parse() {
            Ok(logit) => self.visit_f64(logit),
            Err(_) => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
        }
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Err(E::custom(
            "null may stand for -Infinity or NaN; write the one that is meant",
        ))
    }
}
