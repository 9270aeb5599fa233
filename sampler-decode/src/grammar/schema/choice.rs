//! Multiplies out `$ref`, `allOf`, `anyOf`, `oneOf`, `enum` and `const`, leaving a list of choices.

use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::slice;

use serde_json::{Map, Value};

use super::{Address, Rewriter};
use crate::grammar::work::for_bytes;
use crate::limits::MAX_GRAMMAR_NESTING;
use crate::{Error, Result};

const PER_KEYWORD: u64 = 150;
const PER_PAIR: u64 = 10;
const PER_CHOICE: u64 = for_bytes(100);
const PER_TERM: u64 = for_bytes(30);

/// A set of JSON types, as bits.
pub(super) type Types = u8;
pub(super) const NULL: Types = 1;
pub(super) const BOOLEAN: Types = 2;
pub(super) const INTEGER: Types = 4;
pub(super) const FRACTION: Types = 8;
pub(super) const NUMBER: Types = INTEGER | FRACTION;
pub(super) const STRING: Types = 16;
pub(super) const ARRAY: Types = 32;
pub(super) const OBJECT: Types = 64;
pub(super) const ALL: Types = 127;

/// The keywords that the graph reads. The first that a schema has, of the first two, places its
/// properties among those of the schemas that it refers to.
const OBJECT_KEYWORDS: &[&str] = &[
    "properties",
    "additionalProperties",
    "required",
    "patternProperties",
    "propertyNames",
    "minProperties",
    "maxProperties",
];
const ARRAY_KEYWORDS: &[&str] = &["items", "prefixItems", "minItems", "maxItems"];
/// Where llguidance cannot take them all, it gets them in this order.
pub(super) const STRING_KEYWORDS: &[&str] = &["pattern", "maxLength", "minLength", "format"];
pub(super) const NUMBER_KEYWORDS: &[&str] = &[
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
];

/// One demand on a value. Terms are equal if they lie at the same place in the request.
#[derive(Clone, Copy)]
pub(super) enum Term<'a> {
    /// It fits this schema. Within a [`Choice`], only the keywords that the graph reads are left.
    Schema(&'a Value),
    /// It is one of these.
    Values(&'a [Value]),
}

/// One way to fit a schema: to have one of the types, and to meet all the terms.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Choice<'a> {
    pub types: Types,
    pub terms: Vec<Term<'a>>,
}

type Choices<'a> = Rc<[Choice<'a>]>;

impl<'a> Rewriter<'a> {
    /// The ways to meet all the terms.
    pub(super) fn expand_all(&mut self, terms: &[Term<'a>]) -> Result<Choices<'a>> {
        let factors = terms.iter().map(|&term| match term {
            Term::Schema(schema) => self.expand(schema, 0),
            Term::Values(values) => Ok(one_among(values)),
        });
        let factors = factors.collect::<Result<Vec<_>>>()?;
        self.multiply(&factors)
    }

    fn expand(&mut self, schema: &'a Value, depth: usize) -> Result<Choices<'a>> {
        let keywords = match schema {
            Value::Bool(fits) => return Ok(of_types(if *fits { ALL } else { 0 })),
            Value::Object(keywords) => keywords,
            _ => {
                let problem = format!("a schema must be an object or a boolean, not {schema}");
                return Err(Error::Grammar(problem));
            }
        };
        if let Some(choices) = self.expansions.get(&(schema as Address)) {
            return Ok(Rc::clone(choices));
        }
        if depth > MAX_GRAMMAR_NESTING {
            let problem =
                format!("the nesting of `$ref` passes the limit of {MAX_GRAMMAR_NESTING}");
            return Err(Error::Grammar(problem));
        }
        // A schema that comes back to itself for the same value gains nothing by it.
        self.expansions.insert(schema, of_types(0));
        self.meter.charge_each(keywords.len() + 5, PER_KEYWORD)?;

        let (mut factors, mut one_of) = (Vec::new(), None);
        let own = own_place(keywords);
        for (keyword, value) in keywords {
            match keyword.as_str() {
                keyword if Some(keyword) == own => {
                    let terms = vec![Term::Schema(schema)];
                    factors.push([Choice { types: ALL, terms }].into());
                }
                "type" => factors.push(of_types(self.types(schema)?)),
                "const" => factors.push(self.values(schema, keyword, slice::from_ref(value))?),
                "enum" => {
                    let values = self.list_in(schema, keyword)?;
                    factors.push(self.values(schema, keyword, values)?);
                }
                "$ref" => match self.document.resolve(schema, self.meter)? {
                    Some(target) => factors.push(self.expand(target, depth + 1)?),
                    None => self.list(schema, keyword)?,
                },
                "allOf" => factors.extend(self.expand_each(schema, keyword, depth)?),
                "anyOf" | "oneOf" => {
                    let options = self.expand_each(schema, keyword, depth)?;
                    for choice in options.iter().flat_map(|option| option.iter()) {
                        self.charge_copy(choice)?;
                    }
                    factors.push(options.concat().into());
                    if keyword == "oneOf" {
                        one_of = Some((factors.len() - 1, options));
                    }
                }
                "not" if fits_everything(value) => factors.push(of_types(0)),
                _ if is_beyond_grammars(keyword, value, keywords) => self.list(schema, keyword)?,
                _ => {}
            }
        }
        let choices = self.multiply(&factors)?;
        self.expansions.insert(schema, Rc::clone(&choices));
        if let Some((index, options)) = one_of {
            let mut nodes = Vec::new();
            for option in options {
                factors[index] = option;
                let option = self.multiply(&factors)?;
                nodes.push(self.union_of(&option)?);
            }
            self.one_ofs.push((schema, nodes));
        }
        Ok(choices)
    }

    fn expand_each(
        &mut self,
        schema: &'a Value,
        keyword: &str,
        depth: usize,
    ) -> Result<Vec<Choices<'a>>> {
        let parts = self.list_in(schema, keyword)?.iter();
        parts.map(|part| self.expand(part, depth + 1)).collect()
    }

    /// Every way to take one choice from each factor.
    fn multiply(&mut self, factors: &[Choices<'a>]) -> Result<Choices<'a>> {
        self.meter.charge_each(factors.len(), PER_KEYWORD)?;
        let Some((first, others)) = factors.split_first() else {
            return Ok(of_types(ALL));
        };
        others.iter().try_fold(Rc::clone(first), |left, right| {
            self.meter.charge_each(left.len() * right.len(), PER_PAIR)?;
            let mut product = Vec::new();
            for (a, b) in left.iter().flat_map(|a| right.iter().map(move |b| (a, b))) {
                if a.types & b.types != 0 {
                    self.meter.charge_each(a.terms.len() * b.terms.len(), 2)?;
                    let new = b.terms.iter().filter(|term| !a.terms.contains(term));
                    let choice = Choice {
                        types: a.types & b.types,
                        terms: a.terms.iter().chain(new).copied().collect(),
                    };
                    self.charge_copy(&choice)?;
                    product.push(choice);
                }
            }
            Ok(product.into())
        })
    }

    pub(super) fn charge_copy(&mut self, choice: &Choice) -> Result<()> {
        let terms = choice.terms.len() as u64;
        Ok(self.meter.charge(PER_CHOICE + terms * PER_TERM)?)
    }

    fn types(&self, schema: &Value) -> Result<Types> {
        let names = match &schema["type"] {
            Value::Array(names) => names,
            name => slice::from_ref(name),
        };
        let types = names.iter().try_fold(0, |types, name| {
            let named = match name.as_str()? {
                "null" => NULL,
                "boolean" => BOOLEAN,
                "integer" => INTEGER,
                "number" => NUMBER,
                "string" => STRING,
                "array" => ARRAY,
                "object" => OBJECT,
                _ => return None,
            };
            Some(types | named)
        });
        types.ok_or_else(|| self.document.must_be(schema, "type", "a JSON type"))
    }

    fn values(
        &mut self,
        schema: &'a Value,
        keyword: &'a str,
        values: &'a [Value],
    ) -> Result<Choices<'a>> {
        // llguidance takes every number through f64, and would write a neighbour of these.
        let is_rounded = |value: &Value| {
            let whole = (value.as_i64().map(i128::from)).or(value.as_u64().map(i128::from));
            whole.is_some_and(|whole| whole as f64 as i128 != whole)
        };
        if values.iter().any(is_rounded) {
            self.list(schema, keyword)?;
        }
        Ok(one_among(values))
    }

    pub(super) fn list_in(&self, schema: &'a Value, keyword: &str) -> Result<&'a [Value]> {
        match schema.get(keyword) {
            None => Ok(&[]),
            Some(Value::Array(items)) => Ok(items),
            Some(_) => Err(self.document.must_be(schema, keyword, "an array")),
        }
    }

    pub(super) fn list(&mut self, schema: &Value, keyword: &'a str) -> Result<()> {
        self.document.list(schema, keyword, self.meter)
    }
}

pub(super) fn type_of(value: &Value) -> Types {
    match value {
        Value::Null => NULL,
        Value::Bool(_) => BOOLEAN,
        Value::Number(number) if number.as_f64().is_some_and(|x| x.fract() != 0.0) => FRACTION,
        Value::Number(_) => INTEGER,
        Value::String(_) => STRING,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
    }
}

fn of_types<'a>(types: Types) -> Choices<'a> {
    let terms = Vec::new();
    let choice = (types != 0).then_some(Choice { types, terms });
    choice.into_iter().collect()
}

fn one_among(values: &[Value]) -> Choices<'_> {
    let types = values.iter().fold(0, |types, value| types | type_of(value));
    let terms = vec![Term::Values(values)];
    [Choice { types, terms }].into()
}

/// The keyword at which a schema's own demands come, if it has any.
fn own_place(keywords: &Map<String, Value>) -> Option<&str> {
    let first_of = |names: &[&str]| keywords.keys().find(|key| names.contains(&key.as_str()));
    let ranks = [
        &OBJECT_KEYWORDS[..2],
        OBJECT_KEYWORDS,
        ARRAY_KEYWORDS,
        STRING_KEYWORDS,
        NUMBER_KEYWORDS,
    ];
    ranks.into_iter().find_map(first_of).map(String::as_str)
}

fn fits_everything(schema: &Value) -> bool {
    *schema == true || schema.as_object().is_some_and(Map::is_empty)
}

/// Whether a keyword asks for something, and that is more than the graph can hold. A keyword that no
/// draft defines is an annotation.
fn is_beyond_grammars(keyword: &str, value: &Value, schema: &Map<String, Value>) -> bool {
    match keyword {
        "uniqueItems" | "not" => *value != false,
        "contains" | "$dynamicRef" | "$recursiveRef" => true,
        "minContains" | "maxContains" => schema.contains_key("contains"),
        "if" => schema.contains_key("then") || schema.contains_key("else"),
        "then" | "else" => schema.contains_key("if"),
        "dependencies" | "dependentRequired" | "dependentSchemas" => !fits_everything(value),
        "unevaluatedItems" => {
            !fits_everything(value) && schema.get("items").is_none_or(Value::is_array)
        }
        "unevaluatedProperties" => {
            !fits_everything(value) && !schema.contains_key("additionalProperties")
        }
        _ => false,
    }
}

impl<'a> Term<'a> {
    pub fn schema(self) -> Option<&'a Value> {
        match self {
            Self::Schema(schema) => Some(schema),
            Self::Values(_) => None,
        }
    }

    fn identity(self) -> (Address, Option<usize>) {
        match self {
            Self::Schema(schema) => (schema, None),
            Self::Values(values) => (values.as_ptr(), Some(values.len())),
        }
    }
}

impl PartialEq for Term<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Term<'_> {}

impl Hash for Term<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
