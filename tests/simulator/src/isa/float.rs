//! Floating-point instructions.
//!
//! Arithmetic without `.rn` is left out on purpose: `ptxas` may fuse it, so it has no one result.
//! The same goes for `.approx` and `.full`.

use super::Compute;
use super::half::Half;

macro_rules! floats {
    ($ty:expr, $($op:tt)+) => {
        typed!($ty, T in ["f32" => f32, "f64" => f64], lanewise!($($op)+))
    };
}

pub fn table(name: &str, ty: &str) -> Option<Compute> {
    match (name, ty) {
        ("add.rn", "f16x2") => lanewise!(|a: u32, b: u32| pairwise([a, b], |[a, b]| a + b)),
        ("fma.rn", "f16x2") => {
            lanewise!(|a: u32, b: u32, c: u32| pairwise([a, b, c], |[a, b, c]| a * b + c))
        }

        ("max.NaN", "f32") => {
            lanewise!(|a: u32, b: u32| max_or_nan([a, b], f32::from_bits, 0x7fff_ffff))
        }
        ("max.NaN", "f16x2") => {
            lanewise!(|a: u32, b: u32| max_of_halves([a, b], |half| Half(half as u16).widen()))
        }
        ("max.NaN", "bf16x2") => {
            lanewise!(|a: u32, b: u32| max_of_halves([a, b], |half| f32::from_bits(half << 16)))
        }

        ("add.rn", _) => floats!(ty, |a: T, b: T| a + b),
        ("sub.rn", _) => floats!(ty, |a: T, b: T| a - b),
        ("mul.rn", _) => floats!(ty, |a: T, b: T| a * b),
        ("div.rn", _) => floats!(ty, |a: T, b: T| a / b),
        ("rcp.rn", _) => floats!(ty, |a: T| 1.0 / a),
        ("sqrt.rn", _) => floats!(ty, |a: T| a.sqrt()),
        ("fma.rn", _) => floats!(ty, |a: T, b: T, c: T| a.mul_add(b, c)),
        ("neg", _) => floats!(ty, |a: T| -a),
        ("abs", _) => floats!(ty, |a: T| a.abs()),
        // The first operand gives the sign.
        ("copysign", _) => floats!(ty, |a: T, b: T| b.copysign(a)),
        // A NaN is ignored, and -0.0 is below 0.0.
        ("min", _) => floats!(ty, |a: T, b: T| {
            let first = b.is_nan() | (a < b) | (a == b) & a.is_sign_negative();
            if first { a } else { b }
        }),
        ("max", _) => floats!(ty, |a: T, b: T| {
            let first = b.is_nan() | (a > b) | (a == b) & a.is_sign_positive();
            if first { a } else { b }
        }),

        ("setp.eq", _) => floats!(ty, |a: T, b: T| a == b),
        ("setp.ne", _) => floats!(ty, |a: T, b: T| (a != b) & !a.is_nan() & !b.is_nan()),
        ("setp.lt", _) => floats!(ty, |a: T, b: T| a < b),
        ("setp.le", _) => floats!(ty, |a: T, b: T| a <= b),
        ("setp.gt", _) => floats!(ty, |a: T, b: T| a > b),
        ("setp.ge", _) => floats!(ty, |a: T, b: T| a >= b),
        ("setp.equ", _) => floats!(ty, |a: T, b: T| (a == b) | a.is_nan() | b.is_nan()),
        ("setp.neu", _) => floats!(ty, |a: T, b: T| a != b),
        ("setp.ltu", _) => floats!(ty, |a: T, b: T| (a < b) | a.is_nan() | b.is_nan()),
        ("setp.leu", _) => floats!(ty, |a: T, b: T| (a <= b) | a.is_nan() | b.is_nan()),
        ("setp.gtu", _) => floats!(ty, |a: T, b: T| (a > b) | a.is_nan() | b.is_nan()),
        ("setp.geu", _) => floats!(ty, |a: T, b: T| (a >= b) | a.is_nan() | b.is_nan()),
        ("setp.num", _) => floats!(ty, |a: T, b: T| !a.is_nan() & !b.is_nan()),
        ("setp.nan", _) => floats!(ty, |a: T, b: T| a.is_nan() | b.is_nan()),
        _ => None,
    }
}

/// Applies `op` to both halves. An f64 is wide enough that rounding twice changes no result.
fn pairwise<const N: usize>(operands: [u32; N], op: fn([f64; N]) -> f64) -> u32 {
    let half = |shift: u32| {
        let widened = operands.map(|pair| Half((pair >> shift) as u16).widen().into());
        u32::from(Half::nearest(op(widened)).0) << shift
    };
    half(0) | half(16)
}

/// The bits of the larger value, where -0.0 is below 0.0, or `nan` if either is NaN.
fn max_or_nan([a, b]: [u32; 2], value: fn(u32) -> f32, nan: u32) -> u32 {
    if value(a).is_nan() || value(b).is_nan() {
        nan
    } else if value(a).total_cmp(&value(b)).is_gt() {
        a
    } else {
        b
    }
}

fn max_of_halves(pairs: [u32; 2], value: fn(u32) -> f32) -> u32 {
    let half =
        |shift: u32| max_or_nan(pairs.map(|pair| pair >> shift & 0xffff), value, 0x7fff) << shift;
    half(0) | half(16)
}
