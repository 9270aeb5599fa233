//! Tests of the public interface, in one binary so that it links once.

mod batching;
mod beams;
mod configs;
#[cfg(feature = "cuda")]
mod device;
mod dialects;
mod endings;
#[cfg(feature = "guided")]
mod gbnf;
#[cfg(feature = "guided")]
mod grammars;
#[cfg(feature = "guided")]
mod guided;
#[cfg(feature = "tokenizers")]
mod hugging_face;
mod outputs;
mod params;
mod processors;
mod refusals;
#[cfg(feature = "guided")]
mod schemas;
mod speculation;
mod spellings;
mod stops;
mod toy;

use std::ops::ControlFlow;

use proptest::test_runner::{Config, RngSeed};
use sampler_decode::{CompletionOutput, GenerationParams, Generator, Prompt, RequestOutput};
use serde_json::Value;

use toy::Toy;

fn params(json: Value) -> GenerationParams {
    GenerationParams::from_value(json).unwrap()
}

fn generator(model: Toy) -> Generator<Toy> {
    Generator::new(model, toy::tokenizer()).unwrap()
}

/// Runs a request, and checks what holds for every one: the deltas add up to the outputs, and the
/// model is left with no cache.
#[track_caller]
fn run(
    generator: &mut Generator<Toy>,
    prompt: impl Into<Prompt>,
    params: &GenerationParams,
) -> RequestOutput {
    let mut deltas = Vec::new();
    let result = generator.stream(prompt, params, |delta| {
        deltas.push(delta.clone());
        ControlFlow::Continue(())
    });
    let result = result.unwrap();
    for (index, output) in result.outputs.iter().enumerate() {
        let own = || deltas.iter().filter(move |delta| delta.index == index);
        assert_eq!(own().map(|d| &*d.text).collect::<String>(), output.text);
        let ids: Vec<_> = own().flat_map(|delta| delta.token_ids.clone()).collect();
        if params.exclude_input_from_output {
            assert_eq!(ids, output.token_ids);
        }
        let logprobs = own().flat_map(|delta| delta.logprobs.iter().flatten());
        assert!(logprobs.eq(output.logprobs.iter().flatten()));
        let mut reasons = own().rev().map(|delta| delta.finish_reason);
        assert_eq!(reasons.next(), Some(Some(output.finish_reason)));
        assert!(reasons.all(|reason| reason.is_none()));
    }
    assert!(generator.is_idle() && generator.model().caches.is_empty());
    result
}

/// The outputs of one request with the prompt "a".
#[track_caller]
fn outputs(model: Toy, json: Value) -> Vec<CompletionOutput> {
    run(&mut generator(model), "a", &params(json)).outputs
}

#[track_caller]
fn assert_near(found: impl Into<f64>, expected: f64) {
    let found = found.into();
    assert!((found - expected).abs() < 1e-4, "{found} is not {expected}");
}

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    }
}

#[track_caller]
fn assert_refused<T>(result: sampler_decode::Result<T>, words: &str) {
    match result {
        Ok(_) => panic!("accepted, but expected an error with {words:?}"),
        Err(error) => assert!(
            error.to_string().contains(words),
            "{words:?} not in: {error}"
        ),
    }
}
