//! The first exchange: the tokens of each slice that could be drawn.
//!
//! A token is a *rung* if it outscores all that rank ahead of it, and the rungs are a *ladder*.
//! Whichever prefix of the ranking the filters keep, its winner is the last rung within it. A rung of
//! the row is a rung of its slice too. So the slices' ladders hold the winner, wherever the cut falls.

use core::cell::Cell;

use super::record::{Max, head};
use super::short_row::ShortRow;
use super::{Draft, Gathered, List, MAX_RUNGS, Needs, Ranking, Setup, Slice, Team};
use crate::GROUP;
use crate::edit::{BANNED, is_valid};
use crate::noise::Purpose;
use crate::outcome::{Outcome, Status, TopToken};
use crate::plan::{self, Job, LIST_CAPACITY, Row, Task, cut_at_gap, race_lazily};
use crate::race::Race;
use crate::rank::Key;
use crate::slot::Slot;

/// Writes the body of a cleared offer. A slice that has a token but lists none has too long a ladder.
#[inline(always)]
pub fn offer<S: Slice>(slice: &mut S, slot: Slot, setup: &Setup, draft: Draft) {
    let (needs, settings) = (Needs::of(slot, setup), &slot.header.settings);
    // The raw logits go first, if they are needed, which leaves the edited ones for the ladder.
    for index in (0..1 + u32::from(needs.fits & needs.is_raw)).rev() {
        let ranking = Ranking::at(index);
        let max = slice.show(ranking);
        let has_tokens = is_valid(max) & (max != BANNED);
        let (first, last) = if has_tokens {
            let last_group = (setup.end - 1) / GROUP;
            (
                slice.group_max(setup.first_group()),
                slice.group_max(last_group),
            )
        } else {
            (BANNED, BANNED)
        };
        slice.team().once(|| {
            draft.set(Max::Slice.word(ranking), max.to_bits());
            draft.set(Max::FirstGroup.word(ranking), first.to_bits());
            draft.set(Max::LastGroup.word(ranking), last.to_bits());
        });
        if !(has_tokens & needs.fits) {
            continue;
        }

        let (list, wanted) = if needs.reports_of(ranking) {
            (List::Top, settings.top_logprobs)
        } else if needs.best > 1 {
            (List::Candidates, needs.best)
        } else {
            (List::Candidates, 0)
        };
        if wanted != 0 {
            let len = plan::shortlist(slice.row_mut(), wanted, Key::FINITE);
            write_listed(slice, setup, list, len, draft);
        }
        if (ranking == Ranking::Edited) & (needs.best <= 1) {
            write_ladder(slice, slot, &needs, setup, draft);
        }
    }
    if needs.fits & needs.is_raw {
        slice.team().sync();
        slice
            .team()
            .share(draft.get(List::Candidates.len_word()), |place| {
                let id = draft.key(setup.key_word(List::Candidates, place)).id();
                draft.set(setup.raw_logit_word(place), slice.raw_logit(id).to_bits());
            });
    }
}

/// Copies the first `len` keys of the row's list. It waits for the team.
#[inline(always)]
fn write_listed<S: Slice>(slice: &S, setup: &Setup, list: List, len: u32, draft: Draft) {
    let (team, row) = (slice.team(), slice.row());
    team.share(len, |place| {
        draft.set_key(setup.key_word(list, place), row.listed(len - 1 - place));
    });
    team.once(|| draft.set(list.len_word(), len));
    team.sync();
}

/// The race among all that min-p keeps of a row with this maximum.
#[inline(always)]
fn race(slot: Slot, max: f32) -> Race {
    let settings = &slot.header.settings;
    Race {
        noise: slot.noise(Purpose::Draw),
        weigher: settings.weigher,
        max,
        cut: cut_at_gap(max, settings.min_p_gap),
        residual: None,
    }
}

/// Writes the winner, then the winner of those ahead of it, and so on up to the slice's first token.
/// Min-p keeps no more of the slice than it would against the slice's own maximum.
#[inline(always)]
fn write_ladder<S: Slice>(slice: &mut S, slot: Slot, needs: &Needs, setup: &Setup, draft: Draft) {
    let first = slice.row_mut().first();
    let mut race = race(slot, first.logit());
    let may_be_cut = needs.tests_top_p | (slot.header.settings.min_p_gap != f64::NEG_INFINITY);
    for place in 0..MAX_RUNGS {
        let rung = if needs.best == 1 {
            first
        } else {
            let prospects = slice.row_mut().prospects(&race);
            race_lazily(slice.row_mut(), &race, prospects).key
        };
        let word = setup.key_word(List::Candidates, place);
        slice.team().once(|| draft.set_key(word, rung));
        if (rung == first) | !may_be_cut {
            let word = List::Candidates.len_word();
            return slice.team().once(|| draft.set(word, place + 1));
        }
        race.cut = rung.ahead();
    }
}

/// The whole row's largest logit.
#[inline(always)]
pub(super) fn row_max(offers: &Gathered, ranking: Ranking) -> f32 {
    let of_rank = |rank| offers.max(rank, Max::Slice, ranking);
    (0..offers.ranks()).map(of_rank).fold(BANNED, f32::max)
}

/// How many keys the ranks have listed together.
#[inline(always)]
fn total_len(offers: &Gathered, list: List) -> u32 {
    (0..offers.ranks())
        .map(|rank| offers.get(rank, list.len_word()))
        .sum()
}

/// Draws from checked offers. The outcome is final, unless the draw [takes
/// answers](Needs::takes_answers): then the cleared record `merged` gets an offer for the whole row,
/// whose candidates are the tokens that may yet win. `top` takes the most likely tokens.
///
/// # Errors
///
/// The status of a pair that gives no token.
#[inline(always)]
pub fn merge<S: Slice>(
    slice: &mut S,
    slot: Slot,
    offers: &Gathered,
    merged: Draft,
    top: &[Cell<TopToken>],
) -> Result<Outcome, Status> {
    let (setup, settings) = (offers.setup, &slot.header.settings);
    let (needs, max) = (Needs::of(slot, setup), row_max(offers, Ranking::Edited));
    if !is_valid(max) {
        return Err(Status::InvalidLogit);
    }
    // If `min_tokens` alone has emptied the row it yields, which no slice could know beforehand.
    if max == BANNED && !slot.header.is_short_of_min_tokens() {
        return Err(Status::NothingAllowed);
    }
    let overflows = |rank| {
        offers.get(rank, List::Candidates.len_word()) == 0
            && offers.max(rank, Max::Slice, Ranking::Edited) > BANNED
    };
    if !needs.fits | (max == BANNED) || (0..offers.ranks()).any(overflows) {
        return Err(Status::NeedsWholeRow);
    }
    if needs.reports {
        let len = total_len(offers, List::Top).min(settings.top_logprobs);
        slice.list_best(offers, List::Top, len, 0);
        write_listed(slice, setup, List::Top, len, merged);
    }
    let listed = total_len(offers, List::Candidates);
    if needs.best != 0 {
        let mut row = ShortRow::new(slice, slot, offers, listed.min(needs.best), top);
        let (job, holds_end) = (Job::new(Task::Draw), slot.header.is_short_of_min_tokens());
        let choice = plan::filter_and_draw(&mut row, slot, &job, holds_end);
        if !needs.is_raw {
            return Ok(plan::report(&mut row, slot, &job, &choice));
        }
        let key = Key::new(row.logit(choice.token), choice.token);
        keep_candidate(slice.team(), offers, merged, 0, key);
        return Ok(Outcome {
            kept: choice.kept.count,
            ..Outcome::of(choice.token)
        });
    }

    if listed > LIST_CAPACITY {
        return Err(Status::NeedsWholeRow);
    }
    slice.list_best(offers, List::Candidates, listed, 0);
    let race = race(slot, max);
    let mut running = slice.row().listed_within(listed, race.cut).max(1);
    for place in 0..MAX_RUNGS {
        let rung = slice.row_mut().race_list(running, &race).key;
        if needs.takes_answers() {
            keep_candidate(slice.team(), offers, merged, place, rung);
        }
        running = slice.row().listed_within(running, rung.ahead());
        if (running == 0) | !needs.tests_top_p {
            return Ok(Outcome::of(rung.id()));
        }
    }
    Err(Status::NeedsWholeRow)
}

/// Makes a key the last of the merged candidates, with the raw logit that its rank has sent.
#[inline(always)]
fn keep_candidate(team: &impl Team, offers: &Gathered, merged: Draft, place: u32, key: Key) {
    let setup = offers.setup;
    let is_before = |&rank: &u32| offers.get(rank, head::END) <= key.id();
    let owner = (0..offers.ranks()).take_while(is_before).count() as u32;
    let offered_at = offers.keys(owner, List::Candidates).behind(key);
    let raw_logit = offers.get(owner, setup.raw_logit_word(offered_at));
    team.once(|| {
        merged.set(setup.raw_logit_word(place), raw_logit);
        merged.set_key(setup.key_word(List::Candidates, place), key);
        merged.set(List::Candidates.len_word(), place + 1);
    });
}
