//! DRY: worked examples, histories full of repeats, and what a step under it costs.

use sampler_host::{Capacity, Pair, SamplingParams, SamplingParamsBuilder, Stage};
use sampler_tests::generate::Random;
use sampler_tests::{Backend, Request, one_row, oracle};

use crate::{agreed, assert_refused, sampling};

const VOCAB: usize = 2100;
const ZEROS: [f32; VOCAB] = [0.0; VOCAB];

fn dry() -> SamplingParamsBuilder {
    sampling(1).dry_multiplier(0.8)
}

fn whole_history() -> SamplingParamsBuilder {
    dry().dry_penalty_last_n(u32::MAX)
}

fn ids(text: &str) -> Vec<u32> {
    text.bytes().map(u32::from).collect()
}

/// Each token that is penalised after `history`, with what it loses.
fn losses(fields: SamplingParamsBuilder, history: &[u32]) -> Vec<(u32, f32)> {
    let request = Request::new(fields).after(history, &[]);
    let edited = agreed(Backend::unthreaded(), |backend| {
        backend.edited(&request, &ZEROS)
    });
    assert!(edited == oracle::edit(&request, &ZEROS).unwrap());
    let losses = (0..).zip(edited).map(|(id, logit)| (id, -logit));
    losses.filter(|&(_, loss)| loss != 0.0).collect()
}

#[test]
fn worked_examples() {
    let breaking = |runs: &[&str]| dry().dry_breaker_ids(runs.iter().map(|run| ids(run)));
    let cases = [
        (dry(), "pqrstpqr", &[('s', 1.4)][..]),
        (dry(), "aaaa", &[('a', 1.4)]),
        (dry(), "abxcabycab", &[('x', 0.8), ('y', 1.4)]),
        (dry().dry_allowed_length(4), "pqrstpqr", &[]),
        // The window's first token follows nothing.
        (
            dry().dry_allowed_length(0),
            "abc",
            &[('b', 0.8), ('c', 0.8)],
        ),
        (dry().dry_penalty_last_n(7), "pqrstpqr", &[('s', 0.8)]),
        (dry().dry_penalty_last_n(6), "pqrstpqr", &[]),
        (dry().dry_base(1.0), "pqrstpqr", &[('s', 0.8)]),
        (dry().samplers(vec![Stage::Temperature]), "pqrstpqr", &[]),
        (breaking(&["p"]), "pqrstpqr", &[('s', 0.8)]),
        (breaking(&["q"]), "pqrstpqr", &[]),
        (breaking(&["s"]), "pqrstpqr", &[]),
        (breaking(&["tp"]), "pqrstpqr", &[('s', 0.8)]),
        (breaking(&["sx", "xp"]), "pqrstpqr", &[('s', 1.4)]),
        // The breaker that starts last counts, even where another ends later.
        (breaking(&["tpqr", "p"]), "pqrstpqr", &[('s', 0.8)]),
        (breaking(&["tpqr", "tp"]), "pqrstpqr", &[]),
    ];
    for (fields, text, expected) in cases {
        let expected = Vec::from_iter(expected.iter().map(|&(id, loss)| (u32::from(id), loss)));
        assert_eq!(
            losses(fields.clone(), &ids(text)),
            expected,
            "{text} {fields:?}"
        );
    }
}

#[test]
fn the_power_stops_growing_and_a_penalty_stays_finite() {
    let loss = |multiplier: f32, base: f32| {
        let fields = whole_history().dry_multiplier(multiplier).dry_base(base);
        f64::from(losses(fields, &[5; 1500])[0].1)
    };
    for (base, exponent) in [(1.75f32, 158), (2.0, 128), (1.001, 1024), (f32::MAX, 1)] {
        let expected = 0.5 * f64::from(base).powi(exponent);
        assert!((loss(0.5, base) / expected - 1.0).abs() < 1e-7, "{base}");
    }
    assert_eq!(loss(f32::MAX, 2.0), f64::from(f32::MAX));
}

/// A history that ends with a context that `followers` different tokens have followed.
fn crowded(followers: u32) -> Vec<u32> {
    let triples = (0..followers).flat_map(|index| [1, 2, 3 + index % 2000]);
    triples.chain([1, 2]).collect()
}

#[test]
fn the_latest_1024_matches_count() {
    let penalised = losses(whole_history(), &crowded(1030));
    assert_eq!(penalised, Vec::from_iter((9..1033).map(|id| (id, 0.8))));
}

#[test]
fn penalties_follow_pushes_and_roll_backs_in_text_that_copies_itself() {
    const ROOM: usize = 150;
    let (row, mut random, mut penalised) = ([1.0; 6], Random(5), 0);
    for round in 0..24 {
        let breakers = (0..round % 4).map(|_| {
            let len = random.pick(&[1, 2, 3, 3, 4, 4]);
            Vec::from_iter((0..len).map(|_| random.below(4) as u32))
        });
        let fields = (dry().dry_breaker_ids(Vec::from_iter(breakers)))
            .dry_allowed_length(random.pick(&[0, 1, 2, 2, 5]))
            .dry_base(random.pick(&[1.1, 1.75, 1e5]))
            .dry_penalty_last_n(random.pick(&[9, 64, u32::MAX]))
            .repetition_penalty(random.pick(&[1.0, 1.5]))
            .penalty_last_n(3);
        for backend in Backend::unthreaded() {
            let (mut request, mut random) = (Request::new(fields.clone()), Random(round));
            let (mut sampler, pair) = backend.holding(&request, row.len(), ROOM);
            let (slot, mut distance) = (pair.slot().unwrap(), 1);
            for _ in 0..if backend.is_simulated() { 60 } else { 300 } {
                let len = request.output.len();
                if len == ROOM || random.below(20) == 0 {
                    let count = random.below(len.min(20) + 1);
                    request.output.truncate(len - count);
                    sampler.roll_back(slot, count).unwrap();
                } else {
                    let mut token = random.below(4) as u32;
                    if distance <= len && random.below(10) != 0 {
                        token = request.output[len - distance];
                    } else {
                        distance = 1 + random.below(12);
                    }
                    request.output.push(token);
                    sampler.push(slot, token).unwrap();
                }
                let edited = sampler.edited_logits(one_row(&row), pair).unwrap();
                assert_eq!(edited, oracle::edit(&request, &row).unwrap(), "{request:?}");
                penalised += usize::from(edited.iter().any(|&logit| logit < 0.5));
            }
        }
    }
    assert!(penalised > 2000, "{penalised}");
}

#[test]
fn only_breakers_of_several_tokens_need_room() {
    let singles = (0..2000).map(|id| vec![id]);
    let fields = dry().dry_breaker_ids(singles.chain([vec![2001, 2002]]));
    let count = |fields: SamplingParamsBuilder| fields.build().unwrap().rule_id_count();
    assert_eq!(
        (
            count(fields.clone()),
            count(fields.clone().dry_multiplier(0.0))
        ),
        (2, 0)
    );
    for backend in Backend::unthreaded() {
        let request = Request::new(fields.clone()).after(&[2050, 2051, 2052, 2050, 2051], &[]);
        let mut sampler = backend.build(Capacity::new(VOCAB).rule_ids(2));
        let pair = Pair::new(0, sampler.insert(&request.sequence()).unwrap());
        assert_eq!(
            sampler.edited_logits(one_row(&ZEROS), pair).unwrap()[2052],
            -0.8
        );
    }
}

#[test]
fn bad_parameters_are_refused() {
    let plain = SamplingParams::builder;
    for (fields, words) in [
        (
            plain().dry_multiplier(-1.0),
            "`dry_multiplier` must be finite",
        ),
        (
            plain().dry_base(0.5),
            "`dry_base` must be finite and 1 or more",
        ),
        (plain().dry_base(f32::NAN), "`dry_base`"),
        (plain().dry_allowed_length(257), "`dry_allowed_length`"),
        (
            plain().dry_breaker_ids([vec![]]),
            "runs of 1 to 32 tokens, not of 0",
        ),
        (plain().dry_breaker_ids([vec![1; 33]]), "not of 33"),
    ] {
        assert_refused(fields.build(), words);
    }
    let params = dry().dry_breaker_ids([[1, 9]]).build().unwrap();
    assert_refused(params.check_vocab(9), "dry_breaker_ids");
}

/// Only the simulator can count instructions.
#[cfg(feature = "cuda")]
#[test]
fn a_step_costs_what_its_matches_do_however_long_the_history() {
    use sampler_tests::generate::{RowRecipe, Shape};

    let Some(simulator) = sampler_simulator_control::Simulator::get_or_skip() else {
        return;
    };
    let row = RowRecipe::new(Shape::Natural, 1).build(VOCAB);
    // The step draws the last token of `history`.
    let cost = |history: &[u32]| {
        let (&last, before) = history.split_last().unwrap();
        let fields = whole_history().dry_base(1.001).top_k(40);
        let request = Request::new(fields.logit_bias([(last, 1e3)])).after(before, &[]);
        let (mut sampler, pair) = Backend::Cuda.holding(&request, VOCAB, 1);
        simulator.reset_counters();
        let draws = sampler.sample(one_row(&row), &[pair]).unwrap();
        assert_eq!(draws.get(0).unwrap().token(), last);
        let launches = simulator.launches();
        let costs = launches.iter().map(|launch| launch.cost.warp_instructions);
        costs.sum::<u64>()
    };
    let mut random = Random(1);
    let history = Vec::from_iter((0..100_000).map(|_| random.below(VOCAB) as u32));
    let (short, long) = (cost(&history[99_990..]), cost(&history));
    assert!(short > 0 && long < short + short / 2, "{long}, {short}");

    let coin_tosses = history.iter().map(|token| token % 2).collect();
    let long_runs = [vec![8], vec![7; 999]].concat().repeat(100);
    for hostile in [vec![7; 100_000], long_runs, coin_tosses, crowded(33_000)] {
        let cost = cost(&hostile);
        assert!(cost < short + 1024 * 400, "{cost}, {short}");
    }
}
