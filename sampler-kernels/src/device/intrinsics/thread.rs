//! A thread's place in the launch, and the block's barrier.

use core::arch::nvptx;

unsafe extern "unadjusted" {
    #[link_name = "llvm.nvvm.barrier.cta.red.popc.aligned.all"]
    fn barrier_popc(barrier: u32, predicate: bool) -> u32;
}

macro_rules! registers {
    ($($name:ident = $register:ident),*) => {$(
        #[inline(always)]
        pub fn $name() -> u32 {
            // SAFETY: reading a special register has no preconditions.
            unsafe { nvptx::$register() as u32 }
        }
    )*};
}

registers!(
    thread_idx_x = _thread_idx_x,
    block_idx_x = _block_idx_x,
    block_idx_y = _block_idx_y,
    grid_dim_x = _grid_dim_x
);

/// Waits for the whole block. Every thread must make the same call.
#[inline(always)]
pub fn sync_threads() {
    // SAFETY: the kernels branch around a barrier only on values that the whole block shares.
    unsafe { nvptx::_syncthreads() }
}

/// The same, and tells every thread how many passed `true`.
#[inline(always)]
pub fn sync_threads_count(predicate: bool) -> u32 {
    // SAFETY: as for `sync_threads`.
    unsafe { barrier_popc(0, predicate) }
}

/// Keeps the loop whose body starts with this from being unrolled. Most loops here run only once or
/// twice, and fetching more code takes longer than running it.
#[inline(always)]
pub fn do_not_unroll() {
    // SAFETY: this is only a hint to `ptxas`.
    unsafe { core::arch::asm!(".pragma \"nounroll\";", options(nomem, nostack)) }
}

/// Ends this thread. The others must not go on to a barrier.
#[inline(always)]
pub fn exit() -> ! {
    // SAFETY: the kernels hold nothing that needs to be dropped.
    unsafe { core::arch::asm!("exit;", options(noreturn, nostack)) }
}
