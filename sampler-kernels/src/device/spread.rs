//! The sweeps that entropy, variance and typical-p need.

use core::hint::select_unpredictable;

use super::block::strided;
use super::each::{each, tree};
use super::intrinsics::{float, global, integer, thread};
use super::radix;
use super::row::BlockRow;
use super::view::Reach;
use crate::GROUP;
use crate::mass::{Mass, Weigher, mass};
use crate::plan::{Crossing, Measure};
use crate::rank::{Key, Span};
use crate::slot::Feature;
use crate::spread::{Centre, Depths, Ruler, Ticks};

/// [`Row::last`](crate::plan::Row::last).
#[inline(always)]
pub fn last(row: &mut BlockRow, cut: Key) -> Key {
    let last = row.view.sweep(
        &mut row.block,
        Reach::Wide,
        Key::new(f32::MAX, 0),
        #[inline(always)]
        |group, max| max >= cut.least_logit_in(group),
        #[inline(always)]
        |last, part| {
            let bits = part.kept_by(cut);
            let least = -float::max_among(f32::MIN, &each!(|i| -part.logits[i]), bits);
            if (bits != 0) & (least <= last.logit()) {
                let member = integer::highest_bit(bits & part.equal_to(least));
                *last = Key::new(least, part.members.id(member)).min(*last);
            }
        },
        #[inline(always)]
        |last, key| *last = select_unpredictable(key >= cut, key.min(*last), *last),
    );
    row.block.reduce(last, Key::min)
}

/// [`Row::depths`](crate::plan::Row::depths).
#[inline(always)]
pub fn depths(row: &mut BlockRow, cut: Key, weigher: Weigher) -> Depths {
    let view = row.view;
    let add = #[inline(always)]
    |sums: &mut (Mass, Mass), shares: (u32, u32), group_max: f32| {
        let more = weigher.depths(shares, group_max, view.max);
        *sums = (sums.0 + more.mass, sums.1 + more.depth_mass);
    };
    let has_depths = view.edits.slot.header.settings.has(Feature::WeighsDepths);
    let has_sums = row.was_weighed(weigher) & has_depths & (cut == Key::FINITE);
    let (is_summed, mut sums) = (row.has_scanned_max(), (0, 0));
    if has_sums {
        let shares = row.scanned_shares();
        let times_depth = row.pair.by_group(row.pair.step.summaries.other_sums);
        strided!(row.block, quad < view.groups / 4, {
            // SAFETY: `scan` wrote both sums for every group, in aligned arrays.
            let (shares, times_depth) = unsafe {
                (
                    global::load_quad(shares.add(quad as usize)),
                    global::load_quad(times_depth.cast::<[u32; 4]>().add(quad as usize)),
                )
            };
            let maxima = view.quad_maxima(quad);
            each!(|i in 4| {
                let counts = u32::from(is_summed(4 * quad + i as u32, maxima[i]));
                add(&mut sums, (counts * shares[i], counts * times_depth[i]), maxima[i]);
            });
        });
    }
    let (mass, depth_mass) = view.sweep(
        &mut row.block,
        Reach::Wide,
        sums,
        #[inline(always)]
        |group, max| max >= cut.least_logit_in(group) && !(has_sums && is_summed(group, max)),
        #[inline(always)]
        |sums, part| {
            let (mut part, max) = (*part, view.group_max(part.group()));
            // A banned token has no share, so nothing else has to be left out.
            if cut != Key::FINITE {
                part.keep(part.kept_by(cut));
            }
            add(sums, part.depth_shares(weigher, max), max);
        },
        #[inline(always)]
        |sums, key| {
            if key >= cut {
                let max = view.group_max(key.id() / GROUP);
                add(sums, weigher.shares(key.logit(), max), max);
            }
        },
    );
    Depths {
        mass: row.block.sum_mass(mass),
        depth_mass: row.block.sum_mass(depth_mass),
    }
}

/// [`Row::ticks`](crate::plan::Row::ticks).
#[inline(always)]
pub fn ticks(row: &mut BlockRow, cut: Key, ruler: Ruler) -> Ticks {
    let square = |ticks: u32| u64::from(ticks) * u64::from(ticks);
    // A thread meets under 2^16 tokens, so its sum of squares fits 64 bits.
    let (count, sum, squares) = row.view.sweep(
        &mut row.block,
        Reach::Wide,
        (0, 0, 0),
        #[inline(always)]
        |group, max| max >= cut.least_logit_in(group),
        #[inline(always)]
        |(count, sum, squares): &mut (u32, u64, u64), part| {
            let bits = part.kept_by(cut);
            let ticks =
                each!(|i| select_unpredictable(bits & 1 << i != 0, ruler.ticks(part.logits[i]), 0));
            *count += bits.count_ones();
            *sum += u64::from(tree(ticks, u32::wrapping_add));
            each!(|i| *squares += square(ticks[i]));
        },
        #[inline(always)]
        |(count, sum, squares), key| {
            if key >= cut {
                let ticks = ruler.ticks(key.logit());
                (*count, *sum, *squares) = (
                    *count + 1,
                    *sum + u64::from(ticks),
                    *squares + square(ticks),
                );
            }
        },
    );
    Ticks {
        count: row.block.sum(count),
        sum: row.block.sum_mass(sum.into()) as u64,
        squares: row.block.sum_mass(squares.into()),
    }
}

/// [`Row::cross_around`](crate::plan::Row::cross_around).
#[inline(always)]
pub fn cross_around(
    row: &mut BlockRow,
    cut: Key,
    centre: &Centre,
    span: Span,
    measure: Measure,
    goal: Mass,
) -> Crossing {
    let (view, weigher) = (row.view, centre.weigher);
    let (nearest, farthest) = (
        Centre::distance_of(span.high),
        Centre::distance_of(span.low),
    );
    let is_within = #[inline(always)]
    |logit: f32| (nearest..=farthest).contains(&centre.offset(logit).abs());
    // In bf16 much of a row can share one bin. So a thread adds up its own tokens while they do.
    let flush = #[inline(always)]
    |&mut (bin, mass, count): &mut (u32, Mass, u32)| {
        if count != 0 {
            // SAFETY: the bin is within the span. Barriers follow the clearing, and precede the reading.
            unsafe { radix::add_to_bin(bin, mass, count) };
        }
    };
    let add = #[inline(always)]
    |own: &mut (u32, Mass, u32), logit: f32, count: u32, max: f32| {
        let bin = span.bin_of(centre.key(logit));
        if bin != own.0 {
            flush(own);
            *own = (bin, 0, 0);
        }
        own.2 += count;
        own.1 += match measure {
            Measure::Count => count.into(),
            Measure::Mass(_) => mass(
                count * weigher.share(logit, max),
                weigher.group_weight(max, view.max),
            ),
        };
    };
    radix::clear(&row.block);
    let mut own = view.sweep(
        &mut row.block,
        Reach::Narrow,
        (0, 0, 0),
        #[inline(always)]
        |group, max| (max >= cut.least_logit_in(group)) & (centre.offset(max) >= -farthest),
        #[inline(always)]
        |own, part| {
            let mut bits = 0;
            each!(|i| bits |= u32::from(is_within(part.logits[i])) << i);
            bits &= part.kept_by(cut);
            while bits != 0 {
                thread::do_not_unroll();
                let logit = part.logit(integer::highest_bit(bits));
                let tied = bits & part.equal_to(logit);
                add(own, logit, tied.count_ones(), view.group_max(part.group()));
                bits ^= tied;
            }
        },
        #[inline(always)]
        |own, key| {
            if (key >= cut) & is_within(key.logit()) {
                add(own, key.logit(), 1, view.group_max(key.id() / GROUP));
            }
        },
    );
    flush(&mut own);
    thread::sync_threads();
    // SAFETY: the barrier follows the last addition.
    unsafe { radix::crossing(&mut row.block, goal) }
}
