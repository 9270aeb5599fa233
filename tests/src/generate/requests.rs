//! Random mixes of every parameter, with a history and a mask.

use std::fmt::Debug;
use std::ops::Range;

use proptest::collection::{btree_map, vec};
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use sampler_host::{LogprobsMode, SamplingParams, SamplingParamsBuilder};

use super::order::with_further_filters;
use super::{Random, token};
use crate::Request;

pub(super) const TINY: f32 = f32::from_bits(1);
pub(super) const ALMOST_ONE: f32 = 1f32.next_down();
const BAN: f32 = f32::NEG_INFINITY;

/// Makes a mask for any vocabulary.
#[derive(Clone, Copy, Debug)]
pub struct MaskRecipe {
    allowed: f64,
    /// Whether it has llguidance's length.
    is_long: bool,
    seed: u64,
}

impl MaskRecipe {
    /// The mask. The bits past the vocabulary are set, and must be ignored.
    pub fn build(&self, vocab: usize) -> Vec<u32> {
        let mut random = Random(self.seed);
        let mut mask = vec![
            u32::MAX;
            if self.is_long {
                vocab / 32 + 1
            } else {
                vocab.div_ceil(32)
            }
        ];
        let spared = random.below(vocab);
        for id in (0..vocab).filter(|&id| random.unit() >= self.allowed && id != spared) {
            mask[id / 32] &= !(1 << (id % 32));
        }
        mask
    }
}

/// Masks that allow anything from one token to all.
pub fn mask() -> impl Strategy<Value = MaskRecipe> {
    (
        select(&[0.5, 0.0, 0.01, 0.95, 1.0]),
        any::<bool>(),
        any::<u64>(),
    )
        .prop_map(|(allowed, is_long, seed)| MaskRecipe {
            allowed,
            is_long,
            seed,
        })
}

/// Makes a request for the vocabulary that it was generated for.
#[derive(Clone, Debug)]
pub struct RequestRecipe {
    vocab: usize,
    short_parts: Request,
    dense_bias: Option<u64>,
    /// Seeds 600 more tokens of prompt and 300 more biases, too many to handle one by one.
    bulk: Option<u64>,
    mask: Option<MaskRecipe>,
}

impl RequestRecipe {
    /// The most tokens of prompt and output that a generated request has.
    pub const MAX_HISTORY: usize = 640;

    /// The request.
    pub fn build(&self) -> Request {
        let mut request = self.short_parts.clone();
        request.mask = self.mask.map(|mask| mask.build(self.vocab));
        request.fields.embedding_bias = self.dense_bias.map(Random).map(|mut random| {
            let bias = |_| match random.below(2000) {
                0 => random.pick(&[f32::MAX, f32::MIN]),
                1..100 => BAN,
                _ => random.bell(),
            };
            (0..self.vocab).map(bias).collect()
        });
        if let Some(mut random) = self.bulk.map(Random) {
            request
                .prompt
                .splice(0..0, (0..600).map(|_| random.below(self.vocab) as u32));
            let biases = (0..random.pick(&[0, 300]))
                .map(|_| (random.below(self.vocab) as u32, random.bell()));
            request.fields.logit_bias.extend(biases);
        }
        request
    }
}

/// Unset, or with the given chance a value: mostly a usual one, sometimes one at an edge.
pub(super) fn field<T: Clone + Debug + 'static>(
    chance: f64,
    usual: Range<T>,
    edges: &[T],
) -> BoxedStrategy<Option<T>>
where
    Range<T>: Strategy<Value = T>,
{
    weighted(chance, prop_oneof![3 => usual, 1 => select(edges.to_vec())]).boxed()
}

/// Empty, or with the given chance what `filled` gives.
fn sometimes<S>(chance: f64, filled: S) -> impl Strategy<Value = S::Value>
where
    S: Strategy<Value: Default>,
{
    weighted(chance, filled).prop_map(Option::unwrap_or_default)
}

prop_compose! {
    fn filters(vocab: usize)(
        temperature in field(0.85, 0.2f32..2.0, &[1.0, 0.0, TINY, 1e-38, 1e-30, 1e-6, 0.01, 100.0, 1e30, f32::MAX]),
        top_k in prop_oneof![
            field(0.45, 2u32..80, &[0, 1, 255, 256, 257, 1023, 1024, 1025, u32::MAX]),
            field(0.35, 0..vocab as u32, &[vocab as u32 - 1, vocab as u32, vocab as u32 + 1]),
        ],
        top_p in field(0.5, 0.05f32..1.0, &[0.0, TINY, 1e-9, 0.5, 0.99, 0.9999, ALMOST_ONE, 1.0]),
        min_p in field(0.25, 0.0f32..0.4, &[0.0, TINY, 1e-20, 1e-4, ALMOST_ONE, 1.0]),
        top_p_decay in field(0.15, 0.8f32..1.0, &[TINY, 0.5, 1.0]),
        top_p_min in field(0.5, 0.1f32..0.9, &[0.0, 1.0]),
        top_p_reset_ids in weighted(0.5, token(vocab)),
        seed in weighted(0.95, any::<u64>()),
    ) -> SamplingParamsBuilder {
        let mut fields = SamplingParams::builder();
        (fields.temperature, fields.seed) = (temperature, seed);
        (fields.top_k, fields.top_p, fields.min_p) = (top_k, top_p, min_p);
        (fields.top_p_decay, fields.top_p_min) = (top_p_decay, top_p_min);
        fields.top_p_reset_ids = top_p_reset_ids;
        fields
    }
}

prop_compose! {
    fn with_penalties(vocab: usize)(
        mut fields in prop_oneof![3 => filters(vocab), 2 => with_further_filters(filters(vocab).boxed())],
        repetition in field(0.35, 0.5f32..2.0, &[1.0, TINY, 1e-30, 1e30, f32::MAX]),
        presence in field(0.3, -2f32..2.0, &[0.0, -0.0, f32::MAX, f32::MIN]),
        frequency in field(0.3, -1f32..1.0, &[0.0, -0.0, TINY, 2e38, f32::MAX, f32::MIN]),
        ignored in field(0.3, 0u32..12, &[300, u32::MAX]),
        window in field(0.4, 0u32..12, &[1, 64, 300, u32::MAX]),
        ngram in field(0.2, 1u32..5, &[0, 9, 256, 1 << 30]),
    ) -> SamplingParamsBuilder {
        fields.repetition_penalty = repetition;
        (fields.presence_penalty, fields.frequency_penalty) = (presence, frequency);
        (fields.prompt_ignore_length, fields.penalty_last_n) = (ignored, window);
        fields.no_repeat_ngram_size = ngram;
        fields
    }
}

prop_compose! {
    fn with_dry(vocab: usize)(
        mut fields in with_penalties(vocab),
        multiplier in field(0.35, 0.1f32..3.0, &[0.0, TINY, 1e30, f32::MAX]),
        base in field(0.5, 1f32..4.0, &[1.0, 1f32.next_up(), 1e20, f32::MAX]),
        // Generated histories are short, and so have few runs of the default length.
        allowed in field(0.8, 0u32..3, &[1, 1, 5, 256]),
        window in field(0.5, 0u32..30, &[1, 300, u32::MAX]),
        breakers in sometimes(0.4, vec(vec(token(vocab), 1..4), 1..5)),
    ) -> SamplingParamsBuilder {
        (fields.dry_multiplier, fields.dry_base) = (multiplier, base);
        (fields.dry_allowed_length, fields.dry_penalty_last_n) = (allowed, window);
        fields.dry_breaker_ids(breakers)
    }
}

fn bias() -> impl Strategy<Value = f32> {
    prop_oneof![4 => -6f32..6.0, 1 => select(&[BAN, 0.0, -0.0, 100.0, f32::MAX, f32::MIN])]
}

prop_compose! {
    fn all_fields(vocab: usize)(
        mut fields in with_dry(vocab),
        allowed_ids in weighted(0.1, prop_oneof![vec(token(vocab), 1..12), vec(0..vocab as u32, 200)]),
        biases in sometimes(0.25, btree_map(token(vocab), bias(), 0..6)),
        bad_ids in sometimes(0.15, vec(token(vocab), 1..4)),
        bad_runs in sometimes(0.2, vec(vec(token(vocab), 1..4), 1..10)),
        min_tokens in field(0.3, 0u32..16, &[u32::MAX]),
        end_id in weighted(0.7, token(vocab)),
        stop_ids in vec(token(vocab), 0..4),
        logprobs in field(0.5, 0u32..8, &[20, 33, 257, 1024]),
        mode in select(&[LogprobsMode::Raw, LogprobsMode::Processed]),
        named in sometimes(0.1, vec(token(vocab), 1..5)),
        count_kept in prop::bool::weighted(0.2),
    ) -> SamplingParamsBuilder {
        (fields.min_tokens, fields.end_id, fields.logprobs) = (min_tokens, end_id, logprobs);
        fields.allowed_token_ids = allowed_ids;
        if logprobs != Some(1024) {
            fields.logprob_token_ids = named;
        }
        fields.logit_bias(biases).bad_token_ids(bad_ids).bad_token_sequences(bad_runs)
            .stop_token_ids(stop_ids).logprobs_mode(mode).count_kept(count_kept)
    }
}

prop_compose! {
    /// Requests in which any option may be set, to a usual value or an extreme one.
    pub fn request(vocab: usize)(
        fields in all_fields(vocab),
        prompt in vec(token(vocab), 0..20),
        output in vec(token(vocab), 0..12),
        index in select(&[0, 0, 1, 7, u32::MAX]),
        dense_bias in weighted(0.12, any::<u64>()),
        bulk in weighted(0.12, any::<u64>()),
        mask in weighted(0.2, mask()),
    ) -> RequestRecipe {
        let short_parts = Request { fields, prompt, output, index, mask: None };
        RequestRecipe { vocab, short_parts, dense_bias, bulk, mask }
    }
}
