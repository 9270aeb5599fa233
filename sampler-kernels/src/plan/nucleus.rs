//! Top-p without top-k: racing first and testing the winner is cheaper than finding the cut.

use super::draw::race_lazily;
use super::{Row, Sweep};
use crate::mass::{Weigher, fraction_of, mass_of_weight};
use crate::race::Race;
use crate::rank::Key;

/// Winners that top-p may turn down before its cut is found instead. Each has odds of at most
/// `1 - p`, and a test costs about a third of a selection.
const MAX_REJECTIONS: u32 = 3;

/// A bound on all rounding of masses to integers, as a part of the row's total.
const SLACK: f32 = 1e-5;

/// The winner among the runners that top-p keeps, unless too many others win first.
#[inline(always)]
pub(super) fn draw<R: Row>(row: &mut R, mut race: Race, top_p: f32) -> Option<Key> {
    let (mut rejections, mut of_maxima) = (0, 0.0f32);
    while rejections < MAX_REJECTIONS {
        let prospects = row.prospects(&race);
        of_maxima = of_maxima.max(prospects.weight);
        let winner = race_lazily(row, &race, prospects).key;
        if keeps(row, winner, race.weigher, top_p, of_maxima) {
            return Some(winner);
        }
        (race.cut, rejections) = (winner.ahead(), rejections + 1);
    }
    None
}

/// `of_maxima` is the rough weight of some groups' maxima. It bounds the total from below, which
/// usually saves finding that.
#[inline(always)]
fn keeps<R: Row>(row: &mut R, token: Key, weigher: Weigher, top_p: f32, of_maxima: f32) -> bool {
    if let Some(answer) = keeps_clearly(row, token, weigher, top_p) {
        return answer;
    }
    let ahead = row.mass(token.ahead(), weigher);
    ahead <= mass_of_weight((top_p - SLACK) * of_maxima / Weigher::ROUGH_ERROR)
        || ahead < fraction_of(row.mass(Key::FINITE, weigher), top_p)
}

/// The answer, where rough sums prove it. The second sweep is needed only near the cut.
#[inline(always)]
fn keeps_clearly<R: Row>(row: &mut R, token: Key, weigher: Weigher, top_p: f32) -> Option<bool> {
    let (mut ahead, mut behind, mut sweep) = (0.0, 0.0, Sweep::Reaching);
    loop {
        let sums = row.rough_mass(token.ahead(), weigher, sweep)?;
        ahead += sums.ahead;
        behind += sums.behind;
        let is_whole = sweep == Sweep::Rest;
        let least_behind = if is_whole {
            behind
        } else {
            behind + sums.unread
        };
        if ahead < (top_p - SLACK) * (ahead + least_behind / Weigher::ROUGH_ERROR) {
            return Some(true);
        }
        if is_whole {
            let most = ahead + behind * Weigher::ROUGH_ERROR;
            return (ahead > (top_p + SLACK) * most).then_some(false);
        }
        sweep = Sweep::Rest;
    }
}
