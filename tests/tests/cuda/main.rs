//! What is particular to the CUDA back end: buffers, streams, graphs and a failing driver.
//!
//! Counting or breaking driver calls needs the simulator. On a card, a test that is about nothing
//! else says that it is skipped, and the others still check their results.

mod failures;
mod from_cust;
mod graphs;
mod growth;
mod process;
mod shortcuts;
mod steps;
mod streams;

use std::sync::LazyLock;

use sampler_host::cuda::{CudaSampler, Device, DeviceBuffer, DeviceLogits, Readback, Stream};
use sampler_host::{
    BatchSampler, Capacity, CpuSampler, Logits, Pair, Philox, SamplingParams, Sequence, SlotId,
};
use sampler_tests::{Outcome, outcomes};

const VOCAB: usize = 1000;
const ROWS: usize = 4;

static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::new(0).expect("there is a device"));

/// Makes the primary context current, for calls through cust.
fn context() -> cust::context::Context {
    cust::init(cust::CudaFlags::empty()).unwrap();
    cust::context::Context::new(cust::device::Device::get_device(0).unwrap()).unwrap()
}

fn rows(len: usize) -> Vec<f32> {
    let mut generator = Philox::new(len as u64, 0, 0);
    (0..len).map(|_| 6.0 * generator.uniform()).collect()
}

fn capacity() -> Capacity {
    Capacity::new(VOCAB)
        .slots(ROWS)
        .history(64)
        .draft_len(2)
        .processed_rows(1)
}

fn params(seed: u64) -> SamplingParams {
    let builder = SamplingParams::builder()
        .top_k(40)
        .top_p(0.9)
        .frequency_penalty(0.5);
    builder.logprobs(2).seed(seed).build().unwrap()
}

/// A GPU sampler, and a CPU one that is told the same and says what is right.
struct Twins {
    gpu: CudaSampler,
    cpu: CpuSampler,
    readback: Readback,
    values: Vec<f32>,
    buffer: DeviceBuffer<f32>,
    slots: Vec<SlotId>,
    pairs: Vec<Pair>,
}

impl Twins {
    fn new() -> Self {
        Self::on(Stream::new(&DEVICE).unwrap())
    }

    fn on(stream: Stream) -> Self {
        let mut gpu = CudaSampler::with_stream(capacity(), &DEVICE, stream).unwrap();
        let mut cpu = CpuSampler::new(capacity()).unwrap();
        let insert = |seed| {
            let sequence = Sequence::new(params(seed)).with_prompt([1, 2]);
            let slot = gpu.insert(&sequence).unwrap();
            assert_eq!(cpu.insert(&sequence).unwrap(), slot);
            slot
        };
        let slots: Vec<_> = (0..ROWS as u64).map(insert).collect();
        let values = rows(ROWS * VOCAB);
        Self {
            readback: gpu.new_readback().unwrap(),
            buffer: DeviceBuffer::from_slice(&DEVICE, &values).unwrap(),
            pairs: slots
                .iter()
                .enumerate()
                .map(|(row, &slot)| Pair::new(row, slot))
                .collect(),
            gpu,
            cpu,
            values,
            slots,
        }
    }

    fn both(&mut self, change: impl Fn(&mut dyn BatchSampler) -> sampler_host::Result<()>) {
        change(&mut self.gpu).unwrap();
        change(&mut self.cpu).unwrap();
    }

    fn expected(&mut self, pairs: &[Pair]) -> Vec<Outcome> {
        outcomes(
            self.cpu
                .sample(Logits::new(&self.values, VOCAB).unwrap(), pairs)
                .unwrap(),
        )
    }

    fn read(&mut self, pairs: usize) -> Vec<Outcome> {
        self.gpu.read_back(pairs, &mut self.readback).unwrap();
        outcomes(self.readback.wait().unwrap())
    }

    /// Enqueues a step of every slot, and returns what it must give.
    fn enqueue(&mut self) -> Vec<Outcome> {
        let pairs = self.pairs.clone();
        self.gpu
            .enqueue(sampler_host::cuda::Step::new(logits(&self.buffer), &pairs))
            .unwrap();
        self.expected(&pairs)
    }

    #[track_caller]
    fn assert_same_sequences(&mut self) {
        for &slot in &self.slots {
            assert_eq!(self.gpu.save(slot).unwrap(), self.cpu.save(slot).unwrap());
        }
    }
}

fn logits(buffer: &DeviceBuffer<f32>) -> DeviceLogits<'_> {
    DeviceLogits::new(buffer, VOCAB).unwrap()
}

#[track_caller]
fn assert_refused<T>(result: sampler_host::Result<T>, words: &str) {
    let error = result
        .err()
        .unwrap_or_else(|| panic!("no refusal, where {words:?} was due"));
    assert!(
        error.to_string().contains(words),
        "\"{error}\" does not say {words:?}"
    );
}
