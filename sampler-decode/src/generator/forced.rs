//! A token that is forced rather than drawn.
//!
//! A mask of one token would not do: a ban could leave nothing, and Mirostat would learn from it.

use sampler_host::{Logits, LogprobsMode, RowError, SlotId, TokenLogprob};

use super::backend::Backend;
use super::plan::Plan;
use super::turn::Choice;
use crate::{Result, TokenLogprobs};

/// Records a token in a slot, and reports what a draw from `row` would have with it.
pub(super) fn choose(
    token: u32,
    (row, slot): (usize, SlotId),
    plan: &Plan,
    logits: Logits,
    backend: &mut Backend,
) -> Result<Result<Choice, RowError>> {
    let fields = plan.sampling.fields();
    let mut logprobs = None;
    if let Some(top) = fields.logprobs.map(|top| top as usize) {
        let is_raw = fields.logprobs_mode == LogprobsMode::Raw;
        let scores = backend.score(logits, row, &[token], if is_raw { top } else { 0 });
        let mut scored = match scores?.remove(0) {
            Ok(scored) => scored,
            Err(error) => return Ok(Err(error)),
        };
        if !is_raw {
            scored = certain(scored.token, top);
        }
        logprobs = Some(scored);
    }
    backend.call(|sampler| sampler.push(slot, token))?;
    Ok(Ok(Choice {
        token,
        logprobs,
        kept: Some(1),
    }))
}

/// In the processed distribution a forced token stands alone.
fn certain(mut token: TokenLogprob, top: usize) -> TokenLogprobs {
    (token.logprob, token.rank) = (0.0, 1);
    TokenLogprobs::new(token, vec![token; top.min(1)])
}
