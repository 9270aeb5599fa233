//! `Sampler`, the short way in for one sequence.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use sampler_host::{Error, RowError, Sampler, SamplerConfig, SamplingParamsBuilder, bf16, f16};
use sampler_tests::generate::{self, RowRecipe, Shape};
use sampler_tests::oracle::{self, Expected};
use sampler_tests::{Backend, Report, Request, Scope, bits, for_all, one_row};

use crate::sampling;

const CONFIG: SamplerConfig = SamplerConfig {
    temperature: 0.8,
    top_k: 40,
    top_p: 0.9,
    min_p: 0.05,
    penalty_last_n: 4,
    penalty_repeat: 1.25,
    penalty_freq: 0.5,
    penalty_present: 0.125,
    seed: 7,
};

fn with(change: impl FnOnce(&mut SamplerConfig)) -> Sampler {
    let mut config = CONFIG;
    change(&mut config);
    Sampler::new(config).unwrap()
}

fn of(fields: SamplingParamsBuilder) -> Sampler {
    Sampler::with_params(fields.build().unwrap())
}

fn restored(sampler: &Sampler) -> Sampler {
    serde_json::from_str(&serde_json::to_string(sampler).unwrap()).unwrap()
}

fn generate(sampler: &mut Sampler, row: &[f32], count: usize) -> Vec<u32> {
    let step = |_| {
        let token = sampler.sample(row).unwrap();
        sampler.accept(token).unwrap();
        token
    };
    (0..count).map(step).collect()
}

fn counts(sampler: &Sampler) -> BTreeMap<u32, u32> {
    sampler.penalty_counts().into_iter().collect()
}

fn row_error(error: Error) -> RowError {
    match error {
        Error::Row(error) => error,
        other => panic!("{other}"),
    }
}

#[test]
fn it_follows_the_oracle_through_clones_snapshots_roll_backs_and_new_rules() {
    let cases = |scope: &Scope| {
        generate::vocab(scope.max_vocab / 8).prop_flat_map(|vocab| {
            let requests = (generate::request(vocab), generate::request(vocab));
            (
                Just(vocab),
                requests,
                vec((generate::row(), 0..12usize, generate::token(vocab)), 1..24),
            )
        })
    };
    for_all(150, cases, |_, (vocab, (first, second), steps)| {
        let (mut request, second) = (first.build(), second.build());
        let mut sampler = Sampler::from_sequence(request.sequence());
        for (row, action, forced) in steps {
            let row = row.build(vocab);
            let expected = Expected::new(&request, &row);
            match sampler.distribution(&row) {
                Ok(distribution) => expected.as_ref().unwrap().check_distribution(&distribution),
                Err(error) => assert_eq!(Some(&row_error(error)), expected.as_ref().err()),
            }
            let outcome = sampler.draw(&row).map(Report::from).map_err(row_error);
            oracle::check(&expected, &outcome);
            let Ok(report) = outcome else { continue };
            let token = if action == 0 { forced } else { report.token };
            sampler.accept(token).unwrap();
            request.output.push(token);
            match action {
                1 => sampler = sampler.clone(),
                2 => sampler = restored(&sampler),
                3 => {
                    let count = request.output.len().min(3);
                    sampler.roll_back(count).unwrap();
                    request.output.truncate(request.output.len() - count);
                }
                4 => {
                    request.fields = second.fields.clone();
                    sampler.set_params(&request.params()).unwrap();
                }
                5 => {
                    request.mask.clone_from(&second.mask);
                    sampler.set_mask(request.mask.as_deref()).unwrap();
                }
                _ => {}
            }
        }
        assert_eq!(sampler.params(), &request.params());
        assert_eq!(sampler.to_sequence().output(), request.output);
    });
}

#[test]
fn penalized_logits_have_the_bits_that_every_back_end_computes() {
    let cases = |scope: &Scope| {
        generate::vocab(scope.max_vocab)
            .prop_flat_map(|vocab| (Just(vocab), generate::row(), generate::request(vocab)))
    };
    for_all(150, cases, |scope, (vocab, row, request)| {
        let (request, row) = (request.build(), row.build(vocab));
        let penalized = Sampler::from_sequence(request.sequence())
            .penalized_logits(&row)
            .unwrap();
        for backend in &scope.backends {
            assert!(
                bits(&backend.edited(&request, &row)) == bits(&penalized),
                "{backend:?}"
            );
        }
    });
}

#[test]
fn it_hands_over_to_a_batch_and_back() {
    let row = RowRecipe::new(Shape::Natural, 1).build(300);
    let start = || {
        let mut sampler = with(|_| ());
        [0, 1, 63]
            .into_iter()
            .for_each(|token| sampler.accept(token).unwrap());
        sampler
    };
    let expected = generate(&mut start(), &row, 12);
    for backend in Backend::all() {
        let mut sampler = start();
        generate(&mut sampler, &row, 4);
        let mut batch = backend.build(sampler_host::Capacity::new(300));
        let slot = batch.insert(&sampler.to_sequence()).unwrap();
        for _ in 0..4 {
            batch
                .sample(one_row(&row), &[sampler_host::Pair::new(0, slot)])
                .unwrap();
        }
        let mut sampler = Sampler::from_sequence(batch.save(slot).unwrap());
        generate(&mut sampler, &row, 4);
        let sequence = sampler.to_sequence();
        assert_eq!(
            (sequence.prompt(), sequence.output()),
            (&[0, 1, 63][..], &expected[..])
        );
    }
}

#[test]
fn a_config_means_what_the_parameters_of_those_names_mean() {
    let fields = sampling(7)
        .temperature(0.8)
        .top_k(40)
        .top_p(0.9)
        .min_p(0.05);
    let fields = fields
        .penalty_last_n(4)
        .repetition_penalty(1.25)
        .frequency_penalty(0.5)
        .presence_penalty(0.125);
    let row = RowRecipe::new(Shape::Natural, 1).build(300);
    assert_eq!(
        generate(&mut with(|_| ()), &row, 30),
        generate(&mut of(fields.clone()), &row, 30)
    );
    for sampler in [with(|_| ()), of(fields)] {
        let read = SamplerConfig {
            temperature: sampler.temperature(),
            top_k: sampler.top_k(),
            top_p: sampler.top_p(),
            min_p: sampler.min_p(),
            penalty_last_n: sampler.penalty_last_n(),
            penalty_repeat: sampler.penalty_repeat(),
            penalty_freq: sampler.penalty_freq(),
            penalty_present: sampler.penalty_present(),
            seed: sampler.seed(),
        };
        assert_eq!(read, CONFIG);
    }
}

#[test]
fn penalty_counts_cover_the_window_before_and_after_the_first_draw() {
    let row = [4.0, 4.0, -4.0, 4.0];
    for draws_first in [false, true] {
        let mut samplers = [
            with(|_| ()),
            with(|config| config.penalty_last_n = 0),
            of(sampling(0).penalty_last_n(4)),
        ];
        for sampler in &mut samplers {
            if draws_first {
                sampler.sample(&row).unwrap();
            }
            [0, 3, 1, 2, 1]
                .into_iter()
                .for_each(|token| sampler.accept(token).unwrap());
        }
        let [on, off @ ..] = samplers;
        assert_eq!(counts(&on), [(1, 2), (2, 1), (3, 1)].into());
        assert_eq!(
            on.penalized_logits(&row).unwrap(),
            [4.0, 3.2 - 1.0 - 0.125, -5.625, 3.2 - 0.5 - 0.125]
        );
        for sampler in off {
            assert_eq!(
                (
                    sampler.penalty_counts(),
                    sampler.penalized_logits(&row).unwrap()
                ),
                (vec![], row.to_vec())
            );
        }
    }
}

#[test]
fn draws_that_are_not_accepted_have_fresh_noise_and_record_nothing() {
    let (mut sampler, row) = (of(sampling(1).presence_penalty(9.0)), [0f32; 1000]);
    let mut draw = |_| sampler.sample(&row).unwrap();
    let tokens: Vec<u32> = (0..20).map(&mut draw).collect();
    assert!(tokens.iter().collect::<BTreeSet<_>>().len() > 17);
    assert!(sampler.penalty_counts().is_empty());
    assert_eq!(
        restored(&sampler).sample(&row).unwrap(),
        sampler.sample(&row).unwrap()
    );
    sampler.roll_back(0).unwrap();
    assert_eq!(sampler.sample(&row).unwrap(), tokens[0]);
}

#[test]
fn a_history_grows_past_its_first_room() {
    let (row, fields) = (
        RowRecipe::new(Shape::Natural, 1).build(100),
        sampling(1).frequency_penalty(0.01).no_repeat_ngram_size(4),
    );
    let batched = Backend::fastest().run(&Request::new(fields.clone()), &row, 5000);
    assert!(
        generate(&mut of(fields), &row, 5000)
            .into_iter()
            .eq(batched.iter().map(|report| report.token))
    );
}

#[test]
fn it_takes_16_bit_rows() {
    let row: Vec<f32> = (0..200).map(|id| (id % 23) as f32 / 8.0).collect();
    let expected = with(|_| ()).sample(&row).unwrap();
    assert_eq!(
        with(|_| ())
            .sample(&row.iter().copied().map(f16::from_f32).collect::<Vec<_>>())
            .unwrap(),
        expected
    );
    assert_eq!(
        with(|_| ())
            .sample(&row.iter().copied().map(bf16::from_f32).collect::<Vec<_>>())
            .unwrap(),
        expected
    );
}

#[test]
fn greedy_and_plain_sampling_are_told_from_the_rest() {
    let regime = |sampler: Sampler| (sampler.is_greedy(), sampler.is_spec_sampling());
    let plain = SamplerConfig {
        temperature: 0.7,
        penalty_last_n: 64,
        ..Default::default()
    };
    assert_eq!(
        regime(Sampler::new(SamplerConfig::default()).unwrap()),
        (true, false)
    );
    assert_eq!(regime(Sampler::new(plain).unwrap()), (false, true));
    assert_eq!(regime(of(sampling(3).logprobs(5).end_id(2))), (false, true));
    for fields in [
        sampling(0).temperature(0.0),
        sampling(0).top_k(1),
        sampling(0).top_p(0.0),
        sampling(0).min_p(1.0),
    ] {
        assert_eq!(regime(of(fields)), (true, false));
    }
    let filters = [
        sampling(0).top_k(5),
        sampling(0).top_p(0.9),
        sampling(0).min_p(0.1),
        sampling(0).top_p_decay(0.9),
    ];
    let edits = [
        sampling(0).presence_penalty(0.1),
        sampling(0).bad_token_ids([1]),
        sampling(0).min_tokens(2).end_id(1),
    ];
    for fields in filters.into_iter().chain(edits) {
        assert_eq!(regime(of(fields)), (false, false));
    }
}

#[test]
fn identity_names_the_first_difference() {
    type Change = fn(&mut SamplerConfig);
    let changes: [(&str, Change); 9] = [
        ("regime", |config| config.temperature = 0.0),
        ("temperature", |config| config.temperature = 0.9),
        ("top_k", |config| config.top_k = 41),
        ("top_p", |config| config.top_p = 1.0),
        ("min_p", |config| config.min_p = 0.0),
        ("penalty_last_n", |config| config.penalty_last_n = 5),
        ("penalty_repeat", |config| config.penalty_repeat = 1.5),
        ("penalty_freq", |config| config.penalty_freq = 0.0),
        ("penalty_present", |config| config.penalty_present = 0.0),
    ];
    for (first, (name, _)) in changes.iter().enumerate() {
        let changed = with(|config| {
            changes[first..]
                .iter()
                .rev()
                .for_each(|(_, change)| change(config))
        });
        assert_eq!(
            with(|_| ()).identity().mismatch(&changed.identity()),
            Some(*name)
        );
    }
    let banning = of(sampling(0).bad_token_ids([1])).identity();
    assert_eq!(
        of(sampling(0)).identity().mismatch(&banning),
        Some("bad_token_ids")
    );
}

#[test]
fn identity_ignores_history_and_idle_settings_and_mismatch_also_the_seed() {
    let (mut used, reseeded) = (with(|_| ()), with(|config| config.seed = 8).identity());
    generate(&mut used, &[0.0; 9], 3);
    assert_eq!(used.identity(), with(|_| ()).identity());
    assert!(used.identity() != reseeded && used.identity().mismatch(&reseeded).is_none());
    let idle = sampling(0)
        .end_id(1)
        .stop_token_ids([2])
        .top_p_min(0.5)
        .top_p_reset_ids(3)
        .no_repeat_ngram_size(1 << 30);
    assert_eq!(of(idle).identity(), of(sampling(0)).identity());
    let neutral = with(|config| {
        (
            config.penalty_repeat,
            config.penalty_freq,
            config.penalty_present,
        ) = (1.0, 0.0, -0.0)
    });
    assert_eq!(
        neutral.identity(),
        with(|config| config.penalty_last_n = 0).identity()
    );
}

#[test]
fn a_refusal_changes_nothing() {
    let (mut sampler, row) = (with(|_| ()), [0f32; 40]);
    assert!(sampler.sample::<f32>(&[]).is_err());
    assert_eq!(
        row_error(sampler.sample(&[f32::NAN; 3]).unwrap_err()),
        RowError::InvalidLogit
    );
    sampler.accept(39).unwrap();
    assert!(matches!(
        sampler.sample(&row[..39]),
        Err(Error::TokenOutOfRange { token: 39, .. })
    ));
    generate(&mut sampler, &row, 2);
    let before = serde_json::to_string(&sampler).unwrap();
    let refusals = [
        (
            "`logits` has length 41",
            sampler.sample(&[0f32; 41]).map(drop),
        ),
        ("NaN", sampler.sample(&[f32::NAN; 40]).map(drop)),
        ("token id 40", sampler.accept(40)),
        ("only 2 tokens", sampler.roll_back(3)),
        ("`mask` has length 1", sampler.set_mask(Some(&[1]))),
        (
            "`end_id`",
            sampler.set_params(&sampling(0).end_id(40).build().unwrap()),
        ),
    ];
    for (words, refusal) in refusals {
        crate::assert_refused(refusal, words);
    }
    assert_eq!(serde_json::to_string(&sampler).unwrap(), before);
}

#[test]
fn a_sequence_that_arrives_with_history_keeps_its_prompt() {
    let plain =
        || sampler_host::Sequence::new(crate::sampling(3).build().unwrap()).with_prompt([0]);
    let mut sampler = Sampler::from_sequence(plain().with_output([1]));
    sampler.roll_back(1).unwrap();
    crate::assert_refused(sampler.roll_back(1), "only 0 tokens");
    let mut restored: Sampler =
        serde_json::from_value(serde_json::to_value(&sampler).unwrap()).unwrap();
    restored.accept(2).unwrap();
    assert_eq!(restored.to_sequence(), plain().with_output([2]));
}
