//! The steps of a CUDA sampler that holds a slice of each row.

mod arrays;
mod on_host;

use std::sync::Arc;

use sampler_kernels::launch::{Address, Rows, StepArgs};
use sampler_kernels::plan::Task;
use sampler_kernels::shard::Round;
use sampler_kernels::shard::launch::ShardArgs;

pub(super) use arrays::ShardArrays;

use super::arrays::Arrays;
use super::buffer::RawSpan;
use super::memory::Allocation;
use super::queue::Open;
use super::step::Pairs;
use super::{CudaSampler, DeviceSpan, Step};
use crate::error::{check_room, filled, reserve};
use crate::shard::{Progress, check_fault, no_shard};
use crate::{Error, Pair, Result};

/// What the host keeps from one call of a shard's step to the next.
#[derive(Debug)]
pub(super) struct CudaShard {
    progress: Progress,
    /// The draw that is under way, and how many pairs it has.
    step: (StepArgs, usize),
    /// Keeps its outputs from being freed before the merge.
    owners: [Option<Arc<Allocation>>; 2],
    /// The pairs and the message of the calls that wait.
    pairs: Vec<Pair>,
    message: Vec<u32>,
}

impl CudaShard {
    /// `None` if the sampler is no shard.
    pub fn new(arrays: &Arrays) -> Result<Option<Box<Self>>> {
        let Some(shard) = arrays.capacity.shard else {
            return Ok(None);
        };
        let progress = Progress::new(shard, &arrays.capacity);
        Ok(Some(Box::new(Self {
            step: (arrays.step(Task::Draw, Rows::EMPTY), 0),
            owners: Default::default(),
            pairs: reserve(arrays.capacity.max_batch())?,
            message: filled(progress.setup.most_message_words(), 0)?,
            progress,
        })))
    }

    fn args(&self, own: &ShardArrays, gathered: u64, message: u64) -> ShardArgs {
        ShardArgs {
            step: self.step.0,
            memory: own.memory(),
            message: Address::new(message),
            gathered: Address::new(gathered),
            setup: self.progress.setup,
            width: self.step.1 as u32,
            fault: self.progress.fault,
        }
    }

    /// Starts a step with its checked argument and width, or with the refusal of them.
    ///
    /// # Safety
    ///
    /// As for [`ShardArrays::offer`].
    unsafe fn launch_offer(
        &mut self,
        (queue, arrays): (&Open, &Arrays),
        checked: Result<(StepArgs, usize)>,
        message: u64,
    ) -> Result<()> {
        let own = arrays.shard()?;
        self.progress.offer();
        self.step =
            (self.progress.hold(checked)).unwrap_or((arrays.step(Task::Draw, Rows::EMPTY), 0));
        // SAFETY: the caller's promise.
        let launched = unsafe { own.offer(queue.stream(), self.args(own, 0, message)) };
        launched.inspect_err(|_| self.progress.give_up())
    }

    /// # Safety
    ///
    /// As for [`ShardArrays::receive`], and the progress must have taken the messages in.
    unsafe fn launch_answer(
        &mut self,
        (queue, arrays): (&Open, &Arrays),
        offers: u64,
        message: u64,
    ) -> Result<()> {
        let own = arrays.shard()?;
        // SAFETY: the caller's promise.
        let launched = unsafe {
            own.receive(
                queue.stream(),
                Round::Offers,
                self.args(own, offers, message),
            )
        };
        launched.inspect_err(|_| self.progress.give_up())
    }

    /// Ends the step, and gives any error that the host knows of.
    ///
    /// # Safety
    ///
    /// As for [`launch_answer`](Self::launch_answer).
    unsafe fn launch_merge(
        &mut self,
        (queue, arrays): (&Open, &Arrays),
        round: Round,
        gathered: u64,
    ) -> Result<()> {
        let own = arrays.shard()?;
        let args = self.args(own, gathered, 0);
        // SAFETY: the caller's promise. The outputs have been kept alive, or have the caller's own.
        unsafe {
            own.receive(queue.stream(), round, args)?;
            own.commit(queue.stream(), args)?;
        }
        self.progress.release()?;
        check_fault(self.progress.fault)
    }
}

/// Refuses room for a message that is on another device, or too short.
fn check_message(queue: &Open, message: RawSpan, words: usize) -> Result<()> {
    message.check_device("message", queue.device())?;
    check_room("message", message.len, words)
}

/// A [shard](crate::Shard)'s step, with its messages in device memory.
///
/// These only enqueue, so the caller's all-gathers can go between them on the sampler's stream, and a
/// graph of the caller's can capture all of it. As with the calls that wait, a bad step still sends
/// its messages, and [`enqueue_merge`](Self::enqueue_merge) gives its error.
impl CudaSampler {
    /// Enqueues [`offer`](crate::BatchSampler::offer). The step's logits are the slices. The offer
    /// fills the first [`offer_len`](crate::Capacity::offer_len) words of `message`.
    ///
    /// # Errors
    ///
    /// The sampler is no shard, `message` is too short or on another device, or the driver fails.
    pub fn enqueue_offer<'a>(
        &mut self,
        step: Step<'_>,
        message: impl Into<DeviceSpan<'a, u32>>,
    ) -> Result<()> {
        let (shard, arrays) = (self.shard.as_mut().ok_or_else(no_shard)?, &*self.arrays);
        let (mut queue, message) = (self.queue.open_for_capture()?, message.into().raw);
        check_message(
            &queue,
            message,
            shard.progress.setup.message_words(Round::Offers),
        )?;
        let mut check = || {
            let shape = step.logits.shape;
            shard.progress.check_width(shape.vocab)?;
            let argument = step.argument_for(shape.vocab, arrays, queue.device())?;
            if let Pairs::Host(pairs) = step.pairs {
                let most = arrays.capacity.max_batch();
                self.slots.registry.check_pairs(pairs, shape.rows, most)?;
                self.set_pairs.set(&mut queue, arrays, pairs)?;
            }
            Ok((argument, step.width()))
        };
        let checked = check();
        shard.pairs.clear();
        shard.owners = step.output_owners().map(|owner| owner.cloned());
        // SAFETY: all has been checked, as in `enqueue`.
        unsafe { shard.launch_offer((&queue, arrays), checked, message.address) }
    }

    /// Enqueues [`answer`](crate::BatchSampler::answer), which needs no logits here. The answer fills
    /// the first [`answer_len`](crate::Capacity::answer_len) words of `message`.
    ///
    /// # Errors
    ///
    /// As for [`enqueue_offer`](Self::enqueue_offer), or the call is out of turn.
    pub fn enqueue_answer<'a>(
        &mut self,
        offers: impl Into<DeviceSpan<'a, u32>>,
        message: impl Into<DeviceSpan<'a, u32>>,
    ) -> Result<()> {
        let (offers, message) = (offers.into().raw, message.into().raw);
        let (shard, queue) = (
            self.shard.as_mut().ok_or_else(no_shard)?,
            self.queue.open_for_capture()?,
        );
        let (progress, words) = (&mut shard.progress, self.arrays.capacity.answer_len());
        check_message(&queue, message, words)?;
        progress.answer(offers.len)?;
        progress.hold(offers.check_device("offers", queue.device()));
        let end =
            |address: u64, words: usize| address.saturating_add((words as u64).saturating_mul(4));
        if message.address < end(offers.address, offers.len)
            && offers.address < end(message.address, words)
        {
            progress.hold::<()>(Err(Error::invalid("message", "overlaps `offers`")));
        }
        // SAFETY: both have been checked, and a fault keeps the kernel from reading bad offers.
        unsafe { shard.launch_answer((&queue, &self.arrays), offers.address, message.address) }
    }

    /// Enqueues [`merge`](crate::BatchSampler::merge). Tokens and statuses go where the offer's step
    /// said, and [`read_back`](Self::read_back) works as after [`enqueue`](Self::enqueue).
    ///
    /// If the device finds a fault, every pair gets [`FailedExchange`](crate::RowError::FailedExchange),
    /// and [`Draws::check_exchange`](crate::Draws::check_exchange) names the rank.
    ///
    /// # Errors
    ///
    /// As for [`enqueue`](Self::enqueue), if this step's offer had that fault. Also if messages had the
    /// wrong length or lay on another device, or the call is out of turn. No slot has then changed.
    pub fn enqueue_merge<'a>(&mut self, gathered: impl Into<DeviceSpan<'a, u32>>) -> Result<()> {
        let (shard, queue) = (
            self.shard.as_mut().ok_or_else(no_shard)?,
            self.queue.open_for_capture()?,
        );
        let gathered = gathered.into().raw;
        let round = shard.progress.merge(gathered.len)?;
        shard
            .progress
            .hold(gathered.check_device("gathered", queue.device()));
        self.readable = shard.step.1.max(1);
        // SAFETY: the messages have been checked, and a fault keeps the kernel from reading bad ones.
        unsafe { shard.launch_merge((&queue, &self.arrays), round, gathered.address)? };
        self.slots.forget_lengths(queue.is_capturing);
        if queue.is_capturing {
            self.captured_width = self.captured_width.max(self.readable);
        }
        Ok(())
    }
}
