//! Moves through a grammar by a byte, or by a token that the grammar names.
//!
//! Lexemes are read as llguidance reads them: each takes all the bytes that it can, and gives none
//! back. llguidance's own parser is not used because its cost for one token is cubic in the rules
//! under way, and can be neither counted nor stopped.

use llguidance::HashMap;
use llguidance::earley::lexerspec::LexemeIdx;
use llguidance::earley::regexvec::StateID;

use super::chart::{Chart, Class, OUTER_CLASS, RowId};
use super::lexer::Lexer;
use crate::grammar::GrammarLimits;
use crate::grammar::compile::Compiled;
use crate::grammar::work::{Limit, Meter};

const PER_LEXEME_END: u64 = 25;
const PER_NEW_LEXEME_END: u64 = 200;

/// A place in a grammar. It means something only to the [`Reader`] that gave it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::grammar) struct Place {
    row: RowId,
    pub(super) lexer: StateID,
    is_inside_lexeme: bool,
}

/// Why a lexeme ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Ending {
    /// It can take no more, or is lazy.
    Reached,
    /// It cannot take what follows.
    Interrupted,
}

/// Where the lexer starts in a row.
#[derive(Clone, Copy)]
struct Starts {
    with_whitespace: StateID,
    without: StateID,
}

pub(super) struct Reader {
    chart: Chart,
    pub lexer: Lexer,
    /// One for each row of the chart.
    starts: Vec<Starts>,
    /// The lexeme of whitespace, for each class.
    whitespace: Vec<LexemeIdx>,
    /// Lark's `%ignore` may match many times in a row, but JSON's whitespace only once.
    is_lark: bool,
    /// Remembered while one token or one mask is worked out.
    endings: HashMap<(RowId, StateID, Ending), Option<Place>>,
    limits: GrammarLimits,
}

impl Reader {
    /// A reader, and the place before any text.
    pub fn new(
        compiled: &Compiled,
        limits: &GrammarLimits,
        meter: &mut Meter,
    ) -> Result<(Self, Place), Limit> {
        let spec = compiled.grammar.lexer_spec();
        let mut reader = Self {
            chart: Chart::new(&compiled.grammar),
            lexer: Lexer::new(spec, compiled.growth, limits, meter)?,
            starts: Vec::new(),
            whitespace: spec.skip_by_class.clone(),
            is_lark: compiled.is_lark,
            endings: HashMap::default(),
            limits: *limits,
        };
        let row = reader.chart.first_row(meter)?;
        let is_inner = reader.chart.row(row).whitespace != Some(OUTER_CLASS);
        let place = reader.enter(row, spec.allow_initial_skip || is_inner, meter)?;
        Ok((reader, place))
    }

    /// Runs `work`, and then forgets every place that it reached.
    pub fn explore<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let rows = self.chart.len();
        let result = work(self);
        self.chart.truncate(rows);
        self.starts.truncate(rows);
        self.endings = HashMap::default();
        result
    }

    /// The place after a byte, if the grammar allows it.
    #[inline]
    pub fn byte(
        &mut self,
        from: Place,
        byte: u8,
        meter: &mut Meter,
    ) -> Result<Option<Place>, Limit> {
        let state = self.lexer.step(from.lexer, byte, meter)?;
        if state.has_lowest_match() {
            return self.end_lexeme(from.row, state, Ending::Reached, meter);
        }
        if !state.is_dead() {
            return Ok(Some(from.inside(state)));
        }
        if self.lexer.describe(from.lexer).greedy_accepting.is_none() {
            return Ok(None);
        }
        let Some(from) = self.end_lexeme(from.row, from.lexer, Ending::Interrupted, meter)? else {
            return Ok(None);
        };
        match self.lexer.step(from.lexer, byte, meter)? {
            state if state.is_dead() => Ok(None),
            state if self.lexer.must_end(state) => {
                self.end_lexeme(from.row, state, Ending::Interrupted, meter)
            }
            state => Ok(Some(from.inside(state))),
        }
    }

    /// The place after the lexeme under way, if it may end here.
    pub fn flush(&mut self, from: Place, meter: &mut Meter) -> Result<Option<Place>, Limit> {
        match from.is_inside_lexeme {
            true => self.end_lexeme(from.row, from.lexer, Ending::Interrupted, meter),
            false => Ok(Some(from)),
        }
    }

    pub fn is_complete(&mut self, at: Place, meter: &mut Meter) -> Result<bool, Limit> {
        let end = self.flush(at, meter)?;
        Ok(end.is_some_and(|end| self.chart.row(end.row).is_complete))
    }

    /// The place after something that is each of `lexemes`. `from` lies between lexemes.
    pub fn lexemes(
        &mut self,
        from: Place,
        lexemes: &[u32],
        meter: &mut Meter,
    ) -> Result<Option<Place>, Limit> {
        self.scan(from.row, lexemes, meter)
    }

    /// A place that goes on as either would. `first` lies between lexemes, and stands alone if
    /// `second` does not.
    pub fn either(
        &mut self,
        first: Place,
        second: Place,
        meter: &mut Meter,
    ) -> Result<Place, Limit> {
        if second.is_inside_lexeme || first == second {
            return Ok(first);
        }
        let row = self.chart.union([first.row, second.row], meter)?;
        self.enter(row, true, meter)
    }

    fn end_lexeme(
        &mut self,
        row: RowId,
        state: StateID,
        ending: Ending,
        meter: &mut Meter,
    ) -> Result<Option<Place>, Limit> {
        meter.charge(PER_LEXEME_END)?;
        if let Some(&place) = self.endings.get(&(row, state, ending)) {
            return Ok(place);
        }
        meter.charge(PER_NEW_LEXEME_END)?;
        let matched = match ending {
            Ending::Reached => &self.lexer.describe(state).lazy_accepting,
            Ending::Interrupted => &self.lexer.describe(state).greedy_accepting,
        };
        let is_whitespace = |&class: &Class| matched.contains(self.whitespace[class]);
        let place = match self.chart.row(row).whitespace.filter(is_whitespace) {
            Some(class) => Some(self.enter(row, self.is_lark && class == OUTER_CLASS, meter)?),
            None => {
                let lexemes: Vec<_> = matched.as_slice().iter().map(|id| id.0).collect();
                self.scan(row, &lexemes, meter)?
            }
        };
        self.endings.insert((row, state, ending), place);
        Ok(place)
    }

    fn scan(
        &mut self,
        row: RowId,
        lexemes: &[u32],
        meter: &mut Meter,
    ) -> Result<Option<Place>, Limit> {
        let row = self.chart.scan(row, lexemes, meter)?;
        row.map(|row| self.enter(row, true, meter)).transpose()
    }

    /// The place where the next lexeme of a row begins.
    fn enter(&mut self, row: RowId, whitespace: bool, meter: &mut Meter) -> Result<Place, Limit> {
        for new in self.starts.len() as RowId..self.chart.len() as RowId {
            if (self.chart.bytes() + self.lexer.bytes()) as u64 > self.limits.state_bytes {
                return Err(Limit::state_bytes(&self.limits));
            }
            let class = self.chart.row(new).whitespace;
            let skip = class.map(|class| self.whitespace[class].0);
            let lexemes = || self.chart.lexemes(new);
            self.starts.push(Starts {
                with_whitespace: self.lexer.start(lexemes().chain(skip), meter)?,
                without: self.lexer.start(lexemes(), meter)?,
            });
        }
        let starts = self.starts[row as usize];
        let lexer = match whitespace {
            true => starts.with_whitespace,
            false => starts.without,
        };
        Ok(Place {
            row,
            lexer,
            is_inside_lexeme: false,
        })
    }

    /// Frees what was remembered while moving past a token.
    pub fn finish_token(&mut self) {
        self.endings.clear();
    }
}

impl Place {
    fn inside(self, lexer: StateID) -> Self {
        Self {
            row: self.row,
            lexer,
            is_inside_lexeme: true,
        }
    }
}
