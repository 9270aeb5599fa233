//! The part of a request that a single sampling step needs.

use std::collections::HashSet;

use sampler_host::{SamplingParams, SamplingParamsBuilder};

use super::GenerationParams;
use crate::{Error, Result};

impl GenerationParams {
    /// The end ids, each once. It is for the caller to heed `ignore_eos`.
    pub(crate) fn end_ids(&self, of_model: &[u32]) -> Vec<u32> {
        let first = self.end_id.as_ref().map_or(of_model, std::slice::from_ref);
        let mut seen = HashSet::new();
        let ids = first.iter().chain(&self.more_end_ids).copied();
        ids.filter(|&id| seen.insert(id)).collect()
    }

    /// The fields of a step, without `more_end_ids`.
    pub(crate) fn sampling_fields(&self) -> SamplingParamsBuilder {
        let mut fields = self.step_fields();
        fields.end_id = fields.end_id.filter(|_| !self.ignore_eos);
        fields
    }

    /// The fields that one sampling step follows, checked, for a caller with a loop of its own.
    ///
    /// ```
    /// let params = sampler_decode::GenerationParams::default().top_k(5).seed(7).stop(["."]);
    /// assert_eq!(params.sampling_params()?.seed(), 7);
    /// assert_eq!(params.loop_fields(), ["stop"]);
    /// # Ok::<(), sampler_decode::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Param`] names the first of those fields that is out of its range.
    pub fn sampling_params(&self) -> Result<SamplingParams> {
        let mut fields = self.sampling_fields();
        if !self.ignore_eos {
            // A step knows one end id, but treats its stop ids in the same way.
            fields.stop_token_ids.extend(&self.more_end_ids);
        }
        fields.build().map_err(Error::refused_param)
    }

    /// The names of the fields that are set, but that [`sampling_params`](Self::sampling_params)
    /// leaves out because only a decoding loop can honour them.
    pub fn loop_fields(&self) -> Vec<&'static str> {
        let needs_loop = |name: &&str| !["ignore_eos", "more_end_ids"].contains(name);
        self.changed_own_fields().filter(needs_loop).collect()
    }
}
