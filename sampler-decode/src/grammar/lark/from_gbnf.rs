//! Writes GBNF rules as a Lark grammar of exactly the same language.
//!
//! GBNF has no lexer, while llguidance has a greedy one that never backs up: given the terminals
//! `"a"`, `"ab"` and `"bc"`, it cannot read `abc` as `"a" "bc"`. Two shapes leave it no choice to get
//! wrong. A grammar without recursion or tokens becomes a single terminal, and any other gets
//! terminals of one character each.

use serde_json::Value;

use crate::grammar::gbnf::{Atom, Item, ROOT, Rule};

pub(in crate::grammar) fn from_gbnf(rules: &[Rule]) -> String {
    let mut items = rules.iter().flatten().flatten();
    let has_tokens = items.any(|item| matches!(item.atom, Atom::Token { .. }));
    let writer = Writer {
        one_terminal: !has_tokens && !is_recursive(rules),
    };
    let mut lark = format!("start: {}\n", writer.name(ROOT));
    for (index, rule) in rules.iter().enumerate() {
        let alternatives: Vec<_> = rule.iter().map(|items| writer.sequence(items)).collect();
        lark += &format!("{}: {}\n", writer.name(index), alternatives.join(" | "));
    }
    lark
}

/// Whether some rule refers to itself, however indirectly. Peels off the rules that nothing left
/// refers to; only a cycle can resist that.
fn is_recursive(rules: &[Rule]) -> bool {
    let references = |rule: usize| {
        let items = rules[rule].iter().flatten();
        items.filter_map(|item| match item.atom {
            Atom::Rule(other) => Some(other),
            _ => None,
        })
    };
    let mut uses = vec![0_usize; rules.len()];
    for rule in (0..rules.len()).flat_map(references) {
        uses[rule] += 1;
    }
    let mut unused: Vec<_> = (0..rules.len()).filter(|&rule| uses[rule] == 0).collect();
    while let Some(rule) = unused.pop() {
        for other in references(rule) {
            uses[other] -= 1;
            if uses[other] == 0 {
                unused.push(other);
            }
        }
    }
    uses.iter().any(|&count| count > 0)
}

struct Writer {
    one_terminal: bool,
}

impl Writer {
    /// Lark tells a terminal from a rule by its case.
    fn name(&self, rule: usize) -> String {
        format!("{}{rule}", if self.one_terminal { 'T' } else { 'r' })
    }

    fn sequence(&self, items: &[Item]) -> String {
        let items: Vec<_> = items.iter().filter_map(|item| self.item(item)).collect();
        match items.is_empty() {
            true => "\"\"".to_owned(),
            false => items.join(" "),
        }
    }

    /// `None` for an item that can only be empty.
    fn item(&self, item: &Item) -> Option<String> {
        let atom = match &item.atom {
            Atom::Rule(rule) => self.name(*rule),
            Atom::Literal(text) if text.is_empty() => return None,
            Atom::Literal(text) if self.one_terminal => quote(text),
            Atom::Literal(text) => {
                let letters: Vec<_> = text.split_inclusive(|_| true).map(quote).collect();
                match (item.min, item.max) {
                    (1, Some(1)) => letters.join(" "),
                    _ => format!("({})", letters.join(" ")),
                }
            }
            Atom::Token { negated: false, id } => format!("<[{id}]>"),
            Atom::Token { negated: true, id } => format!("<[^{id}]>"),
            Atom::Class { negated, ranges } => {
                let range = |&(low, high)| match low == high {
                    true => escape(low),
                    false => format!("{}-{}", escape(low), escape(high)),
                };
                let ranges: String = ranges.iter().map(range).collect();
                format!("/[{}{ranges}]/", if *negated { "^" } else { "" })
            }
        };
        Some(match (item.min, item.max) {
            (_, Some(0)) => return None,
            (1, Some(1)) => atom,
            (min, Some(max)) => format!("{atom}{{{min},{max}}}"),
            (min, None) => format!("{atom}{{{min},}}"),
        })
    }
}

/// Lark's strings are JSON's, but for one more character that must be escaped.
pub(super) fn quote(text: &str) -> String {
    Value::from(text).to_string().replace('\x7f', "\\u007f")
}

/// A character as it may stand anywhere in a regular expression.
fn escape(letter: char) -> String {
    match letter.is_ascii_alphanumeric() {
        true => letter.to_string(),
        false => format!("\\x{{{:x}}}", u32::from(letter)),
    }
}
