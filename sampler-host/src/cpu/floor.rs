//! Floors: cuts that keep the tokens that a filter wants, and few others.
//!
//! No result depends on how tight a floor is, only the work that is left to do above it.

use fearless_simd::prelude::*;
use sampler_kernels::edit::BANNED;
use sampler_kernels::mass::Weigher;
use sampler_kernels::math::{exp, fma};
use sampler_kernels::plan::bisect;
use sampler_kernels::rank::{Key, Span};

use super::source::{GROUP, Spare, kept_by, set_bits};
use super::view::View;

/// A sample of the row has one group in this many.
const SAMPLE_STRIDE: u32 = 8;
/// For a smaller `k`, a sample has too few of the first `k` tokens to tell where they end.
const LEAST_SAMPLED_K: u32 = 512;

impl<S: Simd> View<'_, S> {
    /// A cut that keeps the first `k` tokens.
    #[inline(always)]
    pub fn floor(&self, k: u32) -> Key {
        // If nearly every group has one of the first `k` tokens, the maxima say little about them.
        let by_tokens = self.count_maxima(f32::MIN) < k + k / 2;
        let mut least = S::f32s::splat(self.simd, self.max);
        let mut spare = Spare::new();
        if by_tokens {
            for group in 0..self.source.groups() {
                if self.maxima[group] != BANNED {
                    least = self.least_finite(least, self.group(group, &mut spare));
                }
            }
        } else {
            least = self.least_finite(least, self.maxima);
        }
        let span = self.span_from(least.reduce_min());
        if by_tokens && self.count(span.low) <= k + k / 2 {
            return span.low;
        }
        bisect(
            span,
            k,
            #[inline(always)]
            |logit| {
                if by_tokens {
                    self.count(Key::last_at(logit))
                } else {
                    self.count_maxima(logit)
                }
            },
            #[inline(always)]
            |cut| {
                if by_tokens {
                    self.count(cut)
                } else {
                    self.count_groups(cut)
                }
            },
        )
    }

    #[inline(always)]
    fn least_finite(&self, mut least: S::f32s, values: &[f32]) -> S::f32s {
        for lanes in values.chunks_exact(S::f32s::LEN) {
            let vector = S::f32s::from_slice(self.simd, lanes);
            least = least.min(
                vector
                    .simd_gt(BANNED)
                    .select(vector, S::f32s::splat(self.simd, f32::MAX)),
            );
        }
        least
    }

    /// The tokens with at least this logit.
    #[inline(always)]
    fn span_from(&self, logit: f32) -> Span {
        let last_id = (self.source.groups() * GROUP - 1) as u32;
        Span::kept_by(Key::new(logit, last_id), self.max)
    }

    /// How many groups surely have a token within `cut`.
    #[inline(always)]
    fn count_groups(&self, cut: Key) -> u32 {
        let mut count = 0;
        for chunk in 0..self.maxima.len() / 64 {
            count += self
                .passing(chunk, cut, (cut.id() as usize + 1) / GROUP)
                .count_ones();
        }
        count
    }

    /// How many groups have a maximum of at least `logit`.
    #[inline(always)]
    fn count_maxima(&self, logit: f32) -> u32 {
        // A true mask is -1.
        let mut counts = S::i32s::splat(self.simd, 0);
        for maxima in self.maxima.as_chunks::<64>().0 {
            for lanes in maxima.chunks_exact(S::f32s::LEN) {
                let reaches = S::f32s::from_slice(self.simd, lanes).simd_ge(logit);
                counts -= reaches.to_vector();
            }
        }
        counts.reduce_sum().cast_unsigned()
    }

    /// A guess at a cut that keeps somewhat more than `k` tokens, where [`floor`](Self::floor) would
    /// count the whole row many times. It counts a sample instead.
    #[inline(always)]
    pub fn sampled_floor(&self, k: u32) -> Option<Key> {
        if k < LEAST_SAMPLED_K || self.count_maxima(f32::MIN) >= k + k / 2 {
            return None;
        }
        let least = self.least_finite(S::f32s::splat(self.simd, self.max), self.maxima);
        let (span, wanted) = (self.span_from(least.reduce_min()), k + k / 4);
        if self.estimate_count(span.low) < wanted {
            return None;
        }
        Some(bisect(
            span,
            wanted,
            #[inline(always)]
            |logit| self.estimate_count(Key::last_at(logit)),
            #[inline(always)]
            |cut| self.estimate_count(cut),
        ))
    }

    #[inline(always)]
    fn estimate_count(&self, cut: Key) -> u32 {
        const SAMPLE: u64 = u64::MAX / ((1 << SAMPLE_STRIDE) - 1);
        let (mut count, mut spare) = (0, Spare::new());
        for chunk in 0..self.maxima.len() / 64 {
            // The lowest ids are the likeliest in most vocabularies, so the first group is no sample.
            let sample = SAMPLE.rotate_left(SAMPLE_STRIDE / 2 + chunk as u32);
            for offset in set_bits(self.reaching(chunk, cut) & sample) {
                let group = 64 * chunk + offset;
                count += kept_by(self.simd, self.group(group, &mut spare), group, cut).count_ones();
            }
        }
        count * SAMPLE_STRIDE
    }

    /// A cut that keeps `fraction` of the mass whose sums of `shares` are given for each group,
    /// unless rounding misleads it.
    ///
    /// Behind a cut at weight `w` lies all of each group whose maximum is lower. Of any other group,
    /// it is at most all but the maximum, and at most 63 tokens of weight `w`. This looks for the
    /// highest cut at which those bounds add up to no more than `1 - fraction` of the whole.
    #[inline(always)]
    pub fn floor_by_mass(&self, shares: &[u32], weigher: Weigher, fraction: f32) -> Key {
        /// The cut is sought down to this many temperatures below the maximum.
        const DEEPEST: f32 = 32.0;
        /// They leave it within a sixteenth of a temperature.
        const ROUNDS: u32 = 9;
        /// Covers the rounding of the sums.
        const CAUTION: f32 = 0.999;

        let total = self.most_behind(shares, weigher, f32::INFINITY);
        let spare = CAUTION * (1.0 - fraction) * total;
        let (mut low, mut high) = (-DEEPEST, 0.0);
        for _ in 0..ROUNDS {
            let middle = 0.5 * (low + high);
            if self.most_behind(shares, weigher, exp(middle)) <= spare {
                low = middle;
            } else {
                high = middle;
            }
        }
        Key::last_at(fma(weigher.temperature(), low, self.max))
    }

    /// That bound on the weight behind a cut at weight `at_cut`.
    #[inline(always)]
    fn most_behind(&self, shares: &[u32], weigher: Weigher, at_cut: f32) -> f32 {
        let top = weigher.unrounded_group_weight(self.max, self.max);
        let top_share = weigher.unrounded_share(self.max, self.max);
        let (at_cut, mut sums) = (at_cut * top, [0.0; 16]);
        for (maxima, shares) in self.maxima.chunks_exact(16).zip(shares.chunks_exact(16)) {
            for ((sum, &max), &shares) in sums.iter_mut().zip(maxima).zip(shares) {
                let of_max = weigher.unrounded_group_weight(max, self.max);
                let of_group = of_max * shares as f32 * top_share.recip();
                let (others, most) = (of_group - of_max, (GROUP - 1) as f32 * at_cut);
                let others = if others < most { others } else { most };
                *sum += if of_max < at_cut { of_group } else { others };
            }
        }
        sums.iter().sum::<f32>() / top
    }
}
