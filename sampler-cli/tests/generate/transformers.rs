//! Generations against transformers' on the same model.

use serde_json::{Value, json};

use crate::common::{DEVICES, assert_near, fixture_cases};
use crate::{generate, reference_row};

/// Plain greedy decoding, a beam search and a repetition penalty.
const QUICK_CASES: [usize; 3] = [0, 4, 7];

fn assert_matches(case: &Value, device: &str) {
    println!("{} with {}", case["prompt"], case["params"]);
    let result = generate(
        case["prompt"].as_str().unwrap(),
        &case["params"],
        &["--device", device],
    );
    let (outputs, expected) = (
        result["outputs"].as_array().unwrap(),
        case["outputs"].as_array().unwrap(),
    );
    assert_eq!(outputs.len(), expected.len());
    for (output, expected) in outputs.iter().zip(expected) {
        for field in ["token_ids", "text", "finish_reason"] {
            assert_eq!(output[field], expected[field]);
        }
        assert_near(
            &output["cumulative_logprob"],
            expected["raw_logprob_sum"].as_f64().unwrap(),
            2e-3,
        );
    }
}

#[test]
fn a_few_cases_match() {
    let cases = fixture_cases("generations.json");
    for device in DEVICES {
        QUICK_CASES
            .iter()
            .for_each(|&index| assert_matches(&cases[index], device));
    }
}

#[test]
#[ignore = "slow"]
fn all_cases_match() {
    let cases = fixture_cases("generations.json");
    assert_eq!(cases.len(), 18);
    cases.iter().for_each(|case| assert_matches(case, "cpu"));
}

#[test]
fn the_chat_template_gives_transformers_prompt() {
    let chat = reference_row(10);
    let result = generate(
        "Explain why the sky is blue.",
        &json!({"max_tokens": 1}),
        &["--chat"],
    );
    assert_eq!(result["prompt_token_ids"], chat["prompt_ids"]);
    assert_eq!(result["outputs"][0]["token_ids"], json!([chat["top_id"]]));
}
