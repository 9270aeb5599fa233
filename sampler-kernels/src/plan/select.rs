//! Finding a place in the ranking by count or by mass, in bounded passes and fixed memory.
//!
//! Naively: sort the row, and walk down it until the sum reaches the goal. Here a *floor* first
//! rules out most of the row. What is above it is added up in bins, the bin in which the sum reaches
//! the goal is divided again until it is short, and only that bin is sorted.

use super::{Measure, Row};
use crate::mass::{Mass, Weigher};
use crate::math::fma;
use crate::rank::{Key, Span};

/// The most tokens that are ever put in order.
pub const MAX_SHORTLIST: u32 = 1024;

/// Room for a shortlist and for the whole bin in which it ends.
pub const LIST_CAPACITY: u32 = 2 * MAX_SHORTLIST;

/// A token this many temperatures below the row's maximum has no mass.
///
/// Its weight is below `e^-48`, or `2^-69`. Mass is a product of two rounded factors, and is 0 unless
/// one is at least `2^-26` and the other at least `2^-41`, which takes a weight of `2^-67`.
const MASSLESS_DEPTH: f32 = 48.0;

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
        // Most logits lie near the low end, so the middle by count is below the middle by value.
        let middle = fma(low, 0.625, high * 0.375).max(low);
        let count = count_at(middle);
        (low, high, kept) = if count >= k {
            (middle, high, count)
        } else {
            (low, middle, kept)
        };
        round += 1;
    }

    // Halving by logit cannot part ties, and is slow where one logit is far from the rest.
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

/// Narrows `span` to a sortable bin in which the sum reaches `goal`, in at most five passes.
/// Returns that bin and the sum ahead of it, unless the whole span falls short.
#[inline(always)]
fn narrow<R: Row>(row: &mut R, span: Span, measure: Measure, goal: Mass) -> Option<(Span, Mass)> {
    let (mut span, mut ahead) = (span, 0);
    loop {
        let crossing = row.cross(span, measure, goal - ahead);
        if crossing.count == 0 {
            return None;
        }
        span = span.bin(crossing.bin);
        ahead += crossing.ahead;
        if crossing.count <= MAX_SHORTLIST {
            return Some((span, ahead));
        }
    }
}

/// Lists the first `k` tokens that `cut` keeps, in order, and returns how many there are.
#[inline(always)]
pub(crate) fn shortlist<R: Row>(row: &mut R, k: u32, cut: Key) -> u32 {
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

/// The cut that keeps the first `k` tokens.
#[inline(always)]
pub(super) fn select_by_count<R: Row>(row: &mut R, k: u32) -> Key {
    let floor = row.floor(k).max(Key::FINITE);
    select(row, floor, Measure::Count, k.into()).unwrap_or(Key::FINITE)
}

/// Tightens `cut` to the last token that has less mass than `goal` ranked ahead of it.
/// `likely_floor` only saves work: if it keeps too little, the search starts again without it.
#[inline(always)]
pub(super) fn select_by_mass<R: Row>(
    row: &mut R,
    cut: Key,
    likely_floor: Key,
    weigher: Weigher,
    goal: Mass,
) -> Key {
    let massless = fma(weigher.temperature(), -MASSLESS_DEPTH, row.max());
    let sure_floor = Key::last_at(massless).max(cut);
    let mut floor = likely_floor.max(sure_floor);
    loop {
        match select(row, floor, Measure::Mass(weigher), goal) {
            Some(last) => return last,
            None if floor == sure_floor => return cut,
            None => floor = sure_floor,
        }
    }
}

/// The last token that has less than `goal` ranked ahead of it, unless `floor` keeps less than that.
#[inline(always)]
fn select<R: Row>(row: &mut R, floor: Key, measure: Measure, goal: Mass) -> Option<Key> {
    let (bin, ahead) = narrow(row, Span::kept_by(floor, row.max()), measure, goal)?;
    // The bin was narrowed until it fitted the list.
    let len = row.gather(bin).unwrap_or(1);
    row.sort(len, len);
    let kept = match measure {
        Measure::Count => (goal - ahead) as u32,
        Measure::Mass(weigher) => row.list_within(len, weigher, goal - ahead),
    };
    Some(row.listed(kept - 1))
}
