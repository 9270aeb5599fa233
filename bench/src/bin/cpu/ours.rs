//! Our sampler, through its public call.

use std::hint::black_box;

use anyhow::Result;
use sampler_bench::{Element, Workload};
use sampler_host::{
    BatchSampler, CpuSampler, InstructionSet, Logits, Pair, Sequence, SlotId, Threads,
};

use crate::clock::Contender;

pub struct Ours<'a, T> {
    workload: &'a Workload<T>,
    batch: usize,
    sampler: CpuSampler,
    sequences: Vec<Sequence>,
    slots: Vec<SlotId>,
    pairs: Vec<Pair>,
    /// Passes so far. No step is drawn twice.
    step: u32,
}

impl<'a, T: Element> Ours<'a, T> {
    /// A sampler that takes the rows `batch` at a time.
    pub fn new(
        workload: &'a Workload<T>,
        batch: usize,
        threads: Threads,
        set: InstructionSet,
    ) -> Result<Self> {
        Ok(Self {
            workload,
            batch,
            sampler: CpuSampler::with_threads(workload.capacity(batch), threads)?
                .with_instruction_set(set),
            sequences: workload.sequences()?,
            slots: Vec::new(),
            pairs: Vec::new(),
            step: 0,
        })
    }
}

impl<T: Element> Contender for Ours<'_, T> {
    /// Takes the histories back to the setting's own.
    fn prepare(&mut self) -> Result<()> {
        self.slots
            .drain(..)
            .try_for_each(|slot| self.sampler.remove(slot))?;
        self.pairs.clear();
        for (row, sequence) in self.sequences.iter().enumerate() {
            let slot = self
                .sampler
                .insert(&sequence.clone().with_step(self.step))?;
            self.slots.push(slot);
            self.pairs.push(Pair::new(row, slot));
        }
        Ok(())
    }

    fn pass(&mut self) -> Result<()> {
        for pairs in self.pairs.chunks(self.batch) {
            let logits = Logits::new(self.workload.logits(), self.workload.vocab)?;
            for token in self.sampler.sample(logits, pairs)?.tokens() {
                black_box(token?);
            }
        }
        self.step += 1;
        Ok(())
    }
}
