//! Tokens come at the oracle's rates. Each test also shows that it would notice if they did not.

use std::convert::identity;

use sampler_host::{Pair, SamplingParamsBuilder};
use sampler_tests::generate::{RowRecipe, Shape};
use sampler_tests::oracle::Expected;
use sampler_tests::statistics::{ALARM, binomial, chi_square, multinomial, tail_mass};
use sampler_tests::{Backend, Request, depth, fixtures, one_row};

use crate::{agreed, sampling};

/// Which part of the noise's address changes from one draw to the next.
#[derive(Clone, Copy, Debug)]
enum Axis {
    Step,
    Index,
    Seed,
}

fn draw_on(backend: Backend, request: &Request, row: &[f32], axis: Axis, count: usize) -> Vec<u32> {
    let mut sampler = backend.build(request.capacity(row.len(), 1));
    let sequence = request.sequence();
    let draw = |number: u32| {
        let sequence = match axis {
            Axis::Step => sequence.clone().with_step(number),
            Axis::Index => sequence.clone().with_index(number),
            Axis::Seed => Request {
                fields: request.fields.clone().seed(number.into()),
                ..request.clone()
            }
            .sequence(),
        };
        let slot = sampler.insert(&sequence).unwrap();
        let token = sampler
            .sample(one_row(row), &[Pair::new(0, slot)])
            .unwrap()
            .get(0)
            .unwrap()
            .token();
        sampler.remove(slot).unwrap();
        token
    };
    (0..count as u32).map(draw).collect()
}

/// Draws from the same history. One back end does the bulk, and all must begin alike.
fn draws(request: &Request, row: &[f32], axis: Axis, count: usize) -> Vec<u32> {
    agreed(Backend::all(), |backend| {
        draw_on(backend, request, row, axis, 2)
    });
    draw_on(
        Backend::fastest(),
        request,
        row,
        axis,
        count * depth() as usize,
    )
}

fn probabilities(request: &Request, row: &[f32]) -> Vec<f64> {
    Expected::new(request, row)
        .unwrap()
        .processed
        .probabilities()
}

#[track_caller]
fn assert_fits(score: f64) {
    assert!(score < ALARM, "{score} standard deviations off");
}

#[track_caller]
fn assert_caught(score: f64) {
    assert!(score > ALARM, "a planted bias scored only {score}");
}

#[test]
fn a_million_draws_fit_and_a_temperature_two_percent_off_does_not() {
    let (row, request) = (
        RowRecipe::new(Shape::Falling, 0).build(200),
        Request::new(sampling(1).temperature(2.0)),
    );
    let expected = probabilities(&request, &row);
    assert_fits(chi_square(
        &multinomial(&expected, 1_000_000, identity),
        &expected,
    ));
    assert_fits(chi_square(
        &draws(&request, &row, Axis::Step, 1_000_000),
        &expected,
    ));
    let warmer = Request::new(sampling(1).temperature(2.04));
    assert_caught(chi_square(
        &draws(&warmer, &row, Axis::Step, 400_000),
        &expected,
    ));
}

#[test]
fn each_filter_and_edit_draws_at_the_oracles_rates() {
    let cases: [(Shape, Axis, SamplingParamsBuilder); 7] = [
        (Shape::Flat, Axis::Index, sampling(1)),
        (Shape::Tied, Axis::Seed, sampling(2).top_k(100)),
        (
            Shape::Natural,
            Axis::Step,
            sampling(3).temperature(1.5).top_k(20).top_p(0.95),
        ),
        (Shape::Broad, Axis::Step, sampling(4).top_p(0.3)),
        (Shape::Rising, Axis::Index, sampling(5).min_p(0.1)),
        (Shape::Adjacent, Axis::Seed, sampling(6).temperature(4e-6)),
        (
            Shape::Natural,
            Axis::Step,
            sampling(7)
                .top_p(0.9)
                .repetition_penalty(1.3)
                .frequency_penalty(0.4)
                .bad_token_ids([1]),
        ),
    ];
    for (number, (shape, axis, fields)) in (0..).zip(cases) {
        let row = RowRecipe::new(shape, number).build(321);
        let request = Request::new(fields).after(&[0, 64, 64], &[31]);
        let expected = probabilities(&request, &row);
        let mut tokens = draws(&request, &row, axis, 40_000);
        let score = chi_square(&tokens, &expected);
        assert!(
            score < ALARM,
            "case {number} is {score} standard deviations off"
        );

        // One draw in fifty goes to the last token that is kept.
        let last = *Backend::fastest().kept(&request, &row).last().unwrap();
        tokens
            .iter_mut()
            .step_by(50)
            .for_each(|token| *token = last);
        assert_caught(chi_square(&tokens, &expected));
    }
}

#[test]
fn neighbouring_steps_indices_and_seeds_are_independent() {
    let row = RowRecipe::new(Shape::Broad, 1).build(12);
    let request = Request::new(sampling(1));
    let single = probabilities(&request, &row);
    let joint: Vec<f64> = single
        .iter()
        .flat_map(|first| single.iter().map(move |second| first * second))
        .collect();
    for axis in [Axis::Step, Axis::Index, Axis::Seed] {
        let tokens = draws(&request, &row, axis, 60_000);
        let mut pairs: Vec<u32> = tokens
            .chunks(2)
            .map(|pair| pair[0] * 12 + pair[1])
            .collect();
        assert_fits(chi_square(&pairs, &joint));

        // One pair in twenty shares its noise, so that its second token is its first.
        pairs
            .iter_mut()
            .step_by(20)
            .for_each(|pair| *pair = *pair / 12 * 13);
        assert_caught(chi_square(&pairs, &joint));
    }
}

fn in_f32(sum: f64) -> f64 {
    f64::from(sum as f32)
}

/// Each tail token is rarer than 2^-24, so an f32 CDF and 24-bit uniforms both starve it.
#[test]
fn a_tail_of_tokens_below_f32_resolution_gets_its_mass() {
    let mut row = vec![-18.0; 131_072];
    row[0] = 0.0;
    let request = Request::new(sampling(1));
    let expected = probabilities(&request, &row);
    assert_eq!(((1.0 - expected[0]) * 1e6).round(), 1992.0);
    let tokens = draws(&request, &row, Axis::Step, 100_000);
    assert_fits(tail_mass(&tokens, &expected, 1e-7));
    assert_fits(tail_mass(
        &multinomial(&expected, tokens.len(), identity),
        &expected,
        1e-7,
    ));
    assert_caught(tail_mass(
        &multinomial(&expected, tokens.len(), in_f32),
        &expected,
        1e-7,
    ));

    let tail: Vec<_> = tokens.iter().filter(|&&token| token != 0).collect();
    assert_fits(binomial(
        tail.iter().filter(|&&&token| token < 65_536).count(),
        tail.len(),
        0.5,
    ));
}

#[test]
fn a_real_row_fits_in_its_head_and_its_tail() {
    let row = &fixtures::logits("logits/gpt2.npy")[12];
    let request = Request::new(sampling(1));
    let expected = probabilities(&request, row);
    let tokens = draws(&request, row, Axis::Step, 50_000);
    assert_fits(chi_square(&tokens, &expected));
    for below in [1e-4, 1e-5, 1e-6, 2e-7] {
        assert_fits(tail_mass(&tokens, &expected, below));
    }

    let truncated = probabilities(&Request::new(sampling(1).top_k(20_000)), row);
    assert_caught(tail_mass(
        &multinomial(&truncated, tokens.len(), identity),
        &expected,
        1e-6,
    ));
}

#[test]
fn xtc_acts_at_its_rate_whatever_is_drawn_and_a_coin_one_percent_off_does_not() {
    const DRAWS: usize = 300_000;
    let row = [0.5f32, 0.25, 0.15, 0.07, 0.03].map(f32::ln);
    let xtc = |probability| Request::new(sampling(21).xtc_probability(probability));
    let (acting, resting) = (
        probabilities(&xtc(1.0), &row),
        probabilities(&xtc(0.0), &row),
    );
    let mixed = acting
        .iter()
        .zip(resting)
        .map(|(acting, resting)| 0.3 * acting + 0.7 * resting);
    let mixed: Vec<f64> = mixed.collect();
    for axis in [Axis::Step, Axis::Index] {
        assert_fits(chi_square(&draws(&xtc(0.3), &row, axis, DRAWS), &mixed));
    }
    assert_caught(chi_square(
        &draws(&xtc(0.31), &row, Axis::Step, DRAWS),
        &mixed,
    ));
}
