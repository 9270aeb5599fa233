//! The back end that `--device` names.

use anyhow::Context;
use sampler_host::{BatchSampler, Capacity, CpuSampler};

use crate::failure::Failure;

/// Where tokens are drawn.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Device {
    #[default]
    Cpu,
    Cuda,
}

impl Device {
    /// Refuses a device that this build lacks, before any time is spent on files.
    pub fn check(self) -> Result<(), Failure> {
        match self {
            Self::Cuda if !cfg!(feature = "cuda") => {
                Err(Failure::not_built("--device cuda", "cuda"))
            }
            Self::Cpu | Self::Cuda => Ok(()),
        }
    }

    /// A sampler on this device.
    pub fn open(self, capacity: Capacity) -> Result<Box<dyn BatchSampler>, Failure> {
        match self {
            Self::Cpu => Ok(Box::new(
                CpuSampler::new(capacity).context("cannot set up the sampler")?,
            )),
            Self::Cuda => Err(Failure::not_built("--device cuda", "cuda")),
        }
    }
}
