//! The sweeps that entropy, variance and typical-p need.

use core::hint::select_unpredictable;

use super::each::{each, tree};
use super::intrinsics::{float, integer};
use super::part::{Part, for_each_bit};
use super::radix;
use super::row::BlockRow;
use super::view::Reach;
use crate::GROUP;
use crate::mass::{Mass, Weigher, mass};
use crate::plan::{Crossing, Measure};
use crate::rank::{Key, Span};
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
                let mut tied = 0;
                each!(|i| tied |= u32::from(part.logits[i] == least) << i);
                let member = integer::highest_bit(tied & bits);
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
    let (mass, depth_mass) = view.sweep(
        &mut row.block,
        Reach::Wide,
        (0, 0),
        #[inline(always)]
        |group, max| max >= cut.least_logit_in(group),
        #[inline(always)]
        |sums, part| {
            let (mut part, max) = (*part, view.group_max(part.group()));
            // A banned token has no share, so nothing else has to be left out.
            if cut != Key::FINITE {
                part.keep(part.kept_by(cut));
            }
            let shares = each!(|i| weigher.shares(part.logits[i], max));
            add(sums, tree(shares, |a, b| (a.0 + b.0, a.1 + b.1)), max);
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
) -> Option<Crossing> {
    let (view, weigher) = (row.view, centre.weigher);
    let (nearest, farthest) = (
        Centre::distance_of(span.high),
        Centre::distance_of(span.low),
    );
    let is_within = #[inline(always)]
    |logit: f32| (nearest..=farthest).contains(&centre.offset(logit).abs());
    let add = #[inline(always)]
    |logit: f32, count: u32, max: f32, weight: u64| {
        let mass = match measure {
            Measure::Count => count.into(),
            Measure::Mass(_) => mass(count * weigher.share(logit, max), weight),
        };
        // SAFETY: the logit is within the span, and this is within the sweep's barriers.
        unsafe { radix::add_to_bin(span.bin_of(centre.key(logit)), mass, count) };
    };
    radix::clear(&row.block);
    view.sweep(
        &mut row.block,
        Reach::Narrow,
        (),
        #[inline(always)]
        |group, max| (max >= cut.least_logit_in(group)) & (centre.offset(max) >= -farthest),
        #[inline(always)]
        |_, part: &Part| {
            let (mut bits, max) = (0, view.group_max(part.group()));
            each!(|i| bits |= u32::from(is_within(part.logits[i])) << i);
            bits &= part.kept_by(cut);
            if bits == 0 {
                return;
            }
            // In a flat row, whole parts tie. One member then stands for all.
            let (weight, mut count) = (weigher.group_weight(max, view.max), 1);
            if bits & !part.reaching(max) == 0 {
                (count, bits) = (bits.count_ones(), 1 << integer::highest_bit(bits));
            }
            for_each_bit(
                bits,
                #[inline(always)]
                |member| add(part.logit(member), count, max, weight),
            );
        },
        #[inline(always)]
        |_, key| {
            if (key >= cut) & is_within(key.logit()) {
                let max = view.group_max(key.id() / GROUP);
                add(key.logit(), 1, max, weigher.group_weight(max, view.max));
            }
        },
    );
    // SAFETY: the sweep ended with a barrier.
    unsafe { radix::crossing(&mut row.block, goal) }
}
