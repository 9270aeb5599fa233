//! One output in the making: its tokens, its text, its place in a grammar, and when it ends.

use super::follower::Follower;
use super::plan::Plan;
use super::transcript::Transcript;
use crate::{Detokenizer, FinishReason, Piece, Result, StopReason};

/// Clone it to follow a beam.
#[derive(Clone)]
pub(super) struct Completion {
    pub transcript: Transcript,
    pub cumulative_logprob: f64,
    pub finish_reason: Option<FinishReason>,
    pub stop_reason: Option<StopReason>,
    pub guide: Option<Follower>,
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

impl Completion {
    /// An empty output.
    pub fn new(plan: &Plan, guide: Option<Follower>) -> Result<Self> {
        let has_logprobs = plan.sampling.fields().logprobs.is_some();
        Ok(Self {
            transcript: Transcript::default(),
            cumulative_logprob: if has_logprobs { 0.0 } else { f64::NAN },
            finish_reason: None,
            stop_reason: None,
            guide,
            sent: Sent::default(),
            detokenizer: Detokenizer::new(&plan.tokenizer, &plan.params)?,
        })
    }

    pub fn is_finished(&self) -> bool {
        self.finish_reason.is_some()
    }

    /// How many tokens could follow the next one.
    pub fn room_for_guesses(&self, plan: &Plan) -> usize {
        plan.params.max_tokens - self.transcript.len() - 1
    }

    /// The length of prompt and output.
    pub fn len(&self, plan: &Plan) -> usize {
        plan.prompt.len() + self.transcript.len()
    }

    /// Prompt and output, from a position on.
    pub fn since(&self, position: usize, plan: &Plan) -> Vec<u32> {
        let in_prompt = position.min(plan.prompt.len());
        let output = self.transcript.tokens_since(position - in_prompt);
        [&plan.prompt[in_prompt..], &output].concat()
    }

    /// The tokens that its grammar allows next, if it has one and the mask has been made.
    pub fn mask(&self) -> Option<&[u32]> {
        self.guide.as_ref()?.mask()
    }

    /// Whether [`follow_grammar`](Self::follow_grammar) has to come before the next draw.
    pub fn awaits_mask(&self) -> bool {
        (self.guide.as_ref()).is_some_and(|guide| guide.allowed().is_none())
    }

    /// The token that has to come next, if there is no choice.
    pub fn forced(&self, plan: &Plan) -> Option<u32> {
        let by_place = plan.params.forced_ends(plan.prompt.len());
        (by_place.at(self.transcript.len())).or_else(|| self.guide.as_ref()?.forced())
    }

    /// Whether a token would end the output as an end id, a stop id or the end of a stop string.
    pub fn would_stop_at(&self, token: u32, plan: &Plan) -> bool {
        let completes_string =
            || (self.detokenizer.clone().push(token, &mut String::new())).is_some();
        plan.is_last(token) || !plan.params.stop.is_empty() && completes_string()
    }

    /// Appends a token, and ends the output if that is due. Returns whether the token is among the
    /// output's ids, which a stop id may not be.
    pub fn push(&mut self, token: u32, plan: &Plan) -> bool {
        let (is_end, is_last) = (plan.is_end(token), plan.is_last(token));
        let keeps_stops = plan.params.include_stop_str_in_output;
        let is_listed = is_end || !is_last || keeps_stops;
        let latest = &mut self.transcript.latest;
        latest.tokens.extend(is_listed.then_some(token));
        if is_last {
            let is_special = matches!(plan.tokenizer.piece(token), Some(Piece::Special(_)));
            if keeps_stops || is_end && is_special {
                self.detokenizer.push(token, &mut latest.text);
            }
            self.stop_reason = (!is_end).then_some(StopReason::Token(token));
            self.finish(FinishReason::Stop);
        } else if let Some(stop) = self.detokenizer.push(token, &mut latest.text) {
            self.stop_reason = Some(StopReason::String(stop.to_owned()));
            self.finish(FinishReason::Stop);
        } else {
            if let Some(guide) = &mut self.guide {
                guide.push(token);
            }
            if !self.grammar_can_end_it(plan) {
                self.end_if_full(plan);
            }
        }
        is_listed
    }

    /// Makes the mask that follows the last token, unless the output turns out to have ended.
    pub fn follow_grammar(&mut self, plan: &Plan, work: &mut u64) -> Result<()> {
        self.end_if_exhausted(plan, work)?;
        (self.guide.as_mut()).map_or(Ok(()), |guide| guide.catch_up(work))
    }

    /// Settles whether the last token ended the output, where `push` left that to the grammar.
    pub fn end_if_exhausted(&mut self, plan: &Plan, work: &mut u64) -> Result<()> {
        if self.grammar_can_end_it(plan)
            && let Some(guide) = &mut self.guide
        {
            match guide.is_exhausted(work)? {
                true => self.finish(FinishReason::Stop),
                false => self.end_if_full(plan),
            }
        }
        Ok(())
    }

    /// Ends the output, unless it has ended.
    pub fn finish(&mut self, reason: FinishReason) {
        self.detokenizer.finish(&mut self.transcript.latest.text);
        self.finish_reason.get_or_insert(reason);
        self.guide = None;
    }

    /// A complete text is usually ended by drawing an end id or a stop id. With none of those, it
    /// ends where the grammar allows nothing more.
    fn grammar_can_end_it(&self, plan: &Plan) -> bool {
        self.guide.is_some() && plan.last_ids().is_empty()
    }

    fn end_if_full(&mut self, plan: &Plan) {
        if self.transcript.len() == plan.params.max_tokens {
            self.finish(FinishReason::Length);
        }
    }
}
