//! Choosing a back end at run time.

use crate::{BatchSampler, Capacity, CpuSampler, Result};

/// A sampler on the first GPU if this build and this machine can make one, and else on the CPU. The
/// tokens are the same.
///
/// With the feature `cuda-dynamic`, one program so runs with or without a driver. `as_cuda` tells
/// which it got, and `cuda::CudaSampler::new` says why it got no GPU.
///
/// A GPU has to copy logits that lie on the host. Where they always do, take a [`CpuSampler`].
///
/// ```
/// use sampler_host::{Capacity, Logits, Pair, SamplingParams, Sequence};
///
/// let mut sampler = sampler_host::best_sampler(Capacity::new(3))?;
/// let slot = sampler.insert(&Sequence::new(SamplingParams::default()))?;
/// let draws = sampler.sample(Logits::new(&[0.5f32, 2.0, 1.0], 3)?, &[Pair::new(0, slot)])?;
/// assert_eq!(draws.get(0)?.token(), 1);
/// # Ok::<(), sampler_host::Error>(())
/// ```
///
/// # Errors
///
/// As for [`CpuSampler::new`].
pub fn best_sampler(capacity: Capacity) -> Result<Box<dyn BatchSampler>> {
    #[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
    if let Ok(sampler) = crate::cuda::CudaSampler::new(capacity) {
        return Ok(Box::new(sampler));
    }
    Ok(Box::new(CpuSampler::new(capacity)?))
}
