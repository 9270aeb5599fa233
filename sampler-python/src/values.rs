//! Python's values as a serde format, so that the library itself says what each parameter takes.

use std::fmt::{self, Display};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyRange, PySet, PyString, PyTuple,
};
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Expected, IntoDeserializer, Unexpected, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use crate::error::{Error, Result};

/// Deeper than any argument, and so the end of a list that contains itself.
const MAX_DEPTH: u8 = 8;

/// An argument that is one value for all rows, or a list with one for each.
pub enum ByRow<T> {
    Shared(T),
    Each(Vec<T>),
}

impl<T: Default> Default for ByRow<T> {
    fn default() -> Self {
        Self::Shared(T::default())
    }
}

impl<T> ByRow<T> {
    /// A list is one for each row if it is nested too deeply to be one value. Without `rows`, it
    /// has to be one value.
    pub fn read<'py>(
        name: &str,
        object: &Bound<'py, PyAny>,
        rows: Option<usize>,
        read: impl Fn(Value<'py>) -> Result<T, Mismatch>,
    ) -> Result<Self> {
        let whole = Value::new(object.clone());
        let whole = whole.plain().map_err(|it| it.naming(name))?;
        let mismatch = match read(whole.clone()) {
            Ok(shared) => return Ok(Self::Shared(shared)),
            Err(mismatch) => mismatch,
        };
        let (Kind::Nested, Some(rows), Some(items)) = (mismatch.kind, rows, whole.items()) else {
            return Err(mismatch.naming(name));
        };
        if items.len() != rows {
            return Err(Error::of_value(format_args!(
                "`{name}` has {} values, but there are {rows} rows: give one value, or one for each row",
                items.len()
            )));
        }
        let read_row = |(row, item)| read(item).map_err(|it| it.naming(&format!("{name}[{row}]")));
        let each = items.into_iter().enumerate().map(read_row);
        each.collect::<Result<_>>().map(Self::Each)
    }

    pub fn get(&self, row: usize) -> &T {
        match self {
            Self::Shared(value) => value,
            Self::Each(values) => &values[row],
        }
    }
}

/// Reads an argument that is never one for each row.
pub fn read<T: DeserializeOwned>(name: &str, object: &Bound<PyAny>) -> Result<T> {
    T::deserialize(Value::new(object.clone())).map_err(|it| it.naming(name))
}

#[derive(Clone)]
pub struct Value<'py> {
    object: Bound<'py, PyAny>,
    depth: u8,
}

impl<'py> Value<'py> {
    fn new(object: Bound<'py, PyAny>) -> Self {
        Self { object, depth: 0 }
    }

    fn inner(&self, object: Bound<'py, PyAny>) -> Self {
        let depth = self.depth + 1;
        Self { object, depth }
    }

    /// Turns arrays, their scalars, ranges and sets into Python's own numbers and lists.
    fn plain(self) -> Result<Self, Mismatch> {
        let (object, py) = (&self.object, self.object.py());
        if object.is_instance_of::<PyInt>()
            || object.is_instance_of::<PyFloat>()
            || object.is_instance_of::<PyList>()
            || object.is_none()
        {
            return Ok(self);
        }
        let converted = if object.is_instance_of::<PyRange>()
            || object.is_instance_of::<PySet>()
            || object.is_instance_of::<PyFrozenSet>()
        {
            py.get_type::<PyList>().call1((object,))
        } else if let Ok(to_list) = object.getattr(intern!(py, "tolist")) {
            to_list.call0()
        } else {
            return Ok(self);
        };
        let object = converted.map_err(de::Error::custom)?;
        Ok(Self { object, ..self })
    }

    fn items(&self) -> Option<Vec<Self>> {
        if let Ok(list) = self.object.cast::<PyList>() {
            return Some(list.iter().map(|item| self.inner(item)).collect());
        }
        let tuple = self.object.cast::<PyTuple>().ok()?;
        Some(tuple.iter().map(|item| self.inner(item)).collect())
    }
}

impl<'de> Deserializer<'de> for Value<'_> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let value = self.plain()?;
        let object = &value.object;
        if value.depth > MAX_DEPTH {
            Err(de::Error::custom("it is nested too deeply"))
        } else if object.is_none() {
            visitor.visit_unit()
        } else if let Ok(flag) = object.cast::<PyBool>() {
            visitor.visit_bool(flag.is_true())
        } else if object.is_instance_of::<PyInt>() {
            if let Ok(number) = object.extract() {
                visitor.visit_i64(number)
            } else if let Ok(number) = object.extract() {
                visitor.visit_u64(number)
            } else {
                Err(de::Error::custom("the integer does not fit 64 bits"))
            }
        } else if let Ok(number) = object.cast::<PyFloat>() {
            visitor.visit_f64(number.value())
        } else if let Ok(text) = object.cast::<PyString>() {
            visitor.visit_str(&text.to_string_lossy())
        } else if let Some(items) = value.items() {
            SeqDeserializer::new(items.into_iter()).deserialize_any(visitor)
        } else if let Ok(dict) = object.cast::<PyDict>() {
            // Collected first, since reading an entry can run code that changes the dict.
            let entry = |(key, item)| (value.inner(key), value.inner(item));
            let entries = Vec::from_iter(dict.iter().map(entry));
            MapDeserializer::new(entries.into_iter()).deserialize_any(visitor)
        } else {
            let class = object.get_type().to_string();
            Err(de::Error::invalid_type(Unexpected::Other(&class), &visitor))
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.object.is_none() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.object.cast::<PyString>() {
            Ok(text) => visitor.visit_enum(text.to_string_lossy().into_deserializer()),
            Err(_) => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, Mismatch> for Value<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Why a value is not what an argument takes.
#[derive(Debug)]
pub struct Mismatch {
    kind: Kind,
    message: String,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Value,
    Type,
    /// A list or `None` stands where a number or a name should, as in a list by row.
    Nested,
}

impl Mismatch {
    fn naming(self, name: &str) -> Error {
        let message = format_args!("`{name}`: {self}");
        match self.kind {
            Kind::Value => Error::of_value(message),
            Kind::Type | Kind::Nested => Error::of_type(message),
        }
    }
}

impl de::Error for Mismatch {
    fn custom<T: Display>(message: T) -> Self {
        let (kind, message) = (Kind::Value, message.to_string());
        Self { kind, message }
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let (kind, found) = match found {
            Unexpected::Seq => (Kind::Nested, Unexpected::Other("a list")),
            Unexpected::Unit => (Kind::Nested, Unexpected::Other("None")),
            _ => (Kind::Type, found),
        };
        let message = format!("expected {expected}, not {found}");
        Self { kind, message }
    }
}

impl Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.message.fmt(formatter)
    }
}

impl std::error::Error for Mismatch {}
