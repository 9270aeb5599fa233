//! The filter on the CPU.

use sampler_kernels::lmdeploy::probability;

use super::extents;
use crate::error::{check_capacity, check_room};
use crate::{BatchSampler, CpuSampler, Error, Logit, Logits, Pair, Result};

/// The buffers that [`filter`] writes, with a row or an element for each pair.
#[derive(Debug)]
pub struct Sorted<'a, T> {
    /// Rows of `stride`: the kept tokens' probabilities, descending. Later columns are left alone.
    pub probabilities: &'a mut [T],
    /// Columns in a row, at least as many as the vocabulary has tokens.
    pub stride: usize,
    /// Rows of `stride`: their token ids. Equal logits are in the order of their ids.
    pub indices: &'a mut [i32],
    /// How many tokens are kept. A failed or skipped pair keeps 0, which the draw refuses.
    pub kept: &'a mut [i32],
    /// 0, or a [`RowError`](crate::RowError) as a `u32`.
    pub statuses: &'a mut [u32],
}

/// Writes each pair's [`distribution`](BatchSampler::distribution) as sorted probabilities.
///
/// All of the slot's edits and filters apply. Nothing is recorded, so penalties count a drawn token
/// only once it is [pushed](BatchSampler::push). A push does not steer Mirostat, whose `mu` stays put.
///
/// # Errors
///
/// As for [`sample`](BatchSampler::sample). Also if `stride` is below the vocabulary, or a buffer
/// is too short. Nothing is then written.
pub fn filter<T: Logit>(
    sampler: &mut CpuSampler,
    logits: Logits<'_>,
    pairs: &[Pair],
    sorted: Sorted<'_, T>,
) -> Result<()> {
    let (capacity, stride) = (sampler.capacity(), sorted.stride);
    check_capacity("batch", pairs.len(), capacity.max_batch())?;
    logits.on_host(capacity.vocab)?;
    let lengths = [
        sorted.probabilities.len(),
        sorted.indices.len(),
        sorted.kept.len(),
        sorted.statuses.len(),
    ];
    for ((field, needed), len) in extents::of_filter(pairs.len(), stride, capacity.vocab)?
        .into_iter()
        .zip(lengths)
    {
        check_room(field, len, needed)?;
    }

    // Past this check only a row can fail, so a refused call has written nothing.
    sampler.check_call(logits, pairs)?;
    for (row, &pair) in pairs.iter().enumerate() {
        let (tokens, status) = match sampler.distribution(logits, pair) {
            Err(Error::Row(error)) => (Vec::new(), error as u32),
            tokens => (tokens?, 0),
        };
        (sorted.kept[row], sorted.statuses[row]) = (tokens.len() as i32, status);
        for (token, place) in tokens.into_iter().zip(row * stride..) {
            sorted.probabilities[place] = T::narrowed(probability(token.logprob));
            sorted.indices[place] = token.id as i32;
        }
    }
    Ok(())
}
