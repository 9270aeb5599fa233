//! Top-k, top-p and min-p. Each keeps a prefix of the ranking.

use super::select::{MAX_SHORTLIST, listed_within, select, shortlist};
use super::{Measure, Row, Sweep};
use crate::NONE;
use crate::mass::{Weigher, fraction_of, ln_total};
use crate::outcome::Kept;
use crate::rank::Key;
use crate::slot::{Feature, Settings};

/// The tokens that may be drawn.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub cut: Key,
    /// How many there are, if the row's list holds exactly them, in order. Otherwise 0.
    pub listed: u32,
    /// Top-p, if the cut does not account for it yet.
    pub nucleus: Option<Nucleus>,
}

/// Top-p as a test of single tokens, which is cheaper than finding its cut.
#[derive(Clone, Copy)]
pub(super) struct Nucleus {
    top_p: f32,
    top_k_cut: Key,
}

/// Applies the filters. Unless `must_settle`, top-p may be left as a test.
#[inline(always)]
pub(super) fn filter<R: Row>(
    row: &mut R,
    settings: &Settings,
    top_p: f32,
    must_settle: bool,
) -> Field {
    let (top_k, weigher) = (settings.top_k, settings.weigher);
    let min_p_cut = min_p_cut(row.max(), settings.min_p_gap);
    if settings.has(Feature::Greedy) {
        return Field {
            cut: row.first(),
            listed: 0,
            nucleus: None,
        };
    }
    if top_k <= MAX_SHORTLIST {
        let mut listed = shortlist(row, top_k, Key::FINITE);
        if top_p < 1.0 {
            let limit = fraction_of(row.list_mass(listed, weigher), top_p);
            listed = row.list_within(listed, weigher, limit);
        }
        if row.listed(listed - 1) < min_p_cut {
            listed = listed_within(row, listed, min_p_cut);
        }
        return Field {
            cut: row.listed(listed - 1),
            listed,
            nucleus: None,
        };
    }

    let mut top_k_cut = Key::FINITE;
    if top_k != NONE {
        top_k_cut = select(row, top_k_cut, Measure::Count, top_k.into());
    }
    let mut field = Field {
        cut: top_k_cut.max(min_p_cut),
        listed: 0,
        nucleus: None,
    };
    if top_p < 1.0 && must_settle {
        let limit = fraction_of(row.mass(top_k_cut, weigher), top_p);
        field.cut = select(row, field.cut, Measure::Mass(weigher), limit);
    } else if top_p < 1.0 {
        field.nucleus = Some(Nucleus { top_p, top_k_cut });
    }
    field
}

/// The cut that keeps `x >= max + gap`, compared in f64.
#[inline(always)]
fn min_p_cut(max: f32, gap: f64) -> Key {
    let threshold = (f64::from(max) + gap).max(f64::from(f32::MIN));
    let nearest = threshold as f32;
    if f64::from(nearest) < threshold {
        Key::new(nearest, 0).ahead()
    } else {
        Key::last_at(nearest)
    }
}

impl Field {
    /// Weighs and counts a field that is settled.
    #[inline(always)]
    pub fn describe<R: Row>(&self, row: &mut R, settings: &Settings, holds_end: bool) -> Kept {
        let weigher = settings.weigher;
        let (count, ln_total) = if settings.has(Feature::Greedy) {
            (1, 0.0)
        } else if self.listed != 0 {
            (self.listed, ln_total(row.list_mass(self.listed, weigher)))
        } else {
            (row.count(self.cut), ln_total(row.mass(self.cut, weigher)))
        };
        Kept {
            cut: self.cut,
            ln_total,
            max: row.max(),
            temperature: weigher.temperature(),
            count,
            holds_end: holds_end.into(),
        }
    }
}

impl Nucleus {
    /// Whether top-p keeps a token that top-k keeps.
    #[inline(always)]
    pub fn keeps<R: Row>(&self, row: &mut R, token: Key, weigher: Weigher) -> bool {
        if token.logit() == row.max() && token == row.first() {
            return true;
        }
        if self.top_k_cut == Key::FINITE
            && let Some(answer) = self.keeps_clearly(row, token, weigher)
        {
            return answer;
        }
        // The mass ahead, then the total: a loop keeps one copy of the pass in the kernel.
        let (mut cut, mut ahead) = (token.ahead(), None);
        loop {
            let mass = row.mass(cut, weigher);
            match ahead {
                None => (cut, ahead) = (self.top_k_cut, Some(mass)),
                Some(ahead) => return ahead < fraction_of(mass, self.top_p),
            }
        }
    }

    /// The answer, where rough sums prove it. The second sweep is needed only near the cut.
    #[inline(always)]
    fn keeps_clearly<R: Row>(&self, row: &mut R, token: Key, weigher: Weigher) -> Option<bool> {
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
            if ahead < (self.top_p - SLACK) * (ahead + least_behind / Weigher::ROUGH_ERROR) {
                return Some(true);
            }
            if is_whole {
                let most = ahead + behind * Weigher::ROUGH_ERROR;
                return (ahead > (self.top_p + SLACK) * most).then_some(false);
            }
            sweep = Sweep::Rest;
        }
    }
}
