//! Our sampler, through its public call.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use sampler_bench::{Element, Workload};
use sampler_host::{
    BatchSampler, CpuSampler, InstructionSet, Logits, Pair, Sequence, SlotId, Threads,
};

use crate::clock::{Contender, MOST_PASSES};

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

    /// Microseconds for the call at the 99.9th percentile.
    ///
    /// A step does the same work whenever it is drawn. So each is timed several times and its least
    /// time counts, which leaves the slow steps in and the machine's interruptions out.
    pub fn tail(mut self) -> Result<f64> {
        const REPEATS: usize = 3;
        const TURNS: usize = 16;
        let calls = self.workload.count().div_ceil(self.batch);
        let mut times = vec![Duration::MAX; TURNS * MOST_PASSES as usize * calls];
        for _ in 0..REPEATS {
            self.step = 0;
            for turn in times.chunks_mut(MOST_PASSES as usize * calls) {
                self.prepare()?;
                self.pass()?;
                for (index, least) in turn.iter_mut().enumerate() {
                    let start = Instant::now();
                    self.call(index % calls)?;
                    *least = start.elapsed().min(*least);
                }
                self.step += MOST_PASSES;
            }
        }
        times.sort();
        Ok(times[times.len() * 999 / 1000].as_secs_f64() * 1e6)
    }

    /// Draws from one batch of the rows.
    fn call(&mut self, index: usize) -> Result<()> {
        let pairs = &self.pairs[index * self.batch..];
        let pairs = &pairs[..self.batch.min(pairs.len())];
        let logits = Logits::new(self.workload.logits(), self.workload.vocab)?;
        for token in self.sampler.sample(logits, pairs)?.tokens() {
            black_box(token?);
        }
        Ok(())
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
        for index in 0..self.pairs.len().div_ceil(self.batch) {
            self.call(index)?;
        }
        self.step += 1;
        Ok(())
    }
}
