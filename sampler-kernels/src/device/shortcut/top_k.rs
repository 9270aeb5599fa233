//! A small top-k, with top-p and min-p after it.
//!
//! Put simply: sort the row, keep `k` tokens, cut those, and race what is left. Here only the tokens
//! above a floor are listed. Half the block ranks them while the other half weighs and scores them
//! all, so that the filters only have to strike runners out.

use super::Found;
use crate::device::block::{THREADS, Words};
use crate::device::intrinsics::shared::Shared;
use crate::device::intrinsics::thread;
use crate::device::memory::{LIST, QUEUE};
use crate::device::race::runner;
use crate::device::row::BlockRow;
use crate::device::top_p::Tally;
use crate::device::{floor, list};
use crate::mass::{Mass, fraction_of};
use crate::plan::Row;
use crate::race::{Race, Runner};
use crate::rank::{Key, Span};
use crate::slot::Feature;

/// For each listed token, its mass and its runner.
type Candidate = (Mass, Runner);

/// The candidates as words, one array for each word, so that a warp's accesses never collide.
const CANDIDATES: Shared<u32> = LIST.reused(THREADS, size_of::<Candidate>() as u32 / 4 * THREADS);
/// For each rank from 0, the token's place in the list.
const PLACES: Shared<u16> = QUEUE.reused(0, THREADS);
const HALF: u32 = THREADS / 2;

/// `race` has the min-p cut. Gives up if more tokens lie above the floor than there are threads.
#[inline(always)]
pub(super) fn draw(
    row: &mut BlockRow,
    race: &Race,
    k: u32,
    top_p: f32,
    describes: bool,
    on_token: impl Fn(u32),
) -> Option<Found> {
    let (own, settings) = (row.block.thread, &row.view.edits.slot.header.settings);
    // SAFETY: nothing has used the list yet, and the place is this thread's.
    unsafe { LIST.set(own, Key(0)) };
    let floor = floor::among_bests(&row.block, &row.view, k)?;
    let len = row
        .gather(Span::kept_by(floor, race.max))
        .filter(|&len| len <= THREADS)?;

    let mut place = own % HALF;
    while place < len {
        thread::do_not_unroll();
        let key = row.listed(place);
        // SAFETY: zeros follow the list, and the gathering ended with a barrier. Keys differ, so
        // each rank is written once, and so is each candidate.
        unsafe {
            if own < HALF {
                PLACES.set(list::count_ahead(key, len), place as u16);
            } else {
                let mass = row.view.token_mass(key, settings.top_p_weigher());
                let runner = runner(&row.pair, row.view.edits.slot, race, key);
                (mass, runner).map(
                    #[inline(always)]
                    |index, word| {
                        CANDIDATES.set(index * THREADS + place, word);
                        word
                    },
                );
            }
        }
        place += HALF;
    }
    thread::sync_threads();

    // From here on, each thread holds the token of its own rank.
    // SAFETY: the barrier follows the writing of both arrays.
    let (mass, runner): Candidate = unsafe {
        let place = u32::from(PLACES.get(own.min(len - 1)));
        (0, Runner::NOBODY).map(
            #[inline(always)]
            |index, _| CANDIDATES.get(index * THREADS + place),
        )
    };
    // SAFETY: the place is this thread's, and the barrier ended all reading of the list.
    unsafe { LIST.set(own, runner.key) };
    let is_in_top_k = own < k.min(len);
    let mut is_kept = is_in_top_k & (runner.key >= race.cut);
    if top_p < 1.0 {
        let (ahead, total) = row.block.prefix_sum(k, if is_in_top_k { mass } else { 0 });
        is_kept &= ahead < fraction_of(total, top_p);
    }
    let token = row
        .block
        .best(if is_kept { runner } else { Runner::NOBODY })
        .key
        .id();
    on_token(token);

    let mut tally = None;
    if describes {
        let count = thread::sync_threads_count(is_kept);
        let mut mass = mass;
        if settings.has(Feature::LateTemperature) {
            mass = row.view.token_mass(runner.key, race.weigher);
        }
        let mass = row.block.sum_mass(if is_kept { mass } else { 0 });
        tally = Some(Tally {
            cut: row.listed(count - 1),
            count,
            mass,
        });
    }
    Some(Found {
        token,
        tally,
        listed: len,
    })
}
