//! With `cuda-dynamic`, one binary runs with a driver and without.

use std::process::Command;

use sampler_simulator_control::Simulator;

use crate::common::{NO_GPU, fixture, run, sampler};

fn draws(device: &str) -> Command {
    let mut command = sampler("sample");
    command.arg(fixture("logits/smollm2-135m-instruct.npy"));
    command.args(["--top-p", "0.9", "--seed", "7", "--draws", "2", "--json"]);
    command.args(["--device", device]);
    command
}

/// The simulator is found only through this variable.
fn without_simulator(command: &mut Command) -> &mut Command {
    command.env_remove("LD_LIBRARY_PATH").envs(NO_GPU)
}

#[test]
fn the_tokens_are_the_same_with_and_without_a_driver() {
    let on_gpu = run(&mut draws("cuda")).lines();
    assert_eq!(on_gpu.len(), 16);
    assert_eq!(run(without_simulator(&mut draws("auto"))).lines(), on_gpu);
    assert_eq!(run(&mut draws("auto")).lines(), on_gpu);
    for unfit in [
        ("SAMPLER_SIM_DEVICES", "0"),
        ("SAMPLER_SIM_DRIVER_VERSION", "10020"),
        ("SAMPLER_SIM_COMPUTE_CAPABILITY", "61"),
    ] {
        assert_eq!(run(draws("auto").envs([unfit])).lines(), on_gpu);
    }
}

#[test]
fn a_missing_or_broken_driver_is_named() {
    if Simulator::get_or_skip().is_none() {
        return;
    }
    let outcome = run(without_simulator(&mut draws("cuda")));
    // A machine may have a real driver beside the simulator.
    if !outcome.stderr.contains("no CUDA device") {
        outcome.assert_refused(1, "no usable CUDA driver: libcuda.so.1");
    }

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("libcuda.so.1"), "not a library").unwrap();
    let outcome = run(draws("cuda").env("LD_LIBRARY_PATH", folder.path()));
    outcome.assert_refused(1, "no usable CUDA driver");
    outcome.assert_refused(1, folder.path().to_str().unwrap());
}
