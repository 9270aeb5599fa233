//! A [`Sampler`] to and from its snapshot.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Sampler;
use super::progress::{self, Progress};
use crate::SamplingParams;
use crate::state::snapshot::{self, Snapshot, Version, v1, v2};

impl Serialize for Sampler {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (prompt_is_open, vocab) = match &self.progress {
            Progress::Waiting { prompt_is_open, .. } => (*prompt_is_open, None),
            Progress::Running(slot) => (false, Some(slot.vocab as u32)),
        };
        let snapshot = v1::Sampler {
            version: Version::V1,
            sequence: self.to_sequence(),
            prompt_is_open,
            vocab,
            unaccepted: self.unaccepted,
        };
        if self.drawn.is_none() {
            return snapshot.serialize(serializer);
        }
        v2::Sampler {
            version: Version::V2,
            drawn: self.drawn,
            ..snapshot.into()
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Sampler {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        snapshot::read(deserializer)
    }
}

impl Snapshot for Sampler {
    const NAME: &'static str = "SamplerSnapshot";
    const FIELDS: &'static [&'static str] = v2::Sampler::FIELDS;

    fn read<'de, D: Deserializer<'de>>(version: Version, stored: D) -> Result<Self, D::Error> {
        let snapshot = match version {
            Version::V1 => v1::Sampler::deserialize(stored)?.into(),
            Version::V2 => v2::Sampler::deserialize(stored)?,
        };
        from_snapshot(snapshot).map_err(D::Error::custom)
    }
}

fn from_snapshot(snapshot: v2::Sampler) -> Result<Sampler, String> {
    let v2::Sampler {
        version: _,
        sequence,
        prompt_is_open,
        vocab,
        unaccepted,
        drawn,
    } = snapshot;
    if drawn.is_some_and(|(_, shift)| unaccepted == 0 || !shift.is_finite()) {
        return Err("the snapshot's `drawn` needs an `unaccepted` draw and a finite shift".into());
    }
    if vocab.is_none() && unaccepted != 0 {
        return Err("the snapshot has `unaccepted` draws but no `vocab`".into());
    }
    if prompt_is_open && (vocab.is_some() || !sequence.output.is_empty()) {
        return Err("the snapshot has `prompt_is_open` after a draw".into());
    }
    let progress = match vocab {
        None => Progress::Waiting {
            sequence,
            prompt_is_open,
        },
        Some(vocab) => {
            let slot = progress::start(&sequence, vocab as usize);
            Progress::Running(slot.map_err(|error| error.to_string())?)
        }
    };
    Ok(Sampler {
        progress,
        unaccepted,
        drawn,
        ..Sampler::with_params(SamplingParams::default())
    })
}
