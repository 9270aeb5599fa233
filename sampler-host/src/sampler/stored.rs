//! A [`Sampler`] to and from its snapshot.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Sampler;
use super::progress::{self, Progress};
use crate::SamplingParams;
use crate::state::snapshot::{self, Snapshot, Version, v1};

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
        snapshot.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Sampler {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        snapshot::read(deserializer)
    }
}

impl Snapshot for Sampler {
    const NAME: &'static str = "SamplerSnapshot";
    const FIELDS: &'static [&'static str] = v1::Sampler::FIELDS;

    fn read<'de, D: Deserializer<'de>>(version: Version, stored: D) -> Result<Self, D::Error> {
        match version {
            Version::V1 => from_v1(v1::Sampler::deserialize(stored)?).map_err(D::Error::custom),
        }
    }
}

fn from_v1(snapshot: v1::Sampler) -> Result<Sampler, String> {
    let v1::Sampler {
        version: _,
        sequence,
        prompt_is_open,
        vocab,
        unaccepted,
    } = snapshot;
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
        ..Sampler::with_params(SamplingParams::default())
    })
}
