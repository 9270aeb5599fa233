//! The plain settings of a [`Sampler`](super::Sampler), and comparing them.

use crate::{Error, Result, SamplingParams};

/// The common settings, as plain numbers. [`SamplingParams`] has all the others.
///
/// The default is greedy, with no filter and no penalty.
///
/// **A penalty needs a window.** `penalty_last_n` is 0 by default, and then the three penalties do
/// nothing. In [`SamplingParams`], by contrast, an unset window is the whole history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SamplerConfig {
    /// Divides the logits. 0 is greedy.
    pub temperature: f32,
    /// Keeps the `k` most likely tokens. 0 keeps all.
    pub top_k: usize,
    /// Keeps the fewest most likely tokens that hold this much probability. 1 keeps all.
    pub top_p: f32,
    /// Keeps the tokens at least this fraction as likely as the most likely. 0 keeps all.
    pub min_p: f32,
    /// How many of the latest tokens the penalties see. 0, the default, turns them off, and
    /// `usize::MAX` sees all.
    pub penalty_last_n: usize,
    /// Divides the positive logit of a token in that window, and multiplies any other.
    pub penalty_repeat: f32,
    /// Is subtracted from a token's logit for each time that it is in the window.
    pub penalty_freq: f32,
    /// Is subtracted from the logit of a token in the window.
    pub penalty_present: f32,
    /// Fixes the noise.
    pub seed: u64,
}

impl Default for SamplerConfig {
    fn default() -> Self {
        Self {
            temperature: 0.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            penalty_last_n: 0,
            penalty_repeat: 1.0,
            penalty_freq: 0.0,
            penalty_present: 0.0,
            seed: 0,
        }
    }
}

impl SamplerConfig {
    /// The fields of [`SamplingParams`] that a config has too.
    pub(super) const PARAMETERS: [&str; 9] = [
        "temperature",
        "top_k",
        "top_p",
        "min_p",
        "penalty_last_n",
        "repetition_penalty",
        "frequency_penalty",
        "presence_penalty",
        "seed",
    ];

    /// What `params` say about these settings.
    pub(super) fn of(params: &SamplingParams) -> Self {
        let (fields, default) = (params.fields(), Self::default());
        let widen = |count: u32| {
            if count == u32::MAX {
                usize::MAX
            } else {
                count as usize
            }
        };
        Self {
            temperature: fields
                .temperature
                .unwrap_or(if params.is_greedy() { 0.0 } else { 1.0 }),
            top_k: fields.top_k.map_or(default.top_k, widen),
            top_p: fields.top_p.unwrap_or(default.top_p),
            min_p: fields.min_p.unwrap_or(default.min_p),
            penalty_last_n: fields.penalty_last_n.map_or(usize::MAX, widen),
            penalty_repeat: fields.repetition_penalty.unwrap_or(default.penalty_repeat),
            penalty_freq: fields.frequency_penalty.unwrap_or(default.penalty_freq),
            penalty_present: fields.presence_penalty.unwrap_or(default.penalty_present),
            seed: params.seed(),
        }
    }

    /// The name of the first field that differs, other than the seed.
    pub(super) fn mismatch(&self, other: &Self) -> Option<&'static str> {
        let differences = [
            ("temperature", self.temperature != other.temperature),
            ("top_k", self.top_k != other.top_k),
            ("top_p", self.top_p != other.top_p),
            ("min_p", self.min_p != other.min_p),
            (
                "penalty_last_n",
                self.penalty_last_n != other.penalty_last_n,
            ),
            (
                "penalty_repeat",
                self.penalty_repeat != other.penalty_repeat,
            ),
            ("penalty_freq", self.penalty_freq != other.penalty_freq),
            (
                "penalty_present",
                self.penalty_present != other.penalty_present,
            ),
        ];
        (differences.into_iter()).find_map(|(name, differs)| differs.then_some(name))
    }

    pub(super) fn has_neutral_penalties(&self) -> bool {
        (self.penalty_repeat, self.penalty_freq, self.penalty_present) == (1.0, 0.0, 0.0)
    }
}

impl TryFrom<SamplerConfig> for SamplingParams {
    type Error = Error;

    fn try_from(config: SamplerConfig) -> Result<Self> {
        let narrow = |count: usize| count.try_into().unwrap_or(u32::MAX);
        let params = Self::builder()
            .temperature(config.temperature)
            .top_k(narrow(config.top_k))
            .top_p(config.top_p)
            .min_p(config.min_p)
            .penalty_last_n(narrow(config.penalty_last_n))
            .repetition_penalty(config.penalty_repeat)
            .frequency_penalty(config.penalty_freq)
            .presence_penalty(config.penalty_present)
            .seed(config.seed);
        params.build().map_err(|mut error| {
            // The caller knows these three by the names of the config.
            if let Error::Invalid { field, .. } = &mut error {
                *field = match *field {
                    "repetition_penalty" => "penalty_repeat",
                    "frequency_penalty" => "penalty_freq",
                    "presence_penalty" => "penalty_present",
                    same => same,
                };
            }
            error
        })
    }
}
