//! Picks an LLM's next token from candle's tensors.
//!
//! [`LogitsProcessor`] replaces `candle_transformers::generation::LogitsProcessor` by a change of
//! import:
//!
//! ```
//! use candle_core::{Device, Tensor};
//! use sampler_candle::generation::LogitsProcessor;
//!
//! let mut processor = LogitsProcessor::new(7, Some(0.8), Some(0.5));
//! let logits = Tensor::new(&[0.5f32, 3.0, 1.0], &Device::Cpu)?;
//! assert_eq!(processor.sample(&logits)?, 1);
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! [`LogitsProcessor::from_sequence`] takes every option of [`sampler_host`], and a [`TensorSampler`]
//! takes batches.
//!
//! A tensor of `f32`, `f16` or `bf16` is read where it lies, in its own type: on the CPU, and with the
//! feature `cuda` on a CUDA device, on candle's stream. Any other is first cast, or copied to the host.
//! Equal logits give equal tokens, wherever they lie.

mod batch;
#[cfg(feature = "cuda")]
mod cuda;
mod probabilities;
mod processor;
mod rows;
mod sampling;

pub use batch::TensorSampler;
pub use processor::LogitsProcessor;
pub use sampler_host;
pub use sampling::Sampling;

/// The same path as in `candle_transformers`, so that only the crate's name changes.
pub mod generation {
    pub use crate::{LogitsProcessor, Sampling};
}
