//! Grammars beside other requests.

use sampler_decode::{
    Budget, Error, Event, GenerationParams, Generator, GrammarLimits, GuidedDecoding, Prompt,
    RequestOutput,
};
use serde_json::json;

use crate::heap::measure;
use crate::model::{Counter, tokenizer};
use crate::{MIB, builder, generator, params};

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
fn the_masks_of_several_requests_are_made_on_the_pool() {
    // Each token leads to new states, so making masks is most of what a step allocates.
    let regex = GuidedDecoding::Regex("(.*[a-m].{200}x)*".into());
    let request = guided(1)
        .guided_decoding(regex)
        .max_tokens(100)
        .min_tokens(100);
    let taken_on_this_thread = |requests| {
        let mut generator = generator(100);
        for _ in 0..requests {
            generator.submit("a", &request).unwrap();
        }
        measure(|| finish(&mut generator)).1.taken
    };
    let (alone, together) = (taken_on_this_thread(1), taken_on_this_thread(2));
    assert!(together < alone, "{alone} bytes became {together}");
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
fn an_error_tells_the_two_limits_on_state_apart() {
    let failure = |budget| {
        let mut generator = builder(Counter::new(100)).budget(budget).build().unwrap();
        generator.generate("a", &guided(1)).unwrap_err().to_string()
    };
    let of_grammar = failure(Budget::default().grammar(GrammarLimits::default().state_bytes(1)));
    assert!(of_grammar.contains("`grammar.state_bytes`"), "{of_grammar}");
    let of_sequences = failure(Budget::default().state_bytes(1));
    assert!(of_sequences.contains("`state_bytes`"), "{of_sequences}");
}

#[test]
fn a_long_text_prompt_takes_from_the_work_of_compiling_but_leaves_some() {
    let tokenizer = tokenizer(100).with_encoder(|_, _| Ok(vec![1]));
    let preparer = Generator::new(Counter::new(100), tokenizer)
        .unwrap()
        .preparer();
    let prepare = |prompt: Prompt, request| preparer.prepare(prompt, request);
    // Its classes are priced at about 450 million, and compile quickly.
    let dear = guided(1).guided_decoding(GuidedDecoding::Regex(r"\p{sc=Greek}".repeat(150)));
    let ordinary = guided(1);
    prepare("some words ".repeat(35_000).into(), &dear).unwrap();
    prepare(vec![1; 500_000].into(), &dear).unwrap();
    for long in ["7".repeat(299_000), "a".repeat(MIB), "a".repeat(4 * MIB)] {
        let error = prepare((&long).into(), &dear).unwrap_err().to_string();
        let words = "`grammar.compile_work` of 600000000, of which the prompt takes";
        assert!(error.contains(words), "{error}");
        prepare((&long).into(), &ordinary).unwrap();
        let unlimited = preparer.clone().budget(Budget::UNLIMITED);
        unlimited.prepare(long, &dear).unwrap();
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
