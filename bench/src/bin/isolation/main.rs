//! What a hostile request costs a plain one beside it, and how costs grow with a request's size.
//!
//! `docs/generation.md` gives the method and the current figures.

mod growth;
#[path = "../cpu/heap.rs"]
mod heap;
mod hostile;
mod neighbour;
mod rig;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use sampler_decode::Tokenizer;

/// Times a plain request beside each hostile one, with the default budget.
#[derive(Parser)]
struct Args {
    /// A Hugging Face tokenizer.json. The model is a stand-in with its vocabulary.
    tokenizer: PathBuf,
    /// Runs only the lines whose names contain this.
    #[arg(long, default_value = "")]
    only: String,
}

fn main() -> ExitCode {
    sampler_bench::finish(run(&Args::parse()))
}

fn run(args: &Args) -> Result<()> {
    let rig = rig::Rig::new(Tokenizer::from_file(&args.tokenizer)?);
    neighbour::print(&rig, &args.only)?;
    growth::print(&rig, &args.only)?;
    growth::print_cumulative_logprob(&rig, &args.only)
}
