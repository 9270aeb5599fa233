//! The block's list of keys, and the histogram that shares its memory.

use super::block::{Block, LIST, THREADS};
use super::intrinsics::{integer, shared, thread};
use super::part::each;
use crate::mass::Mass;
use crate::plan::{Crossing, LIST_CAPACITY};
use crate::rank::{Key, Span};

/// A listed key. A barrier must have followed its writing.
#[inline(always)]
pub fn get(place: u32) -> Key {
    // SAFETY: callers stay below the length, which is within the capacity.
    Key(unsafe { shared::load_u64::<LIST>(8 * place) })
}

/// Lists a key if there is room. No other thread may be using that place.
#[inline(always)]
pub fn put(place: u32, key: Key) -> bool {
    if place < LIST_CAPACITY {
        // SAFETY: the place is within the list, and this thread's alone.
        unsafe { shared::store_u64::<LIST>(8 * place, key.0) };
    }
    place < LIST_CAPACITY
}

/// Puts the first `len` keys in order.
#[inline(always)]
pub fn sort(block: &Block, len: u32) {
    if len <= THREADS {
        sort_by_counting(block, len)
    } else {
        sort_bitonic(block, len)
    }
    thread::sync_threads();
}

/// Each thread counts the keys ahead of its own.
#[inline(always)]
fn sort_by_counting(block: &Block, len: u32) {
    let (mut key, mut rank) = (Key(0), 0);
    if block.thread < len {
        key = get(block.thread);
        let mut place = 0;
        while place + 8 <= len {
            each!(|i in 4| {
                // SAFETY: both keys are listed.
                let [a, b] = unsafe { shared::load_two_u64::<LIST>(8 * place + 16 * i as u32) };
                rank = integer::count_if_above(integer::count_if_above(rank, a, key.0), b, key.0);
            });
            place += 8;
        }
        while place < len {
            (rank, place) = (
                integer::count_if_above(rank, get(place).0, key.0),
                place + 1,
            );
        }
    }
    thread::sync_threads();
    if block.thread < len {
        put(rank, key);
    }
}

/// The form of the network in which every comparison points the same way, so that places past the
/// end can simply be left out.
#[inline(always)]
fn sort_bitonic(block: &Block, len: u32) {
    let mut run = 1;
    while run < len {
        let (mut distance, mut partner_bits) = (run, 2 * run - 1);
        while distance > 0 {
            thread::sync_threads();
            let mut pair = block.thread;
            loop {
                let first = pair + (pair & !(distance - 1));
                if first >= len {
                    break;
                }
                let second = first ^ partner_bits;
                if second < len {
                    let (a, b) = (get(first), get(second));
                    if a < b {
                        put(first, b);
                        put(second, a);
                    }
                }
                pair += THREADS;
            }
            distance /= 2;
            partner_bits = distance;
        }
        run *= 2;
    }
}

/// A bin is a mass of three words, and a count.
const BIN_BYTES: u32 = 16;
const BINS_EACH: u32 = Span::BINS / THREADS;

/// Empties the bins. A barrier must follow before they are added to.
#[inline(always)]
pub fn clear_bins(block: &Block) {
    thread::sync_threads();
    for round in 0..LIST_CAPACITY / THREADS {
        put(round * THREADS + block.thread, Key(0));
    }
}

#[inline(always)]
pub fn add_to_bin(bin: u32, mass: Mass) {
    // SAFETY: the bin is within the list's memory, which is only added to until the next barrier.
    let add = |word: u32, value: u32| unsafe {
        shared::atomic_add::<LIST>(bin * BIN_BYTES + 4 * word, value)
    };
    // Whoever makes a word wrap carries the one, so the sum is exact in any order.
    let mut rest = mass;
    for word in 0..3 {
        let value = rest as u32;
        let has_wrapped = value != 0 && add(word, value).overflowing_add(value).1;
        rest = (rest >> 32) + Mass::from(has_wrapped);
    }
    add(3, 1);
}

/// The bin in which the running sum reaches `goal`. A barrier must have followed the additions.
#[inline(always)]
pub fn find_crossing(block: &mut Block, goal: Mass) -> Option<Crossing> {
    let read = |bin: u32| {
        let (low, high) = (get(2 * bin).0, get(2 * bin + 1).0);
        (
            Mass::from(high as u32) << 64 | Mass::from(low),
            (high >> 32) as u32,
        )
    };
    let first = block.thread * BINS_EACH;
    let (mut ahead, total) = block.prefix_sum(
        THREADS,
        (0..BINS_EACH).map(|offset| read(first + offset).0).sum(),
    );
    // Only one thread finds it, and the others add nothing.
    let mut found = (0, (0, 0));
    for offset in 0..BINS_EACH {
        let (mass, count) = read(first + offset);
        if ahead < goal && goal <= ahead + mass {
            found = (ahead, (first + offset, count));
        }
        ahead += mass;
    }
    let ahead = block.reduce(found.0, |a: Mass, b| a | b);
    let (bin, count) = block.reduce(found.1, |a: (u32, u32), b| (a.0 | b.0, a.1 | b.1));
    (total >= goal).then_some(Crossing { bin, count, ahead })
}
