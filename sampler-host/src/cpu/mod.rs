//! The CPU back end.

mod isa;
mod merge;
mod overlay;
mod race;
mod row;
mod scan;
mod sort;
mod source;
mod threads;
mod view;
mod weigh;
mod workspace;

use sampler_kernels::NONE;
use sampler_kernels::edit::{Edits, Stage};
use sampler_kernels::outcome::Kept;
use sampler_kernels::plan::{Job, Task};

pub use isa::InstructionSet;
pub use threads::Threads;
use threads::Workers;
pub(crate) use workspace::{Input, Workspace};

use crate::batch::{
    Described, HostRows, RowStore, Schedule, Values, assign_rows, check_score, sealed,
};
use crate::error::reserve;
use crate::state::{HostSlot, Registry};
use crate::{
    Acceptance, BatchSampler, Capacity, DeviceRows, Draft, Draws, Error, Logits, Pair, Processor,
    Result, RowError, SamplingParams, Sequence, SlotId, StagedRows, TokenLogprob, Verdicts,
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
}

#[derive(Debug)]
struct Staged {
    values: Vec<f32>,
    vocab: usize,
    /// Each pair's row in `values`, or `NONE`.
    rows: Vec<u32>,
}

impl RowStore for Staged {
    fn on_host(&mut self) -> Result<std::slice::ChunksExactMut<'_, f32>> {
        Ok(self.values.chunks_exact_mut(self.vocab))
    }

    fn on_device(&mut self) -> Result<Option<DeviceRows>> {
        Ok(None)
    }
}

/// One step of a call: all of `sample`, or one position of `verify`.
struct Step<'a> {
    task: Task,
    position: usize,
    logits: HostRows<'a>,
    pairs: &'a [Pair],
    /// A token for each pair, or empty.
    given: &'a [u32],
    draft: Option<(HostRows<'a>, &'a [Pair])>,
    staged: Option<&'a Staged>,
}

impl<'a> Step<'a> {
    fn draw(logits: HostRows<'a>, pairs: &'a [Pair]) -> Self {
        Self {
            task: Task::Draw,
            position: 0,
            logits,
            pairs,
            given: &[],
            draft: None,
            staged: None,
        }
    }

    /// Threads only read the slots. The tokens are recorded afterwards, which is quick.
    fn run(
        &self,
        slots: &mut Registry<HostSlot>,
        workers: &mut Workers,
        draws: &mut Draws,
    ) -> Result<()> {
        let (width, start) = (self.pairs.len(), self.position * self.pairs.len());
        let (earlier, outcomes) = draws.outcomes[..start + width].split_at_mut(start);
        let earlier = &earlier[start.saturating_sub(width)..];
        let goes_on = |index: usize| {
            earlier
                .get(index)
                .is_none_or(|outcome| outcome.is_accepted != 0)
        };
        let slot_of = |index: usize| self.pairs[index].slot().filter(|_| goes_on(index));
        let job = Job {
            position: self.position as u32,
            ..Job::new(self.task)
        };

        let top = draws.top[start * draws.top_pitch..].chunks_exact_mut(draws.top_pitch);
        workers.for_each(
            outcomes.iter_mut().zip(top).enumerate(),
            |workspace, (index, (outcome, top))| {
                let Some(Ok(slot)) = slot_of(index).map(|id| slots.get(id)) else {
                    return;
                };
                let input = self.input(index);
                let describe = |row| {
                    workspace
                        .step(
                            Input::new(row),
                            slot.view(),
                            &Job::new(Task::Describe),
                            &mut [],
                        )
                        .kept
                };
                let draft = input.draft.map_or(Kept::nothing(), describe);
                let job = Job {
                    given: self.given.get(index).copied().unwrap_or(NONE),
                    draft,
                    ..job
                };
                *outcome = workspace.step(input, slot.view(), &job, top).outcome;
            },
        );
        for (index, outcome) in outcomes.iter().enumerate() {
            if let Some(id) = slot_of(index) {
                slots.get_mut(id)?.commit(&job, outcome);
            }
        }
        Ok(())
    }

    fn input(&self, index: usize) -> Input<'a> {
        let staged = self.staged.filter(|staged| staged.rows[index] != NONE);
        let draft = self.draft.filter(|(_, pairs)| pairs[index] != Pair::SKIP);
        Input {
            model: self.logits.row(self.pairs[index].row()),
            processed: staged.map(
                |Staged {
                     values,
                     vocab,
                     rows,
                 }| Values::F32(values).slice(rows[index] as usize * vocab, *vocab),
            ),
            draft: draft.map(|(logits, pairs)| logits.row(pairs[index].row())),
        }
    }
}

impl CpuSampler {
    /// A sampler on rayon's pool.
    pub fn new(capacity: Capacity) -> Result<Self> {
        Self::with_threads(capacity, Threads::default())
    }

    /// A sampler on the given threads.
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

    fn stage(&mut self, stage: Stage, logits: HostRows, pairs: &[Pair], opted: &[usize]) {
        let rows = self
            .staged
            .values
            .chunks_exact_mut(self.capacity.vocab)
            .zip(opted);
        self.workers.for_each(rows, |_, (row, &index)| {
            if let Some(Ok(slot)) = pairs[index].slot().map(|id| self.slots.get(id)) {
                workspace::stage(
                    stage,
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
        Step::draw(logits, pairs).run(&mut self.slots, &mut self.workers, &mut self.draws)?;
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
        self.stage(Stage::BeforeProcessors, logits, pairs, opted);
        processor(&mut StagedRows {
            store: &mut self.staged,
            len: opted.len(),
        })
        .map_err(Error::Processor)?;
        self.stage(Stage::AfterProcessors, logits, pairs, opted);

        self.draws.reset(pairs.len());
        let step = Step {
            staged: Some(&self.staged),
            ..Step::draw(logits, pairs)
        };
        step.run(&mut self.slots, &mut self.workers, &mut self.draws)?;
        Ok(&self.draws)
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
            let part = position * len..(position + 1) * len;
            let step = Step {
                task: rule.task(),
                position,
                given: &given[part.clone()],
                draft: draft_logits.map(|logits| (logits, &draft_pairs[part.clone()])),
                ..Step::draw(logits, &pairs[part])
            };
            step.run(&mut self.slots, &mut self.workers, &mut self.draws)?;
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
