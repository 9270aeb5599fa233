//! Where each table lies in a slot's block of words.

use super::Entry;
use crate::GROUP;

/// What a slot must have room for.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// Tokens in a row.
    pub vocab: u32,
    /// Tokens of prompt and output.
    pub history: u32,
    /// Token ids named by sparse biases, bans and `min_tokens`.
    pub rule_ids: u32,
    /// Whether penalties or an n-gram ban may follow the history.
    pub tracks_tokens: bool,
    /// Whether an n-gram ban may be set.
    pub tracks_ngrams: bool,
    /// Whether top-p may decay.
    pub has_decay: bool,
    /// Whether a dense bias may be set.
    pub has_dense_bias: bool,
}

/// Offsets in words, in ascending order. Each table starts on a 32-byte boundary, as a sector does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Layout {
    /// Prompt and output.
    pub history: u32,
    /// Top-p after each position.
    pub decays: u32,
    /// A bit for each allowed token.
    pub mask: u32,
    /// An f32 for each token.
    pub dense_bias: u32,
    /// A hash set of the history's n-grams.
    pub ngrams: u32,
    /// A bit for each token that has an entry.
    pub touched: u32,
    /// A bit for each group that has one, which spares a scan most of those bits.
    pub touched_groups: u32,
    /// A hash table from token to entry.
    pub index: u32,
    /// The banned sequences.
    pub sequences: u32,
    /// The entries without gaps, as one array for each field, so that a warp reads them whole.
    pub entries: u32,
    /// The size of the block.
    pub words: u32,
    /// The most tokens that the history holds.
    pub max_len: u32,
    /// The most entries that there can be.
    pub max_entries: u32,
    /// The index has 2 to this power of places.
    pub index_bits: u32,
    /// The n-gram set has 2 to this power of places.
    pub ngram_bits: u32,
}

impl Layout {
    /// Where the array of one field of the entries starts.
    #[inline(always)]
    pub fn entry_field(&self, field: u32) -> u32 {
        self.entries + field * self.max_entries
    }

    /// Lays out the tables. Hash tables stay at most half full.
    pub fn new(room: Room) -> Self {
        let padded_vocab = room.vocab.next_multiple_of(GROUP);
        let only_if = |is_needed: bool, words: u32| if is_needed { words } else { 0 };
        let table_bits = |keys: u32| (2 * keys.max(1)).next_power_of_two().ilog2();
        let entries = (only_if(room.tracks_tokens, room.history) + room.rule_ids)
            .min(room.vocab)
            .next_multiple_of(8);
        let index_bits = table_bits(entries);
        let ngram_bits = table_bits(only_if(room.tracks_ngrams, room.history));

        let mut end = 0;
        let mut place = |words: u32| {
            let start = end;
            end += words.next_multiple_of(8);
            start
        };
        Self {
            history: place(room.history),
            decays: place(only_if(room.has_decay, room.history)),
            mask: place(padded_vocab / 32),
            dense_bias: place(only_if(room.has_dense_bias, padded_vocab)),
            ngrams: place(1 << ngram_bits),
            touched: place(padded_vocab / 32),
            touched_groups: place((padded_vocab / GROUP).div_ceil(32)),
            index: place(1 << index_bits),
            // A sequence of n ids takes n words, and each list of them one more.
            sequences: place(2 * room.rule_ids),
            entries: place(entries * Entry::FIELDS),
            words: place(0),
            max_len: room.history,
            max_entries: entries,
            index_bits,
            ngram_bits,
        }
    }
}
