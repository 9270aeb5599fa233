//! A block's passes for the race.
//!
//! Put simply: score every kept token, and take the best. Here one random word for each group first
//! bounds the scores in it, and only the tokens that could reach a given lead are scored.

use core::hint::select_unpredictable;

use super::block::strided;
use super::each::each;
use super::intrinsics::thread;
use super::list;
use super::memory::GROUP_BYTES;
use super::pair::Pair;
use super::row::BlockRow;
use super::source::Source;
use super::view::Reach;
use crate::edit::{BANNED, Edits};
use crate::launch::CACHED_GROUPS;
use crate::noise::Luck;
use crate::outcome::Kept;
use crate::plan::{LIST_CAPACITY, Prospects, Row};
use crate::race::{Race, Runner};
use crate::rank::Key;
use crate::slot::Slot;
use crate::{GROUP, MAX_VOCAB};

/// Scores a token.
#[inline(always)]
pub fn runner(pair: &Pair, slot: Slot, race: &Race, key: Key) -> Runner {
    let in_draft = #[inline(always)]
    || match &race.residual {
        Some(residual) => draft_logit(pair, slot, key.id(), &residual.draft),
        None => BANNED,
    };
    race.runner(key, race.noise.ln_exponential(key.id()), in_draft)
}

/// [`Row::draft_logit`].
#[inline(always)]
pub fn draft_logit(pair: &Pair, slot: Slot, id: u32, draft: &Kept) -> f32 {
    let step = pair.step;
    // SAFETY: the plan asks only where there is a draft token, and the host has checked its row.
    let logit = unsafe {
        Source::new(
            &step.draft_logits,
            (*step.draft_pairs.at(pair.index as usize)).row,
            step.vocab,
        )
        .logit(id)
    };
    Edits::described(slot, draft).apply(logit, id)
}

/// Where the groups' luck is kept, if the row is too long for shared memory to hold it.
#[inline(always)]
fn long_luck(row: &BlockRow) -> Option<*mut u8> {
    let luck = row.pair.by_group(row.pair.step.summaries.long_luck);
    row.view.long_maxima.is_some().then_some(luck)
}

/// If only tokens that tie with the row's maximum run, the last group that has any. They rank by
/// id, so the later groups can be passed over, however many ties they hold.
#[inline(always)]
fn last_running_group(race: &Race) -> u32 {
    let last_id = if race.cut.logit() == race.max {
        race.cut.id()
    } else {
        MAX_VOCAB
    };
    last_id / GROUP
}

/// [`Row::race_list`].
#[inline(always)]
pub fn race_list(row: &mut BlockRow, len: u32, race: &Race) -> Runner {
    let mut best = Runner::NOBODY;
    strided!(row.block, place < len, {
        best = best.better(runner(
            &row.pair,
            row.view.edits.slot,
            race,
            row.listed(place),
        ));
    });
    row.block.best(best)
}

/// [`Row::prospects`].
#[inline(always)]
pub fn prospects(row: &mut BlockRow, race: &Race) -> Prospects {
    // The last group is left out, since it holds the lucky token that top-p has just dropped.
    let (mut best_lead, mut weight, last) = (BANNED, 0.0, last_running_group(race));
    strided!(row.block, quad < row.view.groups / 4, {
        let luck = Luck::of_quad(race.noise.high_words(quad));
        // SAFETY: there is a byte for every group, and this quad's are this thread's.
        unsafe {
            match long_luck(row) {
                None => GROUP_BYTES.set(quad, luck),
                Some(bytes) => *bytes.cast::<u32>().add(quad as usize) = luck,
            }
        }
        let maxima = row.view.quad_maxima(quad);
        each!(|i in 4| {
            let runs = (maxima[i] >= race.cut.logit()) & (4 * quad + (i as u32) < last);
            let lead = race.best_lead(maxima[i], Luck((luck >> (8 * i)) as u8));
            best_lead = select_unpredictable(runs, best_lead.max(lead), best_lead);
            weight += select_unpredictable(runs, race.weigher.rough_weight(maxima[i], race.max), 0.0);
        });
    });
    let (best_lead, weight) = row.block.reduce((best_lead, weight), |a: (f32, f32), b| {
        (a.0.max(b.0), a.1 + b.1)
    });
    Prospects { best_lead, weight }
}

/// [`Row::race_from`].
#[inline(always)]
pub fn race_from(row: &mut BlockRow, lead: f32, race: &Race) -> Runner {
    let (pair, slot, luck) = (row.pair, row.view.edits.slot, long_luck(row));
    let race_floor = row.race_floor;
    let least = #[inline(always)]
    |group: u32| {
        // SAFETY: `prospects` wrote every group's luck before its barrier.
        let luck = unsafe {
            match luck {
                None => const { GROUP_BYTES.reused::<u8>(0, CACHED_GROUPS) }.get(group),
                Some(bytes) => *bytes.add(group as usize),
            }
        };
        race_floor.min(race.least_logit(lead, Luck(luck)))
    };
    // The hopefuls are listed first, which spreads them over the threads. If they do not fit,
    // the groups are taken in turns of so few that they must.
    let has_floor = race_floor < f32::INFINITY;
    let last = if has_floor {
        row.view.groups
    } else {
        last_running_group(race)
    };
    let end = row.view.groups.min(last + 1);
    let (mut best, mut first, mut turn) = (Runner::NOBODY, 0, end);
    while first < end {
        thread::do_not_unroll();
        let places = row.block.listed;
        let is_hopeful =
            #[inline(always)]
            |group: u32, logit: f32| (group.wrapping_sub(first) < turn) & (logit >= least(group));
        row.view.sweep(
            &mut row.block,
            Reach::Narrow,
            (),
            is_hopeful,
            #[inline(always)]
            |_, part| {
                let bits = part.reaching(least(part.group()));
                if bits != 0 {
                    // SAFETY: this is within the sweep's barriers.
                    unsafe { list::append(places, part, bits) };
                }
            },
            #[inline(always)]
            |_, key| {
                if is_hopeful(key.id() / GROUP, key.logit()) {
                    // SAFETY: as above.
                    unsafe { list::append_key(places, key) };
                }
            },
        );
        // SAFETY: the sweep ended with a barrier.
        let len = unsafe { row.block.listed.take() };
        let fits = len <= LIST_CAPACITY;
        let len = if fits { len } else { 0 };
        strided!(row.block, place < len, {
            let key = row.listed(place);
            let runner = runner(&pair, slot, race, key);
            best = best.better(if key >= race.cut {
                runner
            } else {
                Runner::NOBODY
            });
        });
        row.raced = if turn == row.view.groups { len } else { 0 };
        first += if fits { turn } else { 0 };
        turn = if fits {
            turn
        } else {
            (turn / 8).max(LIST_CAPACITY / GROUP)
        };
    }
    row.block.best(best)
}
