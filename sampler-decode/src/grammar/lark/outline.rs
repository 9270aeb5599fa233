//! The shape of a Lark grammar, and the price of what llguidance does with that shape unchecked.

use std::collections::{HashMap, HashSet};

use super::lexer::Word;
use crate::grammar::work::{Limit, Meter, for_bytes};

/// llguidance joins and unites terminals by copying them, so a few lines can double many times.
const PER_BYTE_COPIED: u64 = 12;
const PER_ELEMENT_COPIED: u64 = 200;
const PER_ALTERNATIVE_COPIED: u64 = 150;
/// A counted repetition in a rule becomes a few rules for each bit of its count.
const PER_BIT_OF_COUNT: u64 = 15_000;
const PER_LEVEL: u64 = for_bytes(4000);

/// A definition, or a group within one.
#[derive(Default)]
struct Node<'a> {
    alternatives: Vec<Vec<Item<'a>>>,
    /// Whether it is part of a regex rather than of a rule.
    is_terminal: bool,
}

struct Item<'a> {
    atom: Atom<'a>,
    /// A repetition refers to what it holds, so none of that is copied.
    is_repeated: bool,
    may_vanish: bool,
}

#[derive(Clone, Copy)]
enum Atom<'a> {
    Name(&'a str),
    Group(usize),
    /// A string that is not empty, and its length.
    Text(u64),
    /// Anything else, and how many elements it may have.
    Other(u64),
}

/// What it costs to copy a node as a sequence and as a list of alternatives.
#[derive(Clone, Copy, Default)]
struct Size {
    length: u64,
    width: u64,
    height: usize,
}

#[derive(Default)]
pub(super) struct Outline<'a> {
    nodes: Vec<Node<'a>>,
    names: HashMap<&'a str, usize>,
    /// The literals and terminals that rules use, each of which becomes a lexeme.
    lexemes: HashSet<&'a str>,
    uses_of_lexemes: usize,
    bits_of_counts: usize,
}

impl<'a> Outline<'a> {
    pub fn new(words: &[Word<'a>]) -> Self {
        let mut outline = Self::default();
        // The definition under way, then the groups that are open within it.
        let mut open: Vec<usize> = Vec::new();
        let (mut last_name, mut before_bracket) = ("", "");
        for (index, word) in words.iter().enumerate() {
            let is_terminal = open.last().is_none_or(|&id| outline.nodes[id].is_terminal);
            let previous = index.checked_sub(1).map(|index| &words[index]);
            let (atom, spelling) = match *word {
                Word::Mark(':') => {
                    // Attributes, as in `text[lazy]:`, can make a rule into one lexeme.
                    let has_attributes = previous == Some(&Word::Mark(']'));
                    let name = if has_attributes {
                        before_bracket
                    } else {
                        last_name
                    };
                    let id = outline.add_node(has_attributes || is_terminal_name(name));
                    outline.names.insert(name, id);
                    open = vec![id];
                    continue;
                }
                Word::Directive("%ignore", _) => {
                    open = vec![outline.add_node(true)];
                    continue;
                }
                Word::Mark('\n') => {
                    if !matches!(words.get(index + 1), Some(Word::Mark('|' | '\n'))) {
                        open.clear();
                    }
                    continue;
                }
                Word::Mark(bracket @ ('(' | '[')) => {
                    before_bracket = last_name;
                    let id = outline.add_node(is_terminal || previous == Some(&Word::Mark('~')));
                    outline.push(open.last(), Atom::Group(id), bracket == '[');
                    open.push(id);
                    continue;
                }
                Word::Mark(')' | ']') => {
                    open.pop();
                    continue;
                }
                Word::Mark('|') => {
                    if let Some(&id) = open.last() {
                        outline.nodes[id].alternatives.push(Vec::new());
                    }
                    continue;
                }
                Word::Repeat {
                    count,
                    may_vanish,
                    is_once,
                } => {
                    if !is_terminal {
                        outline.bits_of_counts += count.max(1).ilog2() as usize;
                    }
                    if let Some(item) = outline.sequence(open.last()).and_then(|s| s.last_mut()) {
                        item.is_repeated |= !is_once;
                        item.may_vanish |= may_vanish;
                    }
                    continue;
                }
                Word::Mark(_) => continue,
                Word::Name(name) => {
                    last_name = name;
                    (Atom::Name(name), Some(name).filter(|n| is_terminal_name(n)))
                }
                Word::Text("\"\"" | "\"\"i") => (Atom::Other(0), None),
                Word::Text(text) if text.ends_with('"') => {
                    (Atom::Text(text.len() as u64), Some(text))
                }
                Word::Text(text) | Word::Tokens(text) | Word::Regex { body: text, .. } => {
                    (Atom::Other(elements(text)), Some(text))
                }
                Word::Directive(..) => (Atom::Other(1), None),
            };
            if let Some(spelling) = spelling.filter(|_| !is_terminal) {
                outline.lexemes.insert(spelling);
                outline.uses_of_lexemes += 1;
            }
            outline.push(open.last(), atom, false);
        }
        outline
    }

    /// Charges for compiling, and gives the depth to which that recurses.
    pub fn charge(&self, meter: &mut Meter) -> Result<usize, Limit> {
        // Each use of a lexeme searches the list of them all.
        meter.charge_each(self.uses_of_lexemes * self.lexemes.len(), 2)?;
        meter.charge_each(self.bits_of_counts, PER_BIT_OF_COUNT)?;
        // Which rules can be empty is found in passes over all of them, perhaps one rule a pass.
        let rules = || self.nodes.iter().filter(|node| !node.is_terminal);
        let passes = rules().filter(|rule| rule.may_be_empty()).count();
        let sequences = rules().flat_map(|rule| &rule.alternatives);
        let pass: usize = sequences.map(|sequence| 8 + sequence.len()).sum();
        meter.charge_each(passes * pass, 1)?;

        let depth = self.charge_copies(meter)?;
        meter.charge_each(depth, PER_LEVEL)?;
        Ok(depth)
    }

    /// Sizes each node after those that it refers to, in llguidance's order.
    fn charge_copies(&self, meter: &mut Meter) -> Result<usize, Limit> {
        let mut sizes: Vec<Option<Size>> = vec![None; self.nodes.len()];
        let roots = (0..self.nodes.len()).chain(self.names.get("start").copied());
        let mut pending: Vec<_> = roots.map(|id| (id, false)).collect();
        while let Some((id, has_parts)) = pending.pop() {
            if has_parts {
                sizes[id] = Some(self.size(&self.nodes[id], &sizes, meter)?);
            } else if sizes[id].is_none() {
                // This is what a cycle finds when it comes back here.
                sizes[id] = Some(Size::default());
                pending.push((id, true));
                let items = self.nodes[id].alternatives.iter().flatten().rev();
                let parts = items.filter_map(|item| self.target(item));
                pending.extend(parts.map(|part| (part, false)));
            }
        }
        let heights = sizes.iter().flatten().map(|size| size.height);
        Ok(heights.max().unwrap_or(0))
    }

    fn size(&self, node: &Node, sizes: &[Option<Size>], meter: &mut Meter) -> Result<Size, Limit> {
        let mut size = Size::default();
        for sequence in &node.alternatives {
            let (mut length, mut width) = (0_u64, PER_ALTERNATIVE_COPIED);
            for item in sequence {
                let part = match (item.atom, self.target(item)) {
                    (_, Some(id)) => sizes[id].unwrap_or_default(),
                    (Atom::Text(bytes), _) => Size::leaf(bytes * PER_BYTE_COPIED, 1),
                    (Atom::Other(count), _) => Size::leaf(count * PER_ELEMENT_COPIED, count),
                    _ => Size::leaf(PER_ELEMENT_COPIED, 1),
                };
                size.height = size.height.max(part.height + 1);
                if item.is_repeated {
                    length = length.saturating_add(PER_ELEMENT_COPIED);
                } else {
                    length = length.saturating_add(part.length);
                    width = width.max(part.width);
                }
            }
            if sequence.iter().any(Item::has_text) {
                width = PER_ALTERNATIVE_COPIED;
            }
            if node.is_terminal {
                meter.charge(length.saturating_add(width))?;
                size.length = size.length.max(length);
                size.width = size.width.saturating_add(width);
            }
        }
        Ok(size)
    }

    fn target(&self, item: &Item) -> Option<usize> {
        match item.atom {
            Atom::Name(name) => self.names.get(name).copied(),
            Atom::Group(id) => Some(id),
            _ => None,
        }
    }

    fn add_node(&mut self, is_terminal: bool) -> usize {
        self.nodes.push(Node {
            alternatives: vec![Vec::new()],
            is_terminal,
        });
        self.nodes.len() - 1
    }

    fn sequence(&mut self, node: Option<&usize>) -> Option<&mut Vec<Item<'a>>> {
        self.nodes[*node?].alternatives.last_mut()
    }

    fn push(&mut self, node: Option<&usize>, atom: Atom<'a>, is_optional: bool) {
        if let Some(sequence) = self.sequence(node) {
            sequence.push(Item {
                atom,
                is_repeated: is_optional,
                may_vanish: is_optional,
            });
        }
    }
}

impl Node<'_> {
    fn may_be_empty(&self) -> bool {
        let mut sequences = self.alternatives.iter();
        sequences.any(|sequence| !sequence.iter().any(Item::has_text))
    }
}

impl Item<'_> {
    fn has_text(&self) -> bool {
        matches!(self.atom, Atom::Text(_)) && !self.may_vanish
    }
}

impl Size {
    fn leaf(length: u64, alternatives: u64) -> Self {
        Self {
            length,
            width: alternatives * PER_ALTERNATIVE_COPIED,
            height: 0,
        }
    }
}

fn is_terminal_name(name: &str) -> bool {
    !name.contains(|letter: char| letter.is_ascii_lowercase())
}

/// A bound on the elements of a regex. A lone class, which is all that GBNF writes, has few.
fn elements(regex: &str) -> u64 {
    let class = regex.strip_prefix('[').and_then(|r| r.strip_suffix(']'));
    match class {
        Some(class) if !class.contains(']') => 1 + class.len() as u64 / 16,
        _ => regex.len() as u64,
    }
}
