//! `cargo xtask test`: the workspace's tests, those that need a GPU included.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use sampler_simulator_control::SKIPPED;
use serde_json::Value;

use crate::driver::Driver;
use crate::workspace::{self, capture, cargo};

/// Turned on in every package that has them. `model` is not among them: it takes minutes to build.
const FEATURES: [&str; 4] = ["cuda", "cuda-dynamic", "rand", "std"];

/// The tests that launch our kernels, without the statistics, which the CPU draws for.
const KERNEL_TESTS: [&str; 7] = [
    "--test=golden",
    "--test=cuda",
    "--test=lmdeploy",
    "--test=sampling",
    "--test=shards",
    "--",
    "--skip=frequencies",
];

pub fn run(args: &[&str]) -> Result<()> {
    let (chosen, features, driver) = (
        chosen_packages(args),
        declared_features()?,
        Driver::detect(),
    );
    let command = |args: &[&str]| -> Result<Command> {
        let mut test = cargo();
        test.arg("test");
        if chosen.is_empty() {
            test.arg("--workspace");
        }
        for (package, feature) in &features {
            if chosen.is_empty() || chosen.contains(&package.as_str()) {
                test.args(["--features", &format!("{package}/{feature}")]);
            }
        }
        driver.apply(test.args(args))?;
        Ok(test)
    };
    let mut test = command(args)?;
    eprintln!("GPU tests run on {driver}");
    let skipped = match driver {
        Driver::Simulator => workspace::run(&mut test).map(|()| Vec::new())?,
        Driver::Card(_) => run_noting_skips(&mut test)?,
    };
    if args.is_empty() && matches!(driver, Driver::Simulator) {
        eprintln!("The kernels' tests run again, on the PTX for compute capability 7.5");
        workspace::run(command(&KERNEL_TESTS)?.env("SAMPLER_SIM_COMPUTE_CAPABILITY", "75"))?;
    }
    eprintln!("Passed, with GPU tests on {driver}");
    if !skipped.is_empty() {
        eprintln!(
            "{} of the tests counted above were skipped, since this card cannot run them:\n  {}",
            skipped.len(),
            skipped.join("\n  ")
        );
    }
    Ok(())
}

/// Runs the tests, and gives the names of those that said that they were skipped.
fn run_noting_skips(test: &mut Command) -> Result<Vec<String>> {
    let mut child = test.stderr(Stdio::piped()).spawn()?;
    let stderr = BufReader::new(child.stderr.take().context("the tests have no pipe")?);
    let mut skipped = Vec::new();
    for line in stderr.split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        eprintln!("{line}");
        skipped.extend(line.strip_prefix(SKIPPED).map(str::to_owned));
    }
    let status = child.wait()?;
    ensure!(status.success(), "the tests failed ({status})");
    Ok(skipped)
}

/// The packages that `-p` and `--package` name among Cargo's own arguments.
fn chosen_packages<'a>(args: &[&'a str]) -> Vec<&'a str> {
    let mut chosen = Vec::new();
    let mut args = args.iter().copied().take_while(|&arg| arg != "--");
    while let Some(arg) = args.next() {
        chosen.extend(match arg {
            "-p" | "--package" => args.next(),
            _ => arg.strip_prefix("--package=").or(arg.strip_prefix("-p")),
        });
    }
    chosen
}

/// Each package of the workspace, with each of [`FEATURES`] that it declares.
fn declared_features() -> Result<Vec<(String, &'static str)>> {
    let metadata = capture(cargo().args(["metadata", "--format-version=1", "--no-deps"]))?;
    let metadata: Value = serde_json::from_str(&metadata.stdout)?;
    let packages = metadata["packages"].as_array();
    let mut declared = Vec::new();
    for package in packages.context("Cargo listed no packages")? {
        let name = package["name"].as_str().context("a package has no name")?;
        let features = FEATURES
            .into_iter()
            .filter(|f| package["features"].get(f).is_some());
        declared.extend(features.map(|feature| (name.to_owned(), feature)));
    }
    Ok(declared)
}

#[cfg(test)]
mod tests {
    use super::chosen_packages;

    #[test]
    fn finds_packages_in_each_spelling_but_not_among_the_tests_arguments() {
        let args = [
            "-p",
            "a",
            "--package",
            "b",
            "--package=c",
            "-pd",
            "--profile",
            "--",
            "-pe",
        ];
        assert_eq!(chosen_packages(&args), ["a", "b", "c", "d"]);
    }
}
