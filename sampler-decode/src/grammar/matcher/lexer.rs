//! llguidance's lazy automaton over all the lexemes, with its work counted.

use llguidance::api::ParserLimits;
use llguidance::earley::lexerspec::{LexemeIdx, LexerSpec};
use llguidance::earley::regexvec::{LexemeSet, NextByte, RegexVec, StateDesc, StateID};

use crate::grammar::GrammarLimits;
use crate::grammar::work::{FUEL, Limit, Meter, for_bytes};

const PER_KNOWN_BYTE: u64 = 12;
const PER_NEW_STATE: u64 = 600;
const PER_LIVE_LEXEME: u64 = 25;
const PER_DERIVATIVE: u64 = 120;
/// Enough to show that a JSON string takes a slice. Failing to show it only costs time.
const SLICE_FUEL: u64 = 1000;

#[derive(Clone, Copy)]
struct State {
    /// A bit for each class of bytes whose transition has been worked out.
    known: [u64; 4],
    /// The work of the step that made it.
    work: u64,
}

pub(super) struct Lexer {
    automaton: RegexVec,
    states: Vec<State>,
    /// How many times dearer a step can be than the one before.
    growth: u64,
    lexemes: usize,
    /// The lexemes that stand for the vocabulary's slices.
    slices: Vec<LexemeIdx>,
    /// The automaton's own counts, as far as they have been charged.
    charged: u64,
    limits: GrammarLimits,
}

impl Lexer {
    pub fn new(
        spec: &LexerSpec,
        growth: u64,
        limits: &GrammarLimits,
        meter: &mut Meter,
    ) -> Result<Self, Limit> {
        let mut fuel = ParserLimits {
            // Searching for a text that each lexeme matches is the dearest use of fuel.
            initial_lexer_fuel: meter.fuel() / 2,
            ..ParserLimits::default()
        };
        meter.charge(for_bytes(spec.regex_builder.exprset().num_bytes() as u64))?;
        let automaton = spec.to_regex_vec(&mut fuel).map_err(|_| meter.limit())?;
        let slices = (0..spec.num_extra_lexemes).map(|slice| spec.extra_lexeme(slice));
        let mut lexer = Self {
            automaton,
            states: Vec::new(),
            growth,
            lexemes: spec.lexemes.len(),
            slices: slices.collect(),
            charged: spec.cost() * FUEL,
            limits: *limits,
        };
        lexer.settle(meter)?;
        Ok(lexer)
    }

    pub fn describe(&self, state: StateID) -> &StateDesc {
        self.automaton.state_desc(state)
    }

    /// Running out of fuel leaves the automaton of no further use.
    pub fn has_failed(&self) -> bool {
        self.automaton.has_error()
    }

    pub fn bytes(&self) -> usize {
        let stats = self.automaton.stats();
        let per_state = size_of::<State>() + 64 + self.lexemes / 8;
        stats.num_bytes + stats.num_states * per_state + stats.num_derived * 64
    }

    /// The state in which any of `lexemes` may begin.
    pub fn start(
        &mut self,
        lexemes: impl Iterator<Item = u32>,
        meter: &mut Meter,
    ) -> Result<StateID, Limit> {
        let mut set = LexemeSet::new(self.lexemes);
        lexemes.for_each(|id| set.add(LexemeIdx(id)));
        let state = self.automaton.initial_state(&set);
        self.charge_for(state, meter)?;
        self.settle(meter)?;
        Ok(state)
    }

    #[inline]
    pub fn step(&mut self, from: StateID, byte: u8, meter: &mut Meter) -> Result<StateID, Limit> {
        meter.charge(PER_KNOWN_BYTE)?;
        let class = self.automaton.alpha().map(byte);
        let (word, bit) = (class / 64, 1 << (class % 64));
        if self.states[from.as_usize()].known[word] & bit != 0 {
            return Ok(self.automaton.transition(from, byte));
        }
        self.charge_for(from, meter)?;
        // A step cannot be stopped, so none is begun that might not fit.
        meter.check_room(
            self.states[from.as_usize()]
                .work
                .saturating_mul(self.growth),
        )?;
        self.automaton.set_fuel(meter.fuel());
        let state = self.automaton.transition(from, byte);
        self.settle(meter)?;
        self.states[from.as_usize()].known[word] |= bit;
        Ok(state)
    }

    /// Whether every lexeme under way has had its last byte.
    pub fn must_end(&mut self, state: StateID) -> bool {
        self.automaton.next_byte(state) == NextByte::ForcedEOI
    }

    /// Whether some lexeme under way surely goes on with any token of a slice.
    pub fn takes_slice(
        &mut self,
        state: StateID,
        slice: usize,
        meter: &mut Meter,
    ) -> Result<bool, Limit> {
        self.charge_for(state, meter)?;
        let (automaton, lexeme) = (&mut self.automaton, self.slices[slice]);
        let takes = automaton.subsume_possible(state)
            && (automaton.check_subsume(state, lexeme, SLICE_FUEL)).unwrap_or(false);
        self.settle(meter)?;
        Ok(takes)
    }

    /// A look at each lexeme of a state, which the automaton does not count.
    fn charge_for(&self, state: StateID, meter: &mut Meter) -> Result<(), Limit> {
        meter.charge(PER_NEW_STATE + self.lexemes as u64 / 4)?;
        let live = self.describe(state).possible.iter().count();
        meter.charge_each(live, PER_LIVE_LEXEME)
    }

    /// Charges for what the automaton has done since the last time.
    fn settle(&mut self, meter: &mut Meter) -> Result<(), Limit> {
        let stats = self.automaton.stats();
        let total =
            stats.total_fuel_spent as u64 * FUEL + stats.num_derivatives as u64 * PER_DERIVATIVE;
        let (known, work) = ([0; 4], total - std::mem::replace(&mut self.charged, total));
        self.states.resize(stats.num_states, State { known, work });
        meter.charge(work)?;
        if stats.error {
            return Err(meter.limit());
        }
        match self.bytes() as u64 > self.limits.state_bytes {
            true => Err(Limit::state_bytes(&self.limits)),
            false => Ok(()),
        }
    }
}
