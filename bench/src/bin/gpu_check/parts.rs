//! The parts of the check, and the programs that each one runs.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use sampler_bench::GPU_VOCAB;

use crate::bundle::{Bundle, GPU_TIME, find_program};
use crate::process;
use crate::verdict::Evidence;

const GOLDEN: &str = "golden";

/// Every setting but the hostile ones, of which this is the slowest.
const TIMED_SETTINGS: [&str; 3] = ["common", "heavy", "equal-cold-top-p"];

/// The longest test program. It captures no graph, so its tests can run side by side on a card, where
/// one test's wait would otherwise spoil another's capture.
const LONGEST: &str = "sampling";

/// In the order in which they run: what a short loan of a card must not miss comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Part {
    /// The tokens and logprobs that every release must give (60 s)
    Golden,
    /// Our own times (120 s)
    Timings,
    /// The times of PyTorch, Triton and FlashInfer, and our model of `torch.multinomial` (300 s)
    Peers,
    /// The other tests that launch kernels (540 s)
    Tests,
    /// Tests under compute-sanitizer (540 s)
    Sanitizer,
}

/// One program to run.
pub struct Job {
    pub title: String,
    pub command: Command,
    pub evidence: Evidence,
}

/// What a part comes to on this machine.
pub enum Plan {
    Run(Vec<Job>),
    /// With the reason.
    Skip(String),
}

impl Part {
    pub fn title(self) -> &'static str {
        match self {
            Self::Golden => "Golden tokens",
            Self::Timings => "Timings",
            Self::Peers => "Peers",
            Self::Tests => "Other tests",
            Self::Sanitizer => "compute-sanitizer",
        }
    }
}

/// Turns parts into jobs.
pub struct Planner<'a> {
    bundle: &'a Bundle,
    /// The test programs that the user chose, or else all, with the longest last.
    tests: Vec<String>,
    are_tests_chosen: bool,
}

impl<'a> Planner<'a> {
    pub fn new(bundle: &'a Bundle, chosen_tests: &[String]) -> Result<Self> {
        let mut tests = bundle.tests()?;
        for name in chosen_tests {
            ensure!(
                tests.contains(name),
                "no test program is called `{name}`. They are {}",
                tests.join(", ")
            );
        }
        tests.retain(|name| chosen_tests.is_empty() || chosen_tests.contains(name));
        tests.sort_by_key(|name| name == LONGEST);
        Ok(Self {
            bundle,
            tests,
            are_tests_chosen: !chosen_tests.is_empty(),
        })
    }

    /// Seconds for all of a part's programs together. The simulator is slow, so there each part gets
    /// the most.
    pub fn deadline(&self, part: Part) -> u64 {
        match part {
            Part::Golden if self.bundle.has_card() => 60,
            Part::Timings if self.bundle.has_card() => 120,
            Part::Peers => 300,
            _ => 540,
        }
    }

    /// The short programs that a plan may need run until `deadline`, and write to `log`.
    pub fn plan(&self, part: Part, deadline: Instant, log: &mut dyn Write) -> Result<Plan> {
        Ok(match part {
            Part::Golden => Plan::Run(vec![self.test(GOLDEN, None)]),
            Part::Timings => Plan::Run(vec![
                self.timing("bf16", &TIMED_SETTINGS),
                self.timing("f32", &["common"]),
            ]),
            Part::Tests => {
                let others = self
                    .tests
                    .iter()
                    .filter(|name| self.are_tests_chosen || *name != GOLDEN);
                Plan::Run(others.map(|name| self.test(name, None)).collect())
            }
            Part::Peers | Part::Sanitizer if !self.bundle.has_card() => {
                Plan::Skip("it needs a card".into())
            }
            Part::Peers => self.peers(deadline, log)?,
            Part::Sanitizer => self.sanitized(deadline, log)?,
        })
    }

    /// A test program, alone or under a tool of compute-sanitizer.
    fn test(&self, name: &str, under: Option<(&Path, &str)>) -> Job {
        let program = self.bundle.unpacked(&format!("tests/{name}"));
        let (title, mut command) = match under {
            None => (name.into(), self.bundle.command(program)),
            Some((sanitizer, tool)) => (
                format!("{name}, under {tool}"),
                self.under(sanitizer, tool, &program),
            ),
        };
        if self.bundle.has_card() && name != LONGEST {
            command.env("RUST_TEST_THREADS", "1");
        }
        let evidence = if name == GOLDEN {
            Evidence::TestsOnCuda
        } else {
            Evidence::Tests
        };
        Job {
            title,
            command,
            evidence,
        }
    }

    fn under(&self, sanitizer: &Path, tool: &str, program: &Path) -> Command {
        let mut command = self.bundle.command(sanitizer);
        command.args(["--tool", tool, "--error-exitcode", "1"]);
        // Some tests have the driver refuse a call.
        command.args(["--report-api-errors", "no"]).arg(program);
        command
    }

    fn timing(&self, dtype: &str, settings: &[&str]) -> Job {
        let mut command = self.bundle.command(self.bundle.unpacked(GPU_TIME));
        command.args(["--dtype", dtype]).args(settings);
        Job {
            title: format!("From {dtype} logits"),
            command,
            evidence: Evidence::Table,
        }
    }

    fn peers(&self, deadline: Instant, log: &mut dyn Write) -> Result<Plan> {
        if find_program("python3").is_none() {
            return Ok(Plan::Skip("python3 is not installed".into()));
        }
        let rows = self.bundle.unpacked("rows.f32");
        let mut save = self.bundle.command(self.bundle.unpacked(GPU_TIME));
        let saved = process::run(save.arg("--save-rows").arg(&rows), deadline, log)?;
        ensure!(
            saved.code() == Some(0),
            "the peers' logits were not written: {}",
            saved.stderr.trim()
        );

        let mut times = self.bundle.python("time_peers.py");
        times.arg(&rows).arg(GPU_VOCAB.to_string());
        let mut model = self.bundle.python("torch_cuda_check.py");
        model.arg(self.bundle.unpacked("bin/sampler"));
        let job = |title: &str, command, evidence| Job {
            title: title.into(),
            command,
            evidence,
        };
        Ok(Plan::Run(vec![
            job("Their times", times, Evidence::Table),
            job("Our model of torch.multinomial", model, Evidence::Summary),
        ]))
    }

    fn sanitized(&self, deadline: Instant, log: &mut dyn Write) -> Result<Plan> {
        let Some(sanitizer) = &find_program("compute-sanitizer") else {
            return Ok(Plan::Skip("it is not installed".into()));
        };
        // Some hosts refuse it the device. The same probe has passed without it.
        let mut probe = self.under(sanitizer, "memcheck", &self.bundle.unpacked(GPU_TIME));
        let probed = process::run(probe.arg("--device"), deadline, log)?;
        if probed.status.is_some_and(|status| !status.success()) {
            return Ok(Plan::Skip(
                "it cannot use the device on this host: see the log".into(),
            ));
        }
        // The golden tokens cover every filter, so they go first, and alone get the slower tools.
        // The longest program would not end in time, unless it is chosen and given more.
        let golden = self.tests.iter().filter(|name| *name == GOLDEN);
        let golden =
            golden.flat_map(|name| ["memcheck", "racecheck", "synccheck"].map(|tool| (name, tool)));
        let others = self
            .tests
            .iter()
            .filter(|name| *name != GOLDEN && (self.are_tests_chosen || *name != LONGEST));
        let runs = golden.chain(others.map(|name| (name, "memcheck")));
        Ok(Plan::Run(
            runs.map(|(name, tool)| self.test(name, Some((sanitizer, tool))))
                .collect(),
        ))
    }
}
