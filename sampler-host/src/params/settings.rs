//! Checks the scalar parameters and puts them in the form that a step reads.

use sampler_kernels::NONE;
use sampler_kernels::mass::Weigher;
use sampler_kernels::math::ln_f64;
use sampler_kernels::slot::{Feature, Settings};

use super::{LogprobsMode, SamplingParamsBuilder};
use crate::error::check_range;
use crate::{Error, Result, limits};

/// TensorRT-LLM's way of turning the n-gram ban off.
const NO_NGRAMS: u32 = 1 << 30;

/// The least and the greatest valid value, and how to say so.
type Range = (f32, f32, &'static str);

const SMALLEST: f32 = f32::from_bits(1);
const FINITE: Range = (f32::MIN, f32::MAX, "finite");
const NON_NEGATIVE: Range = (0.0, f32::MAX, "finite and 0 or more");
const POSITIVE: Range = (SMALLEST, f32::MAX, "finite and above 0");
const FRACTION: Range = (0.0, 1.0, "from 0 to 1");
const POSITIVE_FRACTION: Range = (SMALLEST, 1.0, "above 0 and at most 1");

fn checked(
    field: &'static str,
    value: Option<f32>,
    default: f32,
    (least, most, words): Range,
) -> Result<f32> {
    let value = value.unwrap_or(default);
    if (least..=most).contains(&value) {
        Ok(value)
    } else {
        Err(Error::invalid(
            field,
            format_args!("must be {words}, not {value}"),
        ))
    }
}

pub(super) fn settings(fields: &SamplingParamsBuilder) -> Result<Settings> {
    macro_rules! float {
        ($name:ident, $default:expr, $range:expr) => {
            checked(stringify!($name), fields.$name, $default, $range)?
        };
    }
    let temperature = float!(temperature, 1.0, NON_NEGATIVE);
    let top_p = float!(top_p, 1.0, FRACTION);
    let min_p = float!(min_p, 0.0, FRACTION);
    let top_p_decay = float!(top_p_decay, 1.0, POSITIVE_FRACTION);
    let top_p_min = float!(top_p_min, 1e-6, FRACTION);
    let repetition_penalty = float!(repetition_penalty, 1.0, POSITIVE);
    let presence_penalty = float!(presence_penalty, 0.0, FINITE);
    let frequency_penalty = float!(frequency_penalty, 0.0, FINITE);
    let ngram_size = fields
        .no_repeat_ngram_size
        .filter(|&size| size < NO_NGRAMS)
        .unwrap_or(0);
    check_range(
        "no_repeat_ngram_size",
        ngram_size as usize,
        0,
        limits::MAX_NGRAM_SIZE,
    )?;
    let top_logprobs = fields.logprobs.unwrap_or(0);
    check_range("logprobs", top_logprobs as usize, 0, limits::MAX_LOGPROBS)?;

    let is_unset = fields.temperature.or(fields.top_p).is_none()
        && fields.top_k.is_none()
        && min_p == 0.0
        && top_p_decay == 1.0;
    let is_greedy =
        is_unset || temperature == 0.0 || top_p == 0.0 || fields.top_k == Some(1) || min_p == 1.0;
    let has_penalties =
        repetition_penalty != 1.0 || presence_penalty != 0.0 || frequency_penalty != 0.0;
    let reports = |mode| fields.logprobs.is_some() && fields.logprobs_mode == mode;
    let features = [
        (Feature::Greedy, is_greedy),
        (Feature::DenseBias, fields.embedding_bias.is_some()),
        (Feature::TopPDecay, top_p_decay < 1.0 && !is_greedy),
        (Feature::RawLogprobs, reports(LogprobsMode::Raw)),
        (Feature::ProcessedLogprobs, reports(LogprobsMode::Processed)),
        (Feature::TopP, top_p < 1.0 || top_p_decay < 1.0),
        (Feature::KeptCount, fields.count_kept),
    ];
    Ok(Settings {
        seed: fields.seed.unwrap_or(0),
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
        top_k: fields.top_k.filter(|&k| k != 0).unwrap_or(NONE),
        top_p,
        top_p_decay,
        // A step needs top-p above 0. The least such value keeps rank 1 alone, as 0 would.
        top_p_min: top_p_min.max(SMALLEST),
        top_p_reset_id: fields.top_p_reset_ids.unwrap_or(NONE),
        repetition_penalty,
        frequency_penalty,
        presence_penalty,
        penalty_window: if has_penalties {
            fields.penalty_last_n.unwrap_or(NONE)
        } else {
            0
        },
        prompt_ignore_length: fields.prompt_ignore_length.unwrap_or(0),
        ngram_size,
        min_tokens: fields.min_tokens.unwrap_or(0),
        top_logprobs,
        reserved: 0,
    })
}
