//! Beam search within the loop: a branch for each live beam.
//!
//! The plain algorithm has every beam offer all the candidates that the search could take from it.
//! Here each offers a few, and only those whose offers ran out are asked for more. The beams that
//! result are the same.

use sampler_host::limits::MAX_LOGPROBS;
use sampler_host::{Logits, LogprobsMode, Pair, RowError, SlotId, TokenLogprob};

use super::backend::Backend;
use super::branch::{Branch, Resources};
use super::completion::Completion;
use super::plan::Plan;
use super::request::{Outputs, Request};
use super::turn::Turn;
use crate::beam::Selection;
use crate::{BeamSearch, Candidate, Error, Extended, FinishReason, Result, TokenLogprobs};

/// To rank all of a row's tokens costs about as much as to draw from this many rows.
const ROWS_PER_FULL_RANKING: usize = 32;

/// A live beam, and the tokens that might extend it, best first.
struct Offer {
    slot: SlotId,
    row: usize,
    tokens: Vec<TokenLogprob>,
}

/// Moves a request's search on by one token, if its turns have made their offers.
pub(super) fn extend(
    request: &mut Request,
    turns: &mut [Turn],
    logits: Logits,
    backend: &mut Backend,
) -> Result<()> {
    let (Outputs::Beams(search), Some(_)) = (&mut request.outputs, &turns[0].offer) else {
        return Ok(());
    };
    let offer = |turn: &mut Turn| Offer {
        slot: request.branches[turn.branch].slot,
        row: turn.row,
        tokens: turn.offer.take().unwrap_or_default(),
    };
    let mut offers: Vec<_> = turns.iter_mut().map(offer).collect();
    let (plan, debt) = (&request.plan, &mut request.mask_debt);

    let mut selection = select(search, &offers, plan, debt)?;
    if widen(&mut offers, &selection, plan, logits, backend)? {
        selection = select(search, &offers, plan, debt)?;
    }
    if look_past_stop_ids(
        &mut offers,
        &selection,
        search.width(),
        plan,
        logits,
        backend,
    )? {
        selection = select(search, &offers, plan, debt)?;
    }

    for (parent, child) in selection.states_mut() {
        let (offer, latest) = (&offers[parent], &mut child.transcript.latest);
        if let Some(&token) = latest.tokens.last() {
            request.results.record(latest, logits, offer.row, plan)?;
            (latest.logprobs).extend(reported_logprobs(token, offer, plan, logits, backend)?);
        }
        child.transcript.seal();
    }
    search.advance(selection);
    match search.is_empty() {
        true => Err(RowError::NothingAllowed.into()),
        false => Ok(()),
    }
}

/// The beams that the offers lead to. Each has just its new token in `transcript.latest`.
fn select(
    search: &BeamSearch<Completion>,
    offers: &[Offer],
    plan: &Plan,
    mask_debt: &mut u64,
) -> Result<Selection<Completion>> {
    let candidate = |token: &TokenLogprob| Candidate {
        token: token.id,
        logprob: token.logprob,
    };
    let candidates = |offer: &Offer| offer.tokens.iter().map(candidate).collect();
    let candidates: Vec<Vec<_>> = offers.iter().map(candidates).collect();
    let mut work = 0;
    let selection = search.select(&candidates, |parent, _, next, may_end| {
        if !may_end && parent.would_stop_at(next.token, plan) {
            return Ok(None);
        }
        plan.budget.check_mask_work(work)?;
        let mut child = parent.clone();
        child.push(next.token, plan);
        child.end_if_exhausted(plan, &mut work)?;
        Ok(Some(match child.finish_reason {
            Some(FinishReason::Stop) => Extended::Ended(child),
            _ => Extended::Live(child),
        }))
    });
    *mask_debt = mask_debt.saturating_add(work);
    selection
}

/// The offers that the search went all through, and that the sampler had cut off at `len`.
fn cut_short<'a>(
    offers: &'a mut [Offer],
    selection: &Selection<Completion>,
    len: usize,
) -> Vec<&'a mut Offer> {
    let offers = offers.iter_mut().enumerate();
    let short =
        offers.filter(|(beam, offer)| offer.tokens.len() == len && selection.wants_more_of(*beam));
    short.map(|(_, offer)| offer).collect()
}

/// Has the beams whose first offers ran out make full ones. Returns whether there were any.
fn widen(
    offers: &mut [Offer],
    selection: &Selection<Completion>,
    plan: &Plan,
    logits: Logits,
    backend: &mut Backend,
) -> Result<bool> {
    let first_len = plan.sampling.fields().logprobs.unwrap_or(0) as usize;
    let mut short = cut_short(offers, selection, first_len);
    let (Some(wide), false) = (&plan.wide_sampling, short.is_empty()) else {
        return Ok(false);
    };
    backend.call(|sampler| {
        for offer in &short {
            sampler.set_params(offer.slot, wide)?;
        }
        let pairs: Vec<_> = short
            .iter()
            .map(|offer| Pair::new(offer.row, offer.slot))
            .collect();
        for (offer, draw) in short.iter_mut().zip(sampler.sample(logits, &pairs)?.iter()) {
            offer.tokens = draw?.top().collect();
        }
        for offer in &short {
            sampler.roll_back(offer.slot, 1)?;
            sampler.set_params(offer.slot, &plan.sampling)?;
        }
        Ok(true)
    })
}

/// A draw reports at most `MAX_LOGPROBS` tokens, and stop ids can crowd out those that would let a
/// beam go on. This finds them in the whole distribution. Returns whether any offer needed that.
fn look_past_stop_ids(
    offers: &mut [Offer],
    selection: &Selection<Completion>,
    width: usize,
    plan: &Plan,
    logits: Logits,
    backend: &mut Backend,
) -> Result<bool> {
    let goes_on = |token: &TokenLogprob| !plan.is_last(token.id);
    let mut crowded = cut_short(offers, selection, MAX_LOGPROBS);
    crowded.retain(|offer| offer.tokens.iter().copied().filter(goes_on).count() < width);
    if !crowded.is_empty() && plan.is_processed() {
        let problem =
            format!("fill the {MAX_LOGPROBS} candidates that a beam with a processor has");
        return Err(Error::param("stop_token_ids", problem));
    }
    plan.budget
        .check_rows(crowded.len() * ROWS_PER_FULL_RANKING)?;
    for offer in &mut crowded {
        let pair = Pair::new(offer.row, offer.slot);
        let all = backend.call(|sampler| sampler.distribution(logits, pair))?;
        let further = all.into_iter().skip(MAX_LOGPROBS).filter(goes_on);
        offer.tokens.extend(further.take(2 * width));
    }
    Ok(!crowded.is_empty())
}

fn reported_logprobs(
    token: u32,
    offer: &Offer,
    plan: &Plan,
    logits: Logits,
    backend: &mut Backend,
) -> Result<Option<TokenLogprobs>> {
    let Some(top) = plan.params.logprobs.map(|top| top as usize) else {
        return Ok(None);
    };
    if plan.params.logprobs_mode == LogprobsMode::Raw {
        return Ok(Some(
            backend.score(logits, offer.row, &[token], top)?.remove(0)?,
        ));
    }
    let token = offer.tokens.iter().find(|offered| offered.id == token);
    Ok(Some(TokenLogprobs::new(
        *token.expect("a candidate comes from its beam's offer"),
        offer.tokens.iter().take(top).copied().collect(),
    )))
}

/// Gives each new beam a branch. A parent's branch goes to its best child, and the other children
/// get copies of it.
pub(super) fn regroup(request: &mut Request, resources: &mut Resources) -> Result<()> {
    let Outputs::Beams(search) = &request.outputs else {
        return Ok(());
    };
    let (beams, branches) = (search.beams(), &mut request.branches);
    let mut children = vec![Vec::new(); branches.len()];
    for (index, beam) in beams.iter().enumerate() {
        children[beam.parent].push(index);
    }
    // Freeing comes first, so that a search never takes more slots than its width.
    let childless = branches.extract_if(.., |branch| children[branch.index].is_empty());
    childless.for_each(|branch| resources.release(branch));
    for parent in 0..branches.len() {
        let children = &children[branches[parent].index];
        branches[parent].index = children[0];
        for &index in &children[1..] {
            let slot =
                (resources.backend).call(|sampler| sampler.fork(branches[parent].slot, 0))?;
            let mut copy = Branch::new(index, slot, resources.new_sequence());
            let inherited = copy.inherit(&branches[parent], resources);
            // Even after an error it must be in the list, to be released.
            branches.push(copy);
            inherited?;
        }
    }
    branches.sort_by_key(|branch| branch.index);
    for (branch, beam) in branches.iter().zip(beams) {
        let transcript = &beam.state.transcript;
        let token = transcript.tokens_since(transcript.len() - 1)[0];
        (resources.backend).call(|sampler| sampler.push(branch.slot, token))?;
    }
    Ok(())
}
