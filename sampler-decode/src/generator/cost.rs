//! What a request needs of the sampler, and what it is charged against its budget.

use sampler_host::limits::MAX_DRAFT_LEN;
use sampler_host::{Capacity, TokenLogprob};

use super::backend::Demand;
use super::plan::Plan;
use crate::limits::MAX_LOOKAHEAD;
use crate::{Result, TokenLogprobs};

/// The most tokens that a step adds to a sequence: the longest path of guesses, and one more.
const MOST_TOKENS_IN_A_STEP: usize = MAX_DRAFT_LEN + 1;
const _: () = assert!(2 * MAX_LOOKAHEAD <= MAX_DRAFT_LEN);

/// A budget that cannot hold outputs of this length, the default `max_tokens`, refuses at once.
const SHORT_OUTPUT: usize = 32;

/// About what a token's id and text take.
const TOKEN_BYTES: usize = 12;
/// About what it takes for beams to share a token.
const BEAM_TOKEN_BYTES: usize = 256;

impl Plan {
    /// Refuses a request that is sure to pass its budget, or to pass it within a few tokens.
    pub fn check_budget(&self) -> Result<()> {
        let params = &self.params;
        let least_tokens = SHORT_OUTPUT.max(params.min_tokens.unwrap_or(0) as usize);
        let tokens = params.sequences() * least_tokens.min(params.max_tokens);
        let results = tokens.saturating_mul(self.token_bytes());
        (self.budget).check_result_bytes(results.saturating_add(self.prompt_result_bytes()))?;
        self.budget
            .check_state_bytes(self.state_bytes(self.room_for(0)))
    }

    /// The bytes of the results that come with one generated token, additional outputs apart.
    pub fn token_bytes(&self) -> usize {
        let params = &self.params;
        TOKEN_BYTES
            + logprobs_bytes(params.logprobs)
            + params.logprob_token_ids.len() * size_of::<(u32, f32)>()
            + usize::from(params.count_kept) * size_of::<usize>()
            + usize::from(params.return_generation_logits) * self.row_bytes()
            + usize::from(params.use_beam_search) * BEAM_TOKEN_BYTES
    }

    /// The bytes of the results that come with the prompt.
    pub fn prompt_result_bytes(&self) -> usize {
        let params = &self.params;
        let copies = 1 + usize::from(!params.exclude_input_from_output) * params.n;
        let per_token = copies * size_of::<u32>()
            + logprobs_bytes(params.prompt_logprobs)
            + usize::from(params.return_context_logits) * self.row_bytes();
        self.prompt.len().saturating_mul(per_token)
    }

    /// The bytes of all the slots with `room` tokens each, and of the prompt's n-grams.
    pub fn state_bytes(&self, room: usize) -> usize {
        let slots =
            (self.sampling.slot_bytes(self.vocab, room)).saturating_mul(self.params.sequences());
        slots.saturating_add(self.lookahead().map_or(0, |config| {
            let ngrams = (self.prompt.len()).min(self.vocab * config.max_verification_set_size);
            ngrams * config.max_ngram_size * size_of::<u32>()
        }))
    }

    /// The least room, in tokens of prompt and output, for a step after `output_len` tokens.
    pub fn room_needed(&self, output_len: usize) -> usize {
        self.prompt.len() + (output_len + MOST_TOKENS_IN_A_STEP).min(self.params.max_tokens)
    }

    /// The room to give a slot. To outgrow it costs a pass over the history, so the spare part
    /// grows with the history.
    pub fn room_for(&self, output_len: usize) -> usize {
        self.room_needed(2 * output_len + self.prompt.len() / 8 + 256)
    }

    /// What the request needs of the sampler, with `room` tokens in each slot.
    pub fn demand(&self, room: usize) -> Demand {
        let sampling = self.wide_sampling.as_ref().unwrap_or(&self.sampling);
        let prompt_logprobs = self.params.prompt_logprobs.unwrap_or(0) as usize;
        let least = Capacity::new(self.vocab)
            .logprobs(prompt_logprobs)
            .rule_ids(0);
        let needed = least.fitting(sampling);
        Demand {
            sequences: self.params.sequences(),
            history: room,
            logprobs: needed.logprobs,
            rule_ids: needed.rule_ids,
            has_embedding_bias: needed.embedding_bias,
            is_processed: self.is_processed(),
        }
    }

    fn row_bytes(&self) -> usize {
        self.vocab * size_of::<f32>()
    }
}

fn logprobs_bytes(top: Option<u32>) -> usize {
    top.map_or(0, |top| {
        size_of::<TokenLogprobs>() + top as usize * size_of::<TokenLogprob>()
    })
}
