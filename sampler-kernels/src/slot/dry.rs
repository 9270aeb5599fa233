//! DRY: an entry for each token that would continue a run that has occurred before.
//!
//! Naively, a step compares the history's end with every earlier place in the window. But a run
//! counts only if it has `allowed` tokens, so the last `allowed` tokens, the *context*, must lie
//! there too. Each position links to the latest one before it that ends the same context. When the
//! history changes, a walk along those links visits the *matches* and nothing else, and gives the
//! token after each an entry. A step then treats those entries as it treats any others.
//!
//! A hash table holds the latest end of each context. Tokens are taken back in the reverse of the
//! order in which they came, so removal needs no repair.

use super::{Rule, Slot, SlotMut};
use crate::NONE;

/// Only this many of the latest matches count. That bounds a step, whatever the history.
pub const MAX_DRY_MATCHES: u32 = 1024;
/// The largest power of its base that a penalty can have.
pub const MAX_DRY_EXPONENT: u32 = 1024;

/// DRY's parameters, as they lie at [`DryLayout::rules`](super::DryLayout::rules). After them comes
/// a negative f32 for each exponent, from 0 on: what is added to the logit.
#[derive(Clone, Copy, Debug)]
pub struct DryRules {
    /// The shortest run that counts.
    pub allowed: u32,
    /// The length from which a run's penalty grows no more.
    pub longest: u32,
    /// How many of the latest tokens are searched.
    pub window: u32,
}

impl DryRules {
    /// The words that they take.
    pub const WORDS: u32 = 3;

    /// Those words.
    pub fn to_words(self) -> [u32; Self::WORDS as usize] {
        [self.allowed, self.longest, self.window]
    }
}

/// What is kept for each *end*: a length of the history, from 1 on.
#[derive(Clone, Copy)]
pub(super) enum AtEnd {
    /// The latest end before it with the same context, or 0.
    Earlier,
    /// The latest [`Breaker`](super::breakers::Breaker) up to there.
    Breaker,
    /// The length of the match that ends there. It is written and read within one walk.
    Length,
}

impl AtEnd {
    pub(super) const WORDS: u32 = 3;
}

impl Slot<'_> {
    /// What DRY adds to the logit of a token whose penalty has this exponent.
    #[inline(always)]
    pub(crate) fn dry_bias(&self, exponent: u32) -> f32 {
        f32::from_bits(self.word(self.layout.dry().rules + DryRules::WORDS + exponent))
    }

    #[inline(always)]
    fn dry_rules(&self) -> DryRules {
        let [allowed, longest, window] = self.words(self.layout.dry().rules);
        DryRules {
            allowed,
            longest,
            window,
        }
    }

    #[inline(always)]
    pub(super) fn place_at(&self, end: u32, what: AtEnd) -> u32 {
        self.layout.dry().ends + (end - 1) * AtEnd::WORDS + what as u32
    }

    #[inline(always)]
    pub(super) fn at_end(&self, end: u32, what: AtEnd) -> u32 {
        self.word(self.place_at(end, what))
    }

    /// The cell of the `len` tokens before `end`, and what it holds: their latest end, or 0.
    #[inline(always)]
    fn find_context(&self, end: u32, len: u32) -> (u32, u32) {
        let layout = self.layout;
        let mut cell = layout.home((end - len..end).map(|at| self.token(at)), layout.ngram_bits);
        loop {
            let latest = self.word(layout.dry().contexts + cell);
            if latest == 0 || self.common_length(latest, end, 0, len) == len {
                return (layout.dry().contexts + cell, latest);
            }
            cell = (cell + 1) & ((1 << layout.ngram_bits) - 1);
        }
    }

    /// How many tokens before the two ends agree: at least `known`, and counted up to `most`.
    #[inline(always)]
    fn common_length(&self, first: u32, second: u32, known: u32, most: u32) -> u32 {
        let mut length = known;
        while length < most {
            // Four at a time, so that a GPU thread waits for memory once for all of them.
            let agrees = |offset: u32| {
                let back = (length + offset).min(most);
                self.token(first - back) == self.token(second - back)
            };
            let agreeing = u32::from(agrees(1))
                | u32::from(agrees(2)) << 1
                | u32::from(agrees(3)) << 2
                | u32::from(agrees(4)) << 3;
            length += agreeing.trailing_ones();
            if agreeing != 0b1111 {
                break;
            }
        }
        length.min(most)
    }
}

impl SlotMut<'_> {
    /// Enters the history up to `end`, where all before its last token has been entered.
    #[inline(always)]
    pub(super) fn enter_for_dry(&mut self, end: u32) {
        let (allowed, breaker) = (
            self.view().dry_rules().allowed,
            self.view().latest_breaker(end),
        );
        let mut earlier = 0;
        if end >= allowed {
            let (cell, latest) = self.view().find_context(end, allowed);
            self.set(cell, end);
            earlier = latest;
        }
        self.set(self.view().place_at(end, AtEnd::Earlier), earlier);
        self.set(self.view().place_at(end, AtEnd::Breaker), breaker.0);
    }

    /// Undoes the last [`enter_for_dry`](Self::enter_for_dry).
    #[inline(always)]
    pub(super) fn leave_for_dry(&mut self, end: u32) {
        let (view, allowed) = (self.view(), self.view().dry_rules().allowed);
        if end >= allowed {
            let (cell, _) = view.find_context(end, allowed);
            self.set(cell, view.at_end(end, AtEnd::Earlier));
        }
    }

    /// Penalises the tokens that follow the history's matches, in place of those penalised so far.
    #[inline(always)]
    pub(super) fn penalise_repeats(&mut self) {
        self.lift_penalties();
        let (view, len) = (self.view(), self.header.state.len);
        if len == 0 {
            return;
        }
        let (rules, mut end) = (view.dry_rules(), view.at_end(len, AtEnd::Earlier));
        let start = len.saturating_sub(rules.window);
        let limit = view.tokens_since_breaker(start).min(rules.longest);
        if limit < rules.allowed {
            return;
        }

        // The match that reaches furthest back so far. Within it the history is a copy of its own
        // end, so later matches there need not be compared again. This is the Z algorithm.
        let (mut copy_start, mut copy_end) = (len, len);
        let mut previous = (NONE, 0);
        for _ in 0..MAX_DRY_MATCHES {
            if end < start + rules.allowed.max(1) {
                return;
            }
            let view = self.view();
            let known = if end > copy_start + rules.allowed {
                let original = view.at_end(end + (len - copy_end), AtEnd::Length);
                original.min(end - copy_start)
            } else {
                rules.allowed
            };
            let (token, earlier) = (view.token(end), view.at_end(end, AtEnd::Earlier));
            let length = view.common_length(end, len, known, limit.min(end - start));
            self.set(view.place_at(end, AtEnd::Length), length);
            if end - length < copy_start {
                (copy_start, copy_end) = (end - length, end);
            }
            // In a text that loops, match after match names one token.
            if (token != previous.0) | (length > previous.1) {
                self.penalise(token, length - rules.allowed);
                previous = (token, length);
            }
            end = earlier;
        }
    }

    #[inline(always)]
    fn penalise(&mut self, token: u32, exponent: u32) {
        if self.view().is_breaker(token) {
            return;
        }
        let mut is_new = false;
        self.update_entry(token, |entry| {
            is_new = !entry.has(Rule::ContinuesRun);
            entry.rules |= Rule::ContinuesRun as u32;
            entry.dry_exponent = entry.dry_exponent.max(exponent);
        });
        if is_new {
            let count = self.header.state.dry_tokens;
            self.set(self.layout.dry().tokens + count, token);
            self.header.state.dry_tokens = count + 1;
        }
    }

    #[inline(always)]
    fn lift_penalties(&mut self) {
        for index in (0..core::mem::take(&mut self.header.state.dry_tokens)).rev() {
            self.update_entry(
                self.view().word(self.layout.dry().tokens + index),
                |entry| {
                    entry.rules &= !(Rule::ContinuesRun as u32);
                    entry.dry_exponent = 0;
                },
            );
        }
    }
}
