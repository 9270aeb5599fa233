//! A draw without top-k: temperature, with min-p and top-p if they are set.
//!
//! Put simply: find the top-p cut, and race the tokens ahead of it. Unless the request asks about
//! the cut, it is cheaper to race first, and to ask only whether top-p keeps the winner. If it does
//! not, it drops all that rank behind as well, so the race is run again among those ahead.

use super::Found;
use super::keeps::keeps;
use crate::device::block::THREADS;
use crate::device::floor;
use crate::device::intrinsics::integer;
use crate::device::row::BlockRow;
use crate::device::top_p::{self, Tally};
use crate::plan::{Row, race_lazily};
use crate::race::Race;
use crate::rank::Key;

/// After this many, finding the cut is cheaper. Each winner is dropped with odds of at most `1 - p`.
const MAX_RACES: u32 = 8;

/// `race` has the min-p cut.
#[inline(always)]
pub(super) fn draw(
    row: &mut BlockRow,
    mut race: Race,
    top_p: f32,
    describes: bool,
    on_token: impl Fn(u32),
) -> Option<Found> {
    let top = row.view.edits.slot.header.settings.top_logprobs;
    let (mut tally, mut floor) = (None, None);
    // As one test, these make a plain request jump once.
    if integer::opaque(u32::from(describes) | top) != 0 {
        if describes {
            let kept = tally_of(row, &race, top_p)?;
            (race.cut, tally) = (kept.cut, Some(kept));
        }
        // The most likely tokens, which the logprobs will report, are gathered with the runners.
        // Without a real floor, that would make every token run.
        if (1..=floor::FEW).contains(&top) {
            floor = floor::among_bests(&row.block, &row.view, top)
                .filter(|&floor| floor != Key::FINITE);
            row.race_floor = floor.map_or(f32::INFINITY, Key::logit);
        }
    }
    let mut races = 0;
    loop {
        let prospects = row.prospects(&race);
        let winner = race_lazily(row, &race, prospects).key;
        if describes || top_p >= 1.0 || keeps(row, winner, race.weigher, top_p) {
            on_token(winner.id());
            let mut listed = 0;
            if let Some(floor) = floor
                && (1..=THREADS).contains(&row.raced)
            {
                row.sort(row.raced, row.raced);
                listed = row.listed_within(row.raced, floor);
            }
            return Some(Found {
                token: winner.id(),
                tally,
                listed,
            });
        }
        (race.cut, races) = (winner.ahead(), races + 1);
        if races == MAX_RACES {
            return None;
        }
    }
}

/// What top-p and min-p keep.
#[inline(always)]
fn tally_of(row: &mut BlockRow, race: &Race, top_p: f32) -> Option<Tally> {
    // Top-p needs the mass of the whole row. That of the min-p cut matters only if it is the tighter.
    let mut needs_top_p = top_p < 1.0;
    loop {
        let cut = if needs_top_p { Key::FINITE } else { race.cut };
        let mass = row.mass(cut, race.weigher);
        if !needs_top_p {
            return Some(Tally {
                cut,
                count: row.count(cut),
                mass,
            });
        }
        let tally = top_p::tally(row, race.weigher, top_p, mass)?;
        if tally.cut >= race.cut {
            return Some(tally);
        }
        needs_top_p = false;
    }
}
