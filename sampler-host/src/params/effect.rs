//! When a parameter has an effect: the values of `ends_greedy`, `shapes_tables` and
//! `changes_tokens` in the [list of fields](super::fields).
//!
//! Two sets of parameters differ in a field if it has an effect in only one of them, or if it has
//! one in both and its values differ.

use sampler_kernels::slot::Filter;

use super::order::filters;
use super::{SamplingParamsBuilder as Fields, Stage};

/// Decoding is greedy until some field asks for sampling.
pub(super) enum EndsGreedy {
    Never,
    /// Even the neutral value asks for it, as `temperature` 1 does.
    WhenSet,
    UnlessNeutral,
}

impl EndsGreedy {
    pub fn holds<V: PartialEq>(self, given: Option<V>, neutral: V) -> bool {
        match self {
            Self::Never => false,
            Self::WhenSet => given.is_some(),
            Self::UnlessNeutral => given.is_some_and(|value| value != neutral),
        }
    }
}

pub(super) fn always(_: &Fields) -> bool {
    true
}

pub(super) fn never(_: &Fields) -> bool {
    false
}

/// The stages that run, in order.
pub(super) fn order(fields: &Fields) -> &[Stage] {
    match &fields.samplers {
        _ if with_mirostat(fields) => &[Stage::Temperature],
        Some(stages) => stages,
        None if fields.temperature_last => Stage::TEMPERATURE_LAST,
        None => Stage::TEMPERATURE_FIRST,
    }
}

/// Whether a stage is among those that run. Its parameters may still be neutral.
pub(super) fn runs(fields: &Fields, stage: Stage) -> bool {
    order(fields).contains(&stage)
}

pub(super) fn with_mirostat(fields: &Fields) -> bool {
    fields.values().mirostat != 0
}

pub(super) fn with_penalties(fields: &Fields) -> bool {
    let values = fields.values();
    let are_neutral = values.repetition_penalty == 1.0
        && values.presence_penalty == 0.0
        && values.frequency_penalty == 0.0;
    !are_neutral && values.penalty_last_n != 0 && runs(fields, Stage::Penalties)
}

pub(super) fn with_dry(fields: &Fields) -> bool {
    let values = fields.values();
    values.dry_multiplier != 0.0
        && values.dry_penalty_last_n > values.dry_allowed_length
        && runs(fields, Stage::Dry)
}

pub(super) fn with_min_tokens(fields: &Fields) -> bool {
    fields.values().min_tokens > 0
}

pub(super) fn while_top_p_decays(fields: &Fields) -> bool {
    fields.values().top_p_decay < 1.0 && filters(fields).contains(&Filter::TopP)
}

pub(super) fn with_min_keep(fields: &Fields) -> bool {
    fields.values().min_keep > 1
}

pub(super) fn with_xtc(fields: &Fields) -> bool {
    filters(fields).contains(&Filter::Xtc)
}

pub(super) fn with_dynamic_temperature(fields: &Fields) -> bool {
    filters(fields).contains(&Filter::DynamicTemperature)
}
