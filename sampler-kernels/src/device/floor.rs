//! Finding a floor: a cut that keeps the first `k` tokens, and not many more.
//!
//! A group's maximum is one of its tokens, so a cut that keeps `k` maxima keeps at least `k` tokens.

use core::cell::RefCell;

use super::block::{Block, THREADS, strided};
use super::each::each;
use super::histogram::Histogram;
use super::intrinsics::{float, thread, warp};
use super::maxima;
use super::view::View;
use crate::GROUP;
use crate::edit::BANNED;
use crate::math::fma;
use crate::plan::bisect;
use crate::rank::{Key, Span};

/// Up to this `k`, the threads' bests are evidence enough.
pub const FEW: u32 = THREADS / 2;

/// [`Row::floor`](crate::plan::Row::floor). It overwrites the list.
#[inline(always)]
pub fn floor(block: &mut Block, view: &View, k: u32) -> Key {
    if k <= FEW
        && let Some(floor) = among_bests(block, view, k)
    {
        return floor;
    }
    // Likely tokens share groups, so in real rows `9 / 16 * k` groups usually hold `k` of them.
    // Counting the tokens shows whether they do, and gives a far tighter floor than the maxima can.
    let mut groups = if k <= FEW { k } else { k - k / 16 * 7 };
    loop {
        let (least, is_floor) = among_maxima(block, view, groups);
        let sure = if is_floor & (groups == k) {
            least
        } else {
            Key::FINITE
        };
        if k > FEW
            && Histogram::can_divide(least.logit(), view.max)
            && let Some(logit) =
                Histogram::fill(block, view, least.logit(), view.max).floor(block, k)
        {
            return Key::last_at(logit).max(sure);
        }
        if !is_floor | (groups == k) {
            return sure;
        }
        groups = k;
    }
}

/// A floor for `k` up to [`FEW`], unless ties or outliers leave it loose. Every warp bisects the
/// threads' bests for itself, which needs no barrier.
///
/// If fewer than `k` threads have a token at all, it is [`Key::FINITE`].
#[inline(always)]
pub fn among_bests(block: &Block, view: &View, k: u32) -> Option<Key> {
    const ROUNDS: u32 = 6;
    /// A floor that this many more than `k` bests reach would list too many tokens.
    const LOOSE: u32 = 100;
    let bests = maxima::bests(block, view);
    // Adding 0 times itself turns -inf into NaN, which a maximum passes over.
    let negated = each!(|i in 8| fma(bests[i], 0.0, -bests[i]));
    let least = -warp::max(maxima::largest(negated).max(-view.max));

    let count = #[inline(always)]
    |trial: f32| {
        let [a, b, c, d, e, f, g, h] = each!(|i in 8| float::sign_if_below(bests[i], trial) >> 31);
        THREADS - warp::sum((a + b + c + d) + (e + f + g + h))
    };
    // Until a trial succeeds, the floor is the least logit there can be.
    let (mut low, mut high, mut floor, mut kept, mut round) = (least, view.max, f32::MIN, 0, 0);
    loop {
        thread::do_not_unroll();
        // The bests crowd towards the low end. The last resort is to try that end itself.
        let is_last = round == ROUNDS;
        let trial = if is_last {
            low
        } else {
            fma(low, 0.625, high * 0.375).max(low)
        };
        let count = count(trial);
        if count >= k {
            (low, floor, kept) = (trial, trial, count);
        } else {
            high = trial;
        }
        round += 1;
        let is_close = (k..=k + k / 4 + 1).contains(&count);
        let has_floor_in_the_end = (round == ROUNDS) & (kept != 0);
        if is_close | has_floor_in_the_end | is_last {
            break;
        }
    }
    (kept <= k + LOOSE).then_some(Key::last_at(floor))
}

/// A cut that keeps little more than `k` group maxima, and true. If fewer groups have a token, the
/// cut that keeps all their maxima, and false.
#[inline(always)]
fn among_maxima(block: &mut Block, view: &View, k: u32) -> (Key, bool) {
    let (mut least, mut finite) = (view.max, 0);
    strided!(block, quad < view.groups / 4, {
        let maxima = view.quad_maxima(quad);
        each!(|i in 4| if maxima[i] > BANNED {
            (least, finite) = (least.min(maxima[i]), finite + 1);
        });
    });
    let least = Key::last_at(-block.max(-least));
    if block.sum(finite) < k {
        return (least, false);
    }
    let block = RefCell::new(block);
    let count = #[inline(always)]
    |cut: Key| {
        let (block, mut count) = (&mut **block.borrow_mut(), 0);
        strided!(block, quad < view.groups / 4, {
            let maxima = view.quad_maxima(quad);
            let last_id = |i: usize| (4 * quad + i as u32) * GROUP + GROUP - 1;
            each!(|i in 4| count += u32::from(maxima[i] >= cut.least_logit(last_id(i))));
        });
        block.sum(count)
    };
    let span = Span::kept_by(least, view.max);
    (
        bisect(
            span,
            k,
            #[inline(always)]
            |logit| count(Key::last_at(logit)),
            count,
        ),
        true,
    )
}
