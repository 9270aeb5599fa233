//! Probability mass as exact integers, so that sums are the same in any order.
//!
//! A token's mass is its *share*, its weight against its own group's maximum in units of 2^-25,
//! times the *group weight*, that maximum's weight against the row's in units of 2^-40. Shares can
//! be summed before the row's maximum is known.

use crate::math::{
    at_least, divide, exp2_factors, fma, ln_f64, power_of_two, truncate, truncate_wide,
};
use crate::spread::Depths;

const SHARE_BITS: u32 = 25;
const GROUP_WEIGHT_BITS: u32 = 40;

/// Weights below 2 to the minus this are held there. They round to no mass anyway.
const DEEPEST: f64 = 64.0;

/// A sum of masses. The top token has 2^65, so a row has at most 2^87.
pub type Mass = u128;

/// The mass of the top token.
pub const TOP_MASS: Mass = 1 << (SHARE_BITS + GROUP_WEIGHT_BITS);

/// The mass of tokens of one group, given the sum of their shares.
#[inline(always)]
pub fn mass(shares: u32, group_weight: u64) -> Mass {
    Mass::from(shares) * Mass::from(group_weight)
}

/// The mass of `weight` top tokens, rounded down. A negative weight has none.
#[inline(always)]
pub fn mass_of_weight(weight: f32) -> Mass {
    let scale = const { power_of_two(GROUP_WEIGHT_BITS as i32) };
    mass(1 << SHARE_BITS, truncate_wide(weight * scale))
}

/// `fraction * total`, exactly, rounded up. `fraction` is in (0, 1].
#[inline(always)]
pub fn fraction_of(total: Mass, fraction: f32) -> Mass {
    let bits = fraction.to_bits();
    let exponent = (bits >> 23).max(1);
    let mantissa = bits - ((exponent - 1) << 23);
    let product = total * Mass::from(mantissa);
    // The product has at most 111 bits, so any longer shift gives the same.
    ((product - 1) >> (150 - exponent).min(127)) + 1
}

/// A mass as a float, word by word: a plain cast would be a library call, which a GPU lacks.
#[inline(always)]
pub(crate) fn to_f64(mass: Mass) -> f64 {
    (mass >> 64) as u64 as f64 * (1u128 << 64) as f64 + mass as u64 as f64
}

/// The logarithm of a total mass, in units of the top token's.
#[inline(always)]
pub fn ln_total(total: Mass) -> f64 {
    const UNIT: f64 = 1.0 / TOP_MASS as f64;
    ln_f64(to_f64(total) * UNIT)
}

/// Forms `exp((x - max) / T)` without overflow, for every finite `x` and `T > 0`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::NoUninit))]
#[repr(C)]
pub struct Weigher {
    temperature: f32,
    /// Powers of two, applied before and after the subtraction. Both are 1 unless `T` is extreme.
    before: f32,
    after: f32,
    /// Turns a scaled difference into a power of two.
    rate: f32,
    /// The scaled difference that stands for all lower ones.
    floor: f32,
}

impl Weigher {
    /// Temperature 1.
    pub const UNIT: Self = Self::new(1.0);

    /// The share of a group's maximum.
    pub const WHOLE_SHARE: f32 = power_of_two(SHARE_BITS as i32);

    /// The true weight is at most [`rough_weight`](Self::rough_weight), and at least that divided
    /// by this. It covers the straight line's 6.2%, and the rounding of a sum over a whole row.
    pub const ROUGH_ERROR: f32 = 1.075;

    /// Prepares a finite `temperature > 0`.
    #[inline(always)]
    pub const fn new(temperature: f32) -> Self {
        let (before, after) = if temperature > power_of_two(64) {
            (0.5, power_of_two(-63))
        } else if temperature < power_of_two(-64) {
            (1.0, power_of_two(64))
        } else {
            (1.0, 1.0)
        };
        let rate = core::f64::consts::LOG2_E / (temperature as f64 * (before * after) as f64);
        Self {
            temperature,
            before,
            after,
            rate: rate as f32,
            floor: (-DEEPEST / rate) as f32,
        }
    }

    /// `T`.
    #[inline(always)]
    pub fn temperature(&self) -> f32 {
        self.temperature
    }

    /// This weigher again, if `T` needs no scaling, in a form that lets the compiler drop it.
    #[inline(always)]
    pub fn unscaled(self) -> Option<Self> {
        (self.after == 1.0).then_some(Self {
            before: 1.0,
            after: 1.0,
            ..self
        })
    }

    /// `logit - max`, times a power of two that is 1 unless `T` is extreme.
    #[inline(always)]
    pub(crate) fn scaled_gap(&self, logit: f32, max: f32) -> f32 {
        fma(logit, self.before, -(max * self.before)) * self.after
    }

    /// Undoes that scaling.
    #[inline(always)]
    pub(crate) fn unscale(&self, gap: f64) -> f64 {
        gap / f64::from(self.before * self.after)
    }

    /// The [scaled gap](Self::scaled_gap) at which a weight has been halved `depth` times.
    #[inline(always)]
    pub(crate) fn gap_at_depth(&self, depth: f64) -> f32 {
        -divide(depth, self.rate.into()) as f32
    }

    /// The weight, and the weight times its depth, in units of `2^-bits`. Each has the half that makes
    /// truncation round it.
    #[inline(always)]
    fn fixed_point(&self, logit: f32, max: f32, bits: u32) -> (f32, f32) {
        let gap = at_least(self.scaled_gap(logit, max), self.floor);
        let (near_one, scale) = exp2_factors(gap, self.rate, bits);
        let times_depth = near_one * (gap * -self.rate);
        (fma(near_one, scale, 0.5), fma(times_depth, scale, 0.5))
    }

    /// The value whose integer part is [`share`](Self::share), for converting a vector at a time.
    #[inline(always)]
    pub fn unrounded_share(&self, logit: f32, group_max: f32) -> f32 {
        self.unrounded_shares(logit, group_max).0
    }

    /// A token's share of its group. The shares of a group add up to at most 2^31.
    #[inline(always)]
    pub fn share(&self, logit: f32, group_max: f32) -> u32 {
        truncate(self.unrounded_share(logit, group_max))
    }

    /// The value whose integer part is [`group_weight`](Self::group_weight).
    #[inline(always)]
    pub fn unrounded_group_weight(&self, group_max: f32, row_max: f32) -> f32 {
        self.fixed_point(group_max, row_max, GROUP_WEIGHT_BITS).0
    }

    /// A group's weight.
    #[inline(always)]
    pub fn group_weight(&self, group_max: f32, row_max: f32) -> u64 {
        truncate_wide(self.unrounded_group_weight(group_max, row_max))
    }

    /// A token's mass.
    #[inline(always)]
    pub fn mass(&self, logit: f32, group_max: f32, row_max: f32) -> Mass {
        mass(
            self.share(logit, group_max),
            self.group_weight(group_max, row_max),
        )
    }

    /// The values whose integer parts are [`shares`](Self::shares).
    #[inline(always)]
    pub fn unrounded_shares(&self, logit: f32, group_max: f32) -> (f32, f32) {
        self.fixed_point(logit, group_max, SHARE_BITS)
    }

    /// A token's share, and that times its depth below its group's maximum. Neither is above 2^25.
    #[inline(always)]
    pub fn shares(&self, logit: f32, group_max: f32) -> (u32, u32) {
        let (share, times_depth) = self.unrounded_shares(logit, group_max);
        (truncate(share), truncate(times_depth))
    }

    /// The sums of some tokens of one group, given the sums of their [`shares`](Self::shares). A
    /// token's depth is that within its group, plus the group's own.
    #[inline(always)]
    pub fn depths(&self, shares: (u32, u32), group_max: f32, row_max: f32) -> Depths {
        let (weight, times_depth) = self.fixed_point(group_max, row_max, GROUP_WEIGHT_BITS);
        let (weight, times_depth) = (truncate_wide(weight), truncate_wide(times_depth));
        Depths {
            mass: mass(shares.0, weight),
            depth_mass: mass(shares.1, weight) + mass(shares.0, times_depth),
        }
    }

    /// About `1 / T`, without a division. It only ever steers the search.
    #[inline(always)]
    pub fn rough_reciprocal(&self) -> f64 {
        f64::from(self.rate * core::f32::consts::LN_2) * f64::from(self.before * self.after)
    }

    /// About `(logit - max) / T`. It only ever steers the search.
    #[inline(always)]
    pub fn rough_exponent(&self, logit: f32, max: f32) -> f32 {
        self.scaled_gap(logit, max) * (self.rate * core::f32::consts::LN_2)
    }

    /// A weight within [`ROUGH_ERROR`](Self::ROUGH_ERROR), for a quarter of the work: an exponent
    /// written into a float's bits joins the powers of two by straight lines.
    #[inline(always)]
    pub fn rough_weight(&self, logit: f32, max: f32) -> f32 {
        f32::from_bits(truncate(self.rough_weight_bits(logit, max)))
    }

    /// The value whose integer part is the bits of [`rough_weight`](Self::rough_weight).
    #[inline(always)]
    pub fn rough_weight_bits(&self, logit: f32, max: f32) -> f32 {
        const ONE: f32 = 1f32.to_bits() as f32;
        let gap = at_least(self.scaled_gap(logit, max), self.floor);
        fma(gap, self.rate * power_of_two(23), ONE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fractions_round_up_exactly() {
        assert_eq!(fraction_of(4 << 65, 0.5), 2 << 65);
        assert_eq!(fraction_of((4 << 65) + 1, 0.5), (2 << 65) + 1);
        assert_eq!(fraction_of(1 << 87, 1e-45), 1);
        assert_eq!(fraction_of(1 << 87, 1.0), 1 << 87);
    }

    #[test]
    fn a_weight_counts_top_tokens() {
        assert_eq!(mass_of_weight(1.0), Weigher::UNIT.mass(0.0, 0.0, 0.0));
        assert_eq!(mass_of_weight(65536.5), (1 << 81) + (1 << 64));
        assert_eq!(mass_of_weight(-0.5), 0);
    }

    #[test]
    fn weights_hold_at_every_temperature() {
        for temperature in [1e-44, 1e-30, 0.8, 1e30, f32::MAX] {
            let weigher = Weigher::new(temperature);
            let (max, logit) = (temperature, -temperature);
            let share = f64::from(weigher.share(logit, max)) / f64::from(1 << SHARE_BITS);
            assert!(
                (share - libm::exp(-2.0)).abs() < 1e-7,
                "{temperature}: {share}"
            );
            assert_eq!(weigher.mass(max, max, max), 1 << 65);
            assert_eq!(weigher.share(f32::NEG_INFINITY, max), 0);
            assert_eq!(weigher.share(f32::NEG_INFINITY, f32::NEG_INFINITY), 0);
        }
    }

    #[test]
    fn rough_weights_keep_their_bound() {
        for step in 0..40_000 {
            let logit = step as f32 * -1e-3;
            let ratio = Weigher::UNIT.rough_weight(logit, 0.0) / libm::expf(logit);
            assert!((0.9999..1.062).contains(&ratio), "{logit}: {ratio}");
        }
    }
}
