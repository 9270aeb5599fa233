//! Random filters beyond top-k, top-p and min-p, and random orders.

use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::subsequence;
use sampler_host::{SamplingParamsBuilder, Stage};

use super::requests::{ALMOST_ONE, TINY, field};

/// The edits in their order, then filters in any, with some of each left out.
fn stages() -> impl Strategy<Value = Vec<Stage>> {
    use Stage::*;
    let filters = [
        Temperature,
        TopNSigma,
        TopK,
        TopP,
        MinP,
        TypicalP,
        EpsilonCutoff,
        EtaCutoff,
        Xtc,
    ];
    (
        subsequence(vec![Penalties, Dry], 0..=2),
        subsequence(filters.to_vec(), 6..=9).prop_shuffle(),
    )
        .prop_map(|(edits, filters)| [edits, filters].concat())
}

prop_compose! {
    /// Adds them to what `fields` gives.
    pub(super) fn with_further_filters(fields: BoxedStrategy<SamplingParamsBuilder>)(
        mut fields in fields,
        order in (any::<bool>(), weighted(0.3, stages())),
        min_keep in field(0.2, 0u32..40, &[1, 1024, 1025, u32::MAX]),
        typical_p in field(0.3, 0.05f32..1.0, &[0.0, TINY, 0.999, 1.0]),
        top_n_sigma in field(0.2, 0.3f32..4.0, &[-1.0, 0.0, TINY, 1e30, f32::MAX]),
        epsilon in field(0.15, 0f32..0.02, &[TINY, 1e-9, 0.6, 1.0]),
        eta in field(0.15, 0f32..0.02, &[TINY, 1e-9, 0.6, 1.0]),
        xtc_probability in field(0.3, 0.4f32..1.0, &[0.0, 1.0, 1.0, ALMOST_ONE]),
        xtc_threshold in field(0.7, 0f32..0.15, &[0.0, TINY, 1e-4, 0.5, 0.51]),
        dynatemp_range in field(0.2, 0f32..1.5, &[0.0, TINY, 100.0, f32::MAX]),
        dynatemp_exponent in field(0.5, 0.3f32..3.0, &[0.0, TINY, 50.0]),
    ) -> SamplingParamsBuilder {
        (fields.temperature_last, fields.samplers) = order;
        (fields.min_keep, fields.typical_p, fields.top_n_sigma) = (min_keep, typical_p, top_n_sigma);
        (fields.epsilon_cutoff, fields.eta_cutoff) = (epsilon, eta);
        (fields.xtc_probability, fields.xtc_threshold) = (xtc_probability, xtc_threshold);
        (fields.dynatemp_range, fields.dynatemp_exponent) = (dynatemp_range, dynatemp_exponent);
        fields
    }
}

prop_compose! {
    /// Mirostat's `tau` and `eta`. Its state depends on logits, so other tests' requests do without it.
    pub fn mirostat()(
        tau in field(0.8, 0.5f32..8.0, &[0.0, 40.0, f32::MAX]),
        eta in field(0.6, 0f32..1.0, &[0.0, TINY, 50.0, f32::MAX]),
    ) -> (Option<f32>, Option<f32>) {
        (tau, eta)
    }
}
