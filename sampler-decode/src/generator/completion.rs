//! One output in the making: its tokens, its text, its place in a grammar, and when it ends.

use std::sync::{Arc, OnceLock};

use super::plan::Plan;
use crate::grammar::Grammar;
use crate::{Detokenizer, FinishReason, Piece, Result, StopReason, TokenLogprobs};

/// A chosen token, and all that is reported with it.
pub(super) struct Choice {
    pub logprobs: TokenLogprobs,
    pub kept: Option<usize>,
    /// Set if the request asks for generation logits or additional outputs.
    pub row: Option<Arc<RowRecord>>,
}

/// What the model gave at one position. Beams that branch there share it.
pub(super) struct RowRecord {
    /// Empty without `return_generation_logits`.
    pub logits: Vec<f32>,
    /// In the order of `additional_model_outputs`. The model lends its logits for as long as tokens
    /// are drawn, so it can only be asked for these afterwards.
    pub additional: OnceLock<Vec<Vec<f32>>>,
}

/// Clone it to follow a beam.
#[derive(Clone)]
pub(super) struct Completion {
    pub tokens: Vec<u32>,
    /// One for each of `tokens`.
    pub choices: Vec<Arc<Choice>>,
    pub text: String,
    pub cumulative_logprob: f64,
    pub finish_reason: Option<FinishReason>,
    pub stop_reason: Option<StopReason>,
    pub guide: Option<Guide>,
    /// How much of it has gone out in deltas.
    pub sent: Sent,
    detokenizer: Detokenizer,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Sent {
    pub tokens: usize,
    pub bytes: usize,
    pub is_finished: bool,
}

/// A place in a grammar, with the tokens that may follow it.
#[derive(Clone)]
pub(super) struct Guide {
    grammar: Grammar,
    pub mask: Arc<[u32]>,
}

impl Guide {
    pub fn accept(&mut self, token: u32) -> Result<()> {
        self.grammar.accept(token)?;
        self.mask = self.grammar.mask()?.into();
        Ok(())
    }

    /// Whether the text is complete and nothing may follow, not even an end id.
    fn is_exhausted(&mut self) -> Result<bool> {
        Ok(self.mask.iter().all(|&word| word == 0) && self.grammar.is_complete()?)
    }
}

impl Completion {
    pub fn new(plan: &Plan, grammar: Option<Grammar>) -> Result<Self> {
        let guide = |mut grammar: Grammar| -> Result<_> {
            let mask = grammar.mask()?.into();
            Ok(Guide { grammar, mask })
        };
        Ok(Self {
            tokens: Vec::new(),
            choices: Vec::new(),
            text: String::new(),
            cumulative_logprob: 0.0,
            finish_reason: None,
            stop_reason: None,
            guide: grammar.map(guide).transpose()?,
            sent: Sent::default(),
            detokenizer: Detokenizer::new(&plan.tokenizer, &plan.params)?,
        })
    }

    pub fn is_finished(&self) -> bool {
        self.finish_reason.is_some()
    }

    /// How many tokens could follow the next one.
    pub fn room_for_guesses(&self, plan: &Plan) -> usize {
        plan.params.max_tokens - self.tokens.len() - 1
    }

    /// The length of prompt and output.
    pub fn len(&self, plan: &Plan) -> usize {
        plan.prompt.len() + self.tokens.len()
    }

    /// Prompt and output, from a position on.
    pub fn since(&self, position: usize, plan: &Plan) -> Vec<u32> {
        let in_prompt = position.min(plan.prompt.len());
        [
            &plan.prompt[in_prompt..],
            &self.tokens[position - in_prompt..],
        ]
        .concat()
    }

    /// Appends a token, and ends the output if that is due.
    pub fn push(&mut self, choice: Choice, plan: &Plan) -> Result<()> {
        let token = choice.logprobs.token.id;
        let (is_end, is_last) = (
            plan.end_ids.contains(&token),
            plan.last_ids().contains(&token),
        );
        let keeps_stops = plan.params.include_stop_str_in_output;
        self.cumulative_logprob += f64::from(choice.logprobs.token.logprob);
        if is_end || !is_last || keeps_stops {
            self.tokens.push(token);
            self.choices.push(Arc::new(choice));
        }
        if is_last {
            let is_special = matches!(plan.tokenizer.piece(token), Some(Piece::Special(_)));
            if keeps_stops || is_end && is_special {
                self.detokenizer.push(token, &mut self.text);
            }
            self.stop_reason = (!is_end).then_some(StopReason::Token(token));
            self.finish(FinishReason::Stop);
        } else if let Some(stop) = self.detokenizer.push(token, &mut self.text) {
            self.stop_reason = Some(StopReason::String(stop.to_owned()));
            self.finish(FinishReason::Stop);
        } else if self.ends_grammar(token)? {
            self.finish(FinishReason::Stop);
        } else if self.tokens.len() == plan.params.max_tokens {
            self.finish(FinishReason::Length);
        }
        Ok(())
    }

    /// Ends the output, unless it has ended.
    pub fn finish(&mut self, reason: FinishReason) {
        self.detokenizer.finish(&mut self.text);
        self.finish_reason.get_or_insert(reason);
        self.guide = None;
    }

    fn ends_grammar(&mut self, token: u32) -> Result<bool> {
        let Some(guide) = &mut self.guide else {
            return Ok(false);
        };
        guide.accept(token)?;
        guide.is_exhausted()
    }
}
