//! The folder of programs, and the device that they run on.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};

pub struct Bundle {
    folder: PathBuf,
    device: Device,
}

enum Device {
    Card(String),
    /// With the reason why no card is used.
    Simulator(String),
}

impl Bundle {
    /// The folder of this program, on the first card or else on the folder's simulator.
    pub fn open() -> Result<Self> {
        let mut folder = env::current_exe()?;
        folder.pop();
        let mut bundle = Self {
            folder,
            device: Device::Card(String::new()),
        };
        ensure!(
            bundle.path("bin/gpu-time").is_file(),
            "this program runs only inside a folder from `cargo xtask gpu-check --bundle DIR`"
        );
        bundle.device = match bundle.probe() {
            Ok(name) if name == "simulator" => {
                Device::Simulator("it stands in for the driver".into())
            }
            Ok(name) => Device::Card(name),
            Err(error) => Device::Simulator(format!("no card is usable: {error:#}")),
        };
        bundle
            .probe()
            .context("the programs do not start on this machine")?;
        Ok(bundle)
    }

    fn probe(&self) -> Result<String> {
        let program = self.path("bin/gpu-time");
        let output = self.command(&program).arg("--device").output()?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        let complaint = text(&output.stderr).replace(&format!("{}: ", program.display()), "");
        output
            .status
            .success()
            .then(|| text(&output.stdout))
            .ok_or_else(|| anyhow!(complaint))
    }

    pub fn has_card(&self) -> bool {
        matches!(self.device, Device::Card(_))
    }

    pub fn device(&self) -> String {
        match &self.device {
            Device::Card(name) => name.clone(),
            Device::Simulator(reason) => format!("the simulator ({reason})"),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn commit(&self) -> Result<String> {
        let commit = fs::read_to_string(self.path("commit")).context("reading `commit`")?;
        Ok(commit.trim().to_owned())
    }

    /// The names of the test programs.
    pub fn tests(&self) -> Result<Vec<String>> {
        let entries = fs::read_dir(self.path("tests")).context("listing `tests`")?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<Result<Vec<_>>>()?;
        ensure!(!names.is_empty(), "the folder `tests` is empty");
        names.sort();
        Ok(names)
    }

    /// A command that finds the fixtures and the driver.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("SAMPLER_FIXTURES", self.path("fixtures"));
        if self.has_card() {
            // A real driver lets one test's wait spoil another's stream capture.
            command.env("RUST_TEST_THREADS", "1");
        } else {
            command.env("LD_LIBRARY_PATH", self.path("simulator"));
        }
        command
    }

    /// A script, which never gets the simulator: PyTorch needs far more of a driver.
    pub fn python(&self, script: &str) -> Command {
        let mut python = Command::new("python3");
        python.arg(self.path("scripts").join(script));
        python
    }
}

/// compute-sanitizer, if it is installed.
pub fn sanitizer() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let homes = ["CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(env::var_os);
    let homes = homes.map(PathBuf::from).chain(["/usr/local/cuda".into()]);
    let folders = env::split_paths(&path).chain(homes.map(|home| home.join("bin")));
    folders
        .map(|folder| folder.join("compute-sanitizer"))
        .find(|program| program.is_file())
}
