//! The shared memory of `finish`, and the collectives built on it.
//!
//! Every thread of the block must make each call, and every thread gets the answer.

use super::intrinsics::{integer, shared, thread, warp};
use crate::launch::{CACHED_GROUPS, FINISH_SHARED_BYTES, FINISH_THREADS};
use crate::mass::Mass;
use crate::plan::LIST_CAPACITY;
use crate::race::Runner;
use crate::rank::{Key, Span};
use crate::slot::Header;

pub const THREADS: u32 = FINISH_THREADS;
const WARPS: u32 = THREADS / warp::SIZE;
/// The most groups that one sweep queues at a time.
pub const WINDOW: u32 = 4096;
/// Room for one warp's result.
const CELL: u32 = 24;

// Byte offsets. The bins of a radix pass lie over the list.
pub const MAXIMA: u32 = 0;
pub const LUCK: u32 = MAXIMA + 4 * CACHED_GROUPS;
pub const QUEUE: u32 = LUCK + CACHED_GROUPS;
pub const LIST: u32 = QUEUE + 2 * WINDOW;
pub const HEADER: u32 = LIST + 8 * LIST_CAPACITY;
const CELLS: u32 = HEADER + size_of::<Header>() as u32;
const COUNTERS: u32 = CELLS + 2 * WARPS * CELL;
const _: () = assert!(COUNTERS + 8 <= FINISH_SHARED_BYTES && 16 * Span::BINS <= 8 * LIST_CAPACITY);

/// Runs `$body` for this thread's share of the indices below `$end`.
macro_rules! strided {
    ($block:expr, $index:ident < $end:expr, $body:block) => {
        let mut $index = $block.thread;
        while $index < $end {
            $body
            $index += THREADS;
        }
    };
}
pub(super) use strided;

/// A value that can pass between threads.
pub trait Words: Copy {
    /// Replaces each 32-bit word, given its byte offset.
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self;
}

impl Words for u32 {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        change(0, self)
    }
}

impl Words for f32 {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        Self::from_bits(change(0, self.to_bits()))
    }
}

impl<A: Words, B: Words> Words for (A, B) {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        (
            self.0.map(change),
            self.1.map(
                #[inline(always)]
                move |at, word| change(size_of::<A>() as u32 + at, word),
            ),
        )
    }
}

impl Words for u64 {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        integer::join(integer::split(self).map(change))
    }
}

impl Words for Key {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        Self(self.0.map(change))
    }
}

/// A mass fits three words.
impl Words for Mass {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        let (low, high) = (self as u64, (self >> 64) as u32).map(change);
        Mass::from(high) << 64 | Mass::from(low)
    }
}

impl Words for Runner {
    #[inline(always)]
    fn map(self, change: impl Fn(u32, u32) -> u32 + Copy) -> Self {
        let (key, (high, low)) = (self.key, (self.high.to_bits(), self.low.to_bits())).map(change);
        Self {
            key,
            high: f64::from_bits(high),
            low: f64::from_bits(low),
        }
    }
}

/// Hands out consecutive places to whichever threads ask.
///
/// The shared count only ever grows, so nothing has to reset it between two barriers.
#[derive(Clone, Copy)]
pub struct Counter<const INDEX: u32> {
    start: u32,
}

impl<const INDEX: u32> Counter<INDEX> {
    /// The next place. Any thread may ask, until the barrier before [`take`](Self::take).
    #[inline(always)]
    pub fn next(self) -> u32 {
        // SAFETY: between barriers the count is either only added to or only read.
        unsafe { shared::atomic_add::<COUNTERS>(4 * INDEX, 1) }.wrapping_sub(self.start)
    }

    /// How many places were given. A barrier must come before this, and before the next place.
    #[inline(always)]
    pub fn take(&mut self) -> u32 {
        // SAFETY: as for `next`.
        let end = unsafe { shared::load_u32::<COUNTERS>(4 * INDEX) };
        end.wrapping_sub(core::mem::replace(&mut self.start, end))
    }
}

pub struct Block {
    pub thread: u32,
    pub queued: Counter<0>,
    pub listed: Counter<1>,
    /// The offset of the cells in use. Two sets take turns, so one barrier does for a collective.
    cells: u32,
}

#[inline(always)]
fn butterfly<T: Words>(value: T, distance: u32, merge: impl Fn(T, T) -> T) -> T {
    merge(
        value,
        value.map(
            #[inline(always)]
            |_, word| warp::shuffle_xor(word, distance),
        ),
    )
}

#[inline(always)]
fn merge_eight<T: Words>(value: T, merge: impl Fn(T, T) -> T + Copy) -> T {
    butterfly(butterfly(butterfly(value, 1, merge), 2, merge), 4, merge)
}

#[inline(always)]
fn merge_warp<T: Words>(value: T, merge: impl Fn(T, T) -> T + Copy) -> T {
    butterfly(butterfly(merge_eight(value, merge), 8, merge), 16, merge)
}

/// Adds the value of the lane `distance` below, where there is one.
#[inline(always)]
fn add_below(value: Mass, lane: u32, distance: u32) -> Mass {
    let below = value.map(
        #[inline(always)]
        |_, word| warp::shuffle_up(word, distance),
    );
    value + if lane >= distance { below } else { 0 }
}

impl Block {
    /// A barrier must follow before a counter is used.
    #[inline(always)]
    pub fn new() -> Self {
        let thread = thread::thread_idx_x();
        if thread == 0 {
            // SAFETY: one thread writes, before the first barrier.
            unsafe { shared::store_u64::<COUNTERS>(0, 0) };
        }
        Self {
            thread,
            queued: Counter { start: 0 },
            listed: Counter { start: 0 },
            cells: 0,
        }
    }

    /// Stores the value of each warp's last lane, if the warp has a thread below `count`. Returns
    /// a way to read any such warp's.
    #[inline(always)]
    fn exchange<T: Words>(&mut self, count: u32, value: T) -> impl Fn(u32) -> T + use<T> {
        const { assert!(size_of::<T>() <= CELL as usize && WARPS == 8) };
        self.cells ^= WARPS * CELL;
        let cells = self.cells;
        if self.has_warp_below(count) && self.thread % warp::SIZE == warp::SIZE - 1 {
            let cell = cells + self.thread / warp::SIZE * CELL;
            value.map(
                #[inline(always)]
                |at, word| {
                    // SAFETY: the cell is this warp's, and was last read two barriers ago.
                    unsafe { shared::store_u32::<CELLS>(cell + at, word) };
                    word
                },
            );
        }
        thread::sync_threads();
        #[inline(always)]
        move |warp| {
            value.map(
                #[inline(always)]
                // SAFETY: the barrier follows the writes.
                |at, _| unsafe { shared::load_u32::<CELLS>(cells + warp * CELL + at) },
            )
        }
    }

    #[inline(always)]
    fn has_warp_below(&self, count: u32) -> bool {
        (count == THREADS) | (self.thread & !(warp::SIZE - 1) < count)
    }

    /// Merges every thread's value. `merge` must not depend on the order of its arguments.
    #[inline(always)]
    pub fn reduce<T: Words>(&mut self, value: T, merge: impl Fn(T, T) -> T + Copy) -> T {
        merge_eight(
            self.exchange(THREADS, merge_warp(value, merge))(self.thread % WARPS),
            merge,
        )
    }

    /// The same, where the threads from `count` on hold a value that changes nothing. Cheaper when
    /// they are most.
    #[inline(always)]
    pub fn reduce_first<T: Words>(
        &mut self,
        count: u32,
        mut value: T,
        merge: impl Fn(T, T) -> T + Copy,
    ) -> T {
        let count = count.clamp(1, THREADS);
        if self.has_warp_below(count) {
            value = merge_warp(value, merge);
        }
        let of_warp = self.exchange(count, value);
        let (mut merged, mut warp) = (of_warp(0), 1);
        while warp * warp::SIZE < count {
            (merged, warp) = (merge(merged, of_warp(warp)), warp + 1);
        }
        merged
    }

    /// The sum over the earlier threads, and over all. The threads from `count` on hold 0.
    #[inline(always)]
    pub fn prefix_sum(&mut self, count: u32, value: Mass) -> (Mass, Mass) {
        let (count, lane, mut within_warp) = (count.min(THREADS), self.thread % warp::SIZE, value);
        if self.has_warp_below(count) {
            within_warp = add_below(add_below(add_below(value, lane, 1), lane, 2), lane, 4);
            within_warp = add_below(add_below(within_warp, lane, 8), lane, 16);
        }
        let of_warp = self.exchange(count, within_warp);
        let (mut earlier, mut total, mut warp) = (0, 0, 0);
        while warp * warp::SIZE < count {
            (total, warp) = (total + of_warp(warp), warp + 1);
            earlier = if warp <= self.thread / warp::SIZE {
                total
            } else {
                earlier
            };
        }
        (earlier + within_warp - value, total)
    }
}
