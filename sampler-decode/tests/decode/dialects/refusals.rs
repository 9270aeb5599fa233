//! Keys that have a bad value, or that cannot be honoured.

use sampler_decode::Dialect::*;
use sampler_decode::Error;
use serde_json::json;

use crate::assert_refused;

#[test]
fn a_refusal_names_the_key_as_the_body_has_it() {
    for (dialect, body, key, words) in [
        (
            OpenAi,
            json!({"response_format": {"type": "json_object"}, "guided_decoding": {}}),
            "guided_decoding",
            "no key",
        ),
        (OpenAi, json!({"top_k": 5}), "top_k", "no key of OpenAI's"),
        (
            OpenAi,
            json!({"top_logprobs": 5}),
            "top_logprobs",
            "needs `logprobs`",
        ),
        (
            OpenAi,
            json!({"max_completion_tokens": 0}),
            "max_completion_tokens",
            "1 or more",
        ),
        (
            OpenAi,
            json!({"modalities": ["audio"]}),
            "modalities",
            "not supported",
        ),
        (
            OpenAi,
            json!({"response_format": {"type": "json_schema"}}),
            "response_format",
            "needs",
        ),
        (
            OpenAi,
            json!({"response_format": {"type": "xml"}}),
            "response_format",
            "xml",
        ),
        (
            Vllm,
            json!({"guided_choice": []}),
            "guided_choice",
            "is empty",
        ),
        (
            Vllm,
            json!({"guided_json": {}, "guided_regex": "a"}),
            "guided_regex",
            "`guided_json`",
        ),
        (
            Vllm,
            json!({"watermarking": true}),
            "watermarking",
            "not supported",
        ),
        (
            Vllm,
            json!({"repetition_detection": {"max_pattern_size": 4}}),
            "repetition_detection",
            "not",
        ),
        (
            Vllm,
            json!({"truncate_prompt_tokens": 4, "truncation_side": "right"}),
            "truncation_side",
            "not",
        ),
        (LlamaCpp, json!({"mirostat": 1}), "mirostat", "Mirostat 1"),
        (
            LlamaCpp,
            json!({"samplers": "ma", "adaptive_target": 0.5}),
            "samplers",
            "`adaptive_p`",
        ),
        (
            LlamaCpp,
            json!({"samplers": ["infill"]}),
            "samplers",
            "`infill`",
        ),
        (
            LlamaCpp,
            json!({"n_indent": 4}),
            "n_indent",
            "not supported",
        ),
        (
            LlamaCpp,
            json!({"repeat_penalty": 0}),
            "repeat_penalty",
            "above 0",
        ),
        (
            LlamaCpp,
            json!({"logit_bias": [["a", 1]]}),
            "logit_bias",
            "tokenizer",
        ),
        (
            LlamaCpp,
            json!({"grammar": "a", "grammar_lazy": true}),
            "grammar_lazy",
            "`grammar_triggers`",
        ),
        (
            Ollama,
            json!({"options": {"repeat_last_n": "all"}}),
            "options.repeat_last_n",
            "whole number",
        ),
        (Ollama, json!({"options": 1}), "options", "an object"),
        (Ollama, json!({"format": "xml"}), "format", "JSON schema"),
    ] {
        match dialect.read(body.clone()) {
            Err(Error::Param { field, problem }) if field == key && problem.contains(words) => {}
            other => panic!("{body} gave {other:?}"),
        }
    }
    assert_refused(
        LlamaCpp.read(json!({"n_predict": "x", "n_indent": 1})),
        "Also, `n_indent`",
    );
    assert_refused(Ollama.read(json!([])), "not a JSON object");
}
