//! Guided decoding: which tokens a grammar allows next.
//!
//! A request is first written as Lark or as a plain JSON schema, and priced (`lark`, `schema`,
//! `regex`). llguidance compiles that into rules and *lexemes*, the regexes at their leaves
//! (`compile`). `matcher` follows those, and counts its own work. `lazy` says when a grammar gives way
//! to free text.

mod compile;
mod follow;
mod gbnf;
mod lark;
mod lazy;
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

pub use follow::Grammar;
pub use limits::GrammarLimits;
pub use unenforced::Unenforced;

use std::fmt;
use std::sync::Arc;

use llguidance::toktrie::SimpleVob;

use crate::{Error, GuidedDecoding, Result, Tokenizer, Trigger};
use compile::{Source, shorten, unless_it_panics, with_stack_for};
use follow::{Engine, Metered};
use lazy::Lazy;
use matcher::Matcher;
use unmetered::Unmetered;
use vocabulary::Vocabulary;
use work::Meter;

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
        self.compile_request(guide, &[], end_ids, 0)
    }

    /// For a request that has already spent `prompt_work` on tokenising its prompt, and whose
    /// triggers have been checked.
    pub(crate) fn compile_request(
        &self,
        guide: &GuidedDecoding,
        triggers: &[Trigger],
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
        self.build(guide, triggers, ends, meter)
            .map_err(|error| match error {
                Error::Grammar(message) => Error::Grammar(shorten(&message)),
                other => other,
            })
    }

    fn build(
        &self,
        guide: &GuidedDecoding,
        triggers: &[Trigger],
        end_ids: SimpleVob,
        meter: &mut Meter,
    ) -> Result<Grammar> {
        let (vocabulary, limits) = (&self.vocabulary, &self.limits);
        let mut source = with_stack_for(0, || Source::new(guide, vocabulary, meter))?;
        let unenforced = std::mem::take(&mut source.unenforced);
        let lazy = Lazy::new(guide, triggers);
        let engine = with_stack_for(source.depth, || match source.unmetered {
            None => {
                let rules = compile::compile(source, vocabulary, limits, meter)?;
                let (matcher, position) =
                    Matcher::new(&rules, lazy.as_ref(), vocabulary, end_ids, limits, meter)?;
                Ok(Engine::Metered(Metered::new(matcher, position, *limits)))
            }
            Some(form) if lazy.is_some() => Err(Error::Grammar(format!(
                "Lark's `{form}` cannot wait for a trigger"
            ))),
            Some(_) if *limits == GrammarLimits::UNLIMITED => {
                let parser = Unmetered::new(source.grammar, vocabulary, end_ids)?;
                Ok(Engine::Unmetered(Box::new(parser)))
            }
            Some(form) => Err(Error::Grammar(format!(
                "the work of Lark's `{form}` cannot be counted, so it runs only without a budget"
            ))),
        })?;
        Ok(Grammar::new(engine, vocabulary.size, unenforced))
    }
}

impl fmt::Debug for GrammarCompiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GrammarCompiler").finish_non_exhaustive()
    }
}
