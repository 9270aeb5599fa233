//! The `sampler` command.

mod audit;
mod device;
mod failure;
#[cfg(feature = "model")]
mod generate;
mod json_text;
mod logits;
mod method_input;
#[cfg(feature = "model")]
mod model;
mod output;
mod params;
mod progress;
mod sample;
mod text_file;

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
    /// Generate text with a Llama-family model
    #[cfg(feature = "model")]
    Generate(generate::GenerateArgs),
    /// Generate text with a Llama-family model (needs a build with `--features model`)
    #[cfg(not(feature = "model"))]
    Generate {
        #[arg(hide = true, allow_hyphen_values = true)]
        _args: Vec<std::ffi::OsString>,
    },
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Sample(args) => sample::run(&args),
        Command::Audit(args) => audit::run(&args),
        #[cfg(feature = "model")]
        Command::Generate(args) => generate::run(&args),
        #[cfg(not(feature = "model"))]
        Command::Generate { .. } => Err(Failure::not_built("`sampler generate`", "model")),
    };
    result.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
