//! `cargo xtask gpu-cost`: what a step of the shipped kernels costs, counted on the simulator.

mod count;
mod kernel;
mod profile;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::RangedU64ValueParser;
use sampler_bench::{Dtype, GPU_VOCAB, Group, Model, Rows, Setting};
use sampler_host::bf16;
use sampler_simulator_control::Simulator;

use count::Plan;
use report::Report;

/// Counts what a step costs on the simulator, and prints the tables of `docs/performance.md`. The
/// counts are costs, never times.
#[derive(Parser)]
#[command(bin_name = "cargo xtask gpu-cost")]
struct Args {
    /// Settings such as `top-p`, or the groups `common`, `heavy` and `hostile` [default: all]
    settings: Vec<String>,
    /// Print a line of JSON for each case
    #[arg(long)]
    json: bool,
    /// Only this type of logits [default: bf16, and with --json also f32]
    #[arg(long)]
    dtype: Option<Dtype>,
    /// Only this batch size [default: 1, and with --json also 32 unless the setting is hostile]
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(1..=32))]
    batch: Option<usize>,
    /// Only this one of the 32 rows, at batch 1
    #[arg(long, conflicts_with = "batch")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(..32))]
    row: Option<usize>,
    /// Steps for each row, each with other noise
    #[arg(long, default_value_t = 8)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=1000))]
    steps: usize,
    /// Write the PTX with each line's warp instructions per row, for one setting (in bf16 at
    /// batch 1, unless told otherwise)
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Leave out the registers, the occupancy and the check of the machine code
    #[arg(long)]
    no_ptxas: bool,
    /// Fail if a target is missed
    #[arg(long)]
    check: bool,
    /// What `ptxas` and `nvdisasm` say of each kernel, as JSON
    #[arg(long, hide = true, required_unless_present = "no_ptxas")]
    compiled: Option<String>,
}

fn main() -> ExitCode {
    sampler_bench::finish(run(&Args::parse()))
}

fn run(args: &Args) -> Result<()> {
    let settings = Setting::chosen(&args.settings)?;
    let is_profiling = args.profile.is_some();
    ensure!(
        !is_profiling || settings.len() == 1,
        "--profile needs exactly one setting"
    );
    let simulator = Simulator::get().context("costs are counted on the simulator only")?;
    simulator.set_profiling(is_profiling);
    let compiled = serde_json::from_str(args.compiled.as_deref().unwrap_or("[]"))?;
    let rows = Rows::new(&Model::both()?, GPU_VOCAB);

    let is_brief = is_profiling || !args.json;
    let mut report = Report::new(args.json, compiled);
    for setting in settings {
        let dtypes = match args.dtype {
            Some(dtype) => vec![dtype],
            None if is_brief => vec![Dtype::Bf16],
            None => vec![Dtype::Bf16, Dtype::F32],
        };
        let is_alone = is_brief || args.row.is_some() || setting.group == Group::Hostile;
        let batches = match args.batch {
            Some(batch) => vec![batch],
            None if is_alone => vec![1],
            None => vec![1, 32],
        };
        let plan = Plan {
            batches: &batches,
            steps: args.steps,
            only_row: args.row,
        };
        for dtype in dtypes {
            let cases = match dtype {
                Dtype::F32 => plan.count::<f32>(simulator, setting, &rows),
                Dtype::Bf16 => plan.count::<bf16>(simulator, setting, &rows),
            };
            for case in cases.with_context(|| format!("counting {}", setting.name))? {
                report.add(&case);
                if let Some(path) = &args.profile {
                    std::fs::write(path, profile::annotate(&case))
                        .with_context(|| format!("writing {}", path.display()))?;
                }
            }
        }
    }
    let misses = report.finish();
    ensure!(!args.check || misses == 0, "{misses} targets are missed");
    Ok(())
}
