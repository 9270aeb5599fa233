//! How many exchanges and bytes each setting takes, and the draws that need the whole row.

use sampler_host::{
    Capacity, Logits, LogprobsMode, Pair, RowError, SamplingParams, SamplingParamsBuilder,
    Sequence, Shard, bf16,
};
use sampler_kernels::noise::{Noise, Purpose};
use sampler_tests::generate::{RowRecipe, Shape};
use sampler_tests::{Backend, Outcome, Request, fixtures, one_row};

use crate::{Ranks, ending_at, sampling};

/// The request's draw over these shards, and whether it needed the whole row. Either way it must be
/// the whole row's.
#[track_caller]
fn draw(backend: Backend, shards: &[Shard], request: &Request, row: &[f32]) -> (Outcome, bool) {
    let mut ranks = Ranks::new(backend, request.capacity(row.len(), 1), shards.to_vec());
    let slot = ranks.insert(&request.sequence());
    let (pairs, before) = ([Pair::new(0, slot)], ranks.save(slot));
    let mut drawn = ranks.step((row, f32::NAN), &pairs);
    let needs_row = drawn[0] == Err(RowError::NeedsWholeRow);
    assert_eq!(ranks.save(slot) == before, drawn[0].is_err());
    ranks.redo(one_row(row), &pairs, &mut drawn);
    assert_eq!(drawn[0], Backend::fastest().draw(request, row));
    (drawn.remove(0), needs_row)
}

#[test]
fn each_setting_takes_the_exchanges_that_the_page_says() {
    const WHOLE_ROW: usize = 3;
    let processed =
        |fields: SamplingParamsBuilder| fields.logprobs(5).logprobs_mode(LogprobsMode::Processed);
    let base = || sampling(7);
    let settings = [
        (1, SamplingParams::builder()),
        (1, base()),
        (1, base().min_p(0.05)),
        (1, base().min_p(0.05).temperature_last(true)),
        (1, base().top_k(64).top_p(0.9).min_p(0.01)),
        (
            1,
            base()
                .top_k(40)
                .typical_p(0.9)
                .xtc_probability(1.0)
                .temperature_last(true),
        ),
        (
            1,
            processed(base().top_k(40).top_p(0.9)).logprob_token_ids([3]),
        ),
        (1, processed(SamplingParams::builder())),
        (2, base().top_p(0.9)),
        (2, base().top_p(0.9).min_p(0.01).logprobs(20)),
        (2, base().top_k(64).logprobs(20).count_kept(true)),
        (2, SamplingParams::builder().logprobs(0)),
        (2, processed(base().min_p(0.01))),
        (WHOLE_ROW, base().top_k(65)),
        (WHOLE_ROW, base().logprobs(21)),
        (WHOLE_ROW, base().logprob_token_ids([3])),
        (WHOLE_ROW, processed(base().top_p(0.9))),
        (WHOLE_ROW, base().top_p(0.9).temperature_last(true)),
        (WHOLE_ROW, base().typical_p(0.9)),
        (WHOLE_ROW, base().top_k(40).top_n_sigma(1.0)),
        (WHOLE_ROW, base().mirostat(2)),
    ];
    let row = RowRecipe::new(Shape::Natural, 1).build(1000);
    for (needed, fields) in settings {
        let fields = fields
            .repetition_penalty(1.3)
            .logit_bias([(500, 2.0)])
            .no_repeat_ngram_size(2);
        let request = Request::new(fields)
            .after(&[0, 1, 63, 0], &[])
            .masked(&[!4; 32]);
        for backend in Backend::unthreaded() {
            for exchanges in [1, 2] {
                let shards = ending_at(&[10, 501, 1000]).into_iter();
                let shards: Vec<_> = shards.map(|shard| shard.exchanges(exchanges)).collect();
                let (_, needs_row) = draw(backend, &shards, &request, &row);
                assert_eq!(
                    needs_row,
                    exchanges < needed,
                    "{:?} on {backend:?}",
                    request.fields
                );
            }
        }
    }
}

#[test]
fn the_default_messages_are_a_twentieth_of_llama_3s_logits() {
    let bytes = |shard: Shard| {
        let capacity = Capacity::new(128_256).slots(256).shard(shard);
        [capacity.offer_len(), capacity.answer_len()].map(|words| words * 4 / 256)
    };
    let shard = Shard::even(7, 8, 128_256);
    assert_eq!((shard.top_k, bytes(shard)), (64, [1000, 584]));
    assert!(
        20 * bytes(shard).iter().sum::<usize>() <= (shard.end - shard.start) * size_of::<bf16>()
    );
    assert_eq!(bytes(shard.top_k(0).logprobs(0)), [456, 584]);
    assert_eq!(bytes(shard.exchanges(1)), [584, 0]);
    assert_eq!(bytes(shard.exchanges(1).top_k(0)), [328, 0]);
}

#[test]
fn real_rows_never_need_gathering_under_common_settings() {
    let rows = fixtures::logits("logits/smollm2-135m-instruct.npy");
    let (vocab, rows) = (rows[0].len(), rows.concat());
    let logits = Logits::new(&rows, vocab).unwrap();
    let capacity = Capacity::new(vocab).slots(logits.rows());
    let mut ranks = Ranks::new(
        Backend::fastest(),
        capacity,
        (0..7).map(|rank| Shard::even(rank, 7, vocab)),
    );
    let mut whole = Backend::fastest().build(capacity);
    let insert = |row: usize| {
        let fields = sampling(row as u64).temperature(1.5).top_p(0.9).logprobs(3);
        let sequence = Sequence::new(fields.build().unwrap());
        whole.insert(&sequence).unwrap();
        Pair::new(row, ranks.insert(&sequence))
    };
    let pairs: Vec<_> = (0..logits.rows()).map(insert).collect();
    for _ in 0..20 {
        let expected = sampler_tests::outcomes(whole.sample(logits, &pairs).unwrap());
        assert_eq!(ranks.step((&rows, f32::NAN), &pairs), expected);
    }
}

/// A nearly flat row in which every token is a rung: the luckier it is, the lower it ranks.
fn all_rungs(vocab: usize, seed: u64) -> Vec<f32> {
    let noise = Noise::new(seed, 0, 0, Purpose::Draw);
    (0..vocab as u32)
        .map(|id| 1e-3 * noise.ln_exponential(id))
        .collect()
}

#[test]
fn a_ladder_that_overflows_is_redone_from_the_whole_row() {
    let (top_p, min_p) = (sampling(3).top_p(0.5), sampling(3).min_p(0.5));
    for backend in Backend::unthreaded() {
        for (fields, ends, overflows) in [
            (&min_p, &[32, 64][..], false),
            (&min_p, &[31, 64], true),
            (&top_p, &[10, 32], false),
            // Each slice's ladder fits, but the answers have no room for the row's.
            (&top_p, &[10, 33], true),
        ] {
            let (request, row) = (Request::new(fields.clone()), all_rungs(ends[1], 3));
            let (outcome, needs_row) = draw(backend, &ending_at(ends), &request, &row);
            assert!(
                outcome.is_ok() && needs_row == overflows,
                "{ends:?} on {backend:?}"
            );
        }
    }
}

#[test]
fn ladders_that_overflow_the_list_together_are_redone() {
    let request = Request::new(sampling(3).min_p(0.5));
    for (ranks, overflows) in [(64, false), (65, true)] {
        let shards: Vec<_> = (0..ranks)
            .map(|rank| Shard::even(rank, ranks, 32 * ranks))
            .collect();
        let (_, needs_row) = draw(
            Backend::fastest(),
            &shards,
            &request,
            &all_rungs(32 * ranks, 3),
        );
        assert_eq!(needs_row, overflows);
    }
}

#[test]
fn min_tokens_yields_only_if_every_slice_is_empty() {
    const BAN: f32 = f32::NEG_INFINITY;
    let request = Request::new(sampling(1).min_tokens(4).end_id(0));
    for backend in Backend::unthreaded() {
        let token = |row: [f32; 4]| {
            let (outcome, _) = draw(backend, &ending_at(&[2, 4]), &request, &row);
            outcome.map(|report| report.token)
        };
        assert_eq!(token([50.0, BAN, BAN, 0.0]), Ok(3));
        assert_eq!(token([50.0, BAN, BAN, BAN]), Ok(0));
        assert_eq!(token([BAN; 4]), Err(RowError::NothingAllowed));
    }
}

#[test]
fn a_nan_on_one_shard_is_that_rows_error_on_all() {
    for backend in Backend::all() {
        let mut ranks = Ranks::new(
            backend,
            Capacity::new(200).slots(2),
            ending_at(&[70, 130, 256]),
        );
        // The ban does not hide the NaN, as it would not in the whole row.
        let sequence = Sequence::new(sampling(1).top_p(0.9).bad_token_ids([129]).build().unwrap());
        let pairs = [0, 1].map(|row| Pair::new(row, ranks.insert(&sequence)));
        let mut rows = RowRecipe::new(Shape::Natural, 2).build(400);
        for invalid in [f32::NAN, f32::INFINITY] {
            rows[129] = invalid;
            let drawn = ranks.step((&rows, f32::NAN), &pairs);
            assert!(drawn[0] == Err(RowError::InvalidLogit) && drawn[1].is_ok());
        }
        assert_eq!(ranks.save(pairs[0].slot().unwrap()), vec![sequence; 3]);
    }
}
