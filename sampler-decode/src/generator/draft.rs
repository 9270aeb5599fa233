//! Speculative decoding with a draft model.

use sampler_host::{Acceptance, Draft, Logits, Pair};

use super::backend::Backend;
use super::completion::{Choice, Guide};
use super::lane::{Resources, forward};
use super::request::Request;
use super::step::{Step, Turn};
use crate::{Input, Model, Result};

/// Which of a draft model's tokens stay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DraftRule {
    /// Those that the main model draws too. The two share their noise, so they often agree, and a
    /// seed gives the same text as without a draft model.
    #[default]
    Match,
    /// Rejection sampling, which accepts as many as any rule can. The text has the main model's
    /// distribution, but is another one for the same seed. The draft's rows pass through the host.
    ///
    /// Requests with a grammar or a processor still go by [`Match`](Self::Match).
    Rejection,
}

#[derive(Clone, Copy)]
pub(super) struct Drafter {
    pub tokens: usize,
    pub rule: DraftRule,
    pub context_length: usize,
}

/// A draft that is still growing.
struct Writer {
    turn: usize,
    /// What the draft model has yet to read.
    unread: Vec<u32>,
    /// How many more tokens the draft may get.
    room: usize,
    guide: Option<Guide>,
}

impl Drafter {
    /// Gives a draft to every turn that can use one.
    pub fn propose(&self, step: &mut Step, resources: &mut Resources) {
        let Some(model) = resources.draft_model.as_deref_mut() else {
            return;
        };
        let turns = step.turns.iter().enumerate();
        let writer =
            |(index, turn): (_, &Turn)| self.writer(&step.requests[turn.request], turn, index);
        let mut writers: Vec<_> = turns.filter_map(writer).collect();
        while !writers.is_empty() {
            if let Err(error) = self.extend(&mut writers, step, model, resources.backend) {
                for writer in writers.drain(..) {
                    step.requests[step.turns[writer.turn].request].fail(error.clone());
                }
            }
            writers.retain(|writer| writer.room > 0);
        }
        // The drafts were drawn in the lanes' own slots, to have their penalties and their noise.
        for turn in step.turns.iter_mut().filter(|turn| !turn.draft.is_empty()) {
            turn.proposal.insert(turn.draft.iter().copied());
            step.requests[turn.request].attempt(|request| {
                let (slot, count) = (request.lanes[turn.lane].slot, turn.draft.len());
                (resources.backend).call(|sampler| sampler.roll_back(slot, count))
            });
        }
    }

    fn writer(&self, request: &Request, turn: &Turn, index: usize) -> Option<Writer> {
        let (plan, lane) = (&request.plan, &request.lanes[turn.lane]);
        if request.is_reading || plan.params.use_beam_search || lane.lookahead.is_some() {
            return None;
        }
        let completion = request.completion(turn.lane);
        let room = (self.tokens.min(completion.room_for_guesses(plan)))
            .min(self.context_length.saturating_sub(completion.len(plan)));
        (room > 0).then(|| Writer {
            turn: index,
            unread: completion.since(lane.draft_cached, plan),
            room,
            guide: completion.guide.clone(),
        })
    }

    /// Adds a token to each draft.
    fn extend(
        &self,
        writers: &mut [Writer],
        step: &mut Step,
        model: &mut dyn Model,
        backend: &mut Backend,
    ) -> Result<()> {
        let (mut inputs, mut pairs) = (Vec::new(), Vec::new());
        for (row, writer) in writers.iter().enumerate() {
            let turn = &step.turns[writer.turn];
            let lane = &mut step.requests[turn.request].lanes[turn.lane];
            if let Some(guide) = &writer.guide {
                backend.call(|sampler| sampler.set_mask(lane.slot, Some(&guide.mask)))?;
            }
            lane.draft_cached += writer.unread.len();
            inputs.push(Input::new(lane.sequence, &writer.unread));
            pairs.push(Pair::new(row, lane.slot));
        }
        let logits = forward(model, &inputs, backend.vocab())?;
        let tokens: Vec<_> =
            backend.call(|sampler| Ok(sampler.sample(logits, &pairs)?.tokens().collect()))?;

        for (row, (writer, token)) in writers.iter_mut().zip(tokens).enumerate() {
            let turn = &mut step.turns[writer.turn];
            let request = &step.requests[turn.request];
            // A bad row of the draft model only cuts the draft short.
            let Ok(token) = token else {
                writer.room = 0;
                continue;
            };
            turn.draft.push(token);
            if self.rule == DraftRule::Rejection && is_verifiable(request) {
                turn.draft_logits.extend(logits.row_to_vec(row)?);
            }
            let goes_on = !request.plan.last_ids().contains(&token)
                && (writer.guide.as_mut()).is_none_or(|guide| guide.accept(token).is_ok());
            writer.room = if goes_on { writer.room - 1 } else { 0 };
            writer.unread = vec![token];
        }
        Ok(())
    }

    /// Settles whole drafts in one call. The turns that this leaves open are drawn token by token.
    pub fn verify(&self, step: &mut Step, logits: Logits, backend: &mut Backend) -> Result<()> {
        let is_due = |turn: &&mut Turn| {
            let request = &step.requests[turn.request];
            !turn.draft.is_empty() && !request.has_failed() && is_verifiable(request)
        };
        let turns: Vec<_> = step.turns.iter_mut().filter(is_due).collect();
        if turns.is_empty() {
            return Ok(());
        }
        let (mut drafts, mut draft_logits) = (Vec::new(), Vec::new());
        for turn in &turns {
            let slot = step.requests[turn.request].lanes[turn.lane].slot;
            let draft_row = draft_logits.len() / logits.vocab();
            drafts.push(Draft::new(slot, &turn.draft, turn.row).with_draft_row(draft_row));
            draft_logits.extend(&turn.draft_logits);
        }
        let rule = match self.rule {
            DraftRule::Match => Acceptance::Match,
            DraftRule::Rejection => {
                Acceptance::Rejection(Logits::new::<f32>(&draft_logits, logits.vocab())?)
            }
        };
        // A draft that fails records nothing. Its bad row may lie past the end of the output, which
        // drawing token by token finds out.
        let verdicts: Vec<Vec<Choice>> = backend.call(|sampler| {
            let verdicts = sampler.verify(logits, &drafts, rule)?.iter();
            let draws = verdicts.map(|verdict| verdict.into_iter().flat_map(|v| v.draws()));
            Ok(draws
                .map(|draws| draws.map(Choice::from).collect())
                .collect())
        })?;
        for (turn, choices) in turns.into_iter().zip(verdicts) {
            step.requests[turn.request].attempt(|request| {
                for mut choice in choices {
                    if turn.is_open {
                        choice.row = request.record(logits, turn.next_row())?;
                        turn.accept(request, choice)?;
                    }
                }
                Ok(())
            });
        }
        Ok(())
    }
}

/// The verifier has one mask for all positions, and no processors.
fn is_verifiable(request: &Request) -> bool {
    request.plan.params.guided_decoding.is_none() && !request.plan.is_processed()
}
