//! Request bodies of other servers. `docs/dialects.md` says which sources the expected values follow.

mod keys;
mod real_bodies;
mod refusals;
mod tools;

use proptest::collection::btree_map;
use proptest::prelude::*;
use proptest::sample::select;
use sampler_decode::Dialect::{self, *};
use sampler_decode::sampler_host::limits::MAX_HISTORY;
use sampler_decode::{BodyReader, GenerationParams, RequestBody};
use serde_json::{Value, json};

use crate::toy::{self, END, Toy, VOCAB, ids};
use crate::{assert_refused, generator, run, seeded};

/// A server's defaults for a chat, with `changes` in our own names.
fn expected(dialect: Dialect, changes: Value) -> GenerationParams {
    let of_all = json!({
        "max_tokens": MAX_HISTORY, "return_cumulative_logprob": false, "add_special_tokens": false,
    });
    let of_server = match dialect {
        LlamaCpp => json!({
            "temperature_last": true, "temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05,
            "penalty_last_n": 64,
        }),
        Ollama => json!({
            "temperature_last": true, "temperature": 0.8, "top_k": 40, "top_p": 0.9, "min_p": 0,
            "penalty_last_n": 64,
        }),
        _ => json!({"temperature": 1, "prompt_ignore_length": u32::MAX}),
    };
    let mut params = GenerationParams::default();
    for layer in [of_all, of_server, changes] {
        params.update(layer).unwrap();
    }
    params
}

/// The parameters, with a random seed unset.
fn pinned(mut request: RequestBody) -> GenerationParams {
    assert!(request.params.seed.is_some());
    request.params.seed.take_if(|_| request.has_random_seed);
    request.params
}

#[track_caller]
fn assert_read(dialect: Dialect, cases: &[(Value, Value)]) {
    for (body, changes) in cases {
        let request = dialect.read(body.clone());
        let params = pinned(request.unwrap_or_else(|error| panic!("{body}: {error}")));
        assert_eq!(params, expected(dialect, changes.clone()), "{body}");
    }
}

#[test]
fn a_dialect_is_found_by_its_name() {
    for &dialect in Dialect::ALL {
        assert_eq!(dialect.to_string().parse::<Dialect>().unwrap(), dialect);
    }
    assert_refused("tgi".parse::<Dialect>(), "llama.cpp");
}

#[test]
fn each_body_without_a_seed_gets_one_of_its_own() {
    for &dialect in Dialect::ALL {
        let reader = BodyReader::new(dialect);
        let seed = || reader.read(json!({})).unwrap().params.seed;
        assert_ne!(seed(), seed());
    }
}

#[test]
fn a_models_defaults_lie_between_the_servers_and_the_body() {
    let config = json!({
        "transformers_version": "4.51.0", "do_sample": false, "num_beams": 4, "top_k": 20,
        "top_p": 0.8, "eos_token_id": [1, 2], "max_new_tokens": 32, "stop_token_ids": [5], "seed": 3,
    });
    let read = |dialect, body| {
        let reader = BodyReader::new(dialect).model_defaults(config.clone());
        pinned(reader.unwrap().read(body).unwrap())
    };
    let ends = |params: GenerationParams| params.end_id(1).more_end_ids([2]).top_k(20);
    assert_eq!(
        read(LlamaCpp, json!({"top_p": 0.5, "seed": -1})),
        ends(expected(
            LlamaCpp,
            json!({"top_p": 0.5, "max_tokens": 32, "stop_token_ids": [5]})
        ))
    );
    let changes = json!({"top_p": 0.8, "max_tokens": 99, "stop_token_ids": [5, 6], "seed": 3});
    assert_eq!(
        read(Vllm, json!({"max_tokens": 99, "stop_token_ids": [6]})),
        ends(expected(Vllm, changes))
    );
    let misspelt = BodyReader::new(Vllm).model_defaults(json!({"temprature": 1}));
    assert_refused(misspelt, "`temprature`");
}

#[test]
fn llama_cpp_never_draws_an_end_id_that_vllm_only_passes() {
    let tokens = |dialect: Dialect| {
        let body = json!({"ignore_eos": true, "max_tokens": 3, "temperature": 0});
        let params = dialect.read(body).unwrap().params;
        let mut result = run(&mut generator(Toy::scripted(VOCAB, &[])), "a", &params);
        result.outputs.remove(0).token_ids
    };
    assert_eq!(tokens(Vllm), [END; 3]);
    assert_eq!(tokens(LlamaCpp), [VOCAB as u32 - 1; 3]);
}

#[test]
fn logprobs_have_the_bytes_of_tokens_that_split_a_character() {
    let body = json!({"logprobs": true, "top_logprobs": 2, "max_tokens": 2, "temperature": 0});
    let params = OpenAi.read(body).unwrap().params;
    let result = run(
        &mut generator(Toy::scripted(VOCAB, &ids("€"))),
        "a",
        &params,
    );
    let entries = result.outputs[0].logprobs.as_ref().unwrap();
    let own = entries.iter().flat_map(|entry| entry.bytes(&entry.token));
    assert!(own.eq("€".as_bytes()));
    assert_eq!(json!(entries[0])["top"][1]["bytes"], json!([0xac]));
}

#[test]
fn only_openai_lets_an_object_have_properties_that_it_does_not_list() {
    let followed = |dialect: Dialect, schema: &Value| {
        let format = json!({"type": "json_schema", "json_schema": {"schema": schema}});
        let request = dialect.read(json!({"response_format": format})).unwrap();
        json!(request.params.guided_decoding)["json"].take()
    };
    let open = json!({"properties": {"a": {}}});
    let closed = json!({"properties": {"a": {}}, "additionalProperties": false});
    let around =
        |inner| json!({"items": {"anyOf": [inner, {"const": open}]}, "$defs": {"x": inner}});
    assert_eq!(followed(LlamaCpp, &around(&open)), around(&closed));
    assert_eq!(followed(OpenAi, &open), open);
    for unchanged in [
        json!({"type": "object"}),
        json!({"properties": {"a": {}}, "additionalProperties": true}),
        json!({"properties": {"a": {}}, "required": ["b"]}),
        json!({"allOf": [open, {"properties": {"b": {}}, "required": ["b"]}]}),
    ] {
        assert_eq!(followed(Vllm, &unchanged), unchanged);
    }
}

#[test]
fn a_flood_of_keys_or_text_is_refused_briefly() {
    let keys = Value::from_iter((0..50_000).map(|key| (format!("key{key}"), json!(1))));
    let message = OpenAi.read(keys).unwrap_err().to_string();
    assert!(message.len() < 4000 && message.ends_with("There are more"));

    let reader = BodyReader::new(LlamaCpp).tokenizer(toy::tokenizer());
    let biases = json!({"logit_bias": vec![json!(["a".repeat(1000), 1]); 66]});
    assert_refused(reader.read(biases), "bytes of text");
    assert_refused(
        reader.read(json!({"samplers": "z".repeat(300)})),
        "256 entries",
    );
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaves = json!([
        null,
        true,
        false,
        -1,
        0,
        1,
        0.5,
        1e300,
        u64::MAX,
        i64::MIN,
        "",
        "json",
        "required",
        "json_schema",
        "structural_tag",
        "é",
    ]);
    let inner_keys = [
        "type",
        "json_schema",
        "schema",
        "function",
        "name",
        "json",
        "seed",
        "7",
    ];
    select(leaves.as_array().unwrap().clone()).prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            btree_map(select(inner_keys.to_vec()), inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

const KEYS_WITH_RULES: &[&str] = &[
    "format",
    "function_call",
    "functions",
    "grammar",
    "grammar_lazy",
    "json_schema",
    "logit_bias",
    "logprobs",
    "max_tokens",
    "mirostat",
    "n_probs",
    "options",
    "repetition_detection",
    "response_format",
    "samplers",
    "seed",
    "stop",
    "structured_outputs",
    "tool_choice",
    "tools",
    "top_k",
    "top_logprobs",
];

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_body_gives_checked_parameters_or_blames_the_request(
        dialect in select(Dialect::ALL),
        body in btree_map(select(KEYS_WITH_RULES), any_value(), 1..3),
    ) {
        let reader = BodyReader::new(dialect).tokenizer(toy::tokenizer());
        match reader.tool_call_markers("<c>", "</c>").read(Value::from_iter(body)) {
            Ok(request) => request.params.check().unwrap(),
            Err(error) => prop_assert!(error.is_bad_params(), "{error}"),
        }
    }
}

#[test]
fn a_schema_without_its_wrapper_is_refused_and_not_dropped() {
    let format =
        json!({"type": "json_schema", "json_schema": {"type": "object", "required": ["a"]}});
    for dialect in [OpenAi, Vllm] {
        assert_refused(
            dialect.read(json!({"response_format": format})),
            "a `name` and a `schema`",
        );
    }
}
