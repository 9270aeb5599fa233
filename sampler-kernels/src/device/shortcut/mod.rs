//! Quick ways to the token of a common request, tried before the general plan.
//!
//! A small batch waits for one block's chain of loads and barriers, and for its code to be fetched.
//! So a shortcut is one short run of code that makes each value once, with warps working side by
//! side. It uses the definition's arithmetic, and gives up if a list overflows or it cannot prove
//! its answer. The general plan then starts afresh, and finds what the shortcut would have.

mod keeps;
mod top_k;
mod winner;

use super::floor::FEW;
use super::row::BlockRow;
use super::top_p::Tally;
use crate::NONE;
use crate::edit::{BANNED, is_valid};
use crate::mass::{TOP_MASS, ln_total};
use crate::noise::Purpose;
use crate::outcome::Kept;
use crate::plan::{self, Choice, Job, MAX_SHORTLIST, Row, cut_at_gap};
use crate::race::Race;
use crate::rank::Key;
use crate::slot::{Feature, Slot};

/// What a shortcut found.
struct Found {
    token: u32,
    /// Present if the request asks for it.
    tally: Option<Tally>,
    /// How many of the row's first tokens are left in the list, in order.
    listed: u32,
}

/// What [`plan::filter_and_draw`] gives for a draw that succeeds, if a shortcut finds it.
///
/// `on_token` is called as soon as the token is known, after a barrier. It may end the kernel.
#[inline(always)]
pub fn choose(row: &mut BlockRow, slot: Slot, job: &Job, on_token: impl Fn(u32)) -> Option<Choice> {
    let settings = &slot.header.settings;
    let (describes, weigher, max) = (job.task.describes(settings), settings.weigher, row.max());
    let is_unknown = settings.has(Feature::NeedsPlan);
    if is_unknown | plan::check(slot, job).is_err() | (max == BANNED) | !is_valid(max) {
        return None;
    }
    let holds_end = row.view.edits.holds_end;
    let race = #[inline(always)]
    || Race {
        noise: slot.noise(Purpose::Draw),
        weigher,
        max,
        cut: if settings.min_p_gap == f64::NEG_INFINITY {
            Key::FINITE
        } else {
            cut_at_gap(max, settings.min_p_gap)
        },
        residual: None,
    };
    let found = if settings.has(Feature::Greedy) {
        let cut = row.first();
        on_token(cut.id());
        // The top token's mass is the unit of a total, so its logarithm is 0.
        let tally = describes.then_some(Tally {
            cut,
            count: 1,
            mass: TOP_MASS,
        });
        Found {
            token: cut.id(),
            tally,
            listed: 0,
        }
    } else if settings.top_k <= FEW {
        top_k::draw(
            row,
            &race(),
            settings.top_k,
            slot.top_p(),
            describes,
            on_token,
        )?
    } else if settings.top_k == NONE {
        winner::draw(row, race(), slot.top_p(), describes, on_token)?
    } else if settings.has(Feature::TopK) && settings.top_k <= MAX_SHORTLIST {
        return Some(plan::draw_from_shortlist(row, slot, job, holds_end));
    } else {
        return None;
    };
    let kept = match found.tally {
        None => Kept::nothing(),
        Some(Tally { cut, count, mass }) => Kept {
            ceiling: Key::ABOVE_ALL,
            cut,
            ln_total: ln_total(mass),
            max,
            temperature: weigher.temperature(),
            count,
            holds_end: holds_end.into(),
        },
    };
    Some(Choice {
        token: found.token,
        is_accepted: found.token == job.given,
        kept,
        listed: found.listed,
    })
}
