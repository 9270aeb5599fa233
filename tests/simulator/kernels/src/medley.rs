//! Ordinary Rust, which the simulator must evaluate as the host does.

#[cfg(target_arch = "nvptx64")]
use core::f64::math::mul_add;

#[cfg(not(target_arch = "nvptx64"))]
fn mul_add(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}

/// The number of results.
pub const RESULTS: usize = 22;

static TABLE: [u64; 8] = [3, 1, 41, 59, 26, 535, 89, 0];

/// Two operands, aligned so that they are loaded together.
#[repr(C, align(16))]
#[derive(Clone, Copy)]
pub struct Pair(pub u64, pub u64);

/// The kernel's one parameter. Its pointers compile to generic accesses.
#[repr(C)]
pub struct Job {
    /// Shifts the fields after it, which need padding.
    pub salt: u8,
    /// A pair for each thread.
    pub pairs: *const Pair,
    /// [`RESULTS`] words for each thread.
    pub results: *mut [u64; RESULTS],
}

/// Wide, narrow and floating-point arithmetic, a table, a switch and a loop.
#[inline(always)]
pub fn medley(Pair(a, b): Pair, salt: u8) -> [u64; RESULTS] {
    let fold = |wide: u128| (wide >> 64) as u64 ^ (wide as u64).rotate_left(17);
    // Hosts and cards differ in a NaN's payload.
    let bits = |x: f64| if x.is_nan() { 1 } else { x.to_bits() };
    let (wide, other) = (
        u128::from(a) << 64 | u128::from(b),
        u128::from(b) * u128::from(!a),
    );
    let (x, y) = (f64::from_bits(a), f64::from_bits(b));
    let (small, count) = (a as u32, b as u32);
    let single = f32::from_bits(small);
    let switched = match b % 7 {
        0 => a / (b | 1),
        1 => a % (b | 1),
        2 => (a as i64 >> (b % 64)) as u64,
        3 => small.swap_bytes().into(),
        4 => (a as i16).wrapping_abs() as u64,
        5 => a.saturating_sub(b),
        _ => (0..b % 13).fold(a, |hash, i| (hash ^ i).wrapping_mul(b)),
    };
    [
        fold(wide.wrapping_add(other)),
        fold(wide.wrapping_sub(other)),
        fold(wide.wrapping_mul(other)),
        fold(wide << (count % 128)),
        fold(wide >> (count % 128)),
        fold((i128::from(a as i64) * i128::from(b as i64)) as u128),
        u64::from(wide < other) + u64::from(other.leading_zeros()) * 2,
        bits(x + y) ^ bits(x * y).rotate_left(1) ^ bits(x / y).rotate_left(2),
        bits(mul_add(x, y, -(x * y))),
        bits(a as f64 - f64::from(count as i32)) ^ bits(f64::from(b as f32)).rotate_left(1),
        bits(f64::from(x as f32 / single)),
        x as u64 ^ (y as i32 as u64).rotate_left(7),
        single as i64 as u64 ^ u64::from(single as u32) << 9,
        u64::from(x < y) | u64::from(x.partial_cmp(&y).is_none()) << 1,
        u64::from(small.rotate_left(count)) << 32 | u64::from(small.reverse_bits()),
        u64::from(a.count_ones() | b.trailing_zeros() << 8 | small.leading_zeros() << 16),
        a.rotate_right(count).swap_bytes(),
        u64::from(small >> 7 & 0x1ff) + ((count >> 8) as i8) as u64 / 2,
        (a as i32).min(b as i32) as u64 ^ a.max(b),
        u64::from((a as u8).wrapping_mul(salt)) | u64::from((b as u16) / 10) << 8,
        TABLE[count as usize % TABLE.len()],
        switched,
    ]
}
