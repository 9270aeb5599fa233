//! The back end that `--device` names.

use sampler_host::{BatchSampler, Capacity, CpuSampler};

use crate::failure::Failure;

/// Where tokens are drawn.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Device {
    #[default]
    Cpu,
    Cuda,
    // CUDA if it works here, and else the CPU.
    Auto,
}

/// Builds a sampler on one device.
pub type Backend = fn(Capacity) -> sampler_host::Result<Box<dyn BatchSampler>>;

impl Device {
    /// The way to build a sampler here. Ask first, so that a build without it wastes no time on files.
    pub fn backend(self) -> Result<Backend, Failure> {
        match self {
            Self::Cpu => Ok(|capacity| Ok(Box::new(CpuSampler::new(capacity)?))),
            Self::Auto => Ok(sampler_host::best_sampler),
            #[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
            Self::Cuda => {
                Ok(|capacity| Ok(Box::new(sampler_host::cuda::CudaSampler::new(capacity)?)))
            }
            #[cfg(not(any(feature = "cuda", feature = "cuda-dynamic")))]
            Self::Cuda => Err(Failure::not_built("--device cuda", "cuda-dynamic")),
        }
    }
}
