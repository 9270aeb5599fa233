//! Bounds the work of one step of llguidance's lexer, which checks its fuel only between steps.
//!
//! A step takes the *derivative* of an expression by a byte: the expression for what may follow it.
//! That copies parts of the expression, and can take minutes where much of it is optional.

use llguidance::derivre::raw::ExprSet;
use llguidance::derivre::{ExprRef, RegexAst, RegexBuilder};

use crate::limits::MAX_GRAMMAR_NESTING;
use crate::{Error, Result};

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
