//! Top-p without top-k: racing first and testing the winner is cheaper than finding the cut.

use super::draw::race_lazily;
use super::{Row, Sweep};
use crate::mass::{Weigher, fraction_of};
use crate::race::Race;
use crate::rank::Key;

/// Winners that top-p may turn down before its cut is found instead. Each has odds of at most
/// `1 - p`, and a test costs about a third of a selection.
const MAX_REJECTIONS: u32 = 3;

/// The winner among the runners that top-p keeps, unless too many others win first.
#[inline(always)]
pub(super) fn draw<R: Row>(row: &mut R, mut race: Race, top_p: f32) -> Option<Key> {
    let mut rejections = 0;
    while rejections < MAX_REJECTIONS {
        let winner = race_lazily(row, &race).key;
        if keeps(row, winner, race.weigher, top_p) {
            return Some(winner);
        }
        (race.cut, rejections) = (winner.ahead(), rejections + 1);
    }
    None
}

#[inline(always)]
fn keeps<R: Row>(row: &mut R, token: Key, weigher: Weigher, top_p: f32) -> bool {
    if let Some(answer) = keeps_clearly(row, token, weigher, top_p) {
        return answer;
    }
    let ahead = row.mass(token.ahead(), weigher);
    ahead == 0 || ahead < fraction_of(row.mass(Key::FINITE, weigher), top_p)
}

/// The answer, where rough sums prove it. The second sweep is needed only near the cut.
#[inline(always)]
fn keeps_clearly<R: Row>(row: &mut R, token: Key, weigher: Weigher, top_p: f32) -> Option<bool> {
    /// A bound on all rounding of masses to integers, as a part of the row's total.
    const SLACK: f32 = 1e-5;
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
