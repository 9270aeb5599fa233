//! `cargo xtask api`: holds the libraries' public interface to that of the release.
//!
//! The interface is listed as one fact to a line, and every released line must still be true. So
//! additions pass, and what may not grow is listed whole on one line. The check is strict: it also
//! refuses a signature that changes harmlessly. Then change that line in the listing, and say why.

mod listing;
mod syntax;

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::workspace::{self, capture, cargo};

const RELEASED: &str = ".ci/released-api.txt";
const PUBLIC: [&str; 2] = ["sampler-host", "sampler-decode"];
/// No public interface, but `sampler-host` exports some of its types.
const KERNELS: &str = "sampler-kernels";
/// The version of rustdoc's JSON that the pinned toolchain writes.
const FORMAT: u64 = 57;

/// Prints the listing. A release stores it as [`RELEASED`].
pub fn print() -> Result<()> {
    current()?.iter().for_each(|line| println!("{line}"));
    Ok(())
}

pub fn check() -> Result<()> {
    let released = fs::read_to_string(workspace::root().join(RELEASED)).context(RELEASED)?;
    ensure!(!released.trim().is_empty(), "{RELEASED} is empty");
    let current = current()?;
    let lost = Vec::from_iter(released.lines().filter(|line| !current.contains(*line)));
    ensure!(
        lost.is_empty(),
        "these lines of {RELEASED} no longer hold; `cargo xtask api` prints those that do\n  {}",
        lost.join("\n  ")
    );
    eprintln!("All {} released lines hold", released.lines().count());
    Ok(())
}

fn current() -> Result<BTreeSet<String>> {
    // A folder of its own, since build scripts run again whenever these variables change.
    let target = workspace::scratch("api")?;
    let mut doc = cargo();
    doc.args(["doc", "--no-deps", "--all-features", "--target-dir"])
        .arg(&target)
        .args(
            PUBLIC
                .iter()
                .chain([&KERNELS])
                .flat_map(|name| ["-p", name]),
        )
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTDOCFLAGS", "-Zunstable-options --output-format json")
        // Stops cust from looking for a driver.
        .env("DOCS_RS", "1");
    workspace::run(&mut doc)?;

    let read = |package: &str| -> Result<Value> {
        let path = target.join(format!("doc/{}.json", package.replace('-', "_")));
        let doc: Value =
            serde_json::from_slice(&fs::read(path).context("reading rustdoc's JSON")?)?;
        let format = &doc["format_version"];
        ensure!(
            format == FORMAT,
            "rustdoc writes format {format}, but this task reads {FORMAT}"
        );
        Ok(doc)
    };
    let (kernels, mut lines) = (read(KERNELS)?, features()?);
    for package in PUBLIC {
        lines.extend(listing::of_crate(&read(package)?, &kernels));
    }
    Ok(lines)
}

/// Each feature, and each one that is on by default.
fn features() -> Result<BTreeSet<String>> {
    let metadata = capture(cargo().args(["metadata", "--format-version=1", "--no-deps"]))?;
    let metadata: Value = serde_json::from_str(&metadata.stdout)?;
    let mut lines = BTreeSet::new();
    for package in syntax::each(&metadata["packages"]) {
        let (name, features) = (syntax::text(&package["name"]), &package["features"]);
        if PUBLIC.contains(&name) {
            let all = features.as_object().into_iter().flat_map(|map| map.keys());
            lines.extend(all.map(|feature| format!("{name}: feature {feature}")));
            let default = syntax::each(&features["default"]).map(syntax::text);
            lines.extend(default.map(|feature| format!("{name}: default feature {feature}")));
        }
    }
    Ok(lines)
}
