//! `--dialect`.

use serde_json::{Value, json};

use crate::common::Outcome;
use crate::sample;

const ROW: &str = "[1, 3, 2.5, 2, 0, 1.5]";

fn with_body(dialect: &str, body: Value, args: &[&str]) -> Outcome {
    let body = body.to_string();
    let usual = ["--dialect", dialect, "--params", &body, "--draws", "40"];
    sample(ROW, &[&usual, args].concat())
}

#[test]
fn one_body_keeps_what_each_server_would() {
    // At temperature 1, min-p 0.3 keeps the logits above 1.80. At 2 it keeps those above 0.59.
    let body = json!({"prompt": "Hi", "temperature": 2, "min_p": 0.3, "top_p": 1, "stop": ["x"]});
    assert_eq!(with_body("vllm", body.clone(), &[]).line()["kept"], 5);
    assert_eq!(with_body("llama.cpp", body.clone(), &[]).line()["kept"], 3);
    assert_eq!(
        with_body("ollama", json!({"options": body}), &[]).line()["kept"],
        3
    );
    with_body("openai", body, &[]).assert_refused(2, "`min_p`");
}

#[test]
fn vllm_applies_min_p_before_top_p() {
    // The two likeliest hold 0.66 of the row, and 0.81 of the three that min-p keeps.
    let body = json!({"min_p": 0.3, "top_p": 0.75});
    assert_eq!(
        sample(ROW, &["--params", &body.to_string()]).line()["kept"],
        3
    );
    assert_eq!(with_body("vllm", body, &[]).line()["kept"], 2);
}

#[test]
fn only_llama_cpp_counts_the_prompt_for_the_presence_penalty() {
    let token = |dialect, history| {
        let body = json!({"temperature": 0, "presence_penalty": 1});
        with_body(dialect, body, &[history, "1"]).line()["tokens"][0].take()
    };
    assert_eq!(token("llama.cpp", "--prompt-ids"), 2);
    for dialect in ["openai", "vllm"] {
        assert_eq!(token(dialect, "--prompt-ids"), 1);
        assert_eq!(token(dialect, "--output-ids"), 2);
    }
}

#[test]
fn a_note_gives_the_random_seed_that_repeats_a_run() {
    let first = with_body("openai", json!({}), &[]);
    let seed = first
        .stderr
        .split(' ')
        .find(|word| word.parse::<u64>().is_ok());
    let again = with_body("openai", json!({}), &["--seed", seed.unwrap()]);
    assert_eq!(again.stderr, "");
    assert_eq!(again.line(), first.line());
}

#[test]
fn flags_lie_over_the_body_and_the_body_over_the_models_defaults() {
    let kept = |body, flags: &[&str]| {
        let defaults = [
            "--model-defaults",
            r#"{"top_k": 2, "eos_token_id": 151645}"#,
        ];
        with_body("vllm", body, &[&defaults, flags].concat()).line()["kept"].take()
    };
    assert_eq!(kept(json!({}), &[]), 2);
    assert_eq!(kept(json!({"top_k": 3}), &[]), 3);
    assert_eq!(kept(json!({"top_k": 3}), &["--top-k", "4"]), 4);
}

#[test]
fn what_is_ignored_is_named_and_what_one_draw_cannot_do_is_refused() {
    let outcome = with_body("ollama", json!({"options": {"mirostat": 1}}), &[]);
    assert!(outcome.stderr.contains("options.mirostat"), "{outcome:?}");
    assert_eq!(outcome.status, Some(0));

    let mut dry = json!({"dry_multiplier": 0, "dry_sequence_breakers": ["\n"]});
    assert_eq!(with_body("llama.cpp", dry.clone(), &[]).status, Some(0));
    dry["dry_multiplier"] = json!(0.8);
    with_body("llama.cpp", dry, &[]).assert_refused(2, "`dry_sequence_breakers`");
    with_body("ollama", json!({"format": "json"}), &[]).assert_refused(2, "`guided_decoding`");
    with_body("tgi", json!({}), &[]).assert_refused(2, "llama.cpp");
}
