//! Shards that cannot be built, and calls that cannot be made.

use sampler_host::{BatchSampler, Capacity, Error, Logits, Shard};
use sampler_tests::{Backend, one_row};

#[track_caller]
fn assert_says<T>(result: Result<T, Error>, words: &str) {
    let error = result.err().expect("a refusal").to_string();
    assert!(error.contains(words), "{error:?} does not say {words:?}");
}

#[test]
fn bad_shards_and_calls_out_of_turn_are_refused() {
    let (shard, row) = (Shard::new(0, 1, 0..6), [0.0f32; 4]);
    #[expect(clippy::reversed_empty_ranges, reason = "it must be refused")]
    let bad = [
        (Shard::new(0, 0, 0..4), "`ranks`"),
        (Shard::even(usize::MAX, 2, 4), "`rank`"),
        (Shard::new(0, 1, 4..0), "`start`"),
        (shard.top_k(1025), "`top_k`"),
        (shard.logprobs(usize::MAX), "`logprobs`"),
        (shard.exchanges(3), "`exchanges`"),
    ];
    for backend in Backend::unthreaded() {
        for (shard, words) in bad {
            assert_says(backend.try_build(Capacity::new(4).shard(shard)), words);
            assert_eq!(Capacity::new(4).shard(shard).offer_len(), 0);
        }
        assert_says(
            backend.build(Capacity::new(4)).offer(one_row(&row), &[]),
            "`shard` is not set",
        );

        let mut sampler = backend.build(Capacity::new(4).shard(shard.exchanges(1)));
        assert_says(sampler.grow(Capacity::new(4)), "`shard` cannot change");
        assert_says(sampler.merge(&[]), "out of turn");
        let offer = |sampler: &mut dyn BatchSampler, logits: Logits| {
            sampler.offer(logits, &[]).unwrap().to_vec()
        };
        let sent = offer(&mut *sampler, one_row(&row));
        assert_says(sampler.answer(one_row(&row), &sent), "out of turn");
        assert!(sampler.merge(&sent).unwrap().is_empty());
        assert_says(sampler.merge(&sent), "out of turn");
        let sent = offer(&mut *sampler, one_row(&row)).repeat(2);
        assert_says(sampler.merge(&sent), "`gathered` has length");
        let sent = offer(&mut *sampler, one_row(&row[..3]));
        assert_says(sampler.merge(&sent), "`logits` has length 3, but needs 6");
    }
}
