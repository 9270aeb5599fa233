//! Request bodies, with their own prompts.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Outcome, fixture, json_lines};
use crate::{generate, run_model};

fn serve(dialect: &str, body: &Value, args: &[&str]) -> Outcome {
    let body = body.to_string();
    let usual = [
        "--dialect",
        dialect,
        "--params",
        &body,
        "--seed",
        "1",
        "--json",
    ];
    run_model(&[&usual, args].concat())
}

#[test]
fn every_real_body_is_served() {
    let prompt_ids =
        |args| generate("Hi", &json!({"max_tokens": 1}), args)["prompt_token_ids"].take();
    let (plain, chat) = (prompt_ids(&[]), prompt_ids(&["--chat"]));
    let cases = json_lines(&fs::read_to_string(fixture("requests.jsonl")).unwrap());
    assert_eq!(cases.len(), 20);
    for case in cases {
        let (dialect, body) = (case["dialect"].as_str().unwrap(), &case["body"]);
        let result = serve(dialect, body, &["--max-tokens", "3"]).line();
        let is_chat = dialect == "ollama" || body["messages"].is_array();
        assert_eq!(
            &result["prompt_token_ids"],
            if is_chat { &chat } else { &plain },
            "{case}"
        );

        let output = &result["outputs"][0];
        let text = output["text"].as_str().unwrap();
        assert!(!text.is_empty(), "{case}");
        if let Some(choices) = body["guided_choice"].as_array() {
            assert!(choices.contains(&output["text"]), "{text}");
        }
        if ["format", "json_schema", "guided_json"]
            .iter()
            .any(|key| !body[key].is_null())
        {
            assert!(text.starts_with('{'), "{case}: {text}");
        }
        if body["logprobs"] == true {
            let entries = output["logprobs"].as_array().unwrap().iter();
            let bytes = entries.flat_map(|entry| entry["bytes"].as_array().unwrap().clone());
            assert_eq!(bytes.collect::<Value>(), json!(text.as_bytes()));
        }
    }
}

#[test]
fn a_required_tool_call_parses() {
    let city = json!({"type": "object", "properties": {"city": {"enum": ["Rome"]}}, "required": ["city"], "additionalProperties": false});
    let body = json!({
        "messages": [{"role": "user", "content": "Is it raining in Rome?"}],
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": city}}],
        "tool_choice": "required", "temperature": 0, "max_tokens": 60,
    });
    let result = serve("openai", &body, &[]).line();
    let call: Value = serde_json::from_str(result["outputs"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!(
        call,
        json!({"name": "weather", "arguments": {"city": "Rome"}})
    );
}

#[test]
fn a_bias_by_text_goes_through_the_models_tokenizer() {
    let body = json!({"prompt": "Hi", "n_predict": 2, "logit_bias": [[" plum", 100]]});
    assert_eq!(
        serve("llama.cpp", &body, &[]).line()["outputs"][0]["text"],
        " plum plum"
    );
}

#[test]
fn a_prompt_that_is_more_than_text_is_refused() {
    let image = json!({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]});
    serve("openai", &image, &[]).assert_refused(2, "only text");
    let images = json!({"prompt": "Hi", "images": ["AAAA"]});
    serve("ollama", &images, &[]).assert_refused(2, "`images`");
}

#[test]
fn named_tokens_come_with_their_logprobs_and_bytes() {
    let prompt = "Q: What is the capital of France?\nA:";
    let body = json!({"prompt": prompt, "max_tokens": 1, "logit_bias": {"7042": 100}, "logprobs": 1, "logprob_token_ids": [7042]});
    let entry = serve("vllm", &body, &[]).line()["outputs"][0]["logprobs"][0].take();
    assert_eq!(
        entry["named"],
        json!([{"id": 7042, "logprob": entry["logprob"], "bytes": b" Paris"}])
    );
}
