//! Puts checked parameters in the form that a step reads.

use sampler_kernels::NONE;
use sampler_kernels::mass::Weigher;
use sampler_kernels::math::ln_f64;
use sampler_kernels::slot::{Feature, Settings};

use super::declare::Values;
use super::effect::{is_greedy, while_top_p_decays, with_penalties};
use super::range::SMALLEST;
use super::{LogprobsMode, SamplingParamsBuilder};

pub(super) fn settings(fields: &SamplingParamsBuilder) -> Settings {
    // There is no `..` here, so that a new field does not compile until it is given a use.
    let Values {
        temperature,
        top_k,
        top_p,
        min_p,
        top_p_decay,
        top_p_min,
        top_p_reset_ids,
        seed,
        repetition_penalty,
        presence_penalty,
        frequency_penalty,
        prompt_ignore_length,
        penalty_last_n,
        no_repeat_ngram_size: ngram_size,
        embedding_bias,
        min_tokens,
        logprobs,
        logprobs_mode,
        count_kept,
        temperature_last: _,
        samplers: _,
        min_keep: _,
        typical_p: _,
        top_n_sigma: _,
        epsilon_cutoff: _,
        eta_cutoff: _,
        xtc_probability: _,
        xtc_threshold: _,
        dynatemp_range: _,
        dynatemp_exponent: _,
        mirostat: _,
        mirostat_tau: _,
        mirostat_eta: _,
        logprob_token_ids: _,
        // These become a slot's tables, in `rules.rs`.
        logit_bias: _,
        bad_token_ids: _,
        bad_token_sequences: _,
        end_id: _,
        stop_token_ids: _,
    } = fields.values();

    let is_greedy = is_greedy(fields);
    let reports = |mode| fields.logprobs.is_some() && logprobs_mode == mode;
    let features = [
        (Feature::Greedy, is_greedy),
        (Feature::DenseBias, !embedding_bias.is_empty()),
        (Feature::TopPDecay, while_top_p_decays(fields)),
        (Feature::RawLogprobs, reports(LogprobsMode::Raw)),
        (Feature::ProcessedLogprobs, reports(LogprobsMode::Processed)),
        (Feature::TopP, top_p < 1.0 || top_p_decay < 1.0),
        (Feature::KeptCount, count_kept),
        (Feature::NgramBan, ngram_size != 0),
    ];
    Settings {
        seed,
        min_p_gap: if min_p > 0.0 {
            f64::from(temperature) * ln_f64(min_p.into())
        } else {
            f64::NEG_INFINITY
        },
        features: features
            .iter()
            .map(|&(feature, is_on)| feature as u32 * u32::from(is_on))
            .sum(),
        weigher: if is_greedy {
            Weigher::UNIT
        } else {
            Weigher::new(temperature)
        },
        top_k: if top_k == 0 { NONE } else { top_k },
        top_p,
        top_p_decay,
        // A step needs top-p above 0. The least such value keeps rank 1 alone, as 0 would.
        top_p_min: top_p_min.max(SMALLEST),
        top_p_reset_id: top_p_reset_ids,
        repetition_penalty,
        frequency_penalty,
        presence_penalty,
        penalty_window: if with_penalties(fields) {
            penalty_last_n
        } else {
            0
        },
        prompt_ignore_length,
        ngram_size,
        min_tokens,
        top_logprobs: logprobs,
        reserved: 0,
    }
}
