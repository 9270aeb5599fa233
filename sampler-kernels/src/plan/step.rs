//! A whole step, in six stages:
//!
//! 1. **Check** that the slot can take a token.
//! 2. **Edit** the row, and find its maxima.
//! 3. **Filter** it, and apply the temperature, in the slot's order.
//! 4. **Draw** from the tokens that are left, or test a draft's token against them.
//! 5. **Report** logprobs.
//! 6. **Record** the token.
//!
//! [`step`] does the first five and only reads the slot. [`commit`] is the last. The stages are
//! public too, because the GPU puts shortcuts of its own in the place of the third and fourth.

use super::draw::{accepts, draw};
use super::field::{Field, cut_at_gap};
use super::filter::filter;
use super::{Job, Row, Task, logprobs, mirostat};
use crate::NONE;
use crate::edit::{BANNED, is_valid};
use crate::math::uniform;
use crate::noise::Purpose;
use crate::outcome::{Kept, Outcome, Status};
use crate::race::{Race, Residual};
use crate::rank::Key;
use crate::slot::{Feature, Slot, SlotMut};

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

/// What filtering and drawing give.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// The token.
    pub token: u32,
    /// Whether it is the job's given token, and stands.
    pub is_accepted: bool,
    /// The filtered distribution, if the task [describes](Task::describes) it.
    pub kept: Kept,
    /// How many of the first tokens are left in the row's list, in order.
    pub listed: u32,
}

impl Choice {
    #[inline(always)]
    fn new(token: u32, is_accepted: bool) -> Self {
        Self {
            token,
            is_accepted,
            kept: Kept::nothing(),
            listed: 0,
        }
    }
}

/// Does a job on a row. The slot is left as it was: [`commit`] records the result.
///
/// # Errors
///
/// The status of a pair that gives no token.
#[inline(always)]
pub fn step<R: Row>(row: &mut R, slot: Slot, job: &Job) -> Result<Report, Status> {
    // 1. Check.
    check(slot, job)?;

    // 2. Edit.
    let holds_end = edit(row, slot)?;

    // 3 and 4. Filter and draw.
    let choice = if uniform(job.task == Task::Score) {
        Choice::new(job.given, false)
    } else {
        filter_and_draw(row, slot, job, holds_end)
    };

    // 5. Report.
    let mut mu_shift = 0.0;
    if slot.header.settings.has(Feature::Mirostat) & (job.task == Task::Draw) {
        let key = Key::new(row.logit(choice.token), choice.token);
        mu_shift = mirostat::next_shift(slot, choice.kept.ln_probability(key));
    }
    Ok(Report {
        outcome: Outcome {
            mu_shift,
            ..report(row, slot, job, &choice)
        },
        kept: choice.kept,
    })
}

/// Stage 1.
///
/// # Errors
///
/// The status of a slot or a draft that cannot be used.
#[inline(always)]
pub fn check(slot: Slot, job: &Job) -> Result<(), Status> {
    if job.task.records() && slot.header.state.has_refused != 0 {
        Err(Status::RefusedUpdate)
    } else if job.task.records() && slot.is_full() {
        Err(Status::HistoryFull)
    } else if job.task == Task::Reject && slot.header.settings.has(Feature::Mirostat) {
        Err(Status::MirostatUnderRejection)
    } else if job.tests_draft() && job.draft.count == 0 {
        Err(Status::InvalidDraft)
    } else {
        Ok(())
    }
}

/// Stage 2. Returns whether `min_tokens` bans the end and stop ids, which it does not where that
/// alone would empty the row.
#[inline(always)]
fn edit<R: Row>(row: &mut R, slot: Slot) -> Result<bool, Status> {
    let mut holds_end = slot.header.is_short_of_min_tokens();
    while row.summarise(holds_end) == BANNED {
        if !holds_end {
            return Err(Status::NothingAllowed);
        }
        holds_end = false;
    }
    if is_valid(row.max()) {
        Ok(holds_end)
    } else {
        Err(Status::InvalidLogit)
    }
}

/// Stages 3 and 4.
#[inline(always)]
pub fn filter_and_draw<R: Row>(row: &mut R, slot: Slot, job: &Job, holds_end: bool) -> Choice {
    let filtered = filter(row, slot, job);
    if uniform(filtered.winner != NONE) {
        return Choice::new(filtered.winner, filtered.winner == job.given);
    }
    let is_greedy = uniform(slot.header.settings.has(Feature::Greedy));
    draw_from(row, slot, job, filtered.field, is_greedy, holds_end)
}

/// The same for a request that needs no [plan](Feature::NeedsPlan), and whose top-k fits a shortlist.
/// Its filters are known, so only the code for a sorted list is left.
#[inline(always)]
pub fn draw_from_shortlist<R: Row>(row: &mut R, slot: Slot, job: &Job, holds_end: bool) -> Choice {
    let settings = &slot.header.settings;
    let mut field = Field::ALL.shortlisted(row, settings.top_k);
    let min_p = cut_at_gap(row.max(), settings.min_p_gap);
    field.weigher = settings.top_p_weigher();
    field = if slot.top_p() < 1.0 {
        field.top_p(row, slot.top_p(), min_p)
    } else {
        field.within(row, min_p)
    };
    field.weigher = settings.weigher;
    draw_from(row, slot, job, field, false, holds_end)
}

/// Stage 4.
#[inline(always)]
fn draw_from<R: Row>(
    row: &mut R,
    slot: Slot,
    job: &Job,
    field: Field,
    is_greedy: bool,
    holds_end: bool,
) -> Choice {
    let settings = &slot.header.settings;
    let kept = if job.task.describes(settings) {
        field.describe(row, is_greedy, holds_end)
    } else {
        Kept::nothing()
    };
    let choice = |token, is_accepted| Choice {
        token,
        is_accepted,
        kept,
        listed: field.listed,
    };

    if job.scores_kept() {
        return choice(job.given, false);
    }
    if is_greedy || job.task == Task::Describe {
        return choice(field.cut.id(), field.cut.id() == job.given);
    }
    // The draft's coin may have fallen otherwise, so its distribution is unknown. Matching its token
    // with a plain draw is exact all the same.
    let rejects = (job.task == Task::Reject) & !settings.has(Feature::Coin);
    let (purpose, residual) = if !rejects {
        (Purpose::Draw, None)
    } else if job.tests_draft() {
        if uniform(accepts(row, job, &kept, slot.noise(Purpose::Accept))) {
            return choice(job.given, true);
        }
        let (draft, ln_total) = (job.draft, kept.ln_total);
        (Purpose::Redraw, Some(Residual { draft, ln_total }))
    } else {
        (Purpose::Bonus, None)
    };
    let race = Race {
        residual,
        ..field.race(row, slot.noise(purpose))
    };
    let token = draw(row, field.listed, race).id();
    choice(token, residual.is_none() && token == job.given)
}

/// Stage 5.
#[inline(always)]
pub fn report<R: Row>(row: &mut R, slot: Slot, job: &Job, choice: &Choice) -> Outcome {
    let settings = &slot.header.settings;
    let is_counted = settings.has(Feature::ProcessedLogprobs) | settings.has(Feature::KeptCount);
    let mut outcome = Outcome {
        kept: if is_counted { choice.kept.count } else { 0 },
        is_accepted: choice.is_accepted.into(),
        ..Outcome::of(choice.token)
    };
    logprobs::report(row, settings, job, choice, &mut outcome);
    outcome
}

/// Stage 6. A verification that fails takes back the tokens that it had recorded.
#[inline(always)]
pub fn commit(slot: &mut SlotMut, job: &Job, outcome: &Outcome) {
    if !job.task.records() {
        return;
    }
    if outcome.is(Status::Ok) {
        slot.push(outcome.token);
        slot.set_mu_shift(outcome.mu_shift);
    } else {
        slot.roll_back(job.position);
        slot.header.state.has_refused = 0;
    }
}
