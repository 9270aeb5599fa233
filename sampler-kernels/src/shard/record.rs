//! Where each value lies in a record, which is a run of 32-bit words.

use core::cell::Cell;

use super::{MAX_RUNGS, Ranking, Round, Setup, Team};
use crate::mass::Mass;
use crate::rank::Key;

/// The words of the [`Head`](super::Head), with which both kinds of record start.
pub(super) mod head {
    pub const CHECKSUM: u32 = 0;
    pub const PLACE: u32 = 1;
    pub const SERIAL: u32 = 2;
    pub const SETUP: u32 = 3;
    pub const START: u32 = 4;
    pub const END: u32 = 5;
    pub const STATUS: u32 = 6;
    pub const PARAMS: u32 = 7;
    pub const POSITION: u32 = 8;
    pub const FAULT: u32 = 9;
    pub const WORDS: u32 = 10;
}

// An offer goes on with the lengths of its two lists, three maxima for each ranking, the lists'
// keys, and with a second exchange the candidates' raw logits.
const LENGTHS: u32 = head::WORDS;
const MAXIMA: u32 = LENGTHS + 2;
const KEYS: u32 = MAXIMA + 6;

/// An answer goes on with a sum for each ranking and for each rung: three words of mass, and a count.
const SUMS: u32 = 2 + MAX_RUNGS;

/// One of an offer's two lists. Both hold keys in ascending order, so the best is last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum List {
    /// The tokens that could be drawn.
    Candidates,
    /// The most likely tokens, for logprobs.
    Top,
}

/// Which of a slice's maxima.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(super) enum Max {
    Slice,
    /// Other slices may hold the rest of this group, and of the last.
    FirstGroup,
    LastGroup,
}

impl Max {
    #[inline(always)]
    pub fn word(self, ranking: Ranking) -> u32 {
        MAXIMA + 3 * ranking as u32 + self as u32
    }
}

impl List {
    #[inline(always)]
    pub(super) fn len_word(self) -> u32 {
        LENGTHS + self as u32
    }
}

/// The first word of a sum in an answer.
#[derive(Clone, Copy)]
pub(super) struct Sum(u32);

impl Sum {
    /// Over the whole slice, or all of it that min-p keeps.
    #[inline(always)]
    pub fn total(ranking: Ranking) -> Self {
        Self(head::WORDS + 4 * ranking as u32)
    }

    /// Over the tokens ahead of a rung.
    #[inline(always)]
    pub fn ahead_of(rung: u32) -> Self {
        Self(head::WORDS + 4 * (2 + rung))
    }
}

impl Setup {
    /// Words in one record.
    #[inline(always)]
    pub fn record_words(&self, round: Round) -> u32 {
        match round {
            Round::Offers if self.has_answers() => self.raw_logit_word(self.candidates),
            Round::Offers => self.raw_logit_word(0),
            Round::Answers => head::WORDS + 4 * SUMS,
        }
    }

    /// Words in one rank's message.
    #[inline(always)]
    pub fn message_words(&self, round: Round) -> usize {
        self.batch as usize * self.record_words(round) as usize
    }

    /// Words in the longer of the two kinds of message.
    pub fn most_message_words(&self) -> usize {
        self.message_words(Round::Offers)
            .max(self.message_words(Round::Answers))
    }

    #[inline(always)]
    pub(super) fn room(&self, list: List) -> u32 {
        match list {
            List::Candidates => self.candidates,
            List::Top => self.logprobs,
        }
    }

    #[inline(always)]
    pub(super) fn key_word(&self, list: List, place: u32) -> u32 {
        KEYS + 2 * (list as u32 * self.candidates + place)
    }

    #[inline(always)]
    pub(super) fn raw_logit_word(&self, candidate: u32) -> u32 {
        self.key_word(List::Top, self.logprobs) + candidate
    }
}

#[inline(always)]
fn key_from(low: u32, high: u32) -> Key {
    Key(u64::from(high) << 32 | u64::from(low))
}

/// A record that this rank writes. A team's threads share it, and no two write one word.
#[derive(Clone, Copy)]
pub struct Draft<'a>(pub &'a [Cell<u32>]);

impl Draft<'_> {
    /// Makes every word 0, so that a message tells nothing of earlier steps. It waits for the team.
    #[inline(always)]
    pub fn clear(self, team: &impl Team) {
        team.share(self.0.len() as u32, |word| self.set(word, 0));
        team.sync();
    }

    #[inline(always)]
    pub(super) fn get(self, word: u32) -> u32 {
        self.0[word as usize].get()
    }

    #[inline(always)]
    pub(super) fn set(self, word: u32, value: u32) {
        self.0[word as usize].set(value);
    }

    #[inline(always)]
    pub(super) fn key(self, word: u32) -> Key {
        key_from(self.get(word), self.get(word + 1))
    }

    #[inline(always)]
    pub(super) fn set_key(self, word: u32, key: Key) {
        self.set(word, key.0 as u32);
        self.set(word + 1, (key.0 >> 32) as u32);
    }

    #[inline(always)]
    pub(super) fn set_mass(self, Sum(word): Sum, mass: Mass) {
        self.set(word, mass as u32);
        self.set(word + 1, (mass >> 32) as u32);
        self.set(word + 2, (mass >> 64) as u32);
    }

    #[inline(always)]
    pub(super) fn set_count(self, Sum(word): Sum, count: u32) {
        self.set(word + 3, count);
    }
}

/// Every rank's record for one pair.
#[derive(Clone, Copy)]
pub struct Gathered<'a> {
    pub(super) setup: &'a Setup,
    pub(super) round: Round,
    /// From the first rank's record on.
    words: &'a [u32],
}

impl<'a> Gathered<'a> {
    /// `messages` is all ranks' messages, one after another.
    #[inline(always)]
    pub fn new(setup: &'a Setup, round: Round, messages: &'a [u32], pair: u32) -> Self {
        let start = pair as usize * setup.record_words(round) as usize;
        Self {
            setup,
            round,
            words: &messages[start..],
        }
    }

    /// How many ranks there are.
    #[inline(always)]
    pub fn ranks(&self) -> u32 {
        self.setup.ranks
    }

    #[inline(always)]
    pub(super) fn record(&self, rank: u32) -> &'a [u32] {
        let start = rank as usize * self.setup.message_words(self.round);
        &self.words[start..][..self.setup.record_words(self.round) as usize]
    }

    #[inline(always)]
    pub(super) fn get(&self, rank: u32, word: u32) -> u32 {
        self.words[rank as usize * self.setup.message_words(self.round) + word as usize]
    }

    #[inline(always)]
    pub(super) fn max(&self, rank: u32, which: Max, ranking: Ranking) -> f32 {
        f32::from_bits(self.get(rank, which.word(ranking)))
    }

    /// One list of a rank's offer.
    #[inline(always)]
    pub fn keys(&self, rank: u32, list: List) -> Keys<'a> {
        let (start, len) = (
            self.setup.key_word(list, 0),
            self.get(rank, list.len_word()),
        );
        Keys(&self.record(rank)[start as usize..][..2 * len as usize])
    }

    /// The mass and the count of all ranks' answers together.
    #[inline(always)]
    pub(super) fn sum(&self, Sum(word): Sum) -> (Mass, u32) {
        /// No true mass has more bits, and with these no product overflows.
        const HIGH_BITS: u32 = (1 << 24) - 1;
        let (mut mass, mut count) = (0, 0u32);
        for rank in 0..self.ranks() {
            let word = |offset| self.get(rank, word + offset);
            mass +=
                Mass::from(word(2) & HIGH_BITS) << 64 | Mass::from(key_from(word(0), word(1)).0);
            count = count.wrapping_add(word(3));
        }
        (mass, count)
    }
}

/// The keys of a list, in ascending order.
#[derive(Clone, Copy)]
pub struct Keys<'a>(&'a [u32]);

impl Keys<'_> {
    /// How many there are.
    #[inline(always)]
    pub fn count(self) -> u32 {
        self.0.len() as u32 / 2
    }

    /// The one at a place.
    #[inline(always)]
    pub fn at(self, place: u32) -> Key {
        key_from(self.0[2 * place as usize], self.0[2 * place as usize + 1])
    }

    /// How many `cut` does not keep.
    #[inline(always)]
    pub fn behind(self, cut: Key) -> u32 {
        super::partition_point(self.count(), |place| self.at(place) < cut)
    }
}
