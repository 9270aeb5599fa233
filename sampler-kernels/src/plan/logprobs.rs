//! A token's logprob and rank, and the most likely tokens.

use super::select::shortlist;
use super::{Choice, Job, Row, Task};
use crate::mass::{Weigher, ln_total};
use crate::outcome::{Kept, Outcome};
use crate::rank::Key;
use crate::slot::{Feature, Settings};

/// Fills in the logprobs of `outcome` and reports the most likely tokens, if they are asked for.
#[inline(always)]
pub(super) fn report<R: Row>(
    row: &mut R,
    settings: &Settings,
    job: &Job,
    choice: &Choice,
    outcome: &mut Outcome,
) {
    let (mut kept, mut listed) = (choice.kept, choice.listed);
    if job.task.weighs_raw(settings) {
        // An unedited row has one ranking, so its list serves again.
        listed = if row.is_edited() { 0 } else { listed };
        let max = row.summarise_raw();
        kept = Kept::unfiltered(max, ln_total(row.mass(Key::FINITE, Weigher::UNIT)));
    } else if !(job.task.records() && settings.has(Feature::ProcessedLogprobs) || job.scores_kept())
    {
        return;
    }
    let top = if job.task == Task::Score {
        job.score_top
    } else {
        settings.top_logprobs
    };

    let token = Key::new(row.logit(outcome.token), outcome.token);
    let top = top.min(kept.count);
    if listed < top {
        listed = shortlist(row, top, kept.cut);
    }
    let (top, named) = (top.min(listed), settings.filters.named_tokens);
    row.report_top(top, &kept);
    row.report_named(top, named, &kept);
    (outcome.top_len, outcome.named_len) = (top as u16, named as u16);

    let ahead = token.ahead().max(Key::FINITE);
    let is_listed = listed != 0 && row.listed(listed - 1) < ahead;
    outcome.rank = 1 + if is_listed {
        row.listed_within(listed, ahead)
    } else {
        row.count(ahead)
    };
    outcome.logprob = kept.logprob(token);
}
