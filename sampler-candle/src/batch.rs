//! A batch sampler that takes tensors.

use std::ops::{Deref, DerefMut};

use candle_core::{Device, Error, Result, Tensor};
use sampler_host::{
    Acceptance, BatchSampler, Capacity, CpuSampler, Draft, Draws, Logits, Pair, Verdicts,
};

use crate::rows::with_rows;

/// A [`BatchSampler`] for the tensors of one device. It dereferences to that trait, which has the calls
/// for slots, masks and parameters.
///
/// A tensor's last dimension is the vocabulary, and the others count its rows in order. So
/// `[batch, vocab]` will do, and so will the last position of `[batch, positions, vocab]`, with no copy.
/// A tensor on another GPU is copied to the host.
///
/// Each call waits for its results. candle's default stream is each thread's own, so make the call
/// from the thread that ran the model.
///
/// ```
/// use candle_core::{Device, Tensor};
/// use sampler_candle::TensorSampler;
/// use sampler_candle::sampler_host::{Capacity, Pair, SamplingParams, Sequence};
///
/// let mut sampler = TensorSampler::new(Capacity::new(3).slots(2), &Device::Cpu)?;
/// let greedy = sampler.insert(&Sequence::new(SamplingParams::default()))?;
/// let params = SamplingParams::builder().min_p(0.5).bad_token_ids([0]).seed(7).build()?;
/// let banning = sampler.insert(&Sequence::new(params))?;
///
/// let logits = Tensor::new(&[[1f32, 3.0, 2.0], [9.0, 0.0, 5.0]], &Device::Cpu)?;
/// let draws = sampler.sample(&logits, &[Pair::new(0, greedy), Pair::new(1, banning)])?;
/// assert!(draws.tokens().eq([Ok(1), Ok(2)]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TensorSampler {
    sampler: Box<dyn BatchSampler>,
    /// Where the sampler works, which is the CPU for any device that it cannot use.
    device: Device,
    /// That device's stream.
    #[cfg(feature = "cuda")]
    stream: Option<sampler_host::cuda::Stream>,
}

impl TensorSampler {
    /// A sampler on `device`. For Metal, for CUDA without the feature `cuda`, and for a card below
    /// compute capability 7.5, it works on the CPU and copies each tensor there.
    ///
    /// # Errors
    ///
    /// The capacity is out of range, or there is no memory for it, or the driver fails.
    pub fn new(capacity: Capacity, device: &Device) -> Result<Self> {
        match device {
            #[cfg(feature = "cuda")]
            Device::Cuda(gpu)
                if let Some(sampler) =
                    crate::cuda::sampler(capacity, gpu).map_err(Error::wrap)? =>
            {
                Ok(Self {
                    stream: Some(sampler.stream().clone()),
                    sampler: Box::new(sampler),
                    device: device.clone(),
                })
            }
            _ => Ok(Self {
                sampler: Box::new(CpuSampler::new(capacity).map_err(Error::wrap)?),
                device: Device::Cpu,
                #[cfg(feature = "cuda")]
                stream: None,
            }),
        }
    }

    /// The device on which it works.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Draws a token for each pair, and records it, as [`BatchSampler::sample`] does.
    ///
    /// # Errors
    ///
    /// Those of that call, or the tensor is a scalar or cannot be cast or copied.
    pub fn sample(&mut self, logits: &Tensor, pairs: &[Pair]) -> Result<&Draws> {
        self.call(logits, |sampler, logits| {
            sampler.sample(logits, pairs).map_err(Error::wrap)
        })
    }

    /// The logprob of `tokens[i]` in row `i`, as [`BatchSampler::score`] gives it.
    ///
    /// # Errors
    ///
    /// Those of that call, or the tensor is a scalar or cannot be cast or copied.
    pub fn score(&mut self, logits: &Tensor, tokens: &[u32], top: usize) -> Result<&Draws> {
        self.call(logits, |sampler, logits| {
            sampler.score(logits, tokens, top).map_err(Error::wrap)
        })
    }

    /// Checks drafts, as [`BatchSampler::verify`] does: by [`Acceptance::Rejection`] if the draft
    /// model's logits are given, and else by [`Acceptance::Match`].
    ///
    /// # Errors
    ///
    /// Those of that call, or a tensor is a scalar or cannot be cast or copied.
    pub fn verify(
        &mut self,
        target: &Tensor,
        drafts: &[Draft],
        draft_logits: Option<&Tensor>,
    ) -> Result<Verdicts<'_>> {
        let device = self.device.clone();
        self.call(target, |sampler, target| match draft_logits {
            None => sampler
                .verify(target, drafts, Acceptance::Match)
                .map_err(Error::wrap),
            Some(tensor) => with_rows(tensor, &device, move |logits| {
                sampler
                    .verify(target, drafts, Acceptance::Rejection(logits))
                    .map_err(Error::wrap)
            }),
        })
    }

    fn call<'a, R>(
        &'a mut self,
        logits: &Tensor,
        work: impl FnOnce(&'a mut dyn BatchSampler, Logits) -> Result<R>,
    ) -> Result<R> {
        // The caller may have moved the sampler to a stream on which the logits are not ready.
        #[cfg(feature = "cuda")]
        if let (Some(sampler), Some(stream)) = (self.sampler.as_cuda(), &self.stream)
            && sampler.stream().as_raw() != stream.as_raw()
        {
            sampler.set_stream(stream.clone()).map_err(Error::wrap)?;
        }
        let sampler = &mut *self.sampler;
        with_rows(logits, &self.device, move |logits| work(sampler, logits))
    }
}

impl Deref for TensorSampler {
    type Target = dyn BatchSampler;

    fn deref(&self) -> &Self::Target {
        &*self.sampler
    }
}

impl DerefMut for TensorSampler {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.sampler
    }
}
