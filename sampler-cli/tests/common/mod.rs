//! Runs the `sampler` binary as a user would.
#![allow(dead_code, reason = "each test program uses a part")]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, thread};

use serde_json::Value;

/// The values of `--device` that this build supports.
pub const DEVICES: &[&str] = if cfg!(any(feature = "cuda", feature = "cuda-dynamic")) {
    &["cpu", "cuda"]
} else {
    &["cpu"]
};

/// Hides every device, real or simulated.
pub const NO_GPU: [(&str, &str); 2] = [("CUDA_VISIBLE_DEVICES", ""), ("SAMPLER_SIM_DEVICES", "0")];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../tests/fixtures")
        .join(name)
}

pub fn fixture_cases(name: &str) -> Vec<Value> {
    let file: Value = serde_json::from_slice(&fs::read(fixture(name)).unwrap()).unwrap();
    file["cases"].as_array().unwrap().clone()
}

pub fn sampler(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sampler"));
    command.arg(subcommand);
    command
}

/// What a run left behind.
#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Outcome {
    run_with_input(command, b"")
}

pub fn run_with_input(command: &mut Command, input: &[u8]) -> Outcome {
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        // The program may refuse its arguments without reading.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    Outcome {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Outcome {
    /// The output of a run that succeeded.
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.stdout
    }

    /// The JSON lines of a run that succeeded.
    #[track_caller]
    pub fn lines(self) -> Vec<Value> {
        json_lines(&self.text())
    }

    /// The only JSON line of a run that succeeded.
    #[track_caller]
    pub fn line(self) -> Value {
        let [line] = self.lines().try_into().unwrap();
        line
    }

    #[track_caller]
    pub fn assert_refused(&self, status: i32, cause: &str) {
        assert_eq!((self.status, &*self.stdout), (Some(status), ""), "{self:?}");
        assert!(
            self.stderr.contains(cause),
            "{:?} does not say {cause:?}",
            self.stderr
        );
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn numbers(array: &Value) -> Vec<f64> {
    array
        .as_array()
        .unwrap()
        .iter()
        .map(|number| number.as_f64().unwrap())
        .collect()
}

#[track_caller]
pub fn assert_near(actual: &Value, expected: f64, tolerance: f64) {
    let error = (actual.as_f64().unwrap() - expected).abs();
    assert!(
        error <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}
