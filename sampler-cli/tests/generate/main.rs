//! `sampler generate`, through the binary, on the default model, which the first run downloads (270 MB).
//!
//! Build with `--release`. The slow tests are ignored; `-- --include-ignored` runs them too.

#[path = "../common/mod.rs"]
mod common;
mod dialects;
mod errors;
mod guided;
mod hub;
mod inputs;
mod outputs;
mod speculation;
mod tools;
mod transformers;

use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};

use common::{Outcome, fixture, run, sampler};
use serde_json::Value;

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const VOCAB: usize = 49_152;

/// One model runs at a time: each uses every core, and only the first has to download it.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn run_model(args: &[&str]) -> Outcome {
    let _turn = take_turn();
    run(sampler("generate").args(args))
}

/// The prompt behind a row of the model's logits as transformers computed them.
fn reference_row(row: usize) -> Value {
    let file = fs::read(fixture("logits/smollm2-135m-instruct.json")).unwrap();
    serde_json::from_slice::<Value>(&file).unwrap()["rows"][row].take()
}

fn generate(prompt: &str, params: &Value, args: &[&str]) -> Value {
    run_model(
        &[
            &[
                "--prompt",
                prompt,
                "--params",
                &params.to_string(),
                "--json",
            ],
            args,
        ]
        .concat(),
    )
    .line()
}
