//! The largest inputs that are accepted. Anything larger is refused before memory is taken for it.

/// Tokens in a vocabulary.
pub const MAX_VOCAB: usize = sampler_kernels::MAX_VOCAB as usize;

/// Slots in one sampler, and pairs in one call.
pub const MAX_BATCH: usize = (1 << sampler_kernels::launch::SLOT_INDEX_BITS) - 1;

/// Tokens of prompt and output in one sequence.
pub const MAX_HISTORY: usize = 1 << 24;

/// The most likely tokens that can be reported with a draw.
pub const MAX_LOGPROBS: usize = sampler_kernels::plan::MAX_SHORTLIST as usize;

/// Token ids in one sequence's sparse biases, bans, stop ids and breakers together.
pub const MAX_RULE_IDS: usize = 1 << 23;

/// `no_repeat_ngram_size`, and `dry_allowed_length`.
pub const MAX_NGRAM_SIZE: usize = 256;

/// Tokens in one of `dry_breaker_ids`.
pub const MAX_BREAKER_LEN: usize = sampler_kernels::slot::MAX_BREAKER_LEN as usize;

/// Tokens in one draft.
pub const MAX_DRAFT_LEN: usize = 64;

/// Ranks that a vocabulary is [split](crate::Shard) over.
pub const MAX_RANKS: usize = sampler_kernels::shard::MAX_RANKS as usize;
