//! Setting up a generator.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use sampler_host::limits::{MAX_BATCH, MAX_DRAFT_LEN, MAX_HISTORY};
use sampler_host::{BatchSampler, Capacity, CpuSampler};

use super::backend::{Backend, Factory};
use super::setup::{Drafting, Setup};
use super::{DraftRule, Generator, Preparer};
use crate::params::check_range;
use crate::{Budget, Error, GuideCompiler, LogitsProcessor, Model, ModelInfo, Result, Tokenizer};

/// The options of a [`Generator`]. Start from [`Generator::builder`].
#[must_use]
pub struct GeneratorBuilder<M> {
    model: M,
    tokenizer: Tokenizer,
    factory: Box<Factory>,
    draft: Option<(M, usize)>,
    draft_rule: DraftRule,
    batched_processor: Option<LogitsProcessor>,
    max_sequences: usize,
    prompt_chunk: usize,
    budget: Budget,
    draws_padding: bool,
}

impl<M: Model> GeneratorBuilder<M> {
    pub(super) fn new(model: M, tokenizer: Tokenizer) -> Self {
        Self {
            model,
            tokenizer,
            factory: Box::new(|capacity| Ok(Box::new(CpuSampler::new(capacity)?))),
            draft: None,
            draft_rule: DraftRule::default(),
            batched_processor: None,
            max_sequences: 64,
            prompt_chunk: 512,
            budget: Budget::default(),
            draws_padding: false,
        }
    }

    /// Chooses where sampling runs, by default on a [`CpuSampler`]. For a GPU, pass
    /// `|capacity| Ok(Box::new(CudaSampler::new(capacity)?))`.
    ///
    /// The generator starts with a small sampler, and replaces it as the requests' needs change.
    pub fn backend(
        mut self,
        make: impl FnMut(Capacity) -> sampler_host::Result<Box<dyn BatchSampler>> + Send + 'static,
    ) -> Self {
        self.factory = Box::new(make);
        self
    }

    /// Has a smaller model with the same vocabulary propose up to `tokens` tokens for each call of
    /// the main one. Requests with beam search or a `lookahead_config` do not use it.
    ///
    /// For models of two types, make both a `Box<dyn Model>`.
    pub fn draft_model(mut self, model: M, tokens: usize) -> Self {
        self.draft = Some((model, tokens));
        self
    }

    /// Chooses which of the draft model's tokens stay.
    pub fn draft_rule(mut self, rule: DraftRule) -> Self {
        self.draft_rule = rule;
        self
    }

    /// Sets the processor that requests opt into with `apply_batched_logits_processor`. It gets the
    /// rows of all of them at once, after each request's own processors.
    pub fn batched_logits_processor(mut self, processor: LogitsProcessor) -> Self {
        self.batched_processor = Some(processor);
        self
    }

    /// How many sequences run at once, 64 by default. Further requests wait, and one that is wider
    /// than this runs alone.
    pub fn max_sequences(mut self, sequences: usize) -> Self {
        self.max_sequences = sequences;
        self
    }

    /// How many tokens of a prompt go into one call of the model or the draft model, 512 by
    /// default. This bounds how long a prompt holds up other requests.
    pub fn prompt_chunk(mut self, tokens: usize) -> Self {
        self.prompt_chunk = tokens;
        self
    }

    /// Sets what each request may use. [`Preparer::budget`] sets it for single requests.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budget = budget;
        self
    }

    /// Lets the ids past the tokenizer's last token be drawn, for a model that gives them a meaning.
    /// They have no text, and are banned by default.
    pub fn draws_padding(mut self, is_drawn: bool) -> Self {
        self.draws_padding = is_drawn;
        self
    }

    /// Checks the options and makes the first sampler.
    ///
    /// # Errors
    ///
    /// [`Error::Param`] names an option that cannot work. [`Error::Model`] is for an end id outside
    /// the model's vocabulary, and [`Error::Sampler`] comes from the back end.
    pub fn build(self) -> Result<Generator<M>> {
        check_range("max_sequences", self.max_sequences, 1..=MAX_BATCH)?;
        if self.prompt_chunk == 0 {
            return Err(Error::param("prompt_chunk", "must be 1 or more"));
        }
        let mut info = self.model.info();
        info.context_length = info.context_length.min(MAX_HISTORY);
        if let Some(id) = (info.end_ids.iter()).find(|&&id| id as usize >= info.vocab_size) {
            let vocab = info.vocab_size;
            let problem = format!("its end id {id} is outside its vocabulary of {vocab}");
            return Err(Error::model(problem));
        }
        let drafting = match &self.draft {
            Some((model, tokens)) => {
                Some(drafting(&info, &model.info(), *tokens, self.draft_rule)?)
            }
            None if self.draft_rule != DraftRule::default() => {
                return Err(Error::param("draft_rule", "needs a `draft_model`"));
            }
            None => None,
        };
        let draft_len = drafting.map_or(0, |drafting| drafting.tokens);
        let backend = Backend::new(self.factory, info.vocab_size, draft_len, self.max_sequences)?;
        // An empty tokenizer stands in for none, where a caller works with ids alone.
        let first_padding_id = match self.draws_padding || self.tokenizer.is_empty() {
            true => info.vocab_size,
            false => self.tokenizer.len(),
        };
        let setup = Setup {
            guides: GuideCompiler::new(&self.tokenizer, info.vocab_size),
            info,
            tokenizer: self.tokenizer,
            batched_processor: self.batched_processor,
            drafting,
            first_padding_id,
        };
        Ok(Generator {
            backend,
            preparer: Preparer {
                setup: Arc::new(setup),
                budget: self.budget,
            },
            model: self.model,
            draft_model: self.draft.map(|(model, _)| model),
            max_sequences: self.max_sequences,
            prompt_chunk: self.prompt_chunk,
            waiting: BTreeMap::new(),
            running: Vec::new(),
            events: Vec::new(),
            next_request: 0,
            next_sequence: 0,
        })
    }
}

fn drafting(
    main: &ModelInfo,
    draft: &ModelInfo,
    tokens: usize,
    rule: DraftRule,
) -> Result<Drafting> {
    let (ours, theirs) = (main.vocab_size, draft.vocab_size);
    let problem = if !(1..=MAX_DRAFT_LEN).contains(&tokens) {
        format!("must propose from 1 to {MAX_DRAFT_LEN} tokens, not {tokens}")
    } else if ours != theirs {
        format!("has a vocabulary of {theirs}, but the model has {ours}")
    } else if draft.has_encoder {
        "cannot have an encoder".to_owned()
    } else {
        return Ok(Drafting {
            tokens,
            rule,
            context_length: draft.context_length,
        });
    };
    Err(Error::param("draft_model", problem))
}

impl<M> fmt::Debug for GeneratorBuilder<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GeneratorBuilder").finish_non_exhaustive()
    }
}
