//! Requests and models that cannot work.

use std::fs;

use tempfile::TempDir;

use crate::run_model;

#[test]
fn a_missing_or_unsupported_model_is_status_1() {
    let folder = TempDir::new().unwrap();
    let config = folder.path().join("config.json");
    let with = |model: &std::path::Path| {
        run_model(&["--prompt", "Hi", "--model", model.to_str().unwrap()])
    };
    with(&folder.path().join("absent")).assert_refused(1, "no such folder");
    with(folder.path()).assert_refused(1, "no config.json");
    fs::write(&config, r#"{"model_type": "gpt2"}"#).unwrap();
    with(folder.path()).assert_refused(1, "model_type is \"gpt2\"");
    with(&config).assert_refused(1, "name the folder");
}

#[test]
fn an_empty_or_overlong_prompt_is_status_2() {
    run_model(&["--prompt", ""]).assert_refused(2, "empty");
    run_model(&["--prompt", "", "--chat"]).assert_refused(2, "empty");
    let long = " a".repeat(8200);
    run_model(&["--prompt", &long]).assert_refused(2, "8192");
    let truncated = r#"{"truncate_prompt_tokens": 4, "max_tokens": 1}"#;
    let result = run_model(&["--prompt", &long, "--params", truncated, "--json"]).line();
    assert_eq!(result["prompt_token_ids"].as_array().unwrap().len(), 4);
}

#[test]
fn wrong_parameters_are_status_2_and_are_named() {
    for (params, cause) in [
        (r#"{"max_token": 5}"#, "the nearest is `max_tokens`"),
        (r#"{"use_beam_search": true, "top_k": 5}"#, "top_k"),
        (r#"{"do_sample": true, "top_h": 0.9}"#, "top_h"),
        (r#"{"bad_token_ids": [49152]}"#, "bad_token_ids"),
        (
            r#"{"guided_decoding": {"grammar": "root ::= missing"}}"#,
            "missing",
        ),
        (
            r#"{"return_encoder_output": true}"#,
            "return_encoder_output",
        ),
    ] {
        run_model(&["--prompt", "Hi", "--params", params]).assert_refused(2, cause);
    }
    run_model(&["--prompt", "Hi", "--system", "Be brief."]).assert_refused(2, "--chat");
    run_model(&["--prompt", "Hi", "--draft-tokens", "2"]).assert_refused(2, "--draft-model");
}

#[test]
fn a_request_over_budget_needs_a_flag() {
    // The first token ends every output, so little of what is asked for is ever held.
    let params = r#"{"n": 512, "top_p": 0.001, "max_tokens": 8000,
        "return_generation_logits": true, "stop": " a"}"#;
    let args = [
        "--prompt",
        "The lighthouse keeper opened the door and",
        "--params",
        params,
    ];
    run_model(&args).assert_refused(2, "--no-budget");
    let text = run_model(&[&args[..], &["--no-budget"]].concat()).text();
    assert_eq!(text.matches("--- output").count(), 512);
}

#[test]
fn a_draft_model_that_would_go_unused_is_refused() {
    for (field, value) in [("use_beam_search", "true"), ("lookahead_config", "{}")] {
        let params = format!(r#"{{"{field}": {value}}}"#);
        run_model(&[
            "--prompt",
            "Hi",
            "--draft-model",
            "small",
            "--params",
            &params,
        ])
        .assert_refused(2, field);
    }
}

/// The other tests could not tell a `--device cuda` that drew on the CPU.
#[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
#[test]
fn cuda_needs_a_device() {
    use crate::common::{NO_GPU, run, sampler};

    let _turn = crate::take_turn();
    run(sampler("generate")
        .args(["--prompt", "Hi", "--device", "cuda"])
        .envs(NO_GPU))
    .assert_refused(1, "CUDA");
}

#[cfg(not(any(feature = "cuda", feature = "cuda-dynamic")))]
#[test]
fn cuda_needs_its_feature() {
    run_model(&["--prompt", "Hi", "--device", "cuda"]).assert_refused(2, "--features cuda");
}
