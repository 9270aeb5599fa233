//! Follows a compiled grammar, token by token.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::compile::{CRASHED, shorten, unless_it_panics};
use super::matcher::{Matcher, Position};
use super::unmetered::Unmetered;
use super::work::{Limit, Meter};
use super::{GrammarLimits, Unenforced};
use crate::{Error, Result};

/// One sequence's place in a grammar. Clone it to follow a beam, which costs a few words.
///
/// Grammars from different calls of [`compile`](super::GrammarCompiler::compile) make masks in parallel. Clones of
/// one share what has been worked out, and its budget of bytes, so they take turns.
#[derive(Clone)]
pub struct Grammar {
    engine: Engine,
    vocab_size: u32,
    unenforced: Arc<[Unenforced]>,
    last_mask_work: u64,
    work_since_mask: u64,
}

#[derive(Clone)]
pub(super) enum Engine {
    Metered(Metered),
    Unmetered(Box<Unmetered>),
}

#[derive(Clone)]
pub(super) struct Metered {
    /// `None` once llguidance's lexer has panicked.
    matcher: Arc<Mutex<Option<Matcher>>>,
    position: Position,
    limits: GrammarLimits,
}

impl Grammar {
    pub(super) fn new(engine: Engine, vocab_size: u32, unenforced: Vec<Unenforced>) -> Self {
        Self {
            engine,
            vocab_size,
            unenforced: unenforced.into(),
            last_mask_work: 0,
            work_since_mask: 0,
        }
    }

    /// The tokens that may come next: token `i` is bit `i % 32` of word `i / 32`. There are none
    /// at a dead end, where the vocabulary cannot spell what has to follow.
    ///
    /// # Errors
    ///
    /// [`Error::Guidance`] if the grammar passes one of its [`GrammarLimits`], or if llguidance
    /// fails on it.
    pub fn mask(&mut self) -> Result<Vec<u32>> {
        let mask = match &mut self.engine {
            Engine::Metered(engine) => engine.run(&mut self.work_since_mask, Matcher::mask),
            Engine::Unmetered(engine) => engine.mask(),
        };
        self.last_mask_work = std::mem::take(&mut self.work_since_mask);
        Ok(mask?.as_slice()[..self.vocab_size.div_ceil(32) as usize].to_vec())
    }

    /// Whether the text so far is a whole sentence of the grammar.
    ///
    /// # Errors
    ///
    /// As for [`mask`](Self::mask).
    pub fn is_complete(&mut self) -> Result<bool> {
        match &mut self.engine {
            Engine::Metered(engine) => engine.run(&mut self.work_since_mask, Matcher::is_complete),
            Engine::Unmetered(engine) => engine.is_complete(),
        }
    }

    /// Moves past a token.
    ///
    /// # Errors
    ///
    /// [`Error::Guidance`] if the grammar does not allow the token, or as for
    /// [`mask`](Self::mask). The place stays as it was.
    pub fn accept(&mut self, token: u32) -> Result<()> {
        match self.try_accept(token)? {
            true => Ok(()),
            false => Err(Error::not_allowed(token)),
        }
    }

    /// Moves past a token if it is allowed, and returns whether it was.
    pub(crate) fn try_accept(&mut self, token: u32) -> Result<bool> {
        match &mut self.engine {
            _ if token >= self.vocab_size => Ok(false),
            Engine::Metered(engine) => {
                let next = engine.run(&mut self.work_since_mask, |matcher, at, meter| {
                    matcher.accept(at, token, meter)
                })?;
                Ok(next.map(|next| engine.position = next).is_some())
            }
            Engine::Unmetered(engine) => engine.accept(token),
        }
    }

    /// Whether it is waiting for a trigger.
    pub(crate) fn is_free(&self) -> bool {
        matches!(&self.engine, Engine::Metered(engine) if matches!(engine.position, Position::Free(_)))
    }

    /// The keywords of its schema that an output may break.
    pub fn unenforced(&self) -> &[Unenforced] {
        &self.unenforced
    }

    /// What the last mask cost, with the tokens accepted since the one before, in the unit of
    /// [`GrammarLimits`]. A scheduler can use it to share its time fairly.
    pub fn last_mask_work(&self) -> u64 {
        self.last_mask_work
    }
}

impl Metered {
    pub fn new(matcher: Matcher, position: Position, limits: GrammarLimits) -> Self {
        let matcher = Arc::new(Mutex::new(Some(matcher)));
        Self {
            matcher,
            position,
            limits,
        }
    }

    /// Does one task within the budget of a mask, and adds its cost to `work`.
    fn run<T>(
        &self,
        work: &mut u64,
        task: impl FnOnce(&mut Matcher, &Position, &mut Meter) -> Result<T, Limit>,
    ) -> Result<T> {
        let mut shared = self.matcher.lock().map_err(|_| stuck(CRASHED))?;
        let matcher = shared.as_mut().ok_or_else(|| stuck(CRASHED))?;
        let mut meter = Meter::for_mask(&self.limits);
        let result = unless_it_panics(|| task(matcher, &self.position, &mut meter));
        *work = work.saturating_add(meter.spent());
        if result.is_none() {
            *shared = None;
        }
        result.ok_or_else(|| stuck(CRASHED))?.map_err(stuck)
    }
}

impl fmt::Debug for Grammar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grammar").finish_non_exhaustive()
    }
}

pub(super) fn stuck(cause: impl fmt::Display) -> Error {
    Error::Guidance(shorten(&cause.to_string()))
}
