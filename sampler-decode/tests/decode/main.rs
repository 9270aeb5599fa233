//! Tests of the public interface, in one binary so that it links once.

mod batching;
mod beams;
mod configs;
#[cfg(feature = "cuda")]
mod device;
mod dialects;
mod endings;
mod forced;
#[cfg(feature = "guided")]
mod gbnf;
#[cfg(feature = "guided")]
mod grammars;
#[cfg(feature = "guided")]
mod guided;
mod guides;
#[cfg(feature = "tokenizers")]
mod hugging_face;
mod outputs;
mod params;
mod processors;
mod reasoning;
mod refusals;
#[cfg(feature = "guided")]
mod schemas;
mod speculation;
mod spellings;
mod step_fields;
mod stops;
mod toy;
#[cfg(feature = "guided")]
mod trigger_limits;
#[cfg(feature = "guided")]
mod triggers;

use std::ops::ControlFlow;

use proptest::test_runner::{Config, RngSeed};
use sampler_decode::{
    CompletionOutput, DraftRule, GenerationParams, Generator, Prompt, RequestOutput, Tokenizer,
};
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

/// The outputs of a request when it is sampled and when it is searched. Lookahead and a draft model
/// must give the sampled ones again, so the request has to be one that always goes by `Match`.
#[track_caller]
fn decoded_every_way(
    model: Toy,
    draft: Toy,
    tokenizer: &Tokenizer,
    prompt: &str,
    request: &GenerationParams,
) -> Vec<CompletionOutput> {
    let builder = || Generator::builder(model.clone(), tokenizer.clone());
    let mut plain = builder().build().unwrap();
    let sampled = request.clone().n(6).temperature(1.5);
    let mut outputs = run(&mut plain, prompt, &sampled).outputs;
    let guessing = sampled.clone().lookahead_config(Default::default());
    assert_eq!(run(&mut plain, prompt, &guessing).outputs, outputs);
    for rule in [DraftRule::Match, DraftRule::Rejection] {
        let drafting = builder().draft_model(draft.clone(), 3).draft_rule(rule);
        let mut drafting = drafting.build().unwrap();
        assert_eq!(run(&mut drafting, prompt, &sampled).outputs, outputs);
    }
    let searched = request.clone().n(3).use_beam_search(true);
    outputs.extend(run(&mut plain, prompt, &searched).outputs);
    outputs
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
