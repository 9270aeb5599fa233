//! LMDeploy's interface. With the feature `cuda`, each call also runs on the GPU and must leave the
//! same bits in every buffer.

mod buffers;
#[cfg(feature = "cuda")]
mod device;
mod draw;
#[cfg(feature = "cuda")]
mod enqueue;
mod filter;
mod generators;
#[cfg(feature = "cuda")]
mod one_stream;
mod refusals;

use std::fmt::Debug;

use sampler_host::lmdeploy::{CurandState, Xorwow};
use sampler_host::{Logit, Philox, bf16, f16};

cfg_select! {
    feature = "cuda" => { use sampler_host::cuda::DeviceValue as Element; }
    _ => { use Copy as Element; }
}

/// A type of probability, converted by other code than the product's.
trait Value: Logit + Element + Debug {
    fn of(value: f32) -> Self;
    fn get(self) -> f32;
}

impl Value for f32 {
    fn of(value: f32) -> Self {
        value
    }

    fn get(self) -> f32 {
        self
    }
}

macro_rules! halves {
    ($($type:ty),*) => {$(
        impl Value for $type {
            fn of(value: f32) -> Self {
                Self::from_f32(value)
            }

            fn get(self) -> f32 {
                self.to_f32()
            }
        }
    )*};
}
halves!(f16, bf16);

trait Generator: CurandState + Element + Debug + PartialEq {
    fn of(seed: u64) -> Self;
    fn next_uniform(&mut self) -> f32;
}

impl Generator for Philox {
    fn of(seed: u64) -> Self {
        Self::new(seed, 0, 0)
    }

    fn next_uniform(&mut self) -> f32 {
        self.uniform()
    }
}

impl Generator for Xorwow {
    fn of(seed: u64) -> Self {
        Self::new(seed)
    }

    fn next_uniform(&mut self) -> f32 {
        self.uniform()
    }
}

#[track_caller]
fn assert_refused<T>(result: sampler_host::Result<T>, words: &str) {
    let message = result.err().map(|error| error.to_string());
    assert!(
        message
            .as_ref()
            .is_some_and(|message| message.contains(words)),
        "{message:?} does not say {words:?}"
    );
}
