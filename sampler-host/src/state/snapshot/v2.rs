//! Version 2 of the snapshots, which adds Mirostat's state. Whatever has none is written as version 1.
//! Users have stored these fields: change nothing here.

use serde::{Deserialize, Serialize};

use super::{Version, v1};

#[derive(Serialize, Deserialize)]
#[serde(rename = "SequenceSnapshot", deny_unknown_fields)]
pub(crate) struct Sequence {
    pub version: Version,
    pub params: crate::SamplingParams,
    pub prompt: Vec<u32>,
    pub output: Vec<u32>,
    pub index: u32,
    pub step: u32,
    pub mask: Option<Vec<u32>>,
    /// After each output token, how far `mu` lies from twice `mirostat_tau`. Empty if it never moved.
    #[serde(default)]
    pub mu_shifts: Vec<f32>,
}

impl Sequence {
    pub const FIELDS: &[&str] = &[
        "version",
        "params",
        "prompt",
        "output",
        "index",
        "step",
        "mask",
        "mu_shifts",
    ];
}

impl From<v1::Sequence> for Sequence {
    fn from(old: v1::Sequence) -> Self {
        Self {
            version: old.version,
            params: old.params,
            prompt: old.prompt,
            output: old.output,
            index: old.index,
            step: old.step,
            mask: old.mask,
            mu_shifts: Vec::new(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "SamplerSnapshot", deny_unknown_fields)]
pub(crate) struct Sampler {
    pub version: Version,
    pub sequence: crate::Sequence,
    pub prompt_is_open: bool,
    pub vocab: Option<u32>,
    pub unaccepted: u32,
    /// The token that Mirostat drew last, and the shift of `mu` that accepting it would record.
    #[serde(default)]
    pub drawn: Option<(u32, f32)>,
}

impl Sampler {
    pub const FIELDS: &[&str] = &[
        "version",
        "sequence",
        "prompt_is_open",
        "vocab",
        "unaccepted",
        "drawn",
    ];
}

impl From<v1::Sampler> for Sampler {
    fn from(old: v1::Sampler) -> Self {
        Self {
            version: old.version,
            sequence: old.sequence,
            prompt_is_open: old.prompt_is_open,
            vocab: old.vocab,
            unaccepted: old.unaccepted,
            drawn: None,
        }
    }
}
