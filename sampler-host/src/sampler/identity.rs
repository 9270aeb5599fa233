//! Whether two samplers follow the same rules.

use super::SamplerConfig;
use crate::{SamplingParams, SamplingParamsBuilder, limits};

/// A sampler's rules in canonical form: what decides whether a request may resume a session that
/// another sampler began. History and step are not part of it.
///
/// `==` also compares the seed. [`mismatch`](Self::mismatch) does not, because an unseeded request
/// gets a new seed each turn, and the noise stays valid under any.
#[derive(Clone, Debug, PartialEq)]
pub struct SamplerIdentity {
    is_greedy: bool,
    config: SamplerConfig,
    /// The parameters that a config does not have, and that change tokens.
    others: SamplingParamsBuilder,
}

impl Eq for SamplerIdentity {}

impl SamplerIdentity {
    pub(super) fn of(params: &SamplingParams) -> Self {
        let mut config = SamplerConfig::of(params);
        let fields = params.fields().clone();
        let mut ignored = fields.prompt_ignore_length.filter(|&count| count != 0);
        if config.penalty_last_n == 0 || config.has_neutral_penalties() {
            let SamplerConfig {
                temperature,
                top_k,
                top_p,
                min_p,
                seed,
                ..
            } = config;
            config = SamplerConfig {
                temperature,
                top_k,
                top_p,
                min_p,
                seed,
                ..Default::default()
            };
            ignored = None;
        }
        let top_p_decay = fields.top_p_decay.filter(|&decay| decay != 1.0);
        let min_tokens = fields.min_tokens.filter(|&count| count != 0);
        let ngram_size = params.settings(limits::MAX_VOCAB).ngram_size;
        // A setting that only serves another is idle without it.
        let others = SamplingParamsBuilder {
            top_p_decay,
            top_p_min: top_p_decay.and(fields.top_p_min),
            top_p_reset_ids: top_p_decay.and(fields.top_p_reset_ids),
            prompt_ignore_length: ignored,
            no_repeat_ngram_size: (ngram_size != 0).then_some(ngram_size),
            min_tokens,
            end_id: min_tokens.and(fields.end_id),
            stop_token_ids: min_tokens.map_or(Vec::new(), |_| fields.stop_token_ids),
            ..fields
        };
        let others = SamplingParamsBuilder {
            temperature: None,
            top_k: None,
            top_p: None,
            min_p: None,
            seed: None,
            repetition_penalty: None,
            presence_penalty: None,
            frequency_penalty: None,
            penalty_last_n: None,
            logprobs: None,
            logprobs_mode: Default::default(),
            count_kept: false,
            ..others
        };
        Self {
            is_greedy: params.is_greedy(),
            config,
            others,
        }
    }

    /// The name of the first setting that differs, or `None` if a session can be resumed.
    ///
    /// The order is `"regime"` (greedy or not), the fields of [`SamplerConfig`], then the further
    /// ones of [`SamplingParams`].
    pub fn mismatch(&self, other: &Self) -> Option<&'static str> {
        macro_rules! compare {
            ($part:ident: $($name:ident)*) => {$(
                if self.$part.$name != other.$part.$name {
                    return Some(stringify!($name));
                }
            )*};
        }
        if self.is_greedy != other.is_greedy {
            return Some("regime");
        }
        compare!(config: temperature top_k top_p min_p);
        compare!(config: penalty_last_n penalty_repeat penalty_freq penalty_present);
        compare!(others: top_p_decay top_p_min top_p_reset_ids prompt_ignore_length no_repeat_ngram_size);
        compare!(others: embedding_bias logit_bias bad_token_ids bad_token_sequences);
        compare!(others: min_tokens end_id stop_token_ids);
        None
    }
}
