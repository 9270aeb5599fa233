//! Lookahead and a draft model must save calls of the model and change no token.

use serde_json::{Value, json};

use crate::common::DEVICES;
use crate::{DEFAULT_MODEL, generate};

const REPETITIVE: &str =
    "One fish, two fish, red fish, blue fish. One fish, two fish, red fish, blue fish. One";
const STORY: &str = "The lighthouse keeper opened the door and";

/// The tokens, and the performance metrics.
fn run(prompt: &str, mut params: Value, args: &[&str]) -> (Value, Value) {
    params["return_perf_metrics"] = true.into();
    let mut output = generate(prompt, &params, args)["outputs"][0].take();
    let metrics = output["request_perf_metrics"].take();
    println!("{params} {args:?}\n    {}\n    {metrics}", output["text"]);
    (output["token_ids"].take(), metrics)
}

fn calls(metrics: &Value) -> u64 {
    metrics["model_calls"].as_u64().unwrap()
}

#[track_caller]
fn assert_same_in_fewer_calls(plain: &(Value, Value), (tokens, metrics): &(Value, Value)) {
    assert_eq!(*tokens, plain.0);
    assert!(calls(metrics) < calls(&plain.1));
    assert_eq!(
        metrics["model_calls_saved"],
        calls(&plain.1) - calls(metrics)
    );
}

fn check_lookahead(mut params: Value) {
    let plain = run(REPETITIVE, params.clone(), &[]);
    params["lookahead_config"] = json!({});
    for device in DEVICES {
        assert_same_in_fewer_calls(
            &plain,
            &run(REPETITIVE, params.clone(), &["--device", device]),
        );
    }
}

#[test]
fn greedy_lookahead() {
    check_lookahead(json!({"max_tokens": 24}));
}

#[test]
#[ignore = "slow"]
fn sampled_lookahead() {
    check_lookahead(json!({"max_tokens": 48, "temperature": 0.7, "top_p": 0.9, "seed": 1}));
}

#[test]
#[ignore = "downloads a second model"]
fn a_draft_that_often_disagrees_changes_no_token() {
    let draft = ["--draft-model", "HuggingFaceTB/SmolLM2-135M"];
    let params = json!({"max_tokens": 32, "temperature": 0.7, "top_p": 0.9, "seed": 1});
    let plain = run(STORY, params.clone(), &[]);
    let drafted = run(STORY, params.clone(), &draft);
    assert_same_in_fewer_calls(&plain, &drafted);
    assert!(drafted.1["acceptance_rate"].as_f64().unwrap() < 0.9);

    let (tokens, metrics) = run(
        STORY,
        params,
        &[&draft[..], &["--draft-rejection"]].concat(),
    );
    assert!(calls(&metrics) < tokens.as_array().unwrap().len() as u64);
    assert_ne!(tokens, plain.0);
}

#[test]
fn the_model_accepts_all_of_its_own_draft() {
    let params =
        json!({"max_tokens": 12, "temperature": 0.8, "repetition_penalty": 1.2, "seed": 1});
    let plain = run(STORY, params.clone(), &[]);
    for device in DEVICES {
        let drafted = run(
            STORY,
            params.clone(),
            &["--draft-model", DEFAULT_MODEL, "--device", device],
        );
        assert_same_in_fewer_calls(&plain, &drafted);
        assert_eq!(drafted.1["acceptance_rate"], 1.0);
    }
}
