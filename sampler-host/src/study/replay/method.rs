use std::{fmt, str::FromStr};

use super::{Dtype, Error, Probs, Summation};

/// Keeps a mistyped `num_samples` from exhausting memory.
const MAX_TOKENS_PER_CALL: usize = 1 << 28;

/// A draw method of other software. Its name is what `Display` and `FromStr` use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// `torch-cpu`: `torch.multinomial(probs, n)` on a CPU, bit for bit, from release 2.16.
    ///
    /// It is an exponential race. Among several samples, equal ratios come in the order of torch's
    /// Linux builds.
    TorchCpu,
    /// `torch-cpu-2.15`: the same up to release 2.15. It differs only for f16 and bf16, where it
    /// rounds the noise and the ratios to 16 bits.
    TorchCpu2_15,
    /// `torch-cpu-replacement`: `torch.multinomial(probs, n, replacement=True)` on a CPU, bit for
    /// bit. One sample is [`TorchCpu`](Self::TorchCpu)'s race; several come from an inverse CDF
    /// with 53-bit uniforms.
    TorchCpuReplacement,
    /// `torch-cuda`: a model of `torch.multinomial(probs, 1)` on CUDA, from release 2.16.
    ///
    /// It follows torch's source and has not been compared with a card. It takes an accurate
    /// logarithm where a card approximates one, so a near tie can go the other way.
    TorchCuda,
    /// `torch-cuda-2.15`: the same model for releases up to 2.15, whose tokens differ.
    TorchCuda2_15,
    /// `cdf-f32-serial`: `searchsorted` of a CPU `torch.rand` in a running sum kept in f32.
    CdfF32Serial,
    /// `cdf-torch-cumsum`: `torch.searchsorted(torch.cumsum(probs.float(), -1), torch.rand(n))` on
    /// a CPU, bit for bit. The sum runs in f64 and each entry is rounded to f32.
    CdfTorchCumsum,
}

impl Method {
    /// Every method: the inverse CDFs, then the races.
    pub const ALL: &[Self] = &[
        Self::CdfF32Serial,
        Self::CdfTorchCumsum,
        Self::TorchCpuReplacement,
        Self::TorchCpu,
        Self::TorchCpu2_15,
        Self::TorchCuda,
        Self::TorchCuda2_15,
    ];

    /// The method's name, as on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::TorchCpu => "torch-cpu",
            Self::TorchCpu2_15 => "torch-cpu-2.15",
            Self::TorchCpuReplacement => "torch-cpu-replacement",
            Self::TorchCuda => "torch-cuda",
            Self::TorchCuda2_15 => "torch-cuda-2.15",
            Self::CdfF32Serial => "cdf-f32-serial",
            Self::CdfTorchCumsum => "cdf-torch-cumsum",
        }
    }

    pub(super) fn names() -> String {
        let names: Vec<_> = Self::ALL.iter().map(|method| method.name()).collect();
        names.join(", ")
    }

    /// What the method does when it takes several samples, or can take only one.
    pub(crate) fn algorithm(self) -> Algorithm {
        match self {
            Self::TorchCpu => Algorithm::CpuRace(Release::From2_16),
            Self::TorchCpu2_15 => Algorithm::CpuRace(Release::UpTo2_15),
            Self::TorchCuda => Algorithm::CudaRace(Release::From2_16),
            Self::TorchCuda2_15 => Algorithm::CudaRace(Release::UpTo2_15),
            Self::TorchCpuReplacement => Algorithm::Cdf(Summation::Multinomial),
            Self::CdfF32Serial => Algorithm::Cdf(Summation::Serial),
            Self::CdfTorchCumsum => Algorithm::Cdf(Summation::Cumsum),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Algorithm {
    CpuRace(Release),
    CudaRace(Release),
    Cdf(Summation),
}

impl Algorithm {
    pub(super) fn max_samples(self, probs: &Probs) -> usize {
        match self {
            Self::CpuRace(_) => probs.vocab(),
            Self::CudaRace(_) => 1,
            Self::Cdf(_) => (MAX_TOKENS_PER_CALL / probs.rows()).max(1),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Release {
    UpTo2_15,
    From2_16,
}

impl Release {
    /// The type of the noise and of the ratios, for probabilities of type `dtype`.
    pub fn race_dtype(self, dtype: Dtype) -> Dtype {
        match self {
            Self::UpTo2_15 => dtype,
            Self::From2_16 => dtype.accumulator(),
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.iter().find(|method| method.name() == name);
        known
            .copied()
            .ok_or_else(|| Error::UnknownMethod(name.into()))
    }
}
