//! Exchanges within a warp. Every lane must make the same call.

/// The lanes of a warp.
pub const SIZE: u32 = 32;

unsafe extern "unadjusted" {
    #[link_name = "llvm.nvvm.shfl.sync.bfly.i32"]
    fn butterfly(members: u32, value: u32, distance: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    fn indexed(members: u32, value: u32, lane: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.up.i32"]
    fn up(members: u32, value: u32, distance: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    fn vote(members: u32, predicate: bool) -> u32;
    #[cfg(target_feature = "sm_80")]
    #[link_name = "llvm.nvvm.redux.sync.add"]
    fn reduce_add(value: u32, members: u32) -> u32;
    #[cfg(target_feature = "sm_80")]
    #[link_name = "llvm.nvvm.redux.sync.max"]
    fn reduce_max(value: i32, members: u32) -> i32;
}

/// The value of lane `own ^ distance`.
#[inline(always)]
pub fn shuffle_xor(value: u32, distance: u32) -> u32 {
    // SAFETY: the kernels branch around a shuffle only on values that the whole warp shares.
    unsafe { butterfly(u32::MAX, value, distance, SIZE - 1) }
}

/// The value of `lane`, from 0 to 3, among the four that this one belongs to.
#[inline(always)]
pub fn shuffle_in_four(value: u32, lane: u32) -> u32 {
    // SAFETY: as for `shuffle_xor`.
    unsafe { indexed(u32::MAX, value, lane, (SIZE - 4) << 8 | (SIZE - 1)) }
}

/// The value of lane `own - distance`, or its own for the first lanes.
#[inline(always)]
pub fn shuffle_up(value: u32, distance: u32) -> u32 {
    // SAFETY: as for `shuffle_xor`.
    unsafe { up(u32::MAX, value, distance, 0) }
}

/// A bit for each lane that passed `true`.
#[inline(always)]
pub fn ballot(predicate: bool) -> u32 {
    // SAFETY: as for `shuffle_xor`.
    unsafe { vote(u32::MAX, predicate) }
}

/// The sum of all lanes' values, which wraps.
#[inline(always)]
pub fn sum(value: u32) -> u32 {
    cfg_select! {
        // SAFETY: as for `shuffle_xor`.
        target_feature = "sm_80" => unsafe { reduce_add(value, u32::MAX) },
        _ => merge(value, u32::wrapping_add),
    }
}

/// The largest of all lanes' values, none of which is NaN.
#[inline(always)]
pub fn max(value: f32) -> f32 {
    cfg_select! {
        target_feature = "sm_80" => {
            // With the other bits of negative floats flipped, floats compare as signed integers.
            let flip = |bits: i32| bits ^ (bits >> 31 & i32::MAX);
            // SAFETY: as for `shuffle_xor`.
            f32::from_bits(flip(unsafe { reduce_max(flip(value.to_bits() as i32), u32::MAX) }) as u32)
        }
        _ => {
            let larger = |a, b| f32::from_bits(a).max(f32::from_bits(b)).to_bits();
            f32::from_bits(merge(value.to_bits(), larger))
        }
    }
}

#[cfg(not(target_feature = "sm_80"))]
#[inline(always)]
fn merge(value: u32, join: impl Fn(u32, u32) -> u32) -> u32 {
    let round = #[inline(always)]
    |value, distance| join(value, shuffle_xor(value, distance));
    round(round(round(round(round(value, 1), 2), 4), 8), 16)
}
