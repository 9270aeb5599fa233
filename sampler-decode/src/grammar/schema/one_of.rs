//! `oneOf` is followed as `anyOf`, which is the same only if no value fits two of its options.

use std::cell::Cell;

use super::Rewriter;
use super::graph::{ANY, Node, NodeId};
use super::object::Object;
use crate::Result;

/// How many levels of values are searched for a difference.
const LEVELS: usize = 3;
/// The comparisons allowed for all the `oneOf`s of a schema. Any that are left count as overlapping.
const COMPARISONS: usize = 2_000_000;
const PER_COMPARISON: u64 = 40;

impl Rewriter<'_> {
    /// Lists each `oneOf` whose options cannot be shown to exclude each other.
    pub(super) fn check_one_ofs(&mut self) -> Result<()> {
        let left = Cell::new(COMPARISONS);
        for (schema, options) in std::mem::take(&mut self.one_ofs) {
            let (nodes, left) = (&self.nodes, &left);
            let search = Search { nodes, left };
            let excludes_later = |(index, &a): (usize, &NodeId)| {
                let mut later = options[index + 1..].iter();
                later.all(|&b| search.are_disjoint(a, b, LEVELS))
            };
            if !options.iter().enumerate().all(excludes_later) {
                self.list(schema, "oneOf")?;
            }
        }
        Ok(self
            .meter
            .charge_each(COMPARISONS - left.get(), PER_COMPARISON)?)
    }
}

struct Search<'a> {
    nodes: &'a [Node<'a>],
    left: &'a Cell<usize>,
}

impl Search<'_> {
    fn are_disjoint(&self, a: NodeId, b: NodeId, levels: usize) -> bool {
        if !self.spend(1) {
            return false;
        }
        let differ = |a, b| levels > 0 && self.are_disjoint(a, b, levels - 1);
        match (&self.nodes[a], &self.nodes[b]) {
            (Node::Never, _) | (_, Node::Never) => true,
            (Node::Any, _) | (_, Node::Any) => false,
            (Node::Union(ids), _) => ids.iter().all(|&a| self.are_disjoint(a, b, levels)),
            (_, Node::Union(ids)) => ids.iter().all(|&b| self.are_disjoint(a, b, levels)),
            (Node::Scalar(a), Node::Scalar(b)) => match (&a.values, &b.values) {
                _ if a.types & b.types == 0 => true,
                (Some(a), Some(b)) => {
                    let (few, many) = if a.len() < b.len() { (a, b) } else { (b, a) };
                    few.iter().all(|key| {
                        self.spend(key.len() / 32) && self.spend(1) && !many.contains(key)
                    })
                }
                _ => false,
            },
            (Node::Array(a), Node::Array(b)) => {
                let listed = a.prefix.len().max(b.prefix.len()) as u64;
                let needed = a.count.min.max(b.count.min).min(listed + 1) as usize;
                a.count.is_below(b.count.min)
                    || b.count.is_below(a.count.min)
                    || (0..needed).any(|index| {
                        let [a, b] = [a, b].map(|x| *x.prefix.get(index).unwrap_or(&x.rest));
                        self.spend(1) && differ(a, b)
                    })
            }
            (Node::Object(a), Node::Object(b)) => [(a, b), (b, a)].into_iter().any(|(a, b)| {
                let mut properties = a
                    .properties
                    .iter()
                    .take_while(|p| self.spend(1 + p.name.len() / 32));
                properties.any(|p| p.is_required && differ(p.node, value_of(b, p.name)))
            }),
            _ => true,
        }
    }

    /// Whether there were that many comparisons left.
    fn spend(&self, comparisons: usize) -> bool {
        self.left.set(self.left.get().saturating_sub(comparisons));
        self.left.get() > 0
    }
}

/// A node that holds every value that a name can have.
fn value_of(object: &Object, name: &str) -> NodeId {
    match object.indices.get(name) {
        Some(&index) => object.properties[index].node,
        None if object.patterns.is_empty() => object.others,
        None => ANY,
    }
}
