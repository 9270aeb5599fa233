//! Looks for triggers in free text, a byte at a time.
//!
//! The triggers form one automaton, which is run as in Pike's machine: every way in which a trigger
//! could be under way is a *thread*. A grammar reads from the start of its trigger, so each thread
//! also carries the place that the grammar would have reached. No text has to be kept or read twice.

use std::sync::Arc;

use llguidance::HashSet;
use regex_automata::nfa::thompson::{self, NFA, State};
use regex_automata::util::look::Look;
use regex_automata::util::primitives::StateID;
use regex_syntax::hir::translate::TranslatorBuilder;
use regex_syntax::hir::{self, Hir};

use super::reader::Place;
use crate::grammar::regex::{self, RegexPricer};
use crate::grammar::work::{Limit, Meter, for_bytes};
use crate::{Error, Result, Trigger};

/// Each sequence may hold a thread for every state.
const MAX_STATES: usize = 4096;
/// Stops the building of an automaton that is far past that.
const MAX_BYTES: usize = 1 << 20;
const PER_BYTE: u64 = 150;
const PER_THREAD: u64 = 60;

/// In the order in which a backtracking search would try them.
pub(super) type Threads = Arc<[Thread]>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::grammar) struct Thread {
    pub(super) state: StateID,
    groups_open: u16,
    /// Whether a group has taken a byte, which settles where the grammar starts.
    has_group: bool,
    /// `None` if the grammar refuses what the thread has read.
    place: Option<Place>,
}

impl Thread {
    /// What decides whether a trigger will match.
    pub(super) fn without_place(self) -> Self {
        Self {
            has_group: false,
            place: None,
            ..self
        }
    }
}

/// Whether a trigger has just matched.
pub(super) enum Found {
    Nothing,
    /// The grammar's place after the trigger, unless it refuses that text.
    Trigger(Option<Place>),
}

pub(super) struct Search {
    automaton: NFA,
    /// The grammar's place before any text.
    start: Place,
}

impl Search {
    /// A search for the words and patterns among `triggers`, and its threads before any text.
    pub fn new(triggers: &[Trigger], start: Place, meter: &mut Meter) -> Result<(Self, Threads)> {
        let mut pricer = RegexPricer::default();
        let mut patterns = Vec::new();
        for trigger in triggers {
            patterns.extend(match trigger {
                Trigger::Token(_) => None,
                Trigger::Word(word) => Some(Hir::literal(word.as_bytes())),
                Trigger::Pattern(pattern) => Some(parse(pattern, &mut pricer, meter)?),
                Trigger::PatternFull(pattern) => {
                    let [start, end] = [hir::Look::Start, hir::Look::End].map(Hir::look);
                    let pattern = parse(pattern, &mut pricer, meter)?;
                    Some(Hir::concat(vec![start, pattern, end]))
                }
            });
        }
        meter.check_room(for_bytes(MAX_BYTES as u64))?;
        let config = thompson::Config::new()
            .utf8(false)
            .nfa_size_limit(Some(MAX_BYTES));
        let built = NFA::compiler()
            .configure(config)
            .build_many_from_hir(&patterns);
        let too_large = || format!("the triggers pass the limit of {MAX_STATES} states");
        let automaton = match built {
            Err(error) if error.size_limit().is_none() => Err(error.to_string()),
            built => (built.ok())
                .filter(|automaton| automaton.states().len() <= MAX_STATES)
                .ok_or_else(too_large),
        };
        let automaton = automaton.map_err(Error::Grammar)?;
        meter.charge(for_bytes(automaton.memory_usage() as u64))?;

        let first = Thread {
            state: automaton.start_unanchored(),
            groups_open: 0,
            has_group: false,
            place: None,
        };
        let search = Self { automaton, start };
        let threads = search.spread(vec![first], Some(Look::Start), meter)?;
        match search.found(&threads) {
            Found::Nothing => Ok((search, threads.into())),
            Found::Trigger(_) => Err(Error::Grammar("a trigger matches the empty text".into())),
        }
    }

    /// The threads after a byte. `read` moves a place in the grammar past that byte.
    pub fn advance(
        &self,
        threads: &[Thread],
        byte: u8,
        meter: &mut Meter,
        mut read: impl FnMut(Place, &mut Meter) -> Result<Option<Place>, Limit>,
    ) -> Result<Vec<Thread>, Limit> {
        meter.charge(PER_BYTE + threads.len() as u64 * PER_THREAD)?;
        let mut moved = Vec::new();
        for thread in threads {
            let next = match self.automaton.state(thread.state) {
                State::ByteRange { trans } => trans.matches_byte(byte).then_some(trans.next),
                State::Sparse(ranges) => ranges.matches_byte(byte),
                State::Dense(table) => table.matches_byte(byte),
                _ => None,
            };
            let Some(state) = next else { continue };
            let starts_group = thread.groups_open > 0 && !thread.has_group;
            let from = starts_group.then_some(self.start).or(thread.place);
            moved.push(Thread {
                state,
                has_group: thread.has_group || starts_group,
                place: from.map_or(Ok(None), |from| read(from, meter))?,
                ..*thread
            });
        }
        self.spread(moved, None, meter)
    }

    pub fn found(&self, threads: &[Thread]) -> Found {
        let has_matched =
            |thread: &&Thread| matches!(self.automaton.state(thread.state), State::Match { .. });
        let mut matched = threads.iter().filter(has_matched).peekable();
        match matched.peek() {
            None => Found::Nothing,
            Some(_) => Found::Trigger(matched.find_map(|thread| thread.place)),
        }
    }

    /// The same where a token ends, which is where `$` holds.
    pub fn found_at_end(&self, threads: &[Thread], meter: &mut Meter) -> Result<Found, Limit> {
        Ok(self.found(&self.spread(threads.to_vec(), Some(Look::End), meter)?))
    }

    /// Follows every move that reads no byte. `edge` is the one of `^` and `$` that holds here.
    fn spread(
        &self,
        mut pending: Vec<Thread>,
        edge: Option<Look>,
        meter: &mut Meter,
    ) -> Result<Vec<Thread>, Limit> {
        let (mut seen, mut threads) = (HashSet::default(), Vec::new());
        pending.reverse();
        while let Some(thread) = pending.pop() {
            meter.charge(PER_THREAD)?;
            if !seen.insert(thread.state) {
                continue;
            }
            let at = |&state: &StateID| Thread { state, ..thread };
            match self.automaton.state(thread.state) {
                State::Union { alternates } => pending.extend(alternates.iter().rev().map(at)),
                State::BinaryUnion { alt1, alt2 } => pending.extend([at(alt2), at(alt1)]),
                State::Look { look, next } if Some(*look) == edge => pending.push(at(next)),
                State::Capture {
                    next,
                    group_index,
                    slot,
                    ..
                } => {
                    let mut thread = at(next);
                    // Group 0 is the whole match. Even slots open a group, and odd ones close it.
                    match (group_index.as_usize(), slot.as_usize() % 2) {
                        (0, 0) => thread.place = Some(self.start),
                        (0, _) => {}
                        (_, 0) => thread.groups_open += 1,
                        _ => thread.groups_open -= 1,
                    }
                    pending.push(thread);
                }
                _ => threads.push(thread),
            }
        }
        Ok(threads)
    }
}

/// A pattern reads bytes, as llama.cpp's do, so that half a character cannot end a match.
fn parse(pattern: &str, pricer: &mut RegexPricer, meter: &mut Meter) -> Result<Hir> {
    let fault = |problem: String| Error::Grammar(format!("in a trigger's pattern: {problem}"));
    pricer.charge(pattern, meter)?.map_err(fault)?;
    let mut translator = TranslatorBuilder::new().unicode(false).utf8(false).build();
    let parsed = translator.translate(pattern, &regex::parse(pattern).map_err(fault)?);
    let parsed = parsed.map_err(|error| fault(error.kind().to_string()))?;
    let looks = parsed.properties().look_set();
    match (looks.remove(hir::Look::Start).remove(hir::Look::End)).is_empty() {
        true => Ok(parsed),
        false => Err(fault(r"`\b` and the flag `m` are not supported".into())),
    }
}
