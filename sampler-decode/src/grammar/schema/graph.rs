//! The values that a schema allows, as a graph with a node for each kind of value.

use std::collections::HashSet;
use std::slice;

use serde_json::Value;

use super::Rewriter;
use super::choice::{self, Choice, Term, Types, type_of};
use super::object::Object;
use super::scalar::Scalar;
use crate::Result;
use crate::grammar::work::for_bytes;

const PER_NODE: u64 = for_bytes(400);
const PER_TERM: u64 = 600;
const PER_VALUE: u64 = 400;
const PER_BYTE_OF_VALUE: u64 = 30;
const PER_EDGE_CHECKED: u64 = 4;

pub(super) type NodeId = usize;
pub(super) const ANY: NodeId = 0;
pub(super) const NEVER: NodeId = 1;

pub(super) enum Node<'a> {
    Any,
    Never,
    Union(Vec<NodeId>),
    Scalar(Scalar),
    Array(Array),
    Object(Box<Object<'a>>),
}

pub(super) struct Array {
    pub prefix: Vec<NodeId>,
    pub rest: NodeId,
    pub count: Count,
}

/// Bounds on a number of items, properties or characters.
#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    pub min: u64,
    pub max: Option<u64>,
}

impl<'a> Rewriter<'a> {
    /// The node of the values that meet all the terms. It is built later, so cycles need no care.
    pub(super) fn node(&mut self, terms: &[Term<'a>]) -> Result<NodeId> {
        self.meter.charge_each(terms.len() + 1, PER_TERM)?;
        let choices = self.expand_all(terms)?;
        self.union_of(&choices)
    }

    pub(super) fn union_of(&mut self, choices: &[Choice<'a>]) -> Result<NodeId> {
        let mut ids = Vec::new();
        for choice in choices {
            self.charge_copy(choice)?;
            if choice.types == choice::ALL && choice.terms.is_empty() {
                return Ok(ANY);
            }
            ids.push(match self.choices.get(choice) {
                Some(&id) => id,
                None => {
                    let id = self.add(Node::Never)?;
                    self.choices.insert(choice.clone(), id);
                    self.unbuilt.push((id, choice.clone()));
                    id
                }
            });
        }
        ids.sort_unstable();
        ids.dedup();
        match (ids.as_slice(), self.unions.get(&ids)) {
            ([], _) => Ok(NEVER),
            ([id], _) | (_, Some(id)) => Ok(*id),
            _ => {
                let id = self.add(Node::Union(ids.clone()))?;
                self.unions.insert(ids, id);
                Ok(id)
            }
        }
    }

    pub(super) fn add(&mut self, node: Node<'a>) -> Result<NodeId> {
        self.meter.charge(PER_NODE)?;
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    /// Builds every node that has been asked for, and turns those that no value fits into `Never`.
    pub(super) fn build_graph(&mut self) -> Result<()> {
        while let Some((id, choice)) = self.unbuilt.pop() {
            self.nodes[id] = Node::Union(self.kinds(&choice)?);
        }
        let mut is_changing = true;
        while std::mem::take(&mut is_changing) {
            for id in (NEVER + 1..self.nodes.len()).rev() {
                let (edges, is_empty) = self.inspect(&self.nodes[id]);
                self.meter.charge_each(edges + 2, PER_EDGE_CHECKED)?;
                if is_empty {
                    (self.nodes[id], is_changing) = (Node::Never, true);
                }
            }
        }
        Ok(())
    }

    pub(super) fn is_never(&self, id: NodeId) -> bool {
        matches!(self.nodes[id], Node::Never)
    }

    /// How many edges a node has, and whether they newly show that no value fits it.
    fn inspect(&self, node: &Node) -> (usize, bool) {
        match node {
            Node::Any | Node::Never | Node::Scalar(_) => (0, false),
            Node::Union(ids) => (ids.len(), ids.iter().all(|&id| self.is_never(id))),
            Node::Array(array) => {
                let items = array.prefix.iter().chain([&array.rest]);
                let mut needed = items.take(array.count.min as usize);
                let is_empty = array.count.is_empty() || needed.any(|&id| self.is_never(id));
                (array.prefix.len(), is_empty)
            }
            Node::Object(object) => (
                2 * object.properties.len() + object.patterns.len(),
                object.is_empty(|id| self.is_never(id)),
            ),
        }
    }

    /// A node for each kind of value that a choice allows.
    fn kinds(&mut self, choice: &Choice<'a>) -> Result<Vec<NodeId>> {
        let values = self.common_values(choice)?;
        let mut ids = Vec::new();
        for kind in [
            choice::NULL,
            choice::BOOLEAN,
            choice::NUMBER,
            choice::STRING,
        ] {
            let types = choice.types & kind;
            if types != 0 {
                let values = values.as_deref().map(|values| of_type(values, types));
                ids.push(self.scalar(types, values, &choice.terms)?);
            }
        }
        for kind in [choice::ARRAY, choice::OBJECT] {
            // Each listed array or object is a node of its own, and stands in for its lists.
            let each: Vec<_> = match &values {
                _ if choice.types & kind == 0 => continue,
                Some(values) => of_type(values, kind).into_iter().map(Some).collect(),
                None => vec![None],
            };
            for value in each {
                let narrow = |&term| match (term, value) {
                    (Term::Values(_), Some(value)) => Term::Values(slice::from_ref(value)),
                    _ => term,
                };
                let terms: Vec<_> = choice.terms.iter().map(narrow).collect();
                self.meter.charge_each(terms.len(), PER_TERM)?;
                let node = match kind {
                    choice::ARRAY => Node::Array(self.array(&terms)?),
                    _ => Node::Object(Box::new(self.object(&terms)?)),
                };
                ids.push(self.add(node)?);
            }
        }
        Ok(ids)
    }

    /// The values that are in all of a choice's lists, if it has any.
    pub(super) fn common_values(&mut self, choice: &Choice<'a>) -> Result<Option<Vec<&'a Value>>> {
        let mut common: Option<Vec<(&Value, String)>> = None;
        for term in &choice.terms {
            let Term::Values(values) = *term else {
                continue;
            };
            let keyed: Vec<_> = values.iter().map(|value| (value, key(value))).collect();
            let bytes = keyed.iter().map(|(_, key)| key.len()).sum();
            self.meter.charge_each(bytes, PER_BYTE_OF_VALUE)?;
            self.meter.charge_each(values.len(), PER_VALUE)?;
            match &mut common {
                None => common = Some(keyed),
                Some(common) => {
                    let keys: HashSet<_> = keyed.into_iter().map(|(_, key)| key).collect();
                    common.retain(|(_, key)| keys.contains(key));
                }
            }
        }
        Ok(common.map(|common| common.into_iter().map(|(value, _)| value).collect()))
    }

    fn array(&mut self, terms: &[Term<'a>]) -> Result<Array> {
        static NOTHING: Value = Value::Bool(false);
        let mut count = self.count(terms, "minItems", "maxItems")?;
        let mut shapes: Vec<(Vec<Term>, Option<&Value>)> = Vec::new();
        for &term in terms {
            shapes.push(match term {
                Term::Values(value) => {
                    let items = value[0].as_array().map_or(&[][..], Vec::as_slice);
                    count.min = count.min.max(items.len() as u64);
                    (items.chunks(1).map(Term::Values).collect(), Some(&NOTHING))
                }
                Term::Schema(schema) => {
                    // Before draft 2020-12, a tuple was a list under `items`.
                    let (prefix, rest) = match schema["items"].is_array() {
                        true => ("items", "additionalItems"),
                        false => ("prefixItems", "items"),
                    };
                    let prefix = self.list_in(schema, prefix)?.iter();
                    (prefix.map(Term::Schema).collect(), schema.get(rest))
                }
            });
        }
        let longest = shapes.iter().map(|(prefix, _)| prefix.len()).max();
        let mut item = |index: usize| {
            self.meter.charge_each(shapes.len(), PER_EDGE_CHECKED)?;
            let terms = shapes
                .iter()
                .filter_map(|(prefix, rest)| prefix.get(index).copied().or(rest.map(Term::Schema)));
            self.node(&terms.collect::<Vec<_>>())
        };
        Ok(Array {
            prefix: (0..longest.unwrap_or(0))
                .map(&mut item)
                .collect::<Result<_>>()?,
            rest: item(usize::MAX)?,
            count,
        })
    }

    /// The tightest bounds that two keywords set among some terms.
    pub(super) fn count(&self, terms: &[Term<'a>], min: &str, max: &str) -> Result<Count> {
        let mut count = Count::default();
        for schema in terms.iter().filter_map(|term| term.schema()) {
            count.min = count.min.max(self.whole(schema, min)?.unwrap_or(0));
            count.max = count.max.into_iter().chain(self.whole(schema, max)?).min();
        }
        Ok(count)
    }

    pub(super) fn whole(&self, schema: &Value, keyword: &str) -> Result<Option<u64>> {
        match schema.get(keyword).map(Value::as_f64) {
            None => Ok(None),
            Some(Some(number)) if number >= 0.0 && number.fract() == 0.0 => Ok(Some(number as u64)),
            Some(_) => Err(self.document.must_be(schema, keyword, "a whole number")),
        }
    }
}

impl Count {
    pub fn is_empty(self) -> bool {
        self.is_below(self.min)
    }

    pub fn is_below(self, count: u64) -> bool {
        self.max.is_some_and(|max| max < count)
    }
}

fn of_type<'a>(values: &[&'a Value], types: Types) -> Vec<&'a Value> {
    let values = values.iter().copied();
    values.filter(|value| type_of(value) & types != 0).collect()
}

/// A text that two values share if JSON Schema counts them as equal.
pub(super) fn key(value: &Value) -> String {
    match value {
        Value::Number(number) => format!("{:e}", number.as_f64().unwrap_or_default() + 0.0),
        Value::Array(items) => format!("[{}]", items.iter().map(key).collect::<Vec<_>>().join(",")),
        Value::Object(map) => {
            let mut members: Vec<_> = map
                .iter()
                .map(|(k, v)| format!("{k:?}:{}", key(v)))
                .collect();
            members.sort_unstable();
            format!("{{{}}}", members.join(","))
        }
        _ => value.to_string(),
    }
}
