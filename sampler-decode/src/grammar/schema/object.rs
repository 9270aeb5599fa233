//! Objects: which names they may have, in what order, and with what values.

use std::collections::{HashMap, HashSet};
use std::slice;

use serde_json::{Map, Value, json};

use super::Rewriter;
use super::choice::{self, Term};
use super::graph::{ANY, Count, NEVER, NodeId};
use super::pattern::for_uuid;
use crate::Result;

const PER_LOOKUP: u64 = 200;
const PER_BYTE_OF_NAME: u64 = 4;
/// llguidance spends up to a fixed fuel to learn whether two patterns overlap.
const PER_PAIR_OF_PATTERNS: u64 = 400_000;

pub(super) struct Object<'a> {
    /// In the order of the output.
    pub properties: Vec<Property<'a>>,
    /// Of each property, by its name.
    pub indices: HashMap<&'a str, usize>,
    /// For names that are not among the properties. No name matches two.
    pub patterns: Vec<PatternProperty>,
    /// For every other name.
    pub others: NodeId,
    pub count: Count,
    /// Where its keywords came from.
    pub schemas: Vec<&'a Value>,
}

pub(super) struct Property<'a> {
    pub name: &'a str,
    pub node: NodeId,
    pub is_required: bool,
}

pub(super) struct PatternProperty {
    pub pattern: String,
    pub node: NodeId,
    pub matches_a_property: bool,
}

/// What `propertyNames` allows.
enum Names<'a> {
    Any,
    Listed(Vec<&'a str>),
    Matching(String),
}

impl<'a> Rewriter<'a> {
    pub(super) fn object(&mut self, terms: &[Term<'a>]) -> Result<Object<'a>> {
        let schemas: Vec<_> = terms.iter().filter_map(|term| term.schema()).collect();
        let (mut names, required) = self.declared_names(terms)?;
        let mut object = Object {
            properties: Vec::new(),
            indices: HashMap::new(),
            patterns: Vec::new(),
            others: NEVER,
            count: self.count(terms, "minProperties", "maxProperties")?,
            schemas,
        };
        let is_constant = object.schemas.len() < terms.len();
        let allowed = self.allowed_names(&object.schemas)?;
        let mut listed = None;
        match &allowed {
            Names::Listed(list) => {
                names.extend(list);
                listed = Some(list.iter().copied().collect::<HashSet<_>>());
            }
            _ if is_constant => {}
            Names::Any => self.add_undeclared(&mut object)?,
            Names::Matching(pattern) => {
                self.add_undeclared(&mut object)?;
                if object.patterns.is_empty() {
                    let node = std::mem::replace(&mut object.others, NEVER);
                    object.add_pattern(pattern, node);
                } else {
                    self.list_in_all(&object.schemas, "propertyNames")?;
                }
            }
        }
        for name in names {
            if object.indices.contains_key(name) {
                continue;
            }
            let is_allowed = match &allowed {
                Names::Matching(pattern) => self.matches(pattern, name)?,
                _ => listed.as_ref().is_none_or(|listed| listed.contains(name)),
            };
            let node = if is_allowed {
                self.property(terms, name)?
            } else {
                NEVER
            };
            for pattern in &mut object.patterns {
                pattern.matches_a_property |= self.matches(&pattern.pattern, name)?;
            }
            object.indices.insert(name, object.properties.len());
            object.properties.push(Property {
                name,
                node,
                is_required: required.contains(name),
            });
        }
        Ok(object)
    }

    /// The names under `properties` and then under `required`, and the set of the required ones.
    fn declared_names(&mut self, terms: &[Term<'a>]) -> Result<(Vec<&'a str>, HashSet<&'a str>)> {
        let (mut names, mut required) = (Vec::new(), Vec::new());
        for &term in terms {
            let before = (names.len(), required.len());
            match term {
                Term::Values(value) => {
                    names.extend(keys(value[0].as_object()));
                    required.extend(keys(value[0].as_object()));
                }
                Term::Schema(schema) => {
                    names.extend(keys(self.map_in(schema, "properties")?));
                    for name in self.list_in(schema, "required")? {
                        let fault = || self.document.must_be(schema, "required", "a list of names");
                        required.push(name.as_str().ok_or_else(fault)?);
                    }
                }
            }
            for name in names[before.0..].iter().chain(&required[before.1..]) {
                self.meter
                    .charge(PER_LOOKUP + name.len() as u64 * PER_BYTE_OF_NAME)?;
            }
        }
        names.extend(&required);
        Ok((names, required.into_iter().collect()))
    }

    /// The node of one name's value.
    fn property(&mut self, terms: &[Term<'a>], name: &str) -> Result<NodeId> {
        let lookup = PER_LOOKUP + name.len() as u64 * PER_BYTE_OF_NAME;
        self.meter.charge_each(terms.len(), lookup)?;
        let mut demands = Vec::new();
        for &term in terms {
            let schema = match term {
                Term::Schema(schema) => schema,
                Term::Values(value) => match value[0].get(name) {
                    Some(member) => {
                        demands.push(Term::Values(slice::from_ref(member)));
                        continue;
                    }
                    None => return Ok(NEVER),
                },
            };
            let before = demands.len();
            demands.extend(schema["properties"].get(name).map(Term::Schema));
            let mut may_match = false;
            for (pattern, value) in self
                .map_in(schema, "patternProperties")?
                .into_iter()
                .flatten()
            {
                if self.price_of(pattern)?.is_none() {
                    may_match = true;
                    self.list(schema, "patternProperties")?;
                } else if self.matches(pattern, name)? {
                    demands.push(Term::Schema(value));
                }
            }
            if demands.len() == before && !may_match {
                demands.extend(schema.get("additionalProperties").map(Term::Schema));
            }
        }
        self.node(&demands)
    }

    /// Sets what goes for the names that are not among the properties.
    fn add_undeclared(&mut self, object: &mut Object<'a>) -> Result<()> {
        let mut patterns = Vec::new();
        for schema in &object.schemas {
            patterns.extend(keys(self.map_in(schema, "patternProperties")?));
        }
        self.meter.charge_each(patterns.len(), PER_LOOKUP)?;
        patterns.sort_unstable();
        patterns.dedup();
        let schemas = object.schemas.clone();
        let demands = |pattern: Option<&str>| -> Vec<_> {
            let demand = |schema: &&'a Value| {
                let own = pattern.and_then(|pattern| schema["patternProperties"].get(pattern));
                own.or(schema.get("additionalProperties")).map(Term::Schema)
            };
            schemas.iter().filter_map(demand).collect()
        };
        if !self.are_distinct(&patterns)? {
            object.others = ANY;
            return self.give_up_patterns(&schemas);
        }
        for pattern in patterns {
            self.meter
                .charge_each(schemas.len(), PER_LOOKUP + pattern.len() as u64)?;
            object.add_pattern(pattern, self.node(&demands(Some(pattern)))?);
        }
        object.others = self.node(&demands(None))?;
        Ok(())
    }

    /// Lists what is lost when undeclared names may have any value.
    pub(super) fn give_up_patterns(&mut self, schemas: &[&'a Value]) -> Result<()> {
        self.list_in_all(schemas, "patternProperties")?;
        self.list_in_all(schemas, "additionalProperties")
    }

    /// Whether llguidance can follow each pattern, and show that no name matches two.
    fn are_distinct(&mut self, patterns: &[&str]) -> Result<bool> {
        let (mut work, mut branches) = (0_u64, 0);
        for pattern in patterns {
            let Some(price) = self.price_of(pattern)? else {
                return Ok(false);
            };
            work = work.saturating_add(price.work);
            branches = price.branches.min(256).max(branches);
        }
        if patterns.len() < 2 {
            return Ok(true);
        }
        // It does this again when it compiles the object. Each pair copies all the patterns.
        let pair = PER_PAIR_OF_PATTERNS + work / 16 + branches * branches * 100;
        self.meter
            .charge_each(patterns.len() * (patterns.len() - 1), pair)?;
        self.meter.charge(work.saturating_mul(2))?;
        let patterns: Map<_, _> = patterns.iter().map(|&p| (p.into(), false.into())).collect();
        let trial = json!({"type": "object", "patternProperties": patterns});
        Ok(self.compiles(trial).is_ok())
    }

    fn allowed_names(&mut self, schemas: &[&'a Value]) -> Result<Names<'a>> {
        let demands = schemas
            .iter()
            .filter_map(|schema| schema.get("propertyNames"));
        let choices = self.expand_all(&demands.map(Term::Schema).collect::<Vec<_>>())?;
        let (mut listed, mut patterns, mut is_exact) = (Vec::new(), Vec::new(), true);
        for choice in choices
            .iter()
            .filter(|choice| choice.types & choice::STRING != 0)
        {
            let mut rules = self.rules(choice::STRING, &choice.terms)?;
            if let Some(mut values) = self.common_values(choice)? {
                self.apply_patterns(&mut rules, &mut values)?;
                listed.extend(values.into_iter().filter_map(Value::as_str));
                is_exact &= rules.is_empty();
                continue;
            }
            let given: Vec<_> = rules
                .iter()
                .map(|rule| (rule.given.0, &rule.given.1))
                .collect();
            let length = self.count(&choice.terms, "minLength", "maxLength")?;
            patterns.push(match given.as_slice() {
                [] => return Ok(Names::Any),
                [("pattern", Value::String(pattern))] => Some(pattern.clone()),
                [("format", Value::String(format))] => for_uuid(format),
                _ if given.iter().all(|(keyword, _)| keyword.ends_with("Length")) => {
                    let max = length.max.map(|max| max.to_string()).unwrap_or_default();
                    Some(format!(r"^[\s\S]{{{},{max}}}$", length.min))
                }
                _ => None,
            });
        }
        let names = match patterns.as_slice() {
            [] => Names::Listed(listed),
            [Some(pattern)] if listed.is_empty() && self.price_of(pattern)?.is_some() => {
                Names::Matching(pattern.clone())
            }
            _ => Names::Any,
        };
        if !is_exact || matches!(names, Names::Any) {
            self.list_in_all(schemas, "propertyNames")?;
        }
        Ok(names)
    }

    pub(super) fn list_in_all(&mut self, schemas: &[&'a Value], keyword: &'a str) -> Result<()> {
        let asks = |schema: &&&Value| schema.get(keyword).is_some_and(|value| *value != true);
        let mut asking = schemas.iter().filter(asks);
        asking.try_for_each(|schema| self.list(schema, keyword))
    }

    fn map_in(&self, schema: &'a Value, keyword: &str) -> Result<Option<&'a Map<String, Value>>> {
        match schema.get(keyword) {
            None => Ok(None),
            Some(Value::Object(map)) => Ok(Some(map)),
            Some(_) => Err(self.document.must_be(schema, keyword, "an object")),
        }
    }
}

impl Object<'_> {
    /// Whether no value fits.
    pub fn is_empty(&self, is_never: impl Fn(NodeId) -> bool) -> bool {
        let required = || self.properties.iter().filter(|p| p.is_required);
        let possible = self.properties.iter().filter(|p| !is_never(p.node)).count();
        self.count.is_empty()
            || self.count.is_below(required().count() as u64)
            || required().any(|property| is_never(property.node))
            || self.is_closed(&is_never) && (possible as u64) < self.count.min
    }

    /// Whether it can have no names but those of its properties.
    pub fn is_closed(&self, is_never: impl Fn(NodeId) -> bool) -> bool {
        is_never(self.others) && self.patterns.iter().all(|pattern| is_never(pattern.node))
    }

    fn add_pattern(&mut self, pattern: &str, node: NodeId) {
        self.patterns.push(PatternProperty {
            pattern: pattern.to_owned(),
            node,
            matches_a_property: false,
        });
    }
}

fn keys(map: Option<&Map<String, Value>>) -> impl Iterator<Item = &str> {
    map.into_iter().flat_map(Map::keys).map(String::as_str)
}
