//! The largest requests that this crate accepts. Past a limit, a request is refused before any
//! work is done on it.
//!
//! [`sampler_host::limits`] has those of the vocabulary, the history, logprobs, biases and drafts.
//! The limits that a caller can change are in [`Budget`](crate::Budget).

/// The most sequences in one request: `n`, `best_of` and any beam width.
pub const MAX_BEST_OF: usize = 512;

/// The most entries in `beam_width_array`.
pub const MAX_BEAM_WIDTH_STEPS: usize = 1024;

/// The most strings in `stop`, and in `bad`.
pub const MAX_STRINGS: usize = 1024;

/// The longest string in `stop` or `bad`, in bytes.
pub const MAX_STRING_BYTES: usize = 4096;

/// The most text by which a llama.cpp body's `logit_bias` names tokens, in bytes.
pub const MAX_BIAS_TEXT_BYTES: usize = 64 << 10;

/// The longest grammar, regular expression or JSON schema, in bytes.
pub const MAX_GRAMMAR_BYTES: usize = 1 << 20;

/// The deepest nesting of groups in GBNF, and of objects and arrays in a JSON schema.
pub const MAX_GRAMMAR_NESTING: usize = 100;

/// The largest bound in a GBNF repetition such as `{1,20}`.
pub const MAX_GRAMMAR_REPEATS: u32 = 100_000;

/// The most triggers of a grammar or of structural tags.
pub const MAX_TRIGGERS: usize = 64;

/// The most strings in `reasoning_end_str`.
pub const MAX_REASONING_ENDS: usize = 16;

/// The most strings in `dry_sequence_breakers`.
pub const MAX_BREAKERS: usize = 256;

/// The most ids in all the runs of several tokens that `dry_sequence_breakers` stands for.
pub const MAX_BREAKER_IDS: usize = 1 << 20;

/// The largest value of each field of a `lookahead_config`.
pub const MAX_LOOKAHEAD: usize = 32;
