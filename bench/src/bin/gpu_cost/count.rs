//! Runs steps through the public call, and adds up the simulator's counts.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use sampler_bench::{Dtype, Element, Rows, Setting, Shape, Workload};
use sampler_host::cuda::{CudaSampler, DeviceBuffer, DeviceLogits, DeviceValue, Step};
use sampler_host::{BatchSampler, CpuSampler, Logits, Pair, Threads};
use sampler_simulator_control::{Cost, Launch, Simulator};

/// Synthetic rows differ only in their seeds, so fewer of them do.
const SYNTHETIC_ROWS: usize = 8;

/// Which steps to count.
pub struct Plan<'a> {
    pub batches: &'a [usize],
    pub steps: usize,
    pub only_row: Option<usize>,
}

/// The totals of one setting, type and batch size.
pub struct Case {
    pub setting: Setting,
    pub dtype: Dtype,
    pub batch: usize,
    pub label: &'static str,
    pub vocab: usize,
    /// The logits of one row.
    pub row_bytes: usize,
    /// What must be read for one row: its logits, mask, bias and penalised tokens.
    pub floor_bytes: usize,
    /// Rows drawn from, over all steps.
    pub draws: usize,
    /// The most in any step.
    pub launches: usize,
    /// In the order of their launches.
    pub kernels: Vec<Kernel>,
    /// One for each step.
    pub paths: Vec<Path>,
    /// The most that one step moved.
    pub worst_bytes: u64,
    /// Warp instructions by line of the PTX, if the simulator is profiling.
    pub profile: BTreeMap<u32, u64>,
}

/// The totals of one kernel.
pub struct Kernel {
    pub name: String,
    /// The launch that had the longest warp.
    pub worst: Cost,
    pub bytes: u64,
    pub warp_instructions: u64,
}

/// What a step waits for: the longest warp of each launch, one after another.
#[derive(Clone, Default)]
pub struct Path {
    /// Those of each launch.
    pub instructions: Vec<u64>,
    pub barriers: u64,
    /// The first row of the step.
    pub row: usize,
}

impl Path {
    pub fn length(&self) -> u64 {
        self.instructions.iter().sum()
    }
}

impl Plan<'_> {
    /// A case for each batch size. Every token is checked against the CPU's.
    pub fn count<T: Element + DeviceValue>(
        &self,
        simulator: &Simulator,
        setting: Setting,
        rows: &Rows,
    ) -> Result<Vec<Case>> {
        let widest = self.batches.iter().copied().max().unwrap_or(1);
        let count = match (self.only_row, setting.shape) {
            (Some(row), _) => row + 1,
            (None, Shape::Real) => rows.count(),
            (None, _) => SYNTHETIC_ROWS.max(widest),
        };
        let workload = Workload::<T>::new(setting, rows, count);
        let mut gpu = CudaSampler::new(workload.capacity(widest))?;
        let mut cpu = CpuSampler::with_threads(workload.capacity(widest), Threads::None)?;
        let (mut gpu_pairs, mut cpu_pairs) = (Vec::new(), Vec::new());
        let sequences = workload.sequences()?.into_iter().enumerate();
        for (row, sequence) in sequences.skip(self.only_row.unwrap_or(0)) {
            gpu_pairs.push(Pair::new(row, gpu.insert(&sequence)?));
            cpu_pairs.push(Pair::new(row, cpu.insert(&sequence)?));
        }
        let buffer = DeviceBuffer::from_slice(gpu.device(), workload.logits())?;
        let on_device = DeviceLogits::new(&buffer, workload.vocab)?;
        let on_host = Logits::new(workload.logits(), workload.vocab)?;
        let mut readback = gpu.new_readback()?;

        let mut cases = Vec::new();
        for &batch in self.batches {
            let mut case = Case::new(&workload, batch);
            let calls = gpu_pairs
                .chunks_exact(batch)
                .zip(cpu_pairs.chunks_exact(batch));
            for (index, (pairs, cpu_pairs)) in
                (0..self.steps).flat_map(|_| calls.clone().enumerate())
            {
                // An engine's pairs seldom change, so their upload is no part of a step.
                gpu.set_pairs(pairs)?;
                gpu.device().synchronize()?;
                simulator.reset_counters();
                gpu.enqueue(Step::new(on_device, pairs))?;
                case.add(
                    &simulator.launches(),
                    self.only_row.unwrap_or(index * batch),
                );

                gpu.read_back(batch, &mut readback)?;
                let draws = readback.wait()?;
                draws
                    .tokens()
                    .try_for_each(|token| token.map(drop))
                    .context("a row gave no token")?;
                ensure!(
                    draws == cpu.sample(on_host, cpu_pairs)?,
                    "the kernels and the CPU drew differently"
                );
            }
            cases.push(case);
        }
        Ok(cases)
    }
}

impl Case {
    fn new<T: Element>(workload: &Workload<T>, batch: usize) -> Self {
        Self {
            setting: workload.setting,
            dtype: T::MEASURED_AS,
            batch,
            label: workload.label,
            vocab: workload.vocab,
            floor_bytes: workload.floor_bytes(),
            draws: 0,
            row_bytes: workload.vocab * size_of::<T>(),
            launches: 0,
            kernels: Vec::new(),
            paths: Vec::new(),
            worst_bytes: 0,
            profile: BTreeMap::new(),
        }
    }

    fn add(&mut self, launches: &[Launch], row: usize) {
        let mut path = Path {
            row,
            ..Path::default()
        };
        for Launch {
            kernel,
            cost,
            profile,
        } in launches
        {
            let totals = self.kernel(kernel);
            totals.bytes += cost.bytes_read + cost.bytes_written;
            totals.warp_instructions += cost.warp_instructions;
            if cost.longest_warp_instructions > totals.worst.longest_warp_instructions {
                totals.worst = *cost;
            }
            path.instructions.push(cost.longest_warp_instructions);
            path.barriers += cost.longest_warp_barriers;
            for line in profile {
                *self.profile.entry(line.line).or_default() += line.count;
            }
        }
        let bytes = launches
            .iter()
            .map(|Launch { cost, .. }| cost.bytes_read + cost.bytes_written);
        self.worst_bytes = self.worst_bytes.max(bytes.sum());
        self.draws += self.batch;
        self.launches = self.launches.max(launches.len());
        self.paths.push(path);
    }

    fn kernel(&mut self, name: &str) -> &mut Kernel {
        match self.kernels.iter().position(|kernel| kernel.name == name) {
            Some(index) => &mut self.kernels[index],
            None => self.kernels.push_mut(Kernel {
                name: name.to_owned(),
                worst: Cost::default(),
                bytes: 0,
                warp_instructions: 0,
            }),
        }
    }

    pub fn over_floor(&self, bytes: u64) -> f64 {
        bytes as f64 / (self.draws * self.floor_bytes) as f64
    }

    pub fn per_logit(&self, warp_instructions: u64) -> f64 {
        (warp_instructions * 32) as f64 / (self.draws * self.vocab) as f64
    }

    fn bytes(&self) -> u64 {
        self.kernels.iter().map(|kernel| kernel.bytes).sum()
    }

    pub fn bytes_over_floor(&self) -> f64 {
        self.over_floor(self.bytes())
    }

    pub fn bytes_over_row(&self) -> f64 {
        self.bytes() as f64 / (self.draws * self.row_bytes) as f64
    }

    pub fn worst_bytes_over_row(&self) -> f64 {
        self.worst_bytes as f64 / (self.batch * self.row_bytes) as f64
    }

    pub fn mean_path(&self) -> u64 {
        self.paths.iter().map(Path::length).sum::<u64>() / self.paths.len() as u64
    }

    pub fn median_path(&self) -> u64 {
        let mut lengths: Vec<u64> = self.paths.iter().map(Path::length).collect();
        *lengths.select_nth_unstable(self.paths.len() / 2).1
    }

    pub fn worst_path(&self) -> &Path {
        let longest = self.paths.iter().max_by_key(|path| path.length());
        longest.expect("a case has at least one step")
    }

    /// The most in any step, which need not be the one with the worst path.
    pub fn most_barriers(&self) -> u64 {
        self.paths
            .iter()
            .map(|path| path.barriers)
            .fold(0, u64::max)
    }

    pub fn instructions_per_logit(&self) -> f64 {
        self.per_logit(
            self.kernels
                .iter()
                .map(|kernel| kernel.warp_instructions)
                .sum(),
        )
    }

    /// The blocks of a step's first launch.
    pub fn scan_blocks(&self) -> u32 {
        self.kernels
            .first()
            .map_or(0, |scan| scan.worst.grid.iter().product())
    }
}
