//! A token that is forced rather than drawn.
//!
//! A mask of one token would not do: a ban could leave nothing, and Mirostat would learn from it.

use sampler_host::{Logits, LogprobsMode, Pair, SlotId};

use super::backend::Backend;
use super::plan::Plan;
use super::turn::Choice;
use crate::{Result, TokenLogprobs};

/// Records a token in a slot, and reports what a draw from `row` would have with it.
pub(super) fn choose(
    token: u32,
    row: usize,
    slot: SlotId,
    plan: &Plan,
    logits: Logits,
    backend: &mut Backend,
) -> Result<Choice> {
    let fields = plan.sampling.fields();
    let named = &fields.logprob_token_ids;
    let logprobs = match fields.logprobs.map(|top| top as usize) {
        None => None,
        Some(top) if fields.logprobs_mode == LogprobsMode::Raw => {
            let mut scored = backend.score(logits, row, &[token], top)?.remove(0)?;
            if !named.is_empty() {
                scored.named = named_logprobs(named, row, slot, logits, backend)?;
            }
            Some(scored)
        }
        // In the processed distribution a forced token stands alone. Scoring checks the row.
        Some(top) => {
            let mut certain = backend.score(logits, row, &[token], 0)?.remove(0)?.token;
            (certain.logprob, certain.rank) = (0.0, 1);
            let mut scored = TokenLogprobs::new(certain, vec![certain; top.min(1)]);
            let logprob = |id| if id == token { 0.0 } else { f32::NEG_INFINITY };
            scored.named = named.iter().map(|&id| (id, logprob(id))).collect();
            Some(scored)
        }
    };
    backend.call(|sampler| sampler.push(slot, token))?;
    Ok(Choice {
        token,
        logprobs,
        kept: Some(1),
    })
}

/// Scoring takes a pass over the row for each token. A draw that is taken back takes one for all.
fn named_logprobs(
    named: &[u32],
    row: usize,
    slot: SlotId,
    logits: Logits,
    backend: &mut Backend,
) -> Result<Vec<(u32, f32)>> {
    let drawn = backend.call(|sampler| {
        let Ok(draw) = sampler.sample(logits, &[Pair::new(row, slot)])?.get(0) else {
            return Ok(None);
        };
        let named = draw.named_logprobs().collect();
        sampler.roll_back(slot, 1)?;
        Ok(Some(named))
    })?;
    // Where the bans leave nothing to draw, scoring is the only way.
    let score = |&id: &u32| {
        Ok((
            id,
            backend
                .score(logits, row, &[id], 0)?
                .remove(0)?
                .token
                .logprob,
        ))
    };
    drawn.map_or_else(|| named.iter().map(score).collect(), Ok)
}
