//! Putting a list of keys in order.

use fearless_simd::i32x16;
use fearless_simd::prelude::*;
use sampler_kernels::rank::Key;

/// Up to this length, counting each key's rank beats comparisons that mispredict.
const SHORT: usize = 256;

/// Puts the best `wanted` keys first, in order. They must come by ascending id.
#[inline(always)]
pub(super) fn sort<S: Simd>(simd: S, keys: &mut [Key], wanted: usize) {
    debug_assert!(keys.is_sorted_by_key(|key| key.id()));
    if keys.len() <= SHORT {
        return sort_by_counting(simd, keys);
    }
    if wanted < keys.len() {
        keys.select_nth_unstable_by(wanted, |a, b| b.cmp(a));
    }
    keys[..wanted].sort_unstable_by(|a, b| b.cmp(a));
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
