//! The ways to time a run of steps. `docs/performance.md` says what each column is for.

use std::time::{Duration, Instant};

use anyhow::Result;
use sampler_bench::Element;
use sampler_host::cuda::{Device, DeviceBuffer, DeviceValue, Stream};

use crate::driver::{self, Graph, Stopwatch};
use crate::steps::Steps;

/// After this long a figure gets no further round. A slow step is hardly disturbed anyway.
const ENOUGH: Duration = Duration::from_millis(200);

/// How much is run.
pub struct Effort {
    pub batches: &'static [usize],
    /// Steps in a run.
    pub steps: usize,
    /// The most runs of which the median counts, after one to warm up.
    pub rounds: usize,
    /// What is written before each cold step, to push all else out of the card's cache.
    pub flushed_bytes: usize,
}

pub const ON_A_CARD: Effort = Effort {
    batches: &[1, 8, 32, 128, 256],
    steps: 64,
    rounds: 5,
    flushed_bytes: 256 << 20,
};

/// Enough to run every path, where there are no times.
pub const UNTIMED: Effort = Effort {
    batches: &[1, 2],
    steps: 2,
    rounds: 0,
    flushed_bytes: 1 << 10,
};

/// Microseconds, or `None` for what could not be timed.
pub type Time = Option<f64>;

/// The times of one step.
pub struct Times {
    pub warm: Time,
    pub first_kernel: Time,
    pub cold: Time,
    pub cold_worst: Time,
    pub by_stream: Time,
    pub copy: Time,
}

pub struct Timer {
    pub effort: Effort,
    stopwatch: Stopwatch,
    device: Device,
    flush: DeviceBuffer<u32>,
}

impl Timer {
    pub fn new(device: &Device) -> Result<Self> {
        let stopwatch = Stopwatch::new(ON_A_CARD.steps)?;
        let effort = if stopwatch.gives_times {
            ON_A_CARD
        } else {
            UNTIMED
        };
        Ok(Self {
            flush: DeviceBuffer::zeroed(device, effort.flushed_bytes / size_of::<u32>())?,
            device: device.clone(),
            stopwatch,
            effort,
        })
    }

    pub fn gives_times(&self) -> bool {
        self.stopwatch.gives_times
    }

    pub fn time<T: Element + DeviceValue>(&self, steps: &mut Steps<T>) -> Result<Times> {
        let (stream, count) = (&steps.stream.clone(), steps.count());
        let copied = DeviceBuffer::<T>::zeroed(&self.device, steps.inputs[0].len())?;
        let copy = |&input| driver::copy(copied.span(), input, stream);
        let copies = Graph::capture(stream, || steps.inputs.iter().try_for_each(copy))?;
        let whole = Graph::capture(stream, || steps.enqueue_all())?;
        // A step's first kernel changes no slot, so it can run without the rest.
        let first = Graph::capture(stream, || steps.enqueue(0))?.first_kernel(stream, count)?;
        // SAFETY: the graphs use `copied` and the memory of `steps`, which outlive them.
        let replay = |graph: &Graph| self.second_run(stream, || unsafe { graph.launch(stream) });

        let warm = self.median(|| {
            let time = replay(&whole)?;
            steps.check_and_rewind(2).map(|()| time)
        })?;
        let by_stream = self.median(|| {
            let time = self.second_run(stream, || steps.enqueue_all())?;
            steps.check_and_rewind(2).map(|()| time)
        })?;
        let cold = self.cold_steps(steps)?;
        Ok(Times {
            warm,
            by_stream,
            first_kernel: first.map_or(Ok(None), |first| self.median(|| replay(&first)))?,
            cold: cold
                .as_ref()
                .map(|times| times.iter().sum::<f64>() / count as f64),
            cold_worst: cold.and_then(|times| times.into_iter().reduce(f64::max)),
            copy: self.median(|| replay(&copies))?,
        })
    }

    /// What the two events around a cold step take by themselves.
    pub fn cold_overhead(&self) -> Result<Time> {
        let stream = &Stream::new(&self.device)?;
        self.median(|| {
            driver::fill(self.flush.span(), 0, stream)?;
            self.stopwatch.lap(0, stream, || Ok(()))?;
            self.stopwatch.read(0)
        })
    }

    /// The time for a step in the second of two runs. The first warms the caches, and keeps the card
    /// busy while the host enqueues the second.
    fn second_run(&self, stream: &Stream, mut run: impl FnMut() -> Result<()>) -> Result<Time> {
        run()?;
        self.stopwatch.lap(0, stream, run)?;
        Ok(self
            .stopwatch
            .read(0)?
            .map(|time| time / self.effort.steps as f64))
    }

    /// Each step's time after a flush of the cache, which also lets the host get ahead. A step draws
    /// the same in every round, so its median keeps an unlucky draw and drops a disturbance.
    fn cold_steps<T: Element + DeviceValue>(
        &self,
        steps: &mut Steps<T>,
    ) -> Result<Option<Vec<f64>>> {
        let (stream, mut by_step) = (&steps.stream.clone(), vec![Vec::new(); steps.count()]);
        for counts in self.rounds() {
            for step in 0..steps.count() {
                driver::fill(self.flush.span(), 0, stream)?;
                self.stopwatch.lap(step, stream, || steps.enqueue(step))?;
            }
            steps.check_and_rewind(1)?;
            for (step, times) in by_step.iter_mut().enumerate() {
                times.extend(self.stopwatch.read(step)?.filter(|_| counts));
            }
        }
        Ok(by_step.into_iter().map(median).collect())
    }

    fn median(&self, mut round: impl FnMut() -> Result<Time>) -> Result<Time> {
        let mut times = Vec::new();
        for counts in self.rounds() {
            times.extend(round()?.filter(|_| counts));
        }
        Ok(median(times))
    }

    /// Whether each round counts. The first only warms up.
    fn rounds(&self) -> impl Iterator<Item = bool> {
        let started = Instant::now();
        (0..=self.effort.rounds)
            .take_while(move |&round| round <= 1 || started.elapsed() < ENOUGH)
            .map(|round| round > 0)
    }
}

fn median(mut times: Vec<f64>) -> Time {
    times.sort_by(f64::total_cmp);
    times.get(times.len() / 2).copied()
}
