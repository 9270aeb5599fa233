//! The back end that `--device` names.

use sampler_host::{BatchSampler, Capacity, CpuSampler};

use crate::failure::Failure;

/// Where tokens are drawn.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Device {
    #[default]
    Cpu,
    Cuda,
}

/// Builds a sampler on one device.
pub type Backend = fn(Capacity) -> sampler_host::Result<Box<dyn BatchSampler>>;

impl Device {
    /// Refuses a device that this build lacks, before any time is spent on files.
    pub fn check(self) -> Result<(), Failure> {
        self.backend().map(drop)
    }

    /// The way to build a sampler on this device.
    pub fn backend(self) -> Result<Backend, Failure> {
        match self {
            Self::Cpu => Ok(|capacity| Ok(Box::new(CpuSampler::new(capacity)?))),
            Self::Cuda => Err(Failure::not_built("--device cuda", "cuda")),
        }
    }
}
