//! The filter: a step that describes its pairs, and the launches that sort what they keep.

use std::sync::Arc;

use sampler_kernels::launch::{self, Address, FINISH_SHARED_BYTES, FINISH_THREADS, MAP_THREADS};
use sampler_kernels::lmdeploy::launch::{MERGE_WAYS, Merge, Runs, SORT_TILE, TileSort};
use sampler_kernels::plan::Task;
use sampler_kernels::rank::Key;

use super::uses::{self, Use, address, writes};
use crate::batch::Shape;
use crate::cuda::arrays::Arrays;
use crate::cuda::kernel::Kernel;
use crate::cuda::logits::rows_at;
use crate::cuda::memory::{Allocation, Array};
use crate::cuda::step::Pairs;
use crate::cuda::{CudaSampler, Device, DeviceSpan, DeviceValue, Step, Stream};
use crate::lmdeploy::extents;
use crate::{Error, Logit, Pair, Result};

/// [`lmdeploy::Sorted`](crate::lmdeploy::Sorted) in device memory. That page has the details.
#[derive(Clone, Copy, Debug)]
pub struct Sorted<'a, T> {
    /// Rows of `stride`: the kept tokens' probabilities, descending.
    pub probabilities: DeviceSpan<'a, T>,
    /// Columns in a row.
    pub stride: usize,
    /// Rows of `stride`: their token ids.
    pub indices: DeviceSpan<'a, i32>,
    /// How many tokens each pair keeps.
    pub kept: DeviceSpan<'a, i32>,
    /// Each pair's status.
    pub statuses: DeviceSpan<'a, u32>,
}

/// [`lmdeploy::filter`](crate::lmdeploy::filter) for one [`CudaSampler`], with the memory to sort in.
///
/// It must outlive the replays of any graph in which it was captured.
#[derive(Debug)]
pub struct Filter {
    arrays: Arc<Arrays>,
    sort_tiles: Kernel<TileSort>,
    merge_runs: Kernel<Merge>,
    /// Each merge reads one and writes the other.
    rooms: [Room; 2],
    tiles: u32,
}

#[derive(Debug)]
struct Room {
    keys: Array<Key>,
    lengths: Array<u32>,
}

impl Room {
    fn new(device: &Device, tiles: usize) -> Result<Self> {
        Ok(Self {
            keys: Array::new(Allocation::new::<Key>(device, tiles * SORT_TILE as usize)?),
            lengths: Array::new(Allocation::new::<u32>(device, tiles)?),
        })
    }

    fn runs(&self) -> Runs {
        Runs {
            keys: self.keys.start(),
            lengths: self.lengths.start(),
        }
    }
}

impl Filter {
    /// Takes up to 16 bytes of device memory for each token of each pair that `sampler` has room for.
    ///
    /// # Errors
    ///
    /// A failure of the driver, such as a lack of memory.
    pub fn new(sampler: &CudaSampler) -> Result<Self> {
        let (device, capacity) = (sampler.device(), &sampler.arrays.capacity);
        let tiles = (capacity.vocab as u32).div_ceil(SORT_TILE);
        let all_tiles = capacity.max_batch() * tiles as usize;
        // A lone merge writes straight to the caller's buffers.
        let if_merged_twice = if tiles > MERGE_WAYS { all_tiles } else { 0 };
        Ok(Self {
            arrays: sampler.arrays.clone(),
            sort_tiles: Kernel::new(device, c"sort_tiles", FINISH_THREADS, FINISH_SHARED_BYTES)?,
            merge_runs: Kernel::new(device, c"merge_runs", MAP_THREADS, 0)?,
            rooms: [
                Room::new(device, all_tiles)?,
                Room::new(device, if_merged_twice)?,
            ],
            tiles,
        })
    }

    /// The device memory that it took.
    pub fn device_bytes(&self) -> usize {
        let bytes = |room: &Room| room.keys.allocation.bytes + room.lengths.allocation.bytes;
        self.rooms.iter().map(bytes).sum()
    }

    /// Enqueues, on the sampler's stream, the launches that fill `sorted` for each pair of `step`.
    ///
    /// The pairs are taken as [`CudaSampler::enqueue`] takes them. The step must name no outputs.
    ///
    /// # Safety
    ///
    /// While this work may run, work on another stream must neither use a buffer that it writes nor
    /// write one that it reads.
    ///
    /// # Errors
    ///
    /// As for [`CudaSampler::enqueue`]. Also if the sampler is not this filter's, `stride` is below
    /// the vocabulary, or a buffer is too short or overlaps one that is written.
    pub unsafe fn enqueue<T: Logit + DeviceValue>(
        &mut self,
        sampler: &mut CudaSampler,
        step: Step<'_>,
        sorted: Sorted<'_, T>,
    ) -> Result<()> {
        let (arrays, width) = (&self.arrays, step.width());
        if !Arc::ptr_eq(arrays, &sampler.arrays) {
            return Err(Error::invalid(
                "sampler",
                "is not the one that the filter was made for",
            ));
        }
        let mut queue = sampler.queue.open_for_capture()?;
        let argument = launch::StepArgs {
            task: Task::Describe,
            tokens: Address::NULL,
            statuses: Address::NULL,
            ..step.argument(arrays, queue.device())?
        };
        sorted.check(queue.device(), &step, &argument)?;
        if let Pairs::Host(pairs) = step.pairs {
            let (rows, most) = (step.logits.shape.rows, arrays.capacity.max_batch());
            sampler.slots.registry.check_pairs(pairs, rows, most)?;
            sampler.set_pairs.set(&mut queue, arrays, pairs)?;
        }
        if width == 0 {
            return Ok(());
        }
        sampler.readable = 0;
        // SAFETY: the argument, the pairs and the buffers have been checked, and the sampler's queue
        // keeps the uses of the rooms in order.
        unsafe {
            arrays.run(queue.stream(), argument, width)?;
            self.sort(queue.stream(), argument, width, sorted)
        }
    }

    /// # Safety
    ///
    /// The context must be current, `step` must have run on `stream` for `width` pairs, and `sorted`
    /// must have been checked for them.
    unsafe fn sort<T: Logit + DeviceValue>(
        &self,
        stream: &Stream,
        step: launch::StepArgs,
        width: usize,
        sorted: Sorted<T>,
    ) -> Result<()> {
        let (grid, runs) = ([self.tiles, width as u32], self.rooms[0].runs());
        let shape = Shape {
            rows: width,
            vocab: step.vocab as usize,
            stride: sorted.stride,
        };
        let mut merge = Merge {
            from: runs,
            to: self.rooms[1].runs(),
            run_tiles: 1,
            stride: sorted.stride as u32,
            described: step.kept,
            outcomes: step.outcomes,
            probabilities: rows_at(sorted.probabilities.address(), T::KERNEL_DTYPE, shape),
            indices: address(sorted.indices),
            kept: address(sorted.kept),
            statuses: address(sorted.statuses),
        };
        // SAFETY: the caller's promise. The rooms were sized for as many pairs as a step can have.
        unsafe {
            self.sort_tiles
                .launch(stream, grid, TileSort { step, runs })?;
            loop {
                self.merge_runs.launch(stream, grid, merge)?;
                merge.run_tiles *= MERGE_WAYS;
                if merge.run_tiles >= self.tiles {
                    return Ok(());
                }
                (merge.from, merge.to) = (merge.to, merge.from);
            }
        }
    }
}

impl<T: DeviceValue> Sorted<'_, T> {
    fn check(&self, device: &Device, step: &Step, argument: &launch::StepArgs) -> Result<()> {
        if let Some((field, _)) = step
            .spans()
            .find(|(field, _)| !["logits", "pairs"].contains(field))
        {
            return Err(Error::invalid(
                field,
                "cannot be given to a filter, which writes only `sorted`",
            ));
        }
        let inputs = step.spans().map(|(field, span)| {
            let used = Use {
                span,
                element_bytes: match field {
                    "logits" => argument.logits.dtype.size(),
                    _ => size_of::<Pair>(),
                },
                is_written: false,
            };
            ((field, span.len), Some(used))
        });
        let outputs = [
            writes(self.probabilities),
            writes(self.indices),
            writes(self.kept),
            writes(self.statuses),
        ];
        let extents = extents::of_filter(step.width(), self.stride, argument.vocab as usize)?;
        uses::check(
            device,
            inputs.chain(extents.into_iter().zip(outputs.map(Some))),
        )
    }
}
