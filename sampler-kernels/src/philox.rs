//! Philox4x32-10, addressed as cuRAND's `curandStatePhilox4_32_10_t` is.

use core::hint::select_unpredictable;

const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// The low and the high word. Formed apart, they stay in 32-bit registers and lanes.
#[inline(always)]
fn product(a: u32, b: u32) -> [u32; 2] {
    [
        a.wrapping_mul(b),
        ((u64::from(a) * u64::from(b)) >> 32) as u32,
    ]
}

pub(crate) const ROUNDS: u32 = 10;

#[inline(always)]
pub(crate) fn round([k0, k1]: [u32; 2], [c0, c1, c2, c3]: [u32; 4]) -> [u32; 4] {
    let [a_low, a_high] = product(MULTIPLIERS[0], c0);
    let [b_low, b_high] = product(MULTIPLIERS[1], c2);
    [b_high ^ c1 ^ k0, b_low, a_high ^ c3 ^ k1, a_low]
}

#[inline(always)]
pub(crate) fn next_key([k0, k1]: [u32; 2]) -> [u32; 2] {
    [k0.wrapping_add(KEY_STEPS[0]), k1.wrapping_add(KEY_STEPS[1])]
}

/// The four words that `key` gives at `counter`, least significant word first in both.
#[inline(always)]
pub fn block(mut key: [u32; 2], mut counter: [u32; 4]) -> [u32; 4] {
    for _ in 0..ROUNDS {
        (counter, key) = (round(key, counter), next_key(key));
    }
    counter
}

/// Word `index % 4` of a block. Indexing the array would put it in a GPU's local memory.
#[inline(always)]
pub(crate) fn word_of([a, b, c, d]: [u32; 4], index: u32) -> u32 {
    let (even, odd) = select_unpredictable(index & 2 == 0, (a, b), (c, d));
    select_unpredictable(index & 1 == 0, even, odd)
}

/// The low and the high half.
#[inline(always)]
pub(crate) fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// The value in (0, 1] that `curand_uniform` makes of a word.
#[inline(always)]
pub fn to_uniform(word: u32) -> f32 {
    const STEP: f32 = 1.0 / (1u64 << 32) as f32;
    word as f32 * STEP + STEP / 2.0
}

/// A Philox4x32-10 generator with the output and the memory layout of cuRAND's.
///
/// ```
/// # use sampler_kernels::philox::Philox;
/// let mut generator = Philox::new(42, 0, 0);
/// assert_eq!(generator.next_word(), 0x9cea_f053);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(16))]
pub struct Philox {
    counter: [u32; 4],
    output: [u32; 4],
    key: [u32; 2],
    position: u32,
    /// Where cuRAND keeps spare normal deviates.
    reserved: [u32; 5],
}

impl Philox {
    /// `curand_init`: starts `offset` words into one of the seed's 2^64 subsequences.
    #[inline(always)]
    pub fn new(seed: u64, subsequence: u64, offset: u64) -> Self {
        let [low, high] = halves(subsequence);
        let mut generator = Self {
            counter: [0, 0, low, high],
            output: [0; 4],
            key: halves(seed),
            position: 0,
            reserved: [0; 5],
        };
        generator.skip_words(offset);
        generator
    }

    /// `curand`: the next word.
    #[inline(always)]
    pub fn next_word(&mut self) -> u32 {
        let word = word_of(self.output, self.position);
        self.position = self.position.wrapping_add(1) % 4;
        if self.position == 0 {
            self.advance(1, 0);
        }
        word
    }

    /// `curand4`: the next four words.
    #[inline(always)]
    pub fn next_four(&mut self) -> [u32; 4] {
        let before = self.output;
        self.advance(1, 0);
        let word = |ahead: u32| {
            let index = self.position % 4 + ahead;
            word_of(if index < 4 { before } else { self.output }, index)
        };
        [word(0), word(1), word(2), word(3)]
    }

    /// `curand_uniform`: a value in (0, 1], from one word.
    #[inline(always)]
    pub fn uniform(&mut self) -> f32 {
        to_uniform(self.next_word())
    }

    /// `curand_uniform_double`: a value in (0, 1], also from one word.
    #[inline(always)]
    pub fn uniform_f64(&mut self) -> f64 {
        (f64::from(self.next_word()) + 1.0) / (1u64 << 32) as f64
    }

    /// `skipahead`: passes over `words` words.
    #[inline(always)]
    pub fn skip_words(&mut self, words: u64) {
        let position = self.position % 4 + (words % 4) as u32;
        self.position = position % 4;
        self.advance(words / 4 + u64::from(position / 4), 0);
    }

    /// `skipahead_sequence`: moves to the same place, `subsequences` subsequences on.
    #[inline(always)]
    pub fn skip_subsequences(&mut self, subsequences: u64) {
        self.advance(0, subsequences);
    }

    #[inline(always)]
    fn advance(&mut self, blocks: u64, subsequences: u64) {
        let join = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let [c0, c1, c2, c3] = self.counter;
        let (low, carry) = join(c0, c1).overflowing_add(blocks);
        let high = join(c2, c3).wrapping_add(subsequences);
        let ([c0, c1], [c2, c3]) = (halves(low), halves(high.wrapping_add(carry.into())));
        self.counter = [c0, c1, c2, c3];
        self.output = block(self.key, self.counter);
    }
}

#[cfg(feature = "rand")]
mod rand {
    use super::Philox;
    use core::convert::Infallible;

    impl rand_core::TryRng for Philox {
        type Error = Infallible;

        fn try_next_u32(&mut self) -> Result<u32, Infallible> {
            Ok(self.next_word())
        }

        fn try_next_u64(&mut self) -> Result<u64, Infallible> {
            rand_core::utils::next_u64_via_u32(self)
        }

        fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
            rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u32())
        }
    }

    /// The seed is cuRAND's, little-endian, at subsequence 0 and offset 0.
    impl rand_core::SeedableRng for Philox {
        type Seed = [u8; 8];

        fn from_seed(seed: [u8; 8]) -> Self {
            Self::seed_from_u64(u64::from_le_bytes(seed))
        }

        fn seed_from_u64(seed: u64) -> Self {
            Self::new(seed, 0, 0)
        }
    }
}
