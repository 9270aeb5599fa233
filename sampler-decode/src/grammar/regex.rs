//! Prices regular expressions before llguidance works on them.
//!
//! Its lexer checks its fuel only between steps, and a single step can take minutes: parsing one
//! regex, or taking the derivative of one by a byte. These bounds are on such steps.

use std::collections::HashSet;

use llguidance::derivre::raw::ExprSet;
use llguidance::derivre::{ExprRef, RegexAst, RegexBuilder};
use regex_syntax::ast::{self, Ast, ClassSetItem, Flag};

use super::work::{Limit, Meter};
use crate::limits::MAX_GRAMMAR_NESTING;
use crate::{Error, Result};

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
        let parsed = match ast::parse::Parser::new().parse(regex) {
            Ok(parsed) => parsed,
            Err(error) => {
                let at = regex[..error.span().start.offset].chars().count() + 1;
                let fault = error.kind();
                return Ok(Err(format!("{fault}, at character {at} of the regex")));
            }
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

struct Visitor<'a> {
    regex: &'a str,
    classes: &'a mut HashSet<String>,
    meter: &'a mut Meter,
    /// Of groups and brackets.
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
        let folds = u64::from(self.folds_case) * self.depth.max(1);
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

/// What one derivative of any expression in a set can take.
#[derive(Clone, Copy, Default)]
pub(super) struct StepBound {
    pub work: u64,
    /// The most ways in which an expression can begin. Those of an intersection multiply.
    pub branches: u64,
    /// The most repetitions that one byte can enter. Each makes a copy of what is within it.
    pub loops: u64,
}

/// An expression's derivative, in the measures that its parents pay for.
#[derive(Clone, Copy)]
struct Extent {
    /// Alternatives.
    width: u64,
    /// Elements in a row.
    length: u64,
    /// The same for the expression itself.
    own_length: u64,
    loops: u64,
    /// Nodes outside repetitions, if no two were shared.
    unshared: u64,
    /// Intersections and complements within one another, through which llguidance recurses.
    nesting: usize,
    depth: u64,
}

const PER_BRANCH: u64 = 12;
pub(super) const PER_BRANCH_OF_INTERSECTION: u64 = 150;
const PER_ELEMENT: u64 = 60;
/// llguidance recurses through what a complement holds, on the stack of whoever wants a mask.
const MAX_COMPLEMENT_DEPTH: u64 = 1000;

pub(super) fn step_bound(expressions: &ExprSet) -> Result<StepBound> {
    let [concat, or, and, not, repeat] = tags();
    let count = expressions.len() as u64;
    let (mut extents, mut bound) = (vec![Extent::LEAF], StepBound::default());
    // Ids start at 1, and an expression comes after its parts.
    for id in (1..count as u32).map(ExprRef::new) {
        let args = expressions.get_args(id);
        let parts = || args.iter().map(|part| extents[part.as_usize()]);
        let sum = |of: fn(Extent) -> u64| parts().map(of).fold(0, u64::saturating_add);
        let most = |of: fn(Extent) -> u64| parts().map(of).max().unwrap_or(0);
        let mut extent = Extent {
            unshared: sum(|part| part.unshared).saturating_add(1),
            nesting: parts().map(|part| part.nesting).max().unwrap_or(0),
            depth: most(|part| part.depth) + 1,
            loops: most(|part| part.loops),
            ..Extent::LEAF
        };
        let work = match (expressions.get_tag(id) as u8, args) {
            (tag, &[head_id, tail]) if tag == concat => {
                let (head, tail) = (extents[head_id.as_usize()], extents[tail.as_usize()]);
                extent.own_length = head.own_length + tail.own_length;
                extent.depth = (head.depth + 1).max(tail.depth);
                (extent.width, extent.length) = (head.width, head.length + tail.own_length);
                extent.loops = head.loops;
                if expressions.is_nullable(head_id) {
                    extent.loops = head.loops.max(tail.loops);
                    extent.width += tail.width;
                    extent.length = extent.length.max(tail.length);
                }
                head.copying() + extent.width * PER_BRANCH
            }
            (tag, _) if tag == repeat => {
                (extent.width, extent.length) = (sum(|p| p.width), most(|p| p.length) + 1);
                (extent.unshared, extent.depth, extent.loops) = (1, 1, extent.loops + 1);
                extent.copying()
            }
            (tag, _) if tag == or => {
                (extent.width, extent.length) = (sum(|p| p.width), most(|p| p.length));
                extent.width * PER_BRANCH
            }
            (tag, _) if tag == and => {
                let widths = parts().map(|part| part.width.min(256));
                extent.width = widths.fold(1, u64::saturating_mul);
                extent.nesting += 1;
                extent.width.saturating_mul(PER_BRANCH_OF_INTERSECTION)
            }
            (tag, _) if tag == not => {
                if extent.depth > MAX_COMPLEMENT_DEPTH {
                    return Err(too_deep(MAX_COMPLEMENT_DEPTH as usize));
                }
                extent.nesting += 1;
                extent.unshared.saturating_mul(PER_BRANCH)
            }
            // Literal bytes and then a tail, or a lookahead.
            (_, &[tail]) => {
                let tail = extents[tail.as_usize()];
                extent.own_length += tail.own_length;
                (extent.length, extent.depth, extent.loops) = (extent.own_length, tail.depth, 0);
                PER_ELEMENT
            }
            _ => PER_BRANCH,
        };
        if extent.nesting > MAX_GRAMMAR_NESTING {
            return Err(too_deep(MAX_GRAMMAR_NESTING));
        }
        // Equal alternatives merge, so there are never more than there are expressions.
        extent.width = extent.width.min(count);
        bound.work = bound.work.saturating_add(work);
        bound.branches = bound.branches.max(extent.width);
        bound.loops = bound.loops.max(extent.loops);
        extents.push(extent);
    }
    Ok(bound)
}

impl Extent {
    const LEAF: Self = Self {
        width: 1,
        length: 1,
        own_length: 1,
        loops: 0,
        unshared: 1,
        nesting: 0,
        depth: 1,
    };

    /// Putting a tail on the derivative. To learn what an expression can match, llguidance does so
    /// for each way that it can begin, which matters only where it is long.
    fn copying(self) -> u64 {
        (self.length + self.length.saturating_sub(16) * self.width.min(64)) * PER_ELEMENT
    }
}

fn too_deep(limit: usize) -> Error {
    Error::Grammar(format!(
        "the nesting of `&` and `~` passes the limit of {limit}"
    ))
}

/// The tags of concatenation, union, intersection, complement and repetition. Their type has no
/// public name, so they are read off an example of each.
fn tags() -> [u8; 5] {
    let starred = |byte| RegexAst::Repeat(Box::new(RegexAst::Byte(byte)), 0, u32::MAX);
    let pair = || vec![starred(b'a'), starred(b'b')];
    let examples = [
        RegexAst::Concat(pair()),
        RegexAst::Or(pair()),
        RegexAst::And(pair()),
        RegexAst::Not(Box::new(starred(b'a'))),
        starred(b'a'),
    ];
    let mut builder = RegexBuilder::new();
    examples.map(|example| {
        let id = builder.mk(&example).expect("no example needs parsing");
        builder.exprset().get_tag(id) as u8
    })
}
