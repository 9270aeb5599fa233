//! The compiler calls. `docs/ptx.md` explains each flag.

use std::fs;

use anyhow::{Context, Result};

use crate::tools;
use crate::workspace::{self, cargo, run};

/// What a PTX file is compiled from.
pub enum Source {
    /// A `no_std` package of the workspace.
    Rust(&'static str),
    /// A CUDA C file, from the workspace's root. Only the simulator's own tests have any.
    Cuda(&'static str),
}

impl Source {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Rust(name) | Self::Cuda(name) => name,
        }
    }

    pub fn compile(&self, capability: u32) -> Result<String> {
        match self {
            Self::Rust(package) => rustc(package, capability).map(limit_registers),
            Self::Cuda(file) => nvcc(file, capability),
        }
        .with_context(|| format!("compiling {} to PTX", self.name()))
    }
}

const RUSTFLAGS: &[&str] = &[
    "-Ctarget-feature=+ptx70",
    "-Zunstable-options",
    "-Cpanic=immediate-abort",
    // This pass copies barriers and shuffles into divergent branches (rust-lang/rust#137086).
    "-Zmir-enable-passes=-JumpThreading",
    // Hoisting out of the loops that hold most of a step would spill registers.
    "-Cllvm-args=-opt-disable=licm",
    // This pass would move what two shortcuts have in common ahead of all of them.
    "-Cllvm-args=-disable-machine-cse",
];

/// Spelt out in full, so that tuning the host's release profile cannot change the PTX.
const PROFILE: &[&str] = &[
    "inherits='release'",
    "opt-level=3",
    // Together these two make the one assembly file complete, so that no linker is needed.
    "lto='fat'",
    "codegen-units=1",
    "debug=false",
    "debug-assertions=false",
    "overflow-checks=false",
    "incremental=false",
];

/// The one place that knows how Rust becomes PTX.
fn rustc(package: &str, capability: u32) -> Result<String> {
    // A folder for each capability, or each build would undo the other's.
    let target_dir = workspace::scratch("ptx")?.join(format!("sm_{capability}"));
    let flags = format!("-Ctarget-cpu=sm_{capability}\x1f{}", RUSTFLAGS.join("\x1f"));
    let output = target_dir.join(format!("{package}.s"));
    let mut cargo = cargo();
    cargo
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", tools::rust_source()?)
        // This form outranks RUSTFLAGS and the user's Cargo configuration.
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .args(["rustc", "--quiet", "--lib", "--package", package])
        .args(["--no-default-features", "--crate-type", "staticlib"])
        .args(["--target", "nvptx64-nvidia-cuda", "-Zbuild-std=core"])
        .args(["--profile", "ptx", "--target-dir"])
        .arg(&target_dir);
    for setting in PROFILE {
        cargo.args(["--config", &format!("profile.ptx.{setting}")]);
    }
    run(cargo.args(["--", &format!("--emit=asm={}", output.display())]))?;
    fs::read_to_string(&output).with_context(|| format!("reading {}", output.display()))
}

/// Rust cannot say how many registers a kernel may have. Left alone, `ptxas` would give `scan` so many
/// that fewer of its loads are under way on a multiprocessor.
fn limit_registers(ptx: String) -> String {
    let body = ptx
        .find(".entry scan(")
        .and_then(|start| Some(start + ptx[start..].find('{')?));
    match body {
        Some(body) => format!("{}.maxnreg 136\n{}", &ptx[..body], &ptx[body..]),
        None => ptx,
    }
}

fn nvcc(file: &str, capability: u32) -> Result<String> {
    let output = workspace::scratch("ptx")?.join("nvcc.ptx");
    let mut nvcc = tools::cuda_program("nvcc")?;
    nvcc.args([
        "--ptx",
        &format!("--gpu-architecture=compute_{capability}"),
        "--fmad=false",
    ]);
    run(nvcc
        .arg(workspace::root().join(file))
        .arg("-o")
        .arg(&output))?;
    let ptx =
        fs::read_to_string(&output).with_context(|| format!("reading {}", output.display()))?;
    // nvcc declares its own PTX version, which older drivers refuse. `ptxas`, in `--check`, fails if
    // the code needs more than the version that it is given here.
    let declared = ptx.lines().find(|line| line.starts_with(".version "));
    Ok(ptx.replacen(
        declared.context("nvcc declared no version")?,
        ".version 7.0",
        1,
    ))
}
