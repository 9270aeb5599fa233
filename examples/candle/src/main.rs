//! Replaces candle's `LogitsProcessor` and `apply_repeat_penalty`: a tensor in, a token out.
//!
//! `cargo run --release -p example-candle --features candle`
//!
//! Three things change:
//!
//! - A seed gives other tokens, since the noise differs.
//! - A top-p without a temperature is greedy in candle. Here it samples at temperature 1.
//! - After top-k, candle's top-p is a part of the whole row's probability. Here it is a part of what
//!   top-k kept, so it may keep fewer tokens.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use sampler_host::{Sampler, SamplingParams, Sequence};

const VOCAB: usize = 512;
const PROMPT: [u32; 3] = [1, 17, 42];

/// In place of `LogitsProcessor::sample`, for one row of logits.
///
/// The row is read in its own type, so half precision needs no cast. A row on a GPU is copied to
/// the host; `examples/cudarc` shows how to leave it there.
fn sample(sampler: &mut Sampler, logits: &Tensor) -> Result<u32> {
    let token = match logits.dtype() {
        DType::BF16 => sampler.sample(&logits.to_vec1::<sampler_host::bf16>()?)?,
        DType::F16 => sampler.sample(&logits.to_vec1::<sampler_host::f16>()?)?,
        _ => sampler.sample(&logits.to_dtype(DType::F32)?.to_vec1::<f32>()?)?,
    };
    // The sampler keeps the history that its penalties need.
    sampler.accept(token)?;
    Ok(token)
}

/// Stands in for a model: row `i` holds the logits that follow token `i`.
fn bigram_model() -> Result<Tensor> {
    let angles = Tensor::arange(0f32, (VOCAB * VOCAB) as f32, &Device::Cpu)?;
    // Multiples of 1/16 are exact in all three types.
    let logits = ((angles.sin()? * 96.0)?.round()? / 16.0)?;
    Ok(logits.reshape((VOCAB, VOCAB))?)
}

fn generate(model: &Tensor) -> Result<Vec<u32>> {
    // Was `LogitsProcessor::from_sampling(7, Sampling::TopKThenTopP { k, p, temperature })`, and
    // `apply_repeat_penalty(&logits, 1.1, last_64_tokens)` before each draw.
    let params = SamplingParams::builder()
        .seed(7)
        .top_k(40)
        .top_p(0.9)
        .temperature(0.8)
        .repetition_penalty(1.1)
        .penalty_last_n(64)
        .build()?;
    let mut sampler = Sampler::from_sequence(Sequence::new(params).with_prompt(PROMPT));

    let mut tokens = PROMPT.to_vec();
    for _ in 0..12 {
        let logits = model.get(tokens[tokens.len() - 1] as usize)?;
        tokens.push(sample(&mut sampler, &logits)?);
    }
    Ok(tokens)
}

fn main() -> Result<()> {
    let model = bigram_model()?;
    let tokens = generate(&model)?;
    println!("F32: {tokens:?}");
    for dtype in [DType::F16, DType::BF16] {
        let narrow = generate(&model.to_dtype(dtype)?)?;
        println!("{dtype:?}: {narrow:?}");
        ensure!(narrow == tokens, "equal logits gave other tokens");
    }
    Ok(())
}

#[test]
fn every_type_gives_the_same_tokens() -> Result<()> {
    main()
}
