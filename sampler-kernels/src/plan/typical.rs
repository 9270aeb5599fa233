//! Typical-p.
//!
//! Naively: sort the tokens by their distance from the [`Centre`], keep each that has less than `p` of
//! the mass nearer than itself, and at least `min_keep`. Tokens that tie in distance stay together,
//! so the kept ones lie between two logits. Here sums and histograms find the distance, and nothing is sorted.

use super::field::Field;
use super::{Measure, Row};
use crate::mass::{Mass, TOP_MASS, fraction_of, to_f64};
use crate::math::{do_not_unroll, uniform};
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
    let Some((mut span, mut ahead)) = bracket(row, cut, centre, measure, goal) else {
        return f32::INFINITY;
    };
    loop {
        let crossing = row.cross_around(cut, centre, span, measure, goal - ahead);
        (span, ahead) = (span.bin(crossing.bin), ahead + crossing.ahead);
        if uniform((crossing.count <= 1) | (span.low == span.high)) {
            return Centre::distance_of(span.low);
        }
    }
}

/// A span of [`Centre::key`]s in which the sum reaches `goal`, and the sum ahead of it, unless the whole
/// field falls short. A histogram costs far more for each token than a sum does, so sums narrow it first.
#[inline(always)]
fn bracket<R: Row>(
    row: &mut R,
    cut: Key,
    centre: &Centre,
    measure: Measure,
    goal: Mass,
) -> Option<(Span, Mass)> {
    /// Tokens grow many more with depth, so the search starts near the centre and widens slowly.
    const STEP: f32 = 4.0;
    /// No token this far away has any mass.
    const FARTHEST: f32 = 96.0;
    /// Halving ends at this width, since it cannot part tokens that tie.
    const NARROWEST: f32 = 0.5;
    const FEW_TOKENS: f32 = 8192.0;

    // These distances are depths. The sum within `near` falls short, and that within `far` does not.
    let (mut near, mut far, mut ahead, mut reached) = (0f32, None, 0, 0);
    let mut span = Span {
        low: Key(0),
        high: Centre::key_at(0.0),
    };
    loop {
        let depth = far.map_or((near + STEP).max(1.5 * near), |far| 0.5 * (near + far));
        let radius = match depth < FARTHEST {
            true => -centre.weigher.gap_at_depth(depth.into()),
            false => f32::INFINITY,
        };
        let sum = sum_within(row, cut, logits_within(centre, radius), measure);
        if sum >= goal {
            (far, reached, span.low) = (Some(depth), sum, Centre::key_at(radius));
        } else if depth >= FARTHEST {
            return None;
        } else {
            (near, ahead, span.high) = (depth, sum, Centre::key_at(radius.next_up()));
        }
        let is_narrow = far.is_some_and(|far| {
            let lightest = match measure {
                Measure::Count => 1.0,
                Measure::Mass(_) => TOP_MASS as f32 * centre.weight_below(far),
            };
            let is_few = to_f64(reached - ahead) as f32 <= FEW_TOKENS * lightest;
            is_few | (far - near <= NARROWEST) | (far >= FARTHEST)
        });
        if uniform(is_narrow) {
            return Some((span, ahead));
        }
    }
}

/// The sum over the tokens that lie in `band` and within `cut`.
#[inline(always)]
fn sum_within<R: Row>(row: &mut R, cut: Key, band: Span, measure: Measure) -> Mass {
    // It is the sum down to the band's end, less that ahead of it. One call serves both.
    let (mut end, mut whole) = (band.low, None);
    loop {
        let sum = match measure {
            Measure::Count => row.count(end.max(cut)).into(),
            Measure::Mass(weigher) => row.mass(end.max(cut), weigher),
        };
        if uniform(whole.is_some() | (band.high.logit() >= row.max())) {
            return whole.map_or(sum, |whole| whole - sum);
        }
        (end, whole) = (band.high.ahead(), Some(sum));
    }
}

/// The keys of the logits that lie at most `radius` from the centre. If none does, `low` is just ahead
/// of `high`.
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
