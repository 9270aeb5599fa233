//! Beam search within the loop: a lane for each live beam.

use std::sync::Arc;

use sampler_host::{Logits, LogprobsMode, RowError, TokenLogprob};

use super::backend::Backend;
use super::completion::{Choice, RowRecord};
use super::lane::{Lane, Resources};
use super::request::{Outputs, Request};
use super::step::Turn;
use crate::{Candidate, Extended, FinishReason, Result, TokenLogprobs};

/// The tokens that might extend a beam, best first. A beam that allows none dies out.
#[derive(Default)]
pub(super) struct Offer {
    tokens: Vec<TokenLogprob>,
    row: Option<Arc<RowRecord>>,
}

impl From<Choice> for Offer {
    fn from(choice: Choice) -> Self {
        Self {
            tokens: choice.logprobs.top,
            row: choice.row,
        }
    }
}

/// Moves the search on by the offers of a request's turns.
pub(super) fn extend(
    request: &mut Request,
    turns: &[Turn],
    logits: Logits,
    backend: &mut Backend,
) -> Result<()> {
    let Outputs::Beams(search) = &mut request.outputs else {
        return Ok(());
    };
    let (plan, params) = (&request.plan, &request.plan.params);
    let offers: Vec<_> = turns.iter().flat_map(|turn| &turn.offer).collect();
    let candidate = |token: &TokenLogprob| Candidate {
        token: token.id,
        logprob: token.logprob,
    };
    let candidates = |offer: &&Offer| offer.tokens.iter().map(candidate).collect();
    let candidates: Vec<Vec<_>> = offers.iter().map(candidates).collect();
    let top = params.logprobs.unwrap_or(0) as usize;
    let reports_raw = params.logprobs.is_some() && params.logprobs_mode == LogprobsMode::Raw;

    search.step(&candidates, |parent, beam, next| {
        let Offer { tokens, row } = offers[beam];
        let logprobs = if reports_raw {
            let mut scores = backend.score(logits, turns[beam].row, &[next.token], top)?;
            scores.remove(0)?
        } else {
            let token = tokens.iter().find(|token| token.id == next.token);
            TokenLogprobs {
                token: *token.expect("a candidate comes from its beam's offer"),
                top: tokens.iter().take(top).copied().collect(),
            }
        };
        let (mut child, row) = (parent.clone(), row.clone());
        child.push(
            Choice {
                logprobs,
                kept: None,
                row,
            },
            plan,
        )?;
        Ok(match child.finish_reason {
            Some(FinishReason::Stop) => Extended::Ended(child),
            _ => Extended::Live(child),
        })
    })?;
    match search.is_empty() {
        true => Err(RowError::NothingAllowed.into()),
        false => Ok(()),
    }
}

/// Gives each new beam a lane: its parent's, or a copy of it if a sibling has that.
pub(super) fn regroup(request: &mut Request, resources: &mut Resources) -> Result<()> {
    let Outputs::Beams(search) = &request.outputs else {
        return Ok(());
    };
    let (beams, lanes) = (search.beams(), &mut request.lanes);
    let heir = |lane: &Lane| beams.iter().position(|beam| beam.parent == lane.index);
    // Freeing comes first, so that a search never takes more slots than its width.
    let childless = lanes.extract_if(.., |lane| heir(lane).is_none());
    childless.for_each(|lane| resources.release(lane));
    for lane in lanes.iter_mut() {
        lane.index = heir(lane).unwrap_or_default();
    }
    for (index, beam) in beams.iter().enumerate() {
        let is_sibling = |lane: &&Lane| beams[lane.index].parent == beam.parent;
        let Some(eldest) = lanes.iter().find(is_sibling).filter(|l| l.index != index) else {
            continue;
        };
        let (parent, cached) = (eldest.sequence, eldest.cached);
        let slot = (resources.backend).call(|sampler| sampler.fork(eldest.slot, 0))?;
        let lane = lanes.push_mut(Lane::new(index, slot, resources.new_sequence()));
        lane.inherit(parent, cached, resources)?;
    }
    lanes.sort_by_key(|lane| lane.index);
    for (lane, beam) in lanes.iter().zip(beams) {
        let token = beam.state.tokens[beam.state.tokens.len() - 1];
        (resources.backend).call(|sampler| sampler.push(lane.slot, token))?;
    }
    Ok(())
}
