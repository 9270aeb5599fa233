//! `sampler sample`, through the binary. With a CUDA feature the tests need a card or the simulator.

#[path = "../common/mod.rs"]
mod common;
mod dialects;
mod draws;
mod files;
#[cfg(feature = "cuda-dynamic")]
mod one_binary;
mod params;
mod real_logits;
mod shards;

use common::{Outcome, run_with_input, sampler};

/// Samples from `logits`, given as JSON on standard input.
fn sample(logits: &str, args: &[&str]) -> Outcome {
    run_with_input(
        sampler("sample").args(["-", "--json"]).args(args),
        logits.as_bytes(),
    )
}
