//! One pass of radix selection: an exact histogram over a span of keys, in the list's memory.

use super::block::{Block, THREADS};
use super::each::each;
use super::intrinsics::shared::Shared;
use super::intrinsics::thread;
use super::memory::LIST;
use super::part::for_each_bit;
use super::view::{Reach, View};
use crate::mass::Mass;
use crate::plan::{Crossing, Measure};
use crate::rank::{Key, Span};

/// A bin is a mass of three words, and a count.
const BINS: Shared<[u32; 4]> = LIST.reused(0, Span::BINS);
const WORDS: Shared<u32> = LIST.reused(0, 4 * Span::BINS);
const _: () = assert!(Span::BINS == 4 * THREADS);

/// [`Row::cross`](crate::plan::Row::cross).
#[inline(always)]
pub fn cross(
    block: &mut Block,
    view: &View,
    span: Span,
    measure: Measure,
    goal: Mass,
) -> Option<Crossing> {
    clear(block);
    let add = #[inline(always)]
    |key: Key| {
        if span.contains(key) {
            let mass = match measure {
                Measure::Count => 1,
                Measure::Mass(weigher) => view.token_mass(key, weigher),
            };
            // SAFETY: the key is within the span, and this is within the sweep's barriers.
            unsafe { add_to_bin(span.bin_of(key), mass, 1) };
        }
    };
    view.sweep(
        block,
        Reach::Narrow,
        (),
        #[inline(always)]
        |group, max| max >= span.low.least_logit_in(group),
        #[inline(always)]
        |_, part| {
            let bits = part.reaching(span.low.logit()) & !part.reaching(span.high.above());
            for_each_bit(
                bits,
                #[inline(always)]
                |member| add(part.key(member)),
            );
        },
        #[inline(always)]
        |_, key| add(key),
    );
    // SAFETY: the sweep ended with a barrier.
    unsafe { crossing(block, goal) }
}

/// Empties the bins. A barrier must follow before they are added to.
#[inline(always)]
pub fn clear(block: &Block) {
    thread::sync_threads();
    // SAFETY: the barrier ends all use of the list, and each thread clears bins of its own.
    each!(|i in 4| unsafe { BINS.set(4 * block.thread + i as u32, [0; 4]) });
}

/// The bin in which the running sum reaches `goal`.
///
/// # Safety
///
/// A barrier must have followed the last addition.
#[inline(always)]
pub unsafe fn crossing(block: &mut Block, goal: Mass) -> Option<Crossing> {
    let first = 4 * block.thread;
    let own = each!(|i in 4| {
        // SAFETY: the caller's promise.
        let [low, middle, high, count] = unsafe { BINS.get(first + i as u32) };
        (Mass::from(high) << 64 | Mass::from(middle) << 32 | Mass::from(low), count)
    });
    let (mut ahead, total) = block.prefix_sum(THREADS, own[0].0 + own[1].0 + own[2].0 + own[3].0);
    // Only one thread finds the bin. The others hold zeros, so a sum hands it to all.
    let mut found: (Mass, (u32, u32)) = (0, (0, 0));
    each!(|i in 4| {
        let (mass, count) = own[i];
        ahead += mass;
        if ahead - mass < goal && goal <= ahead {
            found = (ahead - mass, (first + i as u32, count));
        }
    });
    let (ahead, (bin, count)) = (block.sum(found.0), block.sum(found.1));
    (total >= goal).then_some(Crossing { bin, count, ahead })
}

/// Adds `count` tokens, and their mass.
///
/// # Safety
///
/// The bin must exist, and until the next barrier the bins may only be added to.
#[inline(always)]
pub unsafe fn add_to_bin(bin: u32, mass: Mass, count: u32) {
    // SAFETY: the caller's promise.
    let add = |word: u32, value: u32| unsafe { WORDS.add(4 * bin + word, value) };
    // Whoever makes a word wrap carries the one, so the sum is exact in any order.
    let mut rest = mass;
    for word in 0..3 {
        let value = rest as u32;
        let has_wrapped = value != 0 && add(word, value).overflowing_add(value).1;
        rest = (rest >> 32) + Mass::from(has_wrapped);
    }
    add(3, count);
}
