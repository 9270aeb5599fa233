//! Typical-p.
//!
//! Naively: sort the tokens by their distance from the [`Centre`], keep each that has less than `p` of
//! the mass nearer than itself, and at least `min_keep`. Tokens that tie in distance stay together,
//! so the kept ones lie between two logits. Here histograms find the distance, and nothing is sorted.

use super::field::Field;
use super::{Measure, Row};
use crate::mass::{Mass, fraction_of};
use crate::math::do_not_unroll;
use crate::rank::{Key, Span};
use crate::slot::Filters;
use crate::spread::{Centre, Depths};

/// The keys that typical-p keeps of a field with these sums. It overwrites the list.
#[inline(always)]
pub(super) fn band<R: Row>(row: &mut R, field: Field, sums: &Depths, filters: &Filters) -> Span {
    let centre = Centre::new(field.weigher, row.max(), sums);
    let (mut measure, mut goal) = (
        Measure::Mass(field.weigher),
        fraction_of(sums.mass, filters.typical_p),
    );
    let mut radius = 0f32;
    loop {
        radius = radius.max(reach(row, field.cut, &centre, measure, goal));
        if (filters.min_keep == 1) | matches!(measure, Measure::Count) {
            return logits_within(&centre, radius);
        }
        (measure, goal) = (Measure::Count, filters.min_keep.into());
    }
}

/// A distance within which the sum reaches `goal`, and that admits no token more than the least such.
#[inline(always)]
fn reach<R: Row>(row: &mut R, cut: Key, centre: &Centre, measure: Measure, goal: Mass) -> f32 {
    /// Tokens grow many more with depth, so the search starts near the centre and widens slowly.
    const STEP: f32 = 3.0;
    /// No token this far away has any mass.
    const FARTHEST: f32 = 96.0;
    let (mut depth, mut ahead, mut is_narrowed) = (0f32, 0, false);
    let mut span = Span {
        low: Centre::key_at(0.0),
        high: Centre::key_at(0.0),
    };
    loop {
        if !is_narrowed {
            depth = (depth + STEP).max(1.5 * depth);
            span.low = Centre::key_at(if depth < FARTHEST {
                -centre.weigher.gap_at_depth(depth.into())
            } else {
                f32::INFINITY
            });
        }
        match row.cross_around(cut, centre, span, measure, goal - ahead) {
            Some(crossing) => {
                (span, is_narrowed) = (span.bin(crossing.bin), true);
                ahead += crossing.ahead;
                if (crossing.count == 1) | (span.low == span.high) {
                    return Centre::distance_of(span.low);
                }
            }
            None if depth >= FARTHEST => return f32::INFINITY,
            None => {}
        }
    }
}

/// The keys of the logits that lie at most `radius` from the centre, of which there must be one.
#[inline(always)]
fn logits_within(centre: &Centre, radius: f32) -> Span {
    // Offsets are rounded, so the two ends are found bit by bit and not by a formula.
    let is_short = |trial: Key, if_finite: bool| {
        (trial < Key::FINITE) | if_finite & (trial <= Key::last_at(f32::MAX))
    };
    let (mut below, mut high, mut bit) = (Key(0), Key(0), 1 << 63);
    while bit >= 1 << 32 {
        do_not_unroll();
        let (trial_below, trial_high) = (Key(below.0 | bit), Key(high.0 | bit));
        if is_short(trial_below, centre.offset(trial_below.logit()) < -radius) {
            below = trial_below;
        }
        if is_short(trial_high, centre.offset(trial_high.logit()) <= radius) {
            high = trial_high;
        }
        bit >>= 1;
    }
    Span {
        low: Key(below.0 + (1 << 32)),
        high: Key::new(high.logit(), 0),
    }
}
