//! No request hurts another. These tests count bytes, rows and calls, never time.
//!
//! They are a binary of their own because they replace the allocator.

mod budgets;
#[cfg(feature = "guided")]
mod grammars;
mod growth;
mod heap;
mod model;

use sampler_decode::{Error, GenerationParams, Generator, GeneratorBuilder, Result};
use serde_json::Value;

use model::{Counter, tokenizer};

const MIB: usize = 1 << 20;

fn params(json: Value) -> GenerationParams {
    GenerationParams::from_value(json).unwrap()
}

/// Samples on the calling thread, where the heap is counted.
fn builder(model: Counter) -> GeneratorBuilder<Counter> {
    use sampler_decode::sampler_host::{CpuSampler, Threads};
    let tokenizer = tokenizer(model.info.vocab_size);
    Generator::builder(model, tokenizer)
        .backend(|capacity| Ok(Box::new(CpuSampler::with_threads(capacity, Threads::None)?)))
}

fn generator(vocab: usize) -> Generator<Counter> {
    builder(Counter::new(vocab)).build().unwrap()
}

/// Ids from 1 that repeat only after a long time.
fn prompt(len: usize, vocab: usize) -> Vec<u32> {
    let id = |at: u64| {
        1 + (at.wrapping_mul(at).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) % (vocab as u64 - 1)
    };
    (0..len as u64).map(|at| id(at) as u32).collect()
}

#[track_caller]
fn assert_over<T>(result: Result<T>, name: &str) {
    let error = result.err().expect("it was served");
    assert!(
        matches!(error, Error::OverBudget { limit, .. } if limit == name),
        "{error}"
    );
    let message = error.to_string();
    assert!(message.contains(name) && message.len() < 120 && error.is_bad_params());
}
