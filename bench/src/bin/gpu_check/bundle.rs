//! The folder of programs, and the device that they run on.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};

use crate::process;
use crate::verdict::SKIPPED;

/// The program that times the kernels, and that tries the device.
pub const GPU_TIME: &str = "bin/gpu-time";

const ARCHIVE: &str = "programs.tar.gz";

/// Starting a driver can take some seconds, but no kernel is compiled yet.
const PROBE_TIME: Duration = Duration::from_secs(25);

pub struct Bundle {
    folder: PathBuf,
    /// A temporary folder, where the programs are unpacked.
    programs: PathBuf,
    pub device: Device,
}

pub enum Device {
    /// The first device of the machine's own driver, by name.
    Card(String),
    /// The folder's simulator, and why no card is used.
    Simulator(String),
}

impl Bundle {
    /// The folder of this program, on the machine's own driver.
    pub fn open() -> Result<Self> {
        let mut folder = env::current_exe()?;
        folder.pop();
        ensure!(
            folder.join(ARCHIVE).is_file(),
            "this program runs only inside a folder from `cargo xtask gpu-check --bundle DIR`"
        );
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
        let programs = env::temp_dir().join(format!("gpu-check-{}", now.as_nanos()));
        fs::create_dir(&programs).with_context(|| {
            format!(
                "creating {}: choose another place with TMPDIR",
                programs.display()
            )
        })?;
        let bundle = Self {
            folder,
            programs,
            device: Device::Card(String::new()),
        };
        let mut tar = Command::new("tar");
        tar.args(["--no-same-owner", "-xzf"])
            .arg(bundle.path(ARCHIVE));
        let status = tar
            .current_dir(&bundle.programs)
            .status()
            .context("starting `tar`")?;
        ensure!(status.success(), "unpacking {ARCHIVE} failed ({status})");
        Ok(bundle)
    }

    /// Tries the card. The simulator stands in only if there is none, never for one that fails.
    pub fn choose_device(&mut self) -> Result<()> {
        self.device = self.probe()?;
        if !self.has_card() {
            self.probe().context("the simulator does not start")?;
        }
        Ok(())
    }

    fn probe(&self) -> Result<Device> {
        let mut command = self.command(self.unpacked(GPU_TIME));
        let deadline = Instant::now() + PROBE_TIME;
        let ended = process::run(command.arg("--device"), deadline, &mut io::sink())
            .with_context(|| format!("starting {GPU_TIME} in {}", self.programs.display()))?;
        let (answer, complaint) = (ended.stdout.trim(), ended.stderr.trim());
        let lacks_driver = complaint.contains("libcuda.so.1: cannot open shared object file");
        Ok(match ended.status {
            None => bail!("the driver did not answer within {PROBE_TIME:?}"),
            Some(status) if status.success() && answer == "simulator" => {
                Device::Simulator("it stands in for the driver".into())
            }
            Some(status) if status.success() => Device::Card(answer.into()),
            Some(_) if self.has_card() && ended.code() == Some(SKIPPED) => {
                Device::Simulator(answer.into())
            }
            Some(_) if self.has_card() && lacks_driver => {
                Device::Simulator("no driver is installed".into())
            }
            Some(status) => bail!("the device cannot be used ({status}): {answer}{complaint}"),
        })
    }

    pub fn has_card(&self) -> bool {
        matches!(self.device, Device::Card(_))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Something from the archive.
    pub fn unpacked(&self, name: &str) -> PathBuf {
        self.programs.join(name)
    }

    pub fn commit(&self) -> Result<String> {
        let commit = fs::read_to_string(self.path("commit")).context("reading `commit`")?;
        Ok(commit.trim().to_owned())
    }

    /// The names of the test programs.
    pub fn tests(&self) -> Result<Vec<String>> {
        let entries = fs::read_dir(self.unpacked("tests")).context("listing `tests`")?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    /// A command that finds the fixtures and the driver.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("SAMPLER_FIXTURES", self.path("fixtures"));
        if !self.has_card() {
            command.env("LD_LIBRARY_PATH", self.unpacked("simulator"));
        }
        command
    }

    /// A script, which never gets the simulator: PyTorch needs far more of a driver.
    pub fn python(&self, script: &str) -> Command {
        let mut python = Command::new("python3");
        python
            .args(["-u", "-B"])
            .arg(self.path("scripts").join(script));
        python
    }
}

impl Drop for Bundle {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.programs);
    }
}

/// A program on the `PATH`, or in a CUDA toolkit.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let homes = ["CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(env::var_os);
    let homes = homes.map(PathBuf::from).chain(["/usr/local/cuda".into()]);
    let folders = env::split_paths(&path).chain(homes.map(|home| home.join("bin")));
    folders
        .map(|folder| folder.join(name))
        .find(|program| program.is_file())
}
