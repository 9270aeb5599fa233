//! Real models' logits, against transformers and llama.cpp, and between devices.

use serde_json::Value;

use crate::common::{DEVICES, assert_near, fixture, fixture_cases, run, sampler};

/// A top-p cut that is this close to a token's edge may fall on either side of it in `f32`.
const DECISIVE_MARGIN: f64 = 1e-5;

fn run_case(case: &Value, device: &str) -> Value {
    let mut params = case["params"].as_object().unwrap().clone();
    if let Some(sequences) = params.remove("bad_token_ids") {
        params.insert("bad_token_sequences".into(), sequences);
    }
    params.entry("temperature").or_insert(1.into());
    run(sampler("sample")
        .arg(fixture(case["logits"].as_str().unwrap()))
        .args([
            "--row",
            &case["row"].to_string(),
            "--prompt-ids",
            &case["history"].to_string(),
        ])
        .args([
            "--params",
            &Value::from(params).to_string(),
            "--device",
            device,
        ])
        .args(["--logprobs", "5", "--logprobs-mode", "processed", "--json"]))
    .line()
}

#[test]
fn kept_counts_and_logprobs_match_transformers() {
    check_cases("transformers-cases.json", 60);
}

#[test]
fn further_filters_and_orders_match_llama_cpp_and_transformers() {
    check_cases("chain-cases.json", 56);
}

fn check_cases(file: &str, count: usize) {
    let cases = fixture_cases(file);
    assert_eq!(cases.len(), count);
    for case in &cases {
        println!(
            "{} row {} with {}",
            case["logits"], case["row"], case["params"]
        );
        let line = run_case(case, "cpu");
        for device in &DEVICES[1..] {
            assert_eq!(run_case(case, device), line);
        }

        let narrow = |side| {
            case["margin"][side]
                .as_f64()
                .is_some_and(|gap| gap < DECISIVE_MARGIN)
        };
        let slack = if narrow("below") || narrow("above") {
            1.0
        } else {
            0.0
        };
        assert_near(&line["kept"], case["kept_count"].as_f64().unwrap(), slack);
        for (place, id) in case["top_ids"].as_array().unwrap().iter().enumerate() {
            let entry = &line["logprobs"][place];
            assert_eq!((&entry["id"], &entry["rank"]), (id, &(place + 1).into()));
            assert_near(
                &entry["logprob"],
                case["top_logprobs"][place].as_f64().unwrap(),
                1e-4,
            );
        }
    }
}

#[test]
fn the_shipped_file_gives_the_tokens_that_its_note_lists() {
    let lines = run(sampler("sample")
        .arg(fixture("../../data/logits.npy"))
        .arg("--json"))
    .lines();
    let tokens: Vec<_> = lines.iter().map(|line| line["tokens"][0].clone()).collect();
    assert_eq!(tokens, [7042, 2664, 1805, 808]);
}

#[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
#[test]
fn both_devices_print_the_same_under_each_filter() {
    for file in ["logits/gpt2.npy", "logits/smollm2-135m-instruct.npy"] {
        for filter in [
            "--temperature 0",
            "--temperature 0.8",
            "--top-k 50",
            "--top-p 0.9",
            "--min-p 0.05",
            "--temperature 1.5 --top-k 2000 --top-p 0.95 --min-p 0.001",
        ] {
            let [cpu, cuda] = ["cpu", "cuda"].map(|device| {
                let args = ["--seed", "7", "--draws", "2", "--json", "--device", device];
                run(sampler("sample")
                    .arg(fixture(file))
                    .args(filter.split(' '))
                    .args(args))
                .lines()
            });
            assert_eq!(cpu.len(), 16);
            assert_eq!(cuda, cpu, "{file} with {filter}");
        }
    }
}
