//! Each limit of a budget.

use sampler_decode::{Budget, DraftRule, GenerationParams};
use serde_json::json;

use crate::heap::measure;
use crate::model::Counter;
use crate::{MIB, assert_over, builder, generator, params, prompt};

const REAL_VOCAB: usize = 49_152;

#[test]
fn what_cannot_fit_the_default_budget_is_refused_before_memory_is_taken() {
    let mut generator = generator(REAL_VOCAB);
    let wide = |mut request: GenerationParams| {
        request.update(json!({"n": 512, "temperature": 1})).unwrap();
        request
    };
    let runs: Vec<_> = prompt(200_000, REAL_VOCAB)
        .chunks(2)
        .map(<[u32]>::to_vec)
        .collect();
    for (request, len, limit) in [
        (
            wide(params(json!({"return_generation_logits": true}))),
            1,
            "result_bytes",
        ),
        (
            params(json!({"return_context_logits": true})),
            30_000,
            "result_bytes",
        ),
        (
            params(json!({"prompt_logprobs": 1024})),
            100_000,
            "result_bytes",
        ),
        (
            wide(params(json!({"exclude_input_from_output": false}))),
            600_000,
            "result_bytes",
        ),
        (wide(params(json!({}))), 200_000, "state_bytes"),
        (
            wide(params(json!({"repetition_penalty": 1.1}))),
            30_000,
            "state_bytes",
        ),
        (
            wide(params(json!({})).bad_token_sequences(runs)),
            1,
            "state_bytes",
        ),
        (
            params(json!({"bad": vec!["x".repeat(4096); 1024]})),
            1,
            "bad_bytes",
        ),
    ] {
        let (result, usage) = measure(|| generator.submit(prompt(len, REAL_VOCAB), &request));
        assert_over(result, limit);
        assert!(usage.peak < 32 * MIB && generator.is_idle(), "{usage:?}");
    }
}

#[test]
fn a_request_is_charged_for_what_it_uses_and_fails_alone() {
    for (hungry, budget, limit) in [
        (
            json!({"return_generation_logits": true}),
            Budget::default().result_bytes(MIB),
            "result_bytes",
        ),
        (
            json!({"logprobs": 256}),
            Budget::default().result_bytes(MIB),
            "result_bytes",
        ),
        (
            json!({"additional_model_outputs": "hidden"}),
            Budget::default().result_bytes(MIB),
            "result_bytes",
        ),
        (
            json!({"use_beam_search": true, "best_of": 2, "return_generation_logits": true}),
            Budget::default().result_bytes(MIB),
            "result_bytes",
        ),
        (
            json!({"n": 4, "temperature": 1}),
            Budget::default().state_bytes(20_000),
            "state_bytes",
        ),
        (
            json!({"lookahead_config": {}}),
            Budget::default().state_bytes(20_000),
            "state_bytes",
        ),
    ] {
        let endless = params(hungry).max_tokens(usize::MAX);
        let (brief, plain) = (
            endless.clone().stop_token_ids([20]),
            params(json!({"max_tokens": 900})),
        );
        let mut generator = builder(Counter::new(1000)).budget(budget).build().unwrap();
        let requests = [([1], &endless), ([1], &brief), ([1], &plain)];
        let (mut results, usage) = measure(|| generator.generate_all(requests));
        assert_over(results.remove(0), limit);
        assert!(results[0].is_ok() && usage.peak < 2 * MIB, "{usage:?}");
        assert_eq!(results[1].as_ref().unwrap().outputs[0].token_ids.len(), 900);
    }
}

#[test]
fn a_preparer_can_give_a_request_another_budget() {
    let tight = Budget::default().rows(2).bad_bytes(3);
    let mut generator = builder(Counter::new(100)).budget(tight).build().unwrap();
    for (request, limit) in [
        (json!({"n": 3, "temperature": 1}), "rows"),
        (json!({"bad": ["ab", "cd"]}), "bad_bytes"),
    ] {
        let request = params(request);
        assert_over(generator.submit([1], &request), limit);
        let prepared = generator
            .preparer()
            .budget(Budget::UNLIMITED)
            .prepare([1], &request);
        generator.submit_prepared(prepared.unwrap()).unwrap();
    }
}

#[test]
fn logits_are_held_once() {
    let request = params(json!({
        "return_generation_logits": true, "return_context_logits": true, "max_tokens": 1000,
    }));
    let mut generator = builder(Counter::new(1000))
        .prompt_chunk(16)
        .build()
        .unwrap();
    let (result, usage) = measure(|| generator.generate(prompt(1000, 1000), &request).unwrap());
    assert_eq!(
        result.outputs[0].generation_logits.as_ref().unwrap().shape,
        [1000, 1000]
    );
    assert!(usage.peak < 8_800_000, "{usage:?} for results of 8,000,000");
}

#[test]
fn repeats_in_a_list_cost_a_sequence_nothing() {
    let wide = params(json!({"n": 512, "temperature": 1, "max_tokens": 2, "min_tokens": 1}));
    for request in [
        wide.clone().bad_token_ids(vec![7; 1_000_000]),
        wide.clone().stop_token_ids(vec![7; 1_000_000]),
        wide.clone().bad_token_sequences(vec![vec![7, 8]; 100_000]),
        wide.clone()
            .additional_model_outputs(vec!["hidden"; 100_000]),
    ] {
        let (result, usage) = measure(|| generator(100).generate([1], &request));
        assert!(result.is_ok() && usage.peak < 32 * MIB, "{usage:?}");
    }
}

#[test]
fn guesses_and_prompts_keep_to_the_rows_of_the_budget_and_of_the_batch() {
    let lookahead = params(
        json!({"temperature": 1, "max_tokens": 70, "lookahead_config": {
            "max_window_size": 32, "max_ngram_size": 32, "max_verification_set_size": 32,
        }}),
    );
    let scored = params(json!({"prompt_logprobs": 0, "max_tokens": 1}));
    let serve = |budget, request: &GenerationParams, copies| {
        let builder = builder(Counter::new(30)).budget(budget).prompt_chunk(1000);
        let mut generator = builder.build().unwrap();
        let results = generator.generate_all(vec![(prompt(1000, 30), request); copies]);
        (
            results[0].clone().unwrap(),
            generator.model().tally().most_rows,
        )
    };
    for request in [lookahead.clone(), lookahead.n(3), scored] {
        let (expected, rows) = serve(Budget::UNLIMITED, &request, 1);
        assert!(rows >= 1000);
        let budget = Budget::default().rows(40);
        let (result, rows) = serve(budget, &request, 1);
        assert_eq!(
            (result, (38..=40).contains(&rows)),
            (expected.clone(), true),
            "{rows}"
        );
        let (result, rows) = serve(budget, &request, 20);
        assert_eq!(
            (result, rows <= 4 * 40 + 20 * request.n),
            (expected, true),
            "{rows}"
        );
    }
}

#[test]
fn the_sequences_of_a_request_share_the_ngrams_of_its_prompt() {
    let request = |n| {
        params(
            json!({"n": n, "temperature": 1, "max_tokens": 3, "lookahead_config": {
                "max_window_size": 32, "max_ngram_size": 32, "max_verification_set_size": 32,
            }}),
        )
    };
    let peak = |n| {
        measure(|| {
            generator(1000)
                .generate(prompt(10_000, 1000), &request(n))
                .unwrap()
        })
        .1
        .peak
    };
    // A slot's history is 40 kB, a row 4 kB, and the n-grams take over 1 MB.
    assert!(peak(64) - peak(2) < 62 * 100_000);
}

#[test]
fn a_draft_model_reads_a_prompt_once_and_in_chunks() {
    let draft = Counter::new(100);
    let tally = draft.tally.clone();
    let mut generator = builder(Counter::new(100))
        .draft_model(draft, 4)
        .build()
        .unwrap();
    let request = params(json!({"n": 64, "temperature": 1, "max_tokens": 6}));
    generator.generate(prompt(30_000, 100), &request).unwrap();
    let tally = *tally.lock().unwrap();
    assert_eq!((tally.most_tokens, tally.tokens), (512, 30_000 + 64 * 4));
}

#[test]
fn drafts_are_shortened_to_fit_unless_that_would_change_the_text() {
    let request = params(json!({"n": 4, "temperature": 1}));
    let drafting = |rule| {
        let builder = builder(Counter::new(100)).draft_model(Counter::new(100), 8);
        builder
            .draft_rule(rule)
            .budget(Budget::default().rows(13))
            .build()
            .unwrap()
    };
    let mut matching = drafting(DraftRule::Match);
    let expected = generator(100).generate([1], &request).unwrap();
    assert_eq!(matching.generate([1], &request).unwrap(), expected);
    assert_eq!(matching.model().tally().most_rows, 12);
    assert_over(drafting(DraftRule::Rejection).submit([1], &request), "rows");
}

#[test]
fn an_error_quotes_little_of_a_request() {
    let request = GenerationParams::default().additional_model_outputs(["é".repeat(MIB)]);
    let error = generator(100).submit([1], &request).unwrap_err();
    assert!(error.to_string().len() < 1100);
}

#[test]
fn a_text_of_too_many_words_never_reaches_the_tokenizer() {
    let counting = crate::model::tokenizer(100).with_encoder(|text, _| {
        assert!(text.starts_with("fine"));
        Ok(vec![1])
    });
    let mut generator = sampler_decode::Generator::new(Counter::new(100), counting).unwrap();
    let mut submit =
        |unit: &str| generator.submit(unit.repeat(900_000 / unit.len()), &params(json!({})));
    for unit in ["7", "1.", "a b ", "aB", "a\n", "  a", "\u{301}"] {
        assert_over(submit(unit), "prompt_words");
    }
    for unit in [
        "fine words, as people write them. ",
        "fine(counter);\n            ",
        "fine漢字",
    ] {
        submit(unit).unwrap();
    }
}
