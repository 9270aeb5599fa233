//! Finds the source of `core` and NVIDIA's programs, and fetches what is missing.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::workspace::{self, capture};

/// The CUDA release whose `nvcc` wrote the committed test PTX, and whose `ptxas` knows sm_120.
const CUDA_RELEASE: &str = "12.9";

const CUDA_PACKAGES: &[&str] = &[
    "cuda-nvcc-tools=12.9.86",
    "cuda-nvcc-impl=12.9.86",
    "cuda-nvvm-impl=12.9.86",
    "cuda-nvvm-tools=12.9.86",
    "cuda-crt-tools=12.9.86",
    "cuda-nvdisasm=12.9",
    "cuda-cuobjdump=12.9",
];

/// Header packages, whose names end in conda's name for the platform.
const CUDA_HEADERS: &[&str] = &[
    "cuda-cudart-dev",
    "cuda-crt-dev",
    "cuda-nvcc-dev",
    "cuda-nvvm-dev",
    "cuda-cccl",
];

const LIBRARY_IN_SYSROOT: &str = "lib/rustlib/src/rust/library";

/// The `library` folder of the Rust source that matches the workspace's compiler.
pub fn rust_source() -> Result<PathBuf> {
    let rustc = |args: &[&str]| {
        capture(
            Command::new("rustc")
                .args(args)
                .current_dir(workspace::root()),
        )
        .map(|p| p.stdout)
    };
    let installed = Path::new(rustc(&["--print", "sysroot"])?.trim()).join(LIBRARY_IN_SYSROOT);
    if installed.is_dir() {
        return Ok(installed);
    }
    let banner = rustc(&["--version"])?;
    let version = banner.split(' ').nth(1).context("rustc named no version")?;
    let name = format!("rust-src-{version}");
    if !cache()?.join(&name).is_dir() {
        let mut rustup = Command::new("rustup");
        rustup.args(["component", "add", "rust-src"]);
        if capture(rustup.current_dir(workspace::root())).is_ok() && installed.is_dir() {
            return Ok(installed);
        }
    }
    let prefix = fetch(&name, &[format!("rust-src={version}")])
        .context("the source of `core` is missing: run `rustup component add rust-src`")?;
    Ok(prefix.join(LIBRARY_IN_SYSROOT))
}

/// One of `ptxas`, `nvcc`, `nvdisasm` and `cuobjdump`, of the pinned release.
pub fn cuda_program(name: &str) -> Result<Command> {
    let path = env::var_os("PATH").unwrap_or_default();
    let homes = ["CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(env::var_os);
    let homes = homes.map(PathBuf::from).chain(["/usr/local/cuda".into()]);
    let installed = env::split_paths(&path)
        .chain(homes.map(|home| home.join("bin")))
        .map(|folder| folder.join(name))
        .find(|program| is_pinned_release(program));
    if let Some(program) = installed {
        return Ok(Command::new(program));
    }

    let platform = match env::consts::ARCH {
        "aarch64" => "linux-aarch64",
        _ => "linux-64",
    };
    let headers = CUDA_HEADERS.iter();
    let headers = headers.map(|package| format!("{package}_{platform}={CUDA_RELEASE}"));
    let programs = CUDA_PACKAGES.iter().map(ToString::to_string);
    let packages: Vec<String> = programs.chain(headers).collect();
    let prefix = fetch(&format!("cuda-{CUDA_RELEASE}"), &packages).with_context(|| {
        format!(
            "{name} {CUDA_RELEASE} is missing: install the CUDA {CUDA_RELEASE} toolkit and set \
             CUDA_HOME, or install micromamba so that it can be fetched"
        )
    })?;
    Ok(Command::new(prefix.join("bin").join(name)))
}

pub fn print_cuda_program(name: &str) -> Result<()> {
    let program = cuda_program(name)?;
    let path = Path::new(program.get_program());
    ensure!(path.is_file(), "the toolkit has no program {name}");
    println!("{}", path.display());
    Ok(())
}

fn is_pinned_release(program: &Path) -> bool {
    capture(Command::new(program).arg("--version"))
        .is_ok_and(|printed| printed.stdout.contains(&format!("release {CUDA_RELEASE},")))
}

/// The per-user folder of fetched tools, shared by all checkouts.
fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| env::home_dir().map(|home| home.join(".cache")))
        .context("neither XDG_CACHE_HOME nor HOME is set")?;
    Ok(base.join("sampler-tools"))
}

/// Installs conda-forge packages into the cache's folder `name`, unless that was done before.
fn fetch(name: &str, packages: &[String]) -> Result<PathBuf> {
    let cache = cache()?;
    fs::create_dir_all(&cache).with_context(|| format!("creating {}", cache.display()))?;
    // Another checkout may be fetching the same folder.
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;

    let prefix = cache.join(name);
    let receipt = prefix.join("fetched");
    let wanted = packages.join("\n");
    if fs::read_to_string(&receipt).is_ok_and(|fetched| fetched == wanted) {
        return Ok(prefix);
    }
    ensure!(
        capture(Command::new("micromamba").arg("--version")).is_ok(),
        "micromamba is not on the PATH"
    );
    eprintln!("fetching {name} from conda-forge into {}", prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    let mut micromamba = Command::new("micromamba");
    micromamba.args(["create", "--yes", "--quiet", "--no-deps"]);
    micromamba.args(["--channel", "conda-forge", "--prefix"]);
    capture(micromamba.arg(&prefix).args(packages))?;
    fs::write(receipt, wanted)?;
    Ok(prefix)
}
