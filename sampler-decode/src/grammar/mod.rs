//! Guided decoding: which tokens a grammar allows next, through llguidance.

mod gbnf;
mod lark;
mod limits;
mod unenforced;

pub use limits::GrammarLimits;
pub use unenforced::Unenforced;

use std::fmt;
use std::sync::Arc;

use llguidance::api::{StopReason, TopLevelGrammar};
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory, regex_to_lark};
use serde_json::{Value, json};

use crate::{Error, GuidedDecoding, Piece, Result, Tokenizer};

/// Bounds the parser's work on one mask. llguidance's default suits terminals that span many
/// characters, but recursive GBNF makes it parse at every byte of every token.
const PARSER_ITEMS_PER_MASK: usize = 50_000_000;
/// Bounds the rules that may be under way at one point of the text.
const PARSER_ITEMS_PER_POSITION: usize = 100_000;
/// Bounds the lexer's work on compiling a grammar, and on one mask.
const LEXER_FUEL: u64 = 10_000_000;

/// Compiles grammars for one vocabulary. Making one indexes every token, so keep it.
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
    factory: Arc<ParserFactory>,
    limits: GrammarLimits,
    vocab_size: u32,
}

impl GrammarCompiler {
    /// `vocab_size` is the model's, which may differ from the number of tokens that have text.
    pub fn new(tokenizer: &Tokenizer, vocab_size: usize) -> Result<Self> {
        let vocab_size = vocab_size as u32;
        let special = |name: &str| [&[TokTrie::SPECIAL_TOKEN_MARKER], name.as_bytes()].concat();
        let mut words: Vec<_> = (0..vocab_size)
            .map(|id| match tokenizer.piece(id) {
                Some(Piece::Bytes(bytes)) => bytes.clone(),
                Some(Piece::Special(name)) => special(name),
                None => Vec::new(),
            })
            .collect();
        // llguidance fixes the end token with the vocabulary, but ours vary by request. So it gets
        // one of its own past the last id, whose bit each mask copies to the real ones.
        words.push(special("<end of the grammar>"));
        let trie = TokTrie::from(&TokRxInfo::new(vocab_size + 1, vocab_size), &words);
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new_simple(&tokens)
            .map_err(|error| Error::Tokenizer(error.to_string()))?;
        let limits = factory.quiet().limits_mut();
        limits.verbose_errors = false;
        limits.step_max_items = PARSER_ITEMS_PER_MASK;
        limits.max_items_in_row = PARSER_ITEMS_PER_POSITION;
        limits.initial_lexer_fuel = LEXER_FUEL;
        limits.step_lexer_fuel = LEXER_FUEL;
        Ok(Self {
            factory: Arc::new(factory),
            limits: GrammarLimits::default(),
            vocab_size,
        })
    }

    /// Gives each grammar that it compiles this budget in place of the default.
    #[must_use]
    pub fn with_limits(self, limits: GrammarLimits) -> Self {
        Self { limits, ..self }
    }

    /// Compiles a grammar. `end_ids` are allowed exactly where the text so far is complete.
    pub fn compile(&self, guide: &GuidedDecoding, end_ids: &[u32]) -> Result<Grammar> {
        guide.check()?;
        if let Some(id) = end_ids.iter().find(|&&id| id >= self.vocab_size) {
            let problem = format!("is {id}, outside the vocabulary of {}", self.vocab_size);
            return Err(Error::param("end_id", problem));
        }
        let (grammar, depth) = match guide {
            GuidedDecoding::Json(schema) => from_schema(schema.clone()),
            GuidedDecoding::Schema(schema) => from_schema(schema.schema.clone()),
            GuidedDecoding::JsonObject => from_schema(json!({"type": "object"})),
            GuidedDecoding::Regex(regex) => from_regex(regex)?,
            GuidedDecoding::Grammar(source) => match source.trim_start_matches('\u{feff}') {
                gbnf if gbnf::is_gbnf(gbnf) => from_lark(lark::write(&gbnf::parse(gbnf)?)),
                lark => from_lark(lark.to_owned()),
            },
        };
        let matcher = with_stack_for(depth, || Matcher::new(self.factory.create_parser(grammar)))?;
        match matcher.get_error() {
            Some(error) => Err(Error::Grammar(tidy(error))),
            None => Ok(Grammar {
                matcher,
                vocab_size: self.vocab_size,
                end_ids: end_ids.into(),
            }),
        }
    }
}

/// One sequence's place in a grammar. Clone it to follow a beam.
#[derive(Clone)]
pub struct Grammar {
    matcher: Matcher,
    vocab_size: u32,
    end_ids: Arc<[u32]>,
}

impl Grammar {
    /// The keywords of its schema that an output may break.
    pub fn unenforced(&self) -> &[Unenforced] {
        &[]
    }

    /// What the last mask cost, in the unit of [`GrammarLimits::mask_work`].
    pub fn last_mask_work(&self) -> u64 {
        let stats = self.matcher.last_step_stats();
        stats.map_or(0, |stats| {
            stats.all_items as u64 * 50 + stats.lexer_cost * 70
        })
    }

    /// The tokens that may come next: token `i` is bit `i % 32` of word `i / 32`. There are none
    /// at a dead end, where the vocabulary cannot spell what has to follow.
    pub fn mask(&mut self) -> Result<Vec<u32>> {
        let words = self.vocab_size.div_ceil(32) as usize;
        let mut allowed = match self.matcher.compute_mask_or_eos() {
            Err(_) if self.is_at_dead_end() => return Ok(vec![0; words]),
            allowed => allowed.map_err(stuck)?,
        };
        let complete = allowed.is_allowed(self.vocab_size);
        allowed.disallow_token(self.vocab_size);
        for &id in self.end_ids.iter() {
            allowed.set(id as usize, complete);
        }
        Ok(allowed.as_slice()[..words].to_vec())
    }

    /// Whether the text so far is a whole sentence of the grammar.
    pub fn is_complete(&mut self) -> Result<bool> {
        Ok(!self.is_at_dead_end() && self.matcher.is_accepting().map_err(stuck)?)
    }

    /// Moves past a token. One that the grammar does not allow is an error, and changes nothing.
    pub fn accept(&mut self, token: u32) -> Result<()> {
        let allowed = if self.end_ids.contains(&token) {
            self.is_complete()?
        } else {
            token < self.vocab_size
                && self.matcher.try_consume_tokens(&[token]).map_err(stuck)? == 1
        };
        match allowed {
            true => Ok(()),
            false => Err(stuck(format_args!("token {token} is not allowed here"))),
        }
    }

    /// llguidance counts this among its failures, and keeps only their text.
    fn is_at_dead_end(&self) -> bool {
        let error = self.matcher.get_error();
        error.is_some_and(|error| tidy(error) == StopReason::NoExtensionBias.to_string())
    }
}

impl fmt::Debug for GrammarCompiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut compiler = f.debug_struct("GrammarCompiler");
        compiler
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Grammar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grammar").finish_non_exhaustive()
    }
}

fn from_schema(schema: Value) -> (TopLevelGrammar, usize) {
    let depth = depth_bound(&schema.to_string());
    (TopLevelGrammar::from_json_schema(schema), depth)
}

fn from_regex(regex: &str) -> Result<(TopLevelGrammar, usize)> {
    // llguidance would drop it in silence.
    if (regex.len() - regex.trim_end_matches('\\').len()) % 2 == 1 {
        return Err(Error::Grammar("the regex ends in a lone backslash".into()));
    }
    // Left alone, `\d` would admit the digits of every script.
    let regex = regex_to_lark(regex, "d");
    Ok(from_lark(format!("start: /{regex}/")))
}

fn from_lark(source: String) -> (TopLevelGrammar, usize) {
    let depth = depth_bound(&source);
    (TopLevelGrammar::from_lark(source), depth)
}

/// A bound on how deep a walk through a grammar can go: each level is a definition or a bracket.
fn depth_bound(source: &str) -> usize {
    source.matches([':', '(', '[']).count()
}

/// llguidance compiles by recursing through references, so a long chain of small rules would
/// overflow the caller's stack and abort the process. Pages that it never touches cost nothing.
fn with_stack_for<T: Send>(depth: usize, work: impl FnOnce() -> T + Send) -> Result<T> {
    const BASE_BYTES: usize = 8 << 20;
    const BYTES_PER_LEVEL: usize = 16 << 10;
    let stack = BASE_BYTES.saturating_add(depth.saturating_mul(BYTES_PER_LEVEL));
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(stack);
        let thread = builder
            .spawn_scoped(scope, work)
            .map_err(|error| Error::Grammar(format!("no memory to compile it: {error}")))?;
        let crashed = |_| Error::Grammar("llguidance could not compile it".into());
        thread.join().map_err(crashed)
    })
}

fn stuck(cause: impl fmt::Display) -> Error {
    Error::Guidance(tidy(cause))
}

fn tidy(message: impl fmt::Display) -> String {
    let message = message.to_string();
    message.trim_end_matches("<non-verbose/>").trim().to_owned()
}
