//! Collectives over a block of `finish`.
//!
//! Every thread of the block must make each call, and every thread gets the answer.

use core::hint::select_unpredictable;
use core::ops::{Add, Sub};

use super::each::each;
use super::intrinsics::{integer, thread, warp};
use super::memory::{CELL, CELLS, COUNTERS, WARPS};
pub use super::words::Words;
use crate::launch::FINISH_THREADS;
use crate::mass::Mass;
use crate::race::Runner;

pub const THREADS: u32 = FINISH_THREADS;

/// Runs `$body` for this thread's share of the indices below `$end`.
macro_rules! strided {
    ($block:expr, $index:ident < $end:expr, $body:block) => {
        let mut $index = $block.thread;
        while $index < $end {
            $crate::device::intrinsics::thread::do_not_unroll();
            $body
            $index += $crate::device::block::THREADS;
        }
    };
}
pub(super) use strided;

/// Hands out consecutive places to whichever threads ask.
///
/// The shared count only ever grows, so nothing has to reset it between two barriers.
#[derive(Clone, Copy)]
pub struct Counter<const INDEX: u32> {
    start: u32,
}

impl<const INDEX: u32> Counter<INDEX> {
    /// The first of `count` new places.
    ///
    /// # Safety
    ///
    /// A barrier must have followed [`Block::new`] and the last [`take`](Self::take).
    #[inline(always)]
    pub unsafe fn reserve(self, count: u32) -> u32 {
        // SAFETY: until the next barrier, the count is only added to.
        unsafe { COUNTERS.add(INDEX, count) }.wrapping_sub(self.start)
    }

    /// How many places were given.
    ///
    /// # Safety
    ///
    /// A barrier must have followed [`Block::new`] and the last [`reserve`](Self::reserve).
    #[inline(always)]
    pub unsafe fn take(&mut self) -> u32 {
        // SAFETY: until the next barrier, the count is only read.
        let end = unsafe { COUNTERS.get(INDEX) };
        end.wrapping_sub(core::mem::replace(&mut self.start, end))
    }
}

pub struct Block {
    pub thread: u32,
    /// Places in the queue of groups.
    pub queued: Counter<0>,
    /// Places in the list.
    pub listed: Counter<1>,
    /// The first of the cells in use. Two sets take turns, so one barrier does for a collective.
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

/// A bit for each lane whose rounded score is the largest, or for one lane if none has a runner.
#[inline(always)]
fn leading_lanes(rounded: f32) -> u32 {
    let best = warp::max(rounded);
    select_unpredictable(best == f32::NEG_INFINITY, 1, warp::ballot(rounded == best))
}

impl Block {
    /// # Safety
    ///
    /// The launch must have the threads and the shared memory of `finish`. All threads must call
    /// this once, and then make the same calls of its methods.
    #[inline(always)]
    pub unsafe fn new() -> Self {
        // What one block derives from this is then not computed early for the sake of another.
        let thread = integer::opaque(thread::thread_idx_x());
        if thread < 2 {
            // SAFETY: each thread writes a count of its own, before the first barrier.
            unsafe { COUNTERS.set(thread, 0) };
        }
        Self {
            thread,
            queued: Counter { start: 0 },
            listed: Counter { start: 0 },
            cells: 0,
        }
    }

    #[inline(always)]
    pub fn lane(&self) -> u32 {
        self.thread % warp::SIZE
    }

    /// Stores the value of each warp's last lane. Returns a way to read any warp's, until the next
    /// collective.
    #[inline(always)]
    fn exchange<T: Words>(&mut self, value: T) -> impl Fn(u32) -> T + use<T> {
        self.exchange_from(warp::SIZE - 1, value)
    }

    /// The same, for a lane that each warp chooses.
    #[inline(always)]
    fn exchange_from<T: Words>(&mut self, lane: u32, value: T) -> impl Fn(u32) -> T + use<T> {
        const { assert!(size_of::<T>() <= 4 * CELL as usize && WARPS == 8) };
        self.cells ^= WARPS * CELL;
        let cells = self.cells;
        if self.lane() == lane {
            let cell = cells + self.thread / warp::SIZE * CELL;
            value.map(
                #[inline(always)]
                |at, word| {
                    // SAFETY: the cell is this warp's, and was last read two barriers ago.
                    unsafe { CELLS.set(cell + at, word) };
                    word
                },
            );
        }
        thread::sync_threads();
        #[inline(always)]
        move |warp| {
            // SAFETY: the barrier follows the writes.
            value.map(
                #[inline(always)]
                |at, _| unsafe { CELLS.get(cells + warp * CELL + at) },
            )
        }
    }

    /// Merges every thread's value. `merge` must not depend on the order of its arguments.
    #[inline(always)]
    pub fn reduce<T: Words>(&mut self, value: T, merge: impl Fn(T, T) -> T + Copy) -> T {
        merge_eight(
            self.exchange(merge_warp(value, merge))(self.thread % WARPS),
            merge,
        )
    }

    /// The largest of the threads' values, none of which is NaN.
    #[inline(always)]
    pub fn max(&mut self, value: f32) -> f32 {
        warp::max(self.exchange(warp::max(value))(self.thread % WARPS))
    }

    /// Adds up each word of the threads' values on its own.
    #[inline(always)]
    pub fn sum<T: Words>(&mut self, value: T) -> T {
        let of_warps = self.exchange(value.map(
            #[inline(always)]
            |_, word| warp::sum(word),
        ))(self.thread % WARPS);
        let is_first_copy = self.lane() < WARPS;
        of_warps.map(
            #[inline(always)]
            |_, word| warp::sum(if is_first_copy { word } else { 0 }),
        )
    }

    /// Adds up masses, as digits that are short enough for no sum to overflow its word.
    #[inline(always)]
    pub fn sum_mass(&mut self, mass: Mass) -> Mass {
        const DIGIT: usize = 32 - THREADS.ilog2() as usize;
        let sums = self.sum(each!(|i in 4| (mass >> (DIGIT * i)) as u32 % (1 << DIGIT)));
        let [a, b, c, d] = each!(|i in 4| Mass::from(sums[i]) << (DIGIT * i));
        a + b + c + d
    }

    /// The best of the threads' runners.
    #[inline(always)]
    pub fn best(&mut self, mut runner: Runner) -> Runner {
        // Rounding keeps the order of scores, so a rounded score that stands alone decides.
        let rounded = select_unpredictable(
            runner.is_somebody(),
            (runner.high as f32).max(f32::MIN),
            f32::NEG_INFINITY,
        );
        let lanes = leading_lanes(rounded);
        if lanes & (lanes - 1) != 0 {
            let mut distance = 1;
            while distance < integer::opaque(warp::SIZE) {
                thread::do_not_unroll();
                (runner, distance) = (butterfly(runner, distance, Runner::better), 2 * distance);
            }
        }
        let of_warp = self.exchange_from(integer::highest_bit(lanes), (runner, rounded));
        let (mut warps, mut best) = (
            leading_lanes(of_warp(self.thread % WARPS).1) % (1 << WARPS),
            None,
        );
        loop {
            thread::do_not_unroll();
            let warp = integer::highest_bit(warps);
            let mut runner = of_warp(warp).0;
            if let Some(best) = best {
                runner = runner.better(best);
            }
            (warps, best) = (warps ^ 1 << warp, Some(runner));
            if warps == 0 {
                return runner;
            }
        }
    }

    /// The sum over the earlier threads, and over all. The threads from `count` on hold 0.
    #[inline(always)]
    pub fn prefix_sum<T>(&mut self, count: u32, value: T) -> (T, T)
    where
        T: Words + Default + Add<Output = T> + Sub<Output = T>,
    {
        let (count, lane, zero) = (count.min(THREADS), self.lane(), T::default());
        let add_below = #[inline(always)]
        |value: T, distance: u32| {
            let below = value.map(
                #[inline(always)]
                |_, word| warp::shuffle_up(word, distance),
            );
            if lane >= distance {
                value + below
            } else {
                value
            }
        };
        let mut within_warp = value;
        if self.thread - lane < count {
            within_warp = add_below(add_below(add_below(value, 1), 2), 4);
            within_warp = add_below(add_below(within_warp, 8), 16);
        }
        let of_warp = self.exchange(within_warp);
        let (mut earlier, mut total, mut warp) = (zero, zero, 0);
        while warp * warp::SIZE < integer::opaque(count) {
            thread::do_not_unroll();
            (total, warp) = (total + of_warp(warp), warp + 1);
            earlier = if warp <= self.thread / warp::SIZE {
                total
            } else {
                earlier
            };
        }
        (earlier + (within_warp - value), total)
    }
}
