//! Parameters as users save them, and wrong ones.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Outcome, assert_near};
use crate::sample;

const ROW: &str = "[1, 3, 2.5, 2, 0, 1.5]";
const CLEAN: &str = r#"{"temperature": 0.7, "top_k": 4, "seed": 3}"#;

fn with_args(args: &[&str]) -> Outcome {
    sample(
        ROW,
        &[&["--draws", "40", "--prompt-ids", "1,2"], args].concat(),
    )
}

fn with_file(bytes: impl AsRef<[u8]>) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    with_args(&["--params", &format!("@{}", file.path().display())])
}

fn with_json(params: &Value) -> Outcome {
    with_file(params.to_string())
}

#[test]
fn every_way_to_save_them_gives_the_clean_result() {
    let clean = with_args(&["--params", CLEAN]).line();
    assert_eq!(clean["kept"], 4);
    let windows = format!("\u{FEFF}{}\r\n", CLEAN.replace(", ", ",\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let nulls = CLEAN.replace(
        '{',
        r#"{"top_p": null, "max_tokens": null, "guided_decoding": null, "#,
    );
    let unset = CLEAN.replace('{', r#"{"n": 1, "use_beam_search": false, "stop": [], "#);
    for saved in [
        CLEAN.into(),
        windows.into_bytes(),
        utf16,
        nulls.into(),
        unset.into(),
    ] {
        assert_eq!(with_file(saved).line(), clean);
    }
}

#[test]
fn flags_are_fields_and_override_them() {
    let flags = [
        "--params",
        r#"{"top_k": 2, "seed": 3}"#,
        "--top-k",
        "4",
        "--temperature",
        "0.7",
    ];
    assert_eq!(with_args(&flags).line(), with_file(CLEAN).line());
    assert_eq!(
        with_args(&["--presence-penalty", "-1"]).line(),
        with_json(&json!({"presence_penalty": -1})).line()
    );
}

#[test]
fn each_further_flag_sets_its_field() {
    for (flags, fields) in [
        (
            "--temperature 3 --min-p 0.3 --temperature-last",
            json!({"temperature": 3, "min_p": 0.3, "temperature_last": true}),
        ),
        (
            "--top-k 2 --min-p 0.1 --samplers min_p,temperature",
            json!({"min_p": 0.1}),
        ),
        ("--top-p 0.1 --min-keep 3", json!({"top_k": 3})),
        (
            "--temperature 1 --allowed-token-ids 0,4",
            json!({"temperature": 1, "bad_token_ids": [1, 2, 3, 5]}),
        ),
        ("--top-n-sigma 0.7", json!({"top_k": 2})),
        (
            "--xtc-probability 1 --xtc-threshold 0.2",
            json!({"temperature": 1, "bad_token_ids": [1]}),
        ),
    ] {
        let flags = Vec::from_iter(flags.split(' '));
        assert_eq!(
            with_args(&flags).line(),
            with_json(&fields).line(),
            "{flags:?}"
        );
    }
}

#[test]
fn named_tokens_have_logprobs_wherever_they_rank() {
    let named = |mode| {
        let flags = [
            "--top-k",
            "1",
            "--draws",
            "3",
            "--logprob-token-ids",
            "1,0",
            "--logprobs-mode",
            mode,
        ];
        sample("[0, 1]", &flags).line()["named_logprobs"].take()
    };
    assert_near(&named("raw")[1]["logprob"], -1.3133, 1e-4);
    assert_eq!(
        named("processed"),
        json!([{"id": 1, "logprob": 0.0}, {"id": 0, "logprob": null}])
    );
}

#[test]
fn pythons_infinity_in_a_bias_is_a_ban() {
    let line =
        with_file(r#"{"temperature": 1, "embedding_bias": [0, -Infinity, 0, 0, 0, 0]}"#).line();
    assert_eq!(line["kept"], 5);
}

#[test]
fn a_generation_config_gives_the_result_of_its_clean_equivalent() {
    for (config, clean) in [
        (
            json!({
                "_from_model_config": true, "bos_token_id": 0, "pad_token_id": 0, "eos_token_id": [128001, 128009],
                "do_sample": true, "temperature": 0.6, "top_p": 0.9, "top_k": 20, "repetition_penalty": 1.1,
                "max_length": 4096, "use_cache": true, "transformers_version": "4.45.0",
            }),
            json!({"temperature": 0.6, "top_p": 0.9, "top_k": 20, "repetition_penalty": 1.1}),
        ),
        (json!({"do_sample": true}), json!({"temperature": 1})),
        (
            json!({"do_sample": false, "temperature": 0.9, "top_p": 0.9}),
            json!({}),
        ),
        (
            json!({"do_sample": true, "eos_token_id": [1, 2], "min_new_tokens": 1, "max_new_tokens": 9}),
            json!({"temperature": 1, "bad_token_ids": [1, 2]}),
        ),
        (
            json!({"do_sample": true, "bad_words_ids": [[2, 3], [0, 4]], "suppress_tokens": [0]}),
            json!({"temperature": 1, "bad_token_ids": [0, 3]}),
        ),
        (
            json!({
                "do_sample": true, "num_beams": 1, "length_penalty": 1.0, "early_stopping": false,
                "typical_p": 1.0, "min_length": 0, "num_return_sequences": 1, "forced_eos_token_id": null,
                "no_repeat_ngram_size": 0, "output_scores": false,
            }),
            json!({"temperature": 1}),
        ),
    ] {
        assert_eq!(
            with_json(&config).line(),
            with_json(&clean).line(),
            "{config}"
        );
    }
}

#[test]
fn min_tokens_has_no_max_tokens_to_stay_under() {
    let line = with_json(&json!({"min_tokens": 100, "end_id": 1})).line();
    assert_eq!(line["tokens"][0], 2);
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((256 << 20) + 1).unwrap();
    with_args(&["--params", &format!("@{}", file.path().display())]).assert_refused(2, "256 MiB");
}

#[test]
fn wrong_parameters_are_status_2_and_are_named() {
    for (params, cause) in [
        (r#"{"temprature": 1}"#, "temperature"),
        (r#"{"do_sampel": true}"#, "do_sampel"),
        (r#"{"temperature": -1}"#, "temperature"),
        (r#"{"top_p": NaN}"#, "top_p"),
        (r#"{"repetition_penalty": Infinity}"#, "repetition_penalty"),
        (r#"{"top_k": "many"}"#, "top_k"),
        (r#"{"top_k": 1, "top_k": 2}"#, "top_k"),
        (r#"{"bad_token_ids": [6]}"#, "6"),
        (r#"{"embedding_bias": [0, 1]}"#, "bias"),
        (r#"{"guided_decoding": {"regex": "a"}}"#, "guided_decoding"),
        (r#"{"bad": "plum"}"#, "bad"),
        (
            r#"{"use_beam_search": true, "best_of": 2}"#,
            "use_beam_search",
        ),
        (r#"{"temperature": 1, "n": 3}"#, "--draws"),
        (r#"{"prompt_logprobs": 1}"#, "prompt_logprobs"),
        (r#"{"do_sample": true, "top_h": 0.9}"#, "top_h"),
        (
            r#"{"do_sample": true, "min_new_tokens": 1, "min_tokens": 2}"#,
            "min_new_tokens",
        ),
        (r#"{"max_tokens": 5}"#, "`max_tokens` means nothing"),
        (r#"{"stop": "END"}"#, "`stop` means nothing"),
        ("", "empty"),
        (r#"{"top_k": 1"#, "line 1"),
        ("[1]", "object"),
    ] {
        with_file(params).assert_refused(2, cause);
    }
    for (args, cause) in [
        (["--params", "@missing.json"], "missing.json"),
        (["--params", "params.json"], "@params.json"),
        (["--temperature", "nan"], "--temperature"),
        (["--output-ids", "6"], "--output-ids"),
        (["--output-ids", "1;2"], "--output-ids"),
    ] {
        with_args(&args).assert_refused(2, cause);
    }
    sample(ROW, &["--draws", "0"]).assert_refused(2, "--draws");
}

#[test]
fn a_models_own_keys_are_passed_over_with_a_note() {
    let config = r#"{"chat_format": "raw", "do_sample": true, "top_k": 1}"#;
    let outcome = sample("[0, 1]", &["--params", config]);
    assert!(
        outcome.stderr.contains(r#"passed over: ["chat_format"]"#),
        "{outcome:?}"
    );
    assert_eq!(outcome.line()["kept"], 1);

    let outcome = sample("[0, 1]", &["--temperature", "1", "--top-k", "-1"]);
    assert_eq!(outcome.stderr, "");
    assert_eq!(outcome.line()["kept"], 2);
}
