//! Bringing the group maxima from `scan` into the block.

use super::block::{Block, THREADS, strided};
use super::each::{each, tree};
use super::intrinsics::{atomic, global, thread, warp};
use super::memory::{BESTS, MAXIMA};
use super::view::View;
use crate::GROUP;
use crate::edit::BANNED;
use crate::launch::CACHED_GROUPS;

/// Groups that the block loads at once.
const BATCH: u32 = 16 * THREADS;
const _: () = assert!(CACHED_GROUPS == BATCH);

/// A thread's next 16 maxima, whose loads may still be under way.
///
/// A thread's groups lie far apart, because likely tokens have neighbouring ids. That spreads the
/// best groups over the threads, so the threads' bests give a tight floor.
pub struct Fetch {
    scanned: *const f32,
    groups: u32,
    maxima: [f32; 16],
}

impl Fetch {
    /// # Safety
    ///
    /// `scanned` must be `groups` values in global memory that nothing writes during the launch.
    #[inline(always)]
    pub unsafe fn start(block: &Block, scanned: *const f32, groups: u32) -> Self {
        let mut fetch = Self {
            scanned,
            groups,
            maxima: [BANNED; 16],
        };
        fetch.load_from(block.thread);
        fetch
    }

    #[inline(always)]
    fn load_from(&mut self, first: u32) {
        let (from, left) = (
            self.scanned.wrapping_add(first as usize),
            self.groups.saturating_sub(first),
        );
        // SAFETY: only groups that exist are loaded, and `start` was promised those.
        self.maxima = each!(|i| unsafe {
            f32::from_bits(global::load_or::<_, { i * THREADS as usize }>(
                from,
                left,
                BANNED.to_bits(),
            ))
        });
    }
}

/// Stores the maxima where the view reads them, raised by its entries, and each thread's best.
/// Returns the largest. A barrier comes last.
///
/// # Safety
///
/// A barrier must have ended all use of earlier maxima, and the entries must have their keys.
#[inline(always)]
pub unsafe fn load(block: &Block, mut fetch: Fetch, view: &View) -> f32 {
    let (mut best, mut first) = (BANNED, block.thread);
    loop {
        thread::do_not_unroll();
        let group = |index: usize| first + index as u32 * THREADS;
        // SAFETY: the groups are this thread's, and lie within the shared array or exist.
        each!(|i| unsafe {
            match view.long_maxima {
                None => MAXIMA.set(group(i), fetch.maxima[i]),
                Some(maxima) if group(i) < view.groups => {
                    *maxima.add(group(i) as usize) = fetch.maxima[i]
                }
                Some(_) => {}
            }
        });
        best = best.max(tree(fetch.maxima, f32::max));
        first += BATCH;
        if view.long_maxima.is_none() | (first - block.thread >= view.groups) {
            break;
        }
        fetch.load_from(first);
    }
    if view.entries != 0 {
        thread::sync_threads();
        let maxima = view.long_maxima.unwrap_or(MAXIMA.pointer());
        strided!(block, place < view.entries, {
            let key = view.entry_key(place);
            // SAFETY: the token's group exists, and between the barriers maxima are only raised.
            unsafe { atomic::max_f32(maxima.add((key.id() / GROUP) as usize), key.logit()) };
            best = best.max(key.logit());
        });
    }
    // SAFETY: the element is this thread's.
    unsafe { BESTS.set(block.thread, best) };
    thread::sync_threads();
    warp::max(largest(bests(block, view)))
}

/// Eight of the threads' bests. The lanes of a warp have all of them between them.
#[inline(always)]
pub fn bests(block: &Block, _loaded: &View) -> [f32; 8] {
    let quads = const { BESTS.reused::<[f32; 4]>(0, THREADS / 4) };
    // SAFETY: a view is used only after `load` has written the bests and passed its barrier.
    let halves = unsafe {
        [
            quads.get(block.lane()),
            quads.get(warp::SIZE + block.lane()),
        ]
    };
    each!(|i in 8| halves[i / 4][i % 4])
}

#[inline(always)]
pub fn largest([a, b, c, d, e, f, g, h]: [f32; 8]) -> f32 {
    a.max(b).max(c.max(d)).max(e.max(f).max(g.max(h)))
}
