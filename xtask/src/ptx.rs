//! `cargo xtask ptx`: builds the committed PTX files, or checks them.

mod compile;
mod normalise;
pub mod ptxas;

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::workspace;
use compile::Source;

/// The PTX that ships, from the workspace's root.
pub const SHIPPED: &str = "sampler-host/src/cuda/kernels.ptx";

/// Every committed PTX file, and what it is built from.
const FILES: &[(&str, Source)] = &[(SHIPPED, Source::Rust("sampler-kernels"))];

/// The oldest card supported, the two common data-centre ones and the newest.
const ARCHITECTURES: [&str; 4] = ["sm_75", "sm_80", "sm_90", "sm_120"];

/// Rebuilds every file, and leaves the fresh ones untouched so that Cargo rebuilds nothing.
pub fn build() -> Result<()> {
    for (file, source) in FILES {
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

/// Fails if a file is stale, or if `ptxas` rejects it or needs local memory for it.
pub fn check() -> Result<()> {
    for (file, source) in FILES {
        let path = workspace::root().join(file);
        ensure!(
            fs::read_to_string(&path).unwrap_or_default() == generate(source)?,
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
        println!("{file} is fresh and needs no local memory");
    }
    Ok(())
}

fn generate(source: &Source) -> Result<String> {
    let body = normalise::normalise(&source.compile()?);
    let origin = source.name();
    Ok(format!(
        "// Generated from {origin} by `cargo xtask ptx`. Do not edit.\n{body}"
    ))
}
