//! `sampler sample` with `--method` and `--probs`.

use half::{bf16, f16};
use serde_json::{Value, json};

use crate::common::{json_lines, numbers};
use crate::{fixture_json, on_real_row, piped};

/// A safetensors file of `rows`, rounded to f32 and then to `dtype`.
fn tensor(rows: &Value, dtype: &str) -> Vec<u8> {
    let rows = Vec::from_iter(rows.as_array().unwrap().iter().map(numbers));
    let encode = |p: f32| match dtype {
        "f64" => f64::from(p).to_le_bytes().to_vec(),
        "f32" => p.to_le_bytes().to_vec(),
        "f16" => f16::from_f32(p).to_le_bytes().to_vec(),
        _ => bf16::from_f32(p).to_le_bytes().to_vec(),
    };
    let data = rows.iter().flatten().flat_map(|&p| encode(p as f32));
    safetensors(dtype, [rows.len(), rows[0].len()], data.collect())
}

fn safetensors(dtype: &str, shape: [usize; 2], data: Vec<u8>) -> Vec<u8> {
    let entry =
        json!({"dtype": dtype.to_uppercase(), "shape": shape, "data_offsets": [0, data.len()]});
    let header = json!({ "probs": entry }).to_string().into_bytes();
    [(header.len() as u64).to_le_bytes().to_vec(), header, data].concat()
}

#[test]
fn logits_and_probabilities_give_torchs_tokens() {
    let file = fixture_json("torch-multinomial.json");
    let line = |list: &Value| {
        format!(
            "sample --json --method torch-cpu --draws 20 --seed {}",
            list["seed"]
        )
    };
    for list in file["small"]["draws"].as_array().unwrap() {
        let drawn = piped(
            &(line(list) + " --probs"),
            file["small"]["probs"].to_string(),
        )
        .line();
        assert_eq!(
            drawn,
            json!({"row": 0, "tokens": list["tokens"], "kept": 7})
        );
    }
    for case in file["real"].as_array().unwrap() {
        let list = &case["draws"][2];
        assert_eq!(
            on_real_row(&line(list), case).line()["tokens"],
            list["tokens"]
        );
    }
}

#[test]
fn a_batch_gives_torchs_tokens_in_the_files_type() {
    for release in ["torch-replay-2.15.json", "torch-replay-2.16.json"] {
        let file = fixture_json(release);
        for case in file["draws"].as_array().unwrap() {
            let text = |field: &str| case[field].as_str().unwrap();
            let Some(rows) = file["inputs"][text("input")].get("values") else {
                continue;
            };
            let calls = case["calls"].as_array().unwrap();
            let (method, samples, seed) = (text("method"), &case["num_samples"], &case["seed"]);
            let line = format!(
                "sample --json --probs --batch --method {method} --num-samples {samples} --seed {seed} --draws {}",
                calls.len()
            );
            let lines = piped(&line, tensor(rows, text("dtype"))).lines();
            assert_eq!(lines.len(), rows.as_array().unwrap().len());

            let (samples, vocab) = (samples.as_u64().unwrap() as usize, numbers(&rows[0]).len());
            for (row, line) in lines.iter().enumerate() {
                let own = calls
                    .iter()
                    .flat_map(|call| &call.as_array().unwrap()[row * samples..][..samples]);
                let expected = Vec::from_iter(own.map(|token| (*token != vocab).then_some(token)));
                assert_eq!(line["tokens"], json!(expected), "{case}");
            }
        }
    }
}

#[test]
fn f64_probabilities_are_not_narrowed() {
    let file = safetensors(
        "f64",
        [1, 2],
        [1e-300, 1e-200].map(f64::to_le_bytes).concat(),
    );
    for method in ["torch-cpu", "default"] {
        let drawn = piped(&format!("sample --json --probs --method {method}"), &file).line();
        assert_eq!(drawn, json!({"row": 0, "tokens": [1], "kept": 2}));
    }
}

#[test]
fn without_batch_every_row_starts_from_the_seed() {
    let lines = piped(
        "sample --json --method torch-cuda --draws 30",
        "[[0, 0, 0], [5, 5, 5]]",
    )
    .lines();
    assert_eq!(lines[0]["tokens"], lines[1]["tokens"]);
    let later = piped(
        "sample --json --method torch-cuda --draws 20 --cuda-offset 40",
        "[0, 0, 0]",
    )
    .line();
    assert_eq!(
        numbers(&later["tokens"]),
        numbers(&lines[0]["tokens"])[10..]
    );
}

#[test]
fn parameters_shape_the_row_for_every_kind_of_input() {
    let logits = json!([0.125_f64, 0.25, 0.125, 0.5].map(f64::ln)).to_string();
    let tokens = |args: &str, row: &str| {
        piped(&format!("sample --json --draws 200 {args}"), row).line()["tokens"].take()
    };
    for method in ["default", "torch-cpu", "cdf-f32-serial"] {
        let expected = tokens(&format!("--method {method} --probs"), "[0, 0.2, 0, 0.8]");
        assert!(numbers(&expected).contains(&1.0));
        let shaping = format!("--method {method} --top-k 2 --temperature 0.5");
        assert_eq!(tokens(&shaping, &logits), expected);
        assert_eq!(
            tokens(&(shaping + " --probs"), "[0.125, 0.25, 0.125, 0.5]"),
            expected
        );
    }
    assert_eq!(tokens("--probs", "[0.4, 0.6]"), json!(vec![1; 200]));
}

#[test]
fn a_run_off_the_end_is_no_token() {
    let outcome = piped(
        "sample --probs --method cdf-torch-cumsum --seed 42 --draws 3",
        "[0.25, 0.25]",
    );
    assert!(
        outcome.stderr.contains("2 of 3 uniforms") && outcome.stderr.contains("sums to 5.000e-1")
    );
    // torch.rand gives 0.882, 0.915 and 0.383.
    assert_eq!(outcome.text(), "row 0: none none 1  (2 kept)\n");
}

#[test]
fn bad_probabilities_are_their_rows_error() {
    let rows = "[[0.5, -0.5], [NaN, 1], [0, 0], [0, 1]]";
    for command in ["sample", "sample --method torch-cpu", "audit"] {
        let outcome = piped(&format!("{command} --probs --json"), rows);
        assert_eq!(outcome.status, Some(1));
        let lines = json_lines(&outcome.stdout);
        for (line, cause) in
            lines
                .iter()
                .zip(["token 1 is -0.5", "token 0 is NaN", "probability zero"])
        {
            assert!(line["error"].as_str().unwrap().contains(cause), "{line}");
        }
        assert!(lines[3]["error"].is_null());
    }
    piped(
        "sample --probs --batch --method torch-cpu",
        "[[1, 0], [0, 0]]",
    )
    .assert_refused(1, "row 1");
}

#[test]
fn flags_that_cannot_apply_are_status_2() {
    for (args, cause) in [
        ("--method torch", "torch-cpu-replacement"),
        ("--batch", "--batch needs"),
        ("--method default --num-samples 2", "--num-samples needs"),
        ("--softmax avx2", "--softmax needs"),
        ("--method torch-cpu --cuda-offset 4", "--cuda-offset needs"),
        ("--method torch-cpu --num-samples 4", "at most 3"),
        ("--method torch-cpu --logprobs 1", "logprobs"),
        ("--method torch-cpu --device cuda", "--device"),
        ("--method torch-cpu --batch --row 0", "--row"),
        ("--method torch-cuda --num-samples 2", "at most 1"),
        ("--method torch-cuda --cuda-offset 3", "multiple of 4"),
        (
            "--method torch-cuda --cuda-sms 0 --cuda-threads-per-sm 2048",
            "at least 1 SM",
        ),
        (
            "--method cdf-f32-serial --num-samples 100000 --draws 100000",
            "the limit",
        ),
    ] {
        piped(&format!("sample {args}"), "[1, 2, 3]").assert_refused(2, cause);
    }
}
