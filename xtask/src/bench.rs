//! `cargo xtask bench`: builds and runs `bench/`'s timing program.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::workspace::{self, capture, cargo};

const NEEDS: &str = "the peers need a C++ compiler, cmake and libclang (on Debian: `apt-get \
                     install g++ cmake libclang-dev`; elsewhere set LIBCLANG_PATH if it is not \
                     found). `--no-peers` needs none of them";

/// Without these glibc maps and unmaps each of candle's buffers, which slows it up to threefold.
const PEERS_AT_THEIR_BEST: [(&str, &str); 3] = [
    ("MALLOC_MMAP_THRESHOLD_", "33554432"),
    ("MALLOC_TRIM_THRESHOLD_", "1073741824"),
    ("RAYON_NUM_THREADS", "1"),
];

/// Without these the link decides whether llama.cpp's top-k loop straddles a cache line, which slows
/// it by a quarter.
const ALIGNED_LOOPS: &str = "-falign-functions=64 -falign-loops=32 -falign-jumps=32";

pub fn run(args: &[&str]) -> Result<()> {
    let has_peers = !args
        .iter()
        .any(|arg| ["--no-peers", "--help", "-h"].contains(arg));
    // A folder for each, so that neither build undoes the other.
    let folder = workspace::scratch(if has_peers { "peers" } else { "bench" })?;
    let program = folder.join("release/cpu-bench");
    let mut build = cargo();
    build.args(["build", "--release", "--package", "sampler-bench"]);
    build
        .args(["--bin", "cpu-bench", "--target-dir"])
        .arg(&folder);
    if has_peers {
        ensure!(
            capture(Command::new("cmake").arg("--version")).is_ok(),
            NEEDS
        );
        if !program.exists() {
            eprintln!("The first build of the peers takes some minutes. `--no-peers` skips it.");
        }
        if !cfg!(target_env = "msvc") && std::env::var_os("CXXFLAGS").is_none() {
            build.env("CXXFLAGS", ALIGNED_LOOPS);
        }
        let hint = || format!("the build failed. If that was in llama-cpp-sys-2, {NEEDS}");
        workspace::run(build.args(["--features", "peers"])).with_context(hint)?;
    } else {
        workspace::run(build.arg("--quiet"))?;
    }
    workspace::run(Command::new(program).args(args).envs(PEERS_AT_THEIR_BEST))
}
