//! Files, pipes and exit statuses. The formats themselves are tested beside their readers.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use half::{bf16, f16};
use serde_json::json;

use crate::common::{DEVICES, fixture, run, run_with_input, sampler};
use crate::sample;

const FLAGS: [&str; 7] = [
    "--top-p",
    "0.9",
    "--draws",
    "3",
    "--logprobs",
    "2",
    "--json",
];

#[test]
fn standard_input_gives_the_result_of_the_file() {
    let path = fixture("../../data/logits.npy");
    let piped = run_with_input(
        sampler("sample").arg("-").args(FLAGS),
        &fs::read(&path).unwrap(),
    );
    assert_eq!(
        piped.lines(),
        run(sampler("sample").arg(path).args(FLAGS)).lines()
    );
}

#[test]
fn half_precision_gives_the_result_of_its_widening() {
    let row: Vec<f32> = (0..100_u8).map(|i| f32::from(i % 37) / 8.0).collect();
    let expected = run_with_input(
        sampler("sample").arg("-").args(FLAGS),
        json!(row).to_string().as_bytes(),
    )
    .line();
    let header = json!({
        "a": {"dtype": "F16", "shape": [100], "data_offsets": [0, 200]},
        "b": {"dtype": "BF16", "shape": [100], "data_offsets": [200, 400]},
    })
    .to_string();
    let mut file = [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
    file.extend(row.iter().flat_map(|&x| f16::from_f32(x).to_le_bytes()));
    file.extend(row.iter().flat_map(|&x| bf16::from_f32(x).to_le_bytes()));
    for device in DEVICES {
        for tensor in ["a", "b"] {
            let args = ["-", "--tensor", tensor, "--device", device];
            assert_eq!(
                run_with_input(sampler("sample").args(args).args(FLAGS), &file).line(),
                expected
            );
        }
    }
}

#[test]
fn positions_are_rows_unless_only_the_last_is_wanted() {
    let logits = "[[[9, 0, 0], [0, 9, 0]], [[0, 9, 0], [0, 0, 9]]]";
    let tokens = |args| {
        Vec::from_iter(
            sample(logits, args)
                .lines()
                .iter()
                .map(|line| line["tokens"][0].clone()),
        )
    };
    assert_eq!(tokens(&[]), [0, 1, 1, 2]);
    assert_eq!(tokens(&["--last-position"]), [1, 2]);
    assert_eq!(sample(logits, &["--row", "3"]).line()["row"], 3);
    sample(logits, &["--row", "4"]).assert_refused(2, "rows 0 to 3");
}

#[test]
fn a_bad_file_is_status_1_and_is_named() {
    run(sampler("sample").arg("missing.npy")).assert_refused(1, "cannot read missing.npy");
    run(sampler("sample").arg(fixture("logits"))).assert_refused(1, "folder");
    let cut = &fs::read(fixture("logits/gpt2.npy")).unwrap()[..1000];
    run_with_input(sampler("sample").arg("-"), cut)
        .assert_refused(1, "standard input: it is truncated");
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("logits.json");
    // The output is more than a pipe holds.
    fs::write(&path, "[0, 1]\n".repeat(50_000)).unwrap();
    for format in [&["--json"][..], &[]] {
        let mut command = sampler("sample");
        command
            .arg(&path)
            .args(format)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child
            .stdout
            .take()
            .unwrap()
            .read_exact(&mut [0; 10])
            .unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
    }
}
