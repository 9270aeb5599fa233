//! Times steps on a card with CUDA events, by stream and by graph, beside a copy of the logits.

mod driver;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use sampler_bench::{Element, GPU_VOCAB, Model, Rows, Setting, Table, Workload};
use sampler_host::cuda::{CudaSampler, Device, DeviceBuffer, DeviceLogits, DeviceValue, Step};
use sampler_host::{BatchSampler, Pair, bf16};
use sampler_simulator_control::Simulator;

use driver::Stopwatch;

/// The timing part of `gpu-check`.
#[derive(Parser)]
struct Args {
    /// Settings such as `top-p`, or the groups `common`, `heavy` and `hostile`
    #[arg(default_value = "common")]
    settings: Vec<String>,
    /// Only name the device: `simulator`, or a card
    #[arg(long)]
    device: bool,
    /// Also write the rows as raw f32, for timing other samplers on them
    #[arg(long, value_name = "FILE")]
    save_rows: Option<PathBuf>,
}

struct Effort {
    batches: &'static [usize],
    /// Steps between two events.
    steps: usize,
    /// Times of which the median counts, after one to warm up.
    rounds: usize,
}

const ON_A_CARD: Effort = Effort {
    batches: &[1, 2, 4, 8, 16, 32, 64, 128, 256],
    steps: 64,
    rounds: 7,
};
/// Enough to run every path.
const ON_THE_SIMULATOR: Effort = Effort {
    batches: &[1, 2],
    steps: 2,
    rounds: 1,
};

fn main() -> ExitCode {
    sampler_bench::finish(run(&Args::parse()))
}

fn run(args: &Args) -> Result<()> {
    let settings = Setting::chosen(&args.settings)?;
    let (device, is_simulated) = (Device::new(0)?, Simulator::get().is_some());
    if args.device {
        println!(
            "{}",
            if is_simulated {
                "simulator"
            } else {
                device.name()
            }
        );
        return Ok(());
    }
    let rows = Rows::new(&Model::both()?, GPU_VOCAB);
    if let Some(path) = &args.save_rows {
        let bytes: Vec<u8> = rows
            .values()
            .iter()
            .flat_map(|logit| logit.to_ne_bytes())
            .collect();
        std::fs::write(path, bytes).with_context(|| format!("writing {}", path.display()))?;
    }

    let effort = if is_simulated {
        ON_THE_SIMULATOR
    } else {
        ON_A_CARD
    };
    let title = if is_simulated {
        "The simulator has no times. Each case below ran through the timing code, untimed.".into()
    } else {
        format!(
            "Microseconds a step over {GPU_VOCAB} tokens: the median of {} runs of {} steps \
             between two events, the host's launches included.\nThe 32 real rows are padded from \
             their own tails and take turns. They stay in the card's cache if they fit.",
            effort.rounds, effort.steps
        )
    };
    let columns = [
        ("setting", 21),
        ("type", 0),
        ("batch", 0),
        ("by stream", 0),
        ("by graph", 9),
        ("device copy", 0),
    ];
    let timer = Timer {
        stopwatch: Stopwatch::new()?,
        table: Table::start(&title, &columns),
        effort,
        rows,
    };
    for setting in settings {
        timer.time::<bf16>(setting)?;
        timer.time::<f32>(setting)?;
    }
    Ok(())
}

struct Timer {
    stopwatch: Stopwatch,
    table: Table,
    effort: Effort,
    rows: Rows,
}

#[derive(Clone, Copy)]
enum Way {
    Stream,
    Graph,
    Copy,
}

impl Timer {
    fn time<T: Element + DeviceValue>(&self, setting: Setting) -> Result<()> {
        let count = self
            .effort
            .batches
            .iter()
            .copied()
            .fold(self.rows.count(), usize::max);
        let workload = Workload::<T>::new(setting, &self.rows, count);
        let sequences = workload.sequences()?;
        let mut sampler = CudaSampler::new(workload.capacity(count))?;
        let (stream, mut readback) = (sampler.stream().clone(), sampler.new_readback()?);
        let logits = DeviceBuffer::from_slice(sampler.device(), workload.logits())?;
        let copy = DeviceBuffer::<T>::zeroed(sampler.device(), workload.logits().len())?;
        let (steps, mut slots, mut next_step) = (self.effort.steps, Vec::new(), 0);

        for &batch in self.effort.batches {
            // A small batch goes round all real rows, with the same pairs over different logits.
            let (len, windows) = (batch * GPU_VOCAB, self.rows.count().div_ceil(batch));
            let spans = (0..windows).map(|window| logits.span().slice(window * len, len));
            let spans = spans.collect::<Result<Vec<_>, _>>()?;
            let inputs = spans.iter().map(|&span| DeviceLogits::new(span, GPU_VOCAB));
            let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
            let mut graphs = Vec::new();

            let mut once = |way: Way| -> Result<Option<f64>> {
                // Fresh slots keep the history at the setting's own, and no step is drawn twice.
                slots.drain(..).try_for_each(|slot| sampler.remove(slot))?;
                for sequence in &sequences[..batch] {
                    slots.push(sampler.insert(&sequence.clone().with_step(next_step))?);
                }
                next_step += steps as u32;
                let pairs = slots
                    .iter()
                    .enumerate()
                    .map(|(row, &slot)| Pair::new(row, slot));
                let pairs: Vec<Pair> = pairs.collect();
                for &input in &inputs[graphs.len()..] {
                    graphs.push(sampler.capture(Step::new(input, &pairs))?);
                }
                sampler.set_pairs(&pairs)?;
                sampler.device().synchronize()?;

                let mut enqueue = |window: usize| match way {
                    Way::Stream => Ok(sampler.enqueue(Step::new(inputs[window], &pairs))?),
                    Way::Graph => Ok(sampler.replay(&graphs[window])?),
                    Way::Copy => driver::copy(copy.span(), spans[window], &stream),
                };
                let enqueue_all = || (0..steps).try_for_each(|step| enqueue(step % windows));
                let time = self.stopwatch.time(&stream, enqueue_all)?;
                if !matches!(way, Way::Copy) {
                    // A row that failed would be quick.
                    sampler.read_back(batch, &mut readback)?;
                    readback
                        .wait()?
                        .tokens()
                        .try_for_each(|token| token.map(drop))?;
                }
                Ok(time.map(|time| time / steps as f64))
            };

            let mut cells = vec![
                setting.name.into(),
                T::MEASURED_AS.name().into(),
                batch.to_string(),
            ];
            for way in [Way::Stream, Way::Graph, Way::Copy] {
                once(way)?;
                let times = (0..self.effort.rounds).map(|_| once(way));
                let times = times.collect::<Result<Option<Vec<f64>>>>()?;
                cells.push(times.map_or("not timed".into(), |mut times| {
                    times.sort_by(f64::total_cmp);
                    format!("{:.1}", times[times.len() / 2])
                }));
            }
            self.table.row(cells);
        }
        Ok(())
    }
}
