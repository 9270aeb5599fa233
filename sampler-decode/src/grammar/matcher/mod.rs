//! Which tokens may follow a position in a compiled grammar, or in the free text around it.

mod chart;
mod lexer;
mod reader;
mod search;
mod sieve;
mod switch;
mod tokens;
mod walk;

pub(super) use switch::Position;

use std::sync::Arc;

use llguidance::HashMap;
use llguidance::toktrie::SimpleVob;

use super::GrammarLimits;
use super::compile::Compiled;
use super::lazy::Lazy;
use super::vocabulary::Vocabulary;
use super::work::{Limit, Meter};
use crate::Result;
use reader::Reader;
use switch::Switch;
use tokens::Tokens;

/// Inside a string, or among the sequences of one request, a position often comes again.
const MASKS_KEPT: usize = 16;

/// Follows one grammar for any number of sequences, each of which holds only its [`Position`].
pub(super) struct Matcher {
    reader: Reader,
    tokens: Tokens,
    /// Without one, no position is free.
    switch: Option<Switch>,
    masks: HashMap<Position, SimpleVob>,
}

impl Matcher {
    /// A matcher, and the position before any text.
    pub fn new(
        compiled: &Compiled,
        lazy: Option<&Lazy>,
        vocabulary: &Arc<Vocabulary>,
        end_ids: SimpleVob,
        limits: &GrammarLimits,
        meter: &mut Meter,
    ) -> Result<(Self, Position)> {
        let (mut reader, start) = Reader::new(compiled, limits, meter)?;
        let tokens = Tokens::new(compiled, vocabulary, end_ids);
        let switch =
            |lazy| reader.explore(|reader| Switch::new(lazy, start, &tokens, reader, meter));
        let (switch, first) = lazy.map(switch).transpose()?.unzip();
        let matcher = Self {
            reader,
            tokens,
            switch,
            masks: HashMap::default(),
        };
        Ok((matcher, first.unwrap_or(Position::Bound(start))))
    }

    pub fn mask(&mut self, at: &Position, meter: &mut Meter) -> Result<SimpleVob, Limit> {
        meter.charge_each(self.tokens.end_ids.as_slice().len(), 1)?;
        if let Some(mask) = self.masks.get(at) {
            return Ok(mask.clone());
        }
        self.check(meter)?;
        let mask = self.reader.explore(|reader| match (&mut self.switch, at) {
            (Some(switch), _) => switch.mask(&self.tokens, reader, at, meter),
            (None, &Position::Bound(at)) => self.tokens.mask(reader, at, meter),
            (None, Position::Free(_)) => unreachable!("only a switch gives a free position"),
        })?;
        if self.masks.len() == MASKS_KEPT {
            self.masks.clear();
        }
        self.masks.insert(at.clone(), mask.clone());
        Ok(mask)
    }

    pub fn is_complete(&mut self, at: &Position, meter: &mut Meter) -> Result<bool, Limit> {
        self.check(meter)?;
        match *at {
            Position::Free(_) => Ok(true),
            Position::Bound(at) => self.reader.explore(|reader| reader.is_complete(at, meter)),
        }
    }

    /// The position after a token of the vocabulary, if the mask allows it.
    pub fn accept(
        &mut self,
        at: &Position,
        token: u32,
        meter: &mut Meter,
    ) -> Result<Option<Position>, Limit> {
        self.check(meter)?;
        let (tokens, reader) = (&self.tokens, &mut self.reader);
        let next = match (&self.switch, at) {
            (Some(switch), _) => switch.accept(tokens, reader, at, token, meter),
            (None, &Position::Bound(at)) => {
                (tokens.accept(reader, at, token, meter)).map(|at| at.map(Position::Bound))
            }
            (None, Position::Free(_)) => unreachable!("only a switch gives a free position"),
        };
        reader.finish_token();
        next
    }

    fn check(&self, meter: &Meter) -> Result<(), Limit> {
        match self.reader.lexer.has_failed() {
            true => Err(meter.limit()),
            false => Ok(()),
        }
    }
}
