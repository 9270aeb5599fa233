//! The bodies in `requests.jsonl`, which follow the servers' own examples and SillyTavern's presets.

use sampler_decode::Dialect;
use serde_json::{Value, json};

use super::{expected, pinned};

const BODIES: &str = include_str!("../../../../tests/fixtures/requests.jsonl");

/// What SillyTavern sends for other servers. `samplers` is here for its `tfs_z`.
const TAVERN_IGNORED: &str = "add_bos_token max_new_tokens max_tokens min_tokens mirostat_mode \
    repetition_penalty sampler_seed samplers skew smoothing_factor stopping_strings tfs tfs_z top_a typical";

/// Its list of samplers lacks `penalties`, so that they are off whatever their values.
fn tavern(
    temperature: f64,
    top_k: u32,
    top_p: f64,
    min_p: f64,
    typical_p: f64,
    repeat: f64,
) -> Value {
    json!({
        "temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p,
        "typical_p": typical_p, "repetition_penalty": repeat, "penalty_last_n": 0,
        "frequency_penalty": 0, "presence_penalty": 0, "dry_multiplier": 0, "mirostat": 0,
        "samplers": ["top_k", "typ_p", "top_p", "min_p", "temperature"],
        "max_tokens": 250, "stop": ["\nUser:"], "add_special_tokens": true,
    })
}

/// For each body: how its parameters differ from the server's defaults, the keys for the caller, and
/// those that are ignored.
fn pins() -> Vec<(Value, &'static str, &'static str)> {
    let count = json!({"json": {
        "type": "object",
        "properties": {"count": {"type": "integer", "minimum": 0, "maximum": 99}},
        "required": ["count"],
        "additionalProperties": false,
    }});
    let mut mirostat = tavern(1.0, 0, 1.0, 0.0, 1.0, 1.0);
    (mirostat["mirostat"], mirostat["samplers"]) = (json!(2), Value::Null);
    let from_tavern = |changes| (changes, "cache_prompt prompt", TAVERN_IGNORED);
    vec![
        // OpenAI
        (json!({}), "messages model", ""),
        (json!({}), "messages model stream", ""),
        (json!({"logprobs": 2}), "messages model", ""),
        (
            json!({"max_tokens": 7, "temperature": 0, "add_special_tokens": true}),
            "model prompt stream",
            "",
        ),
        // Ollama
        (json!({"temperature": 0}), "model prompt stream suffix", ""),
        (
            json!({"guided_decoding": {"json_object": true}}),
            "model prompt stream",
            "",
        ),
        (
            json!({
                "seed": 42, "max_tokens": 100, "top_k": 20, "typical_p": 0.7, "penalty_last_n": 33,
                "repetition_penalty": 1.2, "presence_penalty": 1.5, "frequency_penalty": 1,
                "stop": ["\n", "user:"],
            }),
            "draft_num_predict main_gpu model num_batch num_ctx num_gpu num_keep num_thread prompt stream use_mmap",
            "numa penalize_newline",
        ),
        (
            json!({"temperature": 0, "guided_decoding": count}),
            "messages model stream",
            "",
        ),
        (json!({}), "messages model stream tools", ""),
        // llama.cpp
        (
            json!({
                "samplers": ["penalties", "dry", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"],
                "dynatemp_range": 0, "dynatemp_exponent": 1, "typical_p": 1, "xtc_probability": 0,
                "xtc_threshold": 0.1, "repetition_penalty": 1, "presence_penalty": 0,
                "frequency_penalty": 0, "dry_multiplier": 0, "dry_base": 1.75, "dry_allowed_length": 2,
                "dry_penalty_last_n": u32::MAX,
            }),
            "cache_prompt messages stream timings_per_token",
            "",
        ),
        (
            json!({"max_tokens": 128, "add_special_tokens": true}),
            "prompt",
            "",
        ),
        (
            json!({"guided_decoding": count, "add_special_tokens": true}),
            "prompt",
            "",
        ),
        // vLLM
        (
            json!({"guided_decoding": {"choice": ["up", "down"]}}),
            "messages model",
            "",
        ),
        (json!({"guided_decoding": count}), "messages model", ""),
        (
            json!({
                "max_tokens": 16, "temperature": 0.6, "top_k": 0, "top_p": 0.6, "presence_penalty": 0,
                "frequency_penalty": 0, "add_special_tokens": true,
            }),
            "prompt",
            "max_new_tokens",
        ),
        // SillyTavern, for llama.cpp
        from_tavern(tavern(0.87, 85, 0.99, 0.0, 0.68, 1.01)),
        from_tavern(tavern(0.7, 40, 0.5, 0.0, 1.0, 1.2)),
        from_tavern(mirostat),
        from_tavern(tavern(1.01, 91, 0.21, 0.0, 1.0, 1.21)),
        from_tavern(tavern(1.25, 0, 1.0, 0.1, 1.0, 1.0)),
    ]
}

/// The keys in order, with those of `options` in its place.
fn keys(fields: &serde_json::Map<String, Value>) -> String {
    let options = fields.get("options").and_then(Value::as_object);
    let keys = fields
        .keys()
        .chain(options.into_iter().flat_map(|inner| inner.keys()));
    let mut keys = Vec::from_iter(keys.map(String::as_str).filter(|&key| key != "options"));
    keys.sort_unstable();
    keys.join(" ")
}

#[test]
fn each_gives_its_pinned_parameters_and_hands_back_the_rest() {
    assert_eq!(BODIES.lines().count(), pins().len());
    for (line, (changes, rest, ignored)) in BODIES.lines().zip(pins()) {
        let case: Value = serde_json::from_str(line).unwrap();
        let dialect: Dialect = case["dialect"].as_str().unwrap().parse().unwrap();
        let request = dialect.read(case["body"].clone()).unwrap();
        assert_eq!(
            (&*keys(&request.rest), &*keys(&request.ignored)),
            (rest, ignored),
            "{line}"
        );
        assert_eq!(pinned(request), expected(dialect, changes), "{line}");
    }
}
