//! A shard's calls whose messages lie on the host. They wait for the device.

use sampler_kernels::launch::{Address, StepArgs};
use sampler_kernels::plan::Task;
use sampler_kernels::shard::{Fault, Round};

use super::CudaShard;
use crate::cuda::CudaSampler;
use crate::cuda::arrays::Arrays;
use crate::cuda::queue::Open;
use crate::shard::no_shard;
use crate::{Draws, Logits, Pair, Result};

impl CudaShard {
    /// Copies messages that the progress has taken in, unless they will not be read.
    fn upload(&mut self, queue: &mut Open, arrays: &Arrays, gathered: &[u32]) -> Result<u64> {
        let address = arrays.shard()?.gathered.start();
        if self.progress.fault == Fault::NONE {
            // SAFETY: without a fault they have their due length, for which there is room.
            unsafe { queue.upload(address, gathered) }.inspect_err(|_| self.progress.give_up())?;
        }
        Ok(address.0)
    }

    fn download(&mut self, queue: &mut Open, arrays: &Arrays, round: Round) -> Result<&[u32]> {
        let message = &mut self.message[..self.progress.setup.message_words(round)];
        // SAFETY: the last launch has written that many words.
        unsafe { queue.download(message, arrays.shard()?.message.start())? };
        Ok(message)
    }
}

impl CudaSampler {
    pub(in crate::cuda) fn offer_to_host(
        &mut self,
        logits: Logits,
        pairs: &[Pair],
    ) -> Result<&[u32]> {
        let (shard, arrays) = (self.shard.as_mut().ok_or_else(no_shard)?, &*self.arrays);
        let mut queue = self.queue.open()?;
        shard.pairs.clear();
        let mut check = || {
            shard.progress.check_width(logits.vocab())?;
            let most = arrays.capacity.max_batch();
            self.slots
                .registry
                .check_pairs(pairs, logits.rows(), most)?;
            let rows = self.uploads.logits[0].rows(&queue, logits, logits.vocab())?;
            // SAFETY: checked pairs are within the capacity.
            unsafe { queue.upload(arrays.call_pairs.start().cast(), pairs)? };
            shard.pairs.extend(pairs);
            let step = StepArgs {
                tokens: Address::new(arrays.tokens.span().address()),
                statuses: Address::new(arrays.statuses.span().address()),
                ..arrays.step(Task::Draw, rows)
            };
            Ok((step, pairs.len()))
        };
        let checked = check();
        // SAFETY: the rows and the pairs have been checked, and the array has room for any message.
        unsafe {
            shard.launch_offer((&queue, arrays), checked, arrays.shard()?.message.start().0)?
        };
        shard.download(&mut queue, arrays, Round::Offers)
    }

    pub(in crate::cuda) fn answer_to_host(&mut self, offers: &[u32]) -> Result<&[u32]> {
        let (shard, arrays) = (self.shard.as_mut().ok_or_else(no_shard)?, &*self.arrays);
        let mut queue = self.queue.open()?;
        shard.progress.answer(offers.len())?;
        let offers = shard.upload(&mut queue, arrays, offers)?;
        // SAFETY: the two arrays are apart, and have room for any messages.
        unsafe {
            shard.launch_answer((&queue, arrays), offers, arrays.shard()?.message.start().0)?
        };
        shard.download(&mut queue, arrays, Round::Answers)
    }

    pub(in crate::cuda) fn merge_from_host(&mut self, gathered: &[u32]) -> Result<&Draws> {
        let (shard, arrays) = (self.shard.as_mut().ok_or_else(no_shard)?, &*self.arrays);
        let mut queue = self.queue.open()?;
        let (round, width) = (shard.progress.merge(gathered.len())?, shard.step.1);
        let gathered = shard.upload(&mut queue, arrays, gathered)?;
        self.readable = width;
        // SAFETY: the messages have been uploaded, unless there is a fault.
        unsafe { shard.launch_merge((&queue, arrays), round, gathered)? };
        // A step without pairs leaves one outcome too, for its fault.
        queue.all_or_poison(|queue| {
            self.readback
                .request(queue, arrays, width.max(1), 1, self.slots.reports_top)?;
            self.readback.wait().map(drop)
        })?;
        self.readback.wait()?.check_exchange()?;
        let draws = self.readback.first(width);
        if shard.pairs.len() == width {
            self.slots.note_draws(&shard.pairs, draws);
        } else {
            // The offer was enqueued, with pairs that the host may never have seen.
            self.slots.forget_lengths(false);
        }
        Ok(draws)
    }
}
