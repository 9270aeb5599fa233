//! All that restricts an output from one token to the next: its grammar, with triggers or tags, its
//! reasoning, and its forced tokens.

mod cursor;
mod reasoning;
mod wait;

pub(crate) use cursor::Cursor;

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::grammar::GrammarCompiler;
use crate::params::ForcedEnds;
use crate::{Error, GenerationParams, GrammarLimits, Result, Tokenizer, Unenforced};
use reasoning::Markers;

/// A roll-back goes to the last place that was kept, and reads the tokens since then again.
const TOKENS_BETWEEN_PLACES: usize = 16;

/// What a [`Guide`] allows next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Allowed {
    /// Any token. A guide that gives this never gives a mask, so there is none to lift.
    Any,
    /// The tokens of this mask, in the layout that `set_mask` takes.
    Among(Arc<[u32]>),
    /// This token, whatever the bans and biases say. `push` it in place of a draw.
    Forced(u32),
}

/// Makes a [`Guide`] for each request, on any thread. Keep it: it indexes the vocabulary for its
/// first grammar, and clones share the index.
#[derive(Clone)]
pub struct GuideCompiler {
    tokenizer: Tokenizer,
    vocab_size: usize,
    limits: GrammarLimits,
    grammars: Arc<OnceLock<Result<GrammarCompiler>>>,
}

impl GuideCompiler {
    /// `vocab_size` is the model's, which may differ from the number of tokens that have text.
    pub fn new(tokenizer: &Tokenizer, vocab_size: usize) -> Self {
        Self {
            tokenizer: tokenizer.clone(),
            vocab_size,
            limits: GrammarLimits::default(),
            grammars: Arc::default(),
        }
    }

    /// Gives each request this budget in place of the default.
    #[must_use]
    pub fn with_limits(self, limits: GrammarLimits) -> Self {
        Self { limits, ..self }
    }

    /// A guide at the start of an output. It follows `guided_decoding`, `grammar_triggers`, and the
    /// fields that start with `reasoning_` or `forced_`. `end_ids` are all the ids that end an
    /// output, and `prompt` shows whether reasoning is under way.
    ///
    /// # Errors
    ///
    /// Those of [`GenerationParams::check`]. [`Error::Grammar`] if the grammar or a trigger is
    /// malformed or passes a limit, and [`Error::Param`] for an id or a closing text that the
    /// vocabulary lacks.
    pub fn compile(
        &self,
        params: &GenerationParams,
        prompt: &[u32],
        end_ids: &[u32],
    ) -> Result<Guide> {
        params.check()?;
        params.check_forced_ids(self.vocab_size)?;
        Ok(Guide {
            cursor: self.cursor(params, prompt, end_ids, 0)?,
            forced_ends: params.forced_ends(prompt.len()),
            vocab_size: self.vocab_size,
            tokens: Vec::new(),
            places: Vec::new(),
            last_work: 0,
        })
    }

    /// For checked parameters, of a request that has spent `prompt_work` on tokenising its prompt.
    pub(crate) fn cursor(
        &self,
        params: &GenerationParams,
        prompt: &[u32],
        end_ids: &[u32],
        prompt_work: u64,
    ) -> Result<Cursor> {
        let compile = |guide| {
            let new = || GrammarCompiler::new(&self.tokenizer, self.vocab_size);
            self.grammars.get_or_init(new).clone().and_then(|compiler| {
                let triggers = &params.grammar_triggers;
                (compiler.with_limits(self.limits)).compile_request(
                    guide,
                    triggers,
                    end_ids,
                    prompt_work,
                )
            })
        };
        let markers = Markers::new(params, &self.tokenizer, self.vocab_size)?;
        let grammar = params.guided_decoding.as_ref().map(compile).transpose()?;
        Ok(Cursor::new(grammar, markers, prompt, end_ids, &self.limits))
    }
}

/// Says what may come next in one output, for an engine with a loop of its own.
///
/// Give it every token that the sampler records, and roll the two back together. Clone it where the
/// sampler forks.
///
/// ```
/// use sampler_decode::{Allowed, GenerationParams, GuideCompiler, Piece, Tokenizer};
///
/// let tokenizer = Tokenizer::from_pieces(["<think>", "</think>", "hm"].map(Piece::text));
/// let params = GenerationParams::default().reasoning_budget_tokens(1);
/// let mut guide = GuideCompiler::new(&tokenizer, 3).compile(&params, &[0], &[])?;
/// guide.accept(2)?;
/// assert_eq!(guide.allowed()?, Allowed::Forced(1));
/// guide.roll_back(1)?;
/// assert_eq!(guide.allowed()?, Allowed::Any);
/// # Ok::<(), sampler_decode::Error>(())
/// ```
#[derive(Clone)]
pub struct Guide {
    cursor: Cursor,
    forced_ends: ForcedEnds,
    vocab_size: usize,
    tokens: Vec<u32>,
    /// The cursor before every `TOKENS_BETWEEN_PLACES`-th token.
    places: Vec<Cursor>,
    last_work: u64,
}

impl Guide {
    /// What may come next.
    ///
    /// # Errors
    ///
    /// [`Error::Guidance`] if the grammar passes one of its [`GrammarLimits`].
    pub fn allowed(&mut self) -> Result<Allowed> {
        self.last_work = 0;
        match self.forced_ends.at(self.tokens.len()) {
            Some(token) => Ok(Allowed::Forced(token)),
            None => self.cursor.allowed(&mut self.last_work),
        }
    }

    /// Moves past a token.
    ///
    /// # Errors
    ///
    /// [`Error::Guidance`] if the token is not allowed, or as for [`allowed`](Self::allowed). An
    /// error changes nothing.
    pub fn accept(&mut self, token: u32) -> Result<()> {
        let forced = self.forced_ends.at(self.tokens.len());
        if token as usize >= self.vocab_size || forced.is_some_and(|forced| forced != token) {
            return Err(Error::not_allowed(token));
        }
        let is_kept = self.tokens.len().is_multiple_of(TOKENS_BETWEEN_PLACES);
        let place = is_kept.then(|| self.cursor.clone());
        self.cursor.accept(token)?;
        self.places.extend(place);
        self.tokens.push(token);
        Ok(())
    }

    /// Takes back the last `count` tokens, as the sampler's `roll_back` does. Its cost follows
    /// `count`, not the length of the output.
    ///
    /// # Errors
    ///
    /// [`Error::Guidance`] if fewer tokens have been accepted, or as for
    /// [`allowed`](Self::allowed). An error changes nothing.
    pub fn roll_back(&mut self, count: usize) -> Result<()> {
        let had = self.tokens.len();
        let too_many = || Error::Guidance(format!("cannot roll back {count} tokens of {had}"));
        let len = had.checked_sub(count).ok_or_else(too_many)?;
        if count > 0 {
            let mut cursor = self.places[len / TOKENS_BETWEEN_PLACES].clone();
            for &token in &self.tokens[len - len % TOKENS_BETWEEN_PLACES..len] {
                cursor.accept(token)?;
            }
            self.cursor = cursor;
            self.tokens.truncate(len);
            self.places.truncate(len.div_ceil(TOKENS_BETWEEN_PLACES));
        }
        Ok(())
    }

    /// Whether the grammar, if there is one, lets the output end here.
    ///
    /// # Errors
    ///
    /// As for [`allowed`](Self::allowed).
    pub fn is_complete(&mut self) -> Result<bool> {
        self.cursor.is_complete()
    }

    /// Whether the next token belongs to the reasoning or to its end marker.
    pub fn is_reasoning(&self) -> bool {
        self.cursor.is_reasoning()
    }

    /// The keywords of its schemas that an output may break.
    pub fn unenforced(&self) -> &[Unenforced] {
        self.cursor.unenforced()
    }

    /// What the last call of [`allowed`](Self::allowed) cost, in the unit of [`GrammarLimits`].
    pub fn last_work(&self) -> u64 {
        self.last_work
    }
}

impl fmt::Debug for GuideCompiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GuideCompiler").finish_non_exhaustive()
    }
}

impl fmt::Debug for Guide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guide").finish_non_exhaustive()
    }
}
