//! Puts checked parameters in the form that a step reads.

use sampler_kernels::mass::Weigher;
use sampler_kernels::math::ln_f64;
use sampler_kernels::slot::{Feature, Filter, Filters, Order, Settings};
use sampler_kernels::{MAX_VOCAB, NONE};

use super::declare::Values;
use super::effect::{while_top_p_decays, with_dry, with_penalties};
use super::range::SMALLEST;
use super::{LogprobsMode, SamplingParamsBuilder, order};

/// The filters that start from the mass of their tokens, and from no other sum.
const WEIGHING: [Filter; 4] = [Filter::TopP, Filter::Epsilon, Filter::Xtc, Filter::Mirostat];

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
        allowed_token_ids,
        min_tokens,
        logprobs,
        logprobs_mode,
        count_kept,
        min_keep,
        typical_p,
        top_n_sigma,
        epsilon_cutoff,
        eta_cutoff,
        xtc_probability,
        xtc_threshold,
        dynatemp_range,
        dynatemp_exponent,
        mirostat_tau,
        mirostat_eta,
        logprob_token_ids,
        // These make the order, in `order.rs`.
        temperature_last: _,
        samplers: _,
        mirostat: _,
        // These become a slot's tables, in `rules.rs`.
        logit_bias: _,
        bad_token_ids: _,
        bad_token_sequences: _,
        end_id: _,
        stop_token_ids: _,
        dry_multiplier: _,
        dry_base: _,
        dry_allowed_length: _,
        dry_penalty_last_n: _,
        dry_breaker_ids: _,
    } = fields.values();

    let order = order::filters(fields);
    let has = |filter| order.contains(&filter);
    let min_keep = if has(Filter::Mirostat) { 1 } else { min_keep };
    let temperature_at = |filter| temperature_at(&order, filter, temperature);
    let has_logprobs = fields.logprobs.is_some() || !logprob_token_ids.is_empty();
    let reports = |mode| has_logprobs && logprobs_mode == mode;
    let last_temperature = temperature_at(None);
    let is_late = has(Filter::TopP) && temperature_at(Some(Filter::TopP)) != last_temperature;
    let has_shortcut = has_shortcut(&order) && min_keep <= 1 && logprob_token_ids.is_empty();
    // Where `scan` weighs the row, it serves the first filter that needs it.
    let weighs_first = order
        .iter()
        .copied()
        .find(|filter| WEIGHING.contains(filter));
    let weighed_at = match has_shortcut && has(Filter::TopK) {
        true => last_temperature,
        false => temperature_at(weighs_first),
    };
    let features = [
        (Feature::Greedy, order == [Filter::First]),
        (Feature::DenseBias, !embedding_bias.is_empty()),
        (Feature::TopPDecay, while_top_p_decays(fields)),
        (Feature::RawLogprobs, reports(LogprobsMode::Raw)),
        (Feature::ProcessedLogprobs, reports(LogprobsMode::Processed)),
        (Feature::TopP, has(Filter::TopP)),
        (Feature::KeptCount, count_kept),
        (Feature::NgramBan, ngram_size != 0),
        (Feature::AllowedIds, !allowed_token_ids.is_empty()),
        (Feature::Dry, with_dry(fields)),
        (Feature::NeedsPlan, !has_shortcut),
        (Feature::LateTemperature, is_late),
        (Feature::WeighsRow, weighs_first.is_some() && !has_shortcut),
        (Feature::Mirostat, has(Filter::Mirostat)),
        (Feature::Coin, has(Filter::Xtc) && xtc_probability < 1.0),
    ];
    Settings {
        filters: Filters {
            order: Order::new(&order),
            temperature,
            dynatemp_range,
            dynatemp_exponent,
            min_keep: min_keep.clamp(1, MAX_VOCAB),
            min_p,
            typical_p: typical_p.max(SMALLEST),
            top_n_sigma,
            epsilon: epsilon_cutoff,
            eta: eta_cutoff,
            xtc_probability,
            xtc_threshold,
            mirostat_tau,
            mirostat_eta,
            named_tokens: logprob_token_ids.len() as u32,
        },
        seed,
        min_p_gap: if has(Filter::MinP) {
            f64::from(temperature_at(Some(Filter::MinP))) * ln_f64(min_p.into())
        } else {
            f64::NEG_INFINITY
        },
        features: features
            .iter()
            .map(|&(feature, is_on)| feature as u32 * u32::from(is_on))
            .sum(),
        weigher: Weigher::new(weighed_at),
        top_k: if has(Filter::TopK) { top_k } else { NONE },
        // A step needs top-p above 0. The least such value keeps rank 1 alone, as 0 would.
        top_p: if has(Filter::TopP) {
            top_p.max(SMALLEST)
        } else {
            1.0
        },
        top_p_decay,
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

/// The fixed temperature that a filter sees, or that the draw does.
fn temperature_at(order: &[Filter], filter: Option<Filter>, temperature: f32) -> f32 {
    let mut earlier = order.iter().take_while(|&&other| Some(other) != filter);
    match earlier.any(|&other| other == Filter::Temperature) {
        true => temperature,
        false => 1.0,
    }
}

/// Whether the order is greedy, or some of top-k, top-p and min-p with a fixed temperature anywhere.
fn has_shortcut(order: &[Filter]) -> bool {
    let mut known = [Filter::TopK, Filter::TopP, Filter::MinP].into_iter();
    let mut cuts = order
        .iter()
        .filter(|&&filter| filter != Filter::Temperature);
    order == [Filter::First] || cuts.all(|&filter| known.any(|next| next == filter))
}
