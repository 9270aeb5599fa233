//! The stored forms of a sequence and of a sampler.
//!
//! Users keep these, and formats such as postcard know fields only by their position. So each
//! version has types of its own that never change, and a snapshot starts with its version. New state
//! needs a new version. A new parameter does not: parameters have their own way to grow.

pub(crate) mod v1;
pub(crate) mod v2;

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// The versions that this release reads.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename = "Version", into = "Number", try_from = "u32")]
pub(crate) enum Version {
    V1 = 1,
    V2 = 2,
}

/// A version as it is written.
#[derive(Serialize)]
#[serde(rename = "Version")]
struct Number(u32);

impl Version {
    const LATEST: Self = Self::V2;
}

impl From<Version> for Number {
    fn from(version: Version) -> Self {
        Self(version as u32)
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        match number {
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            _ => Err(format!(
                "the snapshot has version {number}, but this release reads version 1 to version {}",
                Self::LATEST as u32
            )),
        }
    }
}

/// A type that is stored as a snapshot.
pub(crate) trait Snapshot: Sized {
    /// The name of the stored struct.
    const NAME: &'static str;
    /// The fields of the latest version, which has the most.
    const FIELDS: &'static [&'static str];

    /// Reads the whole stored struct, version included, as that version's type.
    fn read<'de, D: Deserializer<'de>>(version: Version, stored: D) -> Result<Self, D::Error>;
}

/// Reads a snapshot of any version.
pub(crate) fn read<'de, T: Snapshot, D: Deserializer<'de>>(stored: D) -> Result<T, D::Error> {
    stored.deserialize_struct(T::NAME, T::FIELDS, ByVersion(PhantomData))
}

struct ByVersion<T>(PhantomData<T>);

impl<'de, T: Snapshot> Visitor<'de> for ByVersion<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "struct {}", T::NAME)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rest: A) -> Result<T, A::Error> {
        let version = rest.next_element()?;
        let version = version.ok_or_else(|| de::Error::missing_field("version"))?;
        let first = Some(version);
        T::read(version, SeqAccessDeserializer::new(PutBack { first, rest }))
    }

    /// Named fields may come in any order, the version last. So the latest type reads all versions
    /// here, and a field that it adds must have a default.
    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
        T::read(Version::LATEST, MapAccessDeserializer::new(fields))
    }
}

/// The fields of a snapshot, with the version put back at their head.
struct PutBack<A> {
    first: Option<Version>,
    rest: A,
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for PutBack<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        match self.first.take() {
            Some(version) => (seed.deserialize((version as u32).into_deserializer())).map(Some),
            None => self.rest.next_element_seed(seed),
        }
    }
}
