//! Parses GBNF, the `::=` notation of llama.cpp and XGrammar, into flat rules.

use std::collections::HashMap;
use std::fmt::Display;

use super::vocabulary::Vocabulary;
use super::work::{Meter, for_bytes};
use crate::limits::{MAX_GRAMMAR_NESTING, MAX_GRAMMAR_REPEATS};
use crate::{Error, Result};

const PER_ITEM: u64 = for_bytes(250);

/// The index of `root` among the rules.
pub(super) const ROOT: usize = 0;

/// Alternatives, each a sequence. A group becomes a rule of its own, so rules do not nest.
pub(super) type Rule = Vec<Vec<Item>>;

/// An atom, repeated from `min` to `max` times.
pub(super) struct Item {
    pub atom: Atom,
    pub min: u32,
    pub max: Option<u32>,
}

pub(super) enum Atom {
    Literal(String),
    /// One character within the ranges or, if `negated`, outside them.
    Class {
        negated: bool,
        ranges: Vec<(char, char)>,
    },
    /// One token or, if `negated`, any other.
    Token {
        negated: bool,
        id: u32,
    },
    Rule(usize),
}

impl Atom {
    fn any_character() -> Self {
        let (negated, ranges) = (false, vec![('\0', char::MAX)]);
        Self::Class { negated, ranges }
    }
}

/// Whether `source` opens with `name ::=`, which no Lark grammar does.
pub(super) fn is_gbnf(source: &str) -> bool {
    let mut cursor = Cursor { source, at: 0 };
    cursor.skip_space();
    cursor.is_at_definition()
}

pub(super) fn parse(source: &str, vocabulary: &Vocabulary, meter: &mut Meter) -> Result<Vec<Rule>> {
    let mut parser = Parser {
        vocabulary,
        meter,
        cursor: Cursor { source, at: 0 },
        rules: vec![Rule::new()],
        names: HashMap::from([("root", (ROOT, 0))]),
    };
    parser.cursor.skip_space();
    while parser.cursor.peek().is_some() {
        parser.definition()?;
    }
    let names = parser.names.iter();
    let undefined = names.filter(|(_, (rule, _))| parser.rules[*rule].is_empty());
    match undefined.min_by_key(|(_, (rule, _))| *rule) {
        Some((name, &(_, at))) => {
            let problem = format_args!("the rule `{name}` is not defined");
            Err(parser.cursor.error_at(at, problem))
        }
        None => Ok(parser.rules),
    }
}

struct Parser<'a> {
    vocabulary: &'a Vocabulary,
    meter: &'a mut Meter,
    cursor: Cursor<'a>,
    /// A rule has no alternatives until it is defined.
    rules: Vec<Rule>,
    /// Each name's rule, and the offset of its first mention.
    names: HashMap<&'a str, (usize, usize)>,
}

impl Parser<'_> {
    fn definition(&mut self) -> Result<()> {
        let start = self.cursor.at;
        if !self.cursor.is_at_definition() {
            return Err(self.cursor.unexpected("a rule such as `name ::= ...`"));
        }
        let rule = self.named_rule();
        if !self.rules[rule].is_empty() {
            return Err(self.cursor.error_at(start, "this rule is defined twice"));
        }
        self.cursor.skip_space();
        self.cursor.eat("::=");
        self.rules[rule] = self.alternatives(0)?;
        Ok(())
    }

    fn named_rule(&mut self) -> usize {
        let at = self.cursor.at;
        let entry = self.names.entry(self.cursor.name()).or_insert_with(|| {
            self.rules.push(Rule::new());
            (self.rules.len() - 1, at)
        });
        entry.0
    }

    fn unnamed_rule(&mut self, rule: Rule) -> Atom {
        self.rules.push(rule);
        Atom::Rule(self.rules.len() - 1)
    }

    /// A rule runs on to the next `name ::=`, so line breaks may fall anywhere in it.
    fn alternatives(&mut self, depth: usize) -> Result<Rule> {
        let (mut rule, mut sequence) = (Rule::new(), Vec::new());
        loop {
            self.meter.charge(PER_ITEM)?;
            self.cursor.skip_space();
            if self.cursor.eat("|") {
                rule.push(std::mem::take(&mut sequence));
            } else if matches!(self.cursor.peek(), None | Some(')'))
                || self.cursor.is_at_definition()
            {
                rule.push(sequence);
                return Ok(rule);
            } else {
                sequence.push(self.item(depth)?);
            }
        }
    }

    fn item(&mut self, mut depth: usize) -> Result<Item> {
        let mut atom = self.atom(depth)?;
        let (mut min, mut max) = self.cursor.repetition()?.unwrap_or((1, Some(1)));
        while let Some(outer) = self.cursor.repetition()? {
            self.meter.charge(PER_ITEM)?;
            depth = self.deeper(depth)?;
            atom = self.unnamed_rule(vec![vec![Item { atom, min, max }]]);
            (min, max) = outer;
        }
        Ok(Item { atom, min, max })
    }

    fn atom(&mut self, depth: usize) -> Result<Atom> {
        let start = self.cursor.at;
        if self.cursor.eat("\"") {
            self.cursor.literal(start)
        } else if self.cursor.eat("[") {
            self.cursor.class(start)
        } else if self.cursor.eat(".") {
            Ok(Atom::any_character())
        } else if self.cursor.eat("<") || self.cursor.eat("!<") {
            self.token(start)
        } else if self.cursor.eat("(") {
            let group = self.alternatives(self.deeper(depth)?)?;
            if !self.cursor.eat(")") {
                return Err(self.cursor.error_at(start, "this `(` is never closed"));
            }
            Ok(self.unnamed_rule(group))
        } else if self.cursor.peek().is_some_and(is_name_letter) {
            Ok(Atom::Rule(self.named_rule()))
        } else {
            let expected = "a string, a character class, a token, a rule's name or `(`";
            Err(self.cursor.unexpected(expected))
        }
    }

    /// `<[id]>` or `<text>`, perhaps after `!`. The cursor is past the `<`.
    fn token(&mut self, start: usize) -> Result<Atom> {
        let (source, open) = (self.cursor.source, self.cursor.at - 1);
        let inside = self.cursor.take_while(|letter| letter != '>');
        if !self.cursor.eat(">") {
            return Err(self.cursor.error_at(open, "this `<` is never closed"));
        }
        let name = &source[open..self.cursor.at];
        let id = match inside.strip_prefix('[').and_then(|id| id.strip_suffix(']')) {
            Some(id) => id.parse().ok().filter(|&id| id < self.vocabulary.size),
            None => self.vocabulary.tag(name),
        };
        let unknown = format_args!("`{name}` is not a token of the vocabulary");
        Ok(Atom::Token {
            negated: open > start,
            id: id.ok_or_else(|| self.cursor.error_at(open, unknown))?,
        })
    }

    fn deeper(&self, depth: usize) -> Result<usize> {
        if depth == MAX_GRAMMAR_NESTING {
            let problem = format_args!("the nesting passes the limit of {MAX_GRAMMAR_NESTING}");
            return Err(self.cursor.error_at(self.cursor.at - 1, problem));
        }
        Ok(depth + 1)
    }
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_')
}

/// A position in the source, and the syntax that involves no rules.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    source: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn next(&mut self) -> Option<char> {
        self.peek().inspect(|letter| self.at += letter.len_utf8())
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let len = rest.find(|letter| !keep(letter)).unwrap_or(rest.len());
        self.at += len;
        &rest[..len]
    }

    fn name(&mut self) -> &'a str {
        self.take_while(is_name_letter)
    }

    fn skip_space(&mut self) {
        self.take_while(char::is_whitespace);
        while self.eat("#") {
            self.take_while(|letter| letter != '\n');
            self.take_while(char::is_whitespace);
        }
    }

    fn is_at_definition(&self) -> bool {
        let mut ahead = *self;
        let named = !ahead.name().is_empty();
        ahead.skip_space();
        named && ahead.eat("::=")
    }

    fn literal(&mut self, start: usize) -> Result<Atom> {
        let mut text = String::new();
        while !self.eat("\"") {
            text.push(self.letter(start)?);
        }
        Ok(Atom::Literal(text))
    }

    fn class(&mut self, start: usize) -> Result<Atom> {
        let negated = self.eat("^");
        let mut ranges = Vec::new();
        while !self.eat("]") {
            let at = self.at;
            let low = self.letter(start)?;
            let is_range = !self.rest().starts_with("-]") && self.eat("-");
            let high = if is_range { self.letter(start)? } else { low };
            if low > high {
                return Err(self.error_at(at, "this range runs backwards"));
            }
            ranges.push((low, high));
        }
        match (ranges.is_empty(), negated) {
            (true, true) => Ok(Atom::any_character()),
            (true, false) => Err(self.error_at(start, "this character class is empty")),
            (false, _) => Ok(Atom::Class { negated, ranges }),
        }
    }

    /// One character, perhaps escaped, of the string or class that opens at `start`.
    fn letter(&mut self, start: usize) -> Result<char> {
        let at = self.at;
        let letter = match self.next() {
            None => {
                let problem = format_args!("this `{}` is never closed", &self.source[start..][..1]);
                return Err(self.error_at(start, problem));
            }
            Some('\\') => match self.next() {
                Some('n') => Some('\n'),
                Some('r') => Some('\r'),
                Some('t') => Some('\t'),
                Some('x') => self.hex(2),
                Some('u') => self.hex(4),
                Some('U') => self.hex(8),
                other => other.filter(char::is_ascii_punctuation),
            },
            plain => plain,
        };
        letter.ok_or_else(|| self.error_at(at, "this escape names no character"))
    }

    fn hex(&mut self, digits: usize) -> Option<char> {
        let code = (0..digits).try_fold(0, |code, _| Some(code << 4 | self.next()?.to_digit(16)?));
        char::from_u32(code?)
    }

    fn repetition(&mut self) -> Result<Option<(u32, Option<u32>)>> {
        self.skip_space();
        let start = self.at;
        for (sign, bounds) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(sign) {
                return Ok(Some(bounds));
            }
        }
        if !self.eat("{") {
            return Ok(None);
        }
        let min = self.number()?;
        let max = if self.eat(",") { self.number()? } else { min };
        if min.or(max).is_none() {
            return Err(self.unexpected("a number"));
        }
        if !self.eat("}") {
            return Err(self.unexpected("`}`"));
        }
        let min = min.unwrap_or(0);
        if max.is_some_and(|max| max < min) {
            return Err(self.error_at(start, "this repetition's bounds run backwards"));
        }
        Ok(Some((min, max)))
    }

    fn number(&mut self) -> Result<Option<u32>> {
        self.skip_space();
        let start = self.at;
        let digits = self.take_while(|letter| letter.is_ascii_digit());
        self.skip_space();
        match digits.parse() {
            Ok(number) if number <= MAX_GRAMMAR_REPEATS => Ok(Some(number)),
            _ if digits.is_empty() => Ok(None),
            _ => {
                let problem = format_args!("this count passes the limit of {MAX_GRAMMAR_REPEATS}");
                Err(self.error_at(start, problem))
            }
        }
    }

    fn unexpected(&self, expected: &str) -> Error {
        let found = self.peek().map_or("the end".into(), |c| format!("{c:?}"));
        self.error_at(self.at, format_args!("expected {expected}, found {found}"))
    }

    fn error_at(&self, at: usize, problem: impl Display) -> Error {
        let before = &self.source[..at];
        let line = 1 + before.matches('\n').count();
        let column = 1 + before.chars().rev().take_while(|&c| c != '\n').count();
        Error::Grammar(format!("line {line}, column {column}: {problem}"))
    }
}
