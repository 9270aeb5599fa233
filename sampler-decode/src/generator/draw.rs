//! One draw for a number of turns, with their masks and processors.

use std::borrow::Cow;
use std::ops::Range;

use sampler_host::{Draws, Logits, Pair, RowError, StagedRows};

use super::backend::Backend;
use super::request::Request;
use super::turn::{Choice, Turn};
use crate::{Error, History, LogitsProcessor, Result};

/// Draws from each turn's next row. A processor's error fails the requests whose rows it had.
pub(super) fn draw(
    requests: &mut [Request],
    turns: &[&mut Turn],
    logits: Logits,
    backend: &mut Backend,
) -> Result<Vec<Result<Choice, RowError>>> {
    if turns.is_empty() {
        return Ok(Vec::new());
    }
    let mut pairs = Vec::with_capacity(turns.len());
    for turn in turns {
        let request = &requests[turn.request];
        let slot = request.branches[turn.branch].slot;
        if let Some(mask) = request.completion(turn.branch).mask() {
            backend.call(|sampler| sampler.set_mask(slot, Some(mask)))?;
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
    /// The turns whose rows are processed. Those of the batched processor come first, since it
    /// takes its rows as one range.
    opted: Vec<usize>,
    /// For each of those, its request, its branch's index and its output.
    texts: Vec<(&'a Request, usize, Cow<'a, [u32]>)>,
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

        let text = |&turn: &usize| {
            let (request, branch) = (request(turn), turns[turn].branch);
            let output = request.completion(branch).transcript.tokens_since(0);
            (request, request.branches[branch].index, output)
        };
        Self {
            texts: opted.iter().map(text).collect(),
            opted,
            calls,
        }
    }

    /// Returns the turns whose processors failed.
    fn run(&self, staged: &mut StagedRows) -> Vec<(usize, Error)> {
        let histories = self.texts.iter().map(|(request, index, output)| History {
            request_id: request.id,
            index: *index,
            prompt: &request.plan.prompt,
            output,
        });
        let histories: Vec<_> = histories.collect();
        let mut failures = Vec::new();
        for (processor, rows) in &self.calls {
            if let Err(error) = processor.run(staged, rows.start, &histories[rows.clone()]) {
                let error = Error::Processor(error.into());
                let turns = self.opted[rows.clone()].iter();
                failures.extend(turns.map(|&turn| (turn, error.clone())));
            }
        }
        failures
    }
}
