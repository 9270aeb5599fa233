//! The tokens that a sequence treats specially: a list without gaps, and an index into it.
//!
//! A step visits entries, never the history, so its cost follows the distinct tokens touched.

use super::{Slot, SlotMut, home};
use crate::GROUP;

/// A reason, from the parameters, for a token to have an entry.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Rule {
    /// It has a sparse bias.
    Biased = 1,
    /// It is always banned.
    Banned = 1 << 1,
    /// It is banned until `min_tokens`.
    EndsOutput = 1 << 2,
    /// It is the last token of banned sequences.
    EndsSequence = 1 << 3,
}

/// What a sequence knows about one token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// The token.
    pub token: u32,
    /// Its occurrences within the penalty window.
    pub seen: u32,
    /// Those of them that are past the ignored part of the prompt.
    pub counted: u32,
    /// Its occurrences anywhere, kept only under an n-gram ban.
    pub occurrences: u32,
    /// Its sparse bias, or -0.0, which changes nothing.
    pub bias: f32,
    /// A set of [`Rule`]s and, from [`SEQUENCES_SHIFT`](Self::SEQUENCES_SHIFT) up, the offset of
    /// its banned sequences: each a length and that many leading ids, with a 0 after the last.
    pub rules: u32,
}

impl Entry {
    /// How many fields an entry has.
    pub const FIELDS: u32 = 6;
    /// See [`rules`](Self::rules).
    pub const SEQUENCES_SHIFT: u32 = 4;

    /// An entry that changes nothing.
    #[inline(always)]
    pub fn new(token: u32) -> Self {
        Self {
            token,
            seen: 0,
            counted: 0,
            occurrences: 0,
            bias: -0.0,
            rules: 0,
        }
    }

    #[inline(always)]
    fn has(&self, rule: Rule) -> bool {
        self.rules & rule as u32 != 0
    }
}

/// Some fields of all entries, for loops that vectorise.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "each is the field of `Entry` with that name")]
pub struct Columns<'a> {
    pub tokens: &'a [u32],
    pub seen: &'a [u32],
    pub counted: &'a [u32],
    pub occurrences: &'a [u32],
    pub rules: &'a [u32],
}

impl<'a> Slot<'a> {
    /// The entries, by field.
    #[inline(always)]
    pub fn entry_columns(&self) -> Columns<'a> {
        let column = |field| {
            let start = self.layout.entry_field(field) as usize;
            self.words
                .get(start..start + self.header.state.entries as usize)
                .unwrap_or_default()
        };
        Columns {
            tokens: column(0),
            seen: column(1),
            counted: column(2),
            occurrences: column(3),
            rules: column(5),
        }
    }

    /// The entry at a place in the list.
    #[inline(always)]
    pub fn entry(&self, place: u32) -> Entry {
        let field = |field| self.word(self.layout.entry_field(field) + place);
        Entry {
            token: field(0),
            seen: field(1),
            counted: field(2),
            occurrences: field(3),
            bias: f32::from_bits(field(4)),
            rules: field(5),
        }
    }

    #[inline(always)]
    fn token_of_entry(&self, place: u32) -> u32 {
        self.word(self.layout.entry_field(0) + place)
    }

    /// A bit for each of 32 tokens that has an entry.
    #[inline(always)]
    fn touched_word(&self, index: u32) -> u32 {
        self.word(self.layout.touched + index)
    }

    /// The same bits for one group.
    #[inline(always)]
    pub fn touched_of_group(&self, group: u32) -> u64 {
        self.group_bits(self.layout.touched, group)
    }

    /// A bit for each of 32 groups that has an entry.
    #[inline(always)]
    pub fn touched_groups_word(&self, index: u32) -> u32 {
        self.word(self.layout.touched_groups + index)
    }

    /// Whether a token has an entry.
    #[inline(always)]
    pub fn has_entry(&self, token: u32) -> bool {
        self.touched_word(token / 32) >> (token % 32) & 1 != 0
    }

    /// The entry of a token that has one.
    #[inline(always)]
    pub fn entry_of(&self, token: u32) -> Entry {
        self.entry(self.find(token).1 - 1)
    }

    /// A token's cell in the index, and what it holds: the entry's place plus 1, or 0.
    #[inline(always)]
    fn find(&self, token: u32) -> (u32, u32) {
        let mut cell = home(token, self.layout.index_bits);
        loop {
            let link = self.word(self.layout.index + cell);
            if link == 0 || self.token_of_entry(link - 1) == token {
                return (cell, link);
            }
            cell = self.wrap(cell + 1);
        }
    }

    #[inline(always)]
    fn wrap(&self, cell: u32) -> u32 {
        cell & ((1 << self.layout.index_bits) - 1)
    }

    /// Whether the entry's token may not come next.
    #[inline(always)]
    pub fn bans(&self, entry: &Entry, holds_end: bool) -> bool {
        (entry.rules | entry.occurrences) != 0
            && (entry.has(Rule::Banned)
                || holds_end && entry.has(Rule::EndsOutput)
                || entry.has(Rule::EndsSequence) && self.completes_sequence(entry)
                || entry.occurrences != 0 && self.repeats_ngram(entry.token))
    }

    #[inline(always)]
    fn completes_sequence(&self, entry: &Entry) -> bool {
        let mut cursor = self.layout.sequences + (entry.rules >> Entry::SEQUENCES_SHIFT);
        loop {
            let len = self.word(cursor);
            if len == 0 || self.ends_with(cursor + 1, len) {
                return len != 0;
            }
            cursor += 1 + len;
        }
    }
}

impl SlotMut<'_> {
    /// Changes a token's entry. It is made if absent, and removed once it has no effect.
    #[inline(always)]
    pub fn update_entry(&mut self, token: u32, change: impl FnOnce(&mut Entry)) {
        let (cell, link) = self.view().find(token);
        let mut entry = if link == 0 {
            Entry::new(token)
        } else {
            self.view().entry(link - 1)
        };
        change(&mut entry);
        let is_needed = (entry.seen | entry.occurrences | entry.rules) != 0;
        match (link != 0, is_needed) {
            (true, true) => self.write_entry(link - 1, &entry),
            (true, false) => self.remove(token, cell, link),
            (false, true) => self.append(cell, &entry),
            (false, false) => {}
        }
    }

    #[inline(always)]
    fn write_entry(&mut self, place: u32, entry: &Entry) {
        let mut set = |field, value| self.set(self.layout.entry_field(field) + place, value);
        set(0, entry.token);
        set(1, entry.seen);
        set(2, entry.counted);
        set(3, entry.occurrences);
        set(4, entry.bias.to_bits());
        set(5, entry.rules);
    }

    #[inline(always)]
    fn flip_touched(&mut self, token: u32) {
        let word = self.view().touched_word(token / 32);
        self.set(self.layout.touched + token / 32, word ^ 1 << (token % 32));

        let (view, group) = (self.view(), token / GROUP);
        let others = view.touched_groups_word(group / 32) & !(1 << (group % 32));
        let own = u32::from(view.touched_of_group(group) != 0) << (group % 32);
        self.set(self.layout.touched_groups + group / 32, others | own);
    }

    #[inline(always)]
    fn append(&mut self, cell: u32, entry: &Entry) {
        let place = self.header.state.entries;
        self.write_entry(place, entry);
        self.set(self.layout.index + cell, place + 1);
        self.flip_touched(entry.token);
        self.header.state.entries = place + 1;
    }

    #[inline(always)]
    fn remove(&mut self, token: u32, cell: u32, link: u32) {
        // The last entry fills the gap in the list.
        let last = self.view().entry(self.header.state.entries - 1);
        self.set(self.layout.index + self.view().find(last.token).0, link);
        self.write_entry(link - 1, &last);
        self.header.state.entries -= 1;
        self.flip_touched(token);

        // Later cells of the same run move back, so that no search stops short at the hole.
        let (mut hole, mut next) = (cell, cell);
        loop {
            let view = self.view();
            next = view.wrap(next + 1);
            let link = view.word(self.layout.index + next);
            if link == 0 {
                break;
            }
            let home = home(view.token_of_entry(link - 1), self.layout.index_bits);
            if view.wrap(next.wrapping_sub(home)) >= view.wrap(next.wrapping_sub(hole)) {
                self.set(self.layout.index + hole, link);
                hole = next;
            }
        }
        self.set(self.layout.index + hole, 0);
    }
}
