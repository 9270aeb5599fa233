//! Reading and checking parameters.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use sampler_decode::limits::*;
use sampler_decode::{Error, GenerationParams, GuidedDecoding, LogitsProcessor, LookaheadConfig};
use serde_json::{Value, json};

use crate::{assert_refused, seeded};

fn read(value: Value) -> sampler_decode::Result<GenerationParams> {
    GenerationParams::from_value(value)
}

/// Every field's name, from the type itself.
fn field_names() -> Vec<String> {
    let debug = format!("{:#?}", GenerationParams::default());
    let names = debug.lines().filter_map(|line| line.trim().split_once(':'));
    names.map(|(name, _)| name.to_owned()).collect()
}

#[test]
fn a_file_as_users_save_it_reads_like_a_clean_one() {
    let nulls: String = field_names()
        .iter()
        .map(|name| format!("\"{name}\": null,\r\n"))
        .collect();
    let saved = format!("\u{feff}{{\r\n{nulls} \"stop\": \"END\", \"bad\": \"no\"\r\n}}\r\n");
    let clean = GenerationParams::default().stop(["END"]).bad(["no"]);
    let saved = GenerationParams::from_json(&saved).unwrap();
    assert_eq!(saved, clean);
}

#[test]
fn every_field_of_the_sampler_reaches_it() {
    let given = json!({
        "temperature": 0.5, "top_k": 3, "top_p": 0.75, "min_p": 0.25, "top_p_decay": 0.5,
        "top_p_min": 0.125, "top_p_reset_ids": 4, "seed": u64::MAX, "repetition_penalty": 1.5,
        "presence_penalty": 2.0, "frequency_penalty": 3.0, "prompt_ignore_length": 5,
        "penalty_last_n": 6, "no_repeat_ngram_size": 7, "embedding_bias": [1.0, "-Infinity"],
        "logit_bias": {"8": "-Infinity"}, "bad_token_ids": [9], "bad_token_sequences": [[1, 2]],
        "min_tokens": 100, "end_id": 11, "stop_token_ids": [12], "logprobs": 13,
        "logprobs_mode": "processed", "count_kept": true,
    });
    let params = read(given.clone()).unwrap();
    assert_eq!(json!(params.sampling_params().unwrap()), given);
    assert!(params.loop_fields().is_empty());

    let params = params.ignore_eos(true).n(2).bad(["x"]);
    assert_eq!(params.sampling_params().unwrap().fields().end_id, None);
    assert_eq!(params.loop_fields(), ["n", "bad"]);
}

#[test]
fn the_manual_lists_every_field() {
    // A packaged crate comes without the manual.
    let docs = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    if docs.exists() {
        let page = std::fs::read_to_string(docs.join("parameters.md")).unwrap();
        for name in field_names() {
            assert!(page.contains(&format!("\n| `{name}` |")), "{name}");
        }
    }
}

#[test]
fn an_update_lays_fields_over_others_or_changes_nothing() {
    let mut params = GenerationParams::default();
    params.update(json!({"n": 2, "seed": 1})).unwrap();
    assert_refused(params.check(), "`n`");
    params
        .update(json!({"temperature": 1, "seed": null}))
        .unwrap();
    assert_refused(params.update(json!({"n": 3, "top_k": "x"})), "`top_k`");
    assert_eq!(
        params,
        GenerationParams::default().n(2).seed(1).temperature(1.0)
    );
}

#[test]
fn what_is_written_is_read_back() {
    let guides = [
        json!({"json": {"type": "null"}}),
        json!({"json": true, "strict": true, "max_whitespace": -1}),
        json!({"json_object": true}),
        json!({"regex": "a"}),
        json!({"grammar": "root ::= \"a\""}),
    ];
    for guide in guides {
        let params = read(json!({
            "temperature": 0.7, "seed": u64::MAX, "logit_bias": {"3": "-Infinity"}, "stop": "\n",
            "embedding_bias": [0.1, "-Infinity"], "end_id": 1, "more_end_ids": [0], "n": 2,
            "lookahead_config": {"max_ngram_size": 5}, "detokenize": false, "guided_decoding": guide,
        }))
        .unwrap();
        let written = serde_json::to_string(&params).unwrap();
        assert!(written.starts_with(r#"{"temperature":0.7,"#), "{written}");
        assert_eq!(GenerationParams::from_json(&written).unwrap(), params);
    }
    let with_code =
        GenerationParams::default().logits_processor([LogitsProcessor::new(|_, _| Ok(()))]);
    let refusal = serde_json::to_string(&with_code).unwrap_err();
    assert!(refusal.to_string().contains("`logits_processor`"));
}

#[test]
fn nested_parameters_take_every_published_form() {
    let guide = |guide| {
        read(json!({"guided_decoding": guide}))
            .unwrap()
            .guided_decoding
    };
    let schema = Some(GuidedDecoding::Json(json!({"type": "null"})));
    assert_eq!(guide(json!({"json": {"type": "null"}})), schema);
    assert_eq!(
        guide(json!({"json": "{\"type\": \"null\"}", "regex": null, "json_object": false})),
        schema
    );
    assert_eq!(
        guide(json!({"json_object": true})),
        Some(GuidedDecoding::JsonObject)
    );

    let params = read(json!({"lookahead_config": {"max_ngram_size": 5}, "end_id": -1})).unwrap();
    assert_eq!(params.lookahead_config, Some(LookaheadConfig::new(4, 5, 4)));
    assert!(params.ignore_eos);
}

#[test]
fn a_misspelt_field_is_refused_with_the_nearest_name() {
    for (params, nearest) in [
        (json!({"max_new_tokens": 1}), "max_tokens"),
        (json!({"topP": null}), "top_p"),
        (json!({"stop_tokens_ids": []}), "stop_token_ids"),
        (json!({"guided_decoding": {"regexp": "a"}}), "regex"),
        (
            json!({"lookahead_config": {"window_size": 2}}),
            "max_window_size",
        ),
    ] {
        assert_refused(read(params), &format!("the nearest is `{nearest}`"));
    }
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    let beams = |key: &str, value: Value| json!({"use_beam_search": true, "n": 2, key: value});
    for (params, name) in [
        (json!({"max_tokens": 0}), "max_tokens"),
        (json!({"max_tokens": "8"}), "max_tokens"),
        (json!({"top_k": -2}), "top_k"),
        (json!({"temperature": -1}), "temperature"),
        (json!({"repetition_penalty": 0}), "repetition_penalty"),
        (json!({"logprobs_mode": "cooked"}), "logprobs_mode"),
        (json!({"prompt_logprobs": 100_000}), "prompt_logprobs"),
        (json!({"logits_processor": "mine"}), "logits_processor"),
        (json!({"n": 0}), "n"),
        (json!({"n": 2}), "n"),
        (json!({"best_of": 2, "top_k": 1}), "best_of"),
        (json!({"n": 3, "best_of": 2, "temperature": 1}), "best_of"),
        (json!({"stop": [""]}), "stop"),
        (json!({"stop": [1]}), "stop"),
        (
            json!({"truncate_prompt_tokens": 0}),
            "truncate_prompt_tokens",
        ),
        (json!({"length_penalty": 1}), "length_penalty"),
        (json!({"early_stopping": 0}), "early_stopping"),
        (
            json!({"beam_search_diversity_rate": 1}),
            "beam_search_diversity_rate",
        ),
        (json!({"beam_width_array": [1]}), "beam_width_array"),
        (beams("top_k", json!(5)), "top_k"),
        (beams("top_p", json!(0.5)), "top_p"),
        (beams("min_p", json!(0.5)), "min_p"),
        (beams("temperature", json!(0)), "temperature"),
        (beams("length_penalty", json!(1e39)), "length_penalty"),
        (beams("lookahead_config", json!({})), "lookahead_config"),
        (beams("beam_width_array", json!([])), "beam_width_array"),
        (beams("beam_width_array", json!([3, 1])), "beam_width_array"),
        (
            json!({"guided_decoding": {"regex": "a", "json_object": true}}),
            "guided_decoding",
        ),
        (
            json!({"lookahead_config": {"max_ngram_size": 1}}),
            "lookahead_config.max_ngram_size",
        ),
    ] {
        match read(params.clone()) {
            Err(Error::Param { field, .. }) => assert_eq!(field, name, "{params}"),
            other => panic!("{params} gave {other:?}"),
        }
    }
    let nan = GenerationParams::default()
        .use_beam_search(true)
        .length_penalty(f32::NAN);
    assert_refused(nan.check(), "`length_penalty`");
}

#[test]
fn each_limit_admits_its_value_and_refuses_the_next() {
    type Params = fn(usize) -> Value;
    let cases: [(usize, &str, Params); 9] = [
        (MAX_BEST_OF, "`n`", |n| json!({"n": n, "temperature": 1})),
        (
            MAX_BEST_OF,
            "`best_of`",
            |n| json!({"best_of": n, "use_beam_search": true}),
        ),
        (
            MAX_BEST_OF,
            "`beam_width_array`",
            |n| json!({"beam_width_array": [n], "use_beam_search": true}),
        ),
        (
            MAX_BEAM_WIDTH_STEPS,
            "entries",
            |n| json!({"beam_width_array": vec![1; n], "use_beam_search": true}),
        ),
        (MAX_STRINGS, "`stop`", |n| json!({"stop": vec!["a"; n]})),
        (MAX_STRINGS, "`bad`", |n| json!({"bad": vec!["a"; n]})),
        (
            MAX_STRING_BYTES,
            "`stop`",
            |n| json!({"stop": "a".repeat(n)}),
        ),
        (
            MAX_GRAMMAR_BYTES,
            "`guided_decoding`",
            |n| json!({"guided_decoding": {"regex": "a".repeat(n)}}),
        ),
        (
            MAX_LOOKAHEAD,
            "max_window_size",
            |n| json!({"lookahead_config": {"max_window_size": n}}),
        ),
    ];
    for (limit, words, params) in cases {
        read(params(limit)).unwrap();
        assert_refused(read(params(limit + 1)), words);
        assert_refused(read(params(limit + 1)), &limit.to_string());
    }
    assert_refused(
        GenerationParams::from_json(&"[".repeat(1 << 20)),
        "recursion limit",
    );
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaves = json!([
        null,
        true,
        false,
        0,
        1,
        2,
        -1,
        0.5,
        1e39,
        -1e39,
        u32::MAX,
        u64::MAX,
        "",
        "raw",
        "é{"
    ]);
    let keys = &["json", "regex", "json_object", "max_ngram_size", "7", ""][..];
    select(leaves.as_array().unwrap().clone()).prop_recursive(2, 4, 2, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            vec((select(keys), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn any_value_in_any_field_is_read_or_refused_by_name(
        fields in vec((select(field_names()), any_json()), 1..3),
    ) {
        if let Err(error) = read(Value::from_iter(fields.clone())) {
            let message = error.to_string();
            prop_assert!(error.is_bad_params());
            prop_assert!(fields.iter().any(|(name, _)| message.contains(&format!("`{name}"))), "{}", message);
        }
    }

    #[test]
    fn any_generation_config_is_read_or_refused(
        fields in vec((select(&[
            "do_sample", "num_beams", "eos_token_id", "pad_token_id", "early_stopping", "typical_p",
            "length_penalty", "max_new_tokens", "bad_words_ids", "temperature", "end_id",
        ][..]), any_json()), 1..4),
    ) {
        match read(Value::from_iter(fields)) {
            Ok(params) => prop_assert!(params.check().is_ok()),
            Err(error) => prop_assert!(matches!(error, Error::Param { .. }), "{}", error),
        }
    }

    #[test]
    fn damaged_json_is_read_or_refused(at in 0..90_usize, cut in 0..6_usize, patch in "[\\[\\]{}\",:\\\\0-9a-z-]{0,3}") {
        let mut text = r#"{"stop": ["a\n"], "n": 2, "top_p": 0.5, "guided_decoding": {"json": "{\"type\": \"null\"}"}, "seed": 7}"#.to_owned();
        text.replace_range(at..at + cut, &patch);
        let is_json = serde_json::from_str::<Value>(&text).is_ok();
        match GenerationParams::from_json(&text) {
            Ok(_) => prop_assert!(is_json),
            Err(error) => prop_assert!(error.is_bad_params()),
        }
    }
}
