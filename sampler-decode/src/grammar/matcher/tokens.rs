//! The two ways in which a grammar reads a token: as the text that it spells, and as itself.

use std::sync::Arc;

use llguidance::earley::lexerspec::LexemeIdx;
use llguidance::toktrie::{SimpleVob, TokTrie};

use super::reader::{Place, Reader};
use super::walk::allow_spelt;
use crate::grammar::compile::Compiled;
use crate::grammar::vocabulary::Vocabulary;
use crate::grammar::work::{Limit, Meter};

pub(super) struct Tokens {
    pub vocabulary: Arc<Vocabulary>,
    pub end_ids: SimpleVob,
    /// The lexemes that stand for tokens rather than text, such as `<|im_end|>`.
    token_lexemes: Vec<(LexemeIdx, SimpleVob)>,
}

impl Tokens {
    pub fn new(compiled: &Compiled, vocabulary: &Arc<Vocabulary>, end_ids: SimpleVob) -> Self {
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
        Self {
            vocabulary: Arc::clone(vocabulary),
            end_ids,
            token_lexemes,
        }
    }

    pub fn mask(
        &self,
        reader: &mut Reader,
        at: Place,
        meter: &mut Meter,
    ) -> Result<SimpleVob, Limit> {
        let (mut mask, tries) = self.take_slices(reader, at, meter)?;
        allow_spelt(&tries, &mut mask, at, |&at, byte| {
            reader.byte(at, byte, meter)
        })?;
        let mut named = self.named(reader, at, meter)?;
        mask.or(&named);
        if reader.is_complete(at, meter)? {
            mask.or(&self.end_ids);
            return Ok(mask);
        }
        // An end id may still be the very token that the grammar lacks.
        mask.sub(&self.end_ids);
        named.and(&self.end_ids);
        for token in named.iter() {
            let end = self.complete_with(reader, at, token, meter)?;
            mask.set(token as usize, end.is_some());
        }
        Ok(mask)
    }

    /// The place after a token of the vocabulary, if the mask allows it.
    pub fn accept(
        &self,
        reader: &mut Reader,
        at: Place,
        token: u32,
        meter: &mut Meter,
    ) -> Result<Option<Place>, Limit> {
        if !self.end_ids.is_allowed(token) {
            self.after(reader, at, token, meter)
        } else if reader.is_complete(at, meter)? {
            Ok(Some(at))
        } else {
            self.complete_with(reader, at, token, meter)
        }
    }

    /// The tokens of the slices that may follow whole, and the tries of the others that spell text.
    pub fn take_slices(
        &self,
        reader: &mut Reader,
        at: Place,
        meter: &mut Meter,
    ) -> Result<(SimpleVob, Vec<&TokTrie>), Limit> {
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
        Ok((mask, tries))
    }

    /// The tokens that the grammar names here.
    pub fn named(
        &self,
        reader: &mut Reader,
        at: Place,
        meter: &mut Meter,
    ) -> Result<SimpleVob, Limit> {
        let mut mask = self.vocabulary.empty_set();
        if let Some(at) = reader.flush(at, meter)? {
            let awaited = &reader.lexer.describe(at.lexer).possible;
            for (lexeme, tokens) in &self.token_lexemes {
                if awaited.contains(*lexeme) {
                    meter.charge_each(tokens.as_slice().len(), 1)?;
                    mask.or(tokens);
                }
            }
        }
        Ok(mask)
    }

    pub fn after(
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

    pub fn after_named(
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
    pub fn complete_with(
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
