//! The tokens that a sequence treats specially: a list without gaps, and an index into it.
//!
//! A step visits entries, never the history, so its cost follows the distinct tokens touched.

use super::{Slot, SlotMut};
use crate::GROUP;

/// A reason for a token to have an entry, other than its counts.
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
    /// It would continue an earlier run, so DRY penalises it. Only this rule comes and goes.
    ContinuesRun = 1 << 4,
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
    /// Its sparse bias, or -0.0, which changes nothing.
    pub bias: f32,
    /// A set of [`Rule`]s and, from [`SEQUENCES_SHIFT`](Self::SEQUENCES_SHIFT) up, the offset of
    /// its banned sequences: each a length and that many leading ids, with a 0 after the last.
    pub rules: u32,
    /// Under [`Rule::ContinuesRun`], by how much the run is longer than DRY allows.
    pub dry_exponent: u32,
}

impl Entry {
    /// See [`rules`](Self::rules).
    pub const SEQUENCES_SHIFT: u32 = 5;

    /// An entry that changes nothing.
    #[inline(always)]
    pub fn new(token: u32) -> Self {
        Self {
            token,
            seen: 0,
            counted: 0,
            bias: -0.0,
            rules: 0,
            dry_exponent: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn has(&self, rule: Rule) -> bool {
        self.rules & rule as u32 != 0
    }
}

/// A field of [`Entry`]. A slot holds one array for each, with a word for every entry.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each is the field of `Entry` with that name")]
pub enum Column {
    Token,
    Seen,
    Counted,
    Bias,
    Rules,
    DryExponent,
}

impl Column {
    /// All of them, in the order in which they lie.
    pub const ALL: [Self; 6] = [
        Self::Token,
        Self::Seen,
        Self::Counted,
        Self::Bias,
        Self::Rules,
        Self::DryExponent,
    ];
}

impl Entry {
    /// Puts an entry together from its word of each column.
    #[inline(always)]
    pub fn from_columns(word: impl Fn(Column) -> u32) -> Self {
        Self {
            token: word(Column::Token),
            seen: word(Column::Seen),
            counted: word(Column::Counted),
            bias: f32::from_bits(word(Column::Bias)),
            rules: word(Column::Rules),
            dry_exponent: word(Column::DryExponent),
        }
    }

    #[inline(always)]
    fn to_columns(self, mut set: impl FnMut(Column, u32)) {
        let Self {
            token,
            seen,
            counted,
            bias,
            rules,
            dry_exponent,
        } = self;
        set(Column::Token, token);
        set(Column::Seen, seen);
        set(Column::Counted, counted);
        set(Column::Bias, bias.to_bits());
        set(Column::Rules, rules);
        set(Column::DryExponent, dry_exponent);
    }
}

impl<'a> Slot<'a> {
    /// One field of all entries, for loops that vectorise.
    #[inline(always)]
    pub fn column(&self, column: Column) -> &'a [u32] {
        &self.words[self.layout.column(column) as usize..][..self.header.state.entries as usize]
    }

    /// The entry at a place in the list.
    #[inline(always)]
    pub fn entry(&self, place: u32) -> Entry {
        Entry::from_columns(
            #[inline(always)]
            |column| self.word(self.layout.column(column) + place),
        )
    }

    #[inline(always)]
    fn token_of_entry(&self, place: u32) -> u32 {
        self.word(self.layout.column(Column::Token) + place)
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
        let mut cell = self.home(token);
        loop {
            let link = self.word(self.layout.index + cell);
            if link == 0 || self.token_of_entry(link - 1) == token {
                return (cell, link);
            }
            cell = self.wrap(cell + 1);
        }
    }

    #[inline(always)]
    fn home(&self, token: u32) -> u32 {
        self.layout.home([token], self.layout.index_bits)
    }

    #[inline(always)]
    fn wrap(&self, cell: u32) -> u32 {
        cell & ((1 << self.layout.index_bits) - 1)
    }

    /// Whether the entry's rules forbid its token to come next.
    #[inline(always)]
    pub fn bans(&self, entry: &Entry, holds_end: bool) -> bool {
        entry.has(Rule::Banned)
            || holds_end && entry.has(Rule::EndsOutput)
            || entry.has(Rule::EndsSequence) && self.completes_sequence(entry)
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

    /// Whether the history ends with the `len` words at `start`.
    #[inline(always)]
    fn ends_with(&self, start: u32, len: u32) -> bool {
        let first = self.header.state.len.checked_sub(len);
        first.is_some_and(|first| self.are_equal(self.layout.history + first, start, len))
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
        let is_needed = (entry.seen | entry.rules) != 0;
        match (link != 0, is_needed) {
            (true, true) => self.write_entry(link - 1, &entry),
            (true, false) => self.remove(token, cell, link),
            (false, true) => self.append(cell, &entry),
            (false, false) => {}
        }
    }

    #[inline(always)]
    fn write_entry(&mut self, place: u32, entry: &Entry) {
        entry.to_columns(
            #[inline(always)]
            |column, word| self.set(self.layout.column(column) + place, word),
        );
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
            let home = view.home(view.token_of_entry(link - 1));
            if view.wrap(next.wrapping_sub(home)) >= view.wrap(next.wrapping_sub(hole)) {
                self.set(self.layout.index + hole, link);
                hole = next;
            }
        }
        self.set(self.layout.index + hole, 0);
    }
}
