//! The CPU's [`BatchSampler`].

use sampler_kernels::edit::{EditPoint, Edits};
use sampler_kernels::plan::{Job, Task};

use super::round::{Round, Staged};
use super::shard::CpuShard;
use super::threads::Workers;
use super::{Input, InstructionSet, Threads, workspace};
use crate::batch::{
    Described, HostRows, Schedule, assign_rows, check_score, check_scored_tokens, sealed,
};
use crate::error::reserve;
use crate::shard::no_shard;
use crate::state::{HostSlot, Registry};
use crate::{
    Acceptance, BatchSampler, Capacity, Draft, Draws, Error, Logits, Pair, Processor, Result,
    RowError, SamplingParams, Sequence, SlotId, StagedRows, TokenLogprob, Verdicts,
};

/// A [`BatchSampler`] on the CPU, with SIMD chosen at run time and rows spread over threads.
///
/// A step allocates nothing, and never writes to the logits.
#[derive(Debug)]
pub struct CpuSampler {
    capacity: Capacity,
    slots: Registry<HostSlot>,
    /// Stands in for a slot when rows are scored.
    plain: HostSlot,
    workers: Workers,
    draws: Draws,
    schedule: Schedule,
    staged: Staged,
    shard: Option<Box<CpuShard>>,
}

impl CpuSampler {
    /// A sampler on rayon's pool.
    ///
    /// # Errors
    ///
    /// If a size in `capacity` is out of range, or there is no memory for it.
    pub fn new(capacity: Capacity) -> Result<Self> {
        Self::with_threads(capacity, Threads::default())
    }

    /// A sampler on the given threads.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn with_threads(capacity: Capacity, threads: Threads) -> Result<Self> {
        capacity.check()?;
        let vocab = capacity.vocab;
        let values = reserve(capacity.processed_rows * vocab)?;
        Ok(Self {
            draws: Draws::with_capacity(capacity.outcomes(), capacity.logprobs)?,
            schedule: Schedule::new(&capacity)?,
            staged: Staged {
                values,
                vocab,
                rows: reserve(capacity.max_batch())?,
            },
            slots: Registry::new(capacity.slots),
            plain: HostSlot::new(&Sequence::new(SamplingParams::default()), vocab, 0),
            shard: CpuShard::new(&capacity)?,
            workers: Workers::new(threads, &capacity),
            capacity,
        })
    }

    /// Uses this instruction set instead of the fastest. No result changes.
    #[must_use]
    pub fn with_instruction_set(mut self, instruction_set: InstructionSet) -> Self {
        self.workers.set_instruction_set(instruction_set);
        self
    }

    pub(crate) fn check_call<'a>(
        &mut self,
        logits: Logits<'a>,
        pairs: &[Pair],
    ) -> Result<HostRows<'a>> {
        let rows = logits.on_host(self.capacity.vocab)?;
        self.slots
            .check_pairs(pairs, logits.rows(), self.capacity.max_batch())?;
        Ok(rows)
    }

    fn stage_rows(&mut self, point: EditPoint, logits: HostRows, pairs: &[Pair], opted: &[usize]) {
        let rows = self
            .staged
            .values
            .chunks_exact_mut(self.capacity.vocab)
            .zip(opted);
        self.workers.for_each(rows, |_, (row, &index)| {
            if let Some(Ok(slot)) = pairs[index].slot().map(|id| self.slots.get(id)) {
                workspace::edit_row(
                    point,
                    logits.row(pairs[index].row()),
                    &Edits::new(slot.view(), false),
                    row,
                );
            }
        });
    }

    fn describe(&mut self, logits: Logits, pair: Pair) -> Result<Described> {
        let logits = self.check_call(logits, &[pair])?;
        let slot = self.slots.get(pair.slot().ok_or(RowError::Skipped)?)?;
        Ok(self
            .workers
            .first()
            .describe(logits.row(pair.row()), slot.view()))
    }
}

impl sealed::Sealed for CpuSampler {
    fn rebuild(&mut self, sealed::Larger(capacity): sealed::Larger) -> Result<()> {
        let (threads, instruction_set) = self.workers.choices();
        let grown = Self::with_threads(capacity, threads)?.with_instruction_set(instruction_set);
        let old = std::mem::replace(self, grown);
        if let (Some(shard), Some(old)) = (&mut self.shard, old.shard) {
            shard.serial = old.serial;
        }
        self.slots = old.slots;
        self.slots.grow(capacity.slots);
        for (_, slot) in self.slots.iter_mut() {
            let room = slot.layout.max_len as usize;
            if room == old.capacity.history && room < capacity.history {
                *slot = HostSlot::new(&slot.to_sequence(), capacity.vocab, capacity.history);
            }
        }
        Ok(())
    }

    fn as_cpu(&self) -> Option<&Self> {
        Some(self)
    }
}

impl BatchSampler for CpuSampler {
    fn capacity(&self) -> &Capacity {
        &self.capacity
    }

    fn insert(&mut self, sequence: &Sequence) -> Result<SlotId> {
        self.insert_with_room(sequence, self.capacity.history)
    }

    fn insert_with_room(&mut self, sequence: &Sequence, room: usize) -> Result<SlotId> {
        self.slots.vacancy()?;
        self.capacity.admit_room(sequence, room)?;
        self.capacity.admit(sequence)?;
        self.slots
            .insert(HostSlot::new(sequence, self.capacity.vocab, room))
    }

    fn insert_from(
        &mut self,
        other: &mut dyn BatchSampler,
        slot: SlotId,
        room: usize,
    ) -> Result<SlotId> {
        if let Some(Ok(held)) = other.as_cpu().map(|other| other.slots.get(slot))
            && (held.vocab, held.layout.max_len as usize) == (self.capacity.vocab, room)
            && room <= self.capacity.history
        {
            self.capacity.admit_params(&held.params)?;
            return self.slots.insert(held.clone());
        }
        self.insert_with_room(&other.save(slot)?, room)
    }

    fn remove(&mut self, slot: SlotId) -> Result<()> {
        self.slots.remove(slot)
    }

    fn fork(&mut self, slot: SlotId, index: u32) -> Result<SlotId> {
        let mut copy = self.slots.get(slot)?.clone();
        copy.header.state.sequence = index;
        self.slots.insert(copy)
    }

    fn push(&mut self, slot: SlotId, token: u32) -> Result<()> {
        self.slots.get_mut(slot)?.push(token)
    }

    fn roll_back(&mut self, slot: SlotId, count: usize) -> Result<()> {
        self.slots.get_mut(slot)?.roll_back(count)
    }

    fn set_params(&mut self, slot: SlotId, params: &SamplingParams) -> Result<()> {
        let slot = self.slots.get_mut(slot)?;
        self.capacity.admit_params(params)?;
        slot.set_params(params);
        Ok(())
    }

    fn set_mask(&mut self, slot: SlotId, mask: Option<&[u32]>) -> Result<()> {
        self.slots.get_mut(slot)?.set_mask(mask)
    }

    fn save(&mut self, slot: SlotId) -> Result<Sequence> {
        Ok(self.slots.get(slot)?.to_sequence())
    }

    fn sample(&mut self, logits: Logits<'_>, pairs: &[Pair]) -> Result<&Draws> {
        let logits = self.check_call(logits, pairs)?;
        self.draws.reset(pairs.len());
        Round::draw(logits, pairs).run(&mut self.slots, &mut self.workers, &mut self.draws)?;
        Ok(&self.draws)
    }

    fn sample_with(
        &mut self,
        logits: Logits<'_>,
        pairs: &[Pair],
        opted: &[usize],
        processor: &mut Processor<'_>,
    ) -> Result<&Draws> {
        let logits = self.check_call(logits, pairs)?;
        assign_rows(opted, pairs, &self.capacity, &mut self.staged.rows)?;
        self.staged
            .values
            .resize(opted.len() * self.capacity.vocab, 0.0);
        self.stage_rows(EditPoint::BeforeProcessors, logits, pairs, opted);
        processor(&mut StagedRows {
            store: &mut self.staged,
            len: opted.len(),
        })
        .map_err(Error::Processor)?;
        self.stage_rows(EditPoint::AfterProcessors, logits, pairs, opted);

        self.draws.reset(pairs.len());
        let round = Round {
            staged: Some(&self.staged),
            ..Round::draw(logits, pairs)
        };
        round.run(&mut self.slots, &mut self.workers, &mut self.draws)?;
        Ok(&self.draws)
    }

    fn offer(&mut self, logits: Logits<'_>, pairs: &[Pair]) -> Result<&[u32]> {
        let shard = self.shard.as_mut().ok_or_else(no_shard)?;
        Ok(shard.offer((&mut self.slots, &mut self.workers), logits, pairs))
    }

    fn answer(&mut self, logits: Logits<'_>, offers: &[u32]) -> Result<&[u32]> {
        let shard = self.shard.as_mut().ok_or_else(no_shard)?;
        shard.answer((&mut self.slots, &mut self.workers), logits, offers)
    }

    fn merge(&mut self, gathered: &[u32]) -> Result<&Draws> {
        let shard = self.shard.as_mut().ok_or_else(no_shard)?;
        shard.merge((&mut self.slots, &mut self.workers), gathered)
    }

    fn score(&mut self, logits: Logits<'_>, tokens: &[u32], top: usize) -> Result<&Draws> {
        let rows = logits.on_host(self.capacity.vocab)?;
        check_score(&logits, tokens, top, &self.capacity)?;
        self.draws.reset(tokens.len());
        let job = Job {
            score_top: top as u32,
            ..Job::new(Task::Score)
        };
        let results = self
            .draws
            .outcomes
            .iter_mut()
            .zip(self.draws.top.chunks_exact_mut(self.draws.top_pitch));
        self.workers
            .for_each(results.enumerate(), |workspace, (row, (outcome, top))| {
                let (input, job) = (
                    Input::new(rows.row(row as u32)),
                    Job {
                        given: tokens[row],
                        ..job
                    },
                );
                *outcome = workspace.step(input, self.plain.view(), &job, top).outcome;
            });
        Ok(&self.draws)
    }

    fn score_processed(
        &mut self,
        logits: Logits<'_>,
        pairs: &[Pair],
        tokens: &[u32],
    ) -> Result<&Draws> {
        let logits = self.check_call(logits, pairs)?;
        check_scored_tokens(tokens, pairs.len(), &self.capacity)?;
        self.draws.reset(pairs.len());
        let round = Round {
            task: Task::Describe,
            given: tokens,
            ..Round::draw(logits, pairs)
        };
        round.run(&mut self.slots, &mut self.workers, &mut self.draws)?;
        Ok(&self.draws)
    }

    fn verify(
        &mut self,
        target: Logits<'_>,
        drafts: &[Draft<'_>],
        rule: Acceptance<'_>,
    ) -> Result<Verdicts<'_>> {
        let (vocab, len) = (self.capacity.vocab, drafts.len());
        let logits = target.on_host(vocab)?;
        let draft_logits = rule
            .draft_logits()
            .map(|logits| logits.on_host(vocab))
            .transpose()?;
        let rows = (
            target.rows(),
            rule.draft_logits().map(|logits| logits.rows()),
        );
        self.schedule
            .plan(drafts, rows, &self.capacity, &mut self.slots)?;

        let Schedule {
            pairs,
            draft_pairs,
            given,
            positions,
        } = &self.schedule;
        self.draws.reset(pairs.len());
        for position in 0..*positions {
            let range = position * len..(position + 1) * len;
            let round = Round {
                task: rule.task(),
                position,
                given: &given[range.clone()],
                draft: draft_logits.map(|logits| (logits, &draft_pairs[range.clone()])),
                ..Round::draw(logits, &pairs[range])
            };
            round.run(&mut self.slots, &mut self.workers, &mut self.draws)?;
        }
        Ok(Verdicts {
            draws: &self.draws,
            len,
        })
    }

    fn distribution(&mut self, logits: Logits<'_>, pair: Pair) -> Result<Vec<TokenLogprob>> {
        self.describe(logits, pair)?.into_distribution()
    }

    fn edited_logits(&mut self, logits: Logits<'_>, pair: Pair) -> Result<Vec<f32>> {
        self.describe(logits, pair)?.into_edited()
    }
}
