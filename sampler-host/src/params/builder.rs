//! Parameters as the caller gives them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use super::{SamplingParams, json};
use crate::Result;

/// Which distribution logprobs describe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LogprobsMode {
    /// The model's own row at temperature 1, before any edit or filter.
    #[default]
    Raw,
    /// The distribution that the token is really drawn from.
    Processed,
}

/// [`SamplingParams`] before they are checked.
///
/// The names and defaults are TensorRT-LLM's, in Rust and in serde formats. Set fields directly or
/// through the setters of the same names. With no temperature, top-k, top-p or min-p set, decoding
/// is greedy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SamplingParamsBuilder {
    /// Divides the logits. Finite and at least 0, which is greedy. Unset means 1.
    pub temperature: Option<f32>,
    /// Keeps exactly the `k` most likely tokens, with ties going to the lower id. 0 keeps all.
    pub top_k: Option<u32>,
    /// Keeps the fewest most likely tokens that hold this part, from 0 to 1, of what top-k kept.
    pub top_p: Option<f32>,
    /// Keeps the tokens that are at least this part, from 0 to 1, as likely as the most likely.
    pub min_p: Option<f32>,
    /// Multiplies `top_p` after each output token. Above 0 and at most 1.
    pub top_p_decay: Option<f32>,
    /// The floor of that decay, from 0 to 1. Unset means 1e-6.
    pub top_p_min: Option<f32>,
    /// The one token after which `top_p` returns to its first value.
    pub top_p_reset_ids: Option<u32>,
    /// Fixes the noise. Unset means 0. Requests with one seed share noise, so give each its own.
    pub seed: Option<u64>,

    /// Divides the positive logit of a token already seen, and multiplies any other. Above 0.
    pub repetition_penalty: Option<f32>,
    /// Is subtracted from the logit of a token already seen.
    pub presence_penalty: Option<f32>,
    /// Is subtracted from a token's logit for each time it was seen.
    pub frequency_penalty: Option<f32>,
    /// How many tokens at the start of the prompt the presence and frequency penalties skip.
    pub prompt_ignore_length: Option<u32>,
    /// Limits the three penalties to this many of the latest tokens. 0 turns them off.
    pub penalty_last_n: Option<u32>,
    /// No run of this many tokens occurs twice in prompt and output. 0 is off, as is TensorRT-LLM's
    /// default of 2^30.
    pub no_repeat_ngram_size: Option<u32>,

    /// Is added to the logits: a value for every token. -inf is a ban.
    #[serde(with = "json::dense_bias")]
    pub embedding_bias: Option<Vec<f32>>,
    /// Is added to the logits of some tokens, after `embedding_bias`. -inf is a ban.
    #[serde(with = "json::sparse_bias")]
    pub logit_bias: BTreeMap<u32, f32>,
    /// Tokens that are never drawn.
    #[serde(deserialize_with = "json::null_as_default")]
    pub bad_token_ids: Vec<u32>,
    /// Runs of tokens that are never completed. A run may begin in the prompt.
    #[serde(deserialize_with = "json::null_as_default")]
    pub bad_token_sequences: Vec<Vec<u32>>,

    /// Bans `end_id` and `stop_token_ids` until the output has this many tokens, unless nothing
    /// else is allowed.
    pub min_tokens: Option<u32>,
    /// The token that ends an output. Only `min_tokens` reads it: stopping is up to the caller.
    pub end_id: Option<u32>,
    /// More tokens that end an output.
    #[serde(deserialize_with = "json::null_as_default")]
    pub stop_token_ids: Vec<u32>,

    /// Reports the drawn token's logprob and rank, and this many of the most likely tokens.
    pub logprobs: Option<u32>,
    /// Which distribution `logprobs` describes.
    #[serde(deserialize_with = "json::null_as_default")]
    pub logprobs_mode: LogprobsMode,
    /// Reports how many tokens the filters kept. With top-p this costs more than the draw.
    #[serde(deserialize_with = "json::null_as_default")]
    pub count_kept: bool,
}

macro_rules! setters {
    ($($name:ident($value:ident: $type:ty) = $stored:expr;)*) => {$(
        #[doc = concat!("Sets [the field](#structfield.", stringify!($name), ").")]
        #[must_use]
        pub fn $name(self, $value: $type) -> Self {
            Self { $name: $stored, ..self }
        }
    )*};
}

impl SamplingParamsBuilder {
    /// The defaults of an OpenAI-style request: temperature 1, a random seed unless another is set,
    /// and presence and frequency penalties that count the output only.
    pub fn openai() -> Self {
        Self::default()
            .temperature(1.0)
            .random_seed()
            .prompt_ignore_length(u32::MAX)
    }

    /// Checks every field. The error names the first one that is out of its range.
    ///
    /// Token ids are checked later, against the vocabulary of the sampler that takes them.
    pub fn build(self) -> Result<SamplingParams> {
        SamplingParams::try_from(self)
    }

    /// Sets a fresh seed, which [`SamplingParams::seed`] reads back. It has 53 bits, so that it
    /// survives JSON readers that hold numbers as doubles.
    #[must_use]
    pub fn random_seed(self) -> Self {
        self.seed(RandomState::new().hash_one(()) >> 11)
    }

    setters! {
        temperature(value: f32) = Some(value);
        top_k(value: u32) = Some(value);
        top_p(value: f32) = Some(value);
        min_p(value: f32) = Some(value);
        top_p_decay(value: f32) = Some(value);
        top_p_min(value: f32) = Some(value);
        top_p_reset_ids(id: u32) = Some(id);
        seed(value: u64) = Some(value);
        repetition_penalty(value: f32) = Some(value);
        presence_penalty(value: f32) = Some(value);
        frequency_penalty(value: f32) = Some(value);
        prompt_ignore_length(tokens: u32) = Some(tokens);
        penalty_last_n(tokens: u32) = Some(tokens);
        no_repeat_ngram_size(tokens: u32) = Some(tokens);
        embedding_bias(biases: impl Into<Vec<f32>>) = Some(biases.into());
        logit_bias(biases: impl IntoIterator<Item = (u32, f32)>) = biases.into_iter().collect();
        bad_token_ids(ids: impl IntoIterator<Item = u32>) = ids.into_iter().collect();
        bad_token_sequences(runs: impl IntoIterator<Item: Into<Vec<u32>>>) =
            runs.into_iter().map(Into::into).collect();
        min_tokens(tokens: u32) = Some(tokens);
        end_id(id: u32) = Some(id);
        stop_token_ids(ids: impl IntoIterator<Item = u32>) = ids.into_iter().collect();
        logprobs(count: u32) = Some(count);
        logprobs_mode(mode: LogprobsMode) = mode;
        count_kept(is_on: bool) = is_on;
    }
}
