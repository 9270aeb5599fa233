//! Scoring given tokens in the distribution that a slot draws from.

use proptest::prelude::*;
use sampler_host::{LogprobsMode, Pair, RowError};
use sampler_tests::{Backend, Request, Scope, for_all, generate, one_row, outcomes};

use crate::{BAN, agreed, assert_refused, sampling};

#[test]
fn a_processed_score_is_the_distributions_and_the_draws() {
    let cases = |scope: &Scope| {
        generate::vocab(scope.max_vocab).prop_flat_map(|vocab| {
            let request = generate::request(vocab);
            (Just(vocab), generate::row(), request, 0..vocab as u32)
        })
    };
    for_all(150, cases, |scope, (vocab, row, request, token)| {
        let (mut request, row) = (request.build(), row.build(vocab));
        let fields = request.fields.logprobs(2);
        request.fields = fields.logprobs_mode(LogprobsMode::Processed);
        let drawn = Backend::fastest().draw(&request, &row);
        let drawn_token = drawn.as_ref().map_or(0, |draw| draw.token);
        let [own, other] = agreed(scope.backends.clone(), |backend| {
            let (mut sampler, pair) = backend.holding(&request, vocab, 1);
            let scores = [drawn_token, token].map(|token| {
                let scores = sampler.score_processed(one_row(&row), &[pair], &[token]);
                outcomes(scores.unwrap()).remove(0)
            });
            let after = sampler.save(pair.slot().unwrap()).unwrap();
            assert_eq!(after.output(), request.output);
            scores
        });
        assert_eq!(own, drawn);

        let Ok(other) = other else {
            return assert_eq!(other, drawn);
        };
        let (mut sampler, pair) = Backend::fastest().holding(&request, vocab, 1);
        let kept = sampler.distribution(one_row(&row), pair).unwrap();
        let expected = kept.iter().find(|kept| kept.id == token);
        let score = other.logprob.unwrap();
        assert_eq!(score.id, token);
        assert_eq!(score.logprob, expected.map_or(BAN, |kept| kept.logprob));
    });
}

#[test]
fn a_dropped_token_keeps_its_rank_and_bad_calls_are_refused() {
    let request = Request::new(sampling(0).top_k(2).bad_token_ids([0]));
    let row = one_row(&[9.0, 1.0, 3.0, 3.0, 2.0]);
    for backend in Backend::all() {
        let (mut sampler, pair) = backend.holding(&request, 5, 1);
        let half = 0.5f32.ln();
        for (token, expected) in [(3, (half, 2)), (1, (BAN, 4)), (0, (BAN, 5))] {
            let scores = sampler.score_processed(row, &[pair], &[token]).unwrap();
            let score = scores.get(0).unwrap().logprob().unwrap();
            assert_eq!((score.logprob, score.rank), expected, "{backend:?}");
        }
        let skipped = sampler.score_processed(row, &[Pair::SKIP], &[0]).unwrap();
        assert_eq!(skipped.get(0), Err(RowError::Skipped));
        assert_refused(sampler.score_processed(row, &[pair], &[5]), "token id 5");
        assert_refused(sampler.score_processed(row, &[pair], &[]), "length 0");
    }
}
