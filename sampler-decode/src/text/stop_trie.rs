//! An Aho-Corasick automaton over the stop strings, or the markers of reasoning.
//!
//! The `aho-corasick` crate does not tell how long a partial match is, which streaming needs.

use std::collections::VecDeque;

/// The start of one or more stop strings: a node of the trie.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Prefix(u32);

impl Prefix {
    pub const EMPTY: Self = Self(0);
}

#[derive(Debug)]
pub(crate) struct StopTrie {
    /// Sorted and distinct.
    strings: Vec<String>,
    /// Shorter prefixes come first, and a node's children lie together in the order of their bytes.
    nodes: Vec<Node>,
}

/// The limits on stop strings keep lengths and indices within 16 bits.
#[derive(Clone, Copy, Debug)]
struct Node {
    last_byte: u8,
    first_child: u32,
    children: u16,
    /// The longest shorter prefix that this one ends with.
    fallback: Prefix,
    /// The longest stop string that it ends with.
    longest_match: Option<u16>,
    /// How many of its last bytes could still grow into a stop string.
    unfinished_len: u16,
}

impl StopTrie {
    pub fn new(stops: &[impl AsRef<str>]) -> Self {
        let mut strings: Vec<String> = stops.iter().map(|stop| stop.as_ref().into()).collect();
        strings.sort_unstable();
        strings.dedup();
        let root = Node {
            last_byte: 0,
            first_child: 0,
            children: 0,
            fallback: Prefix::EMPTY,
            longest_match: None,
            unfinished_len: 0,
        };
        let mut trie = Self {
            strings: Vec::new(),
            nodes: vec![root],
        };
        let indexed: Vec<(u16, &[u8])> = (0..).zip(strings.iter().map(String::as_bytes)).collect();
        // Each node that has yet to get its children, with its length and the strings that pass it.
        let mut queue = VecDeque::from([(0, 0, &indexed[..])]);
        while let Some((parent, len, longer)) = queue.pop_front() {
            trie.nodes[parent].first_child = trie.nodes.len() as u32;
            for group in longer.chunk_by(|a, b| a.1[len] == b.1[len]) {
                let (index, shortest) = group[0];
                let (last_byte, ends_here) = (shortest[len], shortest.len() == len + 1);
                let longer = &group[usize::from(ends_here)..];
                let fallback = match len {
                    0 => Prefix::EMPTY,
                    _ => trie.advance(trie.nodes[parent].fallback, last_byte),
                };
                let suffix = *trie.node(fallback);
                queue.push_back((trie.nodes.len(), len + 1, longer));
                trie.nodes[parent].children += 1;
                trie.nodes.push(Node {
                    last_byte,
                    fallback,
                    longest_match: ends_here.then_some(index).or(suffix.longest_match),
                    unfinished_len: match longer {
                        [] => suffix.unfinished_len,
                        _ => len as u16 + 1,
                    },
                    ..root
                });
            }
        }
        Self { strings, ..trie }
    }

    pub fn strings(&self) -> &[String] {
        &self.strings
    }

    pub fn string(&self, index: usize) -> &str {
        &self.strings[index]
    }

    pub fn index_of(&self, string: &str) -> Option<usize> {
        let order = |stop: &String| stop.as_str().cmp(string);
        self.strings.binary_search_by(order).ok()
    }

    /// The longest prefix that a text ends with, given the one before its last byte.
    pub fn advance(&self, mut prefix: Prefix, byte: u8) -> Prefix {
        loop {
            let node = self.node(prefix);
            let children = &self.nodes[node.first_child as usize..][..node.children.into()];
            match children.binary_search_by_key(&byte, |child| child.last_byte) {
                Ok(child) => return Prefix(node.first_child + child as u32),
                Err(_) if prefix == Prefix::EMPTY => return prefix,
                Err(_) => prefix = node.fallback,
            }
        }
    }

    /// The index of the longest stop string that `prefix` ends with.
    pub fn longest_match(&self, prefix: Prefix) -> Option<usize> {
        self.node(prefix).longest_match.map(usize::from)
    }

    /// How many of the last bytes of `prefix` could still grow into a stop string.
    pub fn unfinished_len(&self, prefix: Prefix) -> usize {
        self.node(prefix).unfinished_len.into()
    }

    fn node(&self, prefix: Prefix) -> &Node {
        &self.nodes[prefix.0 as usize]
    }
}
