//! The set of the history's n-grams, each held as the end of its first occurrence.
//!
//! N-grams leave in the reverse of the order in which they came, so removal needs no repair.

use super::{Slot, SlotMut, home};

#[inline(always)]
fn mix(hash: u32, token: u32) -> u32 {
    (hash.rotate_left(13) ^ token)
        .wrapping_mul(0x85EB_CA6B)
        .wrapping_add(1)
}

impl Slot<'_> {
    /// Whether the history ends with the `len` words at `start`.
    #[inline(always)]
    pub(super) fn ends_with(&self, start: u32, len: u32) -> bool {
        let Some(first) = self.header.state.len.checked_sub(len) else {
            return false;
        };
        (0..len).all(|offset| self.token(first + offset) == self.word(start + offset))
    }

    /// Whether one more token would end an n-gram.
    #[inline(always)]
    fn has_suffix(&self) -> bool {
        let size = self.header.settings.ngram_size;
        size != 0 && self.header.state.len + 1 >= size
    }

    /// The cell of the n-gram that `token` would end, and what it holds: an end, or 0.
    #[inline(always)]
    fn find_ngram(&self, token: u32) -> (u32, u32) {
        let (size, bits) = (self.header.settings.ngram_size, self.layout.ngram_bits);
        let mut cell = home(mix(self.header.state.suffix_hash, token), bits);
        loop {
            let end = self.word(self.layout.ngrams + cell);
            if end == 0
                || self.token(end - 1) == token
                    && self.ends_with(self.layout.history + end - size, size - 1)
            {
                return (cell, end);
            }
            cell = (cell + 1) & ((1 << bits) - 1);
        }
    }

    /// Whether `token` would end an n-gram that the history already has.
    #[inline(always)]
    pub(super) fn repeats_ngram(&self, token: u32) -> bool {
        self.has_suffix() && self.find_ngram(token).1 != 0
    }
}

impl SlotMut<'_> {
    /// Adds or removes the n-gram that `token` ends, while `token` is just past the history.
    #[inline(always)]
    pub(super) fn note_ngram(&mut self, token: u32, is_added: bool) {
        if !self.view().has_suffix() {
            return;
        }
        let end = self.header.state.len + 1;
        let (before, after) = if is_added { (0, end) } else { (end, 0) };
        let (cell, held) = self.view().find_ngram(token);
        if held == before {
            self.set(self.layout.ngrams + cell, after);
        }
    }

    /// Brings the suffix's hash up to date with the history's length.
    #[inline(always)]
    pub(super) fn hash_suffix(&mut self) {
        let view = self.view();
        if view.has_suffix() {
            let len = view.header.state.len;
            let suffix = len + 1 - view.header.settings.ngram_size..len;
            self.header.state.suffix_hash = suffix.fold(0, |hash, at| mix(hash, view.token(at)));
        }
    }
}
