//! The steps of a CPU sampler that holds a slice of each row.

mod slice;

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};

use sampler_kernels::outcome::{Outcome, Status, TopToken};
use sampler_kernels::plan::{Job, Task};
use sampler_kernels::shard::{self, Cause, Draft, Fault, Gathered, Head, Needs, Round, Setup};

pub(super) use slice::SliceRoom;
use slice::{Alone, CpuSlice};

use super::Workspace;
use super::isa::with_simd;
use super::threads::Workers;
use crate::batch::{HostRows, Values};
use crate::error::{filled, reserve};
use crate::shard::{Progress, check_fault};
use crate::state::{HostSlot, Registry};
use crate::{Capacity, Draws, Logits, Pair, Result};

/// What a shard keeps from one call of a step to the next.
#[derive(Debug)]
pub(super) struct CpuShard {
    progress: Progress,
    pub serial: u32,
    pairs: Vec<Pair>,
    message: Vec<u32>,
    /// For each pair, what its offers came to.
    merged: Vec<u32>,
    draws: Draws,
}

/// The parts of the sampler that a step uses.
pub(super) type Means<'a> = (&'a mut Registry<HostSlot>, &'a mut Workers);

/// One pair, and where its results go.
struct PairStep<'a> {
    setup: &'a Setup,
    head: Head,
    /// Its slot, if it is to get a token.
    slot: Option<&'a HostSlot>,
    logits: Option<Values<'a>>,
    draft: Draft<'a>,
    merged: Draft<'a>,
    outcome: &'a mut Outcome,
    top: &'a [Cell<TopToken>],
}

fn cells<T>(values: &mut [T]) -> &[Cell<T>] {
    Cell::from_mut(values).as_slice_of_cells()
}

impl CpuShard {
    /// `None` if the sampler is no shard.
    pub fn new(capacity: &Capacity) -> Result<Option<Box<Self>>> {
        let Some(shard) = capacity.shard else {
            return Ok(None);
        };
        let progress = Progress::new(shard, capacity);
        Ok(Some(Box::new(Self {
            serial: 0,
            pairs: reserve(capacity.max_batch())?,
            message: filled(progress.setup.most_message_words(), 0)?,
            merged: filled(progress.setup.message_words(Round::Offers), 0)?,
            draws: Draws::with_capacity(capacity.max_batch(), capacity.logprobs)?,
            progress,
        })))
    }

    pub fn offer(&mut self, means: Means, logits: Logits, pairs: &[Pair]) -> &[u32] {
        self.progress.offer();
        self.serial = self.serial.wrapping_add(1);
        self.pairs.clear();
        let rows = self.check(means.0, logits, pairs);
        let rows = self.progress.hold(rows);
        self.pairs.extend(pairs.iter().filter(|_| rows.is_some()));
        self.draws.reset(self.progress.setup.batch as usize);

        let fault = self.progress.fault;
        self.for_each_pair(means, rows, Round::Offers, |workspace, pair| {
            pair.draft.clear(&Alone);
            pair.offer(workspace);
            pair.head.seal(&mut Alone, pair.setup, fault, pair.draft);
            fault
        });
        &self.message[..self.progress.setup.message_words(Round::Offers)]
    }

    pub fn answer(&mut self, means: Means, logits: Logits, offers: &[u32]) -> Result<&[u32]> {
        self.progress.answer(offers.len())?;
        let rows = self.check(means.0, logits, &self.pairs);
        let (rows, known) = (self.progress.hold(rows), self.progress.fault);
        self.progress.fault = self.for_each_pair(means, rows, Round::Answers, |workspace, pair| {
            pair.draft.clear(&Alone);
            let fault = match known {
                Fault::NONE => pair.merge(workspace, offers),
                _ => known,
            };
            pair.head.seal(&mut Alone, pair.setup, fault, pair.draft);
            fault
        });
        Ok(&self.message[..self.progress.setup.message_words(Round::Answers)])
    }

    pub fn merge(&mut self, (slots, workers): Means, gathered: &[u32]) -> Result<&Draws> {
        let round = self.progress.merge(gathered.len())?;
        self.progress.release()?;
        check_fault(self.progress.fault)?;
        let finish = |workspace: &mut Workspace, pair: &mut PairStep| match round {
            Round::Offers => pair.merge(workspace, gathered),
            Round::Answers => pair.conclude(gathered),
        };
        check_fault(self.for_each_pair((slots, workers), None, round, finish))?;

        self.draws.outcomes.truncate(self.pairs.len());
        for (pair, outcome) in self.pairs.iter().zip(&self.draws.outcomes) {
            if let Some(Ok(slot)) = pair.slot().map(|id| slots.get_mut(id)) {
                slot.commit(&Job::new(Task::Draw), outcome);
            }
        }
        Ok(&self.draws)
    }

    fn check<'a>(
        &self,
        slots: &mut Registry<HostSlot>,
        logits: Logits<'a>,
        pairs: &[Pair],
    ) -> Result<HostRows<'a>> {
        self.progress.check_width(logits.vocab())?;
        slots.check_pairs(pairs, logits.rows(), self.progress.setup.batch as usize)?;
        logits.on_host(logits.vocab())
    }

    /// Does the work of every record of a message, used or not. Returns the least fault.
    fn for_each_pair(
        &mut self,
        (slots, workers): Means,
        rows: Option<HostRows>,
        round: Round,
        work: impl Fn(&mut Workspace, &mut PairStep) -> Fault + Sync,
    ) -> Fault {
        let (setup, least) = (&self.progress.setup, AtomicU32::new(Fault::NONE.0));
        let words = |round| setup.record_words(round) as usize;
        let records = (self.message.chunks_exact_mut(words(round)))
            .zip(self.merged.chunks_exact_mut(words(Round::Offers)));
        let results = (self.draws.outcomes.iter_mut())
            .zip(self.draws.top.chunks_exact_mut(self.draws.top_pitch));
        let (pairs, serial, slots) = (&self.pairs, self.serial, &*slots);
        workers.for_each(
            records.zip(results).enumerate(),
            |workspace, (index, ((draft, merged), (outcome, top)))| {
                let pair = pairs.get(index).unwrap_or(&Pair::SKIP);
                let slot = pair.slot().and_then(|id| slots.get(id).ok());
                let head = match slot {
                    Some(slot) => {
                        Head::new(index as u32, serial, slot.view(), slot.params.digest())
                    }
                    None => Head::without_slot(index as u32, serial, Status::Skipped),
                };
                let mut step = PairStep {
                    setup,
                    head,
                    slot: slot.filter(|_| head.status == Status::Ok),
                    logits: slot.and(rows).map(|rows| rows.row(pair.row())),
                    draft: Draft(cells(draft)),
                    merged: Draft(cells(merged)),
                    outcome,
                    top: cells(top),
                };
                least.fetch_min(work(workspace, &mut step).0, Ordering::Relaxed);
            },
        );
        Fault(least.into_inner())
    }
}

impl PairStep<'_> {
    fn offer(&self, workspace: &mut Workspace) {
        let Some(slot) = self.slot.map(HostSlot::view) else {
            return;
        };
        with_simd!(workspace.instruction_set, simd => {
            let mut slice = CpuSlice::new(simd, workspace, slot, self.setup, self.logits);
            shard::offer(&mut slice, slot, self.setup, self.draft);
        });
    }

    /// Checks and merges the offers, and writes the body of the answer if the draw takes one.
    fn merge(&mut self, workspace: &mut Workspace, offers: &[u32]) -> Fault {
        let offers = Gathered::new(self.setup, Round::Offers, offers, self.head.pair);
        let fault = self.head.check(&mut Alone, &offers);
        *self.outcome = Outcome::failed(self.head.status);
        let (Some(slot), Fault::NONE) = (self.slot.map(HostSlot::view), fault) else {
            return fault;
        };
        self.merged.clear(&Alone);
        let is_open = Needs::of(slot, self.setup).takes_answers();
        let logits = self.logits.filter(|_| is_open);
        let is_offered = with_simd!(workspace.instruction_set, simd => {
            let mut slice = CpuSlice::new(simd, workspace, slot, self.setup, logits);
            let merged = shard::merge(&mut slice, slot, &offers, self.merged, self.top);
            *self.outcome = merged.unwrap_or_else(Outcome::failed);
            !(is_open && merged.is_ok())
                || shard::answer(&mut slice, slot, &offers, self.merged, self.draft)
        });
        if is_offered {
            Fault::NONE
        } else {
            Fault::new(self.head.pair, self.setup.rank, Cause::Stale)
        }
    }

    fn conclude(&mut self, answers: &[u32]) -> Fault {
        let answers = Gathered::new(self.setup, Round::Answers, answers, self.head.pair);
        let fault = self.head.check(&mut Alone, &answers);
        if let (Some(slot), Fault::NONE) = (self.slot, fault) {
            shard::conclude(
                &Alone,
                slot.view(),
                &answers,
                self.merged,
                self.top,
                self.outcome,
            );
        }
        fault
    }
}
