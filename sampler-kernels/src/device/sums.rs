//! How many tokens a cut keeps, and their mass.
//!
//! For the whole row, `scan` has usually added up each group already. Otherwise a sweep opens the
//! groups that reach the cut.

use super::block::{THREADS, strided};
use super::each::each;
use super::intrinsics::global;
use super::row::BlockRow;
use super::view::Reach;
use crate::launch::SCAN_WARP_GROUPS;
use crate::mass::{Mass, Weigher, mass};
use crate::rank::Key;

/// [`Row::count`](crate::plan::Row).
#[inline(always)]
pub fn count(row: &mut BlockRow, cut: Key) -> u32 {
    let mut count = 0;
    if (cut == Key::FINITE) & row.has_scanned_counts() {
        strided!(row.block, index < row.view.groups / SCAN_WARP_GROUPS, {
            // SAFETY: `scan` wrote that many counts.
            count += unsafe { *row.pair.counts().add(index as usize) };
        });
        strided!(row.block, place < row.view.entries, {
            count += u32::from(row.view.entry_key(place) >= cut);
        });
    } else {
        count = row.view.sweep(
            &mut row.block,
            Reach::Wide,
            0,
            #[inline(always)]
            |group, max| max >= cut.least_logit_in(group),
            #[inline(always)]
            |count, part| *count += part.kept_by(cut).count_ones(),
            #[inline(always)]
            |count, key| *count += u32::from(key >= cut),
        );
    }
    row.block.sum(count)
}

/// [`Row::mass`](crate::plan::Row).
#[inline(always)]
pub fn mass_of(row: &mut BlockRow, cut: Key, weigher: Weigher) -> Mass {
    let (view, scanned, mut total) = (row.view, row.scanned(), 0);
    let shares = row.scanned_shares(weigher).filter(|_| cut == Key::FINITE);
    // The sums from `scan` hold for each group whose maximum no entry has raised.
    let is_summed = #[inline(always)]
    |group: u32, max: f32| {
        // SAFETY: `scan` wrote a maximum for every group.
        view.entries == 0 || max == unsafe { *scanned.add(group as usize) }
    };
    if let Some(shares) = shares {
        // SAFETY: `scan` wrote a sum for every group, in an aligned array.
        let load = |quad: u32| unsafe {
            global::load_quad(shares.add(quad.min(view.groups / 4 - 1) as usize))
        };
        let mut next = load(row.block.thread);
        strided!(row.block, quad < view.groups / 4, {
            let mut shares = next;
            next = load(quad + THREADS);
            let maxima = view.quad_maxima(quad);
            if view.entries != 0 {
                each!(|i in 4| shares[i] *= u32::from(is_summed(4 * quad + i as u32, maxima[i])));
            }
            each!(|i in 4| total += mass(shares[i], weigher.group_weight(maxima[i], view.max)));
        });
    }
    if shares.is_none() | (view.entries != 0) {
        total = view.sweep(
            &mut row.block,
            Reach::Wide,
            total,
            #[inline(always)]
            |group, max| {
                max >= cut.least_logit_in(group) && !(shares.is_some() && is_summed(group, max))
            },
            #[inline(always)]
            |total, part| *total += view.part_mass(part, part.kept_by(cut), weigher),
            #[inline(always)]
            |total, key| {
                *total += if key >= cut {
                    view.token_mass(key, weigher)
                } else {
                    0
                }
            },
        );
    }
    row.block.sum_mass(total)
}
