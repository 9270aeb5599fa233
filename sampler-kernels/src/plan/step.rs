//! A whole step: check, edit, filter, draw, report, record.

use super::draw::draw;
use super::filter::{filter, min_p_cut};
use super::{Job, Row, Task, logprobs, nucleus};
use crate::edit::{BANNED, is_valid};
use crate::math::exp;
use crate::noise::{Noise, Purpose};
use crate::outcome::{Kept, Outcome, Status};
use crate::race::{Race, Residual};
use crate::rank::Key;
use crate::slot::{Feature, Header, Slot, SlotMut};

/// What a step found.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    /// The token or the status.
    pub outcome: Outcome,
    /// The filtered distribution, if the task [describes](Task::describes) it.
    pub kept: Kept,
}

impl Report {
    /// The report of a pair that gave nothing.
    #[inline(always)]
    pub const fn failed(status: Status) -> Self {
        Self {
            outcome: Outcome::failed(status),
            kept: Kept::nothing(),
        }
    }
}

/// Does a job on a row. The slot is left as it was: [`commit`] records the result.
#[inline(always)]
pub fn step<R: Row>(row: &mut R, slot: Slot, job: &Job) -> Result<Report, Status> {
    let Header { settings, state } = slot.header;
    if job.task.records() && state.has_refused != 0 {
        return Err(Status::RefusedUpdate);
    }
    if job.task.records() && slot.is_full() {
        return Err(Status::HistoryFull);
    }
    if job.tests_draft() && job.draft.count == 0 {
        return Err(Status::InvalidDraft);
    }

    // `min_tokens` yields where it alone would empty the row.
    let mut holds_end = slot.header.is_short_of_min_tokens();
    while row.summarise(holds_end) == BANNED {
        if !holds_end {
            return Err(Status::NothingAllowed);
        }
        holds_end = false;
    }
    if !is_valid(row.max()) {
        return Err(Status::InvalidLogit);
    }

    let (mut report, mut listed) = match job.task {
        Task::Score => (
            Report {
                outcome: Outcome::of(job.given),
                kept: Kept::nothing(),
            },
            0,
        ),
        _ => choose(row, slot, job, holds_end),
    };
    let weighs_raw = job.task.weighs_raw(settings);
    if weighs_raw || job.task.records() && settings.has(Feature::ProcessedLogprobs) {
        let mut kept = report.kept;
        if weighs_raw {
            // An unedited row has one ranking, so its list serves again.
            listed = if row.is_edited() { 0 } else { listed };
            kept = logprobs::describe_raw(row);
        }
        let top = if job.task == Task::Score {
            job.score_top
        } else {
            settings.top_logprobs
        };
        logprobs::report(row, &kept, top, listed, &mut report.outcome);
    }
    Ok(report)
}

/// Filters and draws. Also returns how many of the first tokens are left in the list, in order.
#[inline(always)]
fn choose<R: Row>(row: &mut R, slot: Slot, job: &Job, holds_end: bool) -> (Report, u32) {
    let Header { settings, state } = slot.header;
    let noise = |purpose| Noise::new(settings.seed, state.sequence, state.step, purpose);
    let describes = job.task.describes(settings);
    let (top_p, weigher, max) = (slot.top_p(), settings.weigher, row.max());
    let race = |purpose, cut, residual| Race {
        noise: noise(purpose),
        weigher,
        max,
        cut,
        residual,
    };
    let mut kept = Kept::nothing();
    let (token, is_accepted, listed) = 'chosen: {
        if top_p < 1.0
            && !(describes | settings.has(Feature::Greedy) | settings.has(Feature::TopK))
            && let Some(key) = nucleus::draw(
                row,
                race(Purpose::Draw, min_p_cut(max, settings), None),
                top_p,
            )
        {
            break 'chosen (key.id(), key.id() == job.given, 0);
        }

        let field = filter(row, settings, top_p);
        if describes {
            kept = field.describe(row, settings, holds_end);
        }
        if job.task == Task::Describe || settings.has(Feature::Greedy) {
            break 'chosen (field.cut.id(), field.cut.id() == job.given, field.listed);
        }

        let (mut purpose, mut residual) = (Purpose::Draw, None);
        if job.tests_draft() {
            if accepts(row, job, &kept, noise(Purpose::Accept)) {
                break 'chosen (job.given, true, field.listed);
            }
            purpose = Purpose::Redraw;
            residual = Some(Residual {
                draft: job.draft,
                ln_total: kept.ln_total,
            });
        } else if job.task == Task::Reject {
            purpose = Purpose::Bonus;
        }
        let token = draw(row, &field, race(purpose, field.cut, residual)).id();
        (
            token,
            residual.is_none() && token == job.given,
            field.listed,
        )
    };
    let is_counted = settings.has(Feature::ProcessedLogprobs) | settings.has(Feature::KeptCount);
    let outcome = Outcome {
        kept: if is_counted { kept.count } else { 0 },
        is_accepted: is_accepted.into(),
        ..Outcome::of(token)
    };
    (Report { outcome, kept }, listed)
}

/// The test of rejection sampling: true with probability `min(1, p / q)`, and never where `p = 0`.
#[inline(always)]
fn accepts<R: Row>(row: &R, job: &Job, target: &Kept, noise: Noise) -> bool {
    let id = job.given;
    let ln_p = target.ln_probability(Key::new(row.logit(id), id));
    let ln_q = job
        .draft
        .ln_probability(Key::new(row.draft_logit(id, &job.draft), id));
    if ln_p == f64::NEG_INFINITY || ln_p >= ln_q {
        return ln_p != f64::NEG_INFINITY;
    }
    noise.test_bits() < (exp((ln_p - ln_q) as f32) * (1u128 << 64) as f32) as u64
}

/// Records a step's token. A verification that fails takes back the tokens that it had recorded.
#[inline(always)]
pub fn commit(slot: &mut SlotMut, job: &Job, outcome: &Outcome) {
    if !job.task.records() {
        return;
    }
    if outcome.is(Status::Ok) {
        slot.push(outcome.token);
    } else {
        slot.roll_back(job.position);
        slot.header.state.has_refused = 0;
    }
}
