//! Where each table lies in a slot's block of words.

use super::Column;

/// What a slot must have room for.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// Tokens in a row.
    pub vocab: u32,
    /// Tokens of prompt and output.
    pub history: u32,
    /// Token ids named by sparse biases, bans and `min_tokens`.
    pub rule_ids: u32,
    /// Whether a penalty may be set.
    pub tracks_tokens: bool,
    /// Whether an n-gram ban may be set.
    pub tracks_ngrams: bool,
    /// Whether top-p may decay, or Mirostat be on.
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
    /// After each position, top-p or the shift of Mirostat's `mu`. A slot never has both.
    pub decays: u32,
    /// For the position at which an n-gram's context first occurs, where its followers lie, or 0.
    pub follower_lists: u32,
    /// Those lists of followers.
    pub followers: u32,
    /// A bit for each allowed token.
    pub mask: u32,
    /// An f32 for each token.
    pub dense_bias: u32,
    /// A hash table of the history's n-grams and their contexts.
    pub ngrams: u32,
    /// A bit for each token that would repeat an n-gram.
    pub repeats: u32,
    /// A bit for each group that has one.
    pub repeat_groups: u32,
    /// A bit for each token that has an entry.
    pub touched: u32,
    /// A bit for each group that has one, which spares a scan most of those bits.
    pub touched_groups: u32,
    /// A hash table from token to entry.
    pub index: u32,
    /// The tokens that are named for their logprobs, then the banned sequences.
    pub sequences: u32,
    /// The entries without gaps, as one array for each field, so that a warp reads them whole.
    pub entries: u32,
    /// The size of the block.
    pub words: u32,
    /// The most tokens that the history holds.
    pub max_len: u32,
    /// The most entries that there can be.
    pub max_entries: u32,
    /// The index has `1 << index_bits` cells.
    pub index_bits: u32,
    /// The table of n-grams has `1 << ngram_bits` cells.
    pub ngram_bits: u32,
    /// The secret of both hash tables, so that a client cannot choose tokens that collide. It
    /// decides only which cell holds what, and never a result.
    pub hash_key: [u32; 2],
}

impl Layout {
    /// Where the array of one field of the entries starts.
    #[inline(always)]
    pub fn column(&self, column: Column) -> u32 {
        self.entries + column as u32 * self.max_entries
    }

    /// The cell, among `1 << bits`, at which the search for a run of tokens starts.
    #[inline(always)]
    pub(super) fn home(&self, tokens: impl IntoIterator<Item = u32>, bits: u32) -> u32 {
        let key = u64::from(self.hash_key[1]) << 32 | u64::from(self.hash_key[0]);
        // A product's high bits depend on all of its input, so they are folded back for the next.
        let mix = |hash: u64, token: u32| {
            let product = (hash ^ u64::from(token)).wrapping_mul(key | 1);
            product ^ product >> 32
        };
        let hash = tokens.into_iter().fold(key, mix);
        (hash.wrapping_mul(key | 1) >> 32) as u32 >> (32 - bits)
    }

    /// Lays out the tables, with a new hash key. Hash tables stay at most half full.
    #[cfg(feature = "std")]
    pub fn new(room: Room) -> Self {
        use std::hash::{BuildHasher, RandomState};

        use crate::GROUP;

        let padded_vocab = room.vocab.next_multiple_of(GROUP);
        let only_if = |is_needed: bool, words: u32| if is_needed { words } else { 0 };
        let table_bits = |keys: u32| (2 * keys.max(1)).next_power_of_two().ilog2();
        let entries = (only_if(room.tracks_tokens, room.history) + room.rule_ids)
            .min(room.vocab)
            .next_multiple_of(8);
        let index_bits = table_bits(entries);
        let ngrams = only_if(room.tracks_ngrams, room.history);
        let ngram_bits = table_bits(ngrams);
        let (token_bits, group_bits) = (padded_vocab / 32, (padded_vocab / GROUP).div_ceil(32));

        let mut end = 0;
        let mut place = |words: u32| {
            let start = end;
            end += words.next_multiple_of(8);
            start
        };
        Self {
            history: place(room.history),
            decays: place(only_if(room.has_decay, room.history)),
            follower_lists: place(ngrams),
            followers: place(4 * ngrams),
            mask: place(token_bits),
            dense_bias: place(only_if(room.has_dense_bias, padded_vocab)),
            ngrams: place(1 << ngram_bits),
            repeats: place(only_if(room.tracks_ngrams, token_bits)),
            repeat_groups: place(only_if(room.tracks_ngrams, group_bits)),
            touched: place(token_bits),
            touched_groups: place(group_bits),
            index: place(1 << index_bits),
            // A sequence of n ids takes n words, and each list of them one more.
            sequences: place(2 * room.rule_ids),
            entries: place(entries * Column::ALL.len() as u32),
            words: place(0),
            max_len: room.history,
            max_entries: entries,
            index_bits,
            ngram_bits,
            hash_key: crate::philox::halves(RandomState::new().hash_one(0)),
        }
    }
}
