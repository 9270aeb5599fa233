//! A step for one *rank*, which holds only a *slice* of each row. `docs/shards.md` gives the reasons.
//!
//! 1. [`offer`]: a rank lists the few tokens of its slice that could be drawn.
//! 2. [`merge`]: given all offers, every rank finds the same token, or the same few that are left.
//! 3. [`answer`]: if sums over the whole row must decide, a rank adds up its own part of them.
//! 4. [`conclude`]: given all answers, every rank finishes the draw.
//!
//! A message has a *record* for each pair. Its [`Head`] is sealed before it leaves, and checked
//! before it is believed. As with the plan, a back end supplies only passes, and on the GPU a whole
//! block runs this code together.

mod first;
mod head;
pub mod launch;
mod needs;
mod passes;
mod record;
mod second;
mod short_row;

pub use first::{merge, offer};
pub use head::{Cause, Fault, Head};
pub use needs::{Needs, Ranking};
pub use passes::{Slice, Team};
pub use record::{Draft, Gathered, Keys, List};
pub use second::{answer, conclude};

use crate::GROUP;

/// The most rungs in a ladder that is sent or weighed. A flat row of 128,256 tokens has 12 on
/// average, and more than this about once in ten million draws.
pub const MAX_RUNGS: u32 = 32;

/// The most ranks.
pub const MAX_RANKS: u32 = 1024;

/// One of the two exchanges of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// The first.
    Offers,
    /// The second.
    Answers,
}

/// A rank's slice, and what all ranks have fixed beforehand.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Setup {
    /// This rank, from 0.
    pub rank: u32,
    /// The first token of its slice.
    pub start: u32,
    /// The token after its last. Neither is past `vocab`.
    pub end: u32,
    /// How many ranks there are.
    pub ranks: u32,
    /// Tokens in a whole row.
    pub vocab: u32,
    /// Records in a message.
    pub batch: u32,
    /// An offer's room for tokens that could be drawn. At least [`MAX_RUNGS`].
    pub candidates: u32,
    /// Its room for the most likely tokens. 0 without a second exchange.
    pub logprobs: u32,
    /// 1 or 2.
    pub exchanges: u32,
}

impl Setup {
    /// Whether answers follow the offers.
    #[inline(always)]
    pub fn has_answers(&self) -> bool {
        self.exchanges == 2
    }

    /// The first group that the slice touches.
    #[inline(always)]
    pub fn first_group(&self) -> u32 {
        self.start / GROUP
    }

    /// How many groups, from the first on, cover the slice.
    #[inline(always)]
    pub fn groups(&self) -> u32 {
        self.end.div_ceil(GROUP) - self.first_group()
    }

    /// Whether the slice has this token.
    #[inline(always)]
    pub fn holds(&self, id: u32) -> bool {
        (self.start..self.end).contains(&id)
    }
}

/// The first index below `len` that does not pass, or `len`. Those that pass must come first.
#[inline(always)]
fn partition_point(len: u32, passes: impl Fn(u32) -> bool) -> u32 {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = (low + high) / 2;
        (low, high) = if passes(middle) {
            (middle + 1, high)
        } else {
            (low, middle)
        };
    }
    low
}

/// Scrambles `word` into `hash`. Another word gives another result, and so does another hash.
#[inline(always)]
pub fn mix(hash: u32, word: u32) -> u32 {
    let product = (hash ^ word).wrapping_mul(0x9E37_79B1);
    (product ^ product >> 15).wrapping_mul(0x85EB_CA77)
}
