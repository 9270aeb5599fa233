//! Whether top-p keeps a token.
//!
//! Put simply: weigh the tokens ahead of it, and compare that with `p` times the total. Two cheaper
//! tests come first, and each answers only if its bounds prove the answer.

use core::hint::select_unpredictable;

use crate::GROUP;
use crate::device::block::strided;
use crate::device::each::{each, tree};
use crate::device::intrinsics::global;
use crate::device::row::BlockRow;
use crate::device::view::Reach;
use crate::mass::{Weigher, fraction_of};
use crate::plan::Row;
use crate::rank::Key;

/// Covers, as a fraction of the total, the rounding of masses to integers and of the sums here.
const SLACK: f32 = 2e-4;

/// Whether less than `top_p` of the row's mass ranks ahead of `token`.
#[inline(always)]
pub(super) fn keeps(row: &mut BlockRow, token: Key, weigher: Weigher, top_p: f32) -> bool {
    if let Some(groups) = weigh_groups(row, token, weigher) {
        let (surely_within, surely_past) = (
            (top_p - SLACK) * groups.total,
            (top_p + SLACK) * groups.total,
        );
        // 1. The mass ahead is at least that of the maxima ahead. It is at most that of the groups
        //    that reach the token, less the token's own.
        let own = weigher.unrounded_group_weight(token.logit(), row.max());
        let is_kept = groups.reaching - own < surely_within;
        if is_kept | (groups.maxima_ahead > surely_past) {
            return is_kept;
        }
        // 2. It is that of those groups, less what lies behind within them. That is the smaller
        //    amount, so it can be rough.
        let behind = weigh_behind(row, token, weigher);
        let is_kept = groups.reaching - behind / Weigher::ROUGH_ERROR < surely_within;
        if is_kept | (groups.reaching - behind > surely_past) {
            return is_kept;
        }
    }
    row.mass(token.ahead(), weigher) < fraction_of(row.mass(Key::FINITE, weigher), top_p)
}

/// Sums in the units of [`Weigher::group_weight`]. An entry counts as a group of one.
struct Groups {
    /// The maxima that are above a token's logit.
    maxima_ahead: f32,
    /// The whole groups that *reach* it: whose maximum would not rank behind it at their first id.
    reaching: f32,
    total: f32,
}

/// Adds up the sums from `scan`, if there are any. No group is opened.
#[inline(always)]
fn weigh_groups(row: &mut BlockRow, token: Key, weigher: Weigher) -> Option<Groups> {
    let (view, logit) = (row.view, token.logit());
    let (maxima, shares) = (
        row.scanned().cast::<[f32; 4]>(),
        row.scanned_shares(weigher)?,
    );
    let (mut maxima_ahead, mut reaching, mut total) = (0.0, 0.0, 0.0);
    let mut add = #[inline(always)]
    |group: u32, max: f32, in_maxima: f32| {
        let weight = weigher.unrounded_group_weight(max, view.max);
        maxima_ahead += select_unpredictable(max > logit, weight, 0.0);
        reaching +=
            select_unpredictable(max >= token.least_logit_in(group), weight * in_maxima, 0.0);
        total += weight * in_maxima;
    };
    strided!(row.block, quad < view.groups / 4, {
        // SAFETY: `scan` wrote a maximum and a sum for every group, in aligned arrays.
        let (maxima, shares) = unsafe {
            (
                global::load_quad(maxima.add(quad as usize)),
                global::load_quad(shares.add(quad as usize)),
            )
        };
        each!(|i in 4| add(4 * quad + i as u32, maxima[i], shares[i] as f32 / Weigher::WHOLE_SHARE));
    });
    strided!(row.block, place < view.entries, {
        let key = view.entry_key(place);
        add(key.id() / GROUP, key.logit(), 1.0);
    });
    let (maxima_ahead, (reaching, total)) = row.block.reduce(
        (maxima_ahead, (reaching, total)),
        |a: (f32, (f32, f32)), b| (a.0 + b.0, (a.1.0 + b.1.0, a.1.1 + b.1.1)),
    );
    Some(Groups {
        maxima_ahead,
        reaching,
        total,
    })
}

/// The rough weight, in the same units, of `token` and of those behind it in the groups that reach it.
#[inline(always)]
fn weigh_behind(row: &mut BlockRow, token: Key, weigher: Weigher) -> f32 {
    let (view, scanned) = (row.view, row.scanned());
    let behind = view.sweep(
        &mut row.block,
        Reach::Wide,
        0.0,
        // SAFETY: `scan` wrote a maximum for every group. Entries have not raised these.
        #[inline(always)]
        |group, _| unsafe { *scanned.add(group as usize) } >= token.least_logit_in(group),
        #[inline(always)]
        |behind, part| {
            let ahead = part.kept_by(token.ahead());
            let weights = each!(|i| select_unpredictable(
                ahead & 1 << i != 0,
                0.0,
                weigher.rough_weight(part.logits[i], view.max)
            ));
            *behind += tree(weights, |a, b| a + b);
        },
        #[inline(always)]
        |behind, key| {
            if (key <= token) & (key.logit() >= token.least_logit_in(key.id() / GROUP)) {
                *behind += weigher.rough_weight(key.logit(), view.max);
            }
        },
    );
    row.block.reduce(behind, |a, b| a + b) * weigher.unrounded_group_weight(view.max, view.max)
}
