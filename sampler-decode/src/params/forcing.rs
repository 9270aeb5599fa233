//! The parameters that force tokens: reasoning's, and an output's first and last.

use super::{GenerationParams, refuse_any};
use crate::Result;
use crate::limits::MAX_REASONING_ENDS;
use crate::text::check_strings;

const USUAL_START: &str = "<think>";
const USUAL_END: &str = "</think>";

/// The tokens that are forced by their place in an output.
#[derive(Clone, Copy)]
pub(crate) struct ForcedEnds {
    first: Option<u32>,
    last: Option<u32>,
    max_tokens: usize,
}

impl ForcedEnds {
    /// The token that must follow `output_len` others. As in transformers, the last wins.
    pub fn at(&self, output_len: usize) -> Option<u32> {
        let last = self.last.filter(|_| output_len + 1 == self.max_tokens);
        last.or(self.first.filter(|_| output_len == 0))
    }
}

impl GenerationParams {
    pub(crate) fn forced_ends(&self, prompt_len: usize) -> ForcedEnds {
        ForcedEnds {
            first: self.forced_bos_token_id.filter(|_| prompt_len == 1),
            last: self.forced_eos_token_id,
            max_tokens: self.max_tokens,
        }
    }

    /// Whether what may come next has to be worked out after each token.
    pub(crate) fn is_guided(&self) -> bool {
        self.guided_decoding.is_some() || self.reasoning_budget_tokens.is_some()
    }

    /// The start marker and one or more end markers, if the request speaks of reasoning.
    pub(crate) fn reasoning_markers(&self) -> Option<(Option<&str>, Vec<&str>)> {
        let (start, ends) = (self.reasoning_start_str.as_deref(), &self.reasoning_end_str);
        if !ends.is_empty() {
            return Some((start, ends.iter().map(String::as_str).collect()));
        }
        let is_meant = start.is_some() || self.reasoning_budget_tokens.is_some();
        is_meant.then(|| (start.or(Some(USUAL_START)), vec![USUAL_END]))
    }

    pub(super) fn check_forcing(&self) -> Result<()> {
        check_strings("reasoning_start_str", self.reasoning_start_str.as_slice())?;
        let too_many = [(
            "reasoning_end_str",
            self.reasoning_end_str.len() > MAX_REASONING_ENDS,
        )];
        refuse_any(
            &too_many,
            &format!("has more strings than the limit of {MAX_REASONING_ENDS}"),
        )?;
        check_strings("reasoning_end_str", &self.reasoning_end_str)?;
        let message = self.reasoning_budget_message.as_ref();
        let message = message.filter(|message| !message.is_empty());
        check_strings("reasoning_budget_message", message.as_slice())?;
        let problem = "cannot be combined with `guided_decoding` or `reasoning_budget_tokens`";
        self.refuse_forced_ids(|_| self.is_guided(), problem)
    }

    pub(crate) fn check_forced_ids(&self, vocab: usize) -> Result<()> {
        let problem = format!("is outside the vocabulary of {vocab}");
        self.refuse_forced_ids(|id| id as usize >= vocab, &problem)
    }

    fn refuse_forced_ids(&self, is_bad: impl Fn(u32) -> bool, problem: &str) -> Result<()> {
        let ids = [
            ("forced_bos_token_id", self.forced_bos_token_id),
            ("forced_eos_token_id", self.forced_eos_token_id),
        ];
        refuse_any(
            &ids.map(|(field, id)| (field, id.is_some_and(&is_bad))),
            problem,
        )
    }
}
