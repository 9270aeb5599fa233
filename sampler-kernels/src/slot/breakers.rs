//! DRY's breakers: the runs of tokens past which no repetition reaches back.
//!
//! A vocabulary has thousands of tokens that are breakers by themselves, so those are a table of
//! bits. The longer runs are a tree that is read from a run's last token to its first. A node is a
//! count and then that many pairs of a token and a child's offset, sorted by token. An offset of 0
//! says that a run is complete.

use super::Slot;
use super::dry::AtEnd;

/// The most tokens in one breaker.
pub const MAX_BREAKER_LEN: u32 = 32;

/// Where a breaker occurs in the history. Of two, the one that counts is the greater: the one that
/// starts later, or else is longer.
#[derive(Clone, Copy)]
pub(super) struct Breaker(pub u32);

impl Breaker {
    /// It is empty, and lies before the first token.
    const ABSENT: Self = Self(0);
    const LEN_BITS: u32 = MAX_BREAKER_LEN.ilog2() + 1;

    #[inline(always)]
    fn new(start: u32, end: u32) -> Self {
        Self(start << Self::LEN_BITS | (end - start))
    }

    #[inline(always)]
    fn start(self) -> u32 {
        self.0 >> Self::LEN_BITS
    }

    #[inline(always)]
    fn end(self) -> u32 {
        self.start() + self.0 % (1 << Self::LEN_BITS)
    }
}

impl Slot<'_> {
    /// Whether a token is a breaker by itself.
    #[inline(always)]
    pub(super) fn is_breaker(&self, token: u32) -> bool {
        self.word(self.layout.dry().breakers + token / 32) >> (token % 32) & 1 != 0
    }

    /// The breaker that counts in the history up to `end`, given the one for the end before.
    #[inline(always)]
    pub(super) fn latest_breaker(&self, end: u32) -> Breaker {
        let before = if end > 1 {
            self.at_end(end - 1, AtEnd::Breaker)
        } else {
            Breaker::ABSENT.0
        };
        Breaker(before.max(self.shortest_breaker_ending_at(end).0))
    }

    /// How many tokens follow the latest breaker. One that begins before `start` does not count.
    #[inline(always)]
    pub(super) fn tokens_since_breaker(&self, start: u32) -> u32 {
        let len = self.header.state.len;
        let breaker = Breaker(self.at_end(len, AtEnd::Breaker));
        if breaker.start() >= start {
            len - breaker.end()
        } else {
            len
        }
    }

    #[inline(always)]
    fn shortest_breaker_ending_at(&self, end: u32) -> Breaker {
        if self.is_breaker(self.token(end - 1)) {
            return Breaker::new(end - 1, end);
        }
        let mut node = 0;
        for start in (0..end).rev() {
            match self.child(node, self.token(start)) {
                None => break,
                Some(0) => return Breaker::new(start, end),
                Some(child) => node = child,
            }
        }
        Breaker::ABSENT
    }

    #[inline(always)]
    fn child(&self, node: u32, token: u32) -> Option<u32> {
        let node = self.layout.dry().breaker_tree + node;
        let (mut low, mut high) = (0, self.word(node));
        while low < high {
            let middle = (low + high) / 2;
            let [label, child] = self.words(node + 1 + 2 * middle);
            if label == token {
                return Some(child);
            } else if label < token {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        None
    }
}
