//! Atomic updates through a pointer of any kind.

use core::arch::asm;

/// Raises an f32 that is not NaN to at least `value`, which is neither NaN nor -0.0.
///
/// # Safety
///
/// `place` must be valid for writes, and other threads may only be doing the same to it.
#[inline(always)]
pub unsafe fn max_f32(place: *mut f32, value: f32) {
    // SAFETY: the caller's promise.
    unsafe {
        // Positive floats order as signed integers, and negative ones in reverse as unsigned.
        if value >= 0.0 {
            asm!("red.max.s32 [{}], {};", in(reg64) place, in(reg32) value, options(nostack));
        } else {
            asm!("red.min.u32 [{}], {};", in(reg64) place, in(reg32) value, options(nostack));
        }
    }
}

/// Lowers a word to at most `value`.
///
/// # Safety
///
/// As for [`max_f32`].
#[inline(always)]
pub unsafe fn min_u32(place: *mut u32, value: u32) {
    // SAFETY: the caller's promise.
    unsafe { asm!("red.min.u32 [{}], {};", in(reg64) place, in(reg32) value, options(nostack)) };
}
