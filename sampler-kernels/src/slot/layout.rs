//! Where each table lies in a slot's block of words.

use super::Column;
use super::dry::{AtEnd, DryRules, MAX_DRY_EXPONENT, MAX_DRY_MATCHES};

/// What a slot must have room for.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// Tokens in a row.
    pub vocab: u32,
    /// Tokens of prompt and output.
    pub history: u32,
    /// Token ids named by sparse biases, bans, `min_tokens` and DRY's longer breakers.
    pub rule_ids: u32,
    /// Whether a penalty may be set.
    pub tracks_tokens: bool,
    /// Whether an n-gram ban may be set.
    pub tracks_ngrams: bool,
    /// Whether top-p may decay, or Mirostat be on.
    pub has_decay: bool,
    /// Whether a dense bias may be set.
    pub has_dense_bias: bool,
    /// Whether a list of allowed tokens may be set.
    pub has_allowed_ids: bool,
    /// Whether DRY may be on.
    pub has_dry: bool,
}

/// Offsets in words, in ascending order. Each table starts on a 32-byte boundary, as a sector does.
///
/// This is an argument of every kernel, and a larger one would cost each step another fetch of
/// constants. So the offsets of [DRY's tables](Self::dry) and of [one more](Self::never_allowed)
/// are worked out from the others.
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
    /// A bit for each token that would repeat an n-gram, or is never allowed.
    pub repeats: u32,
    /// A bit for each group that may have one.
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
    /// The tables of n-grams and of DRY's contexts have `1 << ngram_bits` cells.
    pub ngram_bits: u32,
    /// The secret of the hash tables, so that a client cannot choose tokens that collide. It
    /// decides only which cell holds what, and never a result.
    pub hash_key: [u32; 2],
}

/// Offsets of DRY's tables, which come first in a block.
#[derive(Clone, Copy, Debug)]
pub struct DryLayout {
    /// The [`DryRules`], and a bias for each exponent.
    pub rules: u32,
    /// The tokens that are being penalised.
    pub tokens: u32,
    /// A bit for each token that is a breaker by itself.
    pub breakers: u32,
    /// A hash table from a context to its latest end.
    pub contexts: u32,
    /// A few words for each position of the history.
    pub ends: u32,
    /// The longer breakers, up to [`Layout::history`].
    pub breaker_tree: u32,
}

impl DryLayout {
    #[inline(always)]
    fn new(token_bits: u32, context_bits: u32, max_len: u32) -> Self {
        let tokens = DryRules::WORDS + MAX_DRY_EXPONENT + 1;
        let breakers = tokens + MAX_DRY_MATCHES;
        let contexts = breakers + token_bits;
        let ends = contexts + (1 << context_bits);
        Self {
            rules: 0,
            tokens,
            breakers,
            contexts,
            ends,
            breaker_tree: ends + AtEnd::WORDS * max_len,
        }
    }

    /// Where the words end that the first `len` positions have.
    pub fn end_of_positions(&self, len: u32) -> u32 {
        self.ends + AtEnd::WORDS * len
    }
}

impl Layout {
    /// Where the array of one field of the entries starts.
    #[inline(always)]
    pub fn column(&self, column: Column) -> u32 {
        self.entries + column as u32 * self.max_entries
    }

    /// The words of a table with a bit for each token.
    #[inline(always)]
    fn token_bits(&self) -> u32 {
        self.touched_groups - self.touched
    }

    /// A bit for each token that the list of allowed ones leaves out, just before `touched`.
    #[inline(always)]
    pub fn never_allowed(&self) -> u32 {
        self.touched - self.token_bits()
    }

    /// DRY's tables, if there is room for them.
    #[inline(always)]
    pub fn dry(&self) -> DryLayout {
        DryLayout::new(self.token_bits(), self.ngram_bits, self.max_len)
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
        let if_dry = |words: u32| only_if(room.has_dry, words);
        let dry_tokens = if_dry(room.history.min(MAX_DRY_MATCHES));
        let entries = (only_if(room.tracks_tokens, room.history).max(dry_tokens) + room.rule_ids)
            .min(room.vocab)
            .next_multiple_of(8);
        let index_bits = table_bits(entries);
        let ngrams = only_if(room.tracks_ngrams, room.history);
        let ngram_bits = table_bits(ngrams.max(if_dry(room.history)));
        let has_own_mask = room.tracks_ngrams || room.has_allowed_ids;
        let token_bits = (padded_vocab / 32).next_multiple_of(8);
        let group_bits = (padded_vocab / GROUP).div_ceil(32);

        let mut end = 0;
        let mut place = |words: u32| {
            let start = end;
            end += words.next_multiple_of(8);
            start
        };
        // In the tree an id takes a pair of words, and at most one node's count. The root has one too.
        let dry = DryLayout::new(token_bits, ngram_bits, room.history);
        place(if_dry(dry.breaker_tree + 3 * room.rule_ids + 1));
        Self {
            history: place(room.history),
            decays: place(only_if(room.has_decay, room.history)),
            follower_lists: place(ngrams),
            followers: place(4 * ngrams),
            mask: place(token_bits),
            dense_bias: place(only_if(room.has_dense_bias, padded_vocab)),
            ngrams: place(only_if(room.tracks_ngrams, 1 << ngram_bits)),
            repeats: place(only_if(has_own_mask, token_bits)),
            repeat_groups: place(only_if(has_own_mask, group_bits)),
            touched: {
                place(only_if(room.has_allowed_ids, token_bits));
                place(token_bits)
            },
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
