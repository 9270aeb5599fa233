//! Which tokens may follow a place in a compiled grammar.

mod chart;
mod lexer;
mod reader;

pub(super) use reader::Place;

use std::sync::Arc;

use llguidance::HashMap;
use llguidance::earley::lexerspec::LexemeIdx;
use llguidance::toktrie::{Recognizer, SimpleVob};

use super::GrammarLimits;
use super::compile::Compiled;
use super::vocabulary::Vocabulary;
use super::work::{Limit, Meter};
use reader::Reader;

/// Inside a string, or among the sequences of one request, a place often comes again.
const MASKS_KEPT: usize = 16;

/// Follows one grammar for any number of sequences, each of which holds only its [`Place`].
pub(super) struct Matcher {
    reader: Reader,
    vocabulary: Arc<Vocabulary>,
    end_ids: SimpleVob,
    /// The lexemes that stand for tokens rather than text, such as `<|im_end|>`.
    token_lexemes: Vec<(LexemeIdx, SimpleVob)>,
    masks: HashMap<Place, SimpleVob>,
}

impl Matcher {
    /// A matcher, and the place before any text.
    pub fn new(
        compiled: &Compiled,
        vocabulary: &Arc<Vocabulary>,
        end_ids: SimpleVob,
        limits: &GrammarLimits,
        meter: &mut Meter,
    ) -> Result<(Self, Place), Limit> {
        let (reader, start) = Reader::new(compiled, limits, meter)?;
        let spec = compiled.grammar.lexer_spec();
        let mut token_lexemes = Vec::new();
        // llguidance lists them in order, but without their ids.
        let mut naming = spec
            .token_range_lexemes(&spec.all_lexemes())
            .into_iter()
            .peekable();
        for id in spec.all_lexemes().iter() {
            if let Some(lexeme) = naming.next_if(|&next| std::ptr::eq(next, spec.lexeme_spec(id))) {
                let mut tokens = vocabulary.empty_set();
                let named = vocabulary.real.iter().filter(|&t| lexeme.contains_token(t));
                named.for_each(|token| tokens.allow_token(token));
                token_lexemes.push((id, tokens));
            }
        }
        let matcher = Self {
            reader,
            vocabulary: Arc::clone(vocabulary),
            end_ids,
            token_lexemes,
            masks: HashMap::default(),
        };
        Ok((matcher, start))
    }

    pub fn mask(&mut self, at: Place, meter: &mut Meter) -> Result<SimpleVob, Limit> {
        meter.charge_each(self.end_ids.as_slice().len(), 1)?;
        if let Some(mask) = self.masks.get(&at) {
            return Ok(mask.clone());
        }
        self.check(meter)?;
        let tokens = Tokens {
            vocabulary: &self.vocabulary,
            token_lexemes: &self.token_lexemes,
        };
        let mask = self.reader.explore(|reader| {
            let mut mask = tokens.spelt(reader, at, meter)?;
            let mut named = tokens.named(reader, at, meter)?;
            mask.or(&named);
            if reader.is_complete(at, meter)? {
                mask.or(&self.end_ids);
                return Ok(mask);
            }
            // An end id may still be the very token that the grammar lacks.
            mask.sub(&self.end_ids);
            named.and(&self.end_ids);
            for token in named.iter() {
                let end = tokens.complete_with(reader, at, token, meter)?;
                mask.set(token as usize, end.is_some());
            }
            Ok(mask)
        })?;
        if self.masks.len() == MASKS_KEPT {
            self.masks.clear();
        }
        self.masks.insert(at, mask.clone());
        Ok(mask)
    }

    pub fn is_complete(&mut self, at: Place, meter: &mut Meter) -> Result<bool, Limit> {
        self.check(meter)?;
        self.reader.explore(|reader| reader.is_complete(at, meter))
    }

    /// The place after a token of the vocabulary, if the mask allows it.
    pub fn accept(
        &mut self,
        at: Place,
        token: u32,
        meter: &mut Meter,
    ) -> Result<Option<Place>, Limit> {
        self.check(meter)?;
        let tokens = Tokens {
            vocabulary: &self.vocabulary,
            token_lexemes: &self.token_lexemes,
        };
        let reader = &mut self.reader;
        let place = if !self.end_ids.is_allowed(token) {
            tokens.after(reader, at, token, meter)
        } else if reader.is_complete(at, meter)? {
            Ok(Some(at))
        } else {
            tokens.complete_with(reader, at, token, meter)
        };
        reader.finish_token();
        place
    }

    fn check(&self, meter: &Meter) -> Result<(), Limit> {
        match self.reader.lexer.has_failed() {
            true => Err(meter.limit()),
            false => Ok(()),
        }
    }
}

/// The two ways to read a token: as the text that it spells, and as itself.
struct Tokens<'a> {
    vocabulary: &'a Vocabulary,
    token_lexemes: &'a [(LexemeIdx, SimpleVob)],
}

impl Tokens<'_> {
    /// The tokens whose text may follow.
    fn spelt(&self, reader: &mut Reader, at: Place, meter: &mut Meter) -> Result<SimpleVob, Limit> {
        let mut mask = self.vocabulary.empty_set();
        let mut tries = vec![&self.vocabulary.unsliced];
        for (index, slice) in self.vocabulary.slices.iter().enumerate() {
            match reader.lexer.takes_slice(at.lexer, index, meter)? {
                true => mask.or(&slice.tokens),
                false => tries.push(&slice.own),
            }
        }
        if tries.len() > self.vocabulary.slices.len() {
            tries = vec![&self.vocabulary.text];
        }
        let mut walk = Walk {
            reader,
            meter,
            path: vec![at],
            outcome: Ok(()),
        };
        for trie in tries {
            trie.add_bias(&mut walk, &mut mask, &[]);
        }
        walk.outcome.map(|()| mask)
    }

    /// The tokens that the grammar names here.
    fn named(&self, reader: &mut Reader, at: Place, meter: &mut Meter) -> Result<SimpleVob, Limit> {
        let mut mask = self.vocabulary.empty_set();
        if let Some(at) = reader.flush(at, meter)? {
            let awaited = &reader.lexer.describe(at.lexer).possible;
            for (lexeme, tokens) in self.token_lexemes {
                if awaited.contains(*lexeme) {
                    meter.charge_each(tokens.as_slice().len(), 1)?;
                    mask.or(tokens);
                }
            }
        }
        Ok(mask)
    }

    fn after(
        &self,
        reader: &mut Reader,
        at: Place,
        token: u32,
        meter: &mut Meter,
    ) -> Result<Option<Place>, Limit> {
        let text = self.vocabulary.text_of(token);
        let mut spelt = text.map(|_| at);
        for &byte in text.unwrap_or_default() {
            let Some(place) = spelt else { break };
            spelt = reader.byte(place, byte, meter)?;
        }
        match (self.after_named(reader, at, token, meter)?, spelt) {
            (Some(named), Some(spelt)) => reader.either(named, spelt, meter).map(Some),
            (named, spelt) => Ok(named.or(spelt)),
        }
    }

    fn after_named(
        &self,
        reader: &mut Reader,
        at: Place,
        token: u32,
        meter: &mut Meter,
    ) -> Result<Option<Place>, Limit> {
        meter.charge_each(self.token_lexemes.len() + 1, 20)?;
        let naming = (self.token_lexemes.iter()).filter(|(_, tokens)| tokens.is_allowed(token));
        let lexemes: Vec<_> = naming.map(|(lexeme, _)| lexeme.0).collect();
        if lexemes.is_empty() {
            return Ok(None);
        }
        match reader.flush(at, meter)? {
            Some(at) => reader.lexemes(at, &lexemes, meter),
            None => Ok(None),
        }
    }

    /// The place after a token that the grammar names, if the text is complete there.
    fn complete_with(
        &self,
        reader: &mut Reader,
        at: Place,
        token: u32,
        meter: &mut Meter,
    ) -> Result<Option<Place>, Limit> {
        match self.after_named(reader, at, token, meter)? {
            Some(end) if reader.is_complete(end, meter)? => Ok(Some(end)),
            _ => Ok(None),
        }
    }
}

/// A walk through a trie of tokens, which gives up at the first limit.
struct Walk<'a> {
    reader: &'a mut Reader,
    meter: &'a mut Meter,
    /// The place before each byte of the current token, and after the last.
    path: Vec<Place>,
    outcome: Result<(), Limit>,
}

impl Recognizer for Walk<'_> {
    #[inline]
    fn try_push_byte(&mut self, byte: u8) -> bool {
        if let (Ok(()), Some(&from)) = (&self.outcome, self.path.last()) {
            match self.reader.byte(from, byte, self.meter) {
                Ok(Some(place)) => {
                    self.path.push(place);
                    return true;
                }
                Ok(None) => {}
                Err(limit) => self.outcome = Err(limit),
            }
        }
        false
    }

    #[inline]
    fn pop_bytes(&mut self, count: usize) {
        self.path.truncate(self.path.len() - count);
    }

    fn collapse(&mut self) {}

    fn trie_finished(&mut self) {
        self.path.truncate(1);
    }
}
