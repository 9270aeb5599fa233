//! Speculative decoding with a draft model.

use sampler_host::{Acceptance, Draft, Logits, Pair};

use super::backend::Backend;
use super::branch::{Resources, forward};
use super::follower::Follower;
use super::request::Request;
use super::setup::DraftRule;
use super::turn::{Batch, Choice, Turn};
use crate::lookahead::Proposal;
use crate::{Input, Model, Result};

/// One turn's share of the draft model's calls.
struct Writer {
    turn: usize,
    /// What the draft model has yet to read.
    unread: Vec<u32>,
    /// How many more tokens the draft may get. 0 from the start for a chunk of a prompt.
    room: usize,
    guide: Option<Follower>,
}

impl Writer {
    fn new(request: &Request, turn: &Turn, place: usize) -> Option<Self> {
        let (plan, drafting) = (&request.plan, request.plan.drafting?);
        if request.is_reading {
            // The draft model reads a prompt as the main one does: in chunks, and once for all.
            return (turn.branch == 0).then(|| Self {
                turn: place,
                unread: turn.tokens.clone(),
                room: 0,
                guide: None,
            });
        }
        let completion = request.completion(turn.branch);
        let room = (drafting.tokens.min(completion.room_for_guesses(plan)))
            .min(drafting.context_length.saturating_sub(completion.len(plan)));
        (room > 0 && completion.forced(plan).is_none()).then(|| Self {
            turn: place,
            unread: completion.since(request.branches[turn.branch].draft_cached, plan),
            room,
            guide: completion.guide.clone(),
        })
    }

    /// Takes a drafted token, and returns whether another can follow it.
    fn goes_on_after(&mut self, token: u32, request: &mut Request) -> bool {
        self.unread = vec![token];
        self.room > 1
            && !request.plan.is_last(token)
            && self.guide.as_mut().is_none_or(|guide| {
                guide.push(token);
                request.can_afford_a_mask()
                    && guide.catch_up(&mut request.mask_debt).is_ok()
                    && guide.forced().is_none()
            })
    }
}

/// Gives a draft to every turn that can use one.
pub(super) fn propose(batch: &mut Batch, resources: &mut Resources) {
    let Some(model) = resources.draft_model.as_deref_mut() else {
        return;
    };
    let writer =
        |(place, turn): (_, &Turn)| Writer::new(&batch.requests[turn.request], turn, place);
    let mut writers: Vec<_> = batch.turns.iter().enumerate().filter_map(writer).collect();
    while !writers.is_empty() {
        if let Err(error) = extend(&mut writers, batch, model, resources.backend) {
            for writer in writers.drain(..) {
                batch.requests[batch.turns[writer.turn].request].fail(error.clone());
            }
        }
        writers.retain(|writer| writer.room > 0);
    }
    // The drafts were drawn in the branches' own slots, to have their penalties and their noise.
    for turn in batch.turns.iter_mut().filter(|turn| !turn.draft.is_empty()) {
        turn.proposal = Proposal::chain(&turn.draft);
        batch.requests[turn.request].attempt(|request| {
            let (slot, count) = (request.branches[turn.branch].slot, turn.draft.len());
            (resources.backend).call(|sampler| sampler.roll_back(slot, count))
        });
    }
}

/// Calls the draft model once, and adds a token to each draft.
fn extend(
    writers: &mut [Writer],
    batch: &mut Batch,
    model: &mut dyn Model,
    backend: &mut Backend,
) -> Result<()> {
    let (mut inputs, mut pairs) = (Vec::new(), Vec::new());
    for (row, writer) in writers.iter().enumerate() {
        let turn = &batch.turns[writer.turn];
        let branch = &mut batch.requests[turn.request].branches[turn.branch];
        if let Some(mask) = writer.guide.as_ref().and_then(Follower::mask) {
            backend.call(|sampler| sampler.set_mask(branch.slot, Some(mask)))?;
        }
        branch.draft_cached += writer.unread.len();
        inputs.push(Input::new(branch.sequence, &writer.unread));
        pairs.push(match writer.room {
            0 => Pair::SKIP,
            _ => Pair::new(row, branch.slot),
        });
    }
    let logits = forward(model, &inputs, backend.vocab())?;
    let tokens: Vec<_> =
        backend.call(|sampler| Ok(sampler.sample(logits, &pairs)?.tokens().collect()))?;

    for (row, (writer, token)) in writers.iter_mut().zip(tokens).enumerate() {
        let turn = &mut batch.turns[writer.turn];
        let request = &mut batch.requests[turn.request];
        // A bad row of the draft model only cuts the draft short.
        let Ok(token) = token else {
            writer.room = 0;
            continue;
        };
        turn.draft.push(token);
        if rule_of(request) == Some(DraftRule::Rejection) {
            turn.draft_logits.extend(logits.row_to_vec(row)?);
        }
        writer.room = match writer.goes_on_after(token, request) {
            true => writer.room - 1,
            false => 0,
        };
    }
    Ok(())
}

/// Settles whole drafts in one call. The turns that this leaves open are drawn token by token.
pub(super) fn verify(batch: &mut Batch, logits: Logits, backend: &mut Backend) -> Result<()> {
    let is_due = |turn: &&mut Turn| {
        let request = &batch.requests[turn.request];
        !turn.draft.is_empty() && !request.has_failed() && rule_of(request).is_some()
    };
    let turns: Vec<_> = batch.turns.iter_mut().filter(is_due).collect();
    let Some(first) = turns.first() else {
        return Ok(());
    };
    let (mut drafts, mut draft_logits) = (Vec::new(), Vec::new());
    for turn in &turns {
        let slot = batch.requests[turn.request].branches[turn.branch].slot;
        let draft_row = draft_logits.len() / logits.vocab();
        drafts.push(Draft::new(slot, &turn.draft, turn.row).with_draft_row(draft_row));
        draft_logits.extend(&turn.draft_logits);
    }
    // The rule is the generator's, so all these turns share it.
    let rule = match rule_of(&batch.requests[first.request]) {
        Some(DraftRule::Rejection) => {
            Acceptance::Rejection(Logits::new::<f32>(&draft_logits, logits.vocab())?)
        }
        _ => Acceptance::Match,
    };
    // A draft with a bad row gives no tokens here. That row may lie past the end of the output,
    // which drawing token by token then finds out.
    let verdicts: Vec<Vec<Choice>> = backend.call(|sampler| {
        let verdicts = sampler.verify(logits, &drafts, rule)?.iter();
        let draws = verdicts.map(|verdict| verdict.into_iter().flat_map(|v| v.draws()));
        Ok(draws
            .map(|draws| draws.map(Choice::from).collect())
            .collect())
    })?;
    for (turn, choices) in turns.into_iter().zip(verdicts) {
        batch.requests[turn.request].attempt(|request| {
            for choice in choices {
                if turn.is_open {
                    turn.accept(request, choice, logits)?;
                }
            }
            Ok(())
        });
    }
    Ok(())
}

/// The rule by which the sampler checks a request's drafts whole, if it does.
fn rule_of(request: &Request) -> Option<DraftRule> {
    let rule = request.plan.drafting?.rule;
    request.plan.verifies_drafts_whole(rule).then_some(rule)
}
