//! The settings that are llama.cpp's own, with the temperature last.

use sampler_host::SamplingParamsBuilder;

/// Which of llama.cpp's samplers run. What is not named here has its default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chain {
    /// Top-k, top-p and min-p.
    Default,
    /// The same with DRY, and with XTC at every step.
    DryXtc,
    /// Typical-p alone.
    Typical,
    /// Top-n-sigma alone.
    TopNSigma,
    /// Mirostat 2.
    Mirostat,
}

#[expect(missing_docs, reason = "they are named as the parameters are")]
impl Chain {
    pub const TOP_K: u32 = 40;
    pub const TOP_P: f32 = 0.95;
    pub const MIN_P: f32 = 0.05;
    pub const DRY_MULTIPLIER: f32 = 0.8;
    pub const TYPICAL_P: f32 = 0.9;
    pub const TOP_N_SIGMA: f32 = 1.0;

    /// The length of the prompt in which DRY finds its repeats, and how many different tokens it has.
    pub const DRY_PROMPT: (usize, usize) = (256, 8);

    /// Sets our parameters for it.
    pub fn set(self, fields: SamplingParamsBuilder) -> SamplingParamsBuilder {
        let fields = fields.temperature_last(true);
        match self {
            Self::Default => fields
                .top_k(Self::TOP_K)
                .top_p(Self::TOP_P)
                .min_p(Self::MIN_P),
            Self::DryXtc => {
                let fields = Self::Default.set(fields);
                fields
                    .dry_multiplier(Self::DRY_MULTIPLIER)
                    .xtc_probability(1.0)
            }
            Self::Typical => fields.typical_p(Self::TYPICAL_P),
            Self::TopNSigma => fields.top_n_sigma(Self::TOP_N_SIGMA),
            Self::Mirostat => fields.mirostat(2),
        }
    }
}
