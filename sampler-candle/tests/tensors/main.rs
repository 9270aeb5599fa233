//! Tensors on the CPU, and with the feature `cuda` on a device too. `.ci/candle` runs them without one.

mod batches;
#[cfg(feature = "cuda")]
mod cuda;
mod processor;

use std::fmt::Display;

use candle_core::{Device, Tensor};
use sampler_candle::sampler_host::{Philox, SamplingParams, SamplingParamsBuilder};

const VOCAB: usize = 200;

fn devices() -> Vec<Device> {
    let mut devices = vec![Device::Cpu];
    if cfg!(feature = "cuda") {
        // The first is on each thread's default stream, and the second on one of its own.
        devices.extend([Device::new_cuda(0), Device::new_cuda_with_stream(0)].map(Result::unwrap));
    }
    devices
}

/// Multiples of 1/16 below 8, which all three types hold exactly.
fn values(len: usize) -> Vec<f32> {
    let mut generator = Philox::new(len as u64, 0, 0);
    (0..len)
        .map(|_| (127.0 * generator.uniform()).floor() / 16.0)
        .collect()
}

fn row(values: &[f32], device: &Device) -> Tensor {
    Tensor::new(values, device).unwrap()
}

fn nucleus(seed: u64) -> SamplingParamsBuilder {
    SamplingParams::builder()
        .temperature(0.8)
        .top_p(0.9)
        .seed(seed)
}

#[track_caller]
fn assert_refused<T>(result: Result<T, impl Display>, words: &str) {
    let message = result.err().expect("a refusal was due").to_string();
    assert!(
        message.contains(words),
        "{message:?} does not say {words:?}"
    );
}
