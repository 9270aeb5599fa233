//! Lookahead and draft models.

use sampler_decode::{DraftRule, Generator, LookaheadConfig, PerfMetrics, RequestOutput};
use serde_json::json;

use crate::toy::{Toy, VOCAB, ids, tokenizer};
use crate::{generator, params, run};

fn drafting(model: Toy, draft: Toy, tokens: usize, rule: DraftRule) -> Generator<Toy> {
    let builder = Generator::builder(model, tokenizer()).draft_model(draft, tokens);
    builder.draft_rule(rule).build().unwrap()
}

fn take_metrics(result: &mut RequestOutput) -> PerfMetrics {
    let all = result
        .outputs
        .iter_mut()
        .map(|o| o.request_perf_metrics.take());
    all.collect::<Vec<_>>().remove(0).unwrap()
}

#[test]
fn guessing_gives_the_same_outputs_in_fewer_calls() {
    for strategy in [
        json!({}),
        json!({"temperature": 0.3, "seed": 5, "n": 3}),
        json!({"temperature": 0.3, "top_p": 0.9, "top_p_decay": 0.9, "frequency_penalty": 0.01}),
    ] {
        let mut request = params(json!({
            "max_tokens": 100, "ignore_eos": true, "logprobs": 2, "return_perf_metrics": true,
            "return_generation_logits": true, "additional_model_outputs": "summary",
        }));
        request.update(strategy).unwrap();
        let mut plain = run(&mut generator(Toy::repetitive(0)), "cde", &request);
        assert_eq!(take_metrics(&mut plain).model_calls, 100);

        let lookahead = request
            .clone()
            .lookahead_config(LookaheadConfig::new(5, 4, 3));
        let drafter = drafting(Toy::repetitive(0), Toy::repetitive(1), 4, DraftRule::Match);
        for (mut generator, request) in [
            (generator(Toy::repetitive(0)), lookahead),
            (drafter, request),
        ] {
            let mut result = run(&mut generator, "cde", &request);
            let metrics = take_metrics(&mut result);
            assert_eq!(result, plain);
            assert_eq!(metrics.model_calls, generator.model().batches.len());
            assert_eq!(metrics.model_calls + metrics.model_calls_saved, 100);
            assert!(metrics.model_calls < 70, "{metrics:?}");
            assert!(metrics.accepted_tokens >= metrics.model_calls_saved);
            assert!(metrics.accepted_tokens < metrics.drafted_tokens);
        }
    }
}

#[test]
fn a_perfect_draft_is_always_accepted() {
    let request = json!({"temperature": 1, "max_tokens": 31, "ignore_eos": true, "return_perf_metrics": true});
    for rule in [DraftRule::Match, DraftRule::Rejection] {
        let mut generator = drafting(Toy::chaotic(), Toy::chaotic(), 4, rule);
        let metrics = take_metrics(&mut run(&mut generator, "cde", &params(request.clone())));
        assert_eq!(
            (metrics.model_calls, metrics.acceptance_rate),
            (7, Some(1.0))
        );
    }
}

#[test]
fn guesses_stay_within_both_contexts() {
    let (mut model, mut draft) = (Toy::repetitive(0), Toy::repetitive(1));
    (model.info.context_length, draft.info.context_length) = (40, 20);
    let request = params(json!({"max_tokens": 99, "ignore_eos": true}));
    let plain = run(&mut generator(model.clone()), "a", &request);
    let mut drafter = drafting(model.clone(), draft, 8, DraftRule::Match);
    assert_eq!(run(&mut drafter, "a", &request), plain);
    for config in [
        LookaheadConfig::new(32, 32, 32),
        LookaheadConfig::new(1, 1, 0),
    ] {
        let request = request.clone().lookahead_config(config);
        assert_eq!(run(&mut generator(model.clone()), "a", &request), plain);
    }
}

#[test]
fn a_bad_row_that_plain_decoding_never_reaches_does_no_harm() {
    let script = Toy::scripted(VOCAB, &ids("cdegm"));
    let law = script.law.clone();
    let spoilt = Toy::new(VOCAB, move |text| {
        if text.len() > 3 {
            vec![f32::NAN; VOCAB]
        } else {
            law(text)
        }
    });
    let mut past_the_stop = drafting(spoilt.clone(), script.clone(), 4, DraftRule::Match);
    assert_eq!(
        run(&mut past_the_stop, "a", &params(json!({"stop": "e"}))).outputs[0].text,
        "cd"
    );
    crate::assert_refused(past_the_stop.generate("a", &params(json!({}))), "NaN");
    for rule in [DraftRule::Match, DraftRule::Rejection] {
        let mut in_the_draft = drafting(script.clone(), spoilt.clone(), 4, rule);
        assert_eq!(
            run(&mut in_the_draft, "a", &params(json!({}))).outputs[0].text,
            "cdegm"
        );
    }
}

#[test]
fn verification_sees_the_penalties_of_the_draft_itself() {
    // The first token comes from the prompt's row, and the draft model then insists on token 0.
    let law = |row: [f32; 3]| {
        move |text: &[u32]| {
            if text.len() == 1 {
                vec![0.0, 0.0, 9.0]
            } else {
                row.to_vec()
            }
        }
    };
    let (model, draft) = (
        Toy::new(3, law([2.0, 1.5, -9.0])),
        Toy::new(3, law([9.0, 0.0, 0.0])),
    );
    let request = params(json!({"frequency_penalty": 1, "max_tokens": 4, "ignore_eos": true}));
    let result = run(
        &mut drafting(model, draft, 2, DraftRule::Match),
        [2],
        &request,
    );
    assert_eq!(result.outputs[0].token_ids, [2, 0, 1, 0]);
}

#[test]
fn rejection_sampling_follows_the_target_and_accepts_half() {
    const TARGET: [f32; 3] = [0.1, 0.5, 0.4];
    const DRAFT: [f32; 3] = [0.6, 0.3, 0.1];
    let model = |p: [f32; 3]| Toy::new(3, move |_| p.map(f32::ln).to_vec());
    let request = params(json!({
        "temperature": 1, "n": 16, "max_tokens": 500, "ignore_eos": true, "return_perf_metrics": true,
    }));
    let mut result = run(
        &mut drafting(model(TARGET), model(DRAFT), 1, DraftRule::Rejection),
        [0],
        &request,
    );
    let rate = take_metrics(&mut result).acceptance_rate.unwrap();
    assert!((rate - 0.5).abs() < 0.025, "{rate}");

    // Pairs of tokens, so that a dependence on the token before shows too.
    let mut counts = [0.0; 9];
    for pair in result
        .outputs
        .iter()
        .flat_map(|output| output.token_ids.chunks(2))
    {
        counts[(3 * pair[0] + pair[1]) as usize] += 1.0;
    }
    let chi_square = |p: [f32; 3]| -> f32 {
        let expected = (0..9).map(|pair| 4000.0 * p[pair / 3] * p[pair % 3]);
        expected
            .zip(counts)
            .map(|(e, count)| (count - e).powi(2) / e)
            .sum()
    };
    // Eight degrees of freedom pass 26.1 once in a thousand. A leak of 5% from the draft is caught.
    assert!(chi_square(TARGET) < 26.1, "{counts:?}");
    assert!(chi_square([0, 1, 2].map(|id| 0.95 * TARGET[id] + 0.05 * DRAFT[id])) > 26.1);
}
