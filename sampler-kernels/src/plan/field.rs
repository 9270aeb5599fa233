//! The tokens that are still in the running, and the ways to narrow them.
//!
//! They are always a *band* of the ranking: all tokens between two keys. The row forgets those ahead
//! of the band, so to its passes the band is a prefix, and one cut. Only a short prefix is ever sorted.

use super::Row;
use super::select::{MAX_SHORTLIST, select_by_count, select_by_mass, shortlist};
use crate::mass::{Mass, Weigher, fraction_of, ln_total};
use crate::noise::Noise;
use crate::outcome::Kept;
use crate::race::Race;
use crate::rank::Key;

/// The tokens that may be drawn, and their temperature.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub cut: Key,
    /// How many there are, if the row's list holds exactly them, in order. Otherwise 0.
    pub listed: u32,
    pub weigher: Weigher,
}

/// The cut that keeps `x >= max + gap`, compared in f64.
#[inline(always)]
pub fn cut_at_gap(max: f32, gap: f64) -> Key {
    let threshold = (f64::from(max) + gap).max(f64::from(f32::MIN));
    let nearest = threshold as f32;
    if f64::from(nearest) < threshold {
        Key::new(nearest, 0).ahead()
    } else {
        Key::last_at(nearest)
    }
}

impl Field {
    /// Every token that is not banned, at temperature 1.
    pub const ALL: Self = Self {
        cut: Key::FINITE,
        listed: 0,
        weigher: Weigher::UNIT,
    };

    /// This field up to a cut that is at least its own, where the list may have been overwritten.
    #[inline(always)]
    pub fn unlisted(self, cut: Key) -> Self {
        Self {
            cut,
            listed: 0,
            ..self
        }
    }

    #[inline(always)]
    fn first_listed<R: Row>(self, row: &R, listed: u32) -> Self {
        // No filter drops all tokens. Saying so lets a compiler drop the code for an unlisted field.
        let listed = listed.max(1);
        Self {
            cut: row.listed(listed - 1),
            listed,
            ..self
        }
    }

    /// The first `k` tokens.
    #[inline(always)]
    pub fn first<R: Row>(self, row: &mut R, k: u32) -> Self {
        if self.listed != 0 {
            self.first_listed(row, k.min(self.listed))
        } else if k == 1 {
            self.unlisted(row.first())
        } else if k <= MAX_SHORTLIST {
            self.shortlisted(row, k)
        } else {
            self.unlisted(select_by_count(row, k).max(self.cut))
        }
    }

    /// The same, for a `k` of at most [`MAX_SHORTLIST`]. The result is listed.
    #[inline(always)]
    pub fn shortlisted<R: Row>(self, row: &mut R, k: u32) -> Self {
        let listed = shortlist(row, k, self.cut);
        self.first_listed(row, listed)
    }

    /// The tokens within `cut`, which keeps the first.
    #[inline(always)]
    pub fn within<R: Row>(self, row: &R, cut: Key) -> Self {
        if self.cut >= cut {
            self
        } else if self.listed != 0 {
            self.first_listed(row, row.listed_within(self.listed, cut))
        } else {
            self.unlisted(cut)
        }
    }

    /// The tokens within `bound` that have less than `top_p` of this field's mass ahead of them.
    #[inline(always)]
    pub fn top_p<R: Row>(self, row: &mut R, top_p: f32, bound: Key) -> Self {
        let (bounded, weigher) = (self.within(row, bound), self.weigher);
        if self.listed != 0 {
            let goal = fraction_of(row.list_mass(self.listed, weigher), top_p);
            let listed = row.list_within(bounded.listed, weigher, goal);
            return self.first_listed(row, listed);
        }
        if self.cut == Key::FINITE
            && let Some(cut) = row.top_p_cut(weigher, top_p)
        {
            return self.unlisted(cut.max(bounded.cut));
        }
        let (mass, floor) = row.mass_and_floor(self.cut, weigher, top_p);
        let goal = fraction_of(mass, top_p);
        self.unlisted(select_by_mass(row, bounded.cut, floor, weigher, goal))
    }

    /// The tokens from `ceiling` on, of which there must be one.
    #[inline(always)]
    pub fn behind<R: Row>(self, row: &mut R, ceiling: Key) -> Self {
        row.drop_ahead(ceiling.min(row.ceiling()));
        self.unlisted(self.cut)
    }

    #[inline(always)]
    pub fn count<R: Row>(&self, row: &mut R) -> u32 {
        if self.listed != 0 {
            self.listed
        } else {
            row.count(self.cut)
        }
    }

    #[inline(always)]
    pub fn mass<R: Row>(&self, row: &mut R) -> Mass {
        if self.listed != 0 {
            row.list_mass(self.listed, self.weigher)
        } else {
            row.mass(self.cut, self.weigher)
        }
    }

    /// The last token.
    #[inline(always)]
    pub fn last<R: Row>(&self, row: &mut R) -> Key {
        if self.listed != 0 {
            row.listed(self.listed - 1)
        } else {
            row.last(self.cut)
        }
    }

    /// The race among these tokens.
    #[inline(always)]
    pub fn race<R: Row>(&self, row: &R, noise: Noise) -> Race {
        Race {
            noise,
            weigher: self.weigher,
            max: row.max(),
            cut: self.cut,
            residual: None,
        }
    }

    /// Weighs and counts the field, unless it `is_single`: known to be one token.
    #[inline(always)]
    pub fn describe<R: Row>(&self, row: &mut R, is_single: bool, holds_end: bool) -> Kept {
        let (count, ln_total) = if is_single {
            (1, 0.0)
        } else {
            (self.count(row), ln_total(self.mass(row)))
        };
        Kept {
            ceiling: row.ceiling(),
            cut: self.cut,
            ln_total,
            max: row.max(),
            temperature: self.weigher.temperature(),
            count,
            holds_end: holds_end.into(),
        }
    }
}
