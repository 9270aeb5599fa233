//! `sampler sample`, through the binary. With feature `cuda` the tests need a card or the simulator.

#[path = "../common/mod.rs"]
mod common;
mod dialects;
mod draws;
mod files;
mod params;
mod real_logits;

use common::{Outcome, run_with_input, sampler};

/// Samples from `logits`, given as JSON on standard input.
fn sample(logits: &str, args: &[&str]) -> Outcome {
    run_with_input(
        sampler("sample").args(["-", "--json"]).args(args),
        logits.as_bytes(),
    )
}
