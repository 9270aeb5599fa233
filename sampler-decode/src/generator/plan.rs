//! What follows from a request's parameters, given the model.

use sampler_host::limits::MAX_LOGPROBS;
use sampler_host::{LogprobsMode, SamplingParams, SamplingParamsBuilder};

use super::setup::{DraftRule, Drafting, Setup};
use crate::{Budget, Error, GenerationParams, LogitsProcessor, LookaheadConfig, Result, Tokenizer};

/// How many candidates a beam offers at first. A search of any width seldom takes more than a few
/// from one beam, so asking each for all that it might take would make the cost quadratic.
const FIRST_CANDIDATES: usize = 32;

/// What stays the same while a request runs.
pub(super) struct Plan {
    /// With `max_tokens` lowered to what the context has room for, and `logprobs` set if
    /// `logprob_token_ids` is.
    pub params: GenerationParams,
    /// What the outputs continue: the prompt, or what an encoder made of it.
    pub prompt: Vec<u32>,
    /// Sorted. Empty under `ignore_eos`.
    end_ids: Vec<u32>,
    pub pad_id: Option<u32>,
    /// What the request's slots sample with.
    pub sampling: SamplingParams,
    /// The same with all the candidates that a beam can offer, if `sampling` asks for fewer.
    pub wide_sampling: Option<SamplingParams>,
    /// The generator's, if the request opted in.
    pub batched_processor: Option<LogitsProcessor>,
    /// Set if the request uses the draft model.
    pub drafting: Option<Drafting>,
    pub budget: Budget,
    pub tokenizer: Tokenizer,
    pub vocab: usize,
    first_padding_id: usize,
}

impl Plan {
    /// A plan that still lacks its prompt. `params` have been checked.
    pub fn new(params: &GenerationParams, setup: &Setup, budget: Budget) -> Result<Self> {
        budget.check_rows(params.sequences())?;
        budget.check_bad_bytes(params.bad.iter().map(String::len).sum())?;
        let mut params = params.clone();
        if !params.logprob_token_ids.is_empty() {
            params.logprobs.get_or_insert(0);
        }
        let mut end_ids = params.end_ids(&setup.info.end_ids);
        let pad_id = params.pad_id.or(end_ids.first().copied());
        let banned_ends = end_ids.iter().copied().filter(|_| params.ban_eos);
        let banned_ends = Vec::from_iter(banned_ends);
        if params.ignore_eos || params.ban_eos {
            end_ids.clear();
        }
        let batched_processor =
            (setup.batched_processor.clone()).filter(|_| params.apply_batched_logits_processor);
        let is_processed = batched_processor.is_some() || !params.logits_processor.is_empty();
        let mut fields = sampling_fields(&params, &end_ids, setup);
        fields.bad_token_ids.extend(banned_ends);
        fields.dry_breaker_ids = params.dry_breakers(&setup.tokenizer, setup.info.vocab_size)?;
        let (sampling, wide_sampling) = match params.use_beam_search {
            true => beam_sampling(fields, &params, end_ids.len(), is_processed)?,
            false => (build(fields)?, None),
        };
        let mut plan = Self {
            params,
            prompt: Vec::new(),
            end_ids,
            pad_id,
            sampling,
            wide_sampling,
            batched_processor,
            drafting: None,
            budget,
            tokenizer: setup.tokenizer.clone(),
            vocab: setup.info.vocab_size,
            first_padding_id: setup.first_padding_id,
        };
        keep_distinct(&mut plan.end_ids);
        keep_distinct(&mut plan.params.additional_model_outputs);
        plan.drafting = plan.fit_drafts(setup.drafting)?;
        Ok(plan)
    }

    /// `prompt` leaves room for a token in the context.
    pub fn set_prompt(&mut self, prompt: Vec<u32>, context_length: usize) {
        let max_tokens = &mut self.params.max_tokens;
        *max_tokens = (*max_tokens).min(context_length - prompt.len());
        // The first token comes from the prompt's row, and a guess needs a place for one after it.
        let has_room =
            |draft: &Drafting| *max_tokens > 2 && prompt.len() + 1 < draft.context_length;
        self.drafting = self.drafting.filter(has_room);
        self.prompt = prompt;
    }

    pub fn is_processed(&self) -> bool {
        self.batched_processor.is_some() || !self.params.logits_processor.is_empty()
    }

    /// Whether the sampler can check a whole draft by a rule in one call, which has one mask for all
    /// its positions, forces no token and runs no processors.
    pub fn verifies_drafts_whole(&self, rule: DraftRule) -> bool {
        let params = &self.params;
        let is_refused = rule == DraftRule::Rejection && params.mirostat.is_some_and(|on| on != 0);
        !(params.is_guided()
            || params.forced_eos_token_id.is_some()
            || self.is_processed()
            || is_refused)
    }

    /// The ids that end an output: the end ids and the stop ids, sorted.
    pub fn last_ids(&self) -> &[u32] {
        &self.sampling.fields().stop_token_ids
    }

    pub fn is_last(&self, token: u32) -> bool {
        self.last_ids().binary_search(&token).is_ok()
    }

    pub fn is_end(&self, token: u32) -> bool {
        self.end_ids.binary_search(&token).is_ok()
    }

    /// The most guesses of one sequence in a call, if the request may have `spare_rows` besides
    /// the one that each sequence needs.
    pub fn guesses_within(&self, spare_rows: usize) -> usize {
        let sequences = self.params.sequences();
        spare_rows.min(self.budget.rows - sequences) / sequences
    }

    /// The request's lookahead, unless its budget has no row for a guess.
    pub fn lookahead(&self) -> Option<LookaheadConfig> {
        (self.params.lookahead_config).filter(|_| self.guesses_within(usize::MAX) > 0)
    }

    /// A mask that bans the model's padding, if it has any. An end or stop id is never padding.
    pub fn padding_mask(&self) -> Option<Vec<u32>> {
        let first = self.first_padding_id;
        (first < self.vocab).then(|| {
            let mut mask = vec![u32::MAX; first / 32];
            mask.push((1 << (first % 32)) - 1);
            mask.resize(self.vocab.div_ceil(32), 0);
            for &id in self.last_ids() {
                mask[id as usize / 32] |= 1 << (id % 32);
            }
            mask
        })
    }

    /// Shortens drafts to fit the budget, where that changes no token.
    fn fit_drafts(&self, drafting: Option<Drafting>) -> Result<Option<Drafting>> {
        let params = &self.params;
        let can_draft = !params.use_beam_search && params.lookahead_config.is_none();
        let Some(mut drafting) = drafting.filter(|_| can_draft) else {
            return Ok(None);
        };
        if drafting.rule == DraftRule::Rejection && self.verifies_drafts_whole(drafting.rule) {
            (self.budget).check_rows(params.sequences() * (1 + drafting.tokens))?;
        }
        drafting.tokens = drafting.tokens.min(self.guesses_within(usize::MAX));
        Ok((drafting.tokens > 0).then_some(drafting))
    }
}

fn sampling_fields(
    params: &GenerationParams,
    end_ids: &[u32],
    setup: &Setup,
) -> SamplingParamsBuilder {
    let mut fields = params.sampling_fields();
    // The sampler knows one end id, but `min_tokens` holds off stop ids in the same way.
    fields.end_id = None;
    fields.stop_token_ids.extend(end_ids);
    // A tokenizer can have tokens that the model lacks, and so cannot generate.
    let can_occur = |run: &Vec<u32>| run.iter().all(|&id| (id as usize) < setup.info.vocab_size);
    let spellings = (params.bad.iter()).flat_map(|word| setup.tokenizer.spellings(word));
    (fields.bad_token_sequences).extend(spellings.filter(can_occur));
    keep_distinct(&mut fields.stop_token_ids);
    keep_distinct(&mut fields.bad_token_ids);
    keep_distinct(&mut fields.bad_token_sequences);

    // Choosing `n` out of `best_of` goes by the cumulative logprob too.
    if params.return_cumulative_logprob || params.sequences() > params.n {
        fields.logprobs.get_or_insert(0);
    }
    fields
}

/// A beam's candidates are the likeliest tokens of its processed distribution.
fn beam_sampling(
    mut fields: SamplingParamsBuilder,
    params: &GenerationParams,
    end_ids: usize,
    is_processed: bool,
) -> Result<(SamplingParams, Option<SamplingParams>)> {
    fields.logprobs_mode = LogprobsMode::Processed;
    fields.temperature.get_or_insert(1.0);
    let reported = params.logprobs.unwrap_or(0);
    let offering = |candidates: usize| reported.max(candidates.min(MAX_LOGPROBS) as u32);
    // The second width's worth stands in for the candidates that complete a stop string.
    let all = offering(2 * params.sequences() + end_ids + params.stop_token_ids.len());
    let first = offering(FIRST_CANDIDATES);
    let wide = build(fields.clone().logprobs(all))?;
    // A processor must see each row once, so its beams cannot be asked again.
    match first < all && !is_processed {
        true => Ok((build(fields.logprobs(first))?, Some(wide))),
        false => Ok((wide, None)),
    }
}

fn build(fields: SamplingParamsBuilder) -> Result<SamplingParams> {
    fields.build().map_err(Error::refused_param)
}

/// Sorts a list and drops its repeats, which would cost memory and time in every sequence.
fn keep_distinct<T: Ord>(list: &mut Vec<T>) {
    list.sort_unstable();
    list.dedup();
    list.shrink_to_fit();
}
