//! Turns the stages that a request lists into the filters that a step runs.

use sampler_kernels::slot::Filter;

use super::effect::{order, with_dry, with_mirostat, with_penalties};
use super::{SamplingParamsBuilder as Fields, Stage};
use crate::{Error, Result};

/// The filters that can change which token is drawn, in order. Greedy is [`Filter::First`] alone.
pub(super) fn filters(fields: &Fields) -> Vec<Filter> {
    let mut filters = Vec::new();
    if !fields.asks_for_sampling() {
        return vec![Filter::First];
    }
    for filter in order(fields)
        .iter()
        .filter_map(|&stage| filter_of(fields, stage))
    {
        filters.push(filter);
        if filter == Filter::First {
            // Unless a filter has dropped the first token, none matters.
            if !filters
                .iter()
                .any(|filter| matches!(filter, Filter::Typical | Filter::Xtc))
            {
                filters = vec![Filter::First];
            }
            break;
        }
    }
    filters.extend(with_mirostat(fields).then_some(Filter::Mirostat));
    filters
}

/// What a stage does, unless its parameters are neutral or it is an edit.
fn filter_of(fields: &Fields, stage: Stage) -> Option<Filter> {
    let values = fields.values();
    let may_leave_one = values.min_keep <= 1;
    let (is_on, filter) = match stage {
        Stage::Penalties | Stage::Dry => return None,
        Stage::Temperature if values.dynatemp_range > 0.0 && !with_mirostat(fields) => {
            (true, Filter::DynamicTemperature)
        }
        Stage::Temperature if values.temperature == 0.0 => (true, Filter::First),
        Stage::Temperature => (values.temperature != 1.0, Filter::Temperature),
        Stage::TopNSigma => (values.top_n_sigma > 0.0, Filter::TopNSigma),
        Stage::TopK if values.top_k == 1 => (true, Filter::First),
        Stage::TopK => (values.top_k != 0, Filter::TopK),
        Stage::TopP if values.top_p == 0.0 && may_leave_one => (true, Filter::First),
        Stage::TopP => (values.top_p < 1.0 || values.top_p_decay < 1.0, Filter::TopP),
        Stage::MinP if values.min_p == 1.0 && may_leave_one => (true, Filter::First),
        Stage::MinP => (values.min_p > 0.0, Filter::MinP),
        Stage::TypicalP => (values.typical_p < 1.0, Filter::Typical),
        Stage::EpsilonCutoff => (values.epsilon_cutoff > 0.0, Filter::Epsilon),
        Stage::EtaCutoff => (values.eta_cutoff > 0.0, Filter::Eta),
        Stage::Xtc => (
            values.xtc_probability > 0.0 && values.xtc_threshold <= 0.5,
            Filter::Xtc,
        ),
    };
    is_on.then_some(filter)
}

/// Refuses an order in which an edit would have to wait for a later stage. Stages that do nothing may
/// stand anywhere.
pub(super) fn check_edits_come_first(fields: &Fields) -> Result<()> {
    let has_effect = |stage: &Stage| match stage {
        Stage::Penalties => with_penalties(fields),
        Stage::Dry => with_dry(fields),
        &stage => filter_of(fields, stage).is_some(),
    };
    let stages: Vec<Stage> = order(fields).iter().copied().filter(has_effect).collect();
    let is_late = |pair: &&[Stage; 2]| match pair {
        [Stage::Penalties, _] => false,
        [_, later] => matches!(later, Stage::Penalties | Stage::Dry),
    };
    match stages.array_windows().find(is_late) {
        None => Ok(()),
        Some([earlier, edit]) => Err(Error::invalid(
            "samplers",
            format_args!(
                "lists `{edit}` after `{earlier}`, but `penalties` and then `dry` must come first"
            ),
        )),
    }
}
