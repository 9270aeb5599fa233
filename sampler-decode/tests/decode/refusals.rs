//! Requests that a model cannot serve, and models and samplers that fail.

use sampler_decode::sampler_host::{self, CpuSampler};
use sampler_decode::{DraftRule, Error, Generator, GeneratorBuilder};
use serde_json::json;

use crate::toy::{Toy, VOCAB, tokenizer};
use crate::{assert_refused, generator, params, run};

#[test]
fn what_the_model_cannot_do_is_refused_by_name() {
    let (mut simple, mut encoder) = (Toy::chaotic(), Toy::chaotic());
    (simple.info.scores_guesses, encoder.info.has_encoder) = (false, true);
    for (model, name, value) in [
        (&simple, "end_id", json!(VOCAB)),
        (&simple, "pad_id", json!(VOCAB)),
        (&simple, "stop_token_ids", json!([VOCAB])),
        (&simple, "bad_token_ids", json!([VOCAB])),
        (&simple, "logit_bias", json!({"999": 1})),
        (&simple, "embedding_bias", json!([1, 2])),
        (&simple, "min_tokens", json!(33)),
        (&simple, "lookahead_config", json!({})),
        (&simple, "apply_batched_logits_processor", json!(true)),
        (&simple, "return_encoder_output", json!(true)),
        (&simple, "additional_model_outputs", json!(["attentions"])),
        (&encoder, "prompt_logprobs", json!(0)),
        (&encoder, "return_context_logits", json!(true)),
        #[cfg(not(feature = "guided"))]
        (&encoder, "guided_decoding", json!({"regex": "a"})),
    ] {
        let mut generator = generator(model.clone());
        match generator.submit("a", &params(json!({name: value}))) {
            Err(Error::Param { field, .. }) => assert_eq!(field, name),
            other => panic!("{name} gave {other:?}"),
        }
        assert!(generator.is_idle() && generator.model().caches.is_empty());
    }
}

#[test]
fn a_prompt_must_fit_the_model() {
    let (mut generator, request) = (generator(Toy::chaotic()), params(json!({})));
    assert_refused(generator.submit("", &request), "the prompt is empty");
    assert_refused(
        generator.submit([99], &request),
        "id 99, outside the vocabulary of 42",
    );
    assert_refused(
        generator.submit([2; 1000], &request),
        "has 1000 tokens, but the model's context of 1000",
    );
    assert_eq!(
        run(&mut generator, [2; 999], &request).outputs[0]
            .token_ids
            .len(),
        1
    );
    run(
        &mut generator,
        [2; 5000],
        &request.truncate_prompt_tokens(9),
    );
}

#[test]
fn a_generator_that_cannot_work_is_not_built() {
    type Options = fn(GeneratorBuilder<Toy>) -> GeneratorBuilder<Toy>;
    let cases: [(Options, &str); 6] = [
        (|b| b.max_sequences(0), "`max_sequences`"),
        (|b| b.prompt_chunk(0), "`prompt_chunk`"),
        (|b| b.draft_rule(DraftRule::Rejection), "`draft_rule`"),
        (|b| b.draft_model(Toy::chaotic(), 0), "from 1 to 64 tokens"),
        (|b| b.draft_model(Toy::chaotic(), 65), "from 1 to 64 tokens"),
        (
            |b| b.draft_model(Toy::scripted(5, &[]), 4),
            "a vocabulary of 5",
        ),
    ];
    for (options, words) in cases {
        assert_refused(
            options(Generator::builder(Toy::chaotic(), tokenizer())).build(),
            words,
        );
    }
    let mut model = Toy::chaotic();
    model.info.end_ids.push(99);
    assert_refused(Generator::new(model, tokenizer()), "end id 99");
}

#[test]
fn the_wrong_number_of_rows_is_the_models_error() {
    let mut generator = generator(Toy::new(VOCAB, |_| vec![0.0; 2 * VOCAB]));
    assert_refused(
        generator.generate("a", &params(json!({}))),
        "gave 2 rows of 42 logits instead of 1",
    );
}

#[test]
fn a_model_may_fail_at_any_call_and_nothing_leaks() {
    let requests = [
        json!({"n": 2, "temperature": 1, "additional_model_outputs": "summary"}),
        json!({"n": 3, "use_beam_search": true}),
    ];
    let requests = requests.map(|json| params(json).max_tokens(6));
    for fails_in_draft in [false, true] {
        let is_served = |calls: usize| {
            let mut models = [Toy::repetitive(0), Toy::chaotic()];
            models[usize::from(fails_in_draft)].calls_left = calls;
            let [model, draft] = &mut models;
            let builder = Generator::builder(model, tokenizer()).draft_model(draft, 2);
            let results = builder
                .build()
                .unwrap()
                .generate_all(requests.iter().map(|r| ("a", r)));
            assert!(models.iter().all(|model| model.caches.is_empty()));
            let errors: Vec<_> = results.into_iter().filter_map(Result::err).collect();
            assert!(
                errors
                    .iter()
                    .all(|error| error.to_string() == "the model failed: out of calls")
            );
            errors.is_empty()
        };
        assert!((0..200).position(is_served).unwrap() > 5);
    }
}

#[test]
fn a_sampler_that_cannot_grow_fails_only_the_request_that_needed_it() {
    let builder =
        Generator::builder(Toy::chaotic(), tokenizer()).backend(|capacity| match capacity.slots {
            ..=2 => Ok(Box::new(CpuSampler::new(capacity)?)),
            _ => Err(sampler_host::Error::OutOfMemory(1)),
        });
    let (narrow, wide) = (params(json!({})), params(json!({"n": 4, "temperature": 1})));
    let mut results =
        builder
            .build()
            .unwrap()
            .generate_all([("a", &narrow), ("a", &wide), ("a", &narrow)]);
    assert_refused(results.remove(1), "cannot allocate");
    let expected = run(&mut generator(Toy::chaotic()), "a", &narrow).outputs;
    assert!(
        results
            .into_iter()
            .all(|result| result.unwrap().outputs == expected)
    );
}

#[test]
fn a_wrapped_error_is_the_source() {
    use std::error::Error as _;
    let failing = sampler_decode::LogitsProcessor::new(|_, _| Err(std::fmt::Error.into()));
    let request = params(json!({})).logits_processor([failing]);
    let error = generator(Toy::chaotic())
        .generate("a", &request)
        .unwrap_err();
    assert!(error.source().unwrap().is::<std::fmt::Error>());
    let error = Error::from(sampler_host::Error::OutOfMemory(1));
    assert!(error.source().unwrap().is::<sampler_host::Error>());
}
