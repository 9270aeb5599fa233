//! The n-gram ban: a bit for each token that would repeat an n-gram if it came next.
//!
//! Naively, a step searches the history for its last `n - 1` tokens, the *context*, and bans the
//! token after each match. Here every context of the history has a list of the different tokens
//! that have followed it. When the history changes, the bits of the old context's followers are
//! cleared and those of the new one's are set. So the cost follows the tokens that are banned, and
//! a step reads the bits as it reads a mask. The tokens that `allowed_token_ids` leaves out have
//! their bits set for good, so that a step needs no further mask for them.
//!
//! One hash table finds a context's list, and says whether a token is in it already. A position of
//! the history takes at most one cell: for the context before it if that is new, or else for the
//! n-gram that it ends if that is new. Tokens are taken back in the reverse of the order in which
//! they came, so removal needs no repair, and the lists can lie on a stack.

use core::ops::Range;

use super::{Feature, Slot, SlotMut};
use crate::GROUP;

/// What a cell of the hash table stands for.
#[derive(Clone, Copy)]
enum Run {
    /// The `n - 1` tokens before a position.
    Context = 0,
    /// Those, and the token at the position.
    Ngram = 1,
}

impl Run {
    /// What the cell holds if the run first occurs at `position`. It is never 0, as an empty one is.
    #[inline(always)]
    fn at(self, position: u32) -> u32 {
        (position + 1) << 1 | self as u32
    }
}

/// The position that a filled cell names.
#[inline(always)]
fn position_in(held: u32) -> u32 {
    (held >> 1) - 1
}

// A list's words: its length, where it lay before it last grew, and then its tokens.
const LEN: u32 = 0;
const PREVIOUS: u32 = 1;
const TOKENS: u32 = 2;

/// The words that a list of `len` followers takes. A lone follower is read from the history.
///
/// With the shorter lists that it has outgrown, that comes to at most `4 * len`.
#[inline(always)]
fn list_words(len: u32) -> u32 {
    if len < 2 {
        0
    } else {
        (TOKENS + len).next_power_of_two()
    }
}

impl Slot<'_> {
    /// A bit for each member of a group that would repeat an n-gram, or is never allowed.
    #[inline(always)]
    pub(crate) fn repeats_of_group(&self, group: u32) -> u64 {
        self.group_bits(self.layout.repeats, group)
    }

    /// A bit for each of 32 groups that may have such a member.
    #[inline(always)]
    pub(crate) fn repeat_groups_word(&self, index: u32) -> u32 {
        self.word(self.layout.repeat_groups + index)
    }

    /// Whether the n-gram ban is on, and a whole context lies before `position`.
    #[inline(always)]
    fn has_context_before(&self, position: u32) -> bool {
        let size = self.header.settings.ngram_size;
        size != 0 && position + 1 >= size
    }

    /// The cell of the run at `position`, and what it holds: the run's first occurrence, or 0.
    #[inline(always)]
    fn find_run(&self, run: Run, position: u32) -> (u32, u32) {
        let (layout, context_len) = (self.layout, self.header.settings.ngram_size - 1);
        let (start, len) = (position - context_len, context_len + run as u32);
        let tokens = (start..start + len).map(|at| self.token(at));
        let mut cell = layout.home(tokens, layout.ngram_bits);
        loop {
            let held = self.word(layout.ngrams + cell);
            if held == 0
                || held & 1 == run as u32
                    && self.are_equal(
                        layout.history + start,
                        layout.history + position_in(held) - context_len,
                        len,
                    )
            {
                return (cell, held);
            }
            cell = (cell + 1) & ((1 << layout.ngram_bits) - 1);
        }
    }

    /// The words that hold a context's followers. The context is named as its cell names it.
    #[inline(always)]
    fn followers(&self, context: u32) -> Range<u32> {
        if context == 0 {
            return 0..0;
        }
        let first = position_in(context);
        let (start, len) = match self.word(self.layout.follower_lists + first) {
            0 => (self.layout.history + first, 1),
            list => (list + TOKENS, self.word(list + LEN)),
        };
        start..start + len
    }
}

impl SlotMut<'_> {
    /// Enters the n-gram that ends at `position`, or takes it out if it is the last one entered.
    #[inline(always)]
    pub(super) fn toggle_ngram(&mut self, position: u32) {
        let (view, layout) = (self.view(), self.layout);
        if !view.has_context_before(position) {
            return;
        }
        let (cell, context) = view.find_run(Run::Context, position);
        let own = Run::Context.at(position);
        if context == 0 || context == own {
            self.set(layout.ngrams + cell, context ^ own);
            self.set(layout.follower_lists + position, 0);
            return;
        }
        // A context's cell also stands for the n-gram of its first follower.
        let token = view.token(position);
        if token == view.token(position_in(context)) {
            return;
        }
        let (cell, ngram) = view.find_run(Run::Ngram, position);
        let own = Run::Ngram.at(position);
        if ngram == 0 {
            self.set(layout.ngrams + cell, own);
            self.add_follower(context, token);
        } else if ngram == own {
            self.set(layout.ngrams + cell, 0);
            self.remove_last_follower(context);
        }
    }

    #[inline(always)]
    fn add_follower(&mut self, context: u32, token: u32) {
        let link = self.layout.follower_lists + position_in(context);
        let (mut list, followers) = (self.view().word(link), self.view().followers(context));
        let len = followers.end - followers.start;
        if list_words(len + 1) != list_words(len) {
            // The full list stays where it is, for a roll-back to return to.
            let larger = self.layout.followers + self.header.state.follower_words;
            self.header.state.follower_words += list_words(len + 1);
            for offset in 0..len {
                let follower = self.view().word(followers.start + offset);
                self.set(larger + TOKENS + offset, follower);
            }
            self.set(larger + PREVIOUS, list);
            self.set(link, larger);
            list = larger;
        }
        self.set(list + TOKENS + len, token);
        self.set(list + LEN, len + 1);
    }

    #[inline(always)]
    fn remove_last_follower(&mut self, context: u32) {
        let link = self.layout.follower_lists + position_in(context);
        let list = self.view().word(link);
        let len = self.view().word(list + LEN);
        if list_words(len - 1) == list_words(len) {
            self.set(list + LEN, len - 1);
        } else {
            self.header.state.follower_words -= list_words(len);
            self.set(link, self.view().word(list + PREVIOUS));
        }
    }

    /// Bans the followers of the history's last tokens, in place of those banned so far. Since those
    /// were banned, the lists may have changed by one push.
    #[inline(always)]
    pub(super) fn ban_repeats(&mut self) {
        let (view, len) = (self.view(), self.header.state.len);
        if !view.has_context_before(len) {
            return;
        }
        let (_, context) = view.find_run(Run::Context, len);
        let mut followers = view.followers(context);
        if context == self.header.state.context {
            // Only the last follower can be new. N-grams of one token always come this way.
            followers.start = followers.end.saturating_sub(1);
        } else {
            self.lift_repeats();
            self.header.state.context = context;
        }
        for follower in followers {
            let token = self.view().word(follower);
            self.set_bit(self.layout.repeats, token);
            self.set_bit(self.layout.repeat_groups, token / GROUP);
        }
    }

    /// Undoes [`ban_repeats`](Self::ban_repeats).
    #[inline(always)]
    pub(super) fn lift_repeats(&mut self) {
        let context = core::mem::take(&mut self.header.state.context);
        let followers = self.view().followers(context);
        if self.header.settings.has(Feature::AllowedIds) {
            for follower in followers {
                let index = self.view().word(follower) / 32;
                let never_allowed = self.view().word(self.layout.never_allowed() + index);
                self.set(self.layout.repeats + index, never_allowed);
            }
            return;
        }
        for follower in followers {
            let token = self.view().word(follower);
            self.set(self.layout.repeats + token / 32, 0);
            self.set(self.layout.repeat_groups + token / GROUP / 32, 0);
        }
    }
}
