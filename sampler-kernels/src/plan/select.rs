//! Finding a place in the ranking by count or by mass, in bounded passes and fixed memory.

use super::{Measure, Row};
use crate::mass::Mass;
use crate::math::fma;
use crate::rank::{Key, Span};

/// The most tokens that are ever put in order.
pub const MAX_SHORTLIST: u32 = 1024;

/// Room for a shortlist and for the whole bin in which it ends.
pub const LIST_CAPACITY: u32 = 2 * MAX_SHORTLIST;

/// Raises `span.low` while it keeps at least `k` of some keys, until little more than `k` is left.
///
/// `count_at` gives how many of them have at least some logit, and `count` how many a cut keeps.
/// Any answer is a valid floor, so the search may stop early.
#[inline(always)]
pub fn bisect(
    span: Span,
    k: u32,
    mut count_at: impl FnMut(f32) -> u32,
    mut count: impl FnMut(Key) -> u32,
) -> Key {
    const ROUNDS_BY_LOGIT: u32 = 7;
    const ROUNDS_BY_KEY: u32 = 20;
    let (close, tolerable) = (k + k / 4 + 1, k + k / 2 + 16);
    let (mut low, mut high, mut kept, mut round) =
        (span.low.logit(), span.high.logit(), u32::MAX, 0);
    while kept > close && round < ROUNDS_BY_LOGIT {
        // Keys crowd towards the low end.
        let middle = fma(low, 0.625, high * 0.375).max(low);
        let count = count_at(middle);
        (low, high, kept) = if count >= k {
            (middle, high, count)
        } else {
            (low, middle, kept)
        };
        round += 1;
    }

    // Ties, or an outlier that spoils the scale, need whole keys.
    let mut low = Key::last_at(low).max(span.low);
    let (mut high, mut round) = (Key::new(high, 0).min(span.high), 0);
    while kept > tolerable && low < high && round < ROUNDS_BY_KEY {
        let middle = low.halfway_to(high);
        let count = count(middle);
        (low, high, kept) = if count >= k {
            (middle, high, count)
        } else {
            (low, Key(middle.0 - 1), kept)
        };
        round += 1;
    }
    low
}

/// Narrows `span` to a sortable part in which the sum reaches `goal`, in at most five passes.
/// Returns that part and the sum ahead of it, unless the whole span falls short.
#[inline(always)]
fn narrow<R: Row>(row: &mut R, span: Span, measure: Measure, goal: Mass) -> Option<(Span, Mass)> {
    let (mut span, mut ahead) = (span, 0);
    loop {
        let crossing = row.cross(span, measure, goal - ahead)?;
        span = span.bin(crossing.bin);
        ahead += crossing.ahead;
        if crossing.count <= MAX_SHORTLIST {
            return Some((span, ahead));
        }
    }
}

/// Lists the first `k` tokens that `cut` keeps, in order, and returns how many there are.
#[inline(always)]
pub(super) fn shortlist<R: Row>(row: &mut R, k: u32, cut: Key) -> u32 {
    let mut span = Span::kept_by(row.floor(k).max(cut), row.max());
    let len = loop {
        if let Some(len) = row.gather(span) {
            break len;
        }
        // More tokens than the list holds is more than `k`, so the sum does reach it.
        if let Some((last_bin, _)) = narrow(row, span, Measure::Count, k.into()) {
            span.low = last_bin.low;
        }
    };
    row.sort(len, k.min(len));
    k.min(len)
}

/// Tightens `cut` to the last token that has less than `goal` ranked ahead of it.
#[inline(always)]
pub(super) fn select<R: Row>(row: &mut R, cut: Key, measure: Measure, goal: Mass) -> Key {
    let floor = match measure {
        Measure::Count => row.floor(goal as u32),
        // The sum crosses at a token with mass, and none has any this far down.
        Measure::Mass(weigher) => Key::last_at(fma(weigher.temperature(), -48.0, row.max())),
    };
    let span = Span::kept_by(floor.max(cut), row.max());
    let Some((bin, ahead)) = narrow(row, span, measure, goal) else {
        return cut;
    };
    let len = row.gather(bin).unwrap_or(1);
    row.sort(len, len);
    let kept = match measure {
        Measure::Count => (goal - ahead) as u32,
        Measure::Mass(weigher) => row.list_within(len, weigher, goal - ahead),
    };
    row.listed(kept - 1)
}

/// How many of the first `len` listed tokens, which are in order, `cut` keeps.
#[inline(always)]
pub(super) fn listed_within<R: Row>(row: &R, len: u32, cut: Key) -> u32 {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = (low + high) / 2;
        if row.listed(middle) >= cut {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low
}
