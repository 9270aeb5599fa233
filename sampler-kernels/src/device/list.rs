//! The block's list of keys: filling it, and putting it in order.

use core::hint::select_unpredictable;

use super::block::{Block, Counter, THREADS, Words};
use super::each::each;
use super::intrinsics::shared::Shared;
use super::intrinsics::{integer, thread, warp};
use super::memory::LIST;
use super::part::{Part, for_each_bit};
use crate::plan::LIST_CAPACITY;
use crate::rank::Key;

const TWOS: Shared<[Key; 2]> = LIST.reused(0, LIST_CAPACITY / 2);

/// Lists the members whose bits are 1, if all of them fit. They are counted either way.
///
/// # Safety
///
/// As for [`Counter::reserve`], and until the next barrier nothing else may use the list.
#[inline(always)]
pub unsafe fn append(places: Counter<1>, part: &Part, bits: u32) {
    // SAFETY: the caller's promise.
    let mut place = unsafe { places.reserve(bits.count_ones()) };
    if place + bits.count_ones() <= LIST_CAPACITY {
        for_each_bit(
            bits,
            #[inline(always)]
            |member| {
                // SAFETY: the place is within the list, and this thread's alone.
                unsafe { LIST.set(place, part.key(member)) };
                place += 1;
            },
        );
    }
}

/// Lists one key, if it fits. It is counted either way.
///
/// # Safety
///
/// As for [`append`].
#[inline(always)]
pub unsafe fn append_key(places: Counter<1>, key: Key) {
    // SAFETY: the caller's promise. The place is this thread's alone.
    unsafe {
        let place = places.reserve(1);
        if place < LIST_CAPACITY {
            LIST.set(place, key);
        }
    }
}

/// Puts the first `len` keys in order. A barrier comes last.
///
/// # Safety
///
/// A barrier must have followed their writing.
#[inline(always)]
pub unsafe fn sort(block: &Block, len: u32) {
    // SAFETY: each thread writes places of its own, and barriers part that from all reading.
    unsafe {
        if len <= THREADS {
            if block.thread >= len {
                LIST.set(block.thread, Key(0));
            }
            thread::sync_threads();
            let key = LIST.get(block.thread);
            let ahead = if block.thread < len {
                count_ahead(key, len)
            } else {
                block.thread
            };
            thread::sync_threads();
            LIST.set(ahead, key);
        } else {
            sort_bitonic(block, len);
        }
    }
    thread::sync_threads();
}

/// How many of the first `len` keys rank ahead of `key`.
///
/// # Safety
///
/// Zeros must follow them up to a multiple of 8, and a barrier must have followed all writing.
#[inline(always)]
pub unsafe fn count_ahead(key: Key, len: u32) -> u32 {
    // SAFETY: the caller's promise.
    let load = |place: u32| each!(|i in 4| unsafe { TWOS.get(place / 2 + i as u32) });
    let (mut place, mut count, mut next) = (0, 0, load(0));
    while place < len {
        thread::do_not_unroll();
        let twos = next;
        place += 8;
        // The next keys are on their way while these are compared.
        next = load(place.min((len - 1) & !7));
        each!(|i in 4| {
            count = integer::decrement_if_below(count, key.0, twos[i][0].0);
            count = integer::decrement_if_below(count, key.0, twos[i][1].0);
        });
    }
    count.wrapping_neg()
}

/// Eight neighbouring keys in one thread's registers.
type Eight = [Key; 8];

/// Orders each key against the one whose index differs by the bits of `partner`.
#[inline(always)]
fn order_within<const PARTNER: usize>(keys: Eight) -> Eight {
    each!(|i in 8| {
        let (is_first, other) = (i < i ^ PARTNER, keys[i ^ PARTNER]);
        // Both keys of a pair make the same comparison, so that it is made once.
        let is_in_order = if is_first { keys[i] > other } else { other > keys[i] };
        select_unpredictable(is_in_order, keys[i], other)
    })
}

/// A bitonic sort with eight keys to a thread, so that most steps need no barrier.
///
/// This is the form in which every comparison points the same way: a merge first compares each key
/// with its mirror image, and then at halving distances. So the zeros that fill the list up never
/// move, and warps that hold only those can rest.
///
/// # Safety
///
/// As for [`sort`].
#[inline(always)]
unsafe fn sort_bitonic(block: &Block, len: u32) {
    const { assert!(LIST_CAPACITY == 8 * THREADS) };
    let own = block.thread;
    let is_at_work = 8 * (own - block.lane()) < len;
    // The keys start in any order, so each thread may take those that are quickest to read.
    let threads = len.next_multiple_of(8 * warp::SIZE) / 8;
    let mut keys = each!(|i in 8| {
        let place = own + i as u32 * threads;
        // SAFETY: the caller's promise.
        if is_at_work & (place < len) { unsafe { LIST.get(place) } } else { Key(0) }
    });
    keys = order_within::<1>(order_within::<3>(order_within::<1>(keys)));
    keys = order_within::<7>(keys);
    keys = order_within::<1>(order_within::<2>(keys));

    // Runs of `run` threads are in order, and are merged two by two.
    let mut run = 1;
    while run < threads {
        thread::do_not_unroll();
        // The second run meets the first one mirrored. Its keys can stay reversed within each
        // thread, since a bitonic sequence is one either way.
        keys = each!(|i in 8| select_unpredictable(own & run == 0, keys[i], keys[7 - i]));
        let (mut distance, mut partner) = (run, 2 * run - 1);
        while distance > 0 {
            thread::do_not_unroll();
            let is_first = own & distance == 0;
            let meet =
                #[inline(always)]
                |own: Key, other: Key| select_unpredictable((own > other) == is_first, own, other);
            if distance >= warp::SIZE {
                thread::sync_threads();
                // SAFETY: each thread writes places of its own, between two barriers.
                unsafe {
                    each!(|i in 4| TWOS.set(i as u32 * THREADS + own, [keys[2 * i], keys[2 * i + 1]]));
                    thread::sync_threads();
                    let others = each!(|i in 4| TWOS.get(i as u32 * THREADS + (own ^ partner)));
                    keys = each!(|i in 8| meet(keys[i], others[i / 2][i % 2]));
                }
            } else if is_at_work {
                let others = each!(|i in 8| keys[i].map(#[inline(always)] |_, word| warp::shuffle_xor(word, partner)));
                keys = each!(|i in 8| meet(keys[i], others[i]));
            }
            distance /= 2;
            partner = distance;
        }
        if is_at_work {
            keys = order_within::<1>(order_within::<2>(order_within::<4>(keys)));
        }
        run *= 2;
    }
    thread::sync_threads();
    // SAFETY: the barrier ends all reading, and the places are this thread's.
    each!(|i in 4| unsafe { TWOS.set(4 * own + i as u32, [keys[2 * i], keys[2 * i + 1]]) });
}
