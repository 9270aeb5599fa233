//! The parameters of a sampling step. This list is the only place that declares them.
//!
//! The builder, its setters, the checks, the stored forms, a sampler's identity and
//! `sampler_decode::GenerationParams` all follow from it. Each field states:
//!
//! | Key | Meaning | Values |
//! |---|---|---|
//! | `neutral` | The value that an unset field stands for. | |
//! | `range` | The values that are accepted. | [`range`](super::range) |
//! | `ends_greedy` | Whether the field turns the default, greedy decoding, into sampling. | [`EndsGreedy`](super::effect::EndsGreedy) |
//! | `shapes_tables` | When a change to it means that a slot must be built anew. | [`effect`](super::effect) |
//! | `changes_tokens` | When two samplers that differ in it are not the same sampler. | [`effect`](super::effect) |
//!
//! The two fields that give the stages' order never count by themselves: the order that runs is compared.
//!
//! A new field goes at the end, since stored values may give the fields by position.

/// Calls `$callback! { $before <the list> }`. It serves `sampler-decode` and is no public interface.
#[doc(hidden)]
#[macro_export]
macro_rules! with_sampling_fields { ($callback:ident! { $($before:tt)* }) => { $callback! { $($before)*

/// Divides the logits. Finite and at least 0, which is greedy. Unset means 1.
temperature: Option<f32> {
    neutral: 1.0, range: NON_NEGATIVE,
    ends_greedy: WhenSet, shapes_tables: never, changes_tokens: always,
}
/// Keeps exactly the `k` most likely tokens, with ties going to the lower id. 0 keeps all.
top_k: Option<u32> {
    neutral: 0, range: Any,
    ends_greedy: WhenSet, shapes_tables: never, changes_tokens: always,
}
/// Keeps the fewest most likely tokens that hold this fraction, from 0 to 1, of what top-k kept.
top_p: Option<f32> {
    neutral: 1.0, range: FRACTION,
    ends_greedy: WhenSet, shapes_tables: while_top_p_decays, changes_tokens: always,
}
/// Keeps the tokens that are at least this fraction, from 0 to 1, as likely as the most likely.
min_p: Option<f32> {
    neutral: 0.0, range: FRACTION,
    ends_greedy: UnlessNeutral, shapes_tables: never, changes_tokens: always,
}
/// Multiplies `top_p` after each output token. Above 0 and at most 1.
top_p_decay: Option<f32> {
    neutral: 1.0, range: POSITIVE_FRACTION,
    ends_greedy: UnlessNeutral, shapes_tables: while_top_p_decays, changes_tokens: always,
}
/// The least value to which `top_p` decays, from 0 to 1. Unset means 1e-6.
top_p_min: Option<f32> {
    neutral: 1e-6, range: FRACTION,
    ends_greedy: Never, shapes_tables: while_top_p_decays, changes_tokens: while_top_p_decays,
}
/// The one token after which `top_p` returns to its first value.
top_p_reset_ids: Option<u32> {
    neutral: NONE, range: TokenIds,
    ends_greedy: Never, shapes_tables: while_top_p_decays, changes_tokens: while_top_p_decays,
}
/// Fixes the noise. Unset means 0. Requests with one seed share noise, so give each its own.
seed: Option<u64> {
    neutral: 0, range: Any,
    ends_greedy: Never, shapes_tables: never, changes_tokens: always,
}

/// Divides the positive logit of a token already seen, and multiplies any other. Above 0.
repetition_penalty: Option<f32> {
    neutral: 1.0, range: POSITIVE,
    ends_greedy: Never, shapes_tables: never, changes_tokens: with_penalties,
}
/// Is subtracted from the logit of a token already seen.
presence_penalty: Option<f32> {
    neutral: 0.0, range: FINITE,
    ends_greedy: Never, shapes_tables: never, changes_tokens: with_penalties,
}
/// Is subtracted from a token's logit for each time it was seen.
frequency_penalty: Option<f32> {
    neutral: 0.0, range: FINITE,
    ends_greedy: Never, shapes_tables: never, changes_tokens: with_penalties,
}
/// How many tokens at the start of the prompt the presence and frequency penalties skip.
prompt_ignore_length: Option<u32> {
    neutral: 0, range: Any,
    ends_greedy: Never, shapes_tables: always, changes_tokens: with_penalties,
}
/// Limits the three penalties to this many of the latest tokens. 0 turns them off.
penalty_last_n: Option<u32> {
    neutral: u32::MAX, range: Any,
    ends_greedy: Never, shapes_tables: with_penalties, changes_tokens: with_penalties,
}
/// No run of this many tokens occurs twice in prompt and output. 0 is off, as is TensorRT-LLM's
/// default of 2^30.
no_repeat_ngram_size: Option<u32> {
    neutral: 0, range: NgramSize,
    ends_greedy: Never, shapes_tables: always, changes_tokens: always,
}

/// Is added to the logits: a value for every token of the vocabulary. -inf is a ban.
embedding_bias: Option<Vec<f32>> {
    neutral: &[], range: Biases,
    ends_greedy: Never, shapes_tables: always, changes_tokens: always,
}
/// Is added to the logits of some tokens, after `embedding_bias`. -inf is a ban. In JSON, an object
/// whose keys are token ids.
logit_bias: BTreeMap<u32, f32> {
    neutral: &NO_BIASES, range: Biases,
    ends_greedy: Never, shapes_tables: always, changes_tokens: always,
}
/// Tokens that are never drawn.
bad_token_ids: Vec<u32> {
    neutral: &[], range: TokenIds,
    ends_greedy: Never, shapes_tables: always, changes_tokens: always,
}
/// Runs of tokens that are never completed. A run may begin in the prompt.
bad_token_sequences: Vec<Vec<u32>> {
    neutral: &[], range: TokenIds,
    ends_greedy: Never, shapes_tables: always, changes_tokens: always,
}

/// Bans `end_id` and `stop_token_ids` until the output has this many tokens, unless nothing else is
/// allowed. A decoding loop holds off its stop strings too.
min_tokens: Option<u32> {
    neutral: 0, range: Any,
    ends_greedy: Never, shapes_tables: never, changes_tokens: always,
}
/// The token that ends an output. In a decoding loop, unset means the model's own end ids. A single
/// step stops nothing, and reads this only for `min_tokens`.
end_id: Option<u32> {
    neutral: NONE, range: TokenIds,
    ends_greedy: Never, shapes_tables: with_min_tokens, changes_tokens: with_min_tokens,
}
/// More tokens that end an output.
stop_token_ids: Vec<u32> {
    neutral: &[], range: TokenIds,
    ends_greedy: Never, shapes_tables: with_min_tokens, changes_tokens: with_min_tokens,
}

/// Reports the drawn token's logprob and rank, and this many of the most likely tokens. Unset
/// reports nothing.
logprobs: Option<u32> {
    neutral: 0, range: AtMost(limits::MAX_LOGPROBS),
    ends_greedy: Never, shapes_tables: never, changes_tokens: never,
}
/// Which distribution logprobs describe.
logprobs_mode: LogprobsMode {
    neutral: LogprobsMode::Raw, range: Any,
    ends_greedy: Never, shapes_tables: never, changes_tokens: never,
}
/// Reports how many tokens the filters kept. With top-p this costs more than the draw.
count_kept: bool {
    neutral: false, range: Any,
    ends_greedy: Never, shapes_tables: never, changes_tokens: never,
}

/// Runs the filters in llama.cpp's order and at temperature 1, so that only the draw sees the
/// temperature.
temperature_last: bool {
    neutral: false, range: Any,
    ends_greedy: Never, shapes_tables: never, changes_tokens: never,
}
/// The stages that run, in order. One that is not listed is off. It overrides `temperature_last`.
samplers: Option<Vec<Stage>> {
    neutral: Stage::TEMPERATURE_FIRST, range: Stages,
    ends_greedy: Never, shapes_tables: never, changes_tokens: never,
}
/// Top-p, min-p, typical-p, the two cutoffs and XTC each leave at least this many tokens.
min_keep: Option<u32> {
    neutral: 0, range: Any,
    ends_greedy: Never, shapes_tables: never, changes_tokens: with_min_keep,
}
/// Keeps the tokens whose surprise is nearest the entropy, until they hold this fraction, from 0 to
/// 1. It may drop the most likely token.
typical_p: Option<f32> {
    neutral: 1.0, range: FRACTION,
    ends_greedy: UnlessNeutral, shapes_tables: never, changes_tokens: always,
}
/// Keeps the logits within this many standard deviations of the largest. 0 or less is off.
top_n_sigma: Option<f32> {
    neutral: 0.0, range: OffBelowZero,
    ends_greedy: UnlessNeutral, shapes_tables: never, changes_tokens: always,
}
/// Keeps the tokens with at least this probability, from 0 to 1.
epsilon_cutoff: Option<f32> {
    neutral: 0.0, range: FRACTION,
    ends_greedy: UnlessNeutral, shapes_tables: never, changes_tokens: always,
}
/// Keeps the tokens with a probability of at least `min(e, sqrt(e) * exp(-entropy))`, for this `e`
/// from 0 to 1.
eta_cutoff: Option<f32> {
    neutral: 0.0, range: FRACTION,
    ends_greedy: UnlessNeutral, shapes_tables: never, changes_tokens: always,
}
/// How often XTC acts, from 0 to 1. It drops the tokens that reach `xtc_threshold`, but for the last.
xtc_probability: Option<f32> {
    neutral: 0.0, range: FRACTION,
    ends_greedy: UnlessNeutral, shapes_tables: never, changes_tokens: always,
}
/// The probability from which XTC drops a token, from 0 to 1. Unset means 0.1, and above 0.5 is off.
xtc_threshold: Option<f32> {
    neutral: 0.1, range: FRACTION,
    ends_greedy: Never, shapes_tables: never, changes_tokens: with_xtc,
}
/// Lets the temperature vary by this much either way, rising with the entropy.
dynatemp_range: Option<f32> {
    neutral: 0.0, range: NON_NEGATIVE,
    ends_greedy: UnlessNeutral, shapes_tables: never, changes_tokens: always,
}
/// The power of the relative entropy that a dynamic temperature follows. Unset means 1.
dynatemp_exponent: Option<f32> {
    neutral: 1.0, range: NON_NEGATIVE,
    ends_greedy: Never, shapes_tables: never, changes_tokens: with_dynamic_temperature,
}
/// 2 is Mirostat 2, which steers the surprise of the output, and 0 is off. As in llama.cpp, it takes
/// the place of the penalties, DRY and all filters.
mirostat: Option<u32> {
    neutral: 0, range: MirostatVersion,
    ends_greedy: UnlessNeutral, shapes_tables: always, changes_tokens: always,
}
/// The surprise at which Mirostat aims, in bits. Unset means 5.
mirostat_tau: Option<f32> {
    neutral: 5.0, range: NON_NEGATIVE,
    ends_greedy: Never, shapes_tables: never, changes_tokens: with_mirostat,
}
/// How quickly Mirostat corrects itself. Unset means 0.1.
mirostat_eta: Option<f32> {
    neutral: 0.1, range: NON_NEGATIVE,
    ends_greedy: Never, shapes_tables: never, changes_tokens: with_mirostat,
}
/// Reports the logprobs of these tokens too, wherever they rank, and those of the drawn token.
logprob_token_ids: Vec<u32> {
    neutral: &[], range: TokenIds,
    ends_greedy: Never, shapes_tables: always, changes_tokens: never,
}

/// Turns on DRY ("don't repeat yourself"), a penalty for a token that would continue a run that has
/// occurred before. After a run of `n` tokens it is `dry_multiplier * dry_base^(n - dry_allowed_length)`.
/// 0 is off, and 0.8 is usual.
dry_multiplier: Option<f32> {
    neutral: 0.0, range: NON_NEGATIVE,
    ends_greedy: Never, shapes_tables: with_dry, changes_tokens: with_dry,
}
/// The factor by which DRY's penalty grows with each token of the run. At least 1. Unset means 1.75.
dry_base: Option<f32> {
    neutral: 1.75, range: AT_LEAST_ONE,
    ends_greedy: Never, shapes_tables: with_dry, changes_tokens: with_dry,
}
/// The shortest run whose continuation DRY penalises, at most 256. Unset means 2.
dry_allowed_length: Option<u32> {
    neutral: 2, range: AtMost(limits::MAX_NGRAM_SIZE),
    ends_greedy: Never, shapes_tables: with_dry, changes_tokens: with_dry,
}
/// Limits DRY to this many of the latest tokens. 0 turns it off. Unset means 64.
dry_penalty_last_n: Option<u32> {
    neutral: 64, range: Any,
    ends_greedy: Never, shapes_tables: with_dry, changes_tokens: with_dry,
}
/// Runs of tokens that end a repetition, for DRY. A token that is such a run by itself is never
/// penalised.
dry_breaker_ids: Vec<Vec<u32>> {
    neutral: &[], range: Breakers,
    ends_greedy: Never, shapes_tables: with_dry, changes_tokens: with_dry,
}
/// The only tokens that may be drawn. Unset allows all, and an empty list is refused.
allowed_token_ids: Option<Vec<u32>> {
    neutral: &[], range: SomeTokenIds,
    ends_greedy: Never, shapes_tables: always, changes_tokens: always,
}

}}}
