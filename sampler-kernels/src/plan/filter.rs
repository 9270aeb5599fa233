//! Top-k, top-p and min-p.
//!
//! Naively: sort the row, and keep the first `k` tokens. Of those, keep each that has less than `p`
//! of their mass ahead of it. Of those, keep each that is at least `min_p` times as likely as the
//! first. Every filter keeps a prefix of the ranking, so the result is one cut, and min-p may go
//! before top-p to shorten its search. Only a short prefix is ever sorted.

use super::Row;
use super::select::{MAX_SHORTLIST, select_by_count, select_by_mass, shortlist};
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
}

/// The cut that keeps `x - max >= T * ln(min_p)`, compared in f64.
#[inline(always)]
pub fn min_p_cut(max: f32, settings: &Settings) -> Key {
    let threshold = (f64::from(max) + settings.min_p_gap).max(f64::from(f32::MIN));
    let nearest = threshold as f32;
    if f64::from(nearest) < threshold {
        Key::new(nearest, 0).ahead()
    } else {
        Key::last_at(nearest)
    }
}

impl Field {
    #[inline(always)]
    fn unlisted(cut: Key) -> Self {
        Self { cut, listed: 0 }
    }

    #[inline(always)]
    fn first_listed<R: Row>(row: &R, listed: u32) -> Self {
        // No filter drops the first token. Saying so lets a compiler drop the code for an unlisted field.
        let listed = listed.max(1);
        let cut = row.listed(listed - 1);
        Self { cut, listed }
    }

    /// What top-k keeps. Greedy keeps one token.
    #[inline(always)]
    pub fn top_k<R: Row>(row: &mut R, settings: &Settings) -> Self {
        match settings.top_k {
            _ if settings.has(Feature::Greedy) => Self::unlisted(row.first()),
            k @ ..=MAX_SHORTLIST => {
                let listed = shortlist(row, k, Key::FINITE);
                Self::first_listed(row, listed)
            }
            NONE => Self::unlisted(Key::FINITE),
            k => Self::unlisted(select_by_count(row, k)),
        }
    }

    /// What min-p keeps of this.
    #[inline(always)]
    pub fn min_p<R: Row>(self, row: &R, settings: &Settings) -> Self {
        let cut = min_p_cut(row.max(), settings);
        if self.cut >= cut {
            self
        } else if self.listed != 0 {
            Self::first_listed(row, row.listed_within(self.listed, cut))
        } else {
            Self::unlisted(cut)
        }
    }

    /// What top-p keeps of this, where `top_p` is a fraction of the mass of `whole`.
    #[inline(always)]
    pub fn top_p<R: Row>(self, row: &mut R, whole: Self, weigher: Weigher, top_p: f32) -> Self {
        if self.listed != 0 {
            let goal = fraction_of(row.list_mass(whole.listed, weigher), top_p);
            let listed = row.list_within(self.listed, weigher, goal);
            return Self::first_listed(row, listed);
        }
        if whole.cut == Key::FINITE
            && let Some(cut) = row.top_p_cut(weigher, top_p)
        {
            return Self::unlisted(cut.max(self.cut));
        }
        let (mass, floor) = row.mass_and_floor(whole.cut, weigher, top_p);
        let goal = fraction_of(mass, top_p);
        Self::unlisted(select_by_mass(row, self.cut, floor, weigher, goal))
    }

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
