//! Grammars beside other requests.

use sampler_decode::{
    Budget, Error, Event, GenerationParams, Generator, GrammarLimits, RequestOutput,
};
use serde_json::json;

use crate::model::Counter;
use crate::{builder, generator, params};

fn guided(n: usize) -> GenerationParams {
    params(
        json!({"guided_decoding": {"regex": "([a-m]+ [0-9]+)+"}, "temperature": 9, "n": n, "max_tokens": 20}),
    )
}

fn finish(generator: &mut Generator<Counter>) -> Vec<RequestOutput> {
    let mut results = Vec::new();
    while !generator.is_idle() {
        results.extend(
            generator
                .step()
                .into_iter()
                .filter_map(|event| match event {
                    Event::Finished(result) => Some(result),
                    Event::Failed(_, error) => panic!("{error}"),
                    _ => None,
                }),
        );
    }
    results
}

#[test]
fn a_request_is_prepared_on_another_thread_while_steps_go_on() {
    let expected = generator(100).generate("a", &guided(2)).unwrap();
    let mut generator = generator(100);
    let plain = generator
        .submit([1], &params(json!({"max_tokens": 1e15 as u64})))
        .unwrap();
    let preparer = generator.preparer();
    let worker = std::thread::spawn(move || preparer.prepare("a", &guided(2)));
    while !worker.is_finished() {
        assert_eq!(generator.step().len(), 1);
    }
    let prepared = worker.join().unwrap().unwrap();
    assert_eq!(prepared.prompt_token_ids(), [1]);
    generator.cancel(plain);
    generator.submit_prepared(prepared).unwrap();
    assert_eq!(finish(&mut generator)[1].outputs, expected.outputs);

    let foreign = crate::generator(50)
        .preparer()
        .prepare("a", &guided(1))
        .unwrap();
    let error = generator.submit_prepared(foreign).unwrap_err();
    assert!(error.to_string().contains("another generator"));
}

#[test]
fn a_request_with_slow_masks_sits_out_steps_and_keeps_its_text() {
    let beams = params(
        json!({"guided_decoding": {"regex": "[a-m]{3,9}"}, "use_beam_search": true, "n": 3}),
    );
    let guessing = guided(2).lookahead_config(Default::default());
    for request in [
        guided(3),
        guided(3).ignore_eos(true),
        beams.clone(),
        beams.ignore_eos(true),
        guessing,
    ] {
        let expected = generator(100).generate("a", &request).unwrap();
        let slow = || {
            let builder = builder(Counter::new(100)).draft_model(Counter::new(100), 2);
            builder
                .budget(Budget::default().mask_work_per_step(1))
                .build()
                .unwrap()
        };
        assert_eq!(slow().generate("a", &request).unwrap(), expected);

        let mut generator = slow();
        generator.submit("a", &request).unwrap();
        let plain = generator
            .submit([1], &params(json!({"max_tokens": 150})))
            .unwrap();
        let results = finish(&mut generator);
        assert_eq!(
            (results[0].request_id, &results[1].outputs),
            (plain, &expected.outputs)
        );
    }
}

#[test]
fn the_budget_reaches_the_grammar_and_fails_that_request_alone() {
    let limits = GrammarLimits::default();
    for limits in [limits.compile_work(1), limits.mask_work(1)] {
        let mut generator = builder(Counter::new(100))
            .budget(Budget::default().grammar(limits))
            .build()
            .unwrap();
        let results = generator.generate_all([("a", &guided(1)), ("a", &params(json!({})))]);
        assert!(matches!(
            &results[..],
            [Err(Error::Grammar(_) | Error::Guidance(_)), Ok(_)]
        ));
    }
}

#[test]
fn the_result_lists_the_keywords_that_were_not_enforced() {
    let schema = json!({"type": "array", "uniqueItems": true});
    let pieces = ["<end>", "[", "]"].map(sampler_decode::Piece::text);
    let tokenizer = sampler_decode::Tokenizer::from_pieces(pieces);
    let mut generator = Generator::new(Counter::new(3), tokenizer).unwrap();
    let request = params(json!({"guided_decoding": {"json": schema}}));
    let listed = generator
        .preparer()
        .prepare([1], &request)
        .unwrap()
        .unenforced()
        .to_vec();
    let result = generator.generate([1], &request).unwrap();
    assert_eq!(
        (&*listed[0].keyword, &result.unenforced),
        ("uniqueItems", &listed)
    );
    assert_eq!(json!(result)["unenforced"][0]["keyword"], "uniqueItems");
    assert!(
        json!(generator.generate([1], &params(json!({}))).unwrap())
            .get("unenforced")
            .is_none()
    );
}
