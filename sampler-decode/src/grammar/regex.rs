//! Prices regular expressions before llguidance parses them, which it does in one unchecked step.
//! A short one can be dear: each `\w` is a table, and folding the case of a class visits every letter.

use std::collections::HashSet;

use regex_syntax::ast::{self, Ast, ClassSetItem, Flag};

use super::work::{Limit, Meter};

const PER_REGEX: u64 = 3000;
const PER_BYTE: u64 = 400;
const PER_NODE: u64 = 600;
/// Each enclosing group copies what it holds.
const PER_NODE_AND_LEVEL: u64 = 300;
/// A class such as `\w` or `\pL` is a table of up to about this many ranges.
const RANGES_IN_TABLE: u64 = 800;
const PER_RANGE: u64 = 30;
/// Turning a class into UTF-8, which is done once for each different one.
const PER_NEW_RANGE: u64 = 1200;
const PER_FOLDED_LETTER: u64 = 12;

/// Charges for parsing and building the regexes of one grammar.
#[derive(Default)]
pub(super) struct RegexPricer {
    classes: HashSet<String>,
}

impl RegexPricer {
    /// The inner error is the regex's fault of syntax.
    pub fn charge(&mut self, regex: &str, meter: &mut Meter) -> Result<Result<(), String>, Limit> {
        meter.charge(PER_REGEX + regex.len() as u64 * PER_BYTE)?;
        // Parsing makes a node at each of these, and keeps the names of groups in a sorted list.
        meter.charge_each(regex.matches(['(', '[', '|']).count(), 2 * PER_NODE)?;
        let names = regex.matches("?P<").count() + regex.matches("?<").count();
        meter.charge_each(names * names, 6)?;
        let parsed = match parse(regex) {
            Ok(parsed) => parsed,
            Err(fault) => return Ok(Err(fault)),
        };
        let visitor = Visitor {
            regex,
            classes: &mut self.classes,
            meter,
            depth: 0,
            folds_case: false,
            ranges: 0,
        };
        ast::visit(&parsed, visitor).map(Ok)
    }
}

pub(super) fn parse(regex: &str) -> Result<Ast, String> {
    ast::parse::Parser::new().parse(regex).map_err(|error| {
        let at = regex[..error.span().start.offset].chars().count() + 1;
        format!("{}, at character {at} of the regex", error.kind())
    })
}

struct Visitor<'a> {
    regex: &'a str,
    classes: &'a mut HashSet<String>,
    meter: &'a mut Meter,
    /// Of groups.
    depth: u64,
    /// Whether the flag `i` has appeared so far.
    folds_case: bool,
    /// A bound on the size of the class under way.
    ranges: u64,
}

impl Visitor<'_> {
    /// Adds to a class, which is sorted again each time.
    fn add_ranges(&mut self, ranges: u64, letters: u64) -> Result<(), Limit> {
        self.ranges += ranges;
        self.meter.charge(PER_NODE + self.ranges * PER_RANGE)?;
        let folds = u64::from(self.folds_case);
        self.meter.charge(folds * letters * PER_FOLDED_LETTER)
    }

    fn add_table(&mut self, class: &ast::ClassUnicode) -> Result<(), Limit> {
        // `\p{Age=...}` is a union of some thirty tables.
        let is_union = matches!(class.kind, ast::ClassUnicodeKind::NamedValue { .. });
        self.meter.charge(if is_union { 3_000_000 } else { 0 })?;
        self.add_ranges(RANGES_IN_TABLE, char::MAX as u64)
    }

    fn add_perl_class(&mut self, class: &ast::ClassPerl, is_folded: bool) -> Result<(), Limit> {
        let (ranges, letters) = match class.kind {
            ast::ClassPerlKind::Word => (RANGES_IN_TABLE, 150_000),
            ast::ClassPerlKind::Digit => (80, 800),
            ast::ClassPerlKind::Space => (10, 30),
        };
        let letters = if class.negated {
            char::MAX as u64
        } else {
            letters
        };
        self.add_ranges(ranges, if is_folded { letters } else { 0 })
    }
}

impl ast::Visitor for Visitor<'_> {
    type Output = ();
    type Err = Limit;

    fn finish(self) -> Result<(), Limit> {
        Ok(())
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Limit> {
        let folds = |flags: &ast::Flags| flags.flag_state(Flag::CaseInsensitive) == Some(true);
        self.meter.charge(self.depth * PER_NODE_AND_LEVEL)?;
        self.ranges = 0;
        match node {
            Ast::Literal(_) if !self.folds_case => return Ok(()),
            Ast::Flags(set) => self.folds_case |= folds(&set.flags),
            Ast::Group(group) => {
                self.folds_case |= group.flags().is_some_and(folds);
                self.depth += 1;
            }
            Ast::ClassUnicode(class) => self.add_table(class)?,
            Ast::ClassPerl(class) => self.add_perl_class(class, false)?,
            _ => {}
        }
        self.meter.charge(PER_NODE)
    }

    fn visit_post(&mut self, node: &Ast) -> Result<(), Limit> {
        self.depth -= u64::from(matches!(node, Ast::Group(_)));
        if let Ast::ClassBracketed(_) | Ast::ClassUnicode(_) | Ast::ClassPerl(_) = node {
            let text = &self.regex[node.span().start.offset..node.span().end.offset];
            if self.classes.insert(text.to_owned()) {
                // Any class that passes ASCII takes a few ranges for each length of UTF-8.
                self.meter.charge((self.ranges + 10) * PER_NEW_RANGE)?;
                self.meter.charge(self.ranges * self.ranges / 4)?;
            }
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Limit> {
        match item {
            ClassSetItem::Unicode(class) => self.add_table(class),
            ClassSetItem::Perl(class) => self.add_perl_class(class, true),
            ClassSetItem::Range(range) => {
                self.add_ranges(1, range.end.c as u64 - range.start.c as u64)
            }
            ClassSetItem::Ascii(class) if class.negated => self.add_ranges(5, char::MAX as u64),
            _ => self.add_ranges(1, 1),
        }
    }

    fn visit_class_set_item_post(&mut self, item: &ClassSetItem) -> Result<(), Limit> {
        match item {
            ClassSetItem::Bracketed(_) => self.add_ranges(1, char::MAX as u64),
            _ => Ok(()),
        }
    }

    fn visit_class_set_binary_op_post(&mut self, _: &ast::ClassSetBinaryOp) -> Result<(), Limit> {
        self.add_ranges(1, char::MAX as u64)
    }
}
