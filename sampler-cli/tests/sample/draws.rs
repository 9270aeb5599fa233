//! Draws, histories and logprobs on rows small enough to work out by hand.

use serde_json::json;

use crate::common::{DEVICES, assert_near, json_lines, numbers, run_with_input, sampler};
use crate::sample;

#[test]
fn many_draws_follow_the_distribution_of_one_history() {
    // With the penalty the row is ln[0.1, 0.2, 0.3, 0.4]. Were draws to enter the history, it would drift.
    let row = json!([1.0_f64, 2.0, 3.0, 4.0 * 1.0_f64.exp()].map(f64::ln)).to_string();
    let args = "--temperature 1 --frequency-penalty 1 --output-ids 3 --draws 40000";
    let tokens = numbers(&sample(&row, &Vec::from_iter(args.split(' '))).line()["tokens"]);
    let chi_square = |probabilities: [f64; 4]| -> f64 {
        let term = |(id, p): (usize, f64)| {
            let count = tokens.iter().filter(|&&token| token == id as f64).count();
            (count as f64 - 40_000.0 * p).powi(2) / (40_000.0 * p)
        };
        probabilities.into_iter().enumerate().map(term).sum()
    };
    // 16.27 is exceeded once in 1,000 times with 3 degrees of freedom.
    assert!(chi_square([0.1, 0.2, 0.3, 0.4]) < 16.27);
    assert!(chi_square([0.11, 0.19, 0.3, 0.4]) > 16.27);
}

#[test]
fn a_draw_depends_on_its_index_and_seed_but_not_on_the_count_row_or_device() {
    let flat = json!(vec![0; 100]).to_string();
    let draw = |logits: &str, args: &str| {
        let args = Vec::from_iter(["--temperature", "1"].into_iter().chain(args.split(' ')));
        numbers(&sample(logits, &args).line()["tokens"])
    };
    let tokens = draw(&flat, "--draws 600");
    assert_eq!(tokens.len(), 600);
    assert!((1..=512).all(|shift| tokens[shift..][..8] != tokens[..8]));
    assert_eq!(draw(&flat, "--draws 5"), tokens[..5]);
    assert_eq!(
        draw(&format!("[{flat}, {flat}]"), "--draws 5 --row 1"),
        tokens[..5]
    );
    assert_ne!(draw(&flat, "--draws 5 --seed 1"), tokens[..5]);
    for device in &DEVICES[1..] {
        assert_eq!(
            draw(&flat, &format!("--draws 600 --device {device}")),
            tokens
        );
    }
}

#[test]
fn independent_rows_have_noise_of_their_own() {
    let flat = json!(vec![0; 1000]).to_string();
    let rows = format!("{flat}\n").repeat(8);
    for device in DEVICES {
        let draw = |args: &str| {
            let args = format!("--temperature 1 --device {device} {args}");
            let lines = sample(&rows, &Vec::from_iter(args.split(' '))).lines();
            Vec::from_iter(lines.iter().map(|line| numbers(&line["tokens"])))
        };
        let shared = draw("--draws 4 --seed 5");
        assert!(shared.iter().all(|row| *row == shared[0]));

        let own = draw("--draws 4 --seed 5 --independent-rows");
        assert_eq!(own[0], shared[0]);
        let next_seed = draw("--draws 4 --seed 6 --independent-rows");
        for (index, row) in own.iter().enumerate() {
            assert!(!own[..index].contains(row) && !next_seed.contains(row));
        }
        let alone = draw("--draws 2 --seed 5 --independent-rows --row 3");
        assert_eq!(alone[0], own[3][..2]);
        let seed = 5 + (3_u64 << 32);
        assert_eq!(draw(&format!("--draws 4 --seed {seed}"))[0], own[3]);
    }
    sample("[1]", &["--independent-rows", "--method", "cdf-f32-serial"])
        .assert_refused(2, "--batch");
}

#[test]
fn each_draw_can_have_its_logprob() {
    let row = json!([0.1_f64, 0.2, 0.3, 0.4].map(f64::ln)).to_string();
    for device in DEVICES {
        for (flags, total) in [
            ("--logprobs 0", 1.0),
            ("--logprobs 2", 1.0),
            ("--logprobs-mode processed", 0.9),
        ] {
            let args = format!("--top-k 3 --draws 300 --device {device} {flags} --draw-logprobs");
            let args = Vec::from_iter(args.split(' '));
            let mut line = sample(&row, &args).line();
            let logprobs = line
                .as_object_mut()
                .unwrap()
                .remove("draw_logprobs")
                .unwrap();
            assert_eq!(numbers(&logprobs).len(), 300);
            for (draw, token) in numbers(&line["tokens"]).into_iter().enumerate() {
                assert_near(&logprobs[draw], ((token + 1.0) / 10.0 / total).ln(), 1e-5);
            }
            assert_eq!(line, sample(&row, &args[..args.len() - 1]).line());
        }
    }
    let args = ["-", "--draws", "2", "--draw-logprobs"];
    assert_eq!(
        run_with_input(sampler("sample").args(args), b"[-3, -3]").text(),
        "row 0: 0 0  (1 kept)\n    draw logprobs -0.6931 -0.6931\n"
    );
}

#[test]
fn prompt_and_output_are_told_apart() {
    for device in DEVICES {
        let token = |params, history: [&str; 2]| {
            let args = [&history[..], &["--params", params, "--device", device]].concat();
            sample("[3, 2, 0]", &args).line()["tokens"][0].clone()
        };
        let ignoring = r#"{"presence_penalty": 2, "prompt_ignore_length": 2}"#;
        assert_eq!(token(ignoring, ["--prompt-ids", "0,0"]), 0);
        assert_eq!(token(ignoring, ["--output-ids", "0"]), 1);
        let lasting = r#"{"min_tokens": 2, "end_id": 0}"#;
        assert_eq!(token(lasting, ["--prompt-ids", "2,2"]), 1);
        assert_eq!(token(lasting, ["--output-ids", "2,2"]), 0);
        assert_eq!(token(lasting, ["--output-ids", ""]), 1);
    }
}

#[test]
fn logprobs_list_the_top_and_then_the_drawn_token() {
    for device in DEVICES {
        let logprobs = |params| {
            sample("[2, 1, 0]", &["--params", params, "--device", device]).line()["logprobs"].take()
        };
        assert_eq!(logprobs("{}"), json!(null));
        assert_eq!(
            logprobs(r#"{"top_k": 1, "logprobs": 3, "logprobs_mode": "processed"}"#),
            json!([{"id": 0, "logprob": 0.0, "rank": 1}])
        );
        let raw = logprobs(r#"{"bad_token_ids": [0, 1], "logprobs": 1}"#);
        assert_eq!([&raw[0]["id"], &raw[1]["id"], &raw[1]["rank"]], [0, 2, 3]);
        assert_near(&raw[1]["logprob"], -2.407606, 1e-5);
        assert_eq!(
            logprobs(r#"{"bad_token_ids": [0, 1], "logprobs": 0}"#),
            json!([raw[1]])
        );
    }
}

#[test]
fn a_bad_row_is_reported_and_the_others_are_drawn() {
    for device in DEVICES {
        let rows = "[[1, NaN], [-Infinity, -Infinity], [0, Infinity], [0, 5]]";
        let outcome = sample(rows, &["--device", device, "--draws", "2"]);
        assert_eq!(outcome.status, Some(1));
        assert!(outcome.stderr.contains("3 of 4 rows"), "{outcome:?}");
        let lines = json_lines(&outcome.stdout);
        assert!(lines[0]["error"].as_str().unwrap().contains("NaN"));
        assert!(
            lines[..3]
                .iter()
                .all(|line| line["error"].is_string() && line["tokens"].is_null())
        );
        assert_eq!(lines[3], json!({"row": 3, "tokens": [1, 1], "kept": 1}));
    }
}

#[test]
fn without_json_the_output_is_for_people() {
    let args = ["-", "--draws", "2", "--logprobs", "1"];
    let text = run_with_input(sampler("sample").args(args), b"[-3, -3]").text();
    assert_eq!(
        text,
        "row 0: 0 0  (1 kept)\n    rank 1     token 0        logprob -0.6931\n"
    );
}

#[cfg(not(feature = "model"))]
#[test]
fn generate_needs_its_feature() {
    let mut command = sampler("generate");
    run_with_input(command.args(["--prompt", "Hi", "--chat"]), b"")
        .assert_refused(2, "--features model");
}

/// The other tests could not tell a `--device cuda` that drew on the CPU.
#[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
#[test]
fn cuda_needs_a_device() {
    let mut command = sampler("sample");
    command
        .args(["-", "--device", "cuda"])
        .envs(crate::common::NO_GPU);
    run_with_input(&mut command, b"[1]").assert_refused(1, "CUDA");
}

#[cfg(not(any(feature = "cuda", feature = "cuda-dynamic")))]
#[test]
fn cuda_needs_its_feature() {
    sample("[1]", &["--device", "cuda"]).assert_refused(2, "--features cuda");
}
