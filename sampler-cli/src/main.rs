//! The `sampler` command.

mod audit;
mod device;
mod failure;
mod json_text;
mod logits;
mod method_input;
#[cfg(feature = "model")]
#[allow(dead_code, unused_imports)]
mod model;
mod output;
mod params;
mod progress;
mod sample;

use std::process::ExitCode;

use clap::Parser;

use crate::failure::Failure;

/// Picks a language model's next token, with the same token for a seed on the CPU and on CUDA.
#[derive(Debug, Parser)]
#[command(name = "sampler", version)]
enum Command {
    /// Draw tokens from saved logits
    Sample(sample::SampleArgs),
    /// Report what finite precision does to each draw method on saved logits
    Audit(audit::AuditArgs),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Sample(args) => sample::run(&args),
        Command::Audit(args) => audit::run(&args),
    };
    result.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
