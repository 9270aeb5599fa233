//! Runs candle-transformers' Llama with its own `LogitsProcessor` and with ours, and times both.
//!
//! `cargo run --release -p example-candle --features candle [-- MODEL_FOLDER]`
//!
//! Without a folder it takes SmolLM2-135M-Instruct from the Hugging Face cache, where
//! `sampler generate` puts it.

mod model;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::Result;

use crate::model::Model;

// One loop, compiled twice. Only the import differs.
mod before {
    use candle_transformers::generation::LogitsProcessor;
    include!("generate.rs");
}
mod after {
    use sampler_candle::generation::LogitsProcessor;
    include!("generate.rs");
}

const PROMPT: &str = "Once upon a time, in a village by the sea,";
const TOKENS: usize = 64;
const ROUNDS: u64 = 7;

/// What a loop wrote, and the time that it took after the prompt's forward pass.
struct Run {
    tokens: Vec<u32>,
    total: Duration,
    sampling: Duration,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> Result<()> {
    let model = Model::load(std::env::args_os().nth(1).map(Into::into))?;
    let prompt = model.encode(PROMPT)?;
    let (temperature, top_p) = (Some(0.8), Some(0.9));

    // They take turns, so that both meet the same load on the machine.
    let (mut theirs, mut ours) = (Vec::new(), Vec::new());
    for seed in 0..ROUNDS {
        theirs.push(before::generate(
            &model,
            &prompt,
            TOKENS,
            seed,
            temperature,
            top_p,
        )?);
        ours.push(after::generate(
            &model,
            &prompt,
            TOKENS,
            seed,
            temperature,
            top_p,
        )?);
    }

    for (name, runs) in [("candle-transformers", theirs), ("sampler-candle", ours)] {
        let each = |time: Duration| time.as_secs_f64() / TOKENS as f64;
        let rates = || runs.iter().map(|run| 1.0 / each(run.total));
        println!("{name}: {PROMPT}{}\n", model.decode(&runs[0].tokens)?);
        println!(
            "  {:.1} tokens/s ({:.1} to {:.1}), and {:.0} µs to sample each\n",
            median(rates()),
            rates().fold(f64::INFINITY, f64::min),
            rates().fold(0.0, f64::max),
            median(runs.iter().map(|run| 1e6 * each(run.sampling))),
        );
    }
    Ok(())
}
