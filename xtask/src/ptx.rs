//! `cargo xtask ptx`: builds the committed PTX files, or checks them.

mod compile;
mod normalise;
mod proof;
pub mod ptxas;
mod stores;

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::workspace;
use compile::Source;

/// The PTX that ships, from the workspace's root.
pub const SHIPPED: &str = "sampler-host/src/cuda/kernels.ptx";

/// The kernels with which the simulator is compared to CUDA's manuals.
const SEMANTICS: &str = "tests/simulator/proof/ptx/semantics.ptx";
const SEMANTICS_SOURCE: &str = "tests/simulator/proof/cuda/semantics.cu";

/// Every committed PTX file, and what it is built from.
const FILES: &[(&str, Source)] = &[
    (SHIPPED, Source::Rust("sampler-kernels")),
    (
        "tests/simulator/proof/ptx/rust.ptx",
        Source::Rust("sampler-simulator-kernels"),
    ),
    (
        "tests/simulator/proof/ptx/faults.ptx",
        Source::Cuda("tests/simulator/proof/cuda/faults.cu"),
    ),
    (SEMANTICS, Source::Cuda(SEMANTICS_SOURCE)),
];

/// The oldest card supported, the two common data-centre ones and the newest.
const ARCHITECTURES: [&str; 4] = ["sm_75", "sm_80", "sm_90", "sm_120"];

/// The files with these names, such as `kernels`. With no names, all of them.
fn chosen(names: &[&str]) -> Result<Vec<&'static (&'static str, Source)>> {
    if names.is_empty() {
        return Ok(FILES.iter().collect());
    }
    let find = |name| {
        let ending = format!("/{name}.ptx");
        let found = FILES.iter().find(|(file, _)| file.ends_with(&ending));
        found.with_context(|| format!("no committed PTX file is called {name}.ptx"))
    };
    names.iter().map(find).collect()
}

/// Rebuilds the files, and leaves the fresh ones untouched so that Cargo rebuilds nothing.
pub fn build(names: &[&str]) -> Result<()> {
    for (file, source) in chosen(names)? {
        let ptx = generate(source)?;
        let path = workspace::root().join(file);
        if fs::read_to_string(&path).is_ok_and(|committed| committed == ptx) {
            println!("{file} is fresh");
            continue;
        }
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        fs::write(&path, &ptx).with_context(|| format!("writing {file}"))?;
        println!("wrote {file} ({} lines)", ptx.lines().count());
    }
    Ok(())
}

/// Fails if a file is stale, if `ptxas` would reject it, get it wrong or need local memory for it, or
/// if the shipped kernels have outgrown the simulator's proof.
pub fn check(names: &[&str]) -> Result<()> {
    for (file, source) in chosen(names)? {
        let path = workspace::root().join(file);
        let ptx = fs::read_to_string(&path).unwrap_or_default();
        let lines = stores::of_partial_floats(&ptx);
        ensure!(
            lines.is_empty(),
            "{file} stores part of a float's register on lines {lines:?}, where ptxas would store \
             the value as an integer. Store all of its bits, or split them with `mov.b64` in `asm!`"
        );
        ensure!(
            ptx == generate(source)?,
            "{file} is stale: run `cargo xtask ptx` and commit the result"
        );
        for architecture in ARCHITECTURES {
            let kernels = ptxas::resources(&path, architecture)
                .with_context(|| format!("ptxas rejects {file} for {architecture}"))?;
            for kernel in kernels {
                ensure!(
                    !kernel.uses_local_memory(),
                    "{file} needs local memory on {architecture}: {kernel}"
                );
                if *file == SHIPPED {
                    println!("{architecture:>6} {kernel}");
                }
            }
        }
        if *file == SHIPPED {
            check_proof()?;
        }
        println!("{file} is fresh and needs no local memory");
    }
    Ok(())
}

fn check_proof() -> Result<()> {
    let read = |file| fs::read_to_string(workspace::root().join(file));
    let unproven = proof::unproven(&read(SHIPPED)?, &read(SEMANTICS)?);
    ensure!(
        unproven.is_empty(),
        "{SHIPPED} uses {}, which the simulator's proof lacks: add a kernel to \
         {SEMANTICS_SOURCE}, and a test of its documented result",
        unproven.join(", ")
    );
    Ok(())
}

fn generate(source: &Source) -> Result<String> {
    let body = normalise::normalise(&source.compile()?);
    let origin = source.name();
    Ok(format!(
        "// Generated from {origin} by `cargo xtask ptx`. Do not edit.\n{body}"
    ))
}
