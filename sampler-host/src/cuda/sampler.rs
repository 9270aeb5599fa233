//! The sampler, and its calls that only enqueue.

use std::sync::Arc;

use super::arrays::Arrays;
use super::batch::Uploads;
use super::queue::Queue;
use super::set_pairs::SetPairs;
use super::shard::CudaShard;
use super::slots::DeviceSlots;
use super::step::Pairs;
use super::{Device, DeviceSpan, Graph, Readback, Step, Stream};
use crate::batch::Schedule;
use crate::error::check_range;
use crate::{Acceptance, Capacity, Draft, Error, Logits, Pair, Result};

/// A [`BatchSampler`](crate::BatchSampler) on a CUDA device, where its slots live.
///
/// All of its work goes to one [`Stream`], in the order of the calls. The logits must be ready on
/// that stream. Changing a slot, a mask or parameters never waits for the device.
///
/// New parameters that change a bias, a ban, the n-gram size, top-p decay or which tokens the
/// penalties see make one GPU thread walk the slot's history, while the stream waits. For a long
/// history, `save` the sequence and `insert` it again.
///
/// After an enqueued step the host does not know how long the histories are. A `push` or a
/// `roll_back` that turns out not to fit is then left out, and the slot's next draw or `save` reports
/// [`RefusedUpdate`](crate::RowError::RefusedUpdate).
#[derive(Debug)]
pub struct CudaSampler {
    pub(super) arrays: Arc<Arrays>,
    pub(super) queue: Queue,
    pub(super) slots: DeviceSlots,
    pub(super) set_pairs: SetPairs,
    pub(super) schedule: Schedule,
    pub(super) uploads: Uploads,
    /// For the calls that wait.
    pub(super) readback: Readback,
    /// How many results the last step left, if it can be read back.
    pub(super) readable: usize,
    /// The most pairs in a step that the caller has captured, and may have replayed since.
    pub(super) captured_width: usize,
    /// Arrays of earlier capacities, which a graph of the caller's may still name.
    pub(super) outgrown: Vec<Arc<Arrays>>,
    pub(super) shard: Option<Box<CudaShard>>,
}

impl CudaSampler {
    /// A sampler on the first device, with a stream of its own.
    ///
    /// # Errors
    ///
    /// As for [`Device::new`] and [`with_stream`](Self::with_stream).
    pub fn new(capacity: Capacity) -> Result<Self> {
        capacity.check()?;
        let device = Device::new(0)?;
        Self::with_stream(capacity, &device, Stream::new(&device)?)
    }

    /// A sampler on the given device and stream. It takes all of its device memory now.
    ///
    /// The first on a machine waits for the driver to [compile the kernels](super#starting).
    ///
    /// # Errors
    ///
    /// The capacity is out of range, the stream is another device's or is being captured, or the
    /// driver fails, as when the device lacks the memory.
    pub fn with_stream(capacity: Capacity, device: &Device, stream: Stream) -> Result<Self> {
        capacity.check()?;
        let arrays = Arc::new(Arrays::new(device, capacity)?);
        let mut queue = Queue::new(device, stream, arrays.upload_bytes())?;
        let slots = DeviceSlots::new(arrays.clone(), &mut queue.open()?)?;
        Ok(Self {
            set_pairs: SetPairs::new(&capacity)?,
            schedule: Schedule::new(&capacity)?,
            uploads: Uploads::default(),
            readback: Readback::new(device, &capacity)?,
            readable: 0,
            captured_width: 0,
            outgrown: Vec::new(),
            shard: CudaShard::new(&arrays)?,
            arrays,
            queue,
            slots,
        })
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.queue.device
    }

    /// The device memory that the sampler took when it was built or grew. Logits that are passed
    /// from the host take more.
    pub fn device_bytes(&self) -> usize {
        let all = self.outgrown.iter().chain([&self.arrays]);
        all.map(|arrays| arrays.bytes).sum()
    }

    /// The stream.
    pub fn stream(&self) -> &Stream {
        self.queue.stream()
    }

    /// Moves to another stream, on which work follows all that was enqueued so far.
    ///
    /// # Errors
    ///
    /// The stream is another device's, either stream is being captured, or the driver fails.
    pub fn set_stream(&mut self, stream: Stream) -> Result<()> {
        self.queue.set_stream(stream)
    }

    /// Where a step writes each pair's token, unless it is [told otherwise](Step::tokens_into).
    /// A pair without one gets [`PLACEHOLDER_TOKEN`](super::PLACEHOLDER_TOKEN).
    pub fn tokens(&self) -> DeviceSpan<'_, u32> {
        self.arrays.tokens.span()
    }

    /// Where a step writes each pair's status: 0, or a [`RowError`](crate::RowError) as a `u32`.
    pub fn statuses(&self) -> DeviceSpan<'_, u32> {
        self.arrays.statuses.span()
    }

    /// Enqueues the two launches that draw and record a token for each pair.
    ///
    /// The caller may capture this call in a graph of its own, with pairs on the device or those of
    /// the last [`set_pairs`](Self::set_pairs).
    ///
    /// # Errors
    ///
    /// The logits are not as wide as the vocabulary, there are too many pairs, a pair from the host
    /// names no row or slot or repeats a slot, an array is too short or on another device, or the
    /// driver fails. During a capture, other pairs from the host give
    /// [`CudaError::Capturing`](super::CudaError::Capturing). No slot has then changed.
    pub fn enqueue(&mut self, step: Step<'_>) -> Result<()> {
        let mut queue = self.queue.open_for_capture()?;
        let argument = step.argument(&self.arrays, queue.device())?;
        if let Pairs::Host(pairs) = step.pairs {
            self.slots.registry.check_pairs(
                pairs,
                step.logits.shape.rows,
                self.arrays.capacity.max_batch(),
            )?;
            self.set_pairs.set(&mut queue, &self.arrays, pairs)?;
        }
        // SAFETY: the argument and the pairs have been checked. A `DeviceBuffer` is neither written
        // nor freed until the device is idle, and raw memory has the caller's promise.
        unsafe { self.arrays.run(queue.stream(), argument, step.width())? };
        self.slots.forget_lengths(queue.is_capturing);
        self.readable = step.width();
        if queue.is_capturing {
            self.captured_width = self.captured_width.max(step.width());
        }
        Ok(())
    }

    /// Replaces the pairs that a step captured with [`Step::new`] reads. Its further pairs are
    /// skipped. Every other step with pairs from the host replaces them too.
    ///
    /// # Errors
    ///
    /// There are too many pairs, one names no slot or repeats a slot, the stream is being captured,
    /// or the driver fails.
    pub fn set_pairs(&mut self, pairs: &[Pair]) -> Result<()> {
        self.slots
            .registry
            .check_pairs(pairs, usize::MAX, self.arrays.capacity.max_batch())?;
        self.set_pairs
            .set(&mut self.queue.open()?, &self.arrays, pairs)
    }

    /// Captures a step as a graph, without running it.
    ///
    /// # Errors
    ///
    /// As for [`enqueue`](Self::enqueue). Also if the step has no pairs, or the stream is being
    /// captured.
    pub fn capture(&mut self, step: Step<'_>) -> Result<Graph> {
        let argument = step.argument(&self.arrays, self.device())?;
        check_range("pairs", step.width(), 1, self.arrays.capacity.max_batch())?;
        if let Pairs::Host(pairs) = step.pairs {
            self.slots
                .registry
                .check_pairs(pairs, step.logits.shape.rows, step.width())?;
        }
        let mut queue = self.queue.open()?;
        // SAFETY: the argument is the step's.
        let graph = unsafe { Graph::capture(&queue, &self.arrays, &step, argument)? };
        if let Pairs::Host(pairs) = step.pairs {
            self.set_pairs.set(&mut queue, &self.arrays, pairs)?;
        }
        Ok(graph)
    }

    /// Enqueues a captured step.
    ///
    /// # Errors
    ///
    /// The graph is another sampler's, is older than the last [growth](super#growing), or has room
    /// for fewer pairs than are set; the stream is being captured; or the driver fails.
    pub fn replay(&mut self, graph: &Graph) -> Result<()> {
        if !Arc::ptr_eq(&graph.arrays, &self.arrays) {
            let problem = "was captured by another sampler, or before this one grew";
            return Err(Error::invalid("graph", problem));
        }
        if graph.reads_set_pairs && self.set_pairs.last_used() > graph.width {
            let problem = format_args!(
                "has room for {} pairs, but {} are set",
                graph.width,
                self.set_pairs.last_used()
            );
            return Err(Error::invalid("graph", problem));
        }
        graph.launch(&self.queue.open()?)?;
        self.slots.forget_lengths(false);
        self.readable = graph.width;
        Ok(())
    }

    /// Allocates a place for this sampler's results to arrive in.
    ///
    /// # Errors
    ///
    /// A failure of the driver, such as a lack of memory.
    pub fn new_readback(&self) -> Result<Readback> {
        Readback::new(self.device(), &self.arrays.capacity)
    }

    /// Enqueues a copy of the results of the last step's first `pairs` pairs.
    ///
    /// # Errors
    ///
    /// The last step had fewer pairs, the readback was made for another device or capacity, the
    /// stream is being captured, or the driver fails.
    pub fn read_back(&mut self, pairs: usize, readback: &mut Readback) -> Result<()> {
        check_range("pairs", pairs, 0, self.readable.max(self.captured_width))?;
        readback.request(
            &self.queue.open()?,
            &self.arrays,
            pairs,
            1,
            self.slots.reports_top,
        )
    }

    /// Enqueues [`verify`](crate::BatchSampler::verify), and a copy of its results for
    /// [`Readback::wait_for_verdicts`]. With logits on the device, it does not wait.
    ///
    /// # Errors
    ///
    /// As for `verify`. Also if the readback was made for another device or capacity.
    pub fn enqueue_verify(
        &mut self,
        target: Logits<'_>,
        drafts: &[Draft<'_>],
        rule: Acceptance<'_>,
        readback: &mut Readback,
    ) -> Result<()> {
        readback.check(self.device(), &self.arrays.capacity)?;
        self.launch_verify(target, drafts, rule)?;
        self.slots.forget_lengths(false);
        let (positions, has_top) = (self.schedule.positions, self.slots.reports_top);
        self.queue.open()?.all_or_poison(|queue| {
            readback.request(queue, &self.arrays, drafts.len(), positions, has_top)
        })
    }

    pub(super) fn launch_verify(
        &mut self,
        target: Logits,
        drafts: &[Draft],
        rule: Acceptance,
    ) -> Result<()> {
        let (capacity, mut queue) = (&self.arrays.capacity, self.queue.open()?);
        let [for_target, for_draft] = &mut self.uploads.logits;
        let target = for_target.rows(&queue, target, capacity.vocab)?;
        let draft = rule
            .draft_logits()
            .map(|logits| for_draft.rows(&queue, logits, capacity.vocab))
            .transpose()?;
        let rows = (target.count as usize, draft.map(|rows| rows.count as usize));
        self.schedule
            .plan(drafts, rows, capacity, &mut self.slots.registry)?;
        self.readable = 0;
        // SAFETY: the schedule was planned for these rows.
        unsafe {
            self.arrays
                .verify(&mut queue, &self.schedule, drafts.len(), target, draft)
        }
    }
}
