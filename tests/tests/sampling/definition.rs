//! One draw against the oracle: the edits, the kept set, the race and the logprobs.

use std::collections::BTreeSet;

use proptest::prelude::*;
use sampler_host::{Error, Logits, LogprobsMode, RowError, SamplingParams, limits};
use sampler_tests::generate::{self, Random, RequestRecipe, RowRecipe, Shape, TILE_EDGES};
use sampler_tests::oracle::{self, Expected};
use sampler_tests::{Backend, Report, Request, Scope, bits, for_all, one_row, outcomes};

use crate::{BAN, agreed, sampling};

fn cases(scope: &Scope) -> impl Strategy<Value = (usize, RowRecipe, RequestRecipe)> + use<> {
    generate::vocab(scope.max_vocab)
        .prop_flat_map(|vocab| (Just(vocab), generate::row(), generate::request(vocab)))
}

fn check_draw(backends: impl IntoIterator<Item = Backend>, request: &Request, row: &[f32]) {
    let outcome = agreed(backends, |backend| backend.draw(request, row));
    oracle::check(&Expected::new(request, row), &outcome);
}

#[test]
fn the_lazy_race_gives_the_brute_force_winner_and_the_oracles_logprobs() {
    for_all(1500, cases, |scope, (vocab, row, request)| {
        check_draw(scope.backends.clone(), &request.build(), &row.build(vocab));
    });
}

#[test]
fn the_distribution_is_the_oracles_kept_set() {
    for_all(300, cases, |scope, (vocab, row, request)| {
        let (request, row) = (request.build(), row.build(vocab));
        let distribution = agreed(scope.backends.clone(), |backend| {
            let (mut sampler, pair) = backend.holding(&request, vocab, 1);
            sampler
                .distribution(one_row(&row), pair)
                .map_err(|error| match error {
                    Error::Row(error) => error,
                    other => panic!("{other}"),
                })
        });
        match (Expected::new(&request, &row), distribution) {
            (Ok(expected), Ok(distribution)) => expected.check_distribution(&distribution),
            (expected, distribution) => assert_eq!(distribution.err(), expected.err()),
        }
    });
}

#[test]
fn edited_logits_are_the_oracles() {
    for_all(400, cases, |scope, (vocab, row, request)| {
        let (request, row) = (request.build(), row.build(vocab));
        let edited = agreed(scope.backends.clone(), |backend| {
            bits(&backend.edited(&request, &row))
        });
        let expected = oracle::edit(&request, &row).unwrap();
        for (id, (&found, expected)) in edited.iter().zip(expected).enumerate() {
            // Compared as floats: the definition leaves the sign of a zero open.
            assert_eq!(
                f32::from_bits(found),
                expected,
                "token {id}, from {}",
                row[id]
            );
        }
        assert_eq!(edited.len(), vocab);
    });
}

#[test]
fn scores_are_the_raw_logprobs_of_any_token() {
    let cases = |scope: &Scope| {
        let rows = prop::collection::vec((generate::row(), any::<u32>()), 1..4);
        (
            generate::vocab(scope.max_vocab),
            rows,
            prop_oneof![0..8usize, Just(limits::MAX_LOGPROBS)],
        )
    };
    for_all(150, cases, |scope, (vocab, rows, top)| {
        let values: Vec<f32> = rows.iter().flat_map(|(row, _)| row.build(vocab)).collect();
        let tokens: Vec<u32> = rows.iter().map(|(_, token)| token % vocab as u32).collect();
        let scores = agreed(scope.backends.clone(), |backend| {
            let capacity = sampler_host::Capacity::new(vocab)
                .batch(rows.len())
                .logprobs(top);
            let logits = Logits::new(&values, vocab).unwrap();
            outcomes(backend.build(capacity).score(logits, &tokens, top).unwrap())
        });
        assert_eq!(scores.len(), tokens.len());
        for ((score, row), token) in scores.into_iter().zip(values.chunks(vocab)).zip(tokens) {
            let score = score.unwrap();
            assert_eq!(score.token, token);
            oracle::check_score(row, &score, top);
        }
    });
}

#[test]
fn nan_or_infinity_anywhere_fails_the_row_even_where_it_is_banned() {
    let poisons = [
        f32::NAN,
        -f32::NAN,
        f32::from_bits(0x7f80_0001),
        f32::from_bits(!0),
        f32::INFINITY,
    ];
    let cases = |scope: &Scope| {
        (
            cases(scope),
            any::<usize>(),
            prop::sample::select(poisons.to_vec()),
        )
    };
    for_all(
        300,
        cases,
        |scope, ((vocab, row, request), place, poison)| {
            let (request, mut row) = (request.build(), row.build(vocab));
            let id = if place % 2 == 0 {
                place / 2 % vocab
            } else {
                generate::favourites(vocab)[place / 2 % 8] as usize
            };
            row[id] = poison;
            let outcome = agreed(scope.backends.clone(), |backend| {
                backend.draw(&request, &row)
            });
            assert_eq!(outcome, Err(RowError::InvalidLogit));
        },
    );
}

/// One request for each way to a cut.
fn each_path(vocab: usize) -> [Request; 6] {
    let half = vocab as u32 / 2;
    [
        SamplingParams::builder().logprobs(3),
        sampling(1),
        sampling(2).top_k(50).top_p(0.9).repetition_penalty(1.3),
        sampling(3).top_p(0.6),
        sampling(4).min_p(0.01).count_kept(true),
        sampling(5)
            .top_k(half)
            .top_p(0.95)
            .logprobs(1024)
            .logprobs_mode(LogprobsMode::Processed),
    ]
    .map(|fields| Request::new(fields).after(&[0, half], &[vocab as u32 - 1]))
}

#[test]
fn vocabularies_around_every_tile_edge() {
    let mut random = Random(7);
    for vocab in TILE_EDGES
        .into_iter()
        .flat_map(|edge| [edge - 1, edge, edge + 1])
    {
        let mut requests = each_path(vocab).to_vec();
        if vocab > 100_000 {
            // The three sizes around this edge share the paths among them.
            requests = requests
                .split_off(vocab % 3 * 2)
                .into_iter()
                .take(2)
                .collect();
        }
        for request in &requests {
            let shape = random.pick(&[Shape::Natural, Shape::Broad, Shape::Tied, Shape::Rising]);
            let row = RowRecipe::new(shape, random.word()).build(vocab);
            check_draw(Backend::all(), request, &row);
        }
    }
}

/// Here the group maxima hold all the mass, at the gap where their rough weights are most too high.
#[test]
fn rough_weights_let_nothing_past_top_p() {
    let mut row = vec![BAN; 20 * 64];
    row.iter_mut().step_by(64).for_each(|logit| *logit = -0.39);
    row[0] = 0.0;
    let request = Request::new(sampling(8).top_p(0.9));
    let reports = agreed(Backend::unthreaded(), |backend| {
        backend.run(&request, &row, 200)
    });
    let drawn: BTreeSet<u32> = reports.iter().map(|report| report.token).collect();
    // The first 17 have 0.854 of the mass, and the first 18 have 0.902.
    assert_eq!(drawn, (0..18).map(|group| group * 64).collect());
}

/// A flat row has the largest sums of mass and the most ties, and its answers need no sort.
#[test]
fn the_largest_vocabulary_overflows_nothing() {
    let vocab = limits::MAX_VOCAB;
    let mut row = vec![1.5; vocab];
    let fields = sampling(6)
        .top_p(0.75)
        .logprobs(2)
        .logprobs_mode(LogprobsMode::Processed);
    let backends = Backend::unthreaded;
    let report = agreed(backends(), |backend| {
        backend.draw(&Request::new(fields.clone()), &row)
    })
    .unwrap();
    let (kept, entry) = (vocab / 4 * 3, report.logprob.unwrap());
    assert_eq!((report.kept, entry.rank), (Some(kept), report.token + 1));
    assert!((report.token as usize) < kept);
    assert!(
        (f64::from(entry.logprob) + (kept as f64).ln()).abs() < 1e-5,
        "{entry:?}"
    );

    row[vocab - 1] = 60.0;
    let last = agreed(backends(), |backend| {
        backend.draw(&Request::new(sampling(6)), &row)
    });
    assert_eq!(last.unwrap().token as usize, vocab - 1);
}

#[test]
fn the_oracle_refuses_each_kind_of_wrong_report() {
    let row = RowRecipe::new(Shape::Broad, 1).build(100);
    let request = Request::new(sampling(1).top_p(0.8).logprobs(3).count_kept(true));
    let right = Backend::fastest().draw(&request, &row).unwrap();
    let expected = Expected::new(&request, &row).unwrap();
    expected.check(&right);
    let other_noise = Request {
        index: 1,
        ..request.clone()
    };
    let other_winner = Backend::fastest().draw(&other_noise, &row).unwrap();
    let faults: [&dyn Fn(&mut Report); 6] = [
        &|report| *report = other_winner.clone(),
        &|report| report.kept = report.kept.map(|kept| kept + 1),
        &|report| report.logprob.as_mut().unwrap().logprob += 2e-5,
        &|report| report.logprob.as_mut().unwrap().rank += 1,
        &|report| report.top.swap(0, 1),
        &|report| report.top.truncate(2),
    ];
    for (number, plant) in faults.iter().enumerate() {
        let mut wrong = right.clone();
        plant(&mut wrong);
        assert!(
            std::panic::catch_unwind(|| expected.check(&wrong)).is_err(),
            "fault {number} passed"
        );
    }
}
