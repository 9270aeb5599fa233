//! An Earley parser over lexemes, which counts its work.
//!
//! A *row* is the set of rules under way between two lexemes. Equal rows are stored once, so a
//! place in the grammar is one number, and a loop in the grammar comes back to the same row.

use std::sync::Arc;

use llguidance::earley::CGrammar;
use llguidance::{HashMap, HashSet};

use crate::grammar::work::{Limit, Meter};

const PER_ATTEMPT: u64 = 40;
const PER_ITEM: u64 = 160;
const PER_ROW: u64 = 600;

pub(super) type RowId = u32;

/// Stands for a row in its own items, so that equal rows have equal items.
const THIS_ROW: RowId = RowId::MAX;

/// Lexemes of one class share their whitespace. Each `%json` inside Lark brings its own.
pub(super) type Class = usize;
pub(super) const OUTER_CLASS: Class = 0;

/// What comes next at a point of a rule.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Next {
    Lexeme(u32),
    Symbol(u32),
    /// The end of a rule of this symbol.
    End(u32),
}

#[derive(Clone, Default)]
struct Symbol {
    /// The first point of each of its rules.
    rules: Vec<u32>,
    is_nullable: bool,
    /// Set if it stands for an inner grammar.
    enters: Option<Class>,
}

/// A rule under way: the point reached, and the row where the rule began.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Item {
    point: u32,
    origin: RowId,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Row {
    /// The unfinished rules, sorted by what they wait for.
    items: Vec<Item>,
    pub is_complete: bool,
    /// Whose whitespace may come next.
    pub whitespace: Option<Class>,
}

pub(super) struct Chart {
    /// The rules, laid end to end.
    points: Vec<Next>,
    symbols: Vec<Symbol>,
    start: u32,
    /// Of each lexeme.
    classes: Vec<Class>,
    rows: Vec<Arc<Row>>,
    ids: HashMap<Arc<Row>, RowId>,
    items_held: usize,
}

impl Chart {
    pub fn new(grammar: &CGrammar) -> Self {
        let (mut points, mut symbols) = (Vec::new(), Vec::new());
        let mut seen = HashSet::from_iter([grammar.start()]);
        let mut unread = vec![grammar.start()];
        while let Some(id) = unread.pop() {
            let data = grammar.sym_data(id);
            let mut symbol = Symbol {
                is_nullable: data.is_nullable,
                ..Symbol::default()
            };
            for &rule in &data.rules {
                symbol.rules.push(points.len() as u32);
                for &part in grammar.rule_rhs(rule).0 {
                    let part_data = grammar.sym_data(part);
                    if data.gen_grammar.is_some() {
                        symbol.enters = Some(part_data.props.grammar_id.as_usize());
                    }
                    points.push(match part_data.lexeme {
                        Some(lexeme) => Next::Lexeme(lexeme.0),
                        None => Next::Symbol(part.as_index() as u32),
                    });
                    unread.extend(seen.insert(part).then_some(part));
                }
                points.push(Next::End(id.as_index() as u32));
            }
            symbols.resize(symbols.len().max(id.as_index() + 1), Symbol::default());
            symbols[id.as_index()] = symbol;
        }
        let lexemes = grammar.lexer_spec().lexemes.iter();
        Self {
            points,
            symbols,
            start: grammar.start().as_index() as u32,
            classes: lexemes.map(|lexeme| lexeme.class().as_usize()).collect(),
            rows: Vec::new(),
            ids: HashMap::default(),
            items_held: 0,
        }
    }

    pub fn row(&self, id: RowId) -> &Row {
        &self.rows[id as usize]
    }

    /// The lexemes that a row waits for, some of them more than once.
    pub fn lexemes(&self, id: RowId) -> impl Iterator<Item = u32> {
        self.lexemes_of(&self.row(id).items)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn bytes(&self) -> usize {
        self.rows.len() * 128 + self.items_held * size_of::<Item>()
    }

    /// Drops the newest rows, which were made to try tokens out.
    pub fn truncate(&mut self, len: usize) {
        for row in self.rows.drain(len..) {
            self.items_held -= row.items.len();
            self.ids.remove(&row);
        }
    }

    pub fn first_row(&mut self, meter: &mut Meter) -> Result<RowId, Limit> {
        let items = self.predictions(self.start).collect();
        self.close(items, OUTER_CLASS, false, meter)
    }

    /// The row after a text that is each of `lexemes`, if any rule waits for one of them.
    pub fn scan(
        &mut self,
        from: RowId,
        lexemes: &[u32],
        meter: &mut Meter,
    ) -> Result<Option<RowId>, Limit> {
        meter.charge_each(lexemes.len(), PER_ATTEMPT)?;
        let past = |&lexeme: &u32| self.advance(from, Next::Lexeme(lexeme));
        let items: Vec<_> = lexemes.iter().flat_map(past).collect();
        let class = lexemes.iter().map(|&id| self.classes[id as usize]).max();
        match class {
            Some(class) if !items.is_empty() => self.close(items, class, false, meter).map(Some),
            _ => Ok(None),
        }
    }

    /// A row that goes on as either of two would.
    pub fn union(&mut self, rows: [RowId; 2], meter: &mut Meter) -> Result<RowId, Limit> {
        let items = |id| self.row(id).items.iter().map(move |item| item.within(id));
        let is_complete = rows.iter().any(|&id| self.row(id).is_complete);
        let items = rows.into_iter().flat_map(items).collect();
        self.close(items, OUTER_CLASS, is_complete, meter)
    }

    /// Adds all the items that follow from `agenda`, and stores the row.
    fn close(
        &mut self,
        mut agenda: Vec<Item>,
        last_class: Class,
        mut is_complete: bool,
        meter: &mut Meter,
    ) -> Result<RowId, Limit> {
        meter.charge(PER_ROW)?;
        let (mut seen, mut expanded) = (HashSet::default(), HashSet::default());
        let (mut items, mut entered) = (Vec::new(), Vec::new());
        while let Some(item) = agenda.pop() {
            meter.charge(PER_ATTEMPT)?;
            if !seen.insert(item) {
                continue;
            }
            meter.charge(PER_ITEM)?;
            match self.points[item.point as usize] {
                Next::Lexeme(_) => items.push(item),
                Next::Symbol(id) => {
                    items.push(item);
                    let symbol = &self.symbols[id as usize];
                    entered.extend(symbol.enters);
                    // Stepping over it here saves completing rules that began in this row.
                    agenda.extend(symbol.is_nullable.then(|| item.advanced()));
                    if expanded.insert((id, THIS_ROW)) {
                        agenda.extend(self.predictions(id));
                    }
                }
                Next::End(id) => {
                    is_complete |= id == self.start;
                    if item.origin != THIS_ROW && expanded.insert((id, item.origin)) {
                        agenda.extend(self.advance(item.origin, Next::Symbol(id)));
                    }
                }
            }
        }
        items.sort_unstable_by_key(|&item| (self.points[item.point as usize], item));
        items.shrink_to_fit();
        // As in llguidance, whitespace goes on inside an inner grammar, and may open one only where
        // there are several to choose from.
        entered.pop();
        entered.sort_unstable();
        entered.dedup();
        let is_awaited = |&class: &Class| {
            let mut lexemes = self.lexemes_of(&items);
            lexemes.any(|id| self.classes[id as usize] == class)
        };
        let mut classes = [last_class].into_iter().chain(entered).chain([OUTER_CLASS]);
        let whitespace = classes.find(is_awaited);
        Ok(self.store(Row {
            items,
            is_complete,
            whitespace,
        }))
    }

    fn store(&mut self, row: Row) -> RowId {
        *self.ids.entry(Arc::new(row)).or_insert_with_key(|row| {
            self.items_held += row.items.len();
            self.rows.push(Arc::clone(row));
            self.rows.len() as RowId - 1
        })
    }

    fn predictions(&self, symbol: u32) -> impl Iterator<Item = Item> {
        let (rules, origin) = (self.symbols[symbol as usize].rules.iter(), THIS_ROW);
        rules.map(move |&point| Item { point, origin })
    }

    /// The items of a row that wait for `next`, moved past it.
    fn advance(&self, row: RowId, next: Next) -> impl Iterator<Item = Item> {
        let (items, awaited) = (&self.row(row).items, |item: &Item| {
            self.points[item.point as usize]
        });
        let first = items.partition_point(|item| awaited(item) < next);
        let waiting = items[first..].iter();
        waiting
            .take_while(move |item| awaited(item) == next)
            .map(move |item| item.within(row).advanced())
    }

    fn lexemes_of(&self, items: &[Item]) -> impl Iterator<Item = u32> {
        let awaited = items.iter().map(|item| self.points[item.point as usize]);
        awaited.map_while(|next| match next {
            Next::Lexeme(id) => Some(id),
            _ => None,
        })
    }
}

impl Item {
    fn advanced(self) -> Self {
        let point = self.point + 1;
        Self { point, ..self }
    }

    /// The item as it reads outside `row`, which holds it.
    fn within(self, row: RowId) -> Self {
        match self.origin {
            THIS_ROW => Self {
                origin: row,
                ..self
            },
            _ => self,
        }
    }
}
