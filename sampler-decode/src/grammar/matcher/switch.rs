//! Switches between free text and a grammar, also in the middle of a token.

use llguidance::toktrie::SimpleVob;

use super::reader::{Place, Reader};
use super::search::{Found, Search, Threads};
use super::sieve::Sieve;
use super::tokens::Tokens;
use super::walk::allow_spelt;
use crate::grammar::lazy::Lazy;
use crate::grammar::vocabulary::Vocabulary;
use crate::grammar::work::{Limit, Meter};
use crate::{Error, Result, Trigger};

const PER_TOKEN: u64 = 50;

/// Where a sequence stands.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(in crate::grammar) enum Position {
    /// In free text, looking for a trigger.
    Free(Threads),
    /// In the grammar.
    Bound(Place),
}

pub(super) struct Switch {
    search: Search,
    sieve: Sieve,
    /// The grammar's place before any text.
    start: Place,
    /// The search before any text.
    no_text: Threads,
    trigger_tokens: SimpleVob,
    /// The special tokens that the grammar reads as their names.
    spelt_specials: SimpleVob,
    /// If free text resumes after a sentence, which bytes can end one.
    last_bytes: Option<[bool; 256]>,
}

impl Switch {
    /// A switch for the grammar that begins at `start`, and the position before any text.
    pub fn new(
        lazy: &Lazy,
        start: Place,
        tokens: &Tokens,
        reader: &mut Reader,
        meter: &mut Meter,
    ) -> Result<(Self, Position)> {
        let vocabulary = &*tokens.vocabulary;
        let (search, no_text) = Search::new(&lazy.triggers, start, meter)?;
        let mut switch = Self {
            search,
            sieve: Sieve::default(),
            start,
            no_text: no_text.clone(),
            trigger_tokens: vocabulary.empty_set(),
            spelt_specials: lazy.named_specials(vocabulary, meter)?,
            last_bytes: lazy.last_bytes,
        };
        for (index, trigger) in lazy.triggers.iter().enumerate() {
            let at = Position::Bound(start);
            let is_read = match trigger {
                &Trigger::Token(token) => {
                    switch.add_token(token, vocabulary)?;
                    switch.after(tokens, reader, &at, token, meter)?.is_some()
                }
                Trigger::Word(word)
                    if switch.spell(reader, &at, word.as_bytes(), meter)?.is_none() =>
                {
                    meter.charge_each(vocabulary.size as usize, 5)?;
                    let named = |token| tokens.after_named(reader, start, token, meter);
                    vocabulary
                        .token_of(word)
                        .map(named)
                        .transpose()?
                        .flatten()
                        .is_some()
                }
                _ => true,
            };
            if !is_read {
                let problem =
                    format!("it has to read its triggers, but cannot begin with trigger {index}");
                return Err(Error::Grammar(problem));
            }
        }
        let first = match lazy.starts_free {
            true => Position::Free(no_text),
            false => Position::Bound(start),
        };
        Ok((switch, first))
    }

    fn add_token(&mut self, token: u32, vocabulary: &Vocabulary) -> Result<()> {
        if token >= vocabulary.size || !vocabulary.real.is_allowed(token) {
            let problem = format_args!("has token {token}, which the vocabulary lacks");
            return Err(Error::param("grammar_triggers", problem));
        }
        self.trigger_tokens.allow_token(token);
        let is_special = vocabulary.text_of(token).is_none();
        self.spelt_specials.set(token as usize, is_special);
        Ok(())
    }

    pub fn mask(
        &mut self,
        tokens: &Tokens,
        reader: &mut Reader,
        at: &Position,
        meter: &mut Meter,
    ) -> Result<SimpleVob, Limit> {
        let vocabulary = &*tokens.vocabulary;
        // Most tokens are settled in bulk. The doubtful ones are then tried one by one.
        let (mut mask, mut doubtful) = match *at {
            Position::Free(ref threads) => {
                let plain = (self.sieve).plain_tokens(&self.search, threads, vocabulary, meter)?;
                let mut doubtful = vocabulary.real.clone();
                doubtful.sub(&plain);
                doubtful.or(&self.trigger_tokens);
                (plain, doubtful)
            }
            Position::Bound(place) => {
                let (mut mask, tries) = tokens.take_slices(reader, place, meter)?;
                allow_spelt(&tries, &mut mask, at.clone(), |at, byte| {
                    self.byte(reader, at, byte, meter)
                })?;
                mask.or(&tokens.named(reader, place, meter)?);
                (mask, self.spelt_specials.clone())
            }
        };
        doubtful.or(&tokens.end_ids);
        for token in doubtful.iter() {
            let next = self.accept(tokens, reader, at, token, meter)?;
            mask.set(token as usize, next.is_some());
        }
        Ok(mask)
    }

    /// The position after a token of the vocabulary, if the mask allows it.
    pub fn accept(
        &self,
        tokens: &Tokens,
        reader: &mut Reader,
        at: &Position,
        token: u32,
        meter: &mut Meter,
    ) -> Result<Option<Position>, Limit> {
        meter.charge(PER_TOKEN)?;
        if !tokens.end_ids.is_allowed(token) {
            return self.after(tokens, reader, at, token, meter);
        }
        match *at {
            Position::Bound(place) if !reader.is_complete(place, meter)? => {
                if !self.spelt_specials.is_allowed(token) {
                    let end = tokens.complete_with(reader, place, token, meter)?;
                    return Ok(end.map(Position::Bound));
                }
                // An end id may be the very text that closes a tag.
                match self.after(tokens, reader, at, token, meter)? {
                    Some(Position::Bound(end)) if !reader.is_complete(end, meter)? => Ok(None),
                    end => Ok(end),
                }
            }
            _ => Ok(Some(at.clone())),
        }
    }

    fn after(
        &self,
        tokens: &Tokens,
        reader: &mut Reader,
        at: &Position,
        token: u32,
        meter: &mut Meter,
    ) -> Result<Option<Position>, Limit> {
        let vocabulary = &*tokens.vocabulary;
        let is_text = vocabulary.text_of(token).is_some();
        let place = match *at {
            Position::Free(_) if !vocabulary.real.is_allowed(token) => return Ok(None),
            Position::Free(_) if self.trigger_tokens.is_allowed(token) => {
                return self.after(tokens, reader, &Position::Bound(self.start), token, meter);
            }
            Position::Free(_) => self.start,
            Position::Bound(place) => {
                let may_close = is_text && self.last_bytes.is_some();
                if !may_close && !self.spelt_specials.is_allowed(token) {
                    return Ok(tokens
                        .after(reader, place, token, meter)?
                        .map(Position::Bound));
                }
                place
            }
        };
        match self.spell(reader, at, vocabulary.bytes_of(token), meter)? {
            // The grammar may name the token rather than spell it.
            None => Ok((tokens.after_named(reader, place, token, meter)?).map(Position::Bound)),
            spelt => Ok(spelt),
        }
    }

    /// The position after the bytes of one token.
    fn spell(
        &self,
        reader: &mut Reader,
        at: &Position,
        text: &[u8],
        meter: &mut Meter,
    ) -> Result<Option<Position>, Limit> {
        let mut at = at.clone();
        for &byte in text {
            match self.byte(reader, &at, byte, meter)? {
                Some(next) => at = next,
                None => return Ok(None),
            }
        }
        if let (Position::Free(threads), false) = (&at, text.is_empty())
            && let Found::Trigger(place) = self.search.found_at_end(threads, meter)?
        {
            return Ok(place.map(Position::Bound));
        }
        Ok(Some(at))
    }

    #[inline]
    fn byte(
        &self,
        reader: &mut Reader,
        at: &Position,
        byte: u8,
        meter: &mut Meter,
    ) -> Result<Option<Position>, Limit> {
        match *at {
            Position::Bound(place) => {
                let may_close =
                    (self.last_bytes.as_ref()).is_some_and(|last| last[usize::from(byte)]);
                Ok(match reader.byte(place, byte, meter)? {
                    Some(end) if may_close && reader.is_complete(end, meter)? => {
                        Some(Position::Free(self.no_text.clone()))
                    }
                    place => place.map(Position::Bound),
                })
            }
            Position::Free(ref threads) => {
                let read = |place, meter: &mut Meter| reader.byte(place, byte, meter);
                let threads = self.search.advance(threads, byte, meter, read)?;
                Ok(match self.search.found(&threads) {
                    Found::Nothing => Some(Position::Free(threads.into())),
                    Found::Trigger(place) => place.map(Position::Bound),
                })
            }
        }
    }
}
