//! Loads from device memory.

use core::arch::asm;

/// Element `INDEX` from `start`, widened to a word, if `INDEX < len`. Otherwise `absent`. There
/// is no branch, so many of these can be under way at once.
///
/// # Safety
///
/// The first `len` elements, of 2 or 4 bytes, must be global memory that nothing writes during the
/// launch.
#[inline(always)]
pub unsafe fn load_or<T, const INDEX: usize>(start: *const T, len: u32, absent: u32) -> u32 {
    let mut word = absent;
    macro_rules! load {
        ($type:literal) => {
            asm!(concat!("{{ .reg .pred p; setp.gt.u32 p, {}, {}; @p ld.global.nc.", $type, " {}, [{}+{}]; }}"),
                in(reg32) len, const INDEX, inout(reg32) word, in(reg64) start, const INDEX * size_of::<T>(),
                options(readonly, nostack))
        };
    }
    // SAFETY: the caller's promise.
    unsafe {
        if size_of::<T>() == 2 {
            load!("u16")
        } else {
            load!("u32")
        }
    };
    word
}

/// Loads 16 bytes through the read-only cache.
///
/// # Safety
///
/// They must be aligned global memory that nothing writes during the launch.
#[inline(always)]
pub unsafe fn load_128<const OFFSET: u32>(address: u64) -> [u32; 4] {
    let (a, b, c, d);
    // SAFETY: the caller's promise.
    unsafe {
        asm!("ld.global.nc.v4.u32 {{{}, {}, {}, {}}}, [{}+{}];",
            out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d, in(reg64) address, const OFFSET,
            options(readonly, nostack));
    }
    [a, b, c, d]
}

/// Loads 16 bytes, which a later part of the launch may write.
///
/// A value from a generic load might come from a thread's own memory. This one cannot, so `ptxas`
/// can tell that branches on it do not diverge.
///
/// # Safety
///
/// They must be aligned global memory that no other thread is writing.
#[inline(always)]
pub unsafe fn load_quad<T>(address: *const [T; 4]) -> [T; 4] {
    const { assert!(size_of::<T>() == 4) };
    let (a, b, c, d): (u32, u32, u32, u32);
    // SAFETY: the caller's promise, by which the words are four values of `T`.
    unsafe {
        asm!("ld.global.v4.u32 {{{}, {}, {}, {}}}, [{}];",
            out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d, in(reg64) address,
            options(pure, readonly, nostack));
        core::mem::transmute_copy(&[a, b, c, d])
    }
}

/// The same, here and now. `ptxas` would move a plain load down to its first use, where it has to
/// be waited for on its own.
///
/// # Safety
///
/// As for [`load_quad`].
#[inline(always)]
pub unsafe fn load_quad_now(address: *const [u32; 4]) -> [u32; 4] {
    let (a, b, c, d);
    // SAFETY: the caller's promise.
    unsafe {
        asm!("ld.volatile.global.v4.u32 {{{}, {}, {}, {}}}, [{}];",
            out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d, in(reg64) address,
            options(readonly, nostack));
    }
    [a, b, c, d]
}

/// Loads 8 bytes that nothing writes during the launch.
///
/// # Safety
///
/// They must be aligned global memory.
#[inline(always)]
pub unsafe fn load_64(address: u64) -> [u32; 2] {
    let (a, b);
    // SAFETY: the caller's promise.
    unsafe {
        asm!("ld.global.nc.v2.u32 {{{}, {}}}, [{}];",
            out(reg32) a, out(reg32) b, in(reg64) address, options(readonly, nostack));
    }
    [a, b]
}

/// [`load_128`] into `words` if `is_wanted`, without a branch.
///
/// # Safety
///
/// If so, as for `load_128`.
#[inline(always)]
pub unsafe fn load_128_if<const OFFSET: usize>(
    is_wanted: bool,
    address: u64,
    words: &mut [u32; 4],
) {
    let [a, b, c, d] = words;
    // SAFETY: the caller's promise.
    unsafe {
        asm!("{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p ld.global.nc.v4.u32 {{{}, {}, {}, {}}}, [{}+{}]; }}",
            in(reg32) u32::from(is_wanted), inout(reg32) *a, inout(reg32) *b, inout(reg32) *c, inout(reg32) *d,
            in(reg64) address, const OFFSET, options(readonly, nostack));
    }
}
