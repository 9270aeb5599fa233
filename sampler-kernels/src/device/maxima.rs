//! Bringing the group maxima from `scan` into the block.

use super::block::{Block, THREADS, strided};
use super::each::{each, tree};
use super::intrinsics::{atomic, global, thread, warp};
use super::memory::{BESTS, MAXIMA};
use super::view::{Reach, View};
use crate::GROUP;
use crate::edit::BANNED;
use crate::launch::CACHED_GROUPS;
use crate::rank::Key;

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
        // SAFETY: the barrier follows the stores, and another comes next.
        best = best.max(unsafe { raise_by_entries(block, view) });
    }
    // SAFETY: the caller's promise.
    unsafe { share_bests(block, view, best) }
}

/// Finds the maxima again, after the view has been given a lower ceiling. Returns the largest.
///
/// # Safety
///
/// The view's entry keys must be this block's to change.
#[inline(always)]
pub unsafe fn lower(block: &mut Block, view: &View) -> f32 {
    let dropped = view.ceiling.ahead();
    thread::sync_threads();
    strided!(block, place < view.entries, {
        let key = view.entry_key(place);
        if key >= dropped {
            // SAFETY: the key is this thread's, and the barrier ended all reading of it.
            unsafe { *view.entry_keys.cast_mut().add(place as usize) = Key::new(BANNED, key.id()) };
        }
    });
    view.sweep(
        block,
        Reach::Narrow,
        (),
        #[inline(always)]
        |group, max| {
            let is_stale = max >= dropped.least_logit_in(group);
            if is_stale {
                // SAFETY: one thread is asked about each group, and a barrier follows.
                unsafe { *view.group_max_pointer(group) = BANNED };
            }
            is_stale
        },
        // SAFETY: within the sweep's barriers, maxima are only raised.
        #[inline(always)]
        |_, part| unsafe {
            // Adding 0 turns -0.0 into 0.0.
            let max = tree(part.logits, f32::max) + 0.0;
            atomic::max_f32(view.group_max_pointer(part.group()), max);
        },
        #[inline(always)]
        |_, _| {},
    );
    // SAFETY: the sweep ended with a barrier, and another comes next.
    unsafe { raise_by_entries(block, view) };
    thread::sync_threads();
    let mut best = BANNED;
    strided!(block, group < view.groups, {
        best = best.max(view.group_max(group));
    });
    // SAFETY: barriers have followed all reading of the earlier bests.
    unsafe { share_bests(block, view, best) }
}

/// Raises each group's maximum to its entries' logits. Returns the largest that this thread met.
///
/// # Safety
///
/// Between the barriers around this call, maxima may only be raised.
#[inline(always)]
unsafe fn raise_by_entries(block: &Block, view: &View) -> f32 {
    let mut best = BANNED;
    strided!(block, place < view.entries, {
        let key = view.entry_key(place);
        // SAFETY: the token's group exists, and the caller's promise.
        unsafe { atomic::max_f32(view.group_max_pointer(key.id() / GROUP), key.logit()) };
        best = best.max(key.logit());
    });
    best
}

/// Stores each thread's best, and returns the largest. A barrier comes last.
///
/// # Safety
///
/// A barrier must have ended all use of the earlier bests.
#[inline(always)]
unsafe fn share_bests(block: &Block, view: &View, best: f32) -> f32 {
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
