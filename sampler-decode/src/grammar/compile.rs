//! Takes a grammar through llguidance's compiler, a stage at a time, paying for each beforehand.

use std::panic::AssertUnwindSafe;

use llguidance::api::{GrammarInit, GrammarWithLexer, ParserLimits, TopLevelGrammar};
use llguidance::earley::CGrammar;
use serde_json::json;

use super::step_bound::step_bound;
use super::vocabulary::Vocabulary;
use super::work::{FUEL, Meter, for_bytes};
use super::{GrammarLimits, Unenforced, gbnf, lark, regex, schema};
use crate::{Error, GuidedDecoding, JsonSchema, Result};

/// llguidance numbers a grammar's symbols in 16 bits.
const MAX_SYMBOLS: usize = 65_500;
/// llguidance's own cap on a schema, which its callers cannot change.
const MAX_SCHEMA_STEPS: usize = 50_000;
const PER_SYMBOL: u64 = 2500;
const CHEAP_ERROR: u64 = 50_000_000;
/// The longest message, in characters.
const MESSAGE: usize = 240;

/// A grammar in a form that llguidance takes, and that has been paid for.
#[derive(Default)]
pub(super) struct Source {
    pub grammar: GrammarWithLexer,
    /// A bound on how deep llguidance recurses into it.
    pub depth: usize,
    /// What it costs if llguidance meets an error, or runs out of fuel, at the deepest point.
    pub price_of_error: u64,
    pub unenforced: Vec<Unenforced>,
    /// A form of Lark in it that only llguidance's own parser follows.
    pub unmetered: Option<&'static str>,
}

impl Source {
    pub fn new(guide: &GuidedDecoding, vocabulary: &Vocabulary, meter: &mut Meter) -> Result<Self> {
        match guide {
            GuidedDecoding::Schema(schema) => Self::from_schema(schema, meter),
            GuidedDecoding::Json(schema) => {
                Self::from_schema(&JsonSchema::new(schema.clone()), meter)
            }
            GuidedDecoding::JsonObject => {
                Self::from_schema(&JsonSchema::new(json!({"type": "object"})), meter)
            }
            GuidedDecoding::Choice(options) => {
                lark::prepare(&lark::from_choice(options), vocabulary, meter)
            }
            GuidedDecoding::StructuralTags(tags) => {
                lark::prepare_tags(&tags.tags, vocabulary, meter)
            }
            GuidedDecoding::Regex(regex) => Self::from_regex(regex, vocabulary, meter),
            GuidedDecoding::Grammar(source) => match source.trim_start_matches('\u{feff}') {
                source if gbnf::is_gbnf(source) => {
                    let rules = gbnf::parse(source, vocabulary, meter)?;
                    lark::prepare(&lark::from_gbnf(&rules), vocabulary, meter)
                }
                source => {
                    // Only Lark that a user wrote can have faults that llguidance finds.
                    let source = lark::prepare(source, vocabulary, meter)?;
                    meter.charge(source.price_of_error)?;
                    Ok(source)
                }
            },
        }
    }

    fn from_regex(regex: &str, vocabulary: &Vocabulary, meter: &mut Meter) -> Result<Self> {
        let source = lark::prepare(&lark::from_regex(regex)?, vocabulary, meter);
        if source.is_err() && meter.check_room(0).is_ok() {
            // The place of the fault is wanted in the regex as it was sent.
            regex::parse(regex).map_err(Error::Grammar)?;
        }
        source
    }

    fn from_schema(schema: &JsonSchema, meter: &mut Meter) -> Result<Self> {
        let prepared = schema::prepare(schema, meter)?;
        Ok(Self {
            grammar: GrammarWithLexer::from_json_schema(prepared.schema),
            depth: prepared.depth,
            unenforced: prepared.unenforced,
            ..Self::default()
        })
    }
}

/// Rules and lexemes, with what the matcher must know of them and llguidance does not show.
pub(super) struct Compiled {
    pub grammar: CGrammar,
    pub is_lark: bool,
    /// How many times dearer a step of the lexer can be than the one before.
    pub growth: u64,
}

pub(super) fn compile(
    source: Source,
    vocabulary: &Vocabulary,
    limits: &GrammarLimits,
    meter: &mut Meter,
) -> Result<Compiled> {
    let is_lark = source.grammar.lark_grammar.is_some();
    // Where an error would cost too much, the price paid beforehand is the only bound.
    let fuel = if source.price_of_error > CHEAP_ERROR {
        u64::MAX
    } else {
        meter.fuel()
    };
    let allowance = ParserLimits {
        initial_lexer_fuel: fuel,
        max_grammar_size: (fuel.saturating_mul(FUEL) / PER_SYMBOL) as usize,
        ..ParserLimits::default()
    };
    let init = GrammarInit::Serialized(TopLevelGrammar::from_grammar(source.grammar));
    let (rules, mut lexemes) = init
        .to_internal(Some(vocabulary.table.clone()), allowance.clone())
        .map_err(|error| refusal(&error.to_string(), meter))?;
    meter.charge(lexemes.cost() * FUEL)?;
    meter.charge_each(rules.num_symbols(), PER_SYMBOL)?;

    let slices = vocabulary.slices.iter().map(|slice| slice.regex.clone());
    lexemes.add_extra_lexemes(&slices.collect::<Vec<_>>());
    let expressions = lexemes.regex_builder.exprset();
    meter.charge_each(expressions.len(), for_bytes(50))?;
    // A mask can stop only between steps of the lexer, so one step must be a small part of it.
    let step = step_bound(expressions)?;
    Meter::for_mask(limits).charge(step.work.saturating_mul(2))?;

    let rules = rules.optimize();
    if rules.num_symbols() > MAX_SYMBOLS {
        let problem = format!("it passes the limit of {MAX_SYMBOLS} rules and literals");
        return Err(Error::Grammar(problem));
    }
    let grammar = rules.compile(lexemes, &allowance);
    Ok(Compiled {
        grammar: grammar.map_err(|error| refusal(&error.to_string(), meter))?,
        is_lark,
        growth: step.loops.max(1),
    })
}

/// An error of llguidance's compiler, in our words where it is about a limit.
fn refusal(message: &str, meter: &Meter) -> Error {
    let first_line = message.lines().next().unwrap_or_default();
    if first_line.contains(" too big (limit for this grammar") {
        meter.limit().into()
    } else if first_line.ends_with("schema too large") {
        let problem = format!("it passes the limit of {MAX_SCHEMA_STEPS} steps for a schema");
        Error::Grammar(problem)
    } else {
        Error::Grammar(message.to_owned())
    }
}

/// llguidance compiles by recursing through references, so a long chain of small rules would
/// overflow the caller's stack and abort the process. Pages that it never touches cost nothing.
pub(super) fn with_stack_for<T: Send>(
    depth: usize,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    const BASE_BYTES: usize = 8 << 20;
    const BYTES_PER_LEVEL: usize = 24 << 10;
    let stack = BASE_BYTES.saturating_add(depth.saturating_mul(BYTES_PER_LEVEL));
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(stack);
        let thread = builder
            .spawn_scoped(scope, || unless_it_panics(work))
            .map_err(|error| Error::Grammar(format!("no memory to compile it: {error}")))?;
        let result = thread.join().ok().flatten();
        result.unwrap_or_else(|| Err(Error::Grammar(CRASHED.into())))
    })
}

pub(super) const CRASHED: &str = "llguidance cannot handle it";

/// Catches a panic in llguidance, and keeps its text off standard error.
pub(super) fn unless_it_panics<T>(work: impl FnOnce() -> T) -> Option<T> {
    llguidance::panic_utils::catch_unwind(AssertUnwindSafe(|| Ok(work()))).ok()
}

/// A message without the lines of source that llguidance quotes, and without the middle if it is
/// still long. Either may repeat a megabyte of the request.
pub(super) fn shorten(message: &str) -> String {
    if message.starts_with("panic: ") {
        return CRASHED.into();
    }
    let is_quote = |line: &str| {
        let numbered = line
            .split_once(" |")
            .map(|(number, _)| number.parse::<u32>());
        matches!(numbered, Some(Ok(_)))
            || line.chars().all(|c| c == '^')
            || line == "<non-verbose/>"
    };
    let lines = message
        .lines()
        .map(str::trim)
        .filter(|line| !is_quote(line));
    let mut text = lines.collect::<Vec<_>>().join(" ");
    let mut offsets = text.char_indices().map(|(at, _)| at);
    if let (Some(head), Some(tail)) = (offsets.nth(MESSAGE / 2), offsets.nth_back(MESSAGE / 2)) {
        text.replace_range(head..tail, " ... ");
    }
    text
}
