//! The exact top-p cut of a whole row, usually in two sweeps.
//!
//! Put simply: sort the row, and add up masses until they reach the limit. Here a histogram of
//! counts shows between which two logits that happens. A second sweep weighs all that lies above
//! them exactly, and lists what lies between. Only that list is sorted.

use super::block::{THREADS, strided};
use super::each::each;
use super::histogram::Histogram;
use super::intrinsics::{float, thread};
use super::list;
use super::memory::GROUP_BYTES;
use super::row::BlockRow;
use super::view::Reach;
use crate::GROUP;
use crate::edit::BANNED;
use crate::mass::{Mass, Weigher, fraction_of, to_f64};
use crate::math::{fma, ln};
use crate::plan::{LIST_CAPACITY, Row};
use crate::rank::{Key, Span};

/// Histograms to try, each within what the one before has left.
const MAX_ROUNDS: u32 = 3;

/// What the filters keep.
#[derive(Clone, Copy)]
pub struct Tally {
    pub cut: Key,
    pub count: u32,
    pub mass: Mass,
}

/// What a sweep found of the tokens with logits in a range.
struct Survey {
    /// The mass of the tokens above the range.
    mass_ahead: Mass,
    /// How many those are.
    count_ahead: u32,
    /// How many lie within. They are listed, unless they were taken to be tied.
    len: u32,
}

/// What `top_p` keeps of a row whose mass is `total`.
#[inline(always)]
pub fn tally(row: &mut BlockRow, weigher: Weigher, top_p: f32, total: Mass) -> Option<Tally> {
    let (limit, max) = (fraction_of(total, top_p), row.max());
    let in_group_weights = |mass: Mass| to_f64(mass) as f32 / Weigher::WHOLE_SHARE;
    // Even a whole row of tokens this light would weigh less than what top-p drops, with a
    // tenth to spare. Only the rounding of masses can put the cut lower, and the last test sees that.
    let top_tokens = in_group_weights(total) / weigher.unrounded_group_weight(max, max);
    let lightest = 0.9 * (1.0 - top_p) * top_tokens / (row.view.groups * GROUP) as f32;
    let (mut low, mut high) = (
        fma(weigher.temperature(), ln(lightest), max).max(f32::MIN),
        max,
    );

    let (mut ahead, mut round) = (0, 1);
    let found = loop {
        // A range that cannot be divided is most likely one logit.
        let mut seems_tied = true;
        if Histogram::can_divide(low, high) {
            let histogram = Histogram::fill(&mut row.block, &row.view, low, high);
            let range = histogram.around_weight(
                &mut row.block,
                weigher,
                max,
                in_group_weights(limit - ahead),
            );
            (low, high) = (range.low.max(low), range.high.min(high));
            // The counted tokens fall short of the limit. In such a range a token would be both
            // ahead and within.
            if low > high {
                return None;
            }
            // Ties are cheaper to count than to sort. So that is tried if the tokens do not fit the
            // list, or if many share one bin.
            seems_tied = (range.tokens > LIST_CAPACITY)
                | (range.tokens > THREADS) & (range.filled_bins == 1);
        }
        let (found, (least, greatest)) = survey(row, weigher, low, high, seems_tied);
        if (found.mass_ahead >= limit)
            | (found.len == 0)
            | !seems_tied & (found.len > LIST_CAPACITY)
        {
            return None;
        }
        if !seems_tied {
            break found;
        }
        (low, high) = (-row.block.max(-least), row.block.max(greatest));
        if low == high {
            break narrow_ties(row, weigher, high, limit, found)?;
        }
        if round == MAX_ROUNDS {
            return None;
        }
        (ahead, round) = (found.mass_ahead, round + 1);
    };

    row.sort(found.len, found.len);
    let within = row.list_within(found.len, weigher, limit - found.mass_ahead);
    let mass = found.mass_ahead + row.list_mass(within, weigher);
    // The histogram only gave an estimate. This proves that the cut lies within the list.
    (mass >= limit).then_some(Tally {
        cut: row.listed(within - 1),
        count: found.count_ahead + within,
        mass,
    })
}

/// Weighs the tokens above a range of logits, and lists those within it.
///
/// If they seem tied, it counts them in each group's byte instead, and also gives the least and the
/// greatest of their logits that this thread met.
#[inline(always)]
fn survey(
    row: &mut BlockRow,
    weigher: Weigher,
    low: f32,
    high: f32,
    seems_tied: bool,
) -> (Survey, (f32, f32)) {
    let (view, places, above) = (row.view, row.block.listed, Key::last_at(high).above());
    strided!(row.block, quad < view.groups / 4, {
        // SAFETY: the word is this thread's, and a barrier has followed its last use.
        unsafe { GROUP_BYTES.set(quad, 0) };
    });
    let count_in_group = #[inline(always)]
    |group: u32, count: u32| {
        // SAFETY: this is within the sweep's barriers. A group's count fits its byte.
        unsafe { GROUP_BYTES.add(group / 4, count << (group % 4 * 8)) };
    };
    let (mass, ahead, within, extremes) = view.sweep(
        &mut row.block,
        Reach::Wide,
        (0, 0, 0, (f32::INFINITY, BANNED)),
        #[inline(always)]
        |_, max| max >= low,
        #[inline(always)]
        |(mass, ahead, within, (least, greatest)), part| {
            let ahead_bits = part.reaching(above);
            let bits = part.reaching(low) ^ ahead_bits;
            *mass += view.part_mass(part, ahead_bits, weigher);
            (*ahead, *within) = (
                *ahead + ahead_bits.count_ones(),
                *within + bits.count_ones(),
            );
            if seems_tied {
                *greatest = float::max_among(*greatest, &part.logits, bits);
                *least = -float::max_among(-*least, &each!(|i| -part.logits[i]), bits);
                count_in_group(part.group(), bits.count_ones());
            } else if bits != 0 {
                // SAFETY: this is within the sweep's barriers.
                unsafe { list::append(places, part, bits) };
            }
        },
        #[inline(always)]
        |(mass, ahead, within, (least, greatest)), key| {
            let logit = key.logit();
            if logit >= above {
                (*mass, *ahead) = (*mass + view.token_mass(key, weigher), *ahead + 1);
            } else if logit >= low {
                (*within, *least, *greatest) = (*within + 1, least.min(logit), greatest.max(logit));
                count_in_group(key.id() / GROUP, 1);
                // SAFETY: as above.
                unsafe { list::append_key(places, key) };
            }
        },
    );
    // SAFETY: the sweep ended with a barrier.
    unsafe { row.block.listed.take() };
    let (count_ahead, len) = row.block.sum((ahead, within));
    (
        Survey {
            mass_ahead: row.block.sum_mass(mass),
            count_ahead,
            len,
        },
        extremes,
    )
}

/// Narrows a range whose tokens all have one logit, as many do in bf16, to four groups.
///
/// Tied tokens rank by id and, within a group, weigh the same. So the groups' counts are enough.
#[inline(always)]
fn narrow_ties(
    row: &mut BlockRow,
    weigher: Weigher,
    logit: f32,
    limit: Mass,
    found: Survey,
) -> Option<Survey> {
    let (view, quads) = (row.view, row.view.groups / 4);
    let (mut start, mut before, mut quads_ahead) = (0, found.mass_ahead, 0);
    let (mut own_mass, mut own_count) = (0, 0);
    while start < quads && before < limit {
        let (quad, mut mass, mut count) = (start + row.block.thread, 0, 0);
        let (mut bytes, mut group) = (0, 4 * quad);
        if quad < quads {
            // SAFETY: the survey counted every group before its barrier.
            bytes = unsafe { GROUP_BYTES.get(quad) };
        }
        while bytes != 0 {
            // A group without such a token may have a lower maximum, and adds nothing.
            mass += Mass::from(bytes & 0xff)
                * weigher.mass(logit, view.group_max(group).max(logit), view.max);
            (count, bytes, group) = (count + (bytes & 0xff), bytes >> 8, group + 1);
        }
        let (earlier, total) = row.block.prefix_sum(THREADS, mass);
        let is_ahead = before + earlier + mass < limit;
        if is_ahead {
            (own_mass, own_count) = (own_mass + mass, own_count + count);
        }
        quads_ahead += thread::sync_threads_count(is_ahead);
        (start, before) = (start + THREADS, before + total);
    }
    if before < limit {
        return None;
    }
    let first = quads_ahead * 4 * GROUP;
    Some(Survey {
        mass_ahead: found.mass_ahead + row.block.sum_mass(own_mass),
        count_ahead: found.count_ahead + row.block.sum(own_count),
        len: row.gather(Span {
            low: Key::new(logit, first + 4 * GROUP - 1),
            high: Key::new(logit, first),
        })?,
    })
}
