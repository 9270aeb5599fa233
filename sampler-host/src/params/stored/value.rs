//! One field's value in a serde format. Text formats may give `null` for any field, and have a
//! spelling for -inf.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, DeserializeOwned, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{LogprobsMode, Stage};

/// A type that a field can have.
pub(in crate::params) trait Stored:
    Serialize + DeserializeOwned + Default
{
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.serialize(to)
    }

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        null_as_default(from)
    }
}

impl Stored for bool {}
impl Stored for LogprobsMode {}
impl Stored for Vec<u32> {}
impl Stored for Vec<Vec<u32>> {}

macro_rules! nullable_already {
    ($($type:ty),*) => {$(
        impl Stored for Option<$type> {
            fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                Self::deserialize(from)
            }
        }
    )*};
}

nullable_already!(f32, u32, u64, Vec<Stage>);

impl Stored for Option<Vec<f32>> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let wrap = |biases: &Vec<f32>| biases.iter().copied().map(Bias).collect::<Vec<_>>();
        self.as_ref().map(wrap).serialize(to)
    }

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let biases = Option::<Vec<Bias>>::deserialize(from)?;
        Ok(biases.map(|biases| biases.into_iter().map(|bias| bias.0).collect()))
    }
}

impl Stored for BTreeMap<u32, f32> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter().map(|(id, &bias)| (id, Bias(bias))))
    }

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let biases: BTreeMap<u32, Bias> = null_as_default(from)?;
        Ok(biases.into_iter().map(|(id, bias)| (id, bias.0)).collect())
    }
}

fn null_as_default<'de, T, D>(deserializer: D) -> Result<T, D::Error>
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
