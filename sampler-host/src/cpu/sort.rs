//! Putting a list of keys in order.

use fearless_simd::i32x16;
use fearless_simd::prelude::*;
use sampler_kernels::rank::Key;

/// Up to this length, counting each key's rank beats comparisons, half of which are mispredicted.
const SHORT: usize = 256;
/// If more keys than this are wanted in order, a radix sort beats them too.
const LONG: usize = 512;

/// Puts the best `wanted` keys first, in order. They must come by ascending id, and `spare` must be
/// as long.
#[inline(always)]
pub(super) fn sort<S: Simd>(simd: S, keys: &mut [Key], wanted: usize, spare: &mut [Key]) {
    debug_assert!(keys.is_sorted_by_key(|key| key.id()));
    if keys.len() <= SHORT {
        return sort_by_counting(simd, keys);
    }
    if wanted > LONG {
        return sort_by_digits(keys, &mut spare[..keys.len()]);
    }
    if wanted < keys.len() {
        keys.select_nth_unstable_by(wanted, |a, b| b.cmp(a));
    }
    keys[..wanted].sort_unstable_by(|a, b| b.cmp(a));
}

/// A radix sort by how far each logit lies below the best. It is stable, so ties stay in order of id.
#[inline(always)]
fn sort_by_digits(keys: &mut [Key], spare: &mut [Key]) {
    let best = keys.iter().map(|key| key.ordered_logit()).max();
    let best = best.unwrap_or_default();
    let distance = |key: &Key| best.wrapping_sub(key.ordered_logit()).cast_unsigned();
    // Logits that are close share their high bits, and those of 16 bits have no low ones.
    let differing = keys.iter().fold(0, |bits, key| bits | distance(key));
    let shifts = differing.trailing_zeros()..u32::BITS - differing.leading_zeros();

    let (mut from, mut to, mut is_in_spare) = (keys, spare, false);
    for shift in shifts.step_by(u8::BITS as usize) {
        let digit = |key: &Key| usize::from((distance(key) >> shift) as u8);
        let mut places = [0u32; 1 << u8::BITS];
        for key in &*from {
            places[digit(key)] += 1;
        }
        let mut before = 0;
        for place in &mut places {
            (*place, before) = (before, before + *place);
        }
        for key in &*from {
            let place = &mut places[digit(key)];
            to[*place as usize] = *key;
            *place += 1;
        }
        (from, to, is_in_spare) = (to, from, !is_in_spare);
    }
    if is_in_spare {
        to.copy_from_slice(from);
    }
}

/// Compares logits alone, twice as many to a vector as keys. Of two that tie, the earlier is ahead.
#[inline(always)]
fn sort_by_counting<S: Simd>(simd: S, keys: &mut [Key]) {
    const LANES: usize = 16;
    let (len, mut unsorted, mut logits) = (keys.len(), [Key(0); SHORT], [i32::MIN; SHORT]);
    for ((copy, logit), &key) in unsorted.iter_mut().zip(&mut logits).zip(&*keys) {
        (*copy, *logit) = (key, key.ordered_logit());
    }
    let blocks = logits[..len.next_multiple_of(LANES)].as_chunks::<LANES>().0;
    let places = i32x16::from_fn(simd, |lane| lane as i32);
    for (index, block) in blocks.iter().enumerate() {
        let (these, mut ranks) = (i32x16::load_array_ref(simd, block), i32x16::splat(simd, 0));
        // A true mask is -1. No logit is the least integer, so lowering one cannot wrap.
        let lowered = these - 1;
        for (other_index, others) in blocks.iter().enumerate() {
            if other_index == index {
                for (&other, place) in others.iter().zip(0..) {
                    let bar = places.simd_gt(place).select(lowered, these);
                    ranks -= bar.simd_lt(other).to_vector();
                }
            } else {
                let bar = if other_index < index { lowered } else { these };
                for &other in others {
                    ranks -= bar.simd_lt(other).to_vector();
                }
            }
        }
        for (&rank, &key) in ranks.as_slice().iter().zip(&unsorted[index * LANES..len]) {
            keys[rank as usize] = key;
        }
    }
}
