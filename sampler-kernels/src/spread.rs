//! How far a row's tokens lie from its maximum and from each other.
//!
//! Entropy and variance are sums over tokens. Like [mass](crate::mass), they are added up as
//! integers, so that they are the same in any order.

use core::f64::consts::LN_2;

use crate::mass::{Mass, Weigher, ln_total, to_f64};
use crate::math::{divide, fma, power_of_two, sqrt_f64, truncate};
use crate::plan::cut_at_gap;
use crate::rank::Key;

/// The sums from which the entropy of some tokens follows.
#[derive(Clone, Copy, Debug)]
pub struct Depths {
    /// Their mass.
    pub mass: Mass,
    /// Each one's mass times its *depth*: how many halvings it is less likely than the first.
    pub depth_mass: Mass,
}

impl Depths {
    /// The expected depth.
    #[inline(always)]
    pub fn mean(&self) -> f64 {
        divide(to_f64(self.depth_mass), to_f64(self.mass))
    }

    /// The entropy, in nats.
    #[inline(always)]
    pub fn entropy(&self) -> f64 {
        ln_total(self.mass) + LN_2 * self.mean()
    }
}

/// The logit whose surprise is the entropy. Typical-p keeps the tokens nearest to it.
#[derive(Clone, Copy, Debug)]
pub struct Centre {
    /// The temperature.
    pub weigher: Weigher,
    max: f32,
    gap: f32,
}

impl Centre {
    /// The centre of a row with these sums.
    #[inline(always)]
    pub fn new(weigher: Weigher, max: f32, depths: &Depths) -> Self {
        Self {
            weigher,
            max,
            gap: weigher.gap_at_depth(depths.mean()),
        }
    }

    /// How far a logit lies above the centre. It never falls as the logit rises.
    #[inline(always)]
    pub fn offset(&self, logit: f32) -> f32 {
        self.weigher.scaled_gap(logit, self.max) - self.gap
    }

    /// A token's place among the others by its distance from the centre, with the nearest first.
    /// Tokens that are equally far share one key.
    #[inline(always)]
    pub fn key(&self, logit: f32) -> Key {
        Self::key_at(self.offset(logit).abs())
    }

    /// A cut that keeps every token within this distance, and few others below the centre.
    #[inline(always)]
    pub fn floor(&self, distance: f32) -> Key {
        // The margin covers the rounding of the offset.
        let gap = (f64::from(self.gap) - f64::from(distance)) * 1.001;
        cut_at_gap(self.max, self.weigher.unscale(gap))
    }

    /// The key of a distance.
    #[inline(always)]
    pub fn key_at(distance: f32) -> Key {
        Key((!distance.to_bits()).into())
    }

    /// The distance of a key.
    #[inline(always)]
    pub fn distance_of(key: Key) -> f32 {
        f32::from_bits(!key.0 as u32)
    }
}

/// Measures how far logits lie below the maximum, in *ticks*: whole numbers up to 2^24.
#[derive(Clone, Copy, Debug)]
pub struct Ruler {
    max: f32,
    /// Two powers of two, whose product may be no f32.
    scales: (f32, f32),
}

/// The sums from which the variance of some tokens' logits follows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticks {
    /// How many tokens there are.
    pub count: u32,
    /// The sum of their ticks.
    pub sum: u64,
    /// The sum of the squares.
    pub squares: u128,
}

impl Ruler {
    /// A ruler for logits from `least` to `max`, which is greater.
    #[inline(always)]
    pub fn new(least: f32, max: f32) -> Self {
        let range = f64::from(max) - f64::from(least);
        let exponent = 23 + 1023 - (range.to_bits() >> 52) as i32;
        let half = exponent >> 1;
        Self {
            max,
            scales: (power_of_two(half), power_of_two(exponent - half)),
        }
    }

    /// The value whose integer part is a logit's ticks, for converting a vector at a time.
    #[inline(always)]
    pub fn unrounded_ticks(&self, logit: f32) -> f32 {
        fma(logit, -self.scales.0, self.max * self.scales.0) * self.scales.1
    }

    /// A logit's ticks.
    #[inline(always)]
    pub fn ticks(&self, logit: f32) -> u32 {
        truncate(self.unrounded_ticks(logit))
    }

    /// The standard deviation of the logits whose ticks have these sums.
    #[inline(always)]
    pub fn deviation(&self, ticks: &Ticks) -> f64 {
        let (count, sum) = (u128::from(ticks.count), u128::from(ticks.sum));
        let scale = f64::from(self.scales.0) * f64::from(self.scales.1);
        divide(
            sqrt_f64(to_f64(count * ticks.squares - sum * sum)),
            f64::from(ticks.count) * scale,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_logits_deviate_by_half_their_gap_at_every_scale() {
        for (least, max) in [
            (-2.0, 0.0),
            (0.0, 1e-45),
            (f32::MIN, f32::MAX),
            (16_777_214.0, 16_777_215.0),
        ] {
            let ruler = Ruler::new(least, max);
            let far = u64::from(ruler.ticks(least));
            assert!(ruler.ticks(max) == 0 && (1 << 23..=1 << 24).contains(&far));
            let ticks = Ticks {
                count: 2,
                sum: far,
                squares: (far * far).into(),
            };
            let half_gap = (f64::from(max) - f64::from(least)) / 2.0;
            assert_eq!(ruler.deviation(&ticks), half_gap);
        }
    }
}
