//! The shared memory of `finish`, and the collectives built on it.
//!
//! Every thread of the block must make each call, and every thread gets the answer.

use super::intrinsics::{shared, thread, warp};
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
        let (low, high) = (self as u32, (self >> 32) as u32).map(change);
        u64::from(high) << 32 | u64::from(low)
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

    /// Passes the last lane's value of each warp to lanes `warp`, `warp + 8`, ... of every warp.
    #[inline(always)]
    fn exchange<T: Words>(&mut self, value: T) -> T {
        const { assert!(size_of::<T>() <= CELL as usize && WARPS == 8) };
        self.cells ^= WARPS * CELL;
        if self.thread % warp::SIZE == warp::SIZE - 1 {
            let cell = self.cells + self.thread / warp::SIZE * CELL;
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
        let cell = self.cells + self.thread % WARPS * CELL;
        // SAFETY: the barrier follows the writes.
        value.map(
            #[inline(always)]
            |at, _| unsafe { shared::load_u32::<CELLS>(cell + at) },
        )
    }

    /// Merges every thread's value. `merge` must not depend on the order of its arguments.
    #[inline(always)]
    pub fn reduce<T: Words>(&mut self, value: T, merge: impl Fn(T, T) -> T + Copy) -> T {
        self.reduce_first(THREADS, value, merge)
    }

    /// The same, where the threads from `count` on hold a value that changes nothing.
    #[inline(always)]
    pub fn reduce_first<T: Words>(
        &mut self,
        count: u32,
        mut value: T,
        merge: impl Fn(T, T) -> T + Copy,
    ) -> T {
        if self.thread & !(warp::SIZE - 1) < count {
            value = butterfly(butterfly(merge_eight(value, merge), 8, merge), 16, merge);
        }
        merge_eight(self.exchange(value), merge)
    }

    /// The sum over the earlier threads, and over all. The threads from `count` on hold 0.
    #[inline(always)]
    pub fn prefix_sum(&mut self, count: u32, value: Mass) -> (Mass, Mass) {
        let (lane, mut within_warp) = (self.thread % warp::SIZE, value);
        if self.thread - lane < count {
            within_warp = add_below(add_below(add_below(value, lane, 1), lane, 2), lane, 4);
            within_warp = add_below(add_below(within_warp, lane, 8), lane, 16);
        }
        let of_warp = self.exchange(within_warp);
        let if_earlier = if lane % WARPS < self.thread / warp::SIZE {
            of_warp
        } else {
            0
        };
        (
            merge_eight(if_earlier, |a, b| a + b) + within_warp - value,
            merge_eight(of_warp, |a, b| a + b),
        )
    }
}
