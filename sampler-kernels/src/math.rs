//! Exponentials and logarithms with the same bits on every machine.
//!
//! The f32 functions have no branches, so that loops over them vectorise. The coefficients are
//! minimax fits for relative error. They are part of the definition of a draw and never change.

use core::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// A polynomial by Horner's rule, highest coefficient first. A loop would leave the coefficients
/// in a GPU's local memory.
macro_rules! horner {
    ($step:ident, $x:expr; $first:expr $(, $next:expr)*) => {{
        let sum = $first;
        $(let sum = $step(sum, $x, $next);)*
        sum
    }};
}

/// `a * b + c`, rounded once.
#[inline(always)]
pub fn fma(a: f32, b: f32, c: f32) -> f32 {
    cfg_select! {
        target_arch = "nvptx64" => core::f32::math::mul_add(a, b, c),
        feature = "std" => a.mul_add(b, c),
        _ => libm::fmaf(a, b, c),
    }
}

/// The larger value, or `floor` if `x` is NaN, in one instruction on every target.
#[inline(always)]
pub fn at_least(x: f32, floor: f32) -> f32 {
    if cfg!(any(target_arch = "nvptx64", target_arch = "aarch64")) {
        x.max(floor)
    } else if x > floor {
        x
    } else {
        floor
    }
}

/// `x as u32`. On a GPU this is one instruction, where the cast would spell out its saturation.
#[inline(always)]
pub fn truncate(x: f32) -> u32 {
    cfg_select! {
        target_arch = "nvptx64" => crate::device::intrinsics::float::truncate(x),
        _ => x as u32,
    }
}

/// `x as u64`, likewise.
#[inline(always)]
pub fn truncate_wide(x: f32) -> u64 {
    cfg_select! {
        target_arch = "nvptx64" => crate::device::intrinsics::float::truncate_wide(x),
        _ => x as u64,
    }
}

/// `a / b`, for `b > 0`. A GPU would take a long detour to divide 0, which is a common value here.
#[inline(always)]
pub fn divide(a: f64, b: f64) -> f64 {
    cfg_select! {
        target_arch = "nvptx64" => {
            use core::hint::select_unpredictable as select;
            let safe = crate::device::intrinsics::float::opaque_f64(select(a == 0.0, 1.0, a));
            select(a == 0.0, a, safe / b)
        }
        _ => a / b,
    }
}

/// The same value. On a GPU, the compiler cannot relate what is derived from it to other values.
#[inline(always)]
pub(crate) fn opaque(value: u32) -> u32 {
    cfg_select! {
        target_arch = "nvptx64" => crate::device::intrinsics::integer::opaque(value),
        _ => value,
    }
}

/// A condition on which a whole warp agrees. A vote proves that to `ptxas`, which would otherwise
/// spend one of its few marks for reconvergence on each nested branch.
#[inline(always)]
pub(crate) fn uniform(condition: bool) -> bool {
    cfg_select! {
        target_arch = "nvptx64" => crate::device::intrinsics::warp::ballot(condition) != 0,
        _ => condition,
    }
}

/// Keeps a GPU to one copy of the loop that calls this.
#[inline(always)]
pub(crate) fn do_not_unroll() {
    #[cfg(target_arch = "nvptx64")]
    crate::device::intrinsics::thread::do_not_unroll();
}

/// `2^exponent`, for the exponent of a normal f32.
pub const fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

/// `2^(a * b + shift)` as two factors: one near 1, and a power of two, which must be normal.
#[inline(always)]
pub(crate) fn exp2_factors(a: f32, b: f32, shift: u32) -> (f32, f32) {
    // Adding 1.5 * 2^23 rounds to an integer and leaves it, biased, in the low bits.
    let rounder = ((3 << 22) + 127 + shift) as f32;
    let rounded = fma(a, b, rounder);
    let fraction = fma(a, b, rounder - rounded);
    #[expect(clippy::approx_constant, reason = "a fitted coefficient, not ln 2")]
    let sum = horner!(fma, fraction;
        0.001_326_472_7, 0.009_671_513, 0.055_507_336, 0.240_222_42, 0.693_147, 1.0
    );
    (sum, f32::from_bits(rounded.to_bits() << 23))
}

/// `e^x` for `x <= 0`. Arguments below -87 give what -87 gives.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let (near_one, scale) = exp2_factors(at_least(x, -87.0), LOG2_E, 0);
    near_one * scale
}

/// Splits a positive normal `x` into `(f, n)` with `x = (1 + f) * 2^n` and `1 + f` within √2 of 1.
#[inline(always)]
fn reduce(x: f32) -> (f32, f32) {
    let exponent = (x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32) >> 23;
    let mantissa = f32::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32));
    (mantissa - 1.0, exponent as f32)
}

/// `ln((1 + f) * 2^n)`, for the range of [`reduce`].
#[inline(always)]
fn ln_reduced((f, n): (f32, f32)) -> f32 {
    let sum = horner!(fma, f;
        0.087_348_446, -0.143_075_27, 0.149_179_76, -0.165_705_07,
        0.199_620_72, -0.250_017_55, 0.333_339_5, -0.499_999_9
    );
    fma(n, LN_2, fma(f * f, sum, f))
}

/// `ln(x)` for a positive normal `x`.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    ln_reduced(reduce(x))
}

/// `-ln(1 - u)`, given both `u` and `1 - u`, so that it is accurate at both ends of (0, 1).
#[inline(always)]
pub fn neg_ln_complement(u: f32, complement: f32) -> f32 {
    let far = reduce(complement);
    -ln_reduced(if u < 0.25 { (-u, 0.0) } else { far })
}

/// `ln(x)` for a positive normal `x`, from ten terms of the series of `2 * atanh`.
#[inline(always)]
pub fn ln_f64(x: f64) -> f64 {
    use core::f64::consts::{FRAC_1_SQRT_2, LN_2};
    let exponent = (x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i64) >> 52;
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub((exponent << 52) as u64));
    let ratio = divide(mantissa - 1.0, mantissa + 1.0);
    let add_term = |sum: f64, square: f64, odd: f64| sum * square + 2.0 / odd;
    let sum = horner!(add_term, ratio * ratio; 2.0 / 19.0, 17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0);
    f64::from(exponent as i32) * LN_2 + sum * ratio
}

/// The square root of 0 or of a positive normal `x`, by five steps of Heron's method.
#[inline(always)]
pub fn sqrt_f64(x: f64) -> f64 {
    // Halving the bits halves the exponent, which is right to within 7%.
    let (mut root, mut steps) = (f64::from_bits((x.to_bits() + 1f64.to_bits()) / 2), 0);
    while steps < opaque(5) {
        do_not_unroll();
        (root, steps) = (0.5 * (root + divide(x, root)), steps + 1);
    }
    if x == 0.0 { 0.0 } else { root }
}
