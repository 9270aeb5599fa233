//! What finite precision does to each draw method on one row.
//!
//! An inverse CDF is audited exactly, by counting the values of its uniform that give each token.
//! A race has too many outcomes to count, so it gets bounds, and can be measured.
//!
//! ```
//! use sampler_host::audit::{Audit, Subject};
//! use sampler_host::replay::{Method, Probs};
//!
//! let audit = Audit::from_probs(Probs::new(&[0.75f32, 1e-9, 0.25])?)?;
//!
//! // Adding 1e-9 to 0.75 changes nothing in f32, so token 1 is never drawn.
//! let cdf = audit.report(Method::CdfTorchCumsum);
//! assert_eq!(cdf.zero_width.ids, [1]);
//!
//! let default = audit.report(Subject::Default);
//! assert!(default.most_underdrawn.ratio > 0.99999);
//! # Ok::<(), sampler_host::replay::Error>(())
//! ```

mod bound;
mod exact;
mod findings;
mod json;
mod measure;
mod number;
mod plot;
mod report;

use std::fmt;

use bound::Resolution;
pub use findings::Findings;
pub use measure::Measurement;
pub use plot::Plot;
pub use report::{Basis, Chance, Lost, Outlier, Report};

use crate::replay::{Algorithm, Cdf, Error, Method, Probs, Replay, Shaped, Softmax};
use crate::{Sampler, SamplingParams, Sequence};

/// A draw method to audit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Subject {
    /// This library's own draw, named `default`.
    Default,
    /// Another sampler's. [`Method::TorchCpuReplacement`] stands for a call with several samples,
    /// and the other races for a call with one.
    Replayed(Method),
}

impl Subject {
    /// The default draw, then every replayed method.
    pub fn all() -> impl Iterator<Item = Self> {
        std::iter::once(Self::Default).chain(Method::ALL.iter().map(|&method| method.into()))
    }

    /// The name, as on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Replayed(method) => method.name(),
        }
    }
}

impl From<Method> for Subject {
    fn from(method: Method) -> Self {
        Self::Replayed(method)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One row: its true distribution, and what each method is given.
#[derive(Clone, Debug)]
pub struct Audit {
    truth: Vec<f64>,
    /// For the replayed methods.
    probs: Probs,
    /// For the default draw.
    row: Shaped,
}

impl Audit {
    /// Audits logits at temperature 1. The truth is their softmax in f64, and the replayed methods
    /// get torch's f32 softmax, whose errors count against them.
    ///
    /// # Errors
    ///
    /// The row is empty, has a NaN or +inf, or has only -inf.
    pub fn from_logits(logits: &[f32], softmax: Softmax) -> Result<Self, Error> {
        let row = Shaped {
            logits: logits.to_vec(),
            temperature: 1.0,
        };
        Ok(Self::new(
            Probs::from_logits(logits, logits.len(), softmax)?,
            row,
        ))
    }

    /// Audits the next draw of a sequence. The truth is the f64 softmax of the tokens that it
    /// keeps, and the replayed methods get torch's softmax of
    /// [`processed_logits`](crate::replay::processed_logits).
    ///
    /// # Errors
    ///
    /// As `processed_logits`.
    pub fn from_sequence(
        logits: &[f32],
        sequence: &Sequence,
        softmax: Softmax,
    ) -> Result<Self, Error> {
        let row = Shaped::new(logits, sequence)?;
        Ok(Self::new(
            Probs::from_logits(&row.divided()?, logits.len(), softmax)?,
            row,
        ))
    }

    fn new(probs: Probs, row: Shaped) -> Self {
        let truth = normalised(&weights(&row));
        Self { truth, probs, row }
    }

    /// Audits probabilities. The truth is each over their sum. The replayed methods get them as
    /// they are, and the default draw gets [`Probs::to_logits`].
    ///
    /// # Errors
    ///
    /// There is more than one row.
    pub fn from_probs(probs: Probs) -> Result<Self, Error> {
        if probs.rows() != 1 {
            return Err(Error::SeveralRows(probs.rows()));
        }
        let row = Shaped {
            logits: probs.to_logits(),
            temperature: 1.0,
        };
        let truth = normalised(probs.values());
        Ok(Self { truth, probs, row })
    }

    /// Each token's true probability, by id.
    pub fn truth(&self) -> &[f64] {
        &self.truth
    }

    /// Works out what `subject` does to the row, without drawing.
    pub fn report(&self, subject: impl Into<Subject>) -> Report {
        let subject = subject.into();
        let (row, dtype) = (self.probs.values(), self.probs.dtype());
        let analysis = match subject {
            Subject::Default => Resolution::DEFAULT.analyse(&weights(&self.row)),
            Subject::Replayed(method) => match method.algorithm() {
                Algorithm::CpuRace(release) => Resolution::torch_cpu(dtype, release).analyse(row),
                Algorithm::CudaRace(release) => Resolution::torch_cuda(dtype, release).analyse(row),
                Algorithm::Cdf(sum) => exact::analyse(&Cdf::new(row, dtype, sum), &self.truth),
            },
        };
        Report::new(subject, &self.truth, analysis)
    }

    /// Really draws `draws` tokens from `seed`, and tests them against the truth.
    ///
    /// `on_draw` is called after each, to show progress. A replayed race makes noise for every
    /// token of the row on every draw, so it is slow.
    ///
    /// # Errors
    ///
    /// The row is longer than the default draw allows.
    pub fn measure(
        &self,
        subject: impl Into<Subject>,
        draws: u32,
        seed: u64,
        mut on_draw: impl FnMut(),
    ) -> Result<Measurement, Error> {
        let mut counts = vec![0; self.truth.len()];
        let mut count = |token: Option<u32>| {
            if let Some(id) = token {
                counts[id as usize] += 1;
            }
            on_draw();
        };
        match subject.into() {
            Subject::Default => {
                let params = SamplingParams::builder().temperature(self.row.temperature);
                let mut sampler = Sampler::with_params(params.seed(seed).build()?);
                for _ in 0..draws {
                    count(Some(sampler.sample(&self.row.logits)?));
                }
            }
            Subject::Replayed(method) => {
                // With replacement, it takes two samples a call to get the CDF.
                let num_samples = 1 + usize::from(method == Method::TorchCpuReplacement);
                let mut replay = Replay::new(method, seed);
                let tokens = replay.calls(&self.probs, num_samples)?.flatten();
                tokens.take(draws as usize).for_each(count);
            }
        }
        Ok(Measurement::new(&self.truth, &counts, draws.into()))
    }
}

fn weights(row: &Shaped) -> Vec<f64> {
    let (max, temperature) = (f64::from(row.max()), f64::from(row.temperature));
    let weight = |&logit: &f32| libm::exp((f64::from(logit) - max) / temperature);
    row.logits.iter().map(weight).collect()
}

fn normalised(weights: &[f64]) -> Vec<f64> {
    let total = accurate_sum(weights);
    weights.iter().map(|weight| weight / total).collect()
}

/// Sums by halves. A running sum would err by more than the best methods do.
fn accurate_sum(values: &[f64]) -> f64 {
    if values.len() <= 4 {
        return values.iter().sum();
    }
    let (front, back) = values.split_at(values.len() / 2);
    accurate_sum(front) + accurate_sum(back)
}
