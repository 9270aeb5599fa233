//! Reads parameters from JSON, naming the field in every refusal.

mod names;
mod value;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

pub(super) use names::{is_like_a_parameter, unknown_field};
pub(super) use value::read;
pub(crate) use value::{FromJson, mismatch};

use super::{GenerationParams, hugging_face};
use crate::{Error, LogitsProcessor, Result};

/// The longest excerpt of the user's input that a message repeats, in characters.
const EXCERPT: usize = 120;

/// The most fields that one error speaks of.
const MOST_REFUSALS: usize = 32;

impl GenerationParams {
    /// Reads and checks a JSON object of parameters. A `null` leaves its field at the default.
    ///
    /// The object may also be a Hugging Face `generation_config.json`.
    ///
    /// ```
    /// use sampler_decode::GenerationParams;
    ///
    /// let params = GenerationParams::from_json(r#"{"stop": "END", "seed": null}"#)?;
    /// assert_eq!(params.stop, ["END"]);
    ///
    /// let error = GenerationParams::from_json(r#"{"temprature": 1}"#).unwrap_err();
    /// assert_eq!(error.to_string(), "`temprature` is not a parameter; the nearest is `temperature`");
    /// # Ok::<(), sampler_decode::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Json`] if the text is no JSON object, and those of [`update`](Self::update) and
    /// [`check`](Self::check).
    pub fn from_json(json: &str) -> Result<Self> {
        let value = serde_json::from_str(json.trim_start_matches('\u{feff}'));
        Self::from_value(value.map_err(|error| Error::Json(error.to_string()))?)
    }

    /// Like [`from_json`](Self::from_json), for JSON that is already parsed.
    ///
    /// # Errors
    ///
    /// As for `from_json`.
    pub fn from_value(value: Value) -> Result<Self> {
        let mut params = Self::default();
        params.update(value)?;
        params.check()?;
        Ok(params)
    }

    /// Sets the fields that a JSON object names, as when a request is laid over a model's defaults.
    ///
    /// Only names and types are checked, since a later layer may still change the values: end with
    /// [`check`](Self::check).
    ///
    /// # Errors
    ///
    /// [`Error::Param`] names every key that is unknown or unsupported, or whose value has the wrong
    /// type. [`Error::Json`] means that the value is no object. An error changes nothing.
    pub fn update(&mut self, value: Value) -> Result<()> {
        let mut fields = object_of(value)?;
        fields.retain(|name, value| !names::is_lacking_but_off(name, value));
        let (mut updated, mut refusals) = (self.clone(), Vec::new());
        if hugging_face::is_config(&fields) {
            refusals.extend(hugging_face::take_unsupported(&mut fields));
            if let Err(refusal) = hugging_face::translate(&mut fields, &mut updated) {
                return refuse_all(refusals.into_iter().chain([refusal]));
            }
        }
        // TensorRT-LLM writes "no end token" as this id.
        if fields.get("end_id").is_some_and(is_minus_one) {
            fields.remove("end_id");
            fields.insert("ignore_eos".into(), true.into());
        }
        if fields.get("end_id").is_some_and(|id| !id.is_null()) {
            updated.more_end_ids.clear();
        }
        let set = |(name, value): (String, Value)| updated.set_field(&name, value).err();
        refuse_all(
            refusals
                .into_iter()
                .chain(fields.into_iter().filter_map(set)),
        )?;
        *self = updated;
        Ok(())
    }

    /// Sets one field, unless the value is `null`.
    pub(crate) fn set_field(&mut self, name: &str, value: Value) -> Result<()> {
        self.set_from_json(name, value::respell(name, value)?)
    }

    /// A model's defaults for the requests to a server, as an object that `update` is sure to take.
    pub(crate) fn as_defaults(value: Value) -> Result<Map<String, Value>> {
        let mut fields = object_of(value)?;
        if hugging_face::is_config(&fields) {
            refuse_all(hugging_face::take_unsupported(&mut fields).into_iter())?;
            hugging_face::translate_without_strategy(&mut fields)?;
        }
        Self::default().update(fields.clone().into())?;
        Ok(fields)
    }

    /// The keys that [`update`](Self::update) passes over in a `generation_config.json`, because
    /// they are the model's own and no parameter. Show them to the user.
    ///
    /// ```
    /// use sampler_decode::GenerationParams;
    ///
    /// let config = serde_json::json!({"do_sample": true, "chat_format": "raw"});
    /// assert_eq!(GenerationParams::unused_keys(&config), ["chat_format"]);
    /// assert_eq!(GenerationParams::from_value(config)?.temperature, Some(1.0));
    /// # Ok::<(), sampler_decode::Error>(())
    /// ```
    pub fn unused_keys(value: &Value) -> Vec<String> {
        let config = value
            .as_object()
            .filter(|fields| hugging_face::is_config(fields));
        config.map(hugging_face::own_keys).unwrap_or_default()
    }
}

pub(crate) fn object_of(value: Value) -> Result<Map<String, Value>> {
    match value {
        Value::Object(fields) => Ok(fields),
        other => Err(Error::Json(format!("found {}", excerpt(&other)))),
    }
}

/// One error for all the refusals, under the first one's field, so that a file is mended in one go.
pub(crate) fn refuse_all(mut refusals: impl Iterator<Item = Error>) -> Result<()> {
    let (field, mut problem) = match refusals.next() {
        None => return Ok(()),
        Some(Error::Param { field, problem }) => (field, problem),
        Some(other) => return Err(other),
    };
    for refusal in refusals.by_ref().take(MOST_REFUSALS - 1) {
        problem += &format!(". Also, {refusal}");
    }
    if refusals.next().is_some() {
        problem += ". There are more";
    }
    Err(Error::Param { field, problem })
}

impl<'de> Deserialize<'de> for GenerationParams {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_value(Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// Always fails, since a callback is code. It lets parameters that have none be written.
impl Serialize for LogitsProcessor {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom(
            "`logits_processor` is code, so it cannot be written",
        ))
    }
}

fn is_minus_one(value: &Value) -> bool {
    value.as_f64() == Some(-1.0)
}

fn excerpt(text: &impl ToString) -> String {
    let mut text = text.to_string();
    if let Some((cut, _)) = text.char_indices().nth(EXCERPT) {
        text.replace_range(cut.., "...");
    }
    text
}
