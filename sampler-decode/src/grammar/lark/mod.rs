//! Lark, the notation that llguidance compiles. GBNF and regexes are written in it first.

mod from_gbnf;
mod lexer;
mod outline;

pub(super) use from_gbnf::from_gbnf;

use std::collections::HashSet;

use llguidance::regex_to_lark;

use super::compile::Source;
use super::regex::RegexPricer;
use super::schema;
use super::vocabulary::Vocabulary;
use super::work::{Meter, for_bytes};
use crate::{Error, JsonSchema, Result, Tag};
use from_gbnf::quote;
use lexer::Word;
use outline::Outline;

/// llguidance parses no deeper.
const MAX_GROUPS_OPEN: usize = 28;

const PER_BYTE: u64 = 60;
const PER_WORD: u64 = for_bytes(600);
const PER_BYTE_OF_JSON: u64 = for_bytes(120);
const PER_LEVEL_TRACED: u64 = 1200;
/// `%regex` builds an automaton of all the substrings of a text.
const PER_BYTE_OF_SUBSTRINGS: u64 = 6000;

pub(super) fn from_regex(regex: &str) -> Result<String> {
    // llguidance would drop it in silence.
    if (regex.len() - regex.trim_end_matches('\\').len()) % 2 == 1 {
        return Err(Error::Grammar("the regex ends in a lone backslash".into()));
    }
    // Left alone, `\d` would admit the digits of every script.
    Ok(match regex {
        "" => "start: \"\"".to_owned(),
        _ => format!("start: /{}/", regex_to_lark(regex, "d")),
    })
}

/// One terminal, so that the lexer need not give back part of a longer option.
pub(super) fn from_choice(options: &[String]) -> String {
    let options: Vec<_> = options.iter().map(|option| quote(option)).collect();
    format!("start: CHOICE\nCHOICE: {}\n", options.join(" | "))
}

/// Prepares the grammar whose sentence is any one of the tags.
pub(super) fn prepare_tags(
    tags: &[Tag],
    vocabulary: &Vocabulary,
    meter: &mut Meter,
) -> Result<Source> {
    let names: Vec<_> = (0..tags.len()).map(|index| format!("tag{index}")).collect();
    let mut lark = format!("start: {}\n", names.join(" | "));
    for (name, tag) in names.iter().zip(tags) {
        let (begin, end) = (quote(&tag.begin), quote(&tag.end));
        let end = if tag.end.is_empty() { "" } else { &end };
        lark += &format!("{name}: {begin} {name}_value {end}\n{name}_value: %json {{}}\n");
    }
    prepare_with(&lark, tags.iter().map(|tag| &tag.schema), vocabulary, meter)
}

/// Charges for compiling a grammar, and prepares each schema in it as a lone one would be.
pub(super) fn prepare(lark: &str, vocabulary: &Vocabulary, meter: &mut Meter) -> Result<Source> {
    prepare_with(lark, std::iter::empty(), vocabulary, meter)
}

/// `schemas` take the places of those in the text, which cannot have options.
fn prepare_with<'a>(
    lark: &str,
    mut schemas: impl Iterator<Item = &'a JsonSchema>,
    vocabulary: &Vocabulary,
    meter: &mut Meter,
) -> Result<Source> {
    meter.charge_each(lark.len(), PER_BYTE)?;
    let mut source = Source::default();
    let (mut text, mut copied, mut open) = (String::new(), 0, 0);
    let (mut words, mut pricer, mut token_sets) = (vec![], RegexPricer::default(), HashSet::new());
    let mut rest = lexer::skip_space(lark);
    while let Some((mut word, len)) = lexer::first_word(rest) {
        let (spelling, at) = (&rest[..len], lark.len() - rest.len());
        let fault = |problem: String| {
            let line = 1 + lark[..at].matches('\n').count();
            let place = format!("line {line}: ");
            let place = if lark.contains('\n') { &place } else { "" };
            Error::Grammar(format!("{place}{problem}"))
        };
        let is_mark = matches!(word, Word::Mark(_));
        meter.charge(if is_mark { PER_WORD / 2 } else { PER_WORD })?;
        source.unmetered = source.unmetered.or(unmetered_form(&word, words.last()));
        match &mut word {
            // llguidance stops here too, and looking for its end once more would be quadratic.
            Word::Mark('"' | '/' | '%') => break,
            // llguidance would recurse through them without a limit before it refused them.
            Word::Mark('{') if source.unmetered.is_none() => {
                return Err(fault("this `{` opens no repetition".into()));
            }
            Word::Mark('(' | '[') if open == MAX_GROUPS_OPEN => {
                return Err(fault(format!("groups are nested past the limit of {open}")));
            }
            Word::Mark('(' | '[') => open += 1,
            Word::Mark(')' | ']') => open = open.saturating_sub(1),
            Word::Regex { body, flags: "" } => pricer.charge(body, meter)?.map_err(fault)?,
            Word::Regex { body, flags } => {
                let regex = format!("(?{flags}){body}");
                pricer.charge(&regex, meter)?.map_err(fault)?;
            }
            Word::Text(text) if text.ends_with('i') => meter.charge_each(text.len(), 3000)?,
            Word::Tokens(set) if token_sets.insert(*set) => {
                let ranges = 1 + set.matches(',').count() as u64;
                meter.charge_each(vocabulary.size as usize, 6 + 2 * ranges)?;
            }
            Word::Directive("%regex", _) => meter.charge_each(len, PER_BYTE_OF_SUBSTRINGS)?,
            Word::Directive("%llguidance", _) => meter.charge_each(len, PER_BYTE_OF_JSON)?,
            Word::Directive("%json", value) => {
                let inner = JsonSchema::new(*value.take().unwrap_or_default());
                let inner = schema::prepare(schemas.next().unwrap_or(&inner), meter)?;
                let json = inner.schema.to_string();
                meter.charge_each(json.len(), PER_BYTE_OF_JSON)?;
                // Line breaks are kept, so that later faults keep their line numbers.
                let breaks = "\n".repeat(spelling.matches('\n').count());
                text.extend([&lark[copied..at], "%json ", &breaks, &json]);
                copied = at + len;
                source.depth += inner.depth;
                source.unenforced.extend(inner.unenforced);
            }
            _ => {}
        }
        words.push(word);
        rest = lexer::skip_space(&rest[len..]);
    }
    let depth = Outline::new(&words).charge(meter)?;
    source.depth += depth;
    // An error quotes five lines. It is made anew at each level on its way out, with a trace of the
    // whole stack if `RUST_BACKTRACE` is set.
    let line = lark.lines().map(str::len).max().unwrap_or(0);
    let per_level = lark.len().min(5 * line) as u64 + depth as u64 * PER_LEVEL_TRACED;
    source.price_of_error = depth as u64 * per_level;
    if source.unmetered.is_some() {
        // The outline does not follow all of those forms, and each level is one of these.
        source.depth += lark.matches([':', '(', '[', '{']).count();
    }
    source.grammar.lark_grammar = Some(text + &lark[copied..]);
    Ok(source)
}

/// The forms that only llguidance's own parser follows, whose work cannot be counted.
fn unmetered_form(word: &Word, previous: Option<&Word>) -> Option<&'static str> {
    match (previous, word) {
        (Some(Word::Name("stop")), Word::Mark('=')) => Some("stop="),
        (Some(Word::Name("max_tokens")), Word::Mark('=')) => Some("max_tokens="),
        (Some(Word::Mark(':')), Word::Mark(':')) | (_, Word::Directive("%if", _)) => Some("::"),
        (_, Word::Directive("%lark", _)) => Some("%lark"),
        (_, Word::Directive("%llguidance", Some(options))) if options["ignore_once"] == true => {
            Some("ignore_once")
        }
        _ => None,
    }
}
