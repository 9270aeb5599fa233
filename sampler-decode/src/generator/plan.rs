//! Holds a request's parameters against the model, and works out what follows from them.

use sampler_host::limits::{MAX_HISTORY, MAX_LOGPROBS};
use sampler_host::{LogprobsMode, SamplingParams};

use crate::grammar::{Grammar, GrammarCompiler};
use crate::params::refuse_any;
use crate::{Error, GenerationParams, LogitsProcessor, ModelInfo, Result, Tokenizer};

/// What stays the same while a request runs.
pub(super) struct Plan {
    /// With `max_tokens` lowered to what the context has room for.
    pub params: GenerationParams,
    /// What the outputs continue: the prompt, or what an encoder made of it.
    pub prompt: Vec<u32>,
    /// Empty under `ignore_eos`.
    pub end_ids: Vec<u32>,
    pub pad_id: Option<u32>,
    pub sampling: SamplingParams,
    /// The generator's, if the request opted in.
    pub batched_processor: Option<LogitsProcessor>,
    pub tokenizer: Tokenizer,
}

impl Plan {
    pub fn is_processed(&self) -> bool {
        self.batched_processor.is_some() || !self.params.logits_processor.is_empty()
    }

    /// The end ids and the stop ids.
    pub fn last_ids(&self) -> &[u32] {
        &self.sampling.fields().stop_token_ids
    }
}

/// What the requests of one generator share.
pub(super) struct Planner {
    pub info: ModelInfo,
    pub tokenizer: Tokenizer,
    batched_processor: Option<LogitsProcessor>,
    /// Made for the first guided request.
    compiler: Option<GrammarCompiler>,
}

impl Planner {
    pub fn new(
        mut info: ModelInfo,
        tokenizer: Tokenizer,
        batched_processor: Option<LogitsProcessor>,
    ) -> Self {
        info.context_length = info.context_length.min(MAX_HISTORY);
        Self {
            info,
            tokenizer,
            batched_processor,
            compiler: None,
        }
    }

    /// Refuses what this model or generator cannot do.
    pub fn check(&self, params: &GenerationParams) -> Result<()> {
        params.check()?;
        let (info, vocab) = (&self.info, self.info.vocab_size);
        let fits = params.sampling_params()?.check_vocab(vocab);
        fits.map_err(Error::refused_param)?;
        let is_outside = |id: Option<u32>| id.is_some_and(|id| id as usize >= vocab);
        let ids = [
            ("end_id", is_outside(params.end_id)),
            ("pad_id", is_outside(params.pad_id)),
        ];
        refuse_any(&ids, &format!("is outside the vocabulary of {vocab}"))?;

        let (least, most) = (params.min_tokens.unwrap_or(0), params.max_tokens);
        let problem = format!("is {least}, which is more than `max_tokens` ({most})");
        refuse_any(&[("min_tokens", least as usize > most)], &problem)?;

        let guesses = params.lookahead_config.is_some() && !info.scores_guesses;
        let problem = "needs a model that scores guesses";
        refuse_any(&[("lookahead_config", guesses)], problem)?;
        let batched = params.apply_batched_logits_processor && self.batched_processor.is_none();
        let problem = "needs a generator with a batched processor";
        refuse_any(&[("apply_batched_logits_processor", batched)], problem)?;
        if info.has_encoder {
            let over_prompt = [
                ("prompt_logprobs", params.prompt_logprobs.is_some()),
                ("return_context_logits", params.return_context_logits),
            ];
            let problem = "needs logits for the prompt, which an encoder does not give";
            refuse_any(&over_prompt, problem)?;
        } else {
            let encoder = [("return_encoder_output", params.return_encoder_output)];
            refuse_any(&encoder, "needs a model with an encoder")?;
        }
        let (mut names, known) = (
            params.additional_model_outputs.iter(),
            &info.additional_outputs,
        );
        match names.find(|name| !known.contains(name)) {
            Some(name) => Err(Error::param(
                "additional_model_outputs",
                format_args!("names {name:?}, but the model has only {known:?}"),
            )),
            None => Ok(()),
        }
    }

    /// `params` have been checked, and `prompt` leaves room for a token.
    pub fn plan(&self, prompt: Vec<u32>, params: &GenerationParams) -> Result<Plan> {
        let mut params = params.clone();
        params.max_tokens = (params.max_tokens).min(self.info.context_length - prompt.len());
        let mut end_ids = (params.end_id).map_or_else(|| self.info.end_ids.clone(), |id| vec![id]);
        let pad_id = params.pad_id.or(end_ids.first().copied());
        if params.ignore_eos {
            end_ids.clear();
        }
        Ok(Plan {
            sampling: self.sampling(&params, &end_ids)?,
            batched_processor: (self.batched_processor.clone())
                .filter(|_| params.apply_batched_logits_processor),
            tokenizer: self.tokenizer.clone(),
            params,
            prompt,
            end_ids,
            pad_id,
        })
    }

    pub fn grammar(&mut self, plan: &Plan) -> Result<Option<Grammar>> {
        let Some(guide) = &plan.params.guided_decoding else {
            return Ok(None);
        };
        let compiler = match &mut self.compiler {
            Some(compiler) => compiler,
            none => none.insert(GrammarCompiler::new(&self.tokenizer, self.info.vocab_size)?),
        };
        compiler.compile(guide, plan.last_ids()).map(Some)
    }

    fn sampling(&self, params: &GenerationParams, end_ids: &[u32]) -> Result<SamplingParams> {
        let mut fields = params.sampling_fields();
        // The sampler knows one end id, but `min_tokens` holds off stop ids in the same way.
        fields.end_id = None;
        fields.stop_token_ids.extend(end_ids);
        // A tokenizer can have tokens that the model lacks, and so cannot generate.
        let can_occur = |run: &Vec<u32>| run.iter().all(|&id| (id as usize) < self.info.vocab_size);
        let spellings = (params.bad.iter()).flat_map(|word| self.tokenizer.spellings(word));
        (fields.bad_token_sequences).extend(spellings.filter(can_occur));

        // Every output reports its cumulative logprob.
        let mut top = params.logprobs.unwrap_or(0) as usize;
        if params.use_beam_search {
            // A beam's candidates are the likeliest tokens of its processed distribution. The
            // second width's worth stands in for those that complete a stop string.
            let candidates = 2 * params.sequences() + fields.stop_token_ids.len();
            top = top.max(candidates.min(MAX_LOGPROBS));
            fields.logprobs_mode = LogprobsMode::Processed;
            fields.temperature.get_or_insert(1.0);
        }
        let sampling = fields.logprobs(top as u32).build();
        sampling.map_err(Error::refused_param)
    }
}
