//! The values that the filter and the draw write.

use core::f64::consts::{LN_2, LOG2_E};

use crate::launch::Dtype;
use crate::math::power_of_two;

/// `2^exponent`, for the exponent of a normal f64.
#[inline(always)]
pub(super) fn wide_power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// `e^logprob` for `logprob <= 0`.
///
/// Unlike [`exp`](crate::math::exp) it is monotone, so a row in rank order is also sorted by value:
/// every term of the series is positive, and cutting it short keeps it below the next power of two.
#[inline(always)]
pub fn probability(logprob: f32) -> f32 {
    /// 2 to the minus this rounds to 0 as an f32.
    const DEPTH: i32 = 160;
    let height = (f64::from(logprob) * LOG2_E + f64::from(DEPTH)).max(0.0);
    let whole = height as i32;
    let rest = (height - f64::from(whole)) * LN_2;
    let term = |sum: f64, order: f64| 1.0 + sum * (rest * (1.0 / order));
    let three_terms = |sum, last: f64| term(term(term(sum, last), last - 1.0), last - 2.0);
    let series = three_terms(
        three_terms(three_terms(three_terms(1.0, 12.0), 9.0), 6.0),
        3.0,
    );
    (series * wide_power_of_two(whole - DEPTH)) as f32
}

/// `bits >> count`, rounded to the nearest, with ties to even.
#[inline(always)]
fn shorten(bits: u32, count: u32) -> u32 {
    (bits + (1 << (count - 1)) - 1 + (bits >> count & 1)) >> count
}

/// The bits of the `dtype` nearest to `value`, which is not NaN.
#[inline(always)]
pub fn narrow(value: f32, dtype: Dtype) -> u32 {
    const F16_INFINITY: u32 = 0x7c00;
    let (size, sign) = (value.abs(), value.to_bits() >> 31 << 15);
    match dtype {
        Dtype::F32 => value.to_bits(),
        Dtype::Bf16 => shorten(value.to_bits(), 16),
        // Floats above a half are as far apart as subnormal f16, so the addition rounds as needed.
        Dtype::F16 if size < power_of_two(-14) => {
            sign | ((size + 0.5).to_bits() - 0.5f32.to_bits())
        }
        Dtype::F16 => sign | shorten(size.to_bits() - ((127 - 15) << 23), 13).min(F16_INFINITY),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probabilities_are_accurate_down_to_zero() {
        for step in 0..120_000 {
            let logprob = step as f32 * -1e-3;
            let exact = libm::exp(logprob.into()) as f32;
            let gap = probability(logprob).to_bits().abs_diff(exact.to_bits());
            assert!(gap <= 1, "{logprob}");
        }
        assert_eq!((probability(0.0), probability(f32::MIN)), (1.0, 0.0));
    }

    #[test]
    fn probabilities_are_monotone_across_each_power_of_two() {
        for power in 0..150 {
            let mut logprob = (-f64::from(power) * LN_2 * (1.0 - 1e-5)) as f32;
            for _ in 0..400 {
                assert!(probability(logprob.next_down()) <= probability(logprob));
                logprob = logprob.next_down();
            }
        }
    }
}
