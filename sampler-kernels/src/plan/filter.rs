//! Top-k, top-p and min-p. Each keeps a prefix of the ranking.

use super::select::{MAX_SHORTLIST, listed_within, select, shortlist};
use super::{Measure, Row};
use crate::NONE;
use crate::mass::{fraction_of, ln_total};
use crate::outcome::Kept;
use crate::rank::Key;
use crate::slot::{Feature, Settings};

/// The tokens that may be drawn.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub cut: Key,
    /// How many there are, if the row's list holds exactly them, in order. Otherwise 0.
    pub listed: u32,
}

/// Applies the filters.
#[inline(always)]
pub(super) fn filter<R: Row>(row: &mut R, settings: &Settings, top_p: f32) -> Field {
    if settings.has(Feature::Greedy) {
        return Field {
            cut: row.first(),
            listed: 0,
        };
    }
    let (top_k, weigher) = (settings.top_k, settings.weigher);
    if top_k <= MAX_SHORTLIST {
        let mut listed = shortlist(row, top_k, Key::FINITE);
        if top_p < 1.0 {
            let limit = fraction_of(row.list_mass(listed, weigher), top_p);
            listed = row.list_within(listed, weigher, limit);
        }
        let min_p_cut = min_p_cut(row.max(), settings);
        if row.listed(listed - 1) < min_p_cut {
            listed = listed_within(row, listed, min_p_cut);
        }
        return Field {
            cut: row.listed(listed - 1),
            listed,
        };
    }

    let mut top_k_cut = Key::FINITE;
    if top_k != NONE {
        top_k_cut = select(row, top_k_cut, Measure::Count, top_k.into());
    }
    let mut cut = top_k_cut.max(min_p_cut(row.max(), settings));
    if top_p < 1.0 {
        let limit = fraction_of(row.mass(top_k_cut, weigher), top_p);
        cut = select(row, cut, Measure::Mass(weigher), limit);
    }
    Field { cut, listed: 0 }
}

/// The cut that keeps `x - max >= T * ln(min_p)`, compared in f64.
#[inline(always)]
pub(super) fn min_p_cut(max: f32, settings: &Settings) -> Key {
    let threshold = (f64::from(max) + settings.min_p_gap).max(f64::from(f32::MIN));
    let nearest = threshold as f32;
    if f64::from(nearest) < threshold {
        Key::new(nearest, 0).ahead()
    } else {
        Key::last_at(nearest)
    }
}

impl Field {
    /// Weighs and counts the field.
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
