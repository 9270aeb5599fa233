//! A run of steps at one batch size, and the check that it drew the CPU's tokens.

use anyhow::{Context, Result, ensure};
use sampler_bench::{Element, Workload};
use sampler_host::cuda::{
    CudaSampler, DeviceBuffer, DeviceLogits, DeviceSpan, DeviceValue, Step, Stream,
};
use sampler_host::{BatchSampler, CpuSampler, Logits, Pair, RowError, Sequence, SlotId};

use crate::driver;

/// The CPU repeats this many of a batch's rows at most. Every row must still give a token.
pub const CHECKED_ROWS: usize = 16;

/// No step leaves this status, so a step that did not run is noticed.
const UNWRITTEN: u32 = u32::MAX;

/// A setting on the device, with a slot for each of its rows.
pub struct Loaded<'a, T> {
    workload: &'a Workload<T>,
    sequences: Vec<Sequence>,
    sampler: CudaSampler,
    slots: Vec<SlotId>,
    logits: DeviceBuffer<T>,
}

impl<'a, T: Element + DeviceValue> Loaded<'a, T> {
    pub fn new(workload: &'a Workload<T>) -> Result<Self> {
        let sequences = workload.sequences()?;
        let mut sampler = CudaSampler::new(workload.capacity(workload.count()))?;
        let slots = sequences.iter().map(|sequence| sampler.insert(sequence));
        Ok(Self {
            slots: slots.collect::<Result<_, _>>()?,
            logits: DeviceBuffer::from_slice(sampler.device(), workload.logits())?,
            workload,
            sequences,
            sampler,
        })
    }

    /// `count` steps of the first `batch` slots. They go round the first `rows` rows of logits, or
    /// stay on the batch's own if it has more.
    pub fn steps(&mut self, batch: usize, rows: usize, count: usize) -> Result<Steps<'_, T>> {
        let len = batch * self.workload.vocab;
        let starts: Vec<usize> = (0..count)
            .map(|step| step % (rows / batch).max(1) * len)
            .collect();
        let inputs = starts
            .iter()
            .map(|&start| self.logits.span().slice(start, len));
        let pairs = self.slots[..batch].iter().enumerate();
        let pairs: Vec<Pair> = pairs.map(|(row, &slot)| Pair::new(row, slot)).collect();
        self.sampler.set_pairs(&pairs)?;
        let output = || DeviceBuffer::zeroed(self.sampler.device(), count * batch);
        let steps = Steps {
            inputs: inputs.collect::<Result<_, _>>()?,
            expected: self.on_the_cpu(batch, &starts)?,
            tokens: output()?,
            statuses: output()?,
            stream: self.sampler.stream().clone(),
            slots: &self.slots[..batch],
            sampler: &mut self.sampler,
            pairs,
        };
        driver::fill(steps.statuses.span(), UNWRITTEN, &steps.stream)?;
        Ok(steps)
    }

    /// For each step of two runs in a row, some rows with their tokens.
    fn on_the_cpu(&self, batch: usize, starts: &[usize]) -> Result<Vec<Vec<(usize, u32)>>> {
        let (vocab, mut cpu) = (
            self.workload.vocab,
            CpuSampler::new(self.workload.capacity(batch))?,
        );
        // From the end, since a batch too large for the card to run at once reaches those rows last.
        let rows: Vec<usize> = (0..batch)
            .rev()
            .step_by(batch.div_ceil(CHECKED_ROWS))
            .collect();
        let pair = |&row: &usize| Ok(Pair::new(row, cpu.insert(&self.sequences[row])?));
        let pairs = rows.iter().map(pair).collect::<Result<Vec<_>>>()?;
        let step = |&start: &usize| {
            let logits = Logits::new(&self.workload.logits()[start..][..batch * vocab], vocab)?;
            let tokens = cpu.sample(logits, &pairs)?.tokens();
            rows.iter()
                .zip(tokens)
                .map(|(&row, token)| Ok((row, token?)))
                .collect()
        };
        starts.iter().chain(starts).map(step).collect()
    }
}

/// Steps that can be run again and again. Each writes its tokens to a place of its own.
pub struct Steps<'a, T> {
    sampler: &'a mut CudaSampler,
    slots: &'a [SlotId],
    pairs: Vec<Pair>,
    /// The logits of each step.
    pub inputs: Vec<DeviceSpan<'a, T>>,
    pub stream: Stream,
    tokens: DeviceBuffer<u32>,
    statuses: DeviceBuffer<u32>,
    expected: Vec<Vec<(usize, u32)>>,
}

impl<T: Element + DeviceValue> Steps<'_, T> {
    pub fn count(&self) -> usize {
        self.inputs.len()
    }

    pub fn enqueue(&mut self, step: usize) -> Result<()> {
        let batch = self.pairs.len();
        let logits = DeviceLogits::new(self.inputs[step], self.inputs[step].len() / batch)?;
        let step = Step::new(logits, &self.pairs)
            .tokens_into(self.tokens.span().slice(step * batch, batch)?)
            .statuses_into(self.statuses.span().slice(step * batch, batch)?);
        Ok(self.sampler.enqueue(step)?)
    }

    pub fn enqueue_all(&mut self) -> Result<()> {
        (0..self.count()).try_for_each(|step| self.enqueue(step))
    }

    /// After one or two runs of all steps, checks the last, and takes their tokens back. A step that
    /// failed, or drew the wrong token, could be quick.
    pub fn check_and_rewind(&mut self, runs: usize) -> Result<()> {
        let (batch, count) = (self.pairs.len(), self.count());
        let (tokens, statuses) = (self.tokens.to_vec()?, self.statuses.to_vec()?);
        for (place, &status) in statuses.iter().enumerate() {
            let (step, row) = (place / batch, place % batch);
            ensure!(status != UNWRITTEN, "step {step} did not run");
            let failure = RowError::from_status(status).map_or(Ok(()), Err);
            failure.with_context(|| format!("row {row} of step {step} gave no token"))?;
        }
        let expected = &self.expected[(runs - 1) * count..];
        for (step, (tokens, expected)) in tokens.chunks(batch).zip(expected).enumerate() {
            for &(row, due) in expected {
                let token = tokens[row];
                ensure!(
                    token == due,
                    "row {row} of step {step} drew {token}, and the CPU {due}"
                );
            }
        }
        for &slot in self.slots {
            self.sampler.roll_back(slot, runs * count)?;
        }
        driver::fill(self.statuses.span(), UNWRITTEN, &self.stream)
    }
}

#[cfg(test)]
mod tests {
    use sampler_bench::{Model, Rows, Setting};
    use sampler_host::cuda::Device;

    use super::*;

    #[test]
    fn the_check_notices_a_step_that_did_not_run_or_drew_other_tokens() {
        Device::new(0).unwrap();
        driver::Stopwatch::new(1).unwrap();
        let model = Model::gpt2().unwrap();
        let vocab = model.vocab();
        let setting = Setting::chosen(&["equal-min-p".into()]).unwrap()[0];
        let workload = Workload::<f32>::new(setting, &Rows::new(&[model], vocab), 1);
        let mut loaded = Loaded::new(&workload).unwrap();
        let mut steps = loaded.steps(1, 1, 2).unwrap();
        let complaint =
            |steps: &mut Steps<f32>, runs| steps.check_and_rewind(runs).unwrap_err().to_string();

        steps.enqueue(0).unwrap();
        assert_eq!(complaint(&mut steps, 1), "step 1 did not run");
        steps.enqueue(1).unwrap();
        assert!(complaint(&mut steps, 2).contains("and the CPU"));
        steps.check_and_rewind(1).unwrap();
        assert_eq!(complaint(&mut steps, 1), "step 0 did not run");
    }
}
