//! Counting a row's tokens in bins of equal width, to learn roughly where a cut lies.
//!
//! A count takes one atomic addition for each token, where [exact bins](super::radix) take four
//! and the token's mass.

use core::hint::select_unpredictable;

use super::block::{Block, THREADS};
use super::each::each;
use super::intrinsics::shared::Shared;
use super::intrinsics::thread;
use super::memory::LIST;
use super::view::{Reach, View};
use crate::mass::Weigher;
use crate::math::{fma, power_of_two, truncate};

const BINS: u32 = 8 * THREADS;
/// The bins, and one more for each lane's tokens that lie outside them.
const COUNTS: Shared<u32> = LIST.reused(0, BINS + 32);
const QUADS: Shared<[u32; 4]> = LIST.reused(0, BINS / 4 + 8);
/// From a bin's middle to its edge, with room for every rounding on the way to the bin.
const TO_EDGE: f32 = 0.51;

/// Some neighbouring bins.
pub struct Range {
    pub low: f32,
    pub high: f32,
    /// How many tokens they hold.
    pub tokens: u32,
    /// How many of them hold any.
    pub filled_bins: u32,
}

/// Bin `i` holds the tokens whose logit is nearest to `high - i * width`.
pub struct Histogram {
    high: f32,
    width: f32,
    /// The counts of bins `8 * thread` to `8 * thread + 7`. They are exact, being below 2^24.
    own: [f32; 8],
}

#[inline(always)]
fn bin_width(low: f32, high: f32) -> f32 {
    (high - low) * (1.0 / (BINS - 1) as f32)
}

impl Histogram {
    /// Whether a range of logits is neither too narrow nor too wide to divide.
    #[inline(always)]
    pub fn can_divide(low: f32, high: f32) -> bool {
        (power_of_two(-64)..power_of_two(64)).contains(&bin_width(low, high))
    }

    /// Counts the tokens in such a range. It overwrites the list.
    #[inline(always)]
    pub fn fill(block: &mut Block, view: &View, low: f32, high: f32) -> Self {
        /// Adding this rounds to an integer and leaves it in the low bits.
        const ROUNDER: f32 = power_of_two(23);
        let width = bin_width(low, high);
        let (scale, own_quad, outside) = (1.0 / width, 2 * block.thread, BINS + block.lane());
        thread::sync_threads();
        // SAFETY: the barrier ends all use of the list, and each thread clears bins of its own.
        unsafe {
            QUADS.set(own_quad, [0; 4]);
            QUADS.set(own_quad + 1, [0; 4]);
            if block.thread < 8 {
                QUADS.set(BINS / 4 + block.thread, [0; 4]);
            }
        }
        let count = #[inline(always)]
        |logit: f32| {
            let bin = fma(high - logit, scale, ROUNDER)
                .to_bits()
                .wrapping_sub(ROUNDER.to_bits());
            let is_within = (logit >= low) & (logit <= high);
            // SAFETY: `(high - low) * scale` rounds to the last bin, and the sweep's barriers stand
            // between the additions and all other use of the bins.
            unsafe { COUNTS.increment(select_unpredictable(is_within, bin, outside)) };
        };
        view.sweep(
            block,
            Reach::Wide,
            (),
            #[inline(always)]
            |_, max| max >= low,
            #[inline(always)]
            |_, part| _ = each!(|i| count(part.logits[i])),
            #[inline(always)]
            |_, key| count(key.logit()),
        );
        // SAFETY: the sweep ended with a barrier.
        let halves = unsafe { [QUADS.get(own_quad), QUADS.get(own_quad + 1)] };
        let own = each!(|i in 8| halves[i / 4][i % 4] as f32);
        Self { high, width, own }
    }

    #[inline(always)]
    fn logit_at(&self, bins: f32) -> f32 {
        fma(-bins, self.width, self.high)
    }

    /// For each goal, the bin in which the running sum of `own` reaches it, or `BINS`.
    #[inline(always)]
    fn crossings(block: &mut Block, own: [f32; 8], goals: (f32, f32)) -> (u32, u32) {
        let mut sum = 0.0;
        let sums = each!(|i in 8| {
            sum += own[i];
            sum
        });
        let (before, _) = block.prefix_sum(THREADS, sum);
        let short_of = |goal: f32| {
            let mut bins = 0;
            each!(|i in 8| bins += u32::from(sums[i] < goal - before));
            bins
        };
        block.sum((short_of(goals.0), short_of(goals.1)))
    }

    /// A logit that at least `k` of the counted tokens reach, if there are that many.
    #[inline(always)]
    pub fn floor(&self, block: &mut Block, k: u32) -> Option<f32> {
        let (bin, _) = Self::crossings(block, self.own, (k as f32, 0.0));
        (bin < BINS).then(|| self.logit_at(bin as f32 + TO_EDGE).max(f32::MIN))
    }

    /// The bins within which the counted tokens' running weight should reach `goal`.
    /// Weights are in the units of [`Weigher::group_weight`].
    #[inline(always)]
    pub fn around_weight(&self, block: &mut Block, weigher: Weigher, max: f32, goal: f32) -> Range {
        let first = (8 * block.thread) as f32;
        let weights = each!(|i in 8| {
            self.own[i] * weigher.unrounded_group_weight(self.logit_at(first + i as f32), max)
        });
        // A token's weight is off by up to about half a bin, and the sums round. But the token at
        // `high`, which is often most of the goal, is weighed exactly. This is only an estimate:
        // logits that are large beside the width round further, so callers must check the result.
        let inexact = (goal - weigher.unrounded_group_weight(self.high, max)).max(0.0);
        let error = fma(
            0.6 * self.width / weigher.temperature(),
            inexact,
            2e-5 * goal,
        );
        let (first, last) = Self::crossings(block, weights, (goal - error, goal + error));
        let (mut tokens, mut filled_bins) = (0, 0);
        each!(|i in 8| {
            let is_within = (first..=last).contains(&(8 * block.thread + i as u32));
            let count = select_unpredictable(is_within, truncate(self.own[i]), 0);
            (tokens, filled_bins) = (tokens + count, filled_bins + count.min(1));
        });
        let (tokens, filled_bins) = block.sum((tokens, filled_bins));
        Range {
            low: self.logit_at(last as f32 + TO_EDGE),
            high: self.logit_at(first as f32 - TO_EDGE),
            tokens,
            filled_bins,
        }
    }
}
