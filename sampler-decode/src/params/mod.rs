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

use sampler_host::{LogprobsMode, Stage};

use crate::{LogitsProcessor, Result};
use declare::parameters;

/// A list that JSON may also give as one string.
type Strings = Vec<String>;

// The fields of a single step, such as `temperature`, are declared in `sampler-host`. They join the
// fields below, which only a decoding loop can honour.
sampler_host::with_sampling_fields!(parameters! {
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

        /// Further tokens that end an output just as `end_id` does, or the model's end ids if that is
        /// unset. In JSON, giving `end_id` drops those that were given before.
        more_end_ids: Vec<u32>,
        /// What [`RequestOutput::padded_token_ids`](crate::RequestOutput::padded_token_ids) pads
        /// with. Unset means the end id.
        pad_id: Option<u32>,
        /// Strings that end an output, however they are split into tokens.
        stop: Strings,
        /// Keeps a stop string in the text, and a stop id in the text and the ids.
        include_stop_str_in_output: bool,
        /// Treats the end ids as any other tokens.
        ignore_eos: bool,

        /// Words that are never completed, with or without a space before them.
        bad: Strings,

        /// Returns each output's `cumulative_logprob`, for which every row must be weighed in full.
        /// True by default. `logprobs`, beams and `best_of` above `n` need it anyway.
        return_cumulative_logprob: bool = true,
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

        /// Callbacks that edit the logits, in order, after the biases and before the penalties.
        logits_processor: Vec<LogitsProcessor>,
        /// Lets the generator's batched processor edit this request's logits.
        apply_batched_logits_processor: bool,
        /// Guesses ahead so that a model call can yield several tokens. The text is unchanged.
        lookahead_config: Option<LookaheadConfig>,
        /// Restricts the output to a schema, a regular expression or a grammar.
        guided_decoding: Option<GuidedDecoding>,
    }
});
