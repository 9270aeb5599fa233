//! Everything that is particular to NVPTX, grouped and named as `cuda_std` does it.
//!
//! Collectives are LLVM intrinsics, because `asm!` is not marked convergent and may be copied into
//! divergent branches. For the same reason every function that contains one is `#[inline(always)]`.
//!
//! The builds for compute capabilities 7.5 and 8.0 differ only where `sm_80` is tested for.

pub mod atomic;
pub mod float;
pub mod global;
pub mod integer;
pub mod shared;
pub mod thread;
pub mod warp;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: a trap only ends the launch.
    unsafe { core::arch::nvptx::trap() }
}
