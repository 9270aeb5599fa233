//! Conversions and maxima for which the compiler would choose more instructions.

use core::arch::asm;

use super::integer;
use crate::device::each::each;

/// Rounds towards zero and saturates.
#[inline(always)]
pub fn truncate(x: f32) -> u32 {
    let result;
    // SAFETY: this only computes.
    unsafe {
        asm!("cvt.rzi.u32.f32 {}, {};", out(reg32) result, in(reg32) x, options(pure, nomem, nostack))
    };
    result
}

/// The same, to 64 bits.
#[inline(always)]
pub fn truncate_wide(x: f32) -> u64 {
    let result;
    // SAFETY: this only computes.
    unsafe {
        asm!("cvt.rzi.u64.f32 {}, {};", out(reg64) result, in(reg32) x, options(pure, nomem, nostack))
    };
    result
}

/// Widens the two f16 of a word, low half first.
#[inline(always)]
pub fn widen_f16x2(word: u32) -> [f32; 2] {
    let (low, high);
    // SAFETY: this only computes.
    unsafe {
        asm!("{{ .reg .b16 l, h; mov.b32 {{l, h}}, {2}; cvt.f32.f16 {0}, l; cvt.f32.f16 {1}, h; }}",
            out(reg32) low, out(reg32) high, in(reg32) word, options(pure, nomem, nostack));
    }
    [low, high]
}

/// The largest of `least` and those `values` whose bit is set. Predicates save a select each.
#[inline(always)]
pub fn max_among(least: f32, values: &[f32; 16], bits: u32) -> f32 {
    let mut max = least;
    each!(|i| {
        // SAFETY: this only computes.
        unsafe {
            asm!("{{ .reg .pred p; setp.ne.b32 p, {1}, 0; @p max.f32 {0}, {0}, {2}; }}",
                inout(reg32) max, in(reg32) bits & 1 << i, in(reg32) values[i], options(pure, nomem, nostack))
        }
    });
    max
}

/// Defines the larger of two values of a PTX type, which is NaN if either is.
macro_rules! maxima_or_nan {
    ($($name:ident = $type:literal),*) => {$(
        #[cfg(target_feature = "sm_80")]
        #[inline(always)]
        pub fn $name(a: u32, b: u32) -> u32 {
            let larger;
            // SAFETY: this only computes.
            unsafe {
                asm!(concat!("max.NaN.", $type, " {}, {}, {};"),
                    out(reg32) larger, in(reg32) a, in(reg32) b, options(pure, nomem, nostack))
            };
            larger
        }
    )*};
}

maxima_or_nan!(
    max_or_nan_f32 = "f32",
    max_or_nan_f16x2 = "f16x2",
    max_or_nan_bf16x2 = "bf16x2"
);

/// `value`, or +inf if it is NaN.
#[cfg(target_feature = "sm_80")]
#[inline(always)]
pub fn nan_to_infinity(value: f32) -> f32 {
    let result;
    // SAFETY: this only computes. An ordinary minimum passes over a NaN.
    unsafe {
        asm!("min.f32 {}, {}, 0f7F800000;", out(reg32) result, in(reg32) value, options(pure, nomem, nostack))
    };
    result
}

/// `value`, or +inf if any of `tested` is NaN. One comparison serves two of them.
#[cfg(not(target_feature = "sm_80"))]
#[inline(always)]
pub fn infinity_if_nan(value: f32, tested: &[f32; 16]) -> f32 {
    let result;
    macro_rules! test {
        ($($a:literal $b:literal),*) => {
            asm!("{{ .reg .pred p; setp.nan.f32 p, {}, {};",
                $(concat!("setp.nan.or.f32 p, {}, {}, p; // ", $a, " and ", $b),)*
                "selp.f32 {}, 0f7F800000, {}, p; }}",
                in(reg32) tested[0], in(reg32) tested[1], $(in(reg32) tested[$a], in(reg32) tested[$b],)*
                out(reg32) result, in(reg32) value, options(pure, nomem, nostack))
        };
    }
    // SAFETY: this only computes.
    unsafe { test!(2 3, 4 5, 6 7, 8 9, 10 11, 12 13, 14 15) };
    result
}

/// A word whose top bit is 1 if `value < least`, which is not -inf. A sign is ready sooner than a
/// predicate, and can be shifted into a sum or a mask with one instruction.
#[inline(always)]
pub fn sign_if_below(value: f32, least: f32) -> u32 {
    // `0.0 - least` is never -0.0, so neither is the sum.
    integer::opaque((value + (0.0 - least)).to_bits())
}

/// A bit for each value that is at least `least`, which is not -inf.
#[inline(always)]
pub fn reaching(values: &[f32; 16], least: f32) -> u32 {
    // Two chains of dependent instructions take half as long as one.
    let mut below = [0u32; 2];
    each!(|i| below[i % 2] =
        below[i % 2] << 1 | sign_if_below(values[i % 2 * 8 + 7 - i / 2], least) >> 31);
    (below[0] | below[1] << 8) ^ 0xffff
}

/// [`integer::opaque`], for an f64.
#[inline(always)]
pub fn opaque_f64(value: f64) -> f64 {
    let hidden;
    // SAFETY: this only computes.
    unsafe {
        asm!("mov.b64 {}, {};", out(reg64) hidden, in(reg64) value, options(pure, nomem, nostack))
    };
    hidden
}
