//! Each server's special values and older spellings.

use sampler_decode::BodyReader;
use sampler_decode::Dialect::*;
use serde_json::{Value, json};

use super::assert_read;
use crate::toy::{self, VOCAB, ids};

fn guide(form: Value) -> Value {
    json!({"guided_decoding": form})
}

#[test]
fn openai() {
    let schema = json!({"type": "array"});
    let format = |strict| {
        let inner = json!({"name": "list", "schema": schema, "strict": strict});
        json!({"response_format": {"type": "json_schema", "json_schema": inner}})
    };
    assert_read(
        OpenAi,
        &[
            (
                json!({"top_p": null, "top_k": null, "modalities": ["text"]}),
                json!({}),
            ),
            (
                json!({"max_tokens": 5, "max_completion_tokens": 6}),
                json!({"max_tokens": 6}),
            ),
            (
                json!({"seed": -1, "n": 2}),
                json!({"seed": u64::MAX, "n": 2}),
            ),
            (
                json!({"logit_bias": {"7": -100}, "stop": "x"}),
                json!({"logit_bias": {"7": -100}, "stop": ["x"]}),
            ),
            (json!({"logprobs": true}), json!({"logprobs": 0})),
            (json!({"logprobs": false, "top_logprobs": 0}), json!({})),
            (
                json!({"prompt": "a", "logprobs": 3, "echo": true}),
                json!({"logprobs": 3, "prompt_logprobs": 3, "max_tokens": 16, "add_special_tokens": true}),
            ),
            (json!({"response_format": {"type": "text"}}), json!({})),
            (
                json!({"response_format": {"type": "json_object"}}),
                guide(json!({"json_object": true})),
            ),
            (format(false), guide(json!({"json": schema}))),
            (format(true), guide(json!({"json": schema, "strict": true}))),
        ],
    );
}

#[test]
fn vllm() {
    let min_p_first = [
        "penalties",
        "dry",
        "temperature",
        "top_n_sigma",
        "min_p",
        "top_k",
        "top_p",
        "typ_p",
        "epsilon_cutoff",
        "eta_cutoff",
        "xtc",
    ];
    let tags = json!({
        "type": "structural_tag", "triggers": ["<f"],
        "structures": [{"begin": "<f>", "schema": {}, "end": "</f>"}],
    });
    let options = |options| json!({"structured_outputs": options});
    assert_read(
        Vllm,
        &[
            (
                json!({"seed": -1, "truncate_prompt_tokens": -1, "thinking_token_budget": -1}),
                json!({}),
            ),
            (
                json!({"watermarking": false, "repetition_detection": {"max_pattern_size": 0}}),
                json!({}),
            ),
            (json!({"length_penalty": 2, "typical_p": 0.5}), json!({})),
            (
                json!({"min_p": 0.1}),
                json!({"min_p": 0.1, "samplers": min_p_first}),
            ),
            (json!({"temperature": 1e-4}), json!({"temperature": 0.01})),
            (
                json!({"logit_bias": {"1": -1e4, "2": 3}}),
                json!({"logit_bias": {"1": -100, "2": 3}}),
            ),
            (
                json!({"bad_words": ["no"], "allowed_token_ids": [4]}),
                json!({"bad": "no", "allowed_token_ids": [4]}),
            ),
            (
                json!({"logprobs": true, "top_logprobs": 5, "logprob_token_ids": [9]}),
                json!({"logprobs": 0, "logprob_token_ids": [9]}),
            ),
            (
                json!({"thinking_token_budget": 8}),
                json!({"reasoning_budget_tokens": 8}),
            ),
            (json!({"guided_regex": "a+"}), guide(json!({"regex": "a+"}))),
            (
                json!({"response_format": tags}),
                guide(json!({"structural_tag": tags})),
            ),
            (
                options(json!({"choice": ["a"], "regex": null, "_backend": "x"})),
                guide(json!({"choice": ["a"]})),
            ),
            (
                options(json!({"json": "{}", "disable_any_whitespace": true})),
                guide(json!({"json": {}})),
            ),
        ],
    );

    let beams = Vllm
        .read(json!({"use_beam_search": true, "n": 3, "top_p": 0.5}))
        .unwrap();
    let params = beams.params;
    assert_eq!(
        (params.n, params.length_penalty, params.top_p),
        (3, Some(1.0), None)
    );
    assert_eq!(Value::from(beams.ignored), json!({"top_p": 0.5}));
}

#[test]
fn llama_cpp() {
    let grammar = r#"root ::= "a""#;
    let triggers = json!([{"type": 1, "value": "a"}]);
    assert_read(
        LlamaCpp,
        &[
            (
                json!({"n_predict": -1, "max_tokens": 5, "seed": u32::MAX}),
                json!({}),
            ),
            (
                json!({"n_probs": 0, "dry_base": 0.5, "stop": [""], "t_max_predict_ms": -1}),
                json!({}),
            ),
            (
                json!({"n": 3, "n_cmpl": 2, "seed": 0}),
                json!({"n": 2, "seed": 0}),
            ),
            (
                json!({"temperature": -1, "top_k": -5, "top_p": 2, "min_p": -1, "mirostat": 3}),
                json!({"temperature": 0, "top_k": 0, "top_p": 1, "min_p": 0, "mirostat": 2}),
            ),
            (
                json!({"repeat_last_n": -1}),
                json!({"penalty_last_n": u32::MAX}),
            ),
            (json!({"logprobs": true}), json!({"logprobs": 20})),
            (
                json!({"n_probs": 4, "post_sampling_probs": true}),
                json!({"logprobs": 4, "logprobs_mode": "processed"}),
            ),
            (
                json!({"samplers": ["Top-K", "nucleus", "temp", "adaptive_p"]}),
                json!({"samplers": ["top_k", "top_p", "temperature"]}),
            ),
            (
                json!({"samplers": "fst", "adaptive_target": 0.5}),
                json!({"samplers": ["top_n_sigma", "temperature"]}),
            ),
            (
                json!({"logit_bias": [[3, 1], [4, false], [3, 0.5]]}),
                json!({"logit_bias": {"3": 1.5, "4": "-Infinity"}}),
            ),
            (
                json!({"json_schema": {}}),
                guide(json!({"json_object": true})),
            ),
            (
                json!({"response_format": {"type": "json_object", "schema": {"type": "null"}}}),
                guide(json!({"json": {"type": "null"}})),
            ),
            (
                json!({"grammar": grammar, "grammar_triggers": triggers}),
                guide(json!({"grammar": grammar})),
            ),
            (
                json!({"grammar": grammar, "grammar_triggers": triggers, "grammar_lazy": true}),
                json!({"guided_decoding": {"grammar": grammar}, "grammar_triggers": ["a"]}),
            ),
            (
                json!({"thinking_budget_tokens": 0, "reasoning_budget_end_tag": "]", "reasoning_budget_message": "."}),
                json!({"reasoning_budget_tokens": 0, "reasoning_end_str": "]", "reasoning_budget_message": "."}),
            ),
        ],
    );
}

#[test]
fn llama_cpp_biases_each_token_of_a_text() {
    let reader = BodyReader::new(LlamaCpp).tokenizer(toy::tokenizer());
    let [c, d] = ids("cd")[..] else { panic!() };
    for biases in [
        json!([["cd", -1], [d, -1], [VOCAB, 5]]),
        json!({"cd": -1, d.to_string(): -1, VOCAB.to_string(): 5}),
    ] {
        let request = reader.read(json!({"logit_bias": biases})).unwrap();
        assert_eq!(request.params.logit_bias, [(c, -1.0), (d, -2.0)].into());
    }
}

#[test]
fn ollama() {
    assert_read(
        Ollama,
        &[
            (
                json!({"options": {"num_predict": -2, "seed": -1, "typical_p": 0}, "format": ""}),
                json!({}),
            ),
            (
                json!({"options": {"mirostat": 1}, "temperature": 0, "top_logprobs": 2}),
                json!({}),
            ),
            (
                json!({"logprobs": true, "top_logprobs": 2}),
                json!({"logprobs": 2}),
            ),
            (
                json!({"prompt": "a", "raw": true}),
                json!({"add_special_tokens": true}),
            ),
        ],
    );
}
