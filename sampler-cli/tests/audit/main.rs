//! `sampler audit`, and `sampler sample` with `--method` and `--probs`, through the binary.

#[path = "../common/mod.rs"]
mod common;
mod methods;
mod plot;
mod reports;

use std::fs;

use common::{Outcome, fixture, run, run_with_input, sampler};
use serde_json::Value;

/// Runs a command line on `input`, given on standard input.
fn piped(line: &str, input: impl AsRef<[u8]>) -> Outcome {
    let (command, args) = line.split_once(' ').unwrap_or((line, ""));
    run_with_input(
        sampler(command).arg("-").args(args.split_whitespace()),
        input.as_ref(),
    )
}

/// Runs a command line on the row of real logits that a fixture's `case` names.
fn on_real_row(line: &str, case: &Value) -> Outcome {
    let mut words = line.split(' ');
    let file = fixture(case["logits"].as_str().unwrap());
    run(sampler(words.next().unwrap())
        .arg(file)
        .args(["--row", &case["row"].to_string()])
        .args(words))
}

fn fixture_json(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(name)).unwrap()).unwrap()
}
