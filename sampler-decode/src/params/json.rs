//! Reads parameters from JSON, naming the field in every refusal.

use sampler_host::{LogprobsMode, SamplingParamsBuilder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{Biases, GenerationParams, LookaheadConfig, hugging_face};
use crate::{Error, LogitsProcessor, Result};

/// The longest excerpt of the user's input that a message repeats, in characters.
const EXCERPT: usize = 120;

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
    pub fn from_json(json: &str) -> Result<Self> {
        let value = serde_json::from_str(json.trim_start_matches('\u{feff}'));
        Self::from_value(value.map_err(|error| Error::Json(error.to_string()))?)
    }

    /// Like [`from_json`](Self::from_json), for JSON that is already parsed.
    pub fn from_value(value: Value) -> Result<Self> {
        let mut params = Self::default();
        params.update(value)?;
        params.check()?;
        Ok(params)
    }

    /// Sets the fields that a JSON object names, as when a request is laid over a model's defaults.
    ///
    /// Only names and types are checked, since a later layer may still change the values: end with
    /// [`check`](Self::check). An error changes nothing.
    pub fn update(&mut self, value: Value) -> Result<()> {
        let Value::Object(fields) = value else {
            return Err(Error::Json(format!("found {}", excerpt(&value))));
        };
        let mut fields = hugging_face::translate(fields)?;
        // TensorRT-LLM writes "no end token" as this id.
        if fields.get("end_id").is_some_and(|id| *id == -1) {
            fields.insert("end_id".into(), Value::Null);
            fields.insert("ignore_eos".into(), true.into());
        }
        let mut updated = self.clone();
        for (name, value) in fields {
            updated.set_from_json(&name, value)?;
        }
        *self = updated;
        Ok(())
    }
}

impl<'de> Deserialize<'de> for GenerationParams {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_value(Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

pub(super) fn read<T: FromJson>(field: &mut T, name: &str, value: Value) -> Result<()> {
    if !value.is_null() {
        *field = T::from_json(name, value)?;
    }
    Ok(())
}

pub(super) fn unknown_field(parent: &str, name: &str, known: &[&str]) -> Error {
    let name = excerpt(&name);
    let lowercase = name.to_lowercase();
    let likeness = |other: &str| strsim::normalized_damerau_levenshtein(&lowercase, other);
    let nearest = known
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .unwrap_or(&"");
    Error::param(
        format!("{parent}{}", name.escape_debug()),
        format_args!("is not a parameter; the nearest is `{nearest}`"),
    )
}

fn excerpt(text: &impl ToString) -> String {
    let mut text = text.to_string();
    if let Some((cut, _)) = text.char_indices().nth(EXCERPT) {
        text.replace_range(cut.., "...");
    }
    text
}

/// The type of a parameter.
pub(super) trait FromJson: Sized {
    fn from_json(name: &str, value: Value) -> Result<Self>;
}

fn expect<T: DeserializeOwned>(name: &str, value: &Value, expected: &str) -> Result<T> {
    T::deserialize(value).map_err(|_| mismatch(name, value, expected))
}

pub(super) fn mismatch(name: &str, value: &Value, expected: &str) -> Error {
    let problem = format_args!("must be {expected}, not {}", excerpt(value));
    Error::param(name, problem)
}

macro_rules! through_serde {
    ($($type:ty => $expected:expr,)*) => {$(
        impl FromJson for $type {
            fn from_json(name: &str, value: Value) -> Result<Self> {
                expect(name, &value, $expected)
            }
        }
    )*};
}

through_serde! {
    bool => "true or false",
    f32 => "a number",
    u32 => "a whole number from 0 to 2^32 - 1",
    u64 => "a whole number from 0 to 2^64 - 1",
    usize => "a whole number, 0 or more",
    String => "a string",
    LogprobsMode => r#""raw" or "processed""#,
    Vec<u32> => "a list of token ids",
    Vec<usize> => "a list of whole numbers",
    Vec<Vec<u32>> => "a list of lists of token ids",
    Map<String, Value> => "an object",
}

impl<T: FromJson> FromJson for Option<T> {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        T::from_json(name, value).map(Some)
    }
}

impl FromJson for Vec<String> {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        match value {
            Value::String(only) => Ok(vec![only]),
            list => expect(name, &list, "a string or a list of strings"),
        }
    }
}

/// Reads one field as the sampler does, which has a spelling for -inf.
fn through_sampler(name: &str, value: Value, expected: &str) -> Result<SamplingParamsBuilder> {
    let object = Value::from_iter([(name, value)]);
    SamplingParamsBuilder::deserialize(&object).map_err(|_| mismatch(name, &object[name], expected))
}

impl FromJson for Vec<f32> {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        let fields = through_sampler(name, value, "a list of numbers")?;
        Ok(fields.embedding_bias.unwrap_or_default())
    }
}

impl FromJson for Biases {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        Ok(through_sampler(name, value, "an object from token ids to numbers")?.logit_bias)
    }
}

impl FromJson for Vec<LogitsProcessor> {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        match value.as_array().is_some_and(Vec::is_empty) {
            true => Ok(Vec::new()),
            false => Err(Error::param(name, "is code, so only Rust can set it")),
        }
    }
}

impl FromJson for LookaheadConfig {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        const KEYS: [&str; 3] = [
            "max_window_size",
            "max_ngram_size",
            "max_verification_set_size",
        ];
        let mut config = Self::default();
        for (key, value) in Map::from_json(name, value)? {
            let size = match KEYS.iter().position(|known| *known == key) {
                Some(0) => &mut config.max_window_size,
                Some(1) => &mut config.max_ngram_size,
                Some(_) => &mut config.max_verification_set_size,
                None => return Err(unknown_field("lookahead_config.", &key, &KEYS)),
            };
            read(size, &format!("{name}.{key}"), value)?;
        }
        Ok(config)
    }
}
