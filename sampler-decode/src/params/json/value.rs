//! One field's value in JSON. Where other engines spell a value differently, and it can mean only
//! one thing, that spelling is read too.

use std::collections::BTreeMap;

use sampler_host::{LogprobsMode, SamplingParamsBuilder, Stage};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{excerpt, is_minus_one};
use crate::{Error, LogitsProcessor, Result};

/// The type of a parameter.
pub(in crate::params) trait FromJson: Sized {
    fn from_json(name: &str, value: Value) -> Result<Self>;
}

/// Sets a field, unless the value is `null`.
pub(in crate::params) fn read<T: FromJson>(field: &mut T, name: &str, value: Value) -> Result<()> {
    if !value.is_null() {
        *field = T::from_json(name, value)?;
    }
    Ok(())
}

pub(in crate::params) fn mismatch(name: &str, value: &Value, expected: &str) -> Error {
    let problem = format_args!("must be {expected}, not {}", excerpt(value));
    Error::param(name, problem)
}

/// Puts the spellings that belong to one field into ours.
pub(super) fn respell(name: &str, value: Value) -> Result<Value> {
    Ok(match (name, value) {
        ("top_k", value) if is_minus_one(&value) => json!(0),
        ("penalty_last_n", value) if is_minus_one(&value) => json!(u32::MAX),
        ("pad_id" | "top_p_reset_ids", value) if is_minus_one(&value) => Value::Null,
        ("early_stopping", Value::Bool(at_once)) => json!(u32::from(at_once)),
        ("early_stopping", value) if value == "never" => json!(2),
        ("max_tokens", value) if value.as_f64().is_some_and(|count| count < 0.0) => {
            let problem =
                format_args!("must be 1 or more, not {value}; for no limit, give a large number");
            return Err(Error::param(name, problem));
        }
        (_, value) => value,
    })
}

/// Takes 40.0 as 40, since many programs hold every number as a float. The message gives no range,
/// because a field's range may be narrower than its type's.
fn whole_number<T: TryFrom<u64>>(value: &Value) -> Result<T, &'static str> {
    /// From here on, a float may have been rounded from another whole number.
    const INEXACT: f64 = (1u64 << 53) as f64;
    let whole = match (value.as_u64(), value.as_f64()) {
        (Some(whole), _) => whole,
        (_, Some(float)) if float < 0.0 => return Err("is negative"),
        (_, Some(float)) if float >= INEXACT => return Err("is too large"),
        (_, Some(float)) if float.fract() == 0.0 => float as u64,
        _ => return Err("is no whole number"),
    };
    whole.try_into().map_err(|_| "is too large")
}

/// A list of what `item` reads.
fn list<T>(value: &Value, item: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    value.as_array()?.iter().map(item).collect()
}

fn whole_numbers<T: TryFrom<u64>>(value: &Value) -> Option<Vec<T>> {
    list(value, |item| whole_number(item).ok())
}

macro_rules! whole_number_types {
    ($($type:ty),*) => {$(
        impl FromJson for $type {
            fn from_json(name: &str, value: Value) -> Result<Self> {
                whole_number(&value).map_err(|fault| match value.as_f64() {
                    Some(_) => Error::param(name, format_args!("cannot be {value}, which {fault}")),
                    None => mismatch(name, &value, "a whole number"),
                })
            }
        }
    )*};
}

whole_number_types!(u32, u64, usize);

/// Each line gives a type, what a message calls it, and how to read it.
macro_rules! other_types {
    ($($type:ty, $expected:expr, $read:expr;)*) => {$(
        impl FromJson for $type {
            fn from_json(name: &str, value: Value) -> Result<Self> {
                let read: fn(&Value) -> Option<Self> = $read;
                read(&value).ok_or_else(|| mismatch(name, &value, $expected))
            }
        }
    )*};
}

other_types! {
    bool, "true or false", Value::as_bool;
    f32, "a number", |value| f32::deserialize(value).ok();
    String, "a string", string;
    LogprobsMode, r#""raw" or "processed""#, logprobs_mode;
    Vec<u32>, "a list of token ids", |value| whole_numbers(value).or_else(|| Some(vec![whole_number(value).ok()?]));
    Vec<usize>, "a list of whole numbers", whole_numbers;
    Vec<Vec<u32>>, "a list of lists of token ids", |value| list(value, whole_numbers);
    Vec<String>, "a string or a list of strings", |value| list(value, string).or_else(|| Some(vec![string(value)?]));
    Vec<f32>, "a list of numbers", |value| through_sampler("embedding_bias", value)?.embedding_bias;
    BTreeMap<u32, f32>, "an object from token ids to numbers", sparse_biases;
}

fn string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// In any case, and with or without vLLM's ending.
fn logprobs_mode(value: &Value) -> Option<LogprobsMode> {
    let Some(mode) = value.as_str().map(str::to_ascii_lowercase) else {
        return LogprobsMode::deserialize(value).ok();
    };
    LogprobsMode::deserialize(json!(mode.strip_suffix("_logprobs").unwrap_or(&mode))).ok()
}

/// Reads one field as the sampler does, which has a spelling for -inf.
fn through_sampler(name: &str, value: &Value) -> Option<SamplingParamsBuilder> {
    let object = serde::de::value::MapDeserializer::new([(name, value)].into_iter());
    SamplingParamsBuilder::deserialize(object).ok()
}

/// An object, or a list of `[id, bias]` as llama.cpp has it.
fn sparse_biases(value: &Value) -> Option<BTreeMap<u32, f32>> {
    let Some(pairs) = value.as_array() else {
        return Some(through_sampler("logit_bias", value)?.logit_bias);
    };
    let entry = |pair: &Value| match pair.as_array()?.as_slice() {
        [id, bias] => Some((whole_number::<u32>(id).ok()?.to_string(), bias.clone())),
        _ => None,
    };
    let object: Map<String, Value> = pairs.iter().map(entry).collect::<Option<_>>()?;
    // Engines disagree on whether the biases of a repeated id add up.
    (object.len() == pairs.len()).then(|| sparse_biases(&object.into()))?
}

impl FromJson for Vec<Stage> {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        let Some(names) = list(&value, string) else {
            return Err(mismatch(name, &value, "a list of the names of stages"));
        };
        let stage = |stage: String| {
            let stage = Value::String(stage);
            Stage::deserialize(&stage).map_err(|_| {
                let problem = format_args!("lists {}, which is no stage of ours", excerpt(&stage));
                Error::param(name, problem)
            })
        };
        names.into_iter().map(stage).collect()
    }
}

impl FromJson for Map<String, Value> {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        match value {
            Value::Object(fields) => Ok(fields),
            other => Err(mismatch(name, &other, "an object")),
        }
    }
}

impl<T: FromJson> FromJson for Option<T> {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        T::from_json(name, value).map(Some)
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
