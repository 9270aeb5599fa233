//! The configurations that users bring: transformers' files, and layers of them.

use sampler_decode::GenerationParams;
use sampler_decode::sampler_host::limits::MAX_RULE_IDS;
use serde_json::{Value, json};

use crate::toy::{END, MARK, Toy, VOCAB, ids};
use crate::{assert_refused, generator, outputs, params, run};

pub fn read(value: Value) -> sampler_decode::Result<GenerationParams> {
    GenerationParams::from_value(value)
}

fn layered<const N: usize>(layers: [Value; N]) -> GenerationParams {
    let mut params = GenerationParams::default();
    for layer in layers {
        params.update(layer).unwrap();
    }
    params
}

pub fn message(value: Value) -> String {
    read(value).unwrap_err().to_string()
}

/// A model that says "c", then the token `MARK`, and goes on.
fn marking() -> Toy {
    Toy::scripted(VOCAB, &ids("c<mark>d"))
}

#[test]
fn a_generation_config_reads_like_a_clean_file() {
    for (theirs, ours) in [
        (
            json!({
                "_from_model_config": true, "bos_token_id": 1, "eos_token_id": 2,
                "pad_token_id": 2, "transformers_version": "4.42.3",
            }),
            json!({"end_id": 2, "pad_id": 2}),
        ),
        (
            json!({
                "do_sample": true, "eos_token_id": [7, 8, 9], "temperature": 0.6, "top_p": 0.9,
                "max_length": 4096, "max_new_tokens": 64, "repetition_penalty": 1.05,
                "pad_token_id": -1, "use_cache": true, "stop_strings": "END",
            }),
            json!({
                "end_id": 7, "more_end_ids": [8, 9], "temperature": 0.6, "top_p": 0.9,
                "max_tokens": 64, "repetition_penalty": 1.05, "stop": ["END"],
            }),
        ),
        (
            json!({"do_sample": true, "num_return_sequences": 2, "bad_words_ids": [[1, 2]]}),
            json!({"temperature": 1, "n": 2, "bad_token_sequences": [[1, 2]]}),
        ),
        (
            json!({
                "do_sample": false, "temperature": 1.0, "top_k": 50, "top_p": 1.0, "num_beams": 1,
                "length_penalty": 1.0, "early_stopping": false, "typical_p": 1.0, "min_length": 0,
                "renormalize_logits": false, "forced_bos_token_id": null, "dola_layers": null,
            }),
            json!({}),
        ),
        (
            json!({"do_sample": true, "typical_p": 0.9, "epsilon_cutoff": 3e-4, "eta_cutoff": 2e-3}),
            json!({"temperature": 1, "typical_p": 0.9, "epsilon_cutoff": 3e-4, "eta_cutoff": 2e-3}),
        ),
        // facebook/bart-large-cnn's. Its lengths count the decoder's start token.
        (
            json!({
                "_from_model_config": true, "bos_token_id": 0, "decoder_start_token_id": 2,
                "early_stopping": true, "eos_token_id": 2, "forced_bos_token_id": 0,
                "forced_eos_token_id": 2, "length_penalty": 2.0, "max_length": 142, "min_length": 56,
                "no_repeat_ngram_size": 3, "num_beams": 4, "pad_token_id": 1,
                "transformers_version": "4.27.0.dev0",
            }),
            json!({
                "use_beam_search": true, "best_of": 4, "length_penalty": 2, "early_stopping": 1,
                "end_id": 2, "pad_id": 1, "forced_bos_token_id": 0, "forced_eos_token_id": 2,
                "max_tokens": 141, "min_tokens": 55, "no_repeat_ngram_size": 3,
            }),
        ),
        (
            json!({
                "bos_token_id": 0, "decoder_start_token_id": 2, "forced_eos_token_id": [5, 3],
                "max_length": 142, "max_new_tokens": 9, "min_length": 56, "min_new_tokens": 4,
            }),
            json!({"forced_eos_token_id": 3, "max_tokens": 9, "min_tokens": 4}),
        ),
        (
            json!({"num_beams": 4, "top_k": 50, "early_stopping": "never"}),
            json!({"use_beam_search": true, "best_of": 4, "length_penalty": 1, "early_stopping": 2}),
        ),
        (
            json!({"eos_token_id": 2, "use_beam_search": true, "length_penalty": 2}),
            json!({"end_id": 2, "use_beam_search": true, "length_penalty": 2}),
        ),
    ] {
        assert_eq!(read(theirs).unwrap(), read(ours).unwrap());
    }
    for (theirs, words) in [
        (
            json!({"do_sample": true, "top_h": 0.9}),
            "`top_h` of transformers",
        ),
        (
            json!({"do_sample": true, "min_length": 9}),
            "give `min_new_tokens`",
        ),
        (json!({"do_sample": true, "num_beams": 2}), "`do_sample`"),
        (
            json!({"do_sample": true, "temprature": 2}),
            "nearest is `temperature`",
        ),
        (json!({"eos_token_id": "2"}), "`eos_token_id` must be"),
        (
            json!({"eos_token_id": 2, "end_id": 3}),
            "`eos_token_id` sets `end_id`",
        ),
    ] {
        assert_refused(read(theirs), words);
    }
}

#[test]
fn ignore_eos_passes_every_end_id() {
    let config = json!({"eos_token_id": [END, MARK], "ignore_eos": true, "max_tokens": 14});
    assert_eq!(outputs(marking(), config.clone())[0].token_ids.len(), 14);
    let for_a_step = params(config).sampling_params().unwrap();
    assert_eq!(for_a_step.fields(), &Default::default());
}

#[test]
fn the_order_of_end_ids_changes_no_output() {
    for more in [
        json!({}),
        json!({"min_tokens": 3}),
        json!({"include_stop_str_in_output": true, "skip_special_tokens": false}),
        json!({"num_beams": 2}),
        json!({"stop_token_ids": [ids("d")[0]], "logprobs": 1}),
    ] {
        let with = |ends: [u32; 2]| {
            let mut config = more.clone();
            config["eos_token_id"] = json!(ends);
            outputs(marking(), config)
        };
        assert_eq!(with([END, MARK]), with([MARK, END]), "{more}");
    }
}

#[test]
fn a_later_layer_keeps_or_replaces_all_end_ids_together() {
    let under = |layer| {
        let params = layered([json!({"eos_token_id": [END, MARK]}), layer]);
        run(&mut generator(marking()), "a", &params)
            .outputs
            .remove(0)
            .text
    };
    assert_eq!(under(json!({"stop_token_ids": []})), "c");
    assert_eq!(under(json!({"end_id": null})), "c");
    assert_eq!(under(json!({"end_id": END})), "cd");
    assert_eq!(under(json!({"eos_token_id": END})), "cd");
    assert_eq!(under(json!({"end_id": -1, "max_tokens": 3})), "cd");
}

#[test]
fn every_end_id_must_be_in_the_vocabulary() {
    for ignore_eos in [false, true] {
        let params = params(json!({"eos_token_id": [END, VOCAB], "ignore_eos": ignore_eos}));
        assert_refused(
            generator(marking()).generate("a", &params),
            "`more_end_ids`",
        );
    }
}

#[test]
fn stop_ids_count_against_their_limit_without_min_tokens() {
    let params = GenerationParams::default().stop_token_ids(vec![1; MAX_RULE_IDS + 1]);
    assert_refused(params.check(), "`stop_token_ids`");
}

#[test]
fn a_file_that_transformers_wrote_is_greedy_unless_it_says_do_sample() {
    for signature in ["transformers_version", "_from_model_config"] {
        let mut config = json!({signature: "4.31.0", "temperature": 0.9, "top_p": 0.6});
        assert_eq!(params(config.clone()), GenerationParams::default());
        config["do_sample"] = true.into();
        assert_eq!(
            params(config),
            params(json!({"temperature": 0.9, "top_p": 0.6}))
        );
    }
    assert_eq!(
        params(json!({"pad_token_id": 0, "temperature": 0.9})),
        params(json!({"pad_id": 0, "temperature": 0.9}))
    );
}

#[test]
fn do_sample_false_is_greedy_over_any_earlier_layer() {
    let sampling = json!({"temperature": 0.6, "top_p_decay": 0.9, "repetition_penalty": 1.5});
    let params = layered([sampling, json!({"do_sample": false})]);
    assert_eq!(params, GenerationParams::default().repetition_penalty(1.5));
}

#[test]
fn a_models_own_keys_are_passed_over_and_listed() {
    let config =
        json!({"chat_format": "raw", "do_sample": true, "eoi_token_id": 4, "use_cache": true});
    assert_eq!(
        GenerationParams::unused_keys(&config),
        ["chat_format", "eoi_token_id"]
    );
    assert_eq!(params(config), GenerationParams::default().temperature(1.0));

    let signed = json!({"transformers_version": "4.45.0", "repeat_penalty": 2});
    assert_eq!(GenerationParams::unused_keys(&signed), ["repeat_penalty"]);
    assert_eq!(params(signed), GenerationParams::default());

    let signed = json!({"transformers_version": "4.45.0", "dry_multiplier": 0.8, "mirostat": 1});
    assert_eq!(params(signed), GenerationParams::default());
    let unsigned = r#"{"do_sample": true, "dynatemp_low": 0.5}"#;
    assert_refused(GenerationParams::from_json(unsigned), "`dynatemp_low`");

    // An option that would change the output is never among them, nor is any key of a plain request.
    for (config, key) in [
        (json!({"chat_format": "raw"}), "chat_format"),
        (json!({"do_sample": true, "num_beam": 2}), "num_beam"),
        (json!({"pad_token_id": 0, "top_a": 0.2}), "top_a"),
        (json!({"pad_token_id": 0, "n_predict": 2}), "n_predict"),
        (
            json!({"transformers_version": "4", "dola_layers": "high"}),
            "dola_layers",
        ),
    ] {
        assert!(GenerationParams::unused_keys(&config).is_empty());
        assert_refused(read(config), &format!("`{key}`"));
    }
}

#[test]
fn every_bad_key_is_named_at_once() {
    let config = json!({
        "do_sample": true, "top_h": 0.9, "penalty_alpha": 0.1, "sequence_bias": [],
        "temprature": 1, "top_k": "many",
    });
    let message = message(config);
    for key in [
        "top_h",
        "penalty_alpha",
        "sequence_bias",
        "temprature",
        "top_k",
    ] {
        assert!(message.contains(&format!("`{key}`")), "{message}");
    }
}

#[test]
fn a_flood_of_bad_keys_gives_a_short_error() {
    let keys = (0..50_000).map(|key| (format!("key{key}"), json!(1)));
    let marked = keys.clone().chain([("do_sample".into(), json!(true))]);
    for flood in [Value::from_iter(keys), Value::from_iter(marked)] {
        let message = message(flood);
        assert!(
            message.len() < 2000 && message.ends_with("There are more"),
            "{message}"
        );
    }
}
