//! Times steps on a card with CUDA events, and checks their tokens against the CPU's.

mod driver;
mod steps;
mod timer;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use sampler_bench::{Dtype, Element, GPU_VOCAB, Model, Rows, Setting, Table, Workload};
use sampler_host::cuda::{CudaError, Device, DeviceBuffer, DeviceValue};
use sampler_host::{Error, bf16};
use sampler_simulator_control::Simulator;

use steps::{CHECKED_ROWS, Loaded};
use timer::{Time, Timer};

/// The exit status when there is no device, or it gives no times. `gpu-check` knows it as a skip.
const SKIPPED: u8 = 77;

/// The timings of `gpu-check`. The exit status is 77 if there is no device, or it gives no times.
#[derive(Parser)]
struct Args {
    /// Settings such as `top-p`, or the groups `common`, `heavy` and `hostile`
    #[arg(default_value = "common")]
    settings: Vec<String>,
    /// The type of the logits
    #[arg(long, default_value = "bf16")]
    dtype: Dtype,
    /// Only try the device and name it: `simulator`, or a card
    #[arg(long)]
    device: bool,
    /// Only write the rows as raw f32, for timing other samplers on them
    #[arg(long, value_name = "FILE")]
    save_rows: Option<PathBuf>,
}

fn main() -> ExitCode {
    run(&Args::parse()).unwrap_or_else(|error| sampler_bench::finish(Err(error)))
}

fn run(args: &Args) -> Result<ExitCode> {
    let settings = Setting::chosen(&args.settings)?;
    let rows = || Model::both().map(|models| Rows::new(&models, GPU_VOCAB));
    if let Some(path) = &args.save_rows {
        return save(&rows()?, path).map(|()| ExitCode::SUCCESS);
    }
    let device = match Device::new(0) {
        Err(error @ Error::Cuda(CudaError::NoDevice { .. })) => {
            println!("{error}");
            return Ok(SKIPPED.into());
        }
        device => device?,
    };
    if args.device {
        DeviceBuffer::<u32>::zeroed(&device, 1)?;
        println!(
            "{}",
            Simulator::get().map_or(device.name(), |_| "simulator")
        );
        return Ok(ExitCode::SUCCESS);
    }

    let (timer, rows) = (Timer::new(&device)?, rows()?);
    let columns = [
        ("Setting", 21),
        ("Batch", 0),
        ("Warm", 7),
        ("`scan`", 7),
        ("The rest", 0),
        ("Cold", 7),
        ("Cold, worst", 0),
        ("By stream", 0),
        ("Device copy", 0),
    ];
    let table = Table::start(&title(&timer, args.dtype)?, &columns);
    for setting in settings {
        match args.dtype {
            Dtype::Bf16 => time::<bf16>(&timer, &table, setting, &rows),
            Dtype::F32 => time::<f32>(&timer, &table, setting, &rows),
        }
        .with_context(|| format!("timing {}", setting.name))?;
    }
    if timer.gives_times() {
        return Ok(ExitCode::SUCCESS);
    }
    println!("\nThe tokens are the CPU's, but this device gives no times.");
    Ok(SKIPPED.into())
}

fn save(rows: &Rows, path: &Path) -> Result<()> {
    let bytes = rows.values().iter().flat_map(|logit| logit.to_ne_bytes());
    std::fs::write(path, Vec::from_iter(bytes))
        .with_context(|| format!("writing {}", path.display()))
}

fn title(timer: &Timer, dtype: Dtype) -> Result<String> {
    let Some(overhead) = timer.cold_overhead()? else {
        return Ok("Each case runs through the timing code, untimed.".into());
    };
    Ok(format!(
        "Microseconds a step over {GPU_VOCAB} {} logits, as the median of up to {} rounds of {} steps.\n\
         Warm: all steps in one graph, with the first kernel also timed alone. Cold: each step \
         between two events after a flush of the cache; the events alone take {overhead:.1}.\n\
         By stream: the host's launches included. Every round's tokens are the CPU's, in up to \
         {CHECKED_ROWS} rows of a batch.",
        dtype.name(),
        timer.effort.rounds,
        timer.effort.steps,
    ))
}

/// Prints a line for each batch size.
fn time<T: Element + DeviceValue>(
    timer: &Timer,
    table: &Table,
    setting: Setting,
    rows: &Rows,
) -> Result<()> {
    let effort = &timer.effort;
    let widest = effort.batches.iter().copied().max().unwrap_or(1);
    let workload = Workload::<T>::new(setting, rows, widest);
    let mut loaded = Loaded::new(&workload)?;
    for &batch in effort.batches {
        let mut steps = loaded.steps(batch, rows.count().min(widest), effort.steps)?;
        let times = timer
            .time(&mut steps)
            .with_context(|| format!("at batch {batch}"))?;
        let rest = times
            .warm
            .zip(times.first_kernel)
            .map(|(all, first)| all - first);
        let figures = [
            times.warm,
            times.first_kernel,
            rest,
            times.cold,
            times.cold_worst,
            times.by_stream,
            times.copy,
        ];
        let cell = |time: Time| time.map_or("-".into(), |time| format!("{time:.1}"));
        let names = [setting.name.into(), batch.to_string()];
        table.row(names.into_iter().chain(figures.map(cell)));
    }
    Ok(())
}
