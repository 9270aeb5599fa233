//! llguidance's own parser, for the forms of Lark that only it follows. Its work cannot be counted,
//! so it serves only under [`GrammarLimits::UNLIMITED`](super::GrammarLimits::UNLIMITED).

use llguidance::api::{GrammarWithLexer, StopReason, TopLevelGrammar};
use llguidance::toktrie::SimpleVob;

use super::compile::shorten;
use super::follow::stuck;
use super::vocabulary::Vocabulary;
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Unmetered {
    matcher: llguidance::Matcher,
    end_ids: SimpleVob,
    /// The token that stands for all the end ids.
    end: u32,
}

impl Unmetered {
    pub fn new(
        grammar: GrammarWithLexer,
        vocabulary: &Vocabulary,
        end_ids: SimpleVob,
    ) -> Result<Self> {
        let grammar = TopLevelGrammar::from_grammar(grammar);
        let matcher = llguidance::Matcher::new(vocabulary.factory()?.create_parser(grammar));
        match matcher.get_error() {
            Some(error) => Err(Error::Grammar(error)),
            None => Ok(Self {
                matcher,
                end_ids,
                end: vocabulary.size,
            }),
        }
    }

    pub fn mask(&mut self) -> Result<SimpleVob> {
        let mut mask = match self.matcher.compute_mask_or_eos() {
            Err(_) if self.is_at_dead_end() => return Ok(SimpleVob::alloc(self.end_ids.len())),
            mask => mask.map_err(stuck)?,
        };
        let is_complete = mask.is_allowed(self.end);
        mask.disallow_token(self.end);
        for id in self.end_ids.iter() {
            mask.set(id as usize, is_complete);
        }
        Ok(mask)
    }

    pub fn is_complete(&mut self) -> Result<bool> {
        Ok(!self.is_at_dead_end() && self.matcher.is_accepting().map_err(stuck)?)
    }

    /// Whether the token was allowed.
    pub fn accept(&mut self, token: u32) -> Result<bool> {
        match self.end_ids.is_allowed(token) {
            true => self.is_complete(),
            false => Ok(self.matcher.try_consume_tokens(&[token]).map_err(stuck)? == 1),
        }
    }

    /// llguidance counts this among its failures, and keeps only their text.
    fn is_at_dead_end(&self) -> bool {
        let error = self.matcher.get_error();
        error.is_some_and(|error| shorten(&error) == StopReason::NoExtensionBias.to_string())
    }
}
