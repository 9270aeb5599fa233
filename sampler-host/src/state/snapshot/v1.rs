//! The stored forms of a sequence and of a sampler.
//!
//! Users keep these, so a version's fields never change. A new field means a new version, and the
//! old ones go on being read. That holds for a new field of the parameters too, since formats such
//! as bincode know fields only by their position.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Error, Result, SamplingParams, Sequence, limits};

/// Comes first, so that a later format is refused as that and not as an unknown field.
#[derive(Serialize)]
pub(crate) struct Version(u32);

impl Version {
    pub const CURRENT: Self = Self(1);
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match (u32::deserialize(deserializer)?, Self::CURRENT.0) {
            (found, known) if found == known => Ok(Self::CURRENT),
            (found, known) => Err(D::Error::custom(format_args!(
                "the snapshot has version {found}, but this release reads version {known}"
            ))),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SequenceSnapshot {
    version: Version,
    params: SamplingParams,
    prompt: Vec<u32>,
    output: Vec<u32>,
    index: u32,
    step: u32,
    mask: Option<Vec<u32>>,
}

impl From<Sequence> for SequenceSnapshot {
    fn from(sequence: Sequence) -> Self {
        let step = sequence.step();
        let Sequence {
            params,
            prompt,
            output,
            index,
            mask,
            ..
        } = sequence;
        Self {
            version: Version::CURRENT,
            params,
            prompt,
            output,
            index,
            step,
            mask,
        }
    }
}

impl TryFrom<SequenceSnapshot> for Sequence {
    type Error = Error;

    fn try_from(snapshot: SequenceSnapshot) -> Result<Self> {
        let SequenceSnapshot {
            params,
            prompt,
            output,
            index,
            step,
            mask,
            ..
        } = snapshot;
        let step = (step as usize != output.len()).then_some(step);
        let sequence = Self {
            params,
            prompt,
            output,
            index,
            step,
            mask: None,
        };
        sequence.check_vocab(limits::MAX_VOCAB)?;
        Ok(Self { mask, ..sequence })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SamplerSnapshot {
    pub version: Version,
    pub sequence: Sequence,
    /// Accepted tokens still join the prompt.
    pub prompt_is_open: bool,
    /// Unknown until the first draw.
    pub vocab: Option<u32>,
    /// Draws since the last accepted token.
    pub unaccepted: u32,
}
