//! The parameters of a request.

mod check;
mod declare;
mod guided;
mod hugging_face;
mod json;
mod lookahead;
mod sampling;

pub(crate) use check::{check_range, refuse_any};
pub use guided::{GuidedDecoding, JsonSchema};
pub use lookahead::LookaheadConfig;

use std::collections::BTreeMap;

use sampler_host::LogprobsMode;

use crate::{LogitsProcessor, Result};
use declare::parameters;

/// A list that JSON may also give as one string.
type Strings = Vec<String>;
/// A bias for each of some tokens.
type Biases = BTreeMap<u32, f32>;

parameters! {
    /// Everything that a request can ask for, under the names of TensorRT-LLM's `SamplingParams`.
    ///
    /// The default is greedy decoding of up to 32 tokens. Set fields directly, chain the setters of
    /// the same names, or read them [from JSON](Self::from_json).
    ///
    /// ```
    /// use sampler_decode::GenerationParams;
    ///
    /// let params = GenerationParams::default().temperature(0.7).top_p(0.9).stop(["\n\n"]);
    /// params.check()?;
    /// # Ok::<(), sampler_decode::Error>(())
    /// ```
    #[derive(Clone, Debug, PartialEq)]
    #[non_exhaustive]
    pub struct GenerationParams {
        /// The most tokens to generate for each output, 32 by default. The model's context may
        /// end an output sooner.
        max_tokens: usize = 32,
        /// No end id, stop id or stop string ends an output until it has this many tokens.
        min_tokens: Option<u32>,

        /// Divides the logits. 0 is greedy.
        temperature: Option<f32>,
        /// Keeps the likeliest `k` tokens. 0 keeps all.
        top_k: Option<u32>,
        /// Keeps the fewest likeliest tokens whose probabilities reach this sum.
        top_p: Option<f32>,
        /// The floor of `top_p` as it decays.
        top_p_min: Option<f32>,
        /// Multiplies `top_p` after each token.
        top_p_decay: Option<f32>,
        /// The token that restores `top_p` to its first value.
        top_p_reset_ids: Option<u32>,
        /// Keeps the tokens that are at least this fraction as likely as the likeliest.
        min_p: Option<f32>,
        /// Fixes the noise. Unset means 0, so give each request its own.
        seed: Option<u64>,

        /// Searches with `best_of` beams instead of sampling.
        use_beam_search: bool,
        /// How many outputs to return, 1 by default.
        n: usize = 1,
        /// How many sequences to sample, or the beam width. Unset means `n`.
        best_of: Option<usize>,
        /// A bonus, when candidates are ranked, of this much for each beam ahead of their own.
        beam_search_diversity_rate: Option<f32>,
        /// The beam width at each step. The last entry repeats.
        beam_width_array: Option<Vec<usize>>,
        /// A finished beam scores its log-probability over its length to this power.
        length_penalty: Option<f32>,
        /// When beam search ends, once `best_of` beams have finished: at once (1, the default), when
        /// no live beam scores better now (0), or when none ever could (any other value).
        early_stopping: Option<u32>,

        /// The token that ends an output. Unset means the model's own end ids.
        end_id: Option<u32>,
        /// What [`RequestOutput::padded_token_ids`](crate::RequestOutput::padded_token_ids) pads
        /// with. Unset means the end id.
        pad_id: Option<u32>,
        /// Strings that end an output, however they are split into tokens.
        stop: Strings,
        /// Tokens that end an output.
        stop_token_ids: Vec<u32>,
        /// Keeps a stop string in the text, and a stop id in the text and the ids.
        include_stop_str_in_output: bool,
        /// Treats the end id as any other token.
        ignore_eos: bool,

        /// Words that are never completed, with or without a space before them.
        bad: Strings,
        /// Tokens that are never generated.
        bad_token_ids: Vec<u32>,
        /// Runs of tokens that are never completed.
        bad_token_sequences: Vec<Vec<u32>>,

        /// Divides the positive logit of a token already seen, and multiplies any other.
        repetition_penalty: Option<f32>,
        /// Is subtracted from the logit of a token already seen.
        presence_penalty: Option<f32>,
        /// Is subtracted from a token's logit for each time it was seen.
        frequency_penalty: Option<f32>,
        /// How many tokens at the start of the prompt the presence and frequency penalties skip.
        prompt_ignore_length: Option<u32>,
        /// Limits the three penalties to this many of the latest tokens.
        penalty_last_n: Option<u32>,
        /// No run of this many tokens occurs twice. 0 is off.
        no_repeat_ngram_size: Option<u32>,

        /// Returns each generated token's log-probability, with those of this many likeliest tokens.
        logprobs: Option<u32>,
        /// Which distribution `logprobs` and the cumulative log-probability describe.
        logprobs_mode: LogprobsMode,
        /// Returns each output's `cumulative_logprob`, for which every row must be weighed in full.
        /// True by default. `logprobs`, beams and `best_of` above `n` need it anyway.
        return_cumulative_logprob: bool = true,
        /// Returns how many tokens the filters kept for each generated token.
        count_kept: bool,
        /// Log-probabilities for each prompt token but the first, always from the model's own logits.
        prompt_logprobs: Option<u32>,
        /// Returns the model's logits at every position of the prompt.
        return_context_logits: bool,
        /// Returns the model's logits behind every generated token.
        return_generation_logits: bool,
        /// Leaves the prompt out of each output's `token_ids`. True by default.
        exclude_input_from_output: bool = true,
        /// Returns the hidden states of the model's encoder.
        return_encoder_output: bool,
        /// Returns timings and counts.
        return_perf_metrics: bool,
        /// Returns these named outputs of the model for every generated token.
        additional_model_outputs: Strings,

        /// Returns text as well as ids. True by default.
        detokenize: bool = true,
        /// Lets the tokenizer add its start and end tokens to a text prompt. True by default.
        add_special_tokens: bool = true,
        /// Leaves special tokens out of the text. True by default.
        skip_special_tokens: bool = true,
        /// Puts a space between adjacent special tokens, where they are shown. True by default.
        spaces_between_special_tokens: bool = true,
        /// Keeps only this many tokens at the end of the prompt.
        truncate_prompt_tokens: Option<usize>,

        /// Is added to the logits: one value for each token of the vocabulary.
        embedding_bias: Option<Vec<f32>>,
        /// Is added to the logits of some tokens. In JSON, an object whose keys are token ids.
        logit_bias: Biases,
        /// Callbacks that edit the logits, in order, after the biases and before the penalties.
        logits_processor: Vec<LogitsProcessor>,
        /// Lets the generator's batched processor edit this request's logits.
        apply_batched_logits_processor: bool,
        /// Guesses ahead so that a model call can yield several tokens. The text is unchanged.
        lookahead_config: Option<LookaheadConfig>,
        /// Restricts the output to a schema, a regular expression or a grammar.
        guided_decoding: Option<GuidedDecoding>,
    }
}
