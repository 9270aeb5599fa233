//! What all the requests of one generator share, and what it cannot do for them.

use crate::params::refuse_any;
use crate::{
    Error, GenerationParams, GuideCompiler, LogitsProcessor, ModelInfo, Result, Tokenizer,
};

/// Which of a draft model's tokens stay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DraftRule {
    /// Those that the main model draws too. The two share their noise, so they often agree, and a
    /// seed gives the same text as without a draft model.
    #[default]
    Match,
    /// Rejection sampling, which accepts as many as any rule can. The text has the main model's
    /// distribution, but is another one for the same seed. The draft's rows pass through the host.
    ///
    /// Requests with a grammar, a processor, Mirostat or a token to force still go by
    /// [`Match`](Self::Match).
    Rejection,
}

/// How the draft model is used.
#[derive(Clone, Copy)]
pub(super) struct Drafting {
    /// The most tokens in a draft.
    pub tokens: usize,
    pub rule: DraftRule,
    /// The draft model's.
    pub context_length: usize,
}

pub(super) struct Setup {
    pub info: ModelInfo,
    pub tokenizer: Tokenizer,
    pub batched_processor: Option<LogitsProcessor>,
    pub drafting: Option<Drafting>,
    /// The ids from here to the end of the vocabulary are padding, and are never drawn.
    pub first_padding_id: usize,
    pub guides: GuideCompiler,
}

impl Setup {
    /// Refuses what this model or generator cannot do.
    pub fn check(&self, params: &GenerationParams) -> Result<()> {
        params.check()?;
        let (info, vocab) = (&self.info, self.info.vocab_size);
        let is_outside = |id: Option<u32>| id.is_some_and(|id| id as usize >= vocab);
        let ids = [
            ("end_id", is_outside(params.end_id)),
            (
                "more_end_ids",
                is_outside(params.more_end_ids.iter().copied().max()),
            ),
            ("pad_id", is_outside(params.pad_id)),
        ];
        refuse_any(&ids, &format!("is outside the vocabulary of {vocab}"))?;
        params.check_forced_ids(vocab)?;
        let fits = params.sampling_params()?.check_vocab(vocab);
        fits.map_err(Error::refused_param)?;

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
}
