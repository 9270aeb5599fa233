//! LMDeploy's sampling interface: a filter that writes sorted probabilities, and a draw over them.
//!
//! This is for engines that are built around those buffers and cuRAND's states. The draw is an
//! inverse CDF, so its tokens are not those of [`sample`](crate::BatchSampler::sample).
//! `cuda::lmdeploy` has the same calls for a GPU, with the same bits.
//!
//! ```
//! use sampler_host::lmdeploy::{self, Sorted, Xorwow};
//! use sampler_host::{BatchSampler, Capacity, CpuSampler, Logits, Pair, SamplingParams, Sequence};
//!
//! let mut sampler = CpuSampler::new(Capacity::new(4))?;
//! let top_two = SamplingParams::builder().top_k(2).build()?;
//! let pairs = [Pair::new(0, sampler.insert(&Sequence::new(top_two))?)];
//!
//! let (mut probabilities, mut indices, mut kept, mut statuses) = ([0f32; 4], [0; 4], [0], [0]);
//! let sorted = Sorted {
//!     probabilities: &mut probabilities,
//!     stride: 4,
//!     indices: &mut indices,
//!     kept: &mut kept,
//!     statuses: &mut statuses,
//! };
//! lmdeploy::filter(&mut sampler, Logits::new(&[0f32, 3.0, 1.0, 3.0], 4)?, &pairs, sorted)?;
//! assert_eq!((&probabilities[..2], &indices[..2], kept), (&[0.5, 0.5][..], &[1, 3][..], [2]));
//!
//! let (mut output_ids, mut sequence_length) = ([0], [7]);
//! lmdeploy::invoke_sampling(lmdeploy::SamplingParams {
//!     logits: &probabilities,
//!     stride: 4,
//!     indices: &indices,
//!     kept: &kept,
//!     curandstate: &mut [Xorwow::new(0)],
//!     batch_size: 1,
//!     output_ids: &mut output_ids,
//!     sequence_length: &mut sequence_length,
//!     sampled_logprobs: None,
//!     sampled_indexes: None,
//!     sampled_nums: None,
//!     output_logprobs: None,
//!     output_positions: None,
//!     statuses: &mut statuses,
//! })?;
//! assert_eq!((output_ids, sequence_length, statuses), ([3], [8], [0]));
//! # Ok::<(), sampler_host::Error>(())
//! ```

mod draw;
pub(crate) mod extents;
mod filter;

pub use draw::{SamplingParams, invoke_sampling};
pub use filter::{Sorted, filter};
pub use sampler_kernels::xorwow::Xorwow;

use crate::error::check_length;
use crate::{Philox, Result};

/// Entries in a row of `sampled_logprobs` and of `sampled_indexes`: LMDeploy's `kMaxLogProb`.
pub const LIST_PITCH: usize = sampler_kernels::lmdeploy::LIST_PITCH as usize;

/// A generator with the memory layout of one of cuRAND's: [`Xorwow`] is `curandState_t`, and
/// [`Philox`] is `curandStatePhilox4_32_10_t`.
pub trait CurandState: Copy + Send + Sync + 'static + sealed::Sealed {}

impl CurandState for Philox {}
impl CurandState for Xorwow {}

mod sealed {
    pub trait Sealed: sampler_kernels::lmdeploy::State {}
    impl Sealed for super::Philox {}
    impl Sealed for super::Xorwow {}
}

/// Sets each state as `curand_init(seed, 0, 0)` does, from the seed in the same place.
///
/// # Errors
///
/// There are not as many seeds as states.
pub fn init_states<G: CurandState>(states: &mut [G], seeds: &[u64]) -> Result<()> {
    check_length("seeds", seeds.len(), states.len())?;
    for (state, &seed) in states.iter_mut().zip(seeds) {
        *state = G::seeded(seed);
    }
    Ok(())
}
