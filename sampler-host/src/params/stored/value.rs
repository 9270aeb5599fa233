//! What text formats need beyond serde's defaults: `null` for a list, and a spelling of -inf.

use std::fmt;

use serde::de::{self, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn null_as_default<'de, T, D>(deserializer: D) -> Result<T, D::Error>
where
    T: Deserialize<'de> + Default,
    D: Deserializer<'de>,
{
    if deserializer.is_human_readable() {
        Ok(Option::deserialize(deserializer)?.unwrap_or_default())
    } else {
        T::deserialize(deserializer)
    }
}

/// A bias. JSON has no infinity, so a ban is the string `"-Infinity"` there.
struct Bias(f32);

const BAN: &str = "-Infinity";

impl Serialize for Bias {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() && self.0 == f32::NEG_INFINITY {
            serializer.serialize_str(BAN)
        } else {
            serializer.serialize_f32(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Bias {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(BiasVisitor).map(Self)
        } else {
            f32::deserialize(deserializer).map(Self)
        }
    }
}

struct BiasVisitor;

impl Visitor<'_> for BiasVisitor {
    type Value = f32;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "a number or {BAN:?}")
    }

    fn visit_f64<E>(self, value: f64) -> Result<f32, E> {
        Ok(value as f32)
    }

    fn visit_i64<E>(self, value: i64) -> Result<f32, E> {
        Ok(value as f32)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f32, E> {
        Ok(value as f32)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<f32, E> {
        match text {
            BAN | "-inf" => Ok(f32::NEG_INFINITY),
            _ => Err(E::invalid_value(Unexpected::Str(text), &self)),
        }
    }
}

pub mod dense_bias {
    use super::*;

    type Field = Option<Vec<f32>>;

    pub fn serialize<S: Serializer>(field: &Field, serializer: S) -> Result<S::Ok, S::Error> {
        let wrap = |biases: &Vec<f32>| biases.iter().copied().map(Bias).collect::<Vec<_>>();
        field.as_ref().map(wrap).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Field, D::Error> {
        let biases = Option::<Vec<Bias>>::deserialize(deserializer)?;
        Ok(biases.map(|biases| biases.into_iter().map(|bias| bias.0).collect()))
    }
}

pub mod sparse_bias {
    use std::collections::BTreeMap;

    use super::*;

    type Field = BTreeMap<u32, f32>;

    pub fn serialize<S: Serializer>(field: &Field, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(field.iter().map(|(id, &bias)| (id, Bias(bias))))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Field, D::Error> {
        let biases: BTreeMap<u32, Bias> = null_as_default(deserializer)?;
        Ok(biases.into_iter().map(|(id, bias)| (id, bias.0)).collect())
    }
}
