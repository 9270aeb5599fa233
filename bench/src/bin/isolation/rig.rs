//! A model that takes no time, and a clock that other programs do not disturb.

use std::sync::Arc;
use std::time::Duration;

use sampler_decode::{
    Generator, GeneratorBuilder, Input, Model, ModelError, ModelInfo, SequenceId, Tokenizer,
};
use sampler_host::{Logits, Philox};

/// More rows than the default budget lets a call of these benchmarks have.
const ROWS: usize = 640;
const DISTINCT_ROWS: usize = 16;
const CONTEXT: usize = 1 << 21;
const END: u32 = 0;

pub struct Rig {
    tokenizer: Tokenizer,
    rows: Arc<[f32]>,
}

impl Rig {
    /// Each row has a few likely tokens and a long tail, and seldom ends an output.
    pub fn new(tokenizer: Tokenizer) -> Self {
        let mut random = Philox::new(1, 0, 0);
        let mut logit = |id: usize| match id as u32 {
            END => -20.0,
            _ => -1.2 * random.uniform().ln(),
        };
        let vocab = tokenizer.len();
        let distinct: Vec<_> = (0..DISTINCT_ROWS * vocab)
            .map(|at| logit(at % vocab))
            .collect();
        Self {
            rows: distinct.repeat(ROWS / DISTINCT_ROWS).into(),
            tokenizer,
        }
    }

    pub fn vocab(&self) -> usize {
        self.tokenizer.len()
    }

    pub fn model(&self) -> StandIn {
        StandIn {
            rows: self.rows.clone(),
            vocab: self.vocab(),
            calls: 0,
        }
    }

    pub fn builder(&self) -> GeneratorBuilder<StandIn> {
        Generator::builder(self.model(), self.tokenizer.clone())
    }

    /// Random ids, without the end id.
    pub fn ids(&self, len: usize) -> Vec<u32> {
        let mut random = Philox::new(2, 0, 0);
        (0..len)
            .map(|_| 1 + random.next_word() % (self.vocab() as u32 - 1))
            .collect()
    }
}

/// Lends rows that were made beforehand, whatever its input.
pub struct StandIn {
    rows: Arc<[f32]>,
    vocab: usize,
    calls: usize,
}

impl Model for StandIn {
    fn info(&self) -> ModelInfo {
        let mut info = ModelInfo::new(self.vocab, CONTEXT);
        (info.end_ids, info.scores_guesses) = (vec![END], true);
        info
    }

    fn forward(&mut self, inputs: &[Input<'_>]) -> Result<Logits<'_>, ModelError> {
        self.calls += 1;
        let rows = inputs.iter().map(Input::rows).sum();
        Ok(Logits::new(&self.rows, self.vocab)?.slice(self.calls % DISTINCT_ROWS, rows)?)
    }

    fn fork(&mut self, _: SequenceId, _: SequenceId) -> Result<(), ModelError> {
        Ok(())
    }

    fn truncate(&mut self, _: SequenceId, _: usize) -> Result<(), ModelError> {
        Ok(())
    }

    fn release(&mut self, _: SequenceId) {}
}

/// Runs `work`, and gives the milliseconds that it took.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = now();
    (work(), (now() - start).as_secs_f64() * 1e3)
}

/// The processor time of all this program's threads.
#[cfg(target_os = "linux")]
fn now() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is a valid place for the call to write to.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(not(target_os = "linux"))]
fn now() -> Duration {
    static START: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    START.get_or_init(std::time::Instant::now).elapsed()
}
