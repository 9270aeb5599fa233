//! Writes the graph as a schema for llguidance, with a definition for each node, and pays for it.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::Rewriter;
use super::graph::{ANY, Count, NEVER, Node, NodeId};
use super::object::Object;
use crate::{Error, Result};

const PER_DEFINITION: u64 = 15_000;
const PER_REFERENCE: u64 = 6000;
/// llguidance makes an error of each `false`, perhaps with a trace of the stack.
const PER_FALSE: u64 = 20_000;
const PER_BYTE_OF_NAME: u64 = 100;
const PER_BIT_OF_COUNT: u64 = 15_000;
/// llguidance hashes the rest of an object's properties at each of them.
const PER_PAIR_OF_PROPERTIES: u64 = 25;
/// It passes over all the rules once for each property in a run of optional ones.
const PER_PROPERTY_AND_PASS: u64 = 25;
const PER_PAIR_OF_LEXEMES: u64 = 2;

/// Following a reference takes the stack of several levels of Lark.
const LEVELS_PER_DEFINITION: usize = 6;

/// Matches every name.
const ANY_NAME: &str = r"^[\s\S]*$";

struct Writer<'w, 'a> {
    rewriter: &'w mut Rewriter<'a>,
    nodes: &'w [Node<'a>],
    escapes_freely: bool,
    reached: HashSet<NodeId>,
    unwritten: Vec<NodeId>,
    names: HashSet<&'a str>,
    properties: usize,
    most_properties: usize,
}

impl Rewriter<'_> {
    /// The schema of a node, and a bound on how deep llguidance recurses into it.
    pub(super) fn write(&mut self, root: NodeId, escapes_freely: bool) -> Result<(Value, usize)> {
        if self.is_never(root) {
            return Err(Error::Grammar("no value fits the schema".into()));
        }
        let nodes = std::mem::take(&mut self.nodes);
        let mut writer = Writer {
            rewriter: self,
            nodes: &nodes,
            escapes_freely,
            reached: HashSet::new(),
            unwritten: Vec::new(),
            names: HashSet::new(),
            properties: 0,
            most_properties: 0,
        };
        let (root, mut definitions) = (writer.reference(root)?, Map::new());
        while let Some(id) = writer.unwritten.pop() {
            definitions.insert(id.to_string(), writer.definition(id)?);
        }
        let (lexemes, meter) = (
            writer.names.len() + definitions.len(),
            &mut writer.rewriter.meter,
        );
        meter.charge_each(lexemes * lexemes, PER_PAIR_OF_LEXEMES)?;
        meter.charge_each(
            writer.properties * writer.most_properties,
            PER_PROPERTY_AND_PASS,
        )?;
        let is_scalar = |id: &&NodeId| matches!(nodes[**id], Node::Scalar(_));
        let links = definitions.len() - writer.reached.iter().filter(is_scalar).count();
        let depth = links * LEVELS_PER_DEFINITION + writer.most_properties;
        let mut schema = json!({"allOf": [root]});
        schema["$defs"] = definitions.into();
        Ok((schema, depth))
    }
}

impl<'a> Writer<'_, 'a> {
    fn is_never(&self, id: NodeId) -> bool {
        matches!(self.nodes[id], Node::Never)
    }

    /// The nodes that a value can fit, without unions. These nest at most two deep.
    fn members(&self, id: NodeId) -> Vec<NodeId> {
        match &self.nodes[id] {
            Node::Never => Vec::new(),
            Node::Union(ids) => ids.iter().flat_map(|&id| self.members(id)).collect(),
            _ => vec![id],
        }
    }

    fn reference(&mut self, mut id: NodeId) -> Result<Value> {
        self.rewriter.meter.charge(PER_REFERENCE)?;
        while let Node::Union(ids) = &self.nodes[id]
            && let [only] = ids[..]
        {
            id = only;
        }
        Ok(match self.nodes[id] {
            Node::Any => true.into(),
            Node::Never => {
                self.rewriter.meter.charge(PER_FALSE)?;
                false.into()
            }
            _ => {
                self.unwritten.extend(self.reached.insert(id).then_some(id));
                json!({"$ref": format!("#/$defs/{id}")})
            }
        })
    }

    fn references(&mut self, ids: &[NodeId]) -> Result<Value> {
        ids.iter().map(|&id| self.reference(id)).collect()
    }

    fn definition(&mut self, id: NodeId) -> Result<Value> {
        self.rewriter.meter.charge(PER_DEFINITION)?;
        match &self.nodes[id] {
            Node::Scalar(scalar) => {
                self.rewriter.meter.charge(scalar.price)?;
                Ok(scalar.schema.clone())
            }
            Node::Array(array) => {
                let mut schema = json!({"type": "array"});
                schema["prefixItems"] = self.references(&array.prefix)?;
                schema["items"] = self.reference(array.rest)?;
                self.add_count(&mut schema, array.count, "Items")?;
                Ok(schema)
            }
            Node::Object(object) => self.object(object),
            _ => self.union(id),
        }
    }

    /// Lists of values merge, so that a long `anyOf` of constants is one lexeme.
    fn union(&mut self, id: NodeId) -> Result<Value> {
        let (mut options, mut values) = (Vec::new(), Vec::new());
        for member in self.members(id) {
            match &self.nodes[member] {
                Node::Scalar(scalar)
                    if scalar.schema.get("allOf").is_none()
                        && let Some(Value::Array(own)) = scalar.schema.get("enum") =>
                {
                    self.rewriter.meter.charge(scalar.price)?;
                    values.extend(own);
                }
                _ => options.push(self.reference(member)?),
            }
        }
        options.extend((!values.is_empty()).then(|| json!({"enum": values})));
        Ok(Map::from_iter([("anyOf".into(), options.into())]).into())
    }

    fn object(&mut self, object: &Object<'a>) -> Result<Value> {
        let len = object.properties.len();
        self.rewriter
            .meter
            .charge_each(len * len, PER_PAIR_OF_PROPERTIES)?;
        self.properties += len;
        self.most_properties = self.most_properties.max(len);
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for property in &object.properties {
            self.rewriter
                .meter
                .charge_each(property.name.len() + 50, PER_BYTE_OF_NAME)?;
            self.names.insert(property.name);
            properties.insert(property.name.into(), self.reference(property.node)?);
            required.extend(property.is_required.then_some(property.name));
        }
        let mut schema = json!({"type": "object", "required": required});
        schema["properties"] = properties.into();
        let (patterns, others) = self.undeclared(object)?;
        let count = self.supported_count(object, patterns.is_empty() && self.is_never(others))?;
        self.add_count(&mut schema, count, "Properties")?;
        schema["additionalProperties"] = self.reference(others)?;
        schema["patternProperties"] = json!({});
        for &(pattern, node) in &patterns {
            let price = self.rewriter.price_of(pattern)?.unwrap_or_default();
            self.rewriter.meter.charge(price.work)?;
            // It looks the pattern up by its text for each name, twice.
            self.rewriter
                .meter
                .charge_each(len * (pattern.len() + 50), 20)?;
            schema["patternProperties"][pattern] = self.reference(node)?;
        }
        // llguidance would hold the properties to a pattern's schema too. But where it merges two
        // objects, the patterns of one get the other's `additionalProperties`, and the names do not.
        if let [(pattern, node)] = patterns[..]
            && self.is_never(others)
            && node != ANY
            && len > 0
        {
            let names = object
                .properties
                .iter()
                .map(|p| (p.name.into(), true.into()));
            let value = schema["patternProperties"][pattern].take();
            let mut values = json!({"type": "object", "additionalProperties": value});
            values["properties"] = Map::from_iter(names).into();
            schema["patternProperties"][pattern] = true.into();
            return Ok(Map::from_iter([("allOf".into(), vec![schema, values].into())]).into());
        }
        Ok(schema)
    }

    /// The patterns to write, and the node of every other undeclared name.
    fn undeclared<'o>(
        &mut self,
        object: &'o Object<'a>,
    ) -> Result<(Vec<(&'o str, NodeId)>, NodeId)> {
        let (mut others, mut patterns) = (object.others, Vec::new());
        let is_closed = self.is_never(others);
        patterns.extend(
            object
                .patterns
                .iter()
                .filter(|p| !is_closed || !self.is_never(p.node)),
        );
        if (patterns.len() > 1 || !is_closed) && !self.pay_for_overlaps(object)? {
            self.rewriter.give_up_patterns(&object.schemas)?;
            (others, patterns) = (ANY, Vec::new());
        }
        // llguidance lets an additional name have needless escapes, which could spell a property
        // a second time, with a value of another type. It does not let a pattern's names.
        let may_repeat = patterns.is_empty() && !self.is_never(others);
        if may_repeat && !object.properties.is_empty() && !self.escapes_freely {
            return Ok((vec![(ANY_NAME, others)], NEVER));
        }
        let patterns = patterns.into_iter().map(|p| (p.pattern.as_str(), p.node));
        Ok((patterns.collect(), others))
    }

    /// llguidance merges a pattern's schema into that of each property that it matches. The price
    /// of that is known only for scalars, so this is false if a pattern allows more.
    fn pay_for_overlaps(&mut self, object: &Object) -> Result<bool> {
        let overlapping = object
            .patterns
            .iter()
            .filter(|pattern| pattern.matches_a_property);
        let mut price = 0_u64;
        for id in overlapping.flat_map(|pattern| self.members(pattern.node)) {
            match &self.nodes[id] {
                Node::Any => {}
                Node::Scalar(scalar) => price = price.saturating_add(scalar.price + PER_REFERENCE),
                _ => return Ok(false),
            }
        }
        for property in object.properties.iter().filter(|_| price > 0) {
            for id in self.members(property.node) {
                let (values, own) = match &self.nodes[id] {
                    Node::Scalar(s) => (s.values.as_ref().map_or(1, HashSet::len), s.price),
                    _ => (1, 0),
                };
                self.rewriter.meter.charge_each(values, price)?;
                self.rewriter.meter.charge(own)?;
            }
        }
        Ok(true)
    }

    /// Beside optional properties, llguidance can only demand one of them, or allow one at most.
    fn supported_count(&mut self, object: &Object<'a>, is_closed: bool) -> Result<Count> {
        let possible = object.properties.iter().filter(|p| !self.is_never(p.node));
        let (required, all) = possible.fold((0, 0), |(n, all), p| {
            (n + u64::from(p.is_required), all + 1)
        });
        let mut count = object.count;
        count.max = count.max.filter(|&max| !is_closed || max < all);
        if all == required {
            return Ok(count);
        }
        if count.min > required + u64::from(is_closed) {
            self.rewriter
                .list_in_all(&object.schemas, "minProperties")?;
            count.min = 0;
        }
        if count
            .max
            .is_some_and(|max| !is_closed || max != required + 1)
        {
            self.rewriter
                .list_in_all(&object.schemas, "maxProperties")?;
            count.max = None;
        }
        // It does so with a copy of the object for each optional property.
        if count.min > required || count.max.is_some() {
            let len = if count.max.is_some() {
                required + 1
            } else {
                all
            };
            let copy = len * len * PER_PAIR_OF_PROPERTIES + 3 * len * PER_REFERENCE + all * 10;
            self.rewriter
                .meter
                .charge((all - required).saturating_mul(copy))?;
            self.properties += ((all - required) * len) as usize;
        }
        Ok(count)
    }

    fn add_count(&mut self, schema: &mut Value, count: Count, noun: &str) -> Result<()> {
        for (side, bound) in [
            ("min", Some(count.min).filter(|&min| min > 0)),
            ("max", count.max),
        ] {
            if let Some(bound) = bound {
                let bits = bound.max(1).ilog2() as usize;
                self.rewriter.meter.charge_each(bits, PER_BIT_OF_COUNT)?;
                schema[format!("{side}{noun}")] = bound.into();
            }
        }
        Ok(())
    }
}
