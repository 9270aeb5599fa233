//! The product's own generators in kernels, which make the calls of `tests/fixtures/curand.json`.

use core::arch::{asm, nvptx};

use crate::philox::Philox;
use crate::xorwow::Xorwow;

/// One thread's place in the results.
struct Words(*mut u32);

impl Words {
    /// # Safety
    ///
    /// There must be room for them.
    #[inline(always)]
    unsafe fn add(&mut self, count: u32, mut word: impl FnMut() -> u32) {
        for _ in 0..count {
            // SAFETY: the caller's promise.
            unsafe {
                *self.0 = word();
                self.0 = self.0.add(1);
            }
        }
    }
}

/// A float's bits. A plain cast would become a store that `ptxas` gets wrong: see `docs/ptx.md`.
#[inline(always)]
fn halves(value: f64) -> [u32; 2] {
    let (low, high);
    // SAFETY: it only moves bits between registers.
    unsafe {
        asm!("mov.b64 {{{}, {}}}, {};", out(reg32) low, out(reg32) high, in(reg64) value);
    }
    [low, high]
}

/// # Safety
///
/// Each thread of the only block needs a seed, a subsequence and an offset, and room for 23 words.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn philox_values(starts: *const [u64; 3], out: *mut [u32; 23]) {
    // SAFETY: the caller's promise.
    unsafe {
        let thread = nvptx::_thread_idx_x() as usize;
        let ([seed, subsequence, offset], mut out) =
            (*starts.add(thread), Words(out.add(thread).cast()));
        let fresh = Philox::new(seed, subsequence, offset);

        let mut philox = fresh;
        out.add(9, || philox.next_word());
        philox = fresh;
        out.add(5, || philox.uniform().to_bits());
        philox = fresh;
        let [a, b, c, d] = philox.next_four();
        out.add(1, || a);
        out.add(1, || b);
        out.add(1, || c);
        out.add(1, || d);
        out.add(1, || philox.next_word());
        philox = fresh;
        let [low, high] = halves(philox.uniform_f64());
        out.add(1, || low);
        out.add(1, || high);
        philox = fresh;
        philox.skip_words(1_000_003);
        out.add(1, || philox.next_word());
        philox = fresh;
        philox.skip_subsequences(17);
        out.add(1, || philox.next_word());
    }
}

/// # Safety
///
/// The same, with room for 14 words. Only the seed is read.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn xorwow_values(starts: *const [u64; 3], out: *mut [u32; 14]) {
    // SAFETY: the caller's promise.
    unsafe {
        let thread = nvptx::_thread_idx_x() as usize;
        let (fresh, mut out) = (
            Xorwow::new((*starts.add(thread))[0]),
            Words(out.add(thread).cast()),
        );

        let mut xorwow = fresh;
        out.add(9, || xorwow.next_word());
        xorwow = fresh;
        out.add(5, || xorwow.uniform().to_bits());
    }
}
