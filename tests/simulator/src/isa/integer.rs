//! Integer, bit and predicate instructions.

use super::{Compute, SHARED_WINDOW};

/// One operation for each integer type, which is `T` in the expression.
macro_rules! integers {
    ($ty:expr, $($op:tt)+) => {
        typed!($ty, T in [
            "u16" => u16, "u32" => u32, "u64" => u64, "s16" => i16, "s32" => i32, "s64" => i64
        ], lanewise!($($op)+))
    };
}

macro_rules! signed {
    ($ty:expr, $($op:tt)+) => {
        typed!($ty, T in ["s16" => i16, "s32" => i32, "s64" => i64], lanewise!($($op)+))
    };
}

macro_rules! bits {
    ($ty:expr, $($op:tt)+) => {
        typed!($ty, T in ["b16" => u16, "b32" => u32, "b64" => u64], lanewise!($($op)+))
    };
}

macro_rules! words {
    ($ty:expr, $($op:tt)+) => {
        typed!($ty, T in ["b32" => u32, "b64" => u64], lanewise!($($op)+))
    };
}

/// The types whose product fits in 64 bits.
macro_rules! narrow {
    ($ty:expr, $($op:tt)+) => {
        typed!($ty, T in [
            "u16" => u16, "u32" => u32, "s16" => i16, "s32" => i32
        ], lanewise!($($op)+))
    };
}

pub fn table(name: &str, ty: &str) -> Option<Compute> {
    let any_width = super::Type::parse(ty).is_some_and(|ty| ty.bits >= 16);
    match (name, ty) {
        ("mov", "pred") => lanewise!(|a: bool| a),
        ("not", "pred") => lanewise!(|a: bool| !a),
        ("and", "pred") => lanewise!(|a: bool, b: bool| a & b),
        ("or", "pred") => lanewise!(|a: bool, b: bool| a | b),
        ("xor", "pred") => lanewise!(|a: bool, b: bool| a ^ b),

        ("mov", _) if any_width => lanewise!(|a: u64| a),
        ("selp", _) if any_width => lanewise!(|a: u64, b: u64, c: bool| if c { a } else { b }),
        ("cvta.global" | "cvta.to.global" | "cvta.const", "u64") => lanewise!(|a: u64| a),
        ("cvta.shared", "u64") => lanewise!(|a: u64| a.wrapping_add(SHARED_WINDOW)),
        ("cvta.to.shared", "u64") => lanewise!(|a: u64| a.wrapping_sub(SHARED_WINDOW)),

        ("add", _) => integers!(ty, |a: T, b: T| a.wrapping_add(b)),
        ("sub", _) => integers!(ty, |a: T, b: T| a.wrapping_sub(b)),
        ("mul.lo", _) => integers!(ty, |a: T, b: T| a.wrapping_mul(b)),
        ("mad.lo", _) => integers!(ty, |a: T, b: T, c: T| a.wrapping_mul(b).wrapping_add(c)),
        ("mul.hi", "u64") => lanewise!(|a: u64, b: u64| ((a as u128 * b as u128) >> 64) as u64),
        ("mul.hi", "s64") => lanewise!(|a: i64, b: i64| ((a as i128 * b as i128) >> 64) as i64),
        ("mul.hi", _) => narrow!(ty, |a: T, b: T| (product(a, b) >> T::BITS) as T),
        ("mul.wide", _) => narrow!(ty, |a: T, b: T| product(a, b)),
        ("mad.wide", _) => narrow!(ty, |a: T, b: T, c: i64| product(a, b).wrapping_add(c)),
        // The result of dividing by zero is unspecified.
        ("div", _) => integers!(ty, |a: T, b: T| if b == 0 { !0 } else { a.wrapping_div(b) }),
        ("rem", _) => integers!(ty, |a: T, b: T| if b == 0 { !0 } else { a.wrapping_rem(b) }),
        ("min", _) => integers!(ty, |a: T, b: T| a.min(b)),
        ("max", _) => integers!(ty, |a: T, b: T| a.max(b)),
        ("abs", _) => signed!(ty, |a: T| a.wrapping_abs()),
        ("neg", _) => signed!(ty, |a: T| a.wrapping_neg()),

        ("not", _) => bits!(ty, |a: T| !a),
        ("and", _) => bits!(ty, |a: T, b: T| a & b),
        ("or", _) => bits!(ty, |a: T, b: T| a | b),
        ("xor", _) => bits!(ty, |a: T, b: T| a ^ b),
        ("shl", _) => bits!(ty, |a: T, n: u32| a.unbounded_shl(n)),
        ("shr", "b16" | "b32" | "b64") => bits!(ty, |a: T, n: u32| a.unbounded_shr(n)),
        ("shr", _) => integers!(ty, |a: T, n: u32| a.unbounded_shr(n)),
        ("shf.l.wrap", "b32") => lanewise!(|a: u32, b: u32, n: u32| funnel(a, b, 32 - n % 32)),
        ("shf.r.wrap", "b32") => lanewise!(|a: u32, b: u32, n: u32| funnel(a, b, n % 32)),
        ("shf.l.clamp", "b32") => lanewise!(|a: u32, b: u32, n: u32| funnel(a, b, 32 - n.min(32))),
        ("shf.r.clamp", "b32") => lanewise!(|a: u32, b: u32, n: u32| funnel(a, b, n.min(32))),
        ("popc", _) => words!(ty, |a: T| a.count_ones()),
        ("clz", _) => words!(ty, |a: T| a.leading_zeros()),
        ("brev", _) => words!(ty, |a: T| a.reverse_bits()),
        ("bfind", "u32") => lanewise!(|a: u32| a.checked_ilog2().unwrap_or(!0)),
        ("bfind.shiftamt", "u32") => {
            lanewise!(|a: u32| if a == 0 { !0 } else { a.leading_zeros() })
        }
        ("prmt", "b32") => lanewise!(|a: u32, b: u32, c: u32| permute(a, b, c)),
        ("bfe", "u32" | "s32" | "u64" | "s64") => integers!(ty, |a: T, start: u8, len: u8| {
            // Shifting the field to the top and back extends it as the type demands.
            let unused = T::BITS.saturating_sub(len.into());
            let field = a.unbounded_shr(start.into()).unbounded_shl(unused);
            field.unbounded_shr(unused)
        }),
        ("bfi", _) => words!(ty, |a: T, b: T, start: u8, len: u8| {
            let field = (!T::MAX.unbounded_shl(len.into())).unbounded_shl(start.into());
            b & !field | a.unbounded_shl(start.into()) & field
        }),

        ("setp.eq", "b16" | "b32" | "b64") => bits!(ty, |a: T, b: T| a == b),
        ("setp.ne", "b16" | "b32" | "b64") => bits!(ty, |a: T, b: T| a != b),
        ("setp.eq", _) => integers!(ty, |a: T, b: T| a == b),
        ("setp.ne", _) => integers!(ty, |a: T, b: T| a != b),
        ("setp.lt", _) => integers!(ty, |a: T, b: T| a < b),
        ("setp.le", _) => integers!(ty, |a: T, b: T| a <= b),
        ("setp.gt", _) => integers!(ty, |a: T, b: T| a > b),
        ("setp.ge", _) => integers!(ty, |a: T, b: T| a >= b),
        _ => None,
    }
}

/// `add` or `sub` with a carry as third operand: the result, and the carry or borrow out.
pub fn carrying(name: &str, ty: &str) -> Option<[Compute; 2]> {
    macro_rules! both {
        ($method:ident) => {
            typed!(ty, T in ["u32" | "s32" => u32, "u64" | "s64" => u64], Some([
                lanewise!(|a: T, b: T, carry: bool| a.$method(b, carry).0)?,
                lanewise!(|a: T, b: T, carry: bool| a.$method(b, carry).1)?,
            ]))
        };
    }
    match name {
        "add" => both!(carrying_add),
        "sub" => both!(borrowing_sub),
        _ => None,
    }
}

fn product<T: Into<i64>>(a: T, b: T) -> i64 {
    a.into().wrapping_mul(b.into())
}

/// The 32 bits of `high:low` that start at bit `start`.
fn funnel(low: u32, high: u32, start: u32) -> u32 {
    ((u64::from(high) << 32 | u64::from(low)) >> start) as u32
}

/// Each nibble of `selectors` picks a byte of `high:low`, or with its top bit that byte's sign.
fn permute(low: u32, high: u32, selectors: u32) -> u32 {
    (0..4).fold(0, |result, i| {
        let selector = selectors >> (4 * i);
        let byte = funnel(low, high, 8 * (selector & 7)) & 0xff;
        let byte = if selector & 8 == 0 {
            byte
        } else {
            (byte >> 7) * 0xff
        };
        result | byte << (8 * i)
    })
}
