//! Version 1 of the snapshots. Users have stored these fields: change nothing here.

use serde::{Deserialize, Serialize};

use super::Version;

#[derive(Serialize, Deserialize)]
#[serde(rename = "SequenceSnapshot", deny_unknown_fields)]
pub(crate) struct Sequence {
    pub version: Version,
    /// Written in the frozen form of `params/stored`.
    pub params: crate::SamplingParams,
    pub prompt: Vec<u32>,
    pub output: Vec<u32>,
    pub index: u32,
    pub step: u32,
    pub mask: Option<Vec<u32>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "SamplerSnapshot", deny_unknown_fields)]
pub(crate) struct Sampler {
    pub version: Version,
    /// A snapshot with a version of its own.
    pub sequence: crate::Sequence,
    /// Accepted tokens still join the prompt.
    pub prompt_is_open: bool,
    /// Unknown until the first draw.
    pub vocab: Option<u32>,
    /// Draws since the last accepted token.
    pub unaccepted: u32,
}
