//! The part of a request that a single sampling step needs.

use sampler_host::{SamplingParams, SamplingParamsBuilder};

use super::GenerationParams;
use crate::{Error, Result};

macro_rules! step_fields {
    ($($name:ident)*) => {
        const STEP_FIELDS: &[&str] = &[$(stringify!($name)),*];

        impl GenerationParams {
            pub(crate) fn sampling_fields(&self) -> SamplingParamsBuilder {
                let mut fields = SamplingParams::builder();
                $(fields.$name.clone_from(&self.$name);)*
                fields.end_id = fields.end_id.filter(|_| !self.ignore_eos);
                fields
            }
        }
    };
}

step_fields! {
    temperature top_k top_p min_p top_p_decay top_p_min top_p_reset_ids seed
    repetition_penalty presence_penalty frequency_penalty prompt_ignore_length penalty_last_n
    no_repeat_ngram_size embedding_bias logit_bias bad_token_ids bad_token_sequences
    min_tokens end_id stop_token_ids logprobs logprobs_mode count_kept
}

impl GenerationParams {
    /// The fields that one sampling step follows, checked, for a caller with a loop of its own.
    ///
    /// ```
    /// let params = sampler_decode::GenerationParams::default().top_k(5).seed(7).stop(["."]);
    /// assert_eq!(params.sampling_params()?.seed(), 7);
    /// assert_eq!(params.loop_fields(), ["stop"]);
    /// # Ok::<(), sampler_decode::Error>(())
    /// ```
    pub fn sampling_params(&self) -> Result<SamplingParams> {
        self.sampling_fields().build().map_err(Error::refused_param)
    }

    /// The names of the fields that are set, but that [`sampling_params`](Self::sampling_params)
    /// leaves out because only a decoding loop can honour them.
    pub fn loop_fields(&self) -> Vec<&'static str> {
        let needs_loop = |name: &&str| *name != "ignore_eos" && !STEP_FIELDS.contains(name);
        self.changed_fields().filter(needs_loop).collect()
    }
}
