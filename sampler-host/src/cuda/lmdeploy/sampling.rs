//! The draw, and the seeding of its generators.

use sampler_kernels::launch::{FINISH_SHARED_BYTES, FINISH_THREADS, MAP_THREADS};
use sampler_kernels::lmdeploy::launch::{Seeding, SortedDraw, States};

use super::uses::{self, address, reads, writes};
use crate::batch::Shape;
use crate::cuda::context::Current;
use crate::cuda::kernel::Kernel;
use crate::cuda::logits::rows_at;
use crate::cuda::{Device, DeviceSpan, DeviceValue, Stream};
use crate::error::{check_length, check_range};
use crate::lmdeploy::{CurandState, LIST_PITCH, extents};
use crate::{Logit, Result};

/// [`lmdeploy::SamplingParams`](crate::lmdeploy::SamplingParams) in device memory. That page has
/// the details.
#[derive(Clone, Copy, Debug)]
pub struct SamplingParams<'a, T, G> {
    /// Rows of `stride` **probabilities**.
    pub logits: DeviceSpan<'a, T>,
    /// Columns in a row.
    pub stride: usize,
    /// Rows of `stride` token ids.
    pub indices: DeviceSpan<'a, i32>,
    /// How many of a row's first columns count.
    pub kept: DeviceSpan<'a, i32>,
    /// The generators.
    pub curandstate: DeviceSpan<'a, G>,
    /// How many rows there are.
    pub batch_size: usize,
    /// Takes the drawn token.
    pub output_ids: DeviceSpan<'a, i32>,
    /// Goes up by 1.
    pub sequence_length: DeviceSpan<'a, i32>,
    /// Rows of [`LIST_PITCH`]: the first columns' logprobs.
    pub sampled_logprobs: Option<DeviceSpan<'a, T>>,
    /// Rows of [`LIST_PITCH`]: the token ids of those entries.
    pub sampled_indexes: Option<DeviceSpan<'a, i32>>,
    /// Takes the number of entries.
    pub sampled_nums: Option<DeviceSpan<'a, i32>>,
    /// Takes the drawn token's logprob.
    pub output_logprobs: Option<DeviceSpan<'a, f32>>,
    /// Takes the drawn token's column.
    pub output_positions: Option<DeviceSpan<'a, i32>>,
    /// Takes the row's status.
    pub statuses: DeviceSpan<'a, u32>,
}

/// The draw's kernels on one device. It needs no sampler, and takes no memory.
///
/// Dropping it waits for the device.
#[derive(Debug)]
pub struct Sampling {
    device: Device,
    seed_states: Kernel<Seeding>,
    draw_sorted: Kernel<SortedDraw>,
}

fn states_at<G: CurandState + DeviceValue>(span: DeviceSpan<G>) -> States {
    States {
        start: address(span).cast(),
        kind: G::KIND,
    }
}

impl Sampling {
    /// Loads the kernels.
    ///
    /// # Errors
    ///
    /// A failure of the driver.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            seed_states: Kernel::new(device, c"seed_states", MAP_THREADS, 0)?,
            draw_sorted: Kernel::new(device, c"draw_sorted", FINISH_THREADS, FINISH_SHARED_BYTES)?,
            device: device.clone(),
        })
    }

    /// Enqueues [`init_states`](crate::lmdeploy::init_states). To seed some of an array's states,
    /// pass a [slice](DeviceSpan::slice) of it.
    ///
    /// # Errors
    ///
    /// There are not as many seeds as states, the two overlap, they or the stream are another
    /// device's, or the driver fails.
    pub fn init_states<G: CurandState + DeviceValue>(
        &self,
        states: DeviceSpan<'_, G>,
        seeds: DeviceSpan<'_, u64>,
        stream: &Stream,
    ) -> Result<()> {
        let count = states.len();
        check_length("seeds", seeds.len(), count)?;
        check_range("states", count, 0, i32::MAX as usize)?;
        let buffers = [
            (("seeds", count), Some(reads(seeds))),
            (("states", count), Some(writes(states))),
        ];
        uses::check(&self.device, buffers.into_iter())?;
        let _current = self.enter(stream)?;
        if count == 0 {
            return Ok(());
        }
        let seeding = Seeding {
            states: states_at(states),
            seeds: address(seeds),
            count: count as u32,
        };
        let blocks = seeding.count.div_ceil(MAP_THREADS);
        // SAFETY: the buffers have been checked, and stay allocated until the device is idle.
        unsafe { self.seed_states.launch(stream, [blocks, 1], seeding) }
    }

    /// Enqueues [`invoke_sampling`](crate::lmdeploy::invoke_sampling), as one launch.
    ///
    /// # Safety
    ///
    /// While this work may run, work on another stream must neither use a buffer that it writes nor
    /// write one that it reads.
    ///
    /// # Errors
    ///
    /// As on the CPU. Also if a buffer overlaps one that is written, a buffer or the stream is
    /// another device's, or the driver fails.
    pub unsafe fn invoke<T: Logit + DeviceValue, G: CurandState + DeviceValue>(
        &self,
        params: SamplingParams<'_, T, G>,
        stream: &Stream,
    ) -> Result<()> {
        params.check(&self.device)?;
        let _current = self.enter(stream)?;
        if params.batch_size == 0 {
            return Ok(());
        }
        let grid = [params.batch_size as u32, 1];
        // SAFETY: the buffers have been checked, and stay allocated until the device is idle. The
        // kernel checks `kept` itself, and no other value in them leads to an address.
        unsafe { self.draw_sorted.launch(stream, grid, params.argument()) }
    }

    fn enter(&self, stream: &Stream) -> Result<Current> {
        stream.check_device(&self.device)?;
        self.device.enter()
    }
}

impl Drop for Sampling {
    fn drop(&mut self) {
        // Callers may count on this before they free memory that they lent. After a failed wait
        // nothing runs anyway.
        _ = self.device.synchronize();
    }
}

impl<T: Logit + DeviceValue, G: CurandState + DeviceValue> SamplingParams<'_, T, G> {
    fn check(&self, device: &Device) -> Result<()> {
        let list = [
            self.sampled_logprobs.map(writes),
            self.sampled_indexes.map(writes),
            self.sampled_nums.map(writes),
        ];
        let buffers = [
            Some(reads(self.logits)),
            Some(reads(self.indices)),
            Some(reads(self.kept)),
            Some(writes(self.curandstate)),
            Some(writes(self.output_ids)),
            Some(writes(self.sequence_length)),
            list[0],
            list[1],
            list[2],
            self.output_logprobs.map(writes),
            self.output_positions.map(writes),
            Some(writes(self.statuses)),
        ];
        let has_list = list.map(|used| used.is_some());
        let extents = extents::of_draw(self.batch_size, self.stride, has_list)?;
        uses::check(device, extents.into_iter().zip(buffers))
    }

    fn argument(&self) -> SortedDraw {
        let rows = |span: Option<DeviceSpan<T>>, stride| {
            let shape = Shape {
                rows: self.batch_size,
                vocab: stride,
                stride,
            };
            rows_at(address::<T>(span).0, T::KERNEL_DTYPE, shape)
        };
        SortedDraw {
            probabilities: rows(Some(self.logits), self.stride),
            indices: address(self.indices),
            kept: address(self.kept),
            states: states_at(self.curandstate),
            output_ids: address(self.output_ids),
            sequence_length: address(self.sequence_length),
            sampled_logprobs: rows(self.sampled_logprobs, LIST_PITCH),
            sampled_indexes: address(self.sampled_indexes),
            sampled_nums: address(self.sampled_nums),
            output_logprobs: address(self.output_logprobs),
            output_positions: address(self.output_positions),
            statuses: address(self.statuses),
            stride: self.stride as u32,
        }
    }
}
