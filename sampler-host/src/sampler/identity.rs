//! Whether two samplers follow the same rules.

use super::SamplerConfig;
use crate::SamplingParams;

/// A sampler's rules in canonical form: what decides whether a request may resume a session that
/// another sampler began. History and step are not part of it.
///
/// `==` also compares the seed. [`mismatch`](Self::mismatch) does not, because an unseeded request
/// gets a new seed each turn, and the noise stays valid under any.
#[derive(Clone, Debug)]
pub struct SamplerIdentity {
    /// With the default penalties, if the penalties do nothing.
    config: SamplerConfig,
    params: SamplingParams,
}

impl PartialEq for SamplerIdentity {
    fn eq(&self, other: &Self) -> bool {
        self.config.seed == other.config.seed && self.mismatch(other).is_none()
    }
}

impl Eq for SamplerIdentity {}

impl SamplerIdentity {
    pub(super) fn of(params: &SamplingParams) -> Self {
        let mut config = SamplerConfig::of(params);
        if config.penalty_last_n == 0 || config.has_neutral_penalties() {
            let off = SamplerConfig::default();
            config.penalty_last_n = off.penalty_last_n;
            config.penalty_repeat = off.penalty_repeat;
            config.penalty_freq = off.penalty_freq;
            config.penalty_present = off.penalty_present;
        }
        let params = params.clone();
        Self { config, params }
    }

    /// The name of the first setting that differs, or `None` if a session can be resumed.
    ///
    /// The order is `"regime"` (greedy or not), the fields of [`SamplerConfig`], then the further
    /// ones of [`SamplingParams`], and last `"samplers"` for stages that run in another order.
    pub fn mismatch(&self, other: &Self) -> Option<&'static str> {
        if self.params.is_greedy() != other.params.is_greedy() {
            return Some("regime");
        }
        let further = || {
            let names = self.params.fields().differences(other.params.fields());
            (names.into_iter()).find(|name| !SamplerConfig::PARAMETERS.contains(name))
        };
        let order = (!self.params.has_order_of(&other.params)).then_some("samplers");
        self.config
            .mismatch(&other.config)
            .or_else(further)
            .or(order)
    }
}
