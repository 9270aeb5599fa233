//! The back ends that this machine can run.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use rayon::{ThreadPool, ThreadPoolBuilder};
use sampler_host::{
    BatchSampler, Capacity, CpuSampler, InstructionSet, Logits, Pair, Result, Threads,
};
#[cfg(feature = "cuda")]
use {
    sampler_host::cuda::{CudaSampler, Device},
    sampler_simulator_control::Simulator,
};

use crate::{Outcome, Report, Request, outcomes};

/// A way to make a [`BatchSampler`].
#[derive(Clone, Copy, Debug)]
pub enum Backend {
    /// The CPU, on the calling thread.
    Cpu(InstructionSet),
    /// The CPU, with a pool of three threads.
    Threaded(InstructionSet),
    /// CUDA device 0: a card, or the simulator.
    #[cfg(feature = "cuda")]
    Cuda,
}

static POOL: LazyLock<Arc<ThreadPool>> = LazyLock::new(|| {
    Arc::new(
        ThreadPoolBuilder::new()
            .num_threads(3)
            .build()
            .expect("threads can start"),
    )
});

static ALL: LazyLock<Vec<Backend>> = LazyLock::new(|| {
    let all = InstructionSet::available().map(Backend::Cpu);
    let all = all.chain(InstructionSet::available().map(Backend::Threaded));
    #[cfg(feature = "cuda")]
    let all = all.chain([Backend::Cuda]);
    let all: Vec<_> = all.collect();
    let names: Vec<_> = all.iter().map(|backend| backend.name()).collect();
    // Written past the test runner's capture, so that a passing run says it too.
    _ = writeln!(
        std::io::stderr(),
        "Back ends under test: {}",
        names.join(", ")
    );
    all
});

impl Backend {
    /// All of them, the fastest CPU first.
    pub fn all() -> impl Iterator<Item = Self> {
        ALL.iter().copied()
    }

    /// All but those with threads, which add nothing to a costly test of one row or of tiny rows.
    pub fn unthreaded() -> impl Iterator<Item = Self> {
        Self::all().filter(|backend| !matches!(backend, Self::Threaded(_)))
    }

    /// The CPU's best instruction set, on the calling thread.
    pub fn fastest() -> Self {
        ALL[0]
    }

    /// Whether this is the CUDA back end on the simulator.
    pub fn is_simulated(self) -> bool {
        match self {
            Self::Cpu(_) | Self::Threaded(_) => false,
            #[cfg(feature = "cuda")]
            Self::Cuda => Simulator::get().is_some(),
        }
    }

    fn name(self) -> String {
        match self {
            Self::Cpu(set) => set.name().into(),
            Self::Threaded(set) => format!("{} with threads", set.name()),
            #[cfg(feature = "cuda")]
            Self::Cuda if self.is_simulated() => "CUDA on the simulator".into(),
            #[cfg(feature = "cuda")]
            Self::Cuda => format!(
                "CUDA on {}",
                Device::new(0).expect("there is a card").name()
            ),
        }
    }

    /// Seeds the order of blocks and warps in this thread's later launches, on the simulator.
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
    pub fn shuffle_blocks(self, seed: u64) {
        #[cfg(feature = "cuda")]
        if let (Self::Cuda, Some(simulator)) = (self, Simulator::get()) {
            simulator.set_seed(seed);
        }
    }

    /// A sampler, or the reason why the capacity is refused.
    pub fn try_build(self, capacity: Capacity) -> Result<Box<dyn BatchSampler>> {
        let cpu = |set, threads| {
            CpuSampler::with_threads(capacity, threads).map(|cpu| cpu.with_instruction_set(set))
        };
        Ok(match self {
            Self::Cpu(set) => Box::new(cpu(set, Threads::None)?),
            Self::Threaded(set) => Box::new(cpu(set, Threads::Pool(POOL.clone()))?),
            #[cfg(feature = "cuda")]
            Self::Cuda => Box::new(CudaSampler::new(capacity)?),
        })
    }

    /// A sampler.
    pub fn build(self, capacity: Capacity) -> Box<dyn BatchSampler> {
        self.try_build(capacity)
            .expect("the test's capacity is valid")
    }

    /// A sampler that holds one request and has room for `steps` tokens, and the pair for row 0.
    pub fn holding(
        self,
        request: &Request,
        vocab: usize,
        steps: usize,
    ) -> (Box<dyn BatchSampler>, Pair) {
        let mut sampler = self.build(request.capacity(vocab, steps));
        let slot = sampler
            .insert(&request.sequence())
            .expect("the test's request is valid");
        (sampler, Pair::new(0, slot))
    }

    /// The request's next draw, alone in a new sampler.
    pub fn draw(self, request: &Request, row: &[f32]) -> Outcome {
        let (mut sampler, pair) = self.holding(request, row.len(), 1);
        outcomes(sampler.sample(one_row(row), &[pair]).unwrap()).remove(0)
    }

    /// The request's next `steps` draws, all from the same row.
    pub fn run(self, request: &Request, row: &[f32], steps: usize) -> Vec<Report> {
        let (mut sampler, pair) = self.holding(request, row.len(), steps);
        let step = |_| {
            sampler
                .sample(one_row(row), &[pair])
                .unwrap()
                .get(0)
                .unwrap()
                .into()
        };
        (0..steps).map(step).collect()
    }

    /// The ids that the request's next draw could give, best first.
    pub fn kept(self, request: &Request, row: &[f32]) -> Vec<u32> {
        let (mut sampler, pair) = self.holding(request, row.len(), 1);
        let kept = sampler.distribution(one_row(row), pair).unwrap();
        kept.iter().map(|entry| entry.id).collect()
    }

    /// The row after the request's edits.
    pub fn edited(self, request: &Request, row: &[f32]) -> Vec<f32> {
        let (mut sampler, pair) = self.holding(request, row.len(), 1);
        sampler.edited_logits(one_row(row), pair).unwrap()
    }
}

/// A slice as one row of logits.
pub fn one_row(row: &[f32]) -> Logits<'_> {
    Logits::new(row, row.len()).expect("the row is not empty")
}
