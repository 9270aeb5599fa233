//! A token's logprob and rank, and the most likely tokens.

use super::Row;
use super::select::{listed_within, shortlist};
use crate::mass::{Weigher, ln_total};
use crate::outcome::{Kept, Outcome};
use crate::rank::Key;

/// Turns the row to the model's own logits, and describes them.
#[inline(always)]
pub(super) fn describe_raw<R: Row>(row: &mut R) -> Kept {
    let max = row.summarise_raw();
    Kept::unfiltered(max, ln_total(row.mass(Key::FINITE, Weigher::UNIT)))
}

/// Fills in the logprobs of `outcome` under `kept`, and reports up to `top` tokens.
/// `listed` is how many of the first tokens the list already holds in order.
#[inline(always)]
pub(super) fn report<R: Row>(
    row: &mut R,
    kept: &Kept,
    top: u32,
    mut listed: u32,
    outcome: &mut Outcome,
) {
    let token = Key::new(row.logit(outcome.token), outcome.token);
    let top = top.min(kept.count);
    if listed < top {
        listed = shortlist(row, top, kept.cut);
    }
    outcome.top_len = top.min(listed);
    row.report_top(outcome.top_len, kept);

    let ahead = token.ahead().max(Key::FINITE);
    let is_listed = listed != 0 && row.listed(listed - 1) < ahead;
    outcome.rank = 1 + if is_listed {
        listed_within(row, listed, ahead)
    } else {
        row.count(ahead)
    };
    outcome.logprob = kept.logprob(token);
}
