//! Guided decoding: which tokens a grammar allows next.
//!
//! A request is first written as Lark or as a plain JSON schema, and priced (`lark`, `schema`,
//! `regex`). llguidance compiles that into rules and *lexemes*, the regexes at their leaves
//! (`compile`). `matcher` follows those, and counts its own work.

mod compile;
mod gbnf;
mod lark;
mod limits;
mod matcher;
mod regex;
mod schema;
mod step_bound;
#[cfg(test)]
mod tests;
mod unenforced;
mod unmetered;
mod vocabulary;
mod work;

pub use limits::GrammarLimits;
pub use unenforced::Unenforced;

use std::fmt;
use std::sync::{Arc, Mutex};

use llguidance::toktrie::SimpleVob;

use crate::{Error, GuidedDecoding, Result, Tokenizer};
use compile::{CRASHED, Source, shorten, unless_it_panics, with_stack_for};
use matcher::{Matcher, Place};
use unmetered::Unmetered;
use vocabulary::Vocabulary;
use work::{Limit, Meter};

/// Compiles grammars for one vocabulary, on any thread. Making one indexes every token, so keep it.
/// Clones share the index.
///
/// ```
/// use sampler_decode::{GrammarCompiler, GuidedDecoding, Piece, Tokenizer};
///
/// let tokenizer = Tokenizer::from_pieces(["yes", "no", "maybe", "<end>"].map(Piece::text));
/// let compiler = GrammarCompiler::new(&tokenizer, 4)?;
/// let answer = GuidedDecoding::Grammar(r#"root ::= "yes" | "no""#.into());
/// let mut grammar = compiler.compile(&answer, &[3])?;
/// assert_eq!(grammar.mask()?, [0b0011]);
/// grammar.accept(1)?;
/// assert_eq!(grammar.mask()?, [0b1000]);
/// # Ok::<(), sampler_decode::Error>(())
/// ```
#[derive(Clone)]
pub struct GrammarCompiler {
    vocabulary: Arc<Vocabulary>,
    limits: GrammarLimits,
}

impl GrammarCompiler {
    /// `vocab_size` is the model's, which may differ from the number of tokens that have text.
    ///
    /// # Errors
    ///
    /// [`Error::Tokenizer`] if llguidance cannot index the tokens.
    pub fn new(tokenizer: &Tokenizer, vocab_size: usize) -> Result<Self> {
        let vocabulary = unless_it_panics(|| Vocabulary::new(tokenizer, vocab_size as u32));
        let unusable = || Error::Tokenizer("llguidance cannot index its tokens".into());
        Ok(Self {
            vocabulary: Arc::new(vocabulary.ok_or_else(unusable)??),
            limits: GrammarLimits::default(),
        })
    }

    /// Gives each grammar that it compiles this budget in place of the default.
    #[must_use]
    pub fn with_limits(self, limits: GrammarLimits) -> Self {
        Self { limits, ..self }
    }

    /// Compiles a grammar. `end_ids` are allowed exactly where the text so far is complete, or where
    /// the grammar names one of them as its last token.
    ///
    /// # Errors
    ///
    /// [`Error::Grammar`] if it is malformed, passes a limit, or is a schema that no value fits or
    /// that `strict` refuses. [`Error::Param`] if an end id lies outside the vocabulary.
    /// [`Error::Tokenizer`] if it needs llguidance's own parser, and that cannot index the tokens.
    pub fn compile(&self, guide: &GuidedDecoding, end_ids: &[u32]) -> Result<Grammar> {
        self.compile_after_prompt(guide, end_ids, 0)
    }

    /// For a request that has already spent `prompt_work` on tokenising its prompt.
    pub(crate) fn compile_after_prompt(
        &self,
        guide: &GuidedDecoding,
        end_ids: &[u32],
        prompt_work: u64,
    ) -> Result<Grammar> {
        guide.check()?;
        let (mut ends, size) = (self.vocabulary.empty_set(), self.vocabulary.size);
        for &id in end_ids {
            if id >= size {
                let problem = format!("is {id}, outside the vocabulary of {size}");
                return Err(Error::param("end_id", problem));
            }
            ends.allow_token(id);
        }
        let meter = &mut Meter::for_compiling(&self.limits, prompt_work);
        self.build(guide, ends, meter).map_err(|error| match error {
            Error::Grammar(message) => Error::Grammar(shorten(&message)),
            other => other,
        })
    }

    fn build(
        &self,
        guide: &GuidedDecoding,
        end_ids: SimpleVob,
        meter: &mut Meter,
    ) -> Result<Grammar> {
        let (vocabulary, limits) = (&self.vocabulary, &self.limits);
        let mut source = with_stack_for(0, || Source::new(guide, vocabulary, meter))?;
        let unenforced = std::mem::take(&mut source.unenforced).into();
        let engine = with_stack_for(source.depth, || match source.unmetered {
            None => {
                let rules = compile::compile(source, vocabulary, limits, meter)?;
                let (matcher, place) = Matcher::new(&rules, vocabulary, end_ids, limits, meter)?;
                Ok(Engine::Metered(Metered {
                    matcher: Arc::new(Mutex::new(Some(matcher))),
                    place,
                    limits: *limits,
                }))
            }
            Some(_) if *limits == GrammarLimits::UNLIMITED => {
                let parser = Unmetered::new(source.grammar, vocabulary, end_ids)?;
                Ok(Engine::Unmetered(Box::new(parser)))
            }
            Some(form) => Err(Error::Grammar(format!(
                "the work of Lark's `{form}` cannot be counted, so it runs only without a budget"
            ))),
        })?;
        Ok(Grammar {
            engine,
            vocab_size: vocabulary.size,
            unenforced,
            last_mask_work: 0,
            work_since_mask: 0,
        })
    }
}

/// One sequence's place in a grammar. Clone it to follow a beam, which costs a few words.
///
/// Grammars from different calls of [`GrammarCompiler::compile`] make masks in parallel. Clones of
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
enum Engine {
    Metered(Metered),
    Unmetered(Box<Unmetered>),
}

#[derive(Clone)]
struct Metered {
    /// `None` once llguidance's lexer has panicked.
    matcher: Arc<Mutex<Option<Matcher>>>,
    place: Place,
    limits: GrammarLimits,
}

impl Grammar {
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
        let is_allowed = match &mut self.engine {
            _ if token >= self.vocab_size => false,
            Engine::Metered(engine) => {
                let place = engine.run(&mut self.work_since_mask, |matcher, place, meter| {
                    matcher.accept(place, token, meter)
                })?;
                engine.place = place.unwrap_or(engine.place);
                place.is_some()
            }
            Engine::Unmetered(engine) => engine.accept(token)?,
        };
        match is_allowed {
            true => Ok(()),
            false => Err(stuck(format_args!("token {token} is not allowed here"))),
        }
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
    /// Does one task within the budget of a mask, and adds its cost to `work`.
    fn run<T>(
        &self,
        work: &mut u64,
        task: impl FnOnce(&mut Matcher, Place, &mut Meter) -> Result<T, Limit>,
    ) -> Result<T> {
        let mut shared = self.matcher.lock().map_err(|_| stuck(CRASHED))?;
        let matcher = shared.as_mut().ok_or_else(|| stuck(CRASHED))?;
        let mut meter = Meter::for_mask(&self.limits);
        let result = unless_it_panics(|| task(matcher, self.place, &mut meter));
        *work = work.saturating_add(meter.spent());
        if result.is_none() {
            *shared = None;
        }
        result.ok_or_else(|| stuck(CRASHED))?.map_err(stuck)
    }
}

impl fmt::Debug for GrammarCompiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GrammarCompiler").finish_non_exhaustive()
    }
}

impl fmt::Debug for Grammar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grammar").finish_non_exhaustive()
    }
}

fn stuck(cause: impl fmt::Display) -> Error {
    Error::Guidance(shorten(&cause.to_string()))
}
