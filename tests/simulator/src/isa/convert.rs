//! `cvt`.

// The macros below also expand to casts from a type to itself.
#![allow(clippy::unnecessary_cast)]

use super::half::Half;
use super::{Compute, Type};

macro_rules! any_integer {
    ($ty:expr, $alias:ident, $body:expr) => {
        typed!($ty, $alias in [
            "u8" => u8, "u16" => u16, "u32" => u32, "u64" => u64,
            "s8" => i8, "s16" => i16, "s32" => i32, "s64" => i64
        ], $body)
    };
}

macro_rules! any_float {
    ($ty:expr, $alias:ident, $body:expr) => {
        typed!($ty, $alias in ["f32" => f32, "f64" => f64], $body)
    };
}

/// Rounds a float to a whole number, and gives it as the same float or as an integer.
macro_rules! whole {
    ($to:expr, $from:expr, $round:ident) => {
        if $to == $from {
            any_float!($from, From, lanewise!(|a: From| a.$round()))
        } else {
            any_float!($from, From, any_integer!($to, To, lanewise!(|a: From| {
                // The cast clamps, as PTX does. They differ on NaN, once either side has 64 bits.
                if a.is_nan() && (size_of::<From>() == 8 || To::BITS == 64) {
                    (1 as To).rotate_right(1)
                } else {
                    a.$round() as To
                }
            })))
        }
    };
}

/// `conversion` is the opcode between `cvt.` and the source type, such as `rzi.s32`.
pub fn table(conversion: &str, from: &str) -> Option<Compute> {
    let (modifiers, to) = conversion.rsplit_once('.').unwrap_or(("", conversion));
    match (modifiers, to, from) {
        ("", "f32", "f16") => lanewise!(|a: Half| a.widen()),
        ("", "f64", "f16") => lanewise!(|a: Half| f64::from(a.widen())),
        ("", "f64", "f32") => lanewise!(|a: f32| f64::from(a)),
        ("rn", "f32", "f64") => lanewise!(|a: f64| a as f32),
        ("rn", "f16", _) => any_float!(from, From, lanewise!(|a: From| Half::nearest(a as f64))),
        ("rn", _, _) => any_float!(
            to,
            To,
            any_integer!(from, From, lanewise!(|a: From| a as To))
        ),
        ("rni", _, _) => whole!(to, from, round_ties_even),
        ("rzi", _, _) => whole!(to, from, trunc),
        ("rmi", _, _) => whole!(to, from, floor),
        ("rpi", _, _) => whole!(to, from, ceil),
        ("sat", "f32", "f32") => lanewise!(|a: f32| if a > 0.0 { a.min(1.0) } else { 0.0 }),
        ("sat", _, _) if Type::parse(to)?.bits <= Type::parse(from)?.bits => {
            any_integer!(
                to,
                To,
                any_integer!(
                    from,
                    From,
                    lanewise!(|a: From| {
                        (a as i128).clamp(To::MIN as i128, To::MAX as i128) as To
                    })
                )
            )
        }
        ("", _, _) => any_integer!(
            to,
            To,
            any_integer!(from, From, lanewise!(|a: From| a as To))
        ),
        _ => None,
    }
}
