//! One draw for a number of turns, with their masks and processors.

use std::ops::Range;

use sampler_host::{Draw, Draws, Logits, Pair, RowError, StagedRows};

use super::backend::Backend;
use super::completion::Choice;
use super::request::Request;
use super::step::Turn;
use crate::{Error, History, LogitsProcessor, Result, TokenLogprobs};

impl From<Draw<'_>> for Choice {
    fn from(draw: Draw) -> Self {
        Self {
            logprobs: TokenLogprobs::of(draw),
            kept: draw.kept(),
            row: None,
        }
    }
}

/// Draws from each turn's next row. A processor's error fails the requests whose rows it had.
pub(super) fn draw(
    requests: &mut [Request],
    turns: &[&mut Turn],
    logits: Logits,
    backend: &mut Backend,
) -> Result<Vec<Result<Choice, RowError>>> {
    let mut pairs = Vec::with_capacity(turns.len());
    for turn in turns {
        let request = &requests[turn.request];
        let slot = request.lanes[turn.lane].slot;
        if let Some(guide) = &request.completion(turn.lane).guide {
            backend.call(|sampler| sampler.set_mask(slot, Some(&guide.mask)))?;
        }
        pairs.push(Pair::new(turn.next_row(), slot));
    }
    let choices = |draws: &Draws| draws.iter().map(|draw| draw.map(Choice::from)).collect();
    let hooks = Hooks::new(requests, turns);
    if hooks.opted.is_empty() {
        return backend.call(|sampler| sampler.sample(logits, &pairs).map(choices));
    }
    let mut failures = Vec::new();
    let choices = backend.call(|sampler| {
        let mut process = |staged: &mut StagedRows| {
            failures = hooks.run(staged);
            Ok(())
        };
        (sampler.sample_with(logits, &pairs, &hooks.opted, &mut process)).map(choices)
    });
    for (turn, error) in failures {
        requests[turns[turn].request].fail(error);
    }
    choices
}

/// The processors of one draw.
struct Hooks<'a> {
    /// The turn of each staged row. Those of the batched processor come first, to lie together.
    opted: Vec<usize>,
    histories: Vec<History<'a>>,
    /// In the order in which they run, each with its staged rows.
    calls: Vec<(&'a LogitsProcessor, Range<usize>)>,
}

impl<'a> Hooks<'a> {
    fn new(requests: &'a [Request], turns: &[&mut Turn]) -> Self {
        let request = |turn: usize| &requests[turns[turn].request];
        let batched = |turn: &usize| request(*turn).plan.batched_processor.as_ref();
        let is_processed = |turn: &usize| request(*turn).plan.is_processed();
        let mut opted: Vec<_> = (0..turns.len()).filter(is_processed).collect();
        opted.sort_by_key(|turn| batched(turn).is_none());

        let (mut calls, mut first) = (Vec::new(), 0);
        for own in opted.chunk_by(|&a, &b| turns[a].request == turns[b].request) {
            let processors = request(own[0]).plan.params.logits_processor.iter();
            calls.extend(processors.map(|processor| (processor, first..first + own.len())));
            first += own.len();
        }
        let rows = 0..opted.iter().filter_map(batched).count();
        calls.extend(opted.first().and_then(batched).map(|all| (all, rows)));

        let history = |&turn: &usize| {
            let (request, lane) = (request(turn), turns[turn].lane);
            History {
                request_id: request.id,
                index: request.lanes[lane].index,
                prompt: &request.plan.prompt,
                output: &request.completion(lane).tokens,
            }
        };
        Self {
            histories: opted.iter().map(history).collect(),
            opted,
            calls,
        }
    }

    /// Returns the turns whose processors failed.
    fn run(&self, staged: &mut StagedRows) -> Vec<(usize, Error)> {
        let mut failures = Vec::new();
        for (processor, rows) in &self.calls {
            if let Err(error) = processor.run(staged, rows.start, &self.histories[rows.clone()]) {
                let error = Error::Processor(error.into());
                let turns = self.opted[rows.clone()].iter();
                failures.extend(turns.map(|&turn| (turn, error.clone())));
            }
        }
        failures
    }
}
