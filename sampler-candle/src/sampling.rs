//! candle's settings, and the parameters that mean the same.

use candle_core::{Error, Result, bail};
use sampler_host::{SamplingParams, Stage};

/// How to choose a token. The variants are candle's, and keep the tokens that they keep there.
///
/// A `p` of 0 or less, or of 1 or more, keeps all.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the fields' names say it all")]
pub enum Sampling {
    /// The most likely token.
    ArgMax,
    /// Any token.
    All { temperature: f64 },
    /// One of the `k` most likely tokens.
    TopK { k: usize, temperature: f64 },
    /// One of the fewest most likely tokens that hold `p` of the probability.
    TopP { p: f64, temperature: f64 },
    /// A token that both filters keep. `p` is a part of the whole row's probability, not of what top-k
    /// kept.
    TopKThenTopP { k: usize, p: f64, temperature: f64 },
    /// As `All`, or `ArgMax` at a temperature of 0 or less. Unlike candle's, it follows the seed.
    GumbelSoftmax { temperature: f64 },
}

impl Sampling {
    pub(crate) fn params(&self, seed: u64) -> Result<SamplingParams> {
        let (temperature, k, p) = match *self {
            Self::ArgMax => (0.0, None, None),
            Self::GumbelSoftmax { temperature } if temperature <= 0.0 => (0.0, None, None),
            Self::All { temperature } | Self::GumbelSoftmax { temperature } => {
                (temperature, None, None)
            }
            Self::TopK { k, temperature } => (temperature, Some(k), None),
            Self::TopP { p, temperature } => (temperature, None, Some(p)),
            Self::TopKThenTopP { k, p, temperature } => (temperature, Some(k), Some(p)),
        };
        let mut params = SamplingParams::builder()
            .seed(seed)
            .temperature(temperature as f32);
        if let Some(k) = k {
            // To `top_k` that would mean all tokens, and in candle it leaves none.
            if k == 0 {
                bail!("`k` must be at least 1");
            }
            params = params.top_k(k.try_into().unwrap_or(u32::MAX));
        }
        // NaN stays, to be refused by name.
        if let Some(p) = p.filter(|&p| !(p <= 0.0 || p >= 1.0)) {
            params = params.top_p(p as f32);
            if k.is_some() {
                // Top-p must weigh the whole row, so it goes first.
                params = params.samplers(vec![Stage::Temperature, Stage::TopP, Stage::TopK]);
            }
        }
        params.build().map_err(Error::wrap)
    }

    /// Whether candle computes probabilities for it, which `sample_f` then hands out.
    pub(crate) fn has_probabilities(&self) -> bool {
        !matches!(self, Self::ArgMax | Self::GumbelSoftmax { .. })
    }
}
