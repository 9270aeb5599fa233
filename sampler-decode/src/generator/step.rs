//! One step of the loop, for all running requests.

use sampler_host::{Logits, RowError};

use super::backend::Backend;
use super::branch::{Resources, forward};
use super::draw::draw;
use super::request::Request;
use super::turn::{Batch, Turn};
use super::{beams, draft, forced, masks};
use crate::{Error, Result};

/// The rows of prompts and lookahead in one call stay within this many budgets, however many
/// requests want them.
const BUDGETS_OF_ROWS_IN_A_CALL: usize = 4;

/// `budget_rows` is that of the generator's own budget.
pub(super) fn run(
    requests: &mut [Request],
    resources: &mut Resources,
    prompt_chunk: usize,
    budget_rows: usize,
) {
    let time = resources.backend.time();

    // 1. Make the masks that are still missing. A mask can show that an output has ended.
    masks::pay(requests);
    masks::make(requests);
    (requests.iter_mut()).for_each(|request| request.release_finished(resources));

    // 2. Give a turn to each branch of the requests that are ready, with lookahead's guesses.
    let turns = open_turns(requests, prompt_chunk, budget_rows);
    let mut batch = Batch { requests, turns };

    // 3. Have the draft model guess for the others.
    draft::propose(&mut batch, resources);

    // 4. Call the model, and draw from its rows.
    if let Err(error) = generate(&mut batch, resources) {
        batch.for_each_request(|_, _| Err(error.clone()));
    }

    // 5. Bring the caches and the slots in line with the outputs.
    batch.for_each_request(|request, turns| settle(request, turns, resources));
    let time = resources.backend.time() - time;
    batch.for_each_request(|request, _| {
        request.metrics.sampler_time += time;
        Ok(())
    });
}

fn open_turns(requests: &mut [Request], prompt_chunk: usize, budget_rows: usize) -> Vec<Turn> {
    let wants_rows = |request: &&Request| match request.is_reading {
        true => request.prompt.needs_every_row(),
        false => request.plan.lookahead().is_some(),
    };
    let sharers = requests.iter().filter(wants_rows).count().max(1);
    let spare_rows = budget_rows.saturating_mul(BUDGETS_OF_ROWS_IN_A_CALL) / sharers;
    let mut turns = Vec::new();
    for (place, request) in requests.iter_mut().enumerate() {
        if !request.has_failed() && !request.awaits_masks() {
            let branches = 0..request.branches.len();
            turns
                .extend(branches.map(|at| Turn::new(request, place, at, prompt_chunk, spare_rows)));
        }
    }
    turns
}

/// An error here concerns every request in the call.
fn generate(batch: &mut Batch, resources: &mut Resources) -> Result<()> {
    (batch.turns).retain(|turn| !batch.requests[turn.request].has_failed());
    if batch.turns.is_empty() {
        return Ok(());
    }
    let backend = &mut *resources.backend;
    let logits = forward(resources.model, &batch.inputs(), backend.vocab())?;
    batch.for_each_request(|request, turns| {
        (turns.iter()).try_for_each(|turn| read(request, turn, logits, backend))
    });
    draft::verify(batch, logits, backend)?;
    while draw_round(batch, logits, backend)? {
        masks::make(batch.requests);
    }
    batch.for_each_request(|request, turns| beams::extend(request, turns, logits, backend));
    Ok(())
}

/// Uses the rows that no token is drawn from: the prompt's, and those of lookahead's window.
fn read(request: &mut Request, turn: &Turn, logits: Logits, backend: &mut Backend) -> Result<()> {
    let branch = &mut request.branches[turn.branch];
    let position = branch.cached;
    branch.cached += turn.tokens.len();
    if request.is_reading && turn.branch == 0 {
        let rows = logits.slice(turn.row - turn.prompt_rows, turn.prompt_rows + 1)?;
        return (request.prompt).read(rows, position, &request.plan, backend);
    }
    let ends = &turn.proposal.window_ends;
    if let (Some(lookahead), false) = (&mut branch.lookahead, ends.is_empty()) {
        // Only each row's likeliest token is wanted, so which token is scored does not matter.
        let any_tokens = vec![0; 1 + turn.proposal.guesses.len()];
        let scores = backend.score(logits, turn.row, &any_tokens, 1)?;
        // A bad row that the text never reaches only makes for a poor guess.
        let likeliest = |end: &Option<usize>| {
            let score = scores[end.map_or(0, |node| node + 1)].as_ref().ok();
            score.and_then(|s| s.top.first()).map_or(0, |top| top.id)
        };
        lookahead.iterate(ends.iter().map(likeliest));
    }
    Ok(())
}

/// Draws or forces a token for every open turn, exactly as plain decoding would.
/// Returns whether there was any.
fn draw_round(batch: &mut Batch, logits: Logits, backend: &mut Backend) -> Result<bool> {
    // A branch whose next mask had to wait leaves the rest of its guesses unused.
    let can_draw = |turn: &&mut Turn| {
        let request = &batch.requests[turn.request];
        let completion = request.completion(turn.branch);
        turn.is_open
            && !(request.has_failed() || completion.is_finished() || completion.awaits_mask())
    };
    let (mut turns, mut forced_turns) = (Vec::new(), Vec::new());
    for turn in batch.turns.iter_mut().filter(can_draw) {
        let request = &batch.requests[turn.request];
        match request.completion(turn.branch).forced(&request.plan) {
            Some(token) => forced_turns.push((turn, token)),
            None => turns.push(turn),
        }
    }
    if turns.is_empty() && forced_turns.is_empty() {
        return Ok(false);
    }
    let drawn = draw(batch.requests, &turns, logits, backend)?;
    let mut choices: Vec<_> = drawn.into_iter().map(|choice| Ok(choice?)).collect();
    for (turn, token) in forced_turns {
        let request = &batch.requests[turn.request];
        let (row, slot) = (turn.next_row(), request.branches[turn.branch].slot);
        choices.push(forced::choose(
            token,
            row,
            slot,
            &request.plan,
            logits,
            backend,
        ));
        turns.push(turn);
    }
    for (turn, choice) in turns.iter_mut().zip(choices) {
        turn.is_open = false;
        batch.requests[turn.request].attempt(|request| {
            if !request.plan.params.use_beam_search {
                return turn.accept(request, choice?, logits);
            }
            let offer = turn.offer.insert(Vec::new());
            // A beam that allows no token offers none, and dies out.
            if matches!(choice, Err(Error::Row(RowError::NothingAllowed))) {
                return Ok(());
            }
            offer.extend(
                choice?
                    .logprobs
                    .into_iter()
                    .flat_map(|logprobs| logprobs.top),
            );
            // Only the likeliest tokens were wanted, not the one that was drawn.
            let slot = request.branches[turn.branch].slot;
            backend.call(|sampler| sampler.roll_back(slot, 1))
        });
    }
    Ok(true)
}

/// The rest of a request's step, once the model is free again.
fn settle(request: &mut Request, turns: &[Turn], resources: &mut Resources) -> Result<()> {
    request.metrics.model_calls += 1;
    if request.branches[0].cached < request.plan.prompt.len() {
        return Ok(());
    }
    request.results.fill(resources.model, &request.plan)?;
    if std::mem::take(&mut request.is_reading) {
        request.metrics.ttft = request.submitted.elapsed();
        request.share_prompt(resources)?;
    }
    let metrics = &mut request.metrics;
    if request.plan.params.use_beam_search {
        metrics.generated_tokens += 1;
        request.longest += 1;
        return beams::regroup(request, resources);
    }
    for turn in turns {
        let branch = &mut request.branches[turn.branch];
        metrics.generated_tokens += turn.drawn;
        metrics.drafted_tokens += turn.proposal.guesses.len();
        branch.drawn += turn.drawn;
        request.longest = request.longest.max(branch.drawn);
    }
    // Plain decoding takes a call for each token of the longest output.
    request.drawing_calls += 1;
    metrics.model_calls_saved = request.longest - request.drawing_calls;
    request.release_finished(resources);
    request.branches.iter_mut().try_for_each(|branch| {
        // The model has not seen the last token, even if it saw a guess in its place.
        let seen = request.outputs.get(branch.index).len(&request.plan) - 1;
        branch.truncate(seen, resources)
    })
}
