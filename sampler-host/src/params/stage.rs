//! The stages that `samplers` can put in order.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An entry of [`samplers`](crate::SamplingParamsBuilder#structfield.samplers). In serde formats it has
/// llama.cpp's name, which is given here.
// Binary formats store a variant by its position, so a new one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// `penalties`: repetition, presence and frequency.
    Penalties,
    /// `dry`.
    Dry,
    /// `temperature`, which may be dynamic.
    Temperature,
    /// `top_n_sigma`.
    TopNSigma,
    /// `top_k`.
    TopK,
    /// `top_p`.
    TopP,
    /// `min_p`.
    MinP,
    /// `typ_p`, or `typical_p`.
    #[serde(rename = "typ_p", alias = "typical_p")]
    TypicalP,
    /// `epsilon_cutoff`, which llama.cpp lacks.
    EpsilonCutoff,
    /// `eta_cutoff`, which llama.cpp lacks.
    EtaCutoff,
    /// `xtc`.
    Xtc,
}

/// The name that serde formats use.
impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Stage {
    /// The order of transformers.
    pub(super) const TEMPERATURE_FIRST: &[Self] = &[
        Self::Penalties,
        Self::Dry,
        Self::Temperature,
        Self::TopNSigma,
        Self::TopK,
        Self::TopP,
        Self::MinP,
        Self::TypicalP,
        Self::EpsilonCutoff,
        Self::EtaCutoff,
        Self::Xtc,
    ];

    /// The order of llama.cpp.
    pub(super) const TEMPERATURE_LAST: &[Self] = &[
        Self::Penalties,
        Self::Dry,
        Self::TopNSigma,
        Self::TopK,
        Self::TypicalP,
        Self::TopP,
        Self::MinP,
        Self::EpsilonCutoff,
        Self::EtaCutoff,
        Self::Xtc,
        Self::Temperature,
    ];
}
