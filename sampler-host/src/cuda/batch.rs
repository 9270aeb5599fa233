//! The calls that the CUDA back end shares with the CPU.

use sampler_kernels::edit::EditPoint;
use sampler_kernels::launch::{self, Address, Rows};
use sampler_kernels::outcome::{Kept, Outcome, Status};
use sampler_kernels::plan::Task;

use super::CudaSampler;
use super::host_logits::LogitsUpload;
use super::staged::Staged;
use crate::batch::{Described, assign_rows, check_score, check_scored_tokens, sealed};
use crate::{
    Acceptance, BatchSampler, Capacity, Draft, Draws, Error, Logits, Pair, Processor, Result,
    RowError, SamplingParams, Sequence, SlotId, StagedRows, TokenLogprob, Verdicts,
};

/// Room that the calls below keep from one to the next.
#[derive(Debug, Default)]
pub(super) struct Uploads {
    /// The target's, and the draft's.
    pub logits: [LogitsUpload; 2],
    processed_rows: Vec<u32>,
    opted_pairs: Vec<Pair>,
}

impl CudaSampler {
    fn check_call(&mut self, logits: Logits, pairs: &[Pair]) -> Result<Rows> {
        let capacity = &self.arrays.capacity;
        logits.check_vocab(capacity.vocab)?;
        self.slots
            .registry
            .check_pairs(pairs, logits.rows(), capacity.max_batch())?;
        self.uploads.logits[0].rows(&self.queue.open()?, logits, capacity.vocab)
    }

    /// Waits for the results of work that may have changed slots, and so cannot be tried again.
    fn collect(&mut self, width: usize, positions: usize) -> Result<()> {
        self.queue.open()?.all_or_poison(|queue| {
            self.readback.request(
                queue,
                &self.arrays,
                width,
                positions,
                self.slots.reports_top,
            )?;
            self.readback.wait().map(drop)
        })
    }

    fn draw(
        &mut self,
        logits: Rows,
        pairs: &[Pair],
        processed_rows: Address<u32>,
    ) -> Result<&Draws> {
        let (arrays, mut queue) = (&self.arrays, self.queue.open()?);
        self.set_pairs.set(&mut queue, arrays, pairs)?;
        let step = launch::StepArgs {
            pairs: arrays.pairs.start(),
            tokens: Address::new(arrays.tokens.span().address()),
            statuses: Address::new(arrays.statuses.span().address()),
            processed_rows,
            ..arrays.step(Task::Draw, logits)
        };
        // SAFETY: `check_call` has checked the rows and the pairs.
        unsafe { arrays.run(queue.stream(), step, pairs.len())? };
        drop(queue);
        self.readable = pairs.len();
        self.collect(pairs.len(), 1)?;
        let draws = self.readback.wait()?;
        self.slots.note_draws(pairs, draws);
        Ok(draws)
    }

    fn describe(&mut self, logits: Logits, pair: Pair) -> Result<Described> {
        let logits = self.check_call(logits, &[pair])?;
        pair.slot().ok_or(RowError::Skipped)?;
        let (arrays, mut queue) = (&self.arrays, self.queue.open()?);
        let (mut outcome, mut kept, mut edited) = (
            [Outcome::failed(Status::Skipped)],
            [Kept::nothing()],
            vec![0.0; arrays.capacity.vocab],
        );
        self.readable = 0;
        // SAFETY: the pair is checked, each array has room for one, and the results are plain numbers.
        unsafe {
            queue.upload(arrays.call_pairs.start().cast(), &[pair])?;
            arrays.run(queue.stream(), arrays.step(Task::Describe, logits), 1)?;
            arrays.stage_rows(&queue, EditPoint::Edited, logits, 1)?;
            queue.download(&mut outcome, arrays.outcomes.start())?;
            queue.download(&mut kept, arrays.kept.start())?;
            queue.download(&mut edited, arrays.staged.start())?;
        }
        Ok(Described {
            outcome: outcome[0],
            kept: kept[0],
            edited,
        })
    }
}

impl sealed::Sealed for CudaSampler {
    fn rebuild(&mut self, sealed::Larger(capacity): sealed::Larger) -> Result<()> {
        self.move_to(capacity)
    }
}

impl BatchSampler for CudaSampler {
    fn capacity(&self) -> &Capacity {
        &self.arrays.capacity
    }

    fn as_cuda(&mut self) -> Option<&mut Self> {
        Some(self)
    }

    fn insert(&mut self, sequence: &Sequence) -> Result<SlotId> {
        self.slots.insert(&mut self.queue.open()?, sequence)
    }

    fn remove(&mut self, slot: SlotId) -> Result<()> {
        self.slots.remove(&mut self.queue.open()?, slot)
    }

    fn fork(&mut self, slot: SlotId, index: u32) -> Result<SlotId> {
        self.slots.fork(&mut self.queue.open()?, slot, index)
    }

    fn push(&mut self, slot: SlotId, token: u32) -> Result<()> {
        self.slots.push(&self.queue.open()?, slot, token)
    }

    fn roll_back(&mut self, slot: SlotId, count: usize) -> Result<()> {
        self.slots.roll_back(&self.queue.open()?, slot, count)
    }

    fn set_params(&mut self, slot: SlotId, params: &SamplingParams) -> Result<()> {
        self.slots.set_params(&mut self.queue.open()?, slot, params)
    }

    fn set_mask(&mut self, slot: SlotId, mask: Option<&[u32]>) -> Result<()> {
        self.slots.set_mask(&mut self.queue.open()?, slot, mask)
    }

    fn save(&mut self, slot: SlotId) -> Result<Sequence> {
        self.slots.save(&mut self.queue.open()?, slot)
    }

    fn sample(&mut self, logits: Logits<'_>, pairs: &[Pair]) -> Result<&Draws> {
        let logits = self.check_call(logits, pairs)?;
        self.draw(logits, pairs, Address::NULL)
    }

    fn sample_with(
        &mut self,
        logits: Logits<'_>,
        pairs: &[Pair],
        opted: &[usize],
        processor: &mut Processor<'_>,
    ) -> Result<&Draws> {
        let logits = self.check_call(logits, pairs)?;
        let (
            arrays,
            Uploads {
                processed_rows,
                opted_pairs,
                ..
            },
        ) = (&*self.arrays, &mut self.uploads);
        assign_rows(opted, pairs, &arrays.capacity, processed_rows)?;
        opted_pairs.clear();
        opted_pairs.extend(opted.iter().map(|&index| pairs[index]));

        let mut queue = self.queue.open()?;
        // SAFETY: the pairs, and the number of staged rows, have been checked against the capacity.
        unsafe {
            queue.upload(arrays.processed_rows.start(), processed_rows)?;
            queue.upload(arrays.call_pairs.start().cast(), opted_pairs)?;
            arrays.stage_rows(&queue, EditPoint::BeforeProcessors, logits, opted.len())?;
        }
        let mut staged = Staged {
            queue: &mut queue,
            arrays,
            rows: opted.len(),
            on_host: None,
        };
        processor(&mut StagedRows {
            store: &mut staged,
            len: opted.len(),
        })
        .map_err(Error::Processor)?;
        staged.move_to_device()?;
        // SAFETY: as above.
        unsafe { arrays.stage_rows(&queue, EditPoint::AfterProcessors, logits, opted.len())? };
        drop(queue);
        self.draw(logits, pairs, self.arrays.processed_rows.start())
    }

    fn offer(&mut self, logits: Logits<'_>, pairs: &[Pair]) -> Result<&[u32]> {
        self.offer_to_host(logits, pairs)
    }

    /// The device has kept its copy of the logits.
    fn answer(&mut self, _: Logits<'_>, offers: &[u32]) -> Result<&[u32]> {
        self.answer_to_host(offers)
    }

    fn merge(&mut self, gathered: &[u32]) -> Result<&Draws> {
        self.merge_from_host(gathered)
    }

    fn score(&mut self, logits: Logits<'_>, tokens: &[u32], top: usize) -> Result<&Draws> {
        let (arrays, mut queue) = (&self.arrays, self.queue.open()?);
        logits.check_vocab(arrays.capacity.vocab)?;
        check_score(&logits, tokens, top, &arrays.capacity)?;
        let logits = self.uploads.logits[0].rows(&queue, logits, arrays.capacity.vocab)?;
        let step = launch::StepArgs {
            given: arrays.given.start(),
            score_top: top as u32,
            ..arrays.step(Task::Score, logits)
        };
        self.readable = 0;
        // SAFETY: there is a checked token for each row, and the rows are within the capacity.
        unsafe {
            queue.upload(step.given, tokens)?;
            arrays.run(queue.stream(), step, tokens.len())?;
        }
        self.readback
            .request(&queue, arrays, tokens.len(), 1, top > 0)?;
        self.readback.wait()
    }

    fn score_processed(
        &mut self,
        logits: Logits<'_>,
        pairs: &[Pair],
        tokens: &[u32],
    ) -> Result<&Draws> {
        check_scored_tokens(tokens, pairs.len(), &self.arrays.capacity)?;
        let logits = self.check_call(logits, pairs)?;
        let (arrays, mut queue) = (&self.arrays, self.queue.open()?);
        let step = launch::StepArgs {
            given: arrays.given.start(),
            ..arrays.step(Task::Describe, logits)
        };
        self.readable = 0;
        // SAFETY: the pairs are checked and within the capacity, and each has a checked token.
        unsafe {
            queue.upload(step.pairs.cast(), pairs)?;
            queue.upload(step.given, tokens)?;
            arrays.run(queue.stream(), step, pairs.len())?;
        }
        self.readback
            .request(&queue, arrays, pairs.len(), 1, self.slots.reports_top)?;
        self.readback.wait()
    }

    fn verify(
        &mut self,
        target: Logits<'_>,
        drafts: &[Draft<'_>],
        rule: Acceptance<'_>,
    ) -> Result<Verdicts<'_>> {
        self.launch_verify(target, drafts, rule)?;
        self.collect(drafts.len(), self.schedule.positions)?;
        let verdicts = self.readback.wait_for_verdicts()?;
        for (slot, verdict) in self
            .schedule
            .pairs
            .iter()
            .zip(verdicts.iter())
            .filter_map(|(pair, verdict)| pair.slot().zip(verdict.ok()))
        {
            self.slots
                .note_growth(slot, verdict.accepted().cast_signed() + 1);
        }
        Ok(verdicts)
    }

    fn distribution(&mut self, logits: Logits<'_>, pair: Pair) -> Result<Vec<TokenLogprob>> {
        self.describe(logits, pair)?.into_distribution()
    }

    fn edited_logits(&mut self, logits: Logits<'_>, pair: Pair) -> Result<Vec<f32>> {
        self.describe(logits, pair)?.into_edited()
    }
}
