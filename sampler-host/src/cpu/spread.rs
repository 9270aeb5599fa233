//! The passes that entropy, variance and typical-p need.

use fearless_simd::prelude::*;
use sampler_kernels::edit::BANNED;
use sampler_kernels::mass::{Mass, Weigher, mass};
use sampler_kernels::plan::{Crossing, Measure};
use sampler_kernels::rank::{Key, Span};
use sampler_kernels::spread::{Centre, Depths, Ruler, Ticks};

use super::source::{GROUP, Group, Spare, at_least, kept_by, set_bits};
use super::view::{View, for_each_reaching};
use super::weigh::{Bin, crossing};

/// The members whose bits are 1, and `other` in place of the rest.
#[inline(always)]
fn chosen<S: Simd>(simd: S, logits: &Group, bits: u64, other: f32) -> Group {
    let mut chosen = *logits;
    for (index, lanes) in chosen.chunks_exact_mut(S::f32s::LEN).enumerate() {
        S::mask32s::from_bitmask(simd, bits >> (index * S::f32s::LEN))
            .select(
                S::f32s::from_slice(simd, lanes),
                S::f32s::splat(simd, other),
            )
            .store_slice(lanes);
    }
    chosen
}

/// The sum of the integer parts, which must fit 32 bits.
#[inline(always)]
fn sum_truncated<S: Simd>(simd: S, values: &Group) -> u32 {
    let mut sum = S::i32s::splat(simd, 0);
    for lanes in values.chunks_exact(S::f32s::LEN) {
        sum += S::f32s::from_slice(simd, lanes).to_int::<S::i32s>();
    }
    sum.reduce_sum().cast_unsigned()
}

impl<S: Simd> View<'_, S> {
    #[inline(always)]
    pub fn last(&self, cut: Key) -> Key {
        let (simd, mut last) = (self.simd, Key::new(self.max, 0));
        for_each_reaching!(self, cut, |group, logits| {
            // Groups come by ascending id, so a member that ties with the last so far is behind it.
            let behind = kept_by(simd, logits, group, cut) & !at_least(simd, logits, last.above());
            if behind != 0 {
                let mut least = S::f32s::splat(simd, self.max);
                for lanes in chosen(simd, logits, behind, self.max).chunks_exact(S::f32s::LEN) {
                    least = least.min(S::f32s::from_slice(simd, lanes));
                }
                let least = Key::last_at(least.reduce_min());
                let member = (behind & !at_least(simd, logits, least.above())).ilog2();
                last = Key::new(least.logit(), (group * GROUP) as u32 + member);
            }
        });
        last
    }

    #[inline(always)]
    pub fn depths(&self, cut: Key, weigher: Weigher) -> Depths {
        let (simd, mut total) = (self.simd, (0, 0));
        for_each_reaching!(self, cut, |group, logits| {
            let (max, kept) = (self.maxima[group], kept_by(simd, logits, group, cut));
            let (mut shares, mut times_depth) = ([0.0; GROUP], [0.0; GROUP]);
            for (member, &logit) in chosen(simd, logits, kept, BANNED).iter().enumerate() {
                (shares[member], times_depth[member]) = weigher.unrounded_shares(logit, max);
            }
            let shares = (
                sum_truncated(simd, &shares),
                sum_truncated(simd, &times_depth),
            );
            let sums = weigher.depths(shares, max, self.max);
            total = (total.0 + sums.mass, total.1 + sums.depth_mass);
        });
        Depths {
            mass: total.0,
            depth_mass: total.1,
        }
    }

    #[inline(always)]
    pub fn ticks(&self, cut: Key, ruler: Ruler) -> Ticks {
        let (simd, mut total) = (self.simd, Ticks::default());
        for_each_reaching!(self, cut, |group, logits| {
            // The maximum has no ticks, so it can stand in for those that are left out.
            let kept = kept_by(simd, logits, group, cut);
            let (mut unrounded, mut ticks) = (chosen(simd, logits, kept, self.max), [0; GROUP]);
            for value in &mut unrounded {
                *value = ruler.unrounded_ticks(*value);
            }
            let whole = ticks.chunks_exact_mut(S::f32s::LEN);
            for (whole, lanes) in whole.zip(unrounded.chunks_exact(S::f32s::LEN)) {
                let lanes = S::f32s::from_slice(simd, lanes);
                lanes.to_int::<S::i32s>().store_slice(whole);
            }
            let mut squares = 0u64;
            for ticks in ticks {
                let ticks = u64::from(ticks.cast_unsigned());
                squares = squares.wrapping_add(ticks * ticks);
            }
            total.count += kept.count_ones();
            total.sum += u64::from(sum_truncated(simd, &unrounded));
            total.squares += u128::from(squares);
        });
        total
    }

    #[inline(always)]
    pub fn cross_around(
        &self,
        cut: Key,
        centre: &Centre,
        span: Span,
        (measure, goal): (Measure, Mass),
        bins: &mut [Bin],
    ) -> Option<Crossing> {
        let (simd, weigher) = (self.simd, centre.weigher);
        let (nearest, farthest) = (
            Centre::distance_of(span.high),
            Centre::distance_of(span.low),
        );
        bins.fill(Bin::default());
        for_each_reaching!(self, cut.max(centre.floor(farthest)), |group, logits| {
            let (max, mut negated) = (self.maxima[group], [0.0; GROUP]);
            for (negated, &logit) in negated.iter_mut().zip(logits) {
                *negated = -centre.offset(logit).abs();
            }
            let mut members =
                kept_by(simd, logits, group, cut) & at_least(simd, &negated, -farthest);
            members &= !at_least(simd, &negated, Key::last_at(-nearest).above());
            if members == 0 {
                continue;
            }
            // In a flat row, whole groups tie. One member then stands for all.
            let (weight, mut count) = (weigher.group_weight(max, self.max), 1);
            if members & !at_least(simd, logits, max) == 0 {
                (count, members) = (members.count_ones(), 1 << members.ilog2());
            }
            for member in set_bits(members) {
                let bin = &mut bins[span.bin_of(centre.key(logits[member])) as usize];
                bin.count += count;
                bin.mass += mass(count * weigher.share(logits[member], max), weight);
            }
        });
        crossing(bins, measure, goal)
    }
}
