//! The second exchange: sums over the whole row. They are integers, so slices add up exactly.

use core::cell::Cell;

use super::first::row_max;
use super::record::{Max, Sum, head};
use super::{Draft, Gathered, List, Needs, Ranking, Setup, Slice, Team};
use crate::GROUP;
use crate::mass::{Weigher, fraction_of, ln_total};
use crate::outcome::{Kept, Outcome, TopToken};
use crate::plan::{Row, cut_at_gap};
use crate::rank::Key;
use crate::slot::Slot;

/// Writes the body of a cleared answer, for a draw that [`merge`](super::merge) has left open, and
/// notes the row's maxima in `merged`. Returns false if the slice is not the one that was offered.
#[inline(always)]
pub fn answer<S: Slice>(
    slice: &mut S,
    slot: Slot,
    offers: &Gathered,
    merged: Draft,
    draft: Draft,
) -> bool {
    let (setup, settings) = (offers.setup, &slot.header.settings);
    let needs = Needs::of(slot, setup);
    slice.team().sync();
    let rungs = merged.get(List::Candidates.len_word());
    for index in 0..2 {
        let ranking = Ranking::at(index);
        if !needs.weighs(ranking) {
            continue;
        }
        if slice.show(ranking) != offers.max(setup.rank, Max::Slice, ranking) {
            return false;
        }
        let max = row_max(offers, ranking);
        if !max.is_finite() {
            return false;
        }
        slice
            .team()
            .once(|| merged.set(Max::Slice.word(ranking), max.to_bits()));
        take_maxima_of_row(slice, offers, ranking, max);

        let is_edited = ranking == Ranking::Edited;
        let weigher = if is_edited {
            settings.weigher
        } else {
            Weigher::UNIT
        };
        let describes = is_edited & needs.describes;
        // One loop for the rungs and the total leaves a kernel with one copy of each pass.
        for place in 0..rungs + 1 {
            let (sum, cut, weighs, counts) = if place < rungs {
                let ahead = rung(setup, merged, place, ranking).ahead().max(Key::FINITE);
                let weighs = is_edited & needs.tests_top_p;
                (
                    Sum::ahead_of(place),
                    ahead,
                    weighs,
                    needs.reports_of(ranking),
                )
            } else if describes {
                (
                    Sum::total(ranking),
                    cut_at_gap(max, settings.min_p_gap),
                    true,
                    true,
                )
            } else {
                (Sum::total(ranking), Key::FINITE, true, false)
            };
            if weighs {
                let mass = slice.row_mut().mass(cut, weigher);
                slice.team().once(|| draft.set_mass(sum, mass));
            }
            if counts {
                let count = slice.row_mut().count(cut);
                slice.team().once(|| draft.set_count(sum, count));
            }
        }
    }
    true
}

/// A token's mass depends on the maxima of its row and its group, which other slices may hold.
#[inline(always)]
fn take_maxima_of_row<S: Slice>(slice: &mut S, offers: &Gathered, ranking: Ranking, max: f32) {
    let setup = offers.setup;
    slice.set_max(max);
    if setup.start == setup.end {
        return;
    }
    let first = edge_max(slice, offers, ranking, setup.first_group());
    let last = edge_max(slice, offers, ranking, (setup.end - 1) / GROUP);
    slice.set_group_maxima(2, |_, index| {
        let (group, group_max) = if index == 0 { first } else { last };
        (group, group_max.min(max))
    });
}

/// A group at an end of the slice, with its maximum over all slices.
#[inline(always)]
fn edge_max<S: Slice>(slice: &S, offers: &Gathered, ranking: Ranking, group: u32) -> (u32, f32) {
    let mut max = slice.group_max(group);
    for rank in 0..offers.ranks() {
        // An empty slice has sent bans.
        if offers.get(rank, head::START) / GROUP == group {
            max = max.max(offers.max(rank, Max::FirstGroup, ranking));
        }
        if offers.get(rank, head::END).wrapping_sub(1) / GROUP == group {
            max = max.max(offers.max(rank, Max::LastGroup, ranking));
        }
    }
    (group, max)
}

/// A merged candidate's place in a ranking.
#[inline(always)]
fn rung(setup: &Setup, merged: Draft, place: u32, ranking: Ranking) -> Key {
    let key = merged.key(setup.key_word(List::Candidates, place));
    match ranking {
        Ranking::Edited => key,
        Ranking::Raw => {
            let logit = f32::from_bits(merged.get(setup.raw_logit_word(place)));
            // Only a forged offer has one that is not finite.
            Key::new(if logit.is_finite() { logit } else { f32::MIN }, key.id())
        }
    }
}

/// Finishes the `outcome` of [`merge`](super::merge) from checked answers, if it was left open.
#[inline(always)]
pub fn conclude(
    team: &impl Team,
    slot: Slot,
    answers: &Gathered,
    merged: Draft,
    top: &[Cell<TopToken>],
    outcome: &mut Outcome,
) {
    let (setup, settings) = (answers.setup, &slot.header.settings);
    let (needs, rungs) = (
        Needs::of(slot, setup),
        merged.get(List::Candidates.len_word()),
    );
    if rungs == 0 {
        return;
    }
    let (mass, count) = answers.sum(Sum::total(Ranking::Edited));
    let mut place = 0;
    if needs.tests_top_p {
        // Top-p always keeps the last rung, which is the row's first token.
        let goal = fraction_of(mass.max(1), slot.top_p());
        while place + 1 < rungs && answers.sum(Sum::ahead_of(place)).0 >= goal {
            place += 1;
        }
    }
    outcome.token = rung(setup, merged, place, Ranking::Edited).id();
    if needs.describes {
        outcome.kept = count;
    }
    if !needs.reports {
        return;
    }

    let ranking = Ranking::at(needs.is_raw.into());
    let max = f32::from_bits(merged.get(Max::Slice.word(ranking)));
    let mut kept = Kept::unfiltered(max, ln_total(answers.sum(Sum::total(ranking)).0.max(1)));
    if !needs.is_raw {
        (kept.temperature, kept.count) = (settings.weigher.temperature(), count);
    }
    let listed = merged.get(List::Top.len_word());
    outcome.logprob = kept.logprob(rung(setup, merged, place, ranking));
    outcome.rank = answers.sum(Sum::ahead_of(place)).1.wrapping_add(1);
    outcome.top_len = listed.min(kept.count).min(settings.top_logprobs) as u16;
    team.share(outcome.top_len.into(), |place| {
        let key = merged.key(setup.key_word(List::Top, listed - 1 - place));
        top[place as usize].set(kept.report(key));
    });
}
