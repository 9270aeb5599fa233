//! [LMDeploy's sampling interface](crate::lmdeploy) on a GPU.
//!
//! Every call only enqueues: it allocates nothing and never waits, and the caller may capture it in
//! a graph. A buffer that a call writes must overlap none of its other buffers.
//!
//! ```
//! use sampler_host::cuda::lmdeploy::{self, Filter, Sampling, Sorted};
//! use sampler_host::cuda::{CudaSampler, DeviceBuffer, DeviceLogits, Step};
//! use sampler_host::lmdeploy::Xorwow;
//! use sampler_host::{BatchSampler, Capacity, Pair, SamplingParams, Sequence};
//!
//! let mut sampler = CudaSampler::new(Capacity::new(4))?;
//! let device = &sampler.device().clone();
//! let (mut filter, sampling) = (Filter::new(&sampler)?, Sampling::new(device)?);
//! let top_two = SamplingParams::builder().top_k(2).build()?;
//! let pairs = [Pair::new(0, sampler.insert(&Sequence::new(top_two))?)];
//!
//! let logits = DeviceBuffer::from_slice(device, &[0f32, 3.0, 1.0, 3.0])?;
//! let probabilities = DeviceBuffer::<f32>::zeroed(device, 4)?;
//! let integers = |len| DeviceBuffer::<i32>::zeroed(device, len);
//! let (indices, kept, ids, lengths) = (integers(4)?, integers(1)?, integers(1)?, integers(1)?);
//! let statuses = DeviceBuffer::zeroed(device, 1)?;
//! let states = DeviceBuffer::<Xorwow>::zeroed(device, 1)?;
//! let seeds = DeviceBuffer::from_slice(device, &[0u64])?;
//! sampling.init_states(states.span(), seeds.span(), sampler.stream())?;
//!
//! let sorted = Sorted {
//!     probabilities: probabilities.span(),
//!     stride: 4,
//!     indices: indices.span(),
//!     kept: kept.span(),
//!     statuses: statuses.span(),
//! };
//! let step = Step::new(DeviceLogits::new(&logits, 4)?, &pairs);
//! // SAFETY: all work on these buffers goes to the sampler's stream.
//! unsafe { filter.enqueue(&mut sampler, step, sorted)? };
//! let params = lmdeploy::SamplingParams {
//!     logits: sorted.probabilities,
//!     stride: sorted.stride,
//!     indices: sorted.indices,
//!     kept: sorted.kept,
//!     curandstate: states.span(),
//!     batch_size: 1,
//!     output_ids: ids.span(),
//!     sequence_length: lengths.span(),
//!     sampled_logprobs: None,
//!     sampled_indexes: None,
//!     sampled_nums: None,
//!     output_logprobs: None,
//!     output_positions: None,
//!     statuses: statuses.span(),
//! };
//! // SAFETY: as above.
//! unsafe { sampling.invoke(params, sampler.stream())? };
//! assert_eq!((ids.to_vec()?, lengths.to_vec()?), (vec![3], vec![1]));
//! # Ok::<(), sampler_host::Error>(())
//! ```

mod filter;
mod sampling;
mod uses;

pub use filter::{Filter, Sorted};
pub use sampling::{Sampling, SamplingParams};
