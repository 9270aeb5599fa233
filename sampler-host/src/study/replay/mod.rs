//! Replays other samplers: `torch.multinomial`, and inverse CDFs in f32.
//!
//! These methods exist to reproduce and study other software, faults included. They read every
//! probability on every call and share no code path with the default draw.
//!
//! ```
//! use sampler_host::replay::{Method, Probs, Replay};
//!
//! // torch.manual_seed(42); [torch.multinomial(probs, 1) for _ in range(4)]
//! let probs = Probs::new(&[0.1f32, 0.2, 0.3, 0.4])?;
//! let mut torch = Replay::new(Method::TorchCpu, 42);
//! for expected in [3, 1, 2, 2] {
//!     assert_eq!(torch.draw(&probs, 1)?, [Some(expected)]);
//! }
//! # Ok::<(), sampler_host::replay::Error>(())
//! ```

mod cdf;
mod cuda;
mod error;
mod method;
mod probs;
mod race;
mod rng;
mod shape;
mod softmax;
mod top_k;

pub(crate) use cdf::{Cdf, Summation};
pub use cuda::Card;
use cuda::CudaRng;
pub use error::Error;
pub use method::Method;
pub(crate) use method::{Algorithm, Release};
pub(crate) use probs::Dtype;
pub use probs::{Probability, Probs};
pub use rng::TorchRng;
pub(crate) use shape::Shaped;
pub use shape::processed_logits;
pub use softmax::Softmax;

/// One method and the state of its generator.
#[derive(Clone, Debug)]
pub struct Replay {
    method: Method,
    // `torch.manual_seed` seeds both generators; a method uses one.
    cpu: TorchRng,
    cuda: CudaRng,
}

impl Replay {
    /// Starts `method` as `torch.manual_seed(seed)` would.
    pub fn new(method: Method, seed: u64) -> Self {
        Self {
            method,
            cpu: TorchRng::manual_seed(seed),
            cuda: CudaRng::new(seed),
        }
    }

    /// Sets the card that the CUDA methods model. It matters only for a tensor with more elements
    /// than the card has threads.
    #[must_use]
    pub fn with_card(mut self, card: Card) -> Self {
        self.cuda.card = card;
        self
    }

    /// Resumes the CUDA generator at `offset`, as `torch.Generator.set_offset` does.
    ///
    /// # Errors
    ///
    /// Like torch, refuses an offset that is not a multiple of 4.
    pub fn with_cuda_offset(mut self, offset: u64) -> Result<Self, Error> {
        if !offset.is_multiple_of(4) {
            return Err(Error::Offset(offset));
        }
        self.cuda.offset = offset;
        Ok(self)
    }

    /// The CPU generator, for replaying other random calls that came between two draws.
    pub fn cpu_rng(&mut self) -> &mut TorchRng {
        &mut self.cpu
    }

    /// Replays one call that takes `num_samples` tokens from each row, and returns them row by row.
    ///
    /// `None` is a uniform past the end of an f32 CDF, for which `torch.searchsorted` returns the
    /// vocabulary size. Where torch returns a token of probability zero, so does this.
    ///
    /// # Errors
    ///
    /// `num_samples` is 0, or more than the method can draw. The generator is then unchanged.
    pub fn draw(&mut self, probs: &Probs, num_samples: usize) -> Result<Vec<Option<u32>>, Error> {
        Ok(self.calls(probs, num_samples)?.next().unwrap_or_default())
    }

    /// An endless series of [`draw`](Self::draw)s on the same probabilities. A CDF is built once.
    ///
    /// # Errors
    ///
    /// As `draw`.
    pub fn calls(
        &mut self,
        probs: &Probs,
        num_samples: usize,
    ) -> Result<impl Iterator<Item = Vec<Option<u32>>>, Error> {
        let most = self.method.algorithm().max_samples(probs);
        if !(1..=most).contains(&num_samples) {
            return Err(Error::NumSamples {
                method: self.method,
                asked: num_samples,
                most,
            });
        }
        let algorithm = match (self.method, num_samples) {
            (Method::TorchCpuReplacement, 1) => Method::TorchCpu.algorithm(),
            _ => self.method.algorithm(),
        };
        let mut cdfs = Vec::new();
        if let Algorithm::Cdf(sum) = algorithm {
            cdfs.extend(
                probs
                    .iter_rows()
                    .map(|row| Cdf::new(row, probs.dtype(), sum)),
            );
        }
        Ok(std::iter::repeat_with(move || match algorithm {
            Algorithm::CpuRace(release) => {
                race::run(probs, release, num_samples, |_| self.cpu.exponential())
            }
            Algorithm::CudaRace(release) => {
                let noise = self.cuda.fill(probs.values().len(), probs.dtype(), release);
                race::run(probs, release, 1, noise)
            }
            Algorithm::Cdf(_) => (cdfs.iter())
                .flat_map(|cdf| std::iter::repeat_n(cdf, num_samples))
                .map(|cdf| cdf.draw(&mut self.cpu))
                .collect(),
        }))
    }
}
