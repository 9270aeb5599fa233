//! The draw on the CPU.

use sampler_kernels::lmdeploy::{Passes, Scale, choose, magnitude};
use sampler_kernels::mass::Mass;
use sampler_kernels::outcome::Status;

use super::{CurandState, LIST_PITCH, extents};
use crate::error::check_room;
use crate::{Logit, Result};

/// The buffers of [`invoke_sampling`]: the fields of LMDeploy's `SamplingParams`, and three more.
///
/// Unless stated, a buffer has an element for each row. It may be longer. The three `sampled_`
/// buffers are a list of the first columns, and are all set or all unset.
#[derive(Debug)]
pub struct SamplingParams<'a, T, G> {
    /// Rows of `stride` **probabilities**, despite the name. They need not add up to 1.
    pub logits: &'a [T],
    /// Columns in a row.
    pub stride: usize,
    /// Rows of `stride`: each column's token id, which is passed on as it is.
    pub indices: &'a [i32],
    /// How many of a row's first columns count, from 1 to `stride`.
    pub kept: &'a [i32],
    /// The generators. Each advances by one word.
    pub curandstate: &'a mut [G],
    /// How many rows there are.
    pub batch_size: usize,
    /// Takes the drawn token.
    pub output_ids: &'a mut [i32],
    /// Goes up by 1.
    pub sequence_length: &'a mut [i32],
    /// Rows of [`LIST_PITCH`]: the first columns' logprobs. Later entries are left alone. A column that
    /// is drawn from beyond the list takes its last entry.
    pub sampled_logprobs: Option<&'a mut [T]>,
    /// Rows of [`LIST_PITCH`]: the token ids of those entries.
    pub sampled_indexes: Option<&'a mut [i32]>,
    /// Takes the number of entries: `kept`, or [`LIST_PITCH`] if that is less.
    pub sampled_nums: Option<&'a mut [i32]>,
    /// Takes the drawn token's logprob, which is finite.
    pub output_logprobs: Option<&'a mut [f32]>,
    /// Takes the drawn token's column, from 0.
    pub output_positions: Option<&'a mut [i32]>,
    /// Takes 0, or a [`RowError`](crate::RowError) as a `u32`. Then nothing else of the row changes.
    pub statuses: &'a mut [u32],
}

/// Draws a token from each row.
///
/// With `u` from `curand_uniform`, the column is the first whose running sum is above `u` times the
/// kept total. For `u = 1` it is the last whose probability is not 0. Logprobs are those of a
/// probability divided by that total.
///
/// # Errors
///
/// `stride` or `batch_size` is out of range, a buffer is too short, or only some of the list's
/// three buffers are set. Nothing is then written. A bad row is no error: it gets a status.
pub fn invoke_sampling<T: Logit, G: CurandState>(
    mut params: SamplingParams<'_, T, G>,
) -> Result<()> {
    params.check()?;
    for row in 0..params.batch_size {
        params.statuses[row] = params.draw(row).err().unwrap_or(Status::Ok) as u32;
    }
    Ok(())
}

impl<T: Logit, G: CurandState> SamplingParams<'_, T, G> {
    fn check(&self) -> Result<()> {
        let list = [
            self.sampled_logprobs.as_deref().map(<[_]>::len),
            self.sampled_indexes.as_deref().map(<[_]>::len),
            self.sampled_nums.as_deref().map(<[_]>::len),
        ];
        let lengths = [
            Some(self.logits.len()),
            Some(self.indices.len()),
            Some(self.kept.len()),
            Some(self.curandstate.len()),
            Some(self.output_ids.len()),
            Some(self.sequence_length.len()),
            list[0],
            list[1],
            list[2],
            self.output_logprobs.as_deref().map(<[_]>::len),
            self.output_positions.as_deref().map(<[_]>::len),
            Some(self.statuses.len()),
        ];
        extents::of_draw(self.batch_size, self.stride, list.map(|len| len.is_some()))?
            .into_iter()
            .zip(lengths)
            .try_for_each(|((field, needed), len)| {
                len.map_or(Ok(()), |len| check_room(field, len, needed))
            })
    }

    fn draw(&mut self, row: usize) -> Result<(), Status> {
        let (start, mut state) = (row * self.stride, self.curandstate[row]);
        let (probabilities, ids) = (&self.logits[start..], &self.indices[start..]);
        let (kept, stride) = (self.kept[row], self.stride as u32);
        let choice = choose(
            &mut Columns(probabilities),
            kept,
            stride,
            state.take_uniform(),
        )?;
        let logprob_of = |column: u32| choice.logprob(probabilities[column as usize].widened());

        self.curandstate[row] = state;
        self.output_ids[row] = ids[choice.column as usize];
        self.sequence_length[row] = self.sequence_length[row].wrapping_add(1);
        if let Some(logprobs) = &mut self.output_logprobs {
            logprobs[row] = logprob_of(choice.column);
        }
        if let Some(positions) = &mut self.output_positions {
            positions[row] = choice.column as i32;
        }
        if let (Some(logprobs), Some(indexes), Some(nums)) = (
            &mut self.sampled_logprobs,
            &mut self.sampled_indexes,
            &mut self.sampled_nums,
        ) {
            nums[row] = choice.listed as i32;
            for (entry, place) in (0..choice.listed).zip(row * LIST_PITCH..) {
                let column = choice.listed_column(entry);
                logprobs[place] = T::narrowed(logprob_of(column));
                indexes[place] = ids[column as usize];
            }
        }
        Ok(())
    }
}

/// The probabilities from a row's start on.
struct Columns<'a, T>(&'a [T]);

impl<T: Logit> Columns<'_, T> {
    fn first(&self, len: u32) -> impl Iterator<Item = f32> {
        self.0[..len as usize].iter().map(|value| value.widened())
    }
}

impl<T: Logit> Passes for Columns<'_, T> {
    fn largest(&mut self, len: u32) -> u32 {
        self.first(len).map(magnitude).fold(0, u32::max)
    }

    fn total(&mut self, len: u32, scale: Scale) -> Mass {
        self.first(len).map(|value| scale.mass(value)).sum()
    }

    fn crossing(&mut self, len: u32, scale: Scale, target: Mass) -> u32 {
        let mut sum = 0;
        let is_short = |&value: &f32| {
            sum += scale.mass(value);
            sum <= target
        };
        self.first(len - 1).take_while(is_short).count() as u32
    }
}
