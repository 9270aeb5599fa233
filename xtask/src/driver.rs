//! Chooses the CUDA driver that a command is linked against and runs on.

use std::env;
use std::ffi::{CStr, OsString};
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use sampler_simulator_control::Simulator;

use crate::workspace;

pub enum Driver {
    /// A real card, by name.
    Card(String),
    Simulator,
}

impl Driver {
    /// A real card if there is one.
    pub fn detect() -> Self {
        match Simulator::get() {
            Some(_) => Self::Simulator,
            None => first_card().map_or(Self::Simulator, Self::Card),
        }
    }

    /// Makes `command` run on this driver.
    ///
    /// Either way it links against the simulator, which has the real library's name. So a card
    /// needs no CUDA toolkit, and the same binary runs on both.
    pub fn apply(&self, command: &mut Command) -> Result<()> {
        let root = build_simulator()?;
        command.env("CUDA_LIBRARY_PATH", &root);
        if let Self::Simulator = self {
            let inherited = env::var_os("LD_LIBRARY_PATH");
            let inherited = inherited.iter().flat_map(env::split_paths);
            let paths = [root.join("lib64")].into_iter().chain(inherited);
            command.env("LD_LIBRARY_PATH", env::join_paths(paths)?);
        } else {
            // A real driver lets one test's wait spoil another's stream capture.
            command.env("RUST_TEST_THREADS", "1");
        }
        Ok(())
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Card(name) => write!(f, "the driver's first device, {name}"),
            Self::Simulator => write!(f, "the simulator"),
        }
    }
}

fn first_card() -> Option<String> {
    const NO_DEVICE: u32 = 100;
    type Init = unsafe extern "C" fn(u32) -> u32;
    type Get = unsafe extern "C" fn(*mut i32, i32) -> u32;
    type GetName = unsafe extern "C" fn(*mut u8, i32, i32) -> u32;
    let (mut device, mut name) = (0, [0; 256]);
    // SAFETY: these are the driver's documented signatures, and `name` has the length given.
    let found = unsafe {
        // An initialised driver has threads of its own, so it must stay loaded.
        let driver = Box::leak(Box::new(Library::new("libcuda.so.1").ok()?));
        let code = driver.get::<Init>(b"cuInit").ok()?(0);
        if ![0, NO_DEVICE].contains(&code) {
            eprintln!("warning: a CUDA driver is installed, but `cuInit` fails with error {code}");
        }
        code == 0
            && driver.get::<Get>(b"cuDeviceGet").ok()?(&mut device, 0) == 0
            && driver.get::<GetName>(b"cuDeviceGetName").ok()?(name.as_mut_ptr(), 256, device) == 0
    };
    let name = CStr::from_bytes_until_nul(&name).ok()?;
    found.then(|| name.to_string_lossy().into_owned())
}

/// Builds the simulator, and returns a folder laid out like a CUDA installation.
fn build_simulator() -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "the simulator needs Linux");
    let root = workspace::scratch("simulator")?;
    let mut cargo = workspace::cargo();
    cargo.args([
        "build",
        "--quiet",
        "--release",
        "--package",
        "sampler-simulator",
    ]);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", vector_flags());
    workspace::run(cargo.arg("--target-dir").arg(&root))?;

    let folder = root.join("lib64");
    fs::create_dir_all(&folder)?;
    for name in ["libcuda.so", "libcuda.so.1"] {
        link(
            Path::new("../release/libsampler_simulator.so"),
            &folder.join(name),
        )
        .with_context(|| format!("creating {name} in {}", folder.display()))?;
    }
    Ok(root)
}

/// The simulator runs where it is built, so it may use this machine's vector instructions.
fn vector_flags() -> OsString {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        return "-Ctarget-feature=+avx2,+fma".into();
    }
    OsString::new()
}

fn link(original: &Path, link: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    let made = std::os::unix::fs::symlink(original, link);
    #[cfg(not(unix))]
    let made = fs::hard_link(original, link);
    made.or_else(|error| {
        if link.is_symlink() {
            Ok(())
        } else {
            Err(error)
        }
    })
}
