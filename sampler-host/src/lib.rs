//! Picks an LLM's next token, on the CPU or on a CUDA GPU.
//!
//! Logits, parameters, history, seed, sequence index and step decide the token and its logprobs,
//! bit for bit. The back end, the instruction set, the thread count and the batch do not.
//!
//! For one sequence, use a [`Sampler`]:
//!
//! ```
//! use sampler_host::{Sampler, SamplingParams};
//!
//! let params = SamplingParams::builder().temperature(0.8).top_k(2).seed(7).build()?;
//! let mut sampler = Sampler::with_params(params);
//! let token = sampler.sample(&[0.5f32, 2.0, -1.0, 1.5])?;
//! sampler.accept(token)?;
//! assert!(token == 1 || token == 3);
//! # Ok::<(), sampler_host::Error>(())
//! ```
//!
//! For many, use a [`BatchSampler`]: a [`CpuSampler`], or with the feature `cuda-dynamic` or `cuda`
//! a `cuda::CudaSampler`. [`best_sampler`] picks between them at run time.
//!
//! Types of `half` 2, `rayon` 1, `rand_core` 0.10, `serde` 1 and `cust` 0.3 appear in this
//! interface, so a program that passes them in needs the same major versions.

mod batch;
mod cpu;
#[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
pub mod cuda;
mod error;
pub mod limits;
pub mod lmdeploy;
mod params;
mod sampler;
mod state;
mod study;

pub use batch::{
    Acceptance, BatchSampler, Capacity, DeviceRows, Draft, Draw, Draws, DrawsIter, Logit, Logits,
    Processor, ProcessorError, StagedRows, TokenLogprob, Verdict, Verdicts, best_sampler,
};
pub use cpu::{CpuSampler, InstructionSet, Threads};
pub use error::{Error, Result, RowError};
pub use half::{bf16, f16};
pub use params::{LogprobsMode, SamplingParams, SamplingParamsBuilder, Stage};
pub use sampler::{Sampler, SamplerConfig, SamplerIdentity};
pub use sampler_kernels::philox::Philox;
pub use state::{Pair, Sequence, SlotId};
pub use study::{audit, replay};
