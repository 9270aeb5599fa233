//! The Exp(1) value of every token, defined in two levels so that few need to be made.
//!
//! The least of 64 Exp(1) values is Exp(1) / 64 and sits at a uniform position, and the others
//! exceed it by fresh Exp(1) values. So each group draws that least value and a *leader*, who has
//! it, and every other member adds a value of its own.
//!
//! All words come from `Philox::new(seed, sequence << 32 | step, stream << 34 | index)`. The
//! stream is `4 * purpose + substream`:
//!
//! | substream | index | word |
//! |---|---|---|
//! | 0 | `group` | the high half of the group's 64 bits |
//! | 1 | `4 * group` | the low half |
//! | 1 | `4 * group + 1` | the leader, in its low 6 bits |
//! | 2 | `id` | the member's own value |
//!
//! The accept test of speculation and XTC's coin take words 0 (high) and 1 (low) of substream 0.

use crate::GROUP;
use crate::math::{fma, ln, neg_ln_complement, power_of_two};
use crate::philox::{self, halves, to_uniform, word_of};

/// What noise is for. Each purpose is independent of the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Purpose {
    /// An ordinary token.
    Draw = 0,
    /// The test of a draft token.
    Accept = 1,
    /// The token that replaces a rejected one.
    Redraw = 2,
    /// The token after a wholly accepted draft.
    Bonus = 3,
    /// Whether XTC acts.
    Coin = 4,
}

/// The noise of one step of one sequence, for one purpose.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    key: [u32; 2],
    sequence: u32,
    step: u32,
    purpose: Purpose,
}

impl Noise {
    /// Addresses the noise. Nothing is computed yet.
    #[inline(always)]
    pub fn new(seed: u64, sequence: u32, step: u32, purpose: Purpose) -> Self {
        Self {
            key: halves(seed),
            sequence,
            step,
            purpose,
        }
    }

    #[inline(always)]
    fn counter(&self, substream: u32, block: u32) -> [u32; 4] {
        [
            block,
            4 * self.purpose as u32 + substream,
            self.step,
            self.sequence,
        ]
    }

    /// The high words of groups `4 * quad` to `4 * quad + 3`.
    #[inline(always)]
    pub fn high_words(&self, quad: u32) -> [u32; 4] {
        philox::block(self.key, self.counter(0, quad))
    }

    /// True with this probability, from 0 to 1.
    #[inline(always)]
    pub fn passes(&self, probability: f32) -> bool {
        let [high, low, ..] = self.high_words(0);
        (u64::from(high) << 32 | u64::from(low)) < (probability * (1u128 << 64) as f32) as u64
    }

    /// The words that decide a token's value.
    #[inline(always)]
    pub fn words(&self, id: u32) -> Words {
        let group = id / GROUP;
        let counters = [
            self.counter(0, group / 4),
            self.counter(1, group),
            self.counter(2, id / 4),
        ];
        let [highs, [low, leader, ..], owns] = three_blocks(self.key, counters);
        Words {
            high: word_of(highs, group),
            low,
            is_leader: leader % GROUP == id % GROUP,
            own: word_of(owns, id),
        }
    }

    /// `ln(E)` of a token.
    #[inline(always)]
    pub fn ln_exponential(&self, id: u32) -> f32 {
        self.words(id).ln_exponential()
    }
}

/// The [blocks](philox::block) at three counters. Apart, they vectorise over tokens.
#[cfg(not(target_arch = "nvptx64"))]
#[inline(always)]
fn three_blocks(key: [u32; 2], [a, b, c]: [[u32; 4]; 3]) -> [[u32; 4]; 3] {
    [
        philox::block(key, a),
        philox::block(key, b),
        philox::block(key, c),
    ]
}

/// The [blocks](philox::block) at three counters. A GPU makes them once for a token, and would take
/// longer to fetch all the rounds than to loop over two.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
fn three_blocks(mut key: [u32; 2], [mut a, mut b, mut c]: [[u32; 4]; 3]) -> [[u32; 4]; 3] {
    use crate::device::intrinsics::{integer, thread};
    use crate::philox::{ROUNDS, next_key, round};
    let rounds = integer::opaque(ROUNDS);
    for _ in 0..rounds / 2 {
        thread::do_not_unroll();
        for _ in 0..2 {
            (a, b, c, key) = (round(key, a), round(key, b), round(key, c), next_key(key));
        }
    }
    [a, b, c]
}

/// The random bits behind one token's value.
#[derive(Clone, Copy, Debug)]
pub struct Words {
    /// The high half of the group's 64 bits.
    pub high: u32,
    /// The low half.
    pub low: u32,
    /// Whether the token has the group's least value.
    pub is_leader: bool,
    /// The token's own word.
    pub own: u32,
}

impl Words {
    /// `ln(E)`, which is finite for all words.
    #[inline(always)]
    pub fn ln_exponential(self) -> f32 {
        let wide = |high: u32, low: u32| (high as f32 + to_uniform(low)) * power_of_two(-32);
        let least = neg_ln_complement(wide(self.high, self.low), wide(!self.high, !self.low));
        let excess = neg_ln_complement(to_uniform(self.own), to_uniform(!self.own));
        ln(fma(
            least,
            1.0 / GROUP as f32,
            if self.is_leader { 0.0 } else { excess },
        ))
    }
}

/// A byte that bounds `-ln(E)` for a whole group, made from its high word alone.
#[derive(Clone, Copy, Debug)]
pub struct Luck(pub u8);

impl Luck {
    /// Quarter-octaves that lie below code 0. It leaves room for the least possible `E`, 2^-71.
    const OFFSET: i32 = 372;

    /// Uses `E >= high / 2^38`, and that a float's leading bits never exceed its logarithm.
    #[inline(always)]
    pub fn of(high_word: u32) -> Self {
        let quarter_octaves = ((high_word >> 1) as i32 as f32).to_bits() >> 21;
        Self((quarter_octaves as i32 - Self::OFFSET).clamp(0, 255) as u8)
    }

    /// The luck of four groups, the first in the lowest byte.
    #[inline(always)]
    pub fn of_quad([a, b, c, d]: [u32; 4]) -> u32 {
        let byte = |word| u32::from(Self::of(word).0);
        byte(a) | byte(b) << 8 | byte(c) << 16 | byte(d) << 24
    }

    /// At least `-ln(E)` of every member, up to rounding.
    #[inline(always)]
    pub fn bound(self) -> f32 {
        use core::f32::consts::LN_2;
        const AT_ZERO: f32 = (38 + 126 - Luck::OFFSET / 4) as f32 * LN_2;
        fma(f32::from(self.0), -LN_2 / 4.0, AT_ZERO)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::philox::Philox;

    #[test]
    fn extreme_words_give_finite_noise_within_the_bound() {
        let edges = (0..32).flat_map(|bit| [1 << bit, (1 << bit) - 1, !(1 << bit), 5 << bit]);
        for high in edges.chain([u32::MAX]) {
            for (word, is_leader) in [(0, true), (0, false), (!0, true), (!0, false)] {
                let value = Words {
                    high,
                    low: word,
                    is_leader,
                    own: word,
                }
                .ln_exponential();
                assert!(value.is_finite());
                assert!(-value <= Luck::of(high).bound() + 1e-5, "{high:#x}");
            }
        }
    }

    #[test]
    fn words_sit_where_the_table_says() {
        let word = |substream: u64, index| {
            Philox::new(7, 3 << 32 | 9, (8 + substream) << 34 | index).next_word()
        };
        let noise = Noise::new(7, 3, 9, Purpose::Redraw);
        let leader = 5 * GROUP + word(1, 21) % GROUP;
        let words = noise.words(leader);
        assert_eq!((words.high, words.low), (word(0, 5), word(1, 20)));
        assert_eq!(words.own, word(2, leader.into()));
        assert!(words.is_leader && !noise.words(leader ^ 1).is_leader);
    }
}
