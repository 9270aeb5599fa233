//! Reducing many vectors at once.

use fearless_simd::prelude::*;

/// Reduces as many vectors as there are lanes to one, whose lane `i` merges all lanes of vector `i`.
/// That takes one merge for each vector, where reducing them one by one would take up to four.
macro_rules! merge_lanes {
    ($simd:expr, $lanes:expr, |$index:ident| $vector:expr, |$a:ident, $b:ident| $merge:expr) => {{
        macro_rules! pair {
            ($unit:expr, $left:expr, $right:expr) => {{
                let ($a, $b) = $crate::cpu::merge::unzip($simd, $unit, $left, $right);
                $merge
            }};
        }
        macro_rules! one {
            ($at:expr) => {{
                let $index: usize = $at;
                $vector
            }};
        }
        macro_rules! four {
            ($at:expr) => {
                pair!(
                    1,
                    pair!(1, one!($at), one!($at + 1)),
                    pair!(1, one!($at + 2), one!($at + 3))
                )
            };
        }
        let mut merged = four!(0);
        if $lanes >= 8 {
            merged = pair!(4, merged, four!(4));
        }
        if $lanes == 16 {
            merged = pair!(4, merged, pair!(4, four!(8), four!(12)));
        }
        merged
    }};
}
pub(super) use merge_lanes;

/// The even and the odd lanes of `left` and `right`.
///
/// AVX2 is slow to move lanes between the halves of a vector. So there a `unit` of 1 unzips within
/// each half, and a `unit` of 4 unzips the halves, which in [`merge_lanes`] comes to the same.
#[inline(always)]
pub(super) fn unzip<S: Simd, V: SimdBase<S>>(simd: S, unit: usize, left: V, right: V) -> (V, V) {
    if V::LEN != 8 {
        return left.deinterleave(right);
    }
    let (l, r) = (left.as_slice(), right.as_slice());
    let (even, odd) = if unit == 1 {
        (
            [l[0], l[2], r[0], r[2], l[4], l[6], r[4], r[6]],
            [l[1], l[3], r[1], r[3], l[5], l[7], r[5], r[7]],
        )
    } else {
        (
            [l[0], l[1], l[2], l[3], r[0], r[1], r[2], r[3]],
            [l[4], l[5], l[6], l[7], r[4], r[5], r[6], r[7]],
        )
    };
    (V::from_slice(simd, &even), V::from_slice(simd, &odd))
}
