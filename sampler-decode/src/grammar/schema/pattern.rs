//! The regexes of `pattern`, `patternProperties` and `propertyNames`.

use llguidance::derivre::raw::{DerivCache, ExprSet};
use llguidance::derivre::{ExprRef, RegexBuilder};
use llguidance::regex_to_lark;

use super::Rewriter;
use crate::Result;
use crate::grammar::regex::RegexPricer;
use crate::grammar::step_bound::step_bound;
use crate::grammar::work::{FUEL, Meter};

/// Every pattern brings the automaton of "any character" with it.
const PER_PATTERN: u64 = 30_000;
/// llguidance matches each name up to three more times.
const MATCHES: u64 = 4;

pub(super) struct Pattern {
    expressions: ExprSet,
    root: ExprRef,
    derivatives: DerivCache,
    pub price: Price,
}

/// What a pattern costs llguidance each time that it comes up.
#[derive(Clone, Copy, Default)]
pub(super) struct Price {
    pub work: u64,
    /// These multiply when patterns are intersected.
    pub branches: u64,
}

impl Rewriter<'_> {
    /// `None` if llguidance cannot follow the pattern, as with a lookahead or a backreference.
    pub(super) fn price_of(&mut self, pattern: &str) -> Result<Option<Price>> {
        self.meter.charge_each(pattern.len() + 20, 4)?;
        if !self.patterns.contains_key(pattern) {
            let built = Pattern::new(pattern, self.meter)?;
            self.patterns.insert(pattern.to_owned(), built);
        }
        Ok(self.patterns[pattern].as_ref().map(|built| built.price))
    }

    /// Whether a pattern that llguidance can follow occurs in a text.
    pub(super) fn matches(&mut self, pattern: &str, text: &str) -> Result<bool> {
        self.price_of(pattern)?;
        let Some(Some(pattern)) = self.patterns.get_mut(pattern) else {
            return Ok(false);
        };
        let (expressions, mut rest) = (&mut pattern.expressions, pattern.root);
        for byte in text.bytes() {
            let before = expressions.cost();
            rest = pattern.derivatives.derivative(expressions, rest, byte);
            let fuel = expressions.cost() - before;
            self.meter.charge(40 + MATCHES * fuel * FUEL)?;
            if rest == ExprRef::NO_MATCH {
                break;
            }
        }
        Ok(expressions.is_nullable(rest))
    }
}

impl Pattern {
    fn new(pattern: &str, meter: &mut Meter) -> Result<Option<Self>> {
        // As in JavaScript, `\d` and `\w` keep to ASCII.
        let (regex, before) = (regex_to_lark(pattern, "dw"), meter.spent());
        if RegexPricer::default().charge(&regex, meter)?.is_err() {
            return Ok(None);
        }
        meter.charge(PER_PATTERN)?;
        let mut builder = RegexBuilder::new();
        let Ok(root) = builder.mk_regex_for_serach(&regex) else {
            return Ok(None);
        };
        let step = step_bound(builder.exprset())?;
        meter.charge(step.work)?;
        let (work, branches) = (meter.spent() - before, step.branches);
        Ok(Some(Self {
            expressions: builder.into_exprset(),
            root,
            derivatives: DerivCache::new(),
            price: Price { work, branches },
        }))
    }
}

/// A pattern for a format that llguidance lacks, or that it cannot put on the names of properties.
pub(super) fn for_uuid(format: &str) -> Option<String> {
    let (version, variant) = match format.strip_prefix("uuid")? {
        "" => ("0-9a-fA-F", "0-9a-fA-F"),
        version @ ("1" | "3" | "4" | "5" | "6" | "7" | "8") => (version, "89abAB"),
        _ => return None,
    };
    let x = "[0-9a-fA-F]";
    Some(format!(
        "^{x}{{8}}-{x}{{4}}-[{version}]{x}{{3}}-[{variant}]{x}{{3}}-{x}{{12}}$"
    ))
}
