//! `cargo xtask gpu-check`: gathers the GPU suite and the timing programs in a folder, and runs it.
//!
//! A checkout runs the same folder that `--bundle` makes, so there is one way to keep working.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::driver::Driver;
use crate::workspace::{self, capture, cargo};

/// For the bundle and the tracked files together, so that both can be sent to a borrowed machine.
const MOST_BYTES: u64 = 60 << 20;

/// What goes into `programs.tar.gz`. Each program has its own copy of the PTX, which packs well.
const PACKED: [&str; 3] = ["bin", "tests", "simulator"];

/// The packages whose tests are the GPU suite.
const SUITE: [&str; 3] = ["sampler-simulator-proof", "sampler-host", "sampler-tests"];

/// What is copied from the checkout, and to where.
const FILES: &[(&str, &str)] = &[
    ("bench/bundle/README.md", "README.md"),
    ("bench/bundle/time_peers.py", "scripts/time_peers.py"),
    ("bench/bundle/triton_peer.py", "scripts/triton_peer.py"),
    (
        "xtask/scripts/torch_cuda_check.py",
        "scripts/torch_cuda_check.py",
    ),
    ("tests/fixtures", "fixtures"),
];

pub fn run(args: &[&str]) -> Result<()> {
    if args.iter().any(|arg| ["--help", "-h"].contains(arg)) {
        // Gathering the folder takes minutes, and the help needs only one program.
        let mut help = cargo();
        help.args(["run", "--quiet", "--package", "sampler-bench"]);
        return workspace::run(help.args(["--bin", "gpu-check", "--"]).args(args));
    }
    let folder = workspace::scratch("gpu-check")?;
    fs::remove_dir_all(&folder)?;
    gather(&folder)?;
    workspace::run(workspace::command(folder.join("gpu-check")).args(args))
}

pub fn bundle(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("creating {}", folder.display()))?;
    ensure!(
        fs::read_dir(folder)?.next().is_none(),
        "{} is not empty",
        folder.display()
    );
    gather(folder)?;
    let (bundled, tracked) = (size(folder)?, tracked_size());
    let mebibytes = |bytes| bytes as f64 / f64::from(1 << 20);
    let sizes = format!(
        "{} takes {:.1} MiB, and the tracked files {:.1} MiB",
        folder.display(),
        mebibytes(bundled),
        mebibytes(tracked)
    );
    ensure!(
        bundled + tracked < MOST_BYTES,
        "{sizes}. Together they must stay under {} MiB",
        mebibytes(MOST_BYTES)
    );
    println!("{sizes}. On the machine with the card, run its `gpu-check`.");
    Ok(())
}

/// Builds everything first, so that a failed build leaves nothing in the folder.
fn gather(folder: &Path) -> Result<()> {
    let mut programs: Vec<(PathBuf, String)> = Vec::new();

    let mut tests = cargo();
    tests.args(["test", "--no-run", "--tests"]);
    for package in SUITE {
        tests.args([
            "--package",
            package,
            "--features",
            &format!("{package}/cuda"),
        ]);
    }
    for (path, name) in build(&mut tests)? {
        if launches_kernels(&path)? {
            programs.push((path, format!("tests/{name}")));
        }
    }

    let sampler = build(cargo().args(["build", "--package", "sampler-cli"]))?.into_iter();
    programs.extend(sampler.map(|(path, name)| (path, format!("bin/{name}"))));

    // Optimised, since one column of the timings includes the host's work.
    let mut timing = cargo();
    timing.args([
        "build",
        "--release",
        "--package",
        "sampler-bench",
        "--features",
        "cuda",
    ]);
    timing.args(["--bin", "gpu-time", "--bin", "gpu-check", "--target-dir"]);
    for (path, name) in build(timing.arg(workspace::scratch("bench")?))? {
        let place = if name == "gpu-check" {
            name
        } else {
            format!("bin/{name}")
        };
        programs.push((path, place));
    }
    let simulator = workspace::scratch("simulator")?.join("lib64/libcuda.so.1");
    programs.push((simulator, "simulator/libcuda.so.1".into()));

    for (program, place) in programs {
        let place = folder.join(place);
        ensure!(!place.exists(), "two programs would be {}", place.display());
        copy(&program, &place)?;
        capture(Command::new("strip").arg(&place)).context("`strip`, of binutils, is needed")?;
    }
    for (file, place) in FILES {
        copy(&workspace::root().join(file), &folder.join(place))?;
    }
    pack(folder)?;
    let commit = git(&["describe", "--always", "--dirty"]).unwrap_or("unknown".into());
    Ok(fs::write(folder.join("commit"), commit)?)
}

fn pack(folder: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    tar.args(["-czf", "programs.tar.gz"]).args(PACKED);
    capture(tar.current_dir(folder)).context("`tar` and `gzip` are needed")?;
    let remove = |name| fs::remove_dir_all(folder.join(name));
    Ok(PACKED.into_iter().try_for_each(remove)?)
}

/// Whether a program imports the driver's launch call. The others have nothing to ask of a card.
fn launches_kernels(program: &Path) -> Result<bool> {
    let symbols = capture(Command::new("nm").arg("--dynamic").arg(program));
    let symbols = symbols.context("`nm`, of binutils, is needed")?.stdout;
    Ok(symbols.contains("cuLaunchKernel"))
}

/// What git prints, or `None` outside a checkout.
fn git(args: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    let printed = capture(git.args(args).current_dir(workspace::root()));
    Some(printed.ok()?.stdout)
}

fn tracked_size() -> u64 {
    let files = git(&["ls-files", "-z"]).unwrap_or_default();
    let size = |file| Some(workspace::root().join(file).metadata().ok()?.len());
    files.split_terminator('\0').filter_map(size).sum()
}

/// Runs a Cargo command, and gives the path and the name of each program that it built.
fn build(command: &mut Command) -> Result<Vec<(PathBuf, String)>> {
    Driver::Simulator.apply(command)?;
    command.arg("--message-format=json-render-diagnostics");
    let messages = capture(command.stderr(std::io::stderr()))
        .map_err(|_| anyhow::anyhow!("the build failed"))?;
    let program = |line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let name = message["target"]["name"].as_str()?;
        Some((message["executable"].as_str()?.into(), name.to_owned()))
    };
    Ok(messages.stdout.lines().filter_map(program).collect())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_dir() {
        return fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))
        });
    }
    fs::create_dir_all(to.parent().context("a file has a folder")?)?;
    fs::copy(from, to).with_context(|| format!("copying {}", from.display()))?;
    Ok(())
}

fn size(path: &Path) -> Result<u64> {
    if path.is_dir() {
        fs::read_dir(path)?.map(|entry| size(&entry?.path())).sum()
    } else {
        Ok(path.metadata()?.len())
    }
}
