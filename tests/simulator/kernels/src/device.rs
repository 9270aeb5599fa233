//! The kernels.

use core::arch::{asm, global_asm, nvptx};

use crate::medley::{self, Job, Pair};

unsafe extern "C" {
    #[link_name = "llvm.nvvm.shfl.sync.bfly.i32"]
    fn butterfly(members: u32, value: u32, distance: u32, clamp: u32) -> u32;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: a trap only ends the launch.
    unsafe { nvptx::trap() }
}

global_asm!(".extern .shared .align 16 .b8 staging[];");

/// Passes each pair through shared memory, by a generic pointer, and evaluates the medley on it.
///
/// # Safety
///
/// `job` must have room for every thread, and blocks an even size and a pair of dynamic shared
/// memory for each thread.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn medley(job: Job) {
    // SAFETY: the caller's promise. The barrier parts a neighbour's write from the read.
    unsafe {
        let thread = nvptx::_thread_idx_x() as usize;
        let index = nvptx::_block_idx_x() as usize * nvptx::_block_dim_x() as usize + thread;
        let staging: *mut Pair;
        asm!("cvta.shared.u64 {}, staging;", out(reg64) staging);
        *staging.add(thread ^ 1) = *job.pairs.add(index ^ 1);
        nvptx::_syncthreads();
        *job.results.add(index) = medley::medley(*staging.add(thread), job.salt);
    }
}

/// Tests one condition on both sides of a collective, which tempts the compiler to copy the
/// collective into divergent branches (rust-lang/rust#137086).
macro_rules! tempting_kernel {
    ($name:ident, |$thread:ident| $collective:expr) => {
        /// # Safety
        ///
        /// `out` must hold a word for each thread of the only block.
        #[unsafe(no_mangle)]
        unsafe extern "ptx-kernel" fn $name(out: *mut u32) {
            // SAFETY: each thread writes its own word, and all reach the collective.
            unsafe {
                let $thread = nvptx::_thread_idx_x() as u32;
                let own = out.add($thread as usize);
                let few = $thread < 5;
                if few {
                    own.write_volatile(1);
                }
                let value: u32 = $collective;
                if few {
                    own.write_volatile(value);
                }
            }
        }
    };
}

tempting_kernel!(barrier, |thread| {
    nvptx::_syncthreads();
    thread ^ 16
});
tempting_kernel!(shuffle, |thread| butterfly(u32::MAX, thread, 16, 31));
// The control: `asm!` is not marked convergent, so LLVM does copy this one.
tempting_kernel!(barrier_in_asm, |thread| {
    asm!("bar.sync 0;");
    thread ^ 16
});
