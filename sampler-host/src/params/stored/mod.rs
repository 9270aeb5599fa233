//! Parameters in serde formats.
//!
//! They carry no version, so parameters that set no field newer than version 1 are written exactly
//! as version 1 wrote them. A newer field is stored by name, and only if it is set:
//!
//! - A text format such as JSON has it as one more key.
//! - A binary format may know fields only by position, so there it goes in [`v1`]'s escape.

mod v1;
mod value;

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(super) use value::Stored;

use super::SamplingParamsBuilder as Fields;
use super::declare::NAMES;

const TYPE_NAME: &str = "SamplingParamsBuilder";

/// The names of the fields that are newer than version 1 and are set.
fn newer_names(fields: &Fields) -> impl Iterator<Item = &'static str> {
    let names = NAMES.iter().copied();
    names.filter(|name| !v1::NAMES.contains(name) && fields.is_set(name))
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return v1::Params::from(self.clone()).serialize(serializer);
        }
        let names = Vec::from_iter(v1::NAMES.iter().copied().chain(newer_names(self)));
        let mut object = serializer.serialize_struct(TYPE_NAME, names.len())?;
        for name in names {
            object.serialize_field(name, &WriteField(self, name))?;
        }
        object.end()
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_struct(TYPE_NAME, NAMES, ByName)
        } else {
            v1::Params::deserialize(deserializer).map(Self::from)
        }
    }
}

/// The value of the field with this name.
struct WriteField<'a>(&'a Fields, &'a str);

impl Serialize for WriteField<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.write_field(self.1, serializer)
    }
}

/// Reads a value into the field with this name.
struct ReadField<'a>(&'a mut Fields, &'a str);

impl<'de> DeserializeSeed<'de> for ReadField<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.0.read_field(self.1, deserializer)
    }
}

/// Reads any of the fields. Those that are left out stay unset.
struct ByName;

impl<'de> Visitor<'de> for ByName {
    type Value = Fields;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "struct {TYPE_NAME}")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields, A::Error> {
        let (mut fields, mut seen) = (Fields::default(), Vec::new());
        while let Some(name) = map.next_key_seed(Name)? {
            if seen.contains(&name) {
                return Err(de::Error::duplicate_field(name));
            }
            seen.push(name);
            map.next_value_seed(ReadField(&mut fields, name))?;
        }
        Ok(fields)
    }

    /// JSON may give a struct as an array.
    fn visit_seq<A: SeqAccess<'de>>(self, mut values: A) -> Result<Fields, A::Error> {
        let mut fields = Fields::default();
        for name in v1::NAMES {
            let read = values.next_element_seed(ReadField(&mut fields, name))?;
            if read.is_none() {
                break;
            }
        }
        Ok(fields)
    }
}

/// Reads the name of a field.
struct Name;

impl<'de> DeserializeSeed<'de> for Name {
    type Value = &'static str;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        // Positional formats have no identifiers, and some text formats have no other keys.
        if deserializer.is_human_readable() {
            deserializer.deserialize_identifier(self)
        } else {
            deserializer.deserialize_str(self)
        }
    }
}

impl Visitor<'_> for Name {
    type Value = &'static str;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the name of a parameter")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        let known = NAMES.iter().copied().find(|&known| known == name);
        known.ok_or_else(|| E::unknown_field(name, NAMES))
    }
}
