//! The calls that are unsafe only if several streams share a buffer, which these tests never do.

use sampler_host::cuda::lmdeploy::{Filter, Sampling, SamplingParams, Sorted};
use sampler_host::cuda::{CudaSampler, DeviceValue, Step, Stream};
use sampler_host::lmdeploy::CurandState;
use sampler_host::{Logit, Result};

pub trait FilterAlone {
    fn enqueue_alone<T: Logit + DeviceValue>(
        &mut self,
        sampler: &mut CudaSampler,
        step: Step,
        sorted: Sorted<T>,
    ) -> Result<()>;
}

impl FilterAlone for Filter {
    fn enqueue_alone<T: Logit + DeviceValue>(
        &mut self,
        sampler: &mut CudaSampler,
        step: Step,
        sorted: Sorted<T>,
    ) -> Result<()> {
        // SAFETY: no other stream has work on the buffers.
        unsafe { self.enqueue(sampler, step, sorted) }
    }
}

pub trait SamplingAlone {
    fn invoke_alone<T: Logit + DeviceValue, G: CurandState + DeviceValue>(
        &self,
        params: SamplingParams<T, G>,
        stream: &Stream,
    ) -> Result<()>;
}

impl SamplingAlone for Sampling {
    fn invoke_alone<T: Logit + DeviceValue, G: CurandState + DeviceValue>(
        &self,
        params: SamplingParams<T, G>,
        stream: &Stream,
    ) -> Result<()> {
        // SAFETY: no other stream has work on the buffers.
        unsafe { self.invoke(params, stream) }
    }
}
