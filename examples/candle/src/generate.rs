// The usual loop around candle-transformers' Llama. `main.rs` supplies the `LogitsProcessor`.

use std::time::{Duration, Instant};

use candle_core::{DType, Device, Result, Tensor};
use candle_transformers::models::llama::Cache;

use crate::{Model, Run};

/// Writes exactly `count` tokens, past an end token too, so that all runs do the same work.
pub fn generate(
    model: &Model,
    prompt: &[u32],
    count: usize,
    seed: u64,
    temperature: Option<f64>,
    top_p: Option<f64>,
) -> Result<Run> {
    let mut cache = Cache::new(true, DType::F32, &model.config, &Device::Cpu)?;
    let mut forward = |tokens: &[u32], position: usize| {
        let input = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?;
        let logits = model.llama.forward(&input, position, &mut cache)?;
        logits.squeeze(0)
    };
    let mut processor = LogitsProcessor::new(seed, temperature, top_p);

    let mut logits = forward(prompt, 0)?;
    let (started, mut sampling, mut tokens) = (Instant::now(), Duration::ZERO, Vec::new());
    for position in (prompt.len()..).take(count) {
        let drawing = Instant::now();
        let token = processor.sample(&logits)?;
        sampling += drawing.elapsed();
        tokens.push(token);
        logits = forward(&[token], position)?;
    }
    Ok(Run {
        tokens,
        total: started.elapsed(),
        sampling,
    })
}
