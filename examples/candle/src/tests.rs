//! Holds our `LogitsProcessor` against candle's own.

use candle_core::{Device, Tensor};
use candle_transformers::generation as theirs;
use sampler_candle::generation as ours;

use crate::{Model, PROMPT, after, before};

const DRAWS: usize = 20_000;
const PROBABILITIES: [f32; 6] = [0.05, 0.3, 0.1, 0.25, 0.12, 0.18];

fn counts(mut draw: impl FnMut(&Tensor) -> candle_core::Result<u32>) -> [f64; 6] {
    let logits = Tensor::new(&PROBABILITIES.map(f32::ln), &Device::Cpu).unwrap();
    let mut counts = [0.0; 6];
    for _ in 0..DRAWS {
        counts[draw(&logits).unwrap() as usize] += 1.0;
    }
    counts
}

/// Whether the same tokens were drawn, at rates that a chi-squared test cannot tell apart at 1e-4.
fn agree(left: [f64; 6], right: [f64; 6]) -> bool {
    let drawn = || left.into_iter().zip(right).filter(|(a, b)| a + b > 0.0);
    drawn().all(|(a, b)| a * b > 0.0)
        && drawn().map(|(a, b)| (a - b).powi(2) / (a + b)).sum::<f64>() < 25.7
}

macro_rules! assert_agrees {
    ($($setting:tt)*) => {{
        let mut theirs = theirs::LogitsProcessor::from_sampling(1, theirs::Sampling::$($setting)*);
        let mut ours = ours::LogitsProcessor::from_sampling(1, ours::Sampling::$($setting)*);
        let (theirs, ours) = (counts(|row| theirs.sample(row)), counts(|row| ours.sample(row)));
        assert!(agree(theirs, ours), "{}: {theirs:?}, {ours:?}", stringify!($($setting)*));
    }};
}

#[test]
fn each_setting_means_what_it_does_in_candle() {
    let temperature = 0.8;
    assert_agrees!(ArgMax);
    assert_agrees!(All { temperature });
    assert_agrees!(GumbelSoftmax { temperature: 0.0 });
    for k in [1, 3, 6, usize::MAX] {
        assert_agrees!(TopK { k, temperature });
    }
    for p in [-1.0, 0.0, 0.2, 0.7, 1.0, 2.0] {
        assert_agrees!(TopP { p, temperature });
    }
}

/// With k of 3 and p of 0.7, a part of what top-k kept would leave two tokens, and candle leaves three.
#[test]
fn top_p_after_top_k_is_a_part_of_the_whole_row() {
    for (k, p) in [(3, 0.7), (4, 0.5), (2, 0.9), (3, 0.0)] {
        assert_agrees!(TopKThenTopP {
            k,
            p,
            temperature: 0.8
        });
    }
}

#[test]
fn a_closure_sees_and_changes_the_same_probabilities() {
    let edit = |row: &mut [f32]| (row[0], row[1]) = (row[0] + 0.5, 0.0);
    let mut theirs = theirs::LogitsProcessor::new(1, Some(0.8), None);
    let mut ours = ours::LogitsProcessor::new(1, Some(0.8), None);
    assert!(agree(
        counts(|row| theirs.sample_f(row, edit)),
        counts(|row| ours.sample_f(row, edit))
    ));
}

#[test]
fn the_comparison_sees_a_wrong_temperature() {
    let mut theirs = theirs::LogitsProcessor::new(1, Some(0.8), None);
    let mut ours = ours::LogitsProcessor::new(1, Some(0.95), None);
    assert!(!agree(
        counts(|row| theirs.sample(row)),
        counts(|row| ours.sample(row))
    ));
}

#[test]
#[ignore = "needs SmolLM2 in the cache, where the tests of `sampler generate` put it"]
fn the_llama_loop_works_with_either_import() {
    let model = Model::load(None).unwrap();
    let prompt = model.encode(PROMPT).unwrap();
    let ours = |seed, temperature| {
        after::generate(&model, &prompt, 12, seed, temperature, Some(0.9))
            .unwrap()
            .tokens
    };
    let greedy = before::generate(&model, &prompt, 12, 0, None, Some(0.9)).unwrap();
    assert_eq!(ours(0, None), greedy.tokens);
    let sampled = ours(1, Some(0.8));
    assert_eq!(ours(1, Some(0.8)), sampled);
    assert_ne!(ours(2, Some(0.8)), sampled);
}
