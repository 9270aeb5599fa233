//! What a generation reports, and how it is printed.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::common::{assert_near, fixture, fixture_cases, numbers, sampler};
use crate::{VOCAB, generate, reference_row, run_model, take_turn};

const STORY: &str = "The lighthouse keeper opened the door and";

fn transformers_logits(row: usize) -> Vec<f64> {
    const HEADER_BYTES: usize = 128;
    let file = fs::read(fixture("logits/smollm2-135m-instruct.npy")).unwrap();
    let values = &file[HEADER_BYTES..].as_chunks().0[row * VOCAB..][..VOCAB];
    values
        .iter()
        .map(|&bytes| f32::from_le_bytes(bytes).into())
        .collect()
}

#[track_caller]
fn assert_is_logprob_in(entry: &Value, row: &[f64]) {
    let logit = row[entry["id"].as_u64().unwrap() as usize];
    assert_near(
        &entry["logprob"],
        logit - row.iter().map(|x| x.exp()).sum::<f64>().ln(),
        1e-4,
    );
    assert_eq!(
        entry["rank"],
        1 + row.iter().filter(|&&x| x > logit).count()
    );
}

#[test]
fn context_logits_match_transformers_and_give_the_prompt_logprobs() {
    let reference = reference_row(12);
    let params = json!({"max_tokens": 1, "return_context_logits": true, "prompt_logprobs": 2});
    let result = generate(reference["prompt"].as_str().unwrap(), &params, &[]);
    let prompt = reference["prompt_ids"].as_array().unwrap();
    assert_eq!(
        result["context_logits"]["shape"],
        json!([prompt.len(), VOCAB])
    );
    let logits = numbers(&result["context_logits"]["values"]);
    let last = logits.rchunks(VOCAB).next().unwrap();
    let errors = last
        .iter()
        .zip(transformers_logits(12))
        .map(|(ours, theirs)| (ours - theirs).abs());
    let error = errors.fold(0.0, f64::max);
    println!("the logits are within {error:e} of transformers'");
    assert!(error < 1e-3);

    let entries = result["prompt_logprobs"].as_array().unwrap();
    assert_eq!(entries.len(), prompt.len() - 1);
    for ((entry, id), row) in entries.iter().zip(&prompt[1..]).zip(logits.chunks(VOCAB)) {
        assert_eq!([&entry["id"], &entry["top"][1]["rank"]], [id, &json!(2)]);
        assert_is_logprob_in(entry, row);
        assert_is_logprob_in(&entry["top"][1], row);
    }
}

#[test]
fn generation_logits_give_the_logprobs_and_come_with_hidden_states() {
    let params = json!({
        "max_tokens": 3, "temperature": 1.5, "logprobs": 0,
        "return_generation_logits": true, "additional_model_outputs": "hidden_states",
    });
    let output = generate(STORY, &params, &[])["outputs"][0].take();
    assert_eq!(output["generation_logits"]["shape"], json!([3, VOCAB]));
    assert_eq!(
        output["additional_outputs"]["hidden_states"]["shape"],
        json!([3, 576])
    );
    for (step, row) in numbers(&output["generation_logits"]["values"])
        .chunks(VOCAB)
        .enumerate()
    {
        assert_eq!(output["logprobs"][step]["id"], output["token_ids"][step]);
        assert_is_logprob_in(&output["logprobs"][step], row);
    }
}

#[test]
fn one_stop_string_is_a_list_of_one() {
    let output = generate(STORY, &json!({"stop": "irl, Em"}), &[])["outputs"][0].take();
    assert_eq!(
        [&output["text"], &output["finish_reason"]],
        [" a young g", "stop"]
    );
    assert_eq!(
        generate(STORY, &json!({}), &["--stop", "x", "--stop", "irl, Em"])["outputs"][0],
        output
    );
}

#[test]
#[ignore = "slow"]
fn a_generation_config_gives_transformers_beams() {
    let case = &fixture_cases("generations.json")[5];
    let config = json!({
        "_from_model_config": true, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2,
        "num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 24, "transformers_version": "4.42.3",
    });
    let result = generate(case["prompt"].as_str().unwrap(), &config, &[]);
    for beam in 0..3 {
        assert_eq!(
            result["outputs"][beam]["token_ids"],
            case["outputs"][beam]["token_ids"]
        );
    }
}

#[test]
fn without_json_the_text_is_printed() {
    let args = ["--prompt", STORY, "--max-tokens", "3"];
    assert_eq!(run_model(&args).text(), " a young girl\n");

    let several = json!({"n": 2, "temperature": 1, "max_tokens": 3});
    let outputs = generate(STORY, &several, &[])["outputs"].take();
    let printed = run_model(&["--prompt", STORY, "--params", &several.to_string()]).text();
    let [first, second] = [0, 1].map(|index| outputs[index]["text"].as_str().unwrap());
    assert_ne!(first, second);
    assert!(
        printed.find(first).unwrap() < printed.find(second).unwrap(),
        "{printed}"
    );
}

#[test]
fn a_limit_that_cuts_the_text_short_is_named() {
    let notes = |args: &[&str]| {
        let outcome = run_model(args);
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
        outcome.stderr
    };
    assert_eq!(
        notes(&["--chat", "--prompt", "Explain how a bicycle works."]),
        "note: the output was cut short by --max-tokens 32\n"
    );
    let several = r#"{"n": 2, "temperature": 1, "max_tokens": 1}"#;
    assert_eq!(
        notes(&["--prompt", STORY, "--params", several, "--json"]),
        "note: 2 of 2 outputs were cut short by --max-tokens 1\n"
    );
    assert_eq!(notes(&["--prompt", STORY, "--stop", "young"]), "");
}

#[test]
fn the_speed_goes_to_standard_error() {
    let outcome = run_model(&["--prompt", STORY, "--max-tokens", "3", "--speed"]);
    assert!(
        outcome.stderr.contains("3 tokens from 3 model calls at"),
        "{outcome:?}"
    );
    assert_eq!(outcome.text(), " a young girl\n");
}

#[test]
fn text_streams_and_a_closed_pipe_ends_it_quietly() {
    let _turn = take_turn();
    let mut command = sampler("generate");
    // Were the text held back, or the pipe's closing missed, this would run for many minutes.
    command.args([
        "--prompt",
        STORY,
        "--params",
        r#"{"max_tokens": 8000, "ignore_eos": true}"#,
    ]);
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut start = [0; 2];
    child.stdout.take().unwrap().read_exact(&mut start).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (&start, output.status.code(), &*output.stderr),
        (b" a", Some(0), &b""[..])
    );
}
