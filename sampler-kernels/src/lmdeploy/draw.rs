//! The inverse CDF, on exact integers so that any order of summing finds the same column.

use super::number::wide_power_of_two;
use crate::mass::{Mass, to_f64};
use crate::math::{ln_f64, power_of_two};
use crate::outcome::Status;

/// Entries in a row of the logprob list.
pub const LIST_PITCH: u32 = 1024;

/// How far the largest probability's 24 bits are moved up. A row of 2^31 columns stays below 2^95.
const HEADROOM: u32 = 40;

/// Every value of `curand_uniform` is a multiple of 2 to the minus this.
const UNIFORM_BITS: u32 = 33;

/// An integer that orders as probabilities do, and is greater still for an invalid one.
#[inline(always)]
pub fn magnitude(probability: f32) -> u32 {
    let bits = probability.to_bits();
    if bits << 1 == 0 { 0 } else { bits }
}

/// Turns the probabilities of one row into integers.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    /// The largest one's exponent, as it is stored.
    exponent: u32,
}

#[inline(always)]
fn exponent_of(magnitude: u32) -> u32 {
    (magnitude >> 23).max(1)
}

impl Scale {
    /// A probability's mass. It is exact down to 2^-40 of the largest, and 0 only for 0.
    #[inline(always)]
    pub fn mass(self, probability: f32) -> Mass {
        let bits = magnitude(probability);
        let exponent = exponent_of(bits);
        let mantissa = u64::from(bits - ((exponent - 1) << 23));
        let depth = self.exponent.wrapping_sub(exponent).min(63);
        (mantissa << HEADROOM >> depth)
            .max((bits != 0).into())
            .into()
    }

    /// The sum of probabilities that has this mass.
    #[inline(always)]
    fn value(self, mass: Mass) -> f64 {
        to_f64(mass) * wide_power_of_two(self.exponent as i32 - (150 + HEADROOM) as i32)
    }
}

/// The passes over a row's first `len` columns that a back end supplies. On the GPU every thread of
/// the block must make each call, and every thread gets the answer.
pub trait Passes {
    /// The greatest [`magnitude`].
    fn largest(&mut self, len: u32) -> u32;

    /// The sum of the masses.
    fn total(&mut self, len: u32, scale: Scale) -> Mass;

    /// The first column at which the running sum is above `target`. It is always below `len`.
    fn crossing(&mut self, len: u32, scale: Scale, target: Mass) -> u32;
}

/// The column that a row drew, and what is reported with it.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// Its place in the row.
    pub column: u32,
    /// How many entries the logprob list gets.
    pub listed: u32,
    total: f64,
}

/// Draws from a row's first `kept` columns, given a value of `curand_uniform`.
///
/// # Errors
///
/// `InvalidKept` unless `kept` is from 1 to `stride`. `InvalidProbability` if a probability is
/// negative, infinite or NaN, or all are 0.
#[inline(always)]
pub fn choose(
    row: &mut impl Passes,
    kept: i32,
    stride: u32,
    uniform: f32,
) -> Result<Choice, Status> {
    let len = kept as u32;
    if kept < 1 || len > stride {
        return Err(Status::InvalidKept);
    }
    let largest = row.largest(len);
    if largest == 0 || largest > magnitude(f32::MAX) {
        return Err(Status::InvalidProbability);
    }
    let scale = Scale {
        exponent: exponent_of(largest),
    };
    let total = row.total(len, scale);
    let steps = (uniform * power_of_two(UNIFORM_BITS as i32)) as u64;
    // No sum is above a uniform of 1, which so takes the last column that has any mass.
    let target = ((total * Mass::from(steps)) >> UNIFORM_BITS).min(total - 1);
    Ok(Choice {
        column: row.crossing(len, scale, target),
        listed: len.min(LIST_PITCH),
        total: scale.value(total),
    })
}

impl Choice {
    /// The column that an entry of the list reports. A column drawn from beyond it takes the last entry.
    #[inline(always)]
    pub fn listed_column(&self, entry: u32) -> u32 {
        if entry == LIST_PITCH - 1 {
            entry.max(self.column)
        } else {
            entry
        }
    }

    /// The logarithm of a probability divided by the kept total.
    #[inline(always)]
    pub fn logprob(&self, probability: f32) -> f32 {
        if probability > 0.0 {
            ln_f64(f64::from(probability) / self.total) as f32
        } else {
            f32::NEG_INFINITY
        }
    }
}
