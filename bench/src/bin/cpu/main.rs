//! `cargo xtask bench`: times the CPU back end beside its peers and a bare read of the row.

mod batch;
mod chart;
mod clock;
mod growth;
mod heap;
mod ours;
#[cfg(feature = "peers")]
mod peers;
mod read;
mod speed;
mod speed_table;
mod target;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};
use sampler_bench::{Dtype, Group, Model, Rows, Setting};
use sampler_host::{InstructionSet, limits};

/// GPT-2's own.
const REAL_VOCAB: usize = 50_257;
/// Qwen2's.
const PADDED_VOCAB: usize = 152_064;

/// Times the CPU back end beside llama.cpp, candle and a bare SIMD read, interleaved in one run.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// Settings such as `top-p`, or the groups `common`, `heavy`, `llama` and `hostile` [default: all]
    settings: Vec<String>,
    /// Print a line of JSON for each case
    #[arg(long)]
    json: bool,
    /// Neither build nor time llama.cpp and candle
    #[arg(long)]
    no_peers: bool,
    /// The tables to print [default: all, or `speed` if settings are named]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Only this type of logits, in `speed`
    #[arg(long)]
    dtype: Option<Dtype>,
    /// The vocabularies of `speed` and `batch`. Past 50257, rows are padded from their own tails
    #[arg(long, value_delimiter = ',', default_values_t = [REAL_VOCAB, PADDED_VOCAB])]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new()
        .range(REAL_VOCAB as u64..=limits::MAX_VOCAB as u64))]
    vocab: Vec<usize>,
    /// Turns that each contender gets. A figure is their median
    #[arg(long, default_value_t = 15)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(3..=10_000))]
    rounds: usize,
    /// Draw the common settings, in f32 at the first vocabulary, as an SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// One row a call, beside the peers
    Speed,
    /// 64 rows a call: two threads, and working memory
    Batch,
    /// Ten times the vocabulary, and ten times the batch
    Growth,
}

fn main() -> ExitCode {
    sampler_bench::finish(run(&Args::parse()))
}

fn run(args: &Args) -> Result<()> {
    ensure!(
        args.no_peers || cfg!(feature = "peers"),
        "this build has no peers: run `cargo xtask bench`, or pass --no-peers"
    );
    let settings = Setting::chosen(&args.settings)?;
    let wants = |part| match args.only[..] {
        [] => args.settings.is_empty() || part == Part::Speed,
        _ => args.only.contains(&part),
    };
    ensure!(
        args.chart.is_none()
            || wants(Part::Speed)
                && args.dtype != Some(Dtype::Bf16)
                && settings.iter().any(|s| s.group == Group::Common),
        "--chart needs the speed of a common setting in f32"
    );
    let gpt2 = [Model::gpt2()?];
    let rows: Vec<Rows> = args
        .vocab
        .iter()
        .map(|&vocab| Rows::new(&gpt2, vocab))
        .collect();
    if !args.json {
        println!(
            "{}, with {:?}. Times are microseconds a row, as the median of {} rounds.\n\
             A target stands in parentheses, and a **bold** figure misses it.",
            processor(),
            InstructionSet::default(),
            args.rounds
        );
    }

    let mut misses = 0;
    if wants(Part::Speed) {
        let lines = speed::run(args, &settings, &rows)?;
        misses += lines.iter().map(speed::Line::misses).sum::<usize>();
        if let Some(path) = &args.chart {
            std::fs::write(path, chart::draw(&lines, args.vocab[0], &processor()))
                .with_context(|| format!("writing {}", path.display()))?;
        }
    }
    if wants(Part::Batch) {
        misses += batch::run(args, &settings, &rows)?;
    }
    if wants(Part::Growth) {
        misses += growth::run(args, &settings, &gpt2)?;
    }
    eprintln!("\nMissed targets: {misses}");
    Ok(())
}

fn processor() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let name = info
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    name.map_or(std::env::consts::ARCH, |(_, name)| name.trim())
        .to_owned()
}
