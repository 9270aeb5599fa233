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

/// The PTX that ships for the oldest cards, from the workspace's root.
const SHIPPED_SM75: &str = "sampler-host/src/cuda/kernels.ptx";
/// The PTX that ships for all others.
pub const SHIPPED_SM80: &str = "sampler-host/src/cuda/kernels-sm80.ptx";
const SHIPPED: [&str; 2] = [SHIPPED_SM75, SHIPPED_SM80];

/// The kernels with which the simulator is compared to CUDA's manuals.
const SEMANTICS: &str = "tests/simulator/proof/ptx/semantics.ptx";
const SEMANTICS_SM80: &str = "tests/simulator/proof/ptx/semantics-sm80.ptx";
const SEMANTICS_SOURCE: &str = "tests/simulator/proof/cuda/semantics.cu";

/// A committed PTX file, what it is built from, and the compute capability that it needs.
type File = (&'static str, Source, u32);

const FILES: &[File] = &[
    (SHIPPED_SM75, Source::Rust("sampler-kernels"), 75),
    (SHIPPED_SM80, Source::Rust("sampler-kernels"), 80),
    (
        "tests/simulator/proof/ptx/rust.ptx",
        Source::Rust("sampler-simulator-kernels"),
        75,
    ),
    (
        "tests/simulator/proof/ptx/faults.ptx",
        Source::Cuda("tests/simulator/proof/cuda/faults.cu"),
        75,
    ),
    (SEMANTICS, Source::Cuda(SEMANTICS_SOURCE), 75),
    (
        SEMANTICS_SM80,
        Source::Cuda("tests/simulator/proof/cuda/semantics-sm80.cu"),
        80,
    ),
];

/// The oldest card supported, the two common data-centre ones and the newest.
const CAPABILITIES: [u32; 4] = [75, 80, 90, 120];

/// The files with these names, such as `kernels`, each with its variants. With no names, all.
fn chosen(names: &[&str]) -> Result<Vec<&'static File>> {
    let has_name = |file: &str, name: &str| {
        [".ptx", "-sm80.ptx"]
            .iter()
            .any(|ending| file.ends_with(&format!("/{name}{ending}")))
    };
    for name in names {
        ensure!(
            FILES.iter().any(|(file, ..)| has_name(file, name)),
            "no committed PTX file is called {name}.ptx"
        );
    }
    let is_chosen =
        |(file, ..): &&File| names.is_empty() || names.iter().any(|name| has_name(file, name));
    Ok(FILES.iter().filter(is_chosen).collect())
}

/// Rebuilds the files, and leaves the fresh ones untouched so that Cargo rebuilds nothing.
pub fn build(names: &[&str]) -> Result<()> {
    for (file, source, capability) in chosen(names)? {
        let ptx = generate(source, *capability)?;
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
    for (file, source, capability) in chosen(names)? {
        let path = workspace::root().join(file);
        let ptx = fs::read_to_string(&path).unwrap_or_default();
        let lines = stores::of_partial_floats(&ptx);
        ensure!(
            lines.is_empty(),
            "{file} stores part of a float's register on lines {lines:?}, where ptxas would store \
             the value as an integer. Store all of its bits, or split them with `mov.b64` in `asm!`"
        );
        ensure!(
            ptx == generate(source, *capability)?,
            "{file} is stale: run `cargo xtask ptx` and commit the result"
        );
        let is_given_to = |card: &u32| card >= capability && (*file != SHIPPED_SM75 || *card < 80);
        for card in CAPABILITIES.into_iter().filter(is_given_to) {
            let architecture = format!("sm_{card}");
            let kernels = ptxas::resources(&path, &architecture)
                .with_context(|| format!("ptxas rejects {file} for {architecture}"))?;
            for kernel in kernels {
                ensure!(
                    !kernel.uses_local_memory(),
                    "{file} needs local memory on {architecture}: {kernel}"
                );
                if SHIPPED.contains(file) {
                    println!("{architecture:>6} {kernel}");
                }
            }
        }
        if SHIPPED.contains(file) {
            check_proof(file)?;
        }
        println!("{file} is fresh and needs no local memory");
    }
    Ok(())
}

fn check_proof(shipped: &str) -> Result<()> {
    let read = |file| fs::read_to_string(workspace::root().join(file));
    let unproven = proof::unproven(
        &read(shipped)?,
        &(read(SEMANTICS)? + &read(SEMANTICS_SM80)?),
    );
    ensure!(
        unproven.is_empty(),
        "{shipped} uses {}, which the simulator's proof lacks: add a kernel to \
         {SEMANTICS_SOURCE}, and a test of its documented result",
        unproven.join(", ")
    );
    Ok(())
}

fn generate(source: &Source, capability: u32) -> Result<String> {
    let body = normalise::normalise(&source.compile(capability)?);
    let origin = source.name();
    Ok(format!(
        "// Generated from {origin} by `cargo xtask ptx`. Do not edit.\n{body}"
    ))
}
