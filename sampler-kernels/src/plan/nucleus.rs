//! Top-p without top-k.
//!
//! Naively: find the cut, and race the tokens that it keeps. But a token is kept exactly if the mass
//! ahead of it is less than `p` of the total, and that is cheaper to test than the cut is to find.
//! So all tokens race, and the winner is tested. If it fails, so do all behind it, and those ahead
//! race again. The noise stays the same, so the first winner that passes is the naive one.

use super::draw::race_lazily;
use super::{Row, Sweep};
use crate::mass::{Weigher, fraction_of, mass_of_weight};
use crate::race::Race;
use crate::rank::Key;

/// Winners that top-p may turn down before its cut is found instead. Each has odds of at most `1 - p`.
const MAX_REJECTIONS: u32 = 3;

/// A bound on all rounding of masses to integers, as a fraction of the row's total.
const SLACK: f32 = 1e-5;

/// The winner among the runners that top-p keeps, unless too many others win first.
#[inline(always)]
pub(super) fn draw<R: Row>(row: &mut R, mut race: Race, top_p: f32) -> Option<Key> {
    let mut test = Test {
        weigher: race.weigher,
        top_p,
        of_maxima: 0.0,
        rough_total: None,
    };
    let mut rejections = 0;
    while rejections < MAX_REJECTIONS {
        let prospects = row.prospects(&race);
        test.of_maxima = test.of_maxima.max(prospects.weight);
        let winner = race_lazily(row, &race, prospects).key;
        if test.keeps(row, winner) {
            return Some(winner);
        }
        if test.keeps_only_first() {
            return Some(row.first());
        }
        (race.cut, rejections) = (winner.ahead(), rejections + 1);
    }
    None
}

/// Top-p's test of a token, and what is known so far of the row's total weight.
struct Test {
    weigher: Weigher,
    top_p: f32,
    /// The rough weight of some groups' maxima, which bounds the total from below.
    of_maxima: f32,
    /// The rough weight of all tokens, once a test has had to read them.
    rough_total: Option<f32>,
}

impl Test {
    #[inline(always)]
    fn keeps<R: Row>(&mut self, row: &mut R, token: Key) -> bool {
        if let Some(answer) = self.keeps_clearly(row, token) {
            return answer;
        }
        let ahead = row.mass(token.ahead(), self.weigher);
        ahead <= mass_of_weight((self.top_p - SLACK) * self.of_maxima / Weigher::ROUGH_ERROR)
            || ahead < fraction_of(row.mass(Key::FINITE, self.weigher), self.top_p)
    }

    /// The answer, where rough sums prove it. Most tokens need only the groups that reach them.
    #[inline(always)]
    fn keeps_clearly<R: Row>(&mut self, row: &mut R, token: Key) -> Option<bool> {
        const ERROR: f32 = Weigher::ROUGH_ERROR;
        let (surely_within, surely_past) = (self.top_p - SLACK, self.top_p + SLACK);
        let near = row.rough_mass(token.ahead(), self.weigher, Sweep::Reaching)?;
        let ahead = near.ahead;
        let is_within = |behind: f32| ahead < surely_within * (ahead + behind / ERROR);
        // Every token has some rough weight, so only the first has none ahead of it.
        if ahead == 0.0 || is_within(near.behind + near.unread) {
            return Some(true);
        }
        match self.rough_total {
            Some(total) if ahead * ERROR < surely_within * total => return Some(true),
            Some(total) if ahead > surely_past * total * ERROR => return Some(false),
            _ => {}
        }

        let rest = row.rough_mass(token.ahead(), self.weigher, Sweep::Rest)?;
        let behind = near.behind + rest.behind;
        self.rough_total = Some(ahead + behind);
        if is_within(behind) {
            return Some(true);
        }
        (ahead > surely_past * (ahead + behind * ERROR)).then_some(false)
    }

    /// Whether the first token, whose weight is 1, is known to make up `p` of the total by itself.
    #[inline(always)]
    fn keeps_only_first(&self) -> bool {
        self.rough_total
            .is_some_and(|total| self.top_p * total * Weigher::ROUGH_ERROR <= 1.0)
    }
}
