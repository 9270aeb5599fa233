//! What follows from the [list of fields](super::fields): the builder, and methods that do the same
//! for each field in turn.

use std::collections::BTreeMap;

use sampler_kernels::NONE;
use serde::{Deserializer, Serializer, de, ser};

use super::effect::{self, EndsGreedy};
use super::range::*;
use super::stored::Stored;
use super::{LogprobsMode, Stage};
use crate::{Result, limits};

macro_rules! declare {
    ($(
        $(#[$doc:meta])*
        $name:ident: $outer:ident $(<$($inner:ty),+>)? {
            neutral: $neutral:expr, range: $range:expr,
            ends_greedy: $ends_greedy:ident, shapes_tables: $shapes_tables:ident, changes_tokens: $changes_tokens:ident,
        }
    )*) => {
        /// [`SamplingParams`](crate::SamplingParams) before they are checked.
        ///
        /// The names and defaults are TensorRT-LLM's, in Rust and in serde formats. Set fields directly or
        /// through the setters of the same names. With no temperature, top-k, top-p or min-p set, decoding
        /// is greedy.
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct SamplingParamsBuilder {
            $($(#[$doc])* pub $name: $outer $(<$($inner),+>)?,)*
        }

        /// Every field's value, which is the neutral one where the field is unset.
        pub(super) struct Values<'a> {
            $(pub $name: <$outer $(<$($inner),+>)? as Field<'a>>::Value,)*
        }

        pub(super) const NAMES: &[&str] = &[$(stringify!($name)),*];

        /// A setter for each field, under the field's name.
        impl SamplingParamsBuilder {
            $(setter! {
                #[doc = concat!("Sets [the field](#structfield.", stringify!($name), ").")]
                #[must_use]
                $name $name: $outer $(<$($inner),+>)?
            })*
        }

        impl SamplingParamsBuilder {
            pub(super) fn values(&self) -> Values<'_> {
                Values { $($name: $range.canonical(self.$name.given().unwrap_or($neutral)),)* }
            }

            pub(super) fn check_ranges(&self) -> Result<()> {
                $(if let Some(value) = self.$name.given() {
                    $range.check(stringify!($name), value)?;
                })*
                Ok(())
            }

            pub(super) fn check_vocab(&self, vocab: usize) -> Result<()> {
                $(if let Some(value) = self.$name.given() {
                    $range.check_vocab(stringify!($name), value, vocab)?;
                })*
                Ok(())
            }

            pub(super) fn asks_for_sampling(&self) -> bool {
                $(EndsGreedy::$ends_greedy.holds(self.$name.given().map(|value| $range.canonical(value)), $neutral))||*
            }

            pub(super) fn has_tables_of(&self, other: &Self) -> bool {
                let (ours, theirs) = (self.values(), other.values());
                $(effect::$shapes_tables(self).then_some(ours.$name)
                    == effect::$shapes_tables(other).then_some(theirs.$name))&&*
            }

            /// The names of the fields whose difference could change a token.
            pub(crate) fn differences(&self, other: &Self) -> Vec<&'static str> {
                let (ours, theirs) = (self.values(), other.values());
                let mut names = Vec::new();
                $(if effect::$changes_tokens(self).then_some(ours.$name)
                    != effect::$changes_tokens(other).then_some(theirs.$name)
                {
                    names.push(stringify!($name));
                })*
                names
            }

            pub(super) fn is_set(&self, name: &str) -> bool {
                $(name == stringify!($name) && !is_default(&self.$name))||*
            }

            pub(super) fn write_field<S: Serializer>(&self, name: &str, to: S) -> Result<S::Ok, S::Error> {
                match name {
                    $(stringify!($name) => self.$name.write(to),)*
                    _ => Err(ser::Error::custom(format_args!("`{name}` is not a field"))),
                }
            }

            pub(super) fn read_field<'de, D: Deserializer<'de>>(&mut self, name: &str, from: D) -> Result<(), D::Error> {
                match name {
                    $(stringify!($name) => self.$name = Stored::read(from)?,)*
                    _ => return Err(de::Error::unknown_field(name, NAMES)),
                }
                Ok(())
            }
        }
    };
}

/// A setter takes what is handiest for its field's type. The first two take more than their types say.
macro_rules! setter {
    ($(#[$meta:meta])* embedding_bias $name:ident: $type:ty) => {
        $(#[$meta])*
        pub fn $name(self, biases: impl Into<Vec<f32>>) -> Self {
            Self { $name: Some(biases.into()), ..self }
        }
    };
    ($(#[$meta:meta])* bad_token_sequences $name:ident: $type:ty) => {
        $(#[$meta])*
        pub fn $name(self, runs: impl IntoIterator<Item: Into<Vec<u32>>>) -> Self {
            Self { $name: runs.into_iter().map(Into::into).collect(), ..self }
        }
    };
    ($(#[$meta:meta])* $_any:ident $name:ident: Option<$value:ty>) => {
        $(#[$meta])*
        pub fn $name(self, value: $value) -> Self {
            Self { $name: Some(value), ..self }
        }
    };
    ($(#[$meta:meta])* $_any:ident $name:ident: Vec<$item:ty>) => {
        $(#[$meta])*
        pub fn $name(self, items: impl IntoIterator<Item = $item>) -> Self {
            Self { $name: items.into_iter().collect(), ..self }
        }
    };
    ($(#[$meta:meta])* $_any:ident $name:ident: BTreeMap<$key:ty, $value:ty>) => {
        $(#[$meta])*
        pub fn $name(self, pairs: impl IntoIterator<Item = ($key, $value)>) -> Self {
            Self { $name: pairs.into_iter().collect(), ..self }
        }
    };
    ($(#[$meta:meta])* $_any:ident $name:ident: $plain:ident) => {
        $(#[$meta])*
        pub fn $name(self, value: $plain) -> Self {
            Self { $name: value, ..self }
        }
    };
}

with_sampling_fields!(declare! {});

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A type that a field can have.
pub(super) trait Field<'a> {
    /// The value without its `Option`, and borrowed if it is a list.
    type Value: Copy + PartialEq;

    fn given(&'a self) -> Option<Self::Value>;
}

macro_rules! field_types {
    ($($type:ty => $value:ty, $given:expr;)*) => {$(
        impl<'a> Field<'a> for $type {
            type Value = $value;

            fn given(&'a self) -> Option<$value> {
                let given: fn(&'a Self) -> Option<$value> = $given;
                given(self)
            }
        }
    )*};
}

field_types! {
    Option<f32> => f32, |field| *field;
    Option<u32> => u32, |field| *field;
    Option<u64> => u64, |field| *field;
    Option<Vec<f32>> => &'a [f32], |field| field.as_deref();
    Option<Vec<Stage>> => &'a [Stage], |field| field.as_deref();
    Vec<u32> => &'a [u32], |field| Some(field);
    Vec<Vec<u32>> => &'a [Vec<u32>], |field| Some(field);
    BTreeMap<u32, f32> => &'a BTreeMap<u32, f32>, Some;
    LogprobsMode => LogprobsMode, |field| Some(*field);
    bool => bool, |field| field.then_some(true);
}
