//! The one pass over a whole row, which finds each group's maximum.
//!
//! Naively: for each group, check that every logit is valid, and take the largest. The end of
//! [`scan`] does just that, for the last few groups and for a row that looks invalid. The bulk takes
//! as many groups at once as a vector has lanes, so that it never reduces a vector by itself, and
//! checks the whole row with one test at the end.

use fearless_simd::prelude::*;
use sampler_kernels::edit::{BANNED, is_valid};

use super::isa::prefetch;
use super::merge::merge_lanes;
use super::source::{GROUP, Group, Source, Spare, widen_bf16, widen_f16};
use crate::batch::Values;

/// Writes the maxima of the unedited row. Returns whether every logit is valid.
#[inline(always)]
pub(super) fn scan<S: Simd>(simd: S, values: Values, maxima: &mut [f32]) -> bool {
    // The bulk goes a vector of groups at a time, and only says whether it saw anything suspect.
    let bulk = values.len() / (GROUP * S::f32s::LEN) * S::f32s::LEN;
    let is_clean = match values {
        Values::F32(values) => scan_f32(simd, values, &mut maxima[..bulk]),
        Values::F16(bits) => scan_16(simd, bits, &mut maxima[..bulk], 0x7c00, widen_f16),
        Values::Bf16(bits) => scan_16(simd, bits, &mut maxima[..bulk], 0x7f80, widen_bf16),
    };
    let (source, mut spare, mut is_all_valid) = (Source::unedited(values), Spare::new(), true);
    let first = if is_clean { bulk } else { 0 };
    for (group, max) in maxima[..source.groups()].iter_mut().enumerate().skip(first) {
        let logits = source.unedited_group(group, &mut spare);
        is_all_valid &= logits
            .iter()
            .fold(true, |all, &logit| all & is_valid(logit));
        *max = largest(simd, logits);
    }
    is_all_valid
}

/// Asks for the group that lies some way past `group`. The hardware stops at each page's end.
#[inline(always)]
fn prefetch_ahead<T>(group: &[T; GROUP]) {
    const AHEAD: usize = 4096;
    for line in 0..size_of_val(group) / 64 {
        prefetch(group.as_ptr().wrapping_byte_add(AHEAD + 64 * line));
    }
}

/// The largest of a whole number of vectors.
#[inline(always)]
pub(super) fn largest<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let mut max = S::f32s::splat(simd, BANNED);
    for group in values.as_chunks::<GROUP>().0 {
        max = max.max(fold(simd, group));
    }
    max.reduce_max()
}

/// One vector that holds a group's maximum in some lane.
#[inline(always)]
fn fold<S: Simd>(simd: S, group: &Group) -> S::f32s {
    let mut max = S::f32s::from_slice(simd, &group[..S::f32s::LEN]);
    for lanes in group.chunks_exact(S::f32s::LEN).skip(1) {
        max = max.max(S::f32s::from_slice(simd, lanes));
    }
    max
}

#[inline(always)]
fn scan_f32<S: Simd>(simd: S, values: &[f32], maxima: &mut [f32]) -> bool {
    let lanes = S::f32s::LEN;
    // `max` may drop a NaN, but a sum keeps it, and keeps +inf or turns it into one.
    let mut sum = S::f32s::splat(simd, 0.0);
    for (groups, maxima) in values
        .as_chunks::<GROUP>()
        .0
        .chunks_exact(lanes)
        .zip(maxima.chunks_exact_mut(lanes))
    {
        let merged = merge_lanes!(
            simd,
            lanes,
            |index| {
                prefetch_ahead(&groups[index]);
                let mut max = S::f32s::from_slice(simd, &groups[index][..lanes]);
                let mut group_sum = max;
                for values in groups[index].chunks_exact(lanes).skip(1) {
                    let vector = S::f32s::from_slice(simd, values);
                    (max, group_sum) = (max.max(vector), group_sum + vector);
                }
                sum += group_sum;
                max
            },
            |a, b| a.max(b)
        );
        merged.store_slice(maxima);
    }
    sum.simd_lt(f32::INFINITY).all_true()
}

/// Compares 16-bit floats as integers, twice as many to a vector. `infinity` is the bits of +inf.
#[inline(always)]
fn scan_16<S: Simd>(
    simd: S,
    bits: &[u16],
    maxima: &mut [f32],
    infinity: u16,
    widen: impl Fn(u16) -> f32,
) -> bool {
    let lanes = S::f32s::LEN;
    // Negative NaNs are the largest as unsigned integers. Positive ones show in the maxima.
    let mut unsigned_max = S::u16s::splat(simd, 0);
    let mut ordered_max = S::i32s::splat(simd, i32::MIN);
    for (groups, maxima) in bits
        .as_chunks::<GROUP>()
        .0
        .chunks_exact(lanes)
        .zip(maxima.chunks_exact_mut(lanes))
    {
        let merged: S::i32s = merge_lanes!(
            simd,
            lanes,
            |index| {
                prefetch_ahead(&groups[index]);
                let mut max = S::i16s::splat(simd, i16::MIN);
                for bits in groups[index].chunks_exact(2 * lanes) {
                    let unsigned = S::u16s::from_slice(simd, bits);
                    unsigned_max = unsigned_max.max(unsigned);
                    let signed: S::i16s = unsigned.bitcast();
                    max = max.max(signed ^ ((signed >> 15) & i16::MAX));
                }
                max.bitcast::<S::i32s>()
            },
            |a, b| a
                .bitcast::<S::i16s>()
                .max(b.bitcast::<S::i16s>())
                .bitcast::<S::i32s>()
        );
        let ordered = merged.max(merged << 16) >> 16;
        ordered_max = ordered_max.max(ordered);
        let max_bits = ordered ^ ((ordered >> 15) & i32::from(i16::MAX));
        for (max, &bits) in maxima.iter_mut().zip(max_bits.as_slice()) {
            *max = widen(bits as u16);
        }
    }
    unsigned_max.reduce_max() <= 0x8000 | infinity && ordered_max.reduce_max() < infinity.into()
}
