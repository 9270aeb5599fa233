//! Values as 32-bit words, which is how they pass from thread to thread.

use super::each::each;
use super::intrinsics::integer;
use crate::mass::Mass;
use crate::race::Runner;
use crate::rank::Key;

/// A value that can pass between threads.
pub trait Words: Copy {
    /// Replaces each 32-bit word, given its index.
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self;
}

impl Words for u32 {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        change(0, self)
    }
}

impl Words for f32 {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        Self::from_bits(change(0, self.to_bits()))
    }
}

impl<A: Words, B: Words> Words for (A, B) {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        (
            self.0.map(change),
            self.1.map(
                #[inline(always)]
                move |at, word| change(size_of::<A>() as u32 / 4 + at, word),
            ),
        )
    }
}

impl Words for [u32; 4] {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        each!(|i in 4| change(i as u32, self[i]))
    }
}

impl Words for u64 {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        integer::join(integer::split(self).map(change))
    }
}

impl Words for Key {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        Self(self.0.map(change))
    }
}

/// A mass fits three words.
impl Words for Mass {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        let (low, high) = (self as u64, (self >> 64) as u32).map(change);
        Mass::from(high) << 64 | Mass::from(low)
    }
}

impl Words for Runner {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        let (key, (high, low)) = (self.key, (self.high.to_bits(), self.low.to_bits())).map(change);
        Self {
            key,
            high: f64::from_bits(high),
            low: f64::from_bits(low),
        }
    }
}
