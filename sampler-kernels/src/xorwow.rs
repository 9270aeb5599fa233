//! XORWOW, the generator behind cuRAND's `curandState_t`.

use crate::philox::{halves, to_uniform};

/// An XORWOW generator with the output and the memory layout of cuRAND's.
///
/// ```
/// # use sampler_kernels::xorwow::Xorwow;
/// let mut generator = Xorwow::new(42);
/// assert_eq!(generator.next_word(), 0x11ec_e47f);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct Xorwow {
    counter: u32,
    words: [u32; 5],
    /// Where cuRAND keeps spare normal deviates.
    reserved: [u32; 6],
}

impl Xorwow {
    /// `curand_init(seed, 0, 0)`.
    #[inline(always)]
    pub fn new(seed: u64) -> Self {
        let [low, high] = halves(seed);
        let a = (low ^ 0xAAD2_6B49).wrapping_mul(1_099_087_573);
        let b = (high ^ 0xF7DC_EFDD).wrapping_mul(2_591_861_531);
        Self {
            counter: a.wrapping_add(b).wrapping_add(6_615_241),
            words: [
                a.wrapping_add(123_456_789),
                a ^ 362_436_069,
                b.wrapping_add(521_288_629),
                b ^ 88_675_123,
                a.wrapping_add(5_783_321),
            ],
            reserved: [0; 6],
        }
    }

    /// `curand`: the next word.
    #[inline(always)]
    pub fn next_word(&mut self) -> u32 {
        let [oldest, b, c, d, newest] = self.words;
        let mixed = oldest ^ oldest >> 2;
        let word = newest ^ newest << 4 ^ mixed ^ mixed << 1;
        self.words = [b, c, d, newest, word];
        self.counter = self.counter.wrapping_add(362_437);
        word.wrapping_add(self.counter)
    }

    /// `curand_uniform`: a value in (0, 1], from one word.
    #[inline(always)]
    pub fn uniform(&mut self) -> f32 {
        to_uniform(self.next_word())
    }
}
