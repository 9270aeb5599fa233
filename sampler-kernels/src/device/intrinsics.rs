//! Everything that is particular to NVPTX, grouped and named as `cuda_std` does it.
//!
//! Collectives are LLVM intrinsics, because `asm!` is not marked convergent and may be copied into
//! divergent branches. For the same reason every function that contains one is `#[inline(always)]`.

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: a trap only ends the launch.
    unsafe { core::arch::nvptx::trap() }
}

pub mod thread {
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
}

/// Every lane of the warp must make the same call.
pub mod warp {
    pub const SIZE: u32 = 32;

    unsafe extern "unadjusted" {
        #[link_name = "llvm.nvvm.shfl.sync.bfly.i32"]
        fn butterfly(members: u32, value: u32, distance: u32, clamp: u32) -> u32;
        #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
        fn indexed(members: u32, value: u32, lane: u32, clamp: u32) -> u32;
        #[link_name = "llvm.nvvm.shfl.sync.up.i32"]
        fn up(members: u32, value: u32, distance: u32, clamp: u32) -> u32;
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
}

/// The block's dynamic shared memory, addressed by byte offset. Rust's pointers would compile to
/// generic accesses, which are slower.
///
/// # Safety
///
/// For each access, `OFFSET + at` must be aligned and within the launch's shared memory, and a
/// barrier must part it from other threads' accesses unless both read or both are atomic.
pub mod shared {
    use core::arch::{asm, global_asm};

    global_asm!(".extern .shared .align 16 .b8 block_memory[];");

    #[inline(always)]
    fn address(at: u32) -> u32 {
        let start: u32;
        // SAFETY: this only takes an address.
        unsafe {
            asm!("mov.u32 {}, block_memory;", out(reg32) start, options(pure, nomem, nostack))
        };
        start + at
    }

    /// A generic pointer to a byte.
    #[inline(always)]
    pub fn pointer(offset: usize) -> *mut u8 {
        let start: *mut u8;
        // SAFETY: this only takes an address.
        unsafe {
            asm!("cvta.shared.u64 {}, block_memory;", out(reg64) start, options(pure, nomem, nostack))
        };
        start.wrapping_add(offset)
    }

    macro_rules! accesses {
        ($($load:ident $store:ident $type:ident $class:ident),*) => {$(
            #[inline(always)]
            pub unsafe fn $load<const OFFSET: u32>(at: u32) -> $type {
                let value;
                // SAFETY: the caller's promise.
                unsafe {
                    asm!(concat!("ld.shared.", stringify!($type), " {}, [{}+{}];"),
                        out($class) value, in(reg32) address(at), const OFFSET, options(readonly, nostack));
                }
                value
            }

            #[inline(always)]
            pub unsafe fn $store<const OFFSET: u32>(at: u32, value: $type) {
                // SAFETY: the caller's promise.
                unsafe {
                    asm!(concat!("st.shared.", stringify!($type), " [{}+{}], {};"),
                        in(reg32) address(at), const OFFSET, in($class) value, options(nostack));
                }
            }
        )*};
    }

    accesses!(load_u16 store_u16 u16 reg16, load_u32 store_u32 u32 reg32, load_u64 store_u64 u64 reg64);

    #[inline(always)]
    pub unsafe fn load_two_u64<const OFFSET: u32>(at: u32) -> [u64; 2] {
        let (a, b);
        // SAFETY: the caller's promise.
        unsafe {
            asm!("ld.shared.v2.u64 {{{}, {}}}, [{}+{}];",
                out(reg64) a, out(reg64) b, in(reg32) address(at), const OFFSET, options(readonly, nostack));
        }
        [a, b]
    }

    /// Returns the value from before.
    #[inline(always)]
    pub unsafe fn atomic_add<const OFFSET: u32>(at: u32, value: u32) -> u32 {
        let before;
        // SAFETY: the caller's promise.
        unsafe {
            asm!("atom.shared.add.u32 {}, [{}+{}], {};",
                out(reg32) before, in(reg32) address(at), const OFFSET, in(reg32) value, options(nostack));
        }
        before
    }
}

pub mod atomic {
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
}

pub mod global {
    use core::arch::asm;

    /// The f32 at an address if `index < end`, and otherwise -inf, without a branch.
    ///
    /// # Safety
    ///
    /// If so, it must be global memory that nothing writes during the launch.
    #[inline(always)]
    pub unsafe fn load_if_below(address: *const f32, index: u32, end: u32) -> f32 {
        let value;
        // SAFETY: the caller's promise.
        unsafe {
            asm!("{{ .reg .pred p; setp.lt.u32 p, {2}, {3};",
                "mov.f32 {0}, 0fFF800000;",
                "@p ld.global.nc.f32 {0}, [{1}]; }}",
                out(reg32) value, in(reg64) address, in(reg32) index, in(reg32) end,
                options(readonly, nostack));
        }
        value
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
}

pub mod integer {
    use core::arch::asm;

    /// The low and the high word. Shifts and casts would take two or three instructions.
    #[inline(always)]
    pub fn split(value: u64) -> (u32, u32) {
        let (low, high);
        // SAFETY: this only computes.
        unsafe {
            asm!("mov.b64 {{{}, {}}}, {};",
                out(reg32) low, out(reg32) high, in(reg64) value, options(pure, nomem, nostack))
        };
        (low, high)
    }

    #[inline(always)]
    pub fn join((low, high): (u32, u32)) -> u64 {
        let value;
        // SAFETY: this only computes.
        unsafe {
            asm!("mov.b64 {}, {{{}, {}}};",
                out(reg64) value, in(reg32) low, in(reg32) high, options(pure, nomem, nostack))
        };
        value
    }

    /// `count + 1` if `a > b`, as a predicated add.
    #[inline(always)]
    pub fn count_if_above(mut count: u32, a: u64, b: u64) -> u32 {
        // SAFETY: this only computes.
        unsafe {
            asm!("{{ .reg .pred p; setp.gt.u64 p, {1}, {2};", "@p add.u32 {0}, {0}, 1; }}",
                inout(reg32) count, in(reg64) a, in(reg64) b, options(pure, nomem, nostack));
        }
        count
    }
}

pub mod float {
    use core::arch::asm;

    use crate::device::part::each;

    /// Rounds towards zero and saturates.
    #[inline(always)]
    pub fn truncate(x: f32) -> u32 {
        let result;
        // SAFETY: this only computes.
        unsafe {
            asm!("cvt.rzi.u32.f32 {}, {};", out(reg32) result, in(reg32) x, options(pure, nomem, nostack))
        };
        result
    }

    /// The same, to 64 bits.
    #[inline(always)]
    pub fn truncate_wide(x: f32) -> u64 {
        let result;
        // SAFETY: this only computes.
        unsafe {
            asm!("cvt.rzi.u64.f32 {}, {};", out(reg64) result, in(reg32) x, options(pure, nomem, nostack))
        };
        result
    }

    /// Widens the two f16 of a word, low half first.
    #[inline(always)]
    pub fn widen_f16x2(word: u32) -> [f32; 2] {
        let (low, high);
        // SAFETY: this only computes.
        unsafe {
            asm!("{{ .reg .b16 l, h; mov.b32 {{l, h}}, {2}; cvt.f32.f16 {0}, l; cvt.f32.f16 {1}, h; }}",
                out(reg32) low, out(reg32) high, in(reg32) word, options(pure, nomem, nostack));
        }
        [low, high]
    }

    /// The largest of `least` and those `values` whose bit is set. Predicates save a select each.
    #[inline(always)]
    pub fn max_among(least: f32, values: &[f32; 16], bits: u32) -> f32 {
        let mut max = least;
        each!(|i| {
            // SAFETY: this only computes.
            unsafe {
                asm!("{{ .reg .pred p; setp.ne.b32 p, {1}, 0; @p max.f32 {0}, {0}, {2}; }}",
                    inout(reg32) max, in(reg32) bits & 1 << i, in(reg32) values[i], options(pure, nomem, nostack))
            }
        });
        max
    }

    /// `value`, or +inf if any of `tested` is NaN. One comparison serves two of them.
    #[inline(always)]
    pub fn infinity_if_nan(value: f32, tested: &[f32; 16]) -> f32 {
        let result;
        macro_rules! test {
            ($($a:literal $b:literal),*) => {
                asm!("{{ .reg .pred p; setp.nan.f32 p, {}, {};",
                    $(concat!("setp.nan.or.f32 p, {}, {}, p; // ", $a, " and ", $b),)*
                    "selp.f32 {}, 0f7F800000, {}, p; }}",
                    in(reg32) tested[0], in(reg32) tested[1], $(in(reg32) tested[$a], in(reg32) tested[$b],)*
                    out(reg32) result, in(reg32) value, options(pure, nomem, nostack))
            };
        }
        // SAFETY: this only computes.
        unsafe { test!(2 3, 4 5, 6 7, 8 9, 10 11, 12 13, 14 15) };
        result
    }
}
