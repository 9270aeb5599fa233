//! One step of the loop: guess, call the model, draw, and bring the caches in line.

use sampler_host::{Logits, RowError};

use super::backend::Backend;
use super::beams::{self, Offer};
use super::completion::Choice;
use super::draft::Drafter;
use super::draw::draw;
use super::lane::{Resources, forward};
use super::request::{Outputs, Request};
use crate::lookahead::Proposal;
use crate::{Input, Result};

/// One lane's part in a step.
#[derive(Default)]
pub(super) struct Turn {
    pub request: usize,
    pub lane: usize,
    /// What the model appends to the lane's cache. Empty if the lane shares the first lane's prompt.
    tokens: Vec<u32>,
    /// How many rows come before `row`, all of them for the prompt.
    prompt_rows: usize,
    /// The row that follows the lane's text. The rows of the guesses come next.
    pub row: usize,
    /// Lookahead's tree, or a draft as a chain.
    pub proposal: Proposal,
    /// The draft model's tokens, which unlike a tree enter the model's cache.
    pub draft: Vec<u32>,
    /// Under rejection sampling, the rows that they were drawn from.
    pub draft_logits: Vec<f32>,
    /// The guess that the lane has reached by drawing it.
    node: Option<usize>,
    /// Whether the lane has a row to draw from.
    pub is_open: bool,
    /// How many tokens it has drawn.
    drawn: usize,
    /// What a beam drew instead.
    pub offer: Option<Offer>,
}

impl Turn {
    /// The row of the next draw.
    pub fn next_row(&self) -> usize {
        self.node.map_or(self.row, |node| self.row + 1 + node)
    }

    /// Appends a token to the lane's output. If the token was guessed, its row is there to draw from.
    pub fn accept(&mut self, request: &mut Request, choice: Choice) -> Result<()> {
        let (token, lane) = (choice.logprobs.token.id, &mut request.lanes[self.lane]);
        let Outputs::Sampled(completions) = &mut request.outputs else {
            unreachable!("beams move on together");
        };
        let completion = &mut completions[lane.index];
        completion.push(choice, &request.plan)?;
        if let Some(lookahead) = &mut lane.lookahead {
            lookahead.accept(token);
        }
        self.node = self.proposal.find(self.node, token);
        self.is_open = self.node.is_some() && !completion.is_finished();
        self.drawn += 1;
        request.metrics.accepted_tokens += usize::from(self.node.is_some());
        Ok(())
    }
}

pub(super) struct Step<'a> {
    pub requests: &'a mut [Request],
    /// Request by request, in the order of the lanes.
    pub turns: Vec<Turn>,
}

impl Step<'_> {
    pub fn run(
        requests: &mut [Request],
        resources: &mut Resources,
        drafter: Option<Drafter>,
        prompt_chunk: usize,
    ) {
        let time = resources.backend.time();
        let mut turns = Vec::new();
        for (index, request) in requests.iter_mut().enumerate() {
            let lanes = 0..request.lanes.len();
            turns.extend(lanes.map(|lane| open_turn(request, index, lane, prompt_chunk)));
        }
        let mut step = Step { requests, turns };
        if let Some(drafter) = drafter {
            drafter.propose(&mut step, resources);
        }
        if let Err(error) = step.generate(resources, drafter) {
            (step.requests.iter_mut()).for_each(|request| request.fail(error.clone()));
        }
        for turns in step.turns.chunk_by(|a, b| a.request == b.request) {
            let request = &mut step.requests[turns[0].request];
            request.attempt(|request| settle(request, turns, resources));
        }
        for request in step.requests {
            request.metrics.sampler_time += resources.backend.time() - time;
        }
    }

    /// Calls the model and uses its logits. An error here concerns every request.
    fn generate(&mut self, resources: &mut Resources, drafter: Option<Drafter>) -> Result<()> {
        (self.turns).retain(|turn| !self.requests[turn.request].has_failed());
        if self.turns.is_empty() {
            return Ok(());
        }
        self.assign_rows();
        let backend = &mut *resources.backend;
        let logits = forward(resources.model, &self.inputs(), backend.vocab())?;
        for turn in &self.turns {
            self.requests[turn.request].attempt(|request| read(request, turn, logits, backend));
        }
        if let Some(drafter) = drafter {
            drafter.verify(self, logits, backend)?;
        }
        while self.draw_round(logits, backend)? {}
        for turns in self.turns.chunk_by(|a, b| a.request == b.request) {
            if turns[0].offer.is_some() {
                let request = &mut self.requests[turns[0].request];
                request.attempt(|request| beams::extend(request, turns, logits, backend));
            }
        }
        Ok(())
    }

    fn assign_rows(&mut self) {
        let (mut rows, mut row) = (0, 0);
        for turn in &mut self.turns {
            if !turn.tokens.is_empty() {
                turn.tokens.extend(&turn.draft);
                row = rows + turn.prompt_rows;
                rows = row + 1 + turn.proposal.guesses.len();
            }
            turn.row = row;
        }
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        let turns = self.turns.iter().filter(|turn| !turn.tokens.is_empty());
        let inputs = turns.map(|turn| {
            let request = &self.requests[turn.request];
            Input {
                sequence: request.lanes[turn.lane].sequence,
                tokens: &turn.tokens,
                scored_tokens: turn.prompt_rows + 1 + turn.draft.len(),
                guesses: &turn.proposal.guesses[turn.draft.len()..],
                additional_outputs: &request.plan.params.additional_model_outputs,
            }
        });
        inputs.collect()
    }

    /// Draws for every open turn, exactly as plain decoding would. Returns whether there was any.
    fn draw_round(&mut self, logits: Logits, backend: &mut Backend) -> Result<bool> {
        let is_open = |turn: &&mut Turn| turn.is_open && !self.requests[turn.request].has_failed();
        let mut turns: Vec<_> = self.turns.iter_mut().filter(is_open).collect();
        if turns.is_empty() {
            return Ok(false);
        }
        let choices = draw(self.requests, &turns, logits, backend)?;
        for (turn, choice) in turns.iter_mut().zip(choices) {
            turn.is_open = false;
            self.requests[turn.request].attempt(|request| {
                let is_beam = request.plan.params.use_beam_search;
                if is_beam && matches!(choice, Err(RowError::NothingAllowed)) {
                    turn.offer = Some(Offer::default());
                    return Ok(());
                }
                let mut choice = choice?;
                choice.row = request.record(logits, turn.next_row())?;
                if is_beam {
                    let slot = request.lanes[turn.lane].slot;
                    turn.offer = Some(Offer::from(choice));
                    // Only the likeliest tokens were wanted, not the one that was drawn.
                    return backend.call(|sampler| sampler.roll_back(slot, 1));
                }
                turn.accept(request, choice)
            });
        }
        Ok(true)
    }
}

fn open_turn(request: &mut Request, index: usize, lane: usize, prompt_chunk: usize) -> Turn {
    let mut turn = Turn {
        request: index,
        lane,
        is_open: true,
        ..Turn::default()
    };
    let plan = &request.plan;
    if request.is_reading {
        let unread = &plan.prompt[request.lanes[0].cached..];
        turn.is_open = unread.len() <= prompt_chunk;
        if lane == 0 {
            turn.tokens = unread[..unread.len().min(prompt_chunk)].to_vec();
            if request.prompt.needs_every_row() {
                turn.prompt_rows = turn.tokens.len() - 1;
            }
        }
        return turn;
    }
    let lane = &mut request.lanes[lane];
    let completion = request.outputs.get(lane.index);
    turn.tokens = completion.since(lane.cached, plan);
    if let Some(lookahead) = &mut lane.lookahead {
        turn.proposal = lookahead.propose(completion.room_for_guesses(plan));
    }
    turn
}

/// Uses the rows that no token is drawn from: the prompt's, and those of lookahead's window.
fn read(request: &mut Request, turn: &Turn, logits: Logits, backend: &mut Backend) -> Result<()> {
    let lane = &mut request.lanes[turn.lane];
    let position = lane.cached;
    lane.cached += turn.tokens.len();
    if request.is_reading && turn.lane == 0 {
        let rows = logits.slice(turn.row - turn.prompt_rows, turn.prompt_rows + 1)?;
        return (request.prompt).read(rows, position, &request.plan, backend);
    }
    let ends = &turn.proposal.window_ends;
    if let (Some(lookahead), false) = (&mut lane.lookahead, ends.is_empty()) {
        let any_tokens = vec![0; 1 + turn.proposal.guesses.len()];
        let scores = backend.score(logits, turn.row, &any_tokens, 1)?;
        // A bad row off the text's path is only a poor guess.
        let likeliest = |end: &Option<usize>| {
            let score = scores[end.map_or(0, |node| node + 1)].as_ref().ok();
            score.and_then(|s| s.top.first()).map_or(0, |top| top.id)
        };
        lookahead.iterate(ends.iter().map(likeliest));
    }
    Ok(())
}

/// The rest of a request's step, once the model is free again.
fn settle(request: &mut Request, turns: &[Turn], resources: &mut Resources) -> Result<()> {
    request.metrics.model_calls += 1;
    if request.lanes[0].cached < request.plan.prompt.len() {
        return Ok(());
    }
    request.close_records(resources.model)?;
    if std::mem::take(&mut request.is_reading) {
        request.metrics.ttft = request.submitted.elapsed();
        request.share_prompt(resources)?;
    }
    let metrics = &mut request.metrics;
    if request.plan.params.use_beam_search {
        metrics.generated_tokens += 1;
        return beams::regroup(request, resources);
    }
    for turn in turns {
        let lane = &mut request.lanes[turn.lane];
        metrics.generated_tokens += turn.drawn;
        metrics.drafted_tokens += turn.proposal.guesses.len();
        lane.drawn += turn.drawn;
        request.longest = request.longest.max(lane.drawn);
    }
    // Plain decoding takes a call for each token of the longest output.
    request.drawing_calls += 1;
    metrics.model_calls_saved = request.longest - request.drawing_calls;
    request.tidy_lanes(resources)
}
