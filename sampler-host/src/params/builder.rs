//! The builder's methods, other than those that follow from the list of fields.

use std::hash::{BuildHasher, RandomState};
use std::process;
use std::time::Instant;

use super::{SamplingParams, SamplingParamsBuilder};
use crate::Result;

impl SamplingParamsBuilder {
    /// The defaults of an OpenAI-style request: temperature 1, a random seed unless another is set,
    /// and presence and frequency penalties that count the output only.
    pub fn openai() -> Self {
        Self::default()
            .temperature(1.0)
            .random_seed()
            .prompt_ignore_length(u32::MAX)
    }

    /// Checks every field. Token ids are checked later, against the vocabulary of the sampler that
    /// takes them.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid) names the first field that is out of its range.
    pub fn build(self) -> Result<SamplingParams> {
        SamplingParams::try_from(self)
    }

    /// Sets a fresh seed, which [`SamplingParams::seed`] reads back. It has 53 bits, so that it
    /// survives JSON readers that hold numbers as doubles.
    #[must_use]
    pub fn random_seed(self) -> Self {
        // Forked workers inherit `RandomState`'s keys, so the process and the time tell them apart.
        let origin = cfg!(unix).then(|| (process::id(), Instant::now()));
        self.seed(RandomState::new().hash_one(origin) >> 11)
    }
}
