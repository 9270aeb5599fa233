//! Nulls, booleans, numbers and strings. llguidance compiles each on trial, to see what it can hold.

use std::collections::HashSet;

use llguidance::api::{GrammarInit, ParserLimits, TopLevelGrammar};
use serde_json::{Value, json};

use super::Rewriter;
use super::choice::{self, NUMBER_KEYWORDS, STRING_KEYWORDS, Term, Types};
use super::graph::{NEVER, Node, NodeId, key};
use super::pattern::for_uuid;
use crate::Result;
use crate::grammar::compile::unless_it_panics;
use crate::grammar::step_bound::PER_BRANCH_OF_INTERSECTION;

const PER_TRIAL: u64 = 60_000;
const PER_VALUE: u64 = 2500;
const PER_BYTE: u64 = 50;
const PER_DIGIT: u64 = 1000;
const PER_PAIR_OF_DIGITS: u64 = 1200;
const PER_FORMAT: u64 = 250_000;
/// llguidance spends up to a fixed fuel to learn whether any string meets several keywords.
const PER_INTERSECTION: u64 = 500_000;
/// The largest f64 below 10^18, where llguidance's regexes of numbers run out of 64 bits.
const LARGEST_BOUND: f64 = 999_999_999_999_999_872.0;

/// llguidance has a regex for each of these. Any other format is an annotation.
const FORMATS: [&str; 10] = [
    "date-time",
    "date",
    "time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uuid",
    "uri",
];

pub(super) struct Scalar {
    pub types: Types,
    /// The keys of the only values that it can have.
    pub values: Option<HashSet<String>>,
    /// For llguidance.
    pub schema: Value,
    pub price: u64,
}

/// A keyword of the request, and what llguidance gets for it.
#[derive(Clone)]
pub(super) struct Rule<'a> {
    schema: &'a Value,
    keyword: &'static str,
    pub given: (&'static str, Value),
}

enum Trial {
    Compiles(Value, u64),
    NothingFits,
    Fails,
}

impl<'a> Rewriter<'a> {
    /// `types` are of one kind, and `values` are of those types.
    pub(super) fn scalar(
        &mut self,
        types: Types,
        mut values: Option<Vec<&'a Value>>,
        terms: &[Term<'a>],
    ) -> Result<NodeId> {
        let mut rules = self.rules(types, terms)?;
        if let Some(values) = &mut values {
            self.apply_patterns(&mut rules, values)?;
            if values.is_empty() {
                return Ok(NEVER);
            }
        }
        let text = plain_schema(types, values.as_deref(), &rules).to_string();
        self.meter.charge_each(text.len() + 20, PER_BYTE)?;
        if !self.scalars.contains_key(&text) {
            let built = self.build_scalar(types, values.as_deref(), &rules)?;
            self.scalars.insert(text.clone(), built);
        }
        let (id, left_out) = self.scalars[&text].clone();
        for index in left_out {
            self.list(rules[index].schema, rules[index].keyword)?;
        }
        Ok(id)
    }

    /// Takes the patterns out of the rules, and keeps the strings that match them all. llguidance
    /// would compile each pattern anew for each string.
    pub(super) fn apply_patterns(
        &mut self,
        rules: &mut Vec<Rule<'a>>,
        values: &mut Vec<&'a Value>,
    ) -> Result<()> {
        for rule in rules.extract_if(.., |rule| rule.given.0 == "pattern") {
            let pattern = rule.given.1.as_str().unwrap_or_default();
            for value in std::mem::take(values) {
                let matches = self.matches(pattern, value.as_str().unwrap_or_default())?;
                values.extend(matches.then_some(value));
            }
        }
        Ok(())
    }

    pub(super) fn rules(&mut self, types: Types, terms: &[Term<'a>]) -> Result<Vec<Rule<'a>>> {
        let keywords = match types {
            choice::STRING => STRING_KEYWORDS,
            choice::NULL | choice::BOOLEAN => &[],
            _ => NUMBER_KEYWORDS,
        };
        self.meter.charge_each(terms.len() * keywords.len(), 50)?;
        let mut rules = Vec::new();
        for &keyword in keywords {
            let schemas = terms.iter().filter_map(|term| term.schema());
            for schema in schemas.filter(|schema| schema.get(keyword).is_some()) {
                rules.extend(self.translate(schema, keyword)?.map(|given| Rule {
                    schema,
                    keyword,
                    given,
                }));
            }
        }
        Ok(rules)
    }

    /// What to give llguidance for a keyword, if anything.
    fn translate(
        &mut self,
        schema: &'a Value,
        keyword: &'static str,
    ) -> Result<Option<(&'static str, Value)>> {
        let value = &schema[keyword];
        let value = match (keyword, value) {
            ("minLength" | "maxLength", _) => self.whole(schema, keyword)?.map(Value::from),
            ("pattern", Value::String(pattern)) if self.price_of(pattern)?.is_none() => {
                self.list(schema, keyword)?;
                None
            }
            ("format", Value::String(name)) if !FORMATS.contains(&name.as_str()) => {
                return Ok(for_uuid(name).map(|pattern| ("pattern", pattern.into())));
            }
            ("pattern" | "format", Value::String(_)) => Some(value.clone()),
            ("pattern" | "format", _) => {
                return Err(self.document.must_be(schema, keyword, "a string"));
            }
            // In draft 4 these are flags on the plain bounds.
            ("exclusiveMinimum", Value::Bool(on)) => schema.get("minimum").filter(|_| *on).cloned(),
            ("exclusiveMaximum", Value::Bool(on)) => schema.get("maximum").filter(|_| *on).cloned(),
            (_, Value::Number(_)) => Some(value.clone()),
            _ => return Err(self.document.must_be(schema, keyword, "a number")),
        };
        Ok(value.map(|value| (keyword, value)))
    }

    /// A node with as many of the rules as llguidance takes, and the indices of the others.
    fn build_scalar(
        &mut self,
        types: Types,
        values: Option<&[&Value]>,
        rules: &[Rule<'a>],
    ) -> Result<(NodeId, Vec<usize>)> {
        let (mut best, mut left_out) = (self.trial(types, values, rules)?, Vec::new());
        if matches!(best, Trial::Fails) {
            let mut kept = Vec::new();
            best = self.trial(types, values, &kept)?;
            for (index, rule) in rules.iter().enumerate() {
                kept.push(rule.narrowed());
                match self.trial(types, values, &kept)? {
                    Trial::Fails => left_out.extend(kept.pop().map(|_| index)),
                    better => best = better,
                }
            }
        }
        let Trial::Compiles(schema, price) = best else {
            return Ok((NEVER, Vec::new()));
        };
        let scalar = Scalar {
            types,
            values: values.map(|values| values.iter().copied().map(key).collect()),
            schema,
            price,
        };
        Ok((self.add(Node::Scalar(scalar))?, left_out))
    }

    fn trial(&mut self, types: Types, values: Option<&[&Value]>, rules: &[Rule]) -> Result<Trial> {
        let (schema, price) = (
            plain_schema(types, values, rules),
            self.price(values, rules)?,
        );
        if rules.is_empty() {
            return Ok(Trial::Compiles(schema, price));
        }
        self.meter.charge(price.saturating_add(PER_TRIAL))?;
        if overflows(rules) {
            return Ok(Trial::Fails);
        }
        Ok(match self.compiles(schema.clone()) {
            Ok(()) => Trial::Compiles(schema, price),
            Err(error) if error.starts_with("Unsatisfiable schema") => Trial::NothingFits,
            Err(_) => Trial::Fails,
        })
    }

    /// Gives llguidance a small schema that has been paid for.
    pub(super) fn compiles(&self, schema: Value) -> Result<(), String> {
        let limits = ParserLimits {
            initial_lexer_fuel: u64::MAX,
            ..ParserLimits::default()
        };
        let grammar = GrammarInit::Serialized(TopLevelGrammar::from_json_schema(schema));
        let outcome = unless_it_panics(|| grammar.to_internal(None, limits).map(drop));
        outcome.ok_or("")?.map_err(|error| error.to_string())
    }

    /// What llguidance spends on compiling a scalar once.
    fn price(&mut self, values: Option<&[&Value]>, rules: &[Rule]) -> Result<u64> {
        let (mut work, mut branches, mut regexes) = (PER_VALUE, 16_u64, 0);
        for rule in rules {
            work += match &rule.given {
                ("pattern", Value::String(pattern)) => {
                    let price = self.price_of(pattern)?.unwrap_or_default();
                    branches = branches.saturating_mul(price.branches.min(256));
                    regexes += 1;
                    2 * price.work
                }
                ("format", _) => {
                    branches = branches.saturating_mul(8);
                    regexes += 1;
                    PER_FORMAT
                }
                ("minLength" | "maxLength", _) => PER_VALUE,
                (_, bound) => {
                    // A range takes a regex for each digit, and longer ones fail early.
                    let whole = bound.as_f64().is_some_and(|x| x.abs() > 1e19);
                    digits(bound).min(if whole { 19 } else { 60 }).pow(2) * PER_PAIR_OF_DIGITS
                        + 10 * PER_VALUE
                }
            };
        }
        work = work.saturating_add(branches.saturating_mul(PER_BRANCH_OF_INTERSECTION));
        if regexes > 0 && rules.len() > 1 {
            work = work.saturating_add(PER_INTERSECTION);
        }
        let Some(values) = values else {
            return Ok(work);
        };
        // Each value is compiled with a format anew.
        let shared = if regexes > 0 { work } else { 0 };
        let each = values
            .iter()
            .map(|value| price_of_value(value).saturating_add(shared));
        Ok(each.fold(work, u64::saturating_add))
    }
}

impl Rule<'_> {
    /// A bound that is moved in until llguidance can spell it, which keeps every output valid.
    fn narrowed(&self) -> Self {
        let mut rule = self.clone();
        match (self.given.0, self.given.1.as_f64()) {
            ("minimum" | "exclusiveMinimum", Some(x)) => {
                rule.given.1 = x.max(-LARGEST_BOUND).into()
            }
            ("maximum" | "exclusiveMaximum", Some(x)) => rule.given.1 = x.min(LARGEST_BOUND).into(),
            ("maxLength", Some(x)) => rule.given.1 = (x as i32).into(),
            _ => {}
        }
        rule
    }
}

/// Whether llguidance's arithmetic would wrap, and give a wrong grammar. It negates bounds in 64
/// bits, and multiplies the digits of `multipleOf`s in 32.
fn overflows(rules: &[Rule]) -> bool {
    let given = || rules.iter().map(|rule| &rule.given);
    let divisors = given().filter(|(keyword, _)| *keyword == "multipleOf");
    let divisors: Vec<_> = divisors.map(|(_, divisor)| divisor).collect();
    let is_long = match divisors[..] {
        [divisor] => digits(divisor) > 10 || divisor.as_f64() > Some(4e8),
        _ => divisors.iter().copied().map(digits).sum::<u64>() > 8,
    };
    is_long || given().any(|(_, value)| value.as_f64().is_some_and(|x| x <= i64::MIN as f64))
}

fn price_of_value(value: &Value) -> u64 {
    match value {
        Value::String(text) => PER_VALUE + text.len() as u64 * PER_BYTE,
        Value::Number(_) => 2 * PER_VALUE + digits(value) * PER_DIGIT,
        _ => PER_VALUE,
    }
}

fn digits(number: &Value) -> u64 {
    number.as_f64().unwrap_or_default().to_string().len() as u64
}

fn plain_schema(types: Types, values: Option<&[&Value]>, rules: &[Rule]) -> Value {
    let name = match types {
        choice::NULL => "null",
        choice::BOOLEAN => "boolean",
        choice::STRING => "string",
        choice::INTEGER if values.is_none() => "integer",
        _ => "number",
    };
    let mut parts = vec![json!({"type": name})];
    for (keyword, value) in rules.iter().map(|rule| &rule.given) {
        match parts[0].get(keyword) {
            None => parts[0][keyword] = value.clone(),
            Some(_) => parts.push(json!({"type": name, *keyword: value})),
        }
    }
    match values {
        Some(values) if rules.is_empty() => json!({"enum": values}),
        Some(values) => json!({"allOf": parts, "enum": values}),
        None if parts.len() == 1 => parts.swap_remove(0),
        None => json!({"allOf": parts}),
    }
}
