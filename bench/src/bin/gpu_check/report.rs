//! The report, which is written to its file and shown as each part ends.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

/// The exit status of a script that lacks what it needs.
const SKIPPED: i32 = 77;

/// How much is reported of a part that passes. Of one that fails, it is all.
#[derive(Clone, Copy)]
pub enum Shown {
    /// Its last line.
    Summary,
    /// Its output, which is Markdown.
    Whole,
}

pub struct Report {
    file: File,
    failures: usize,
}

impl Report {
    pub fn create(path: &Path) -> Result<Self> {
        let file = File::create(path).with_context(|| {
            format!("creating {}: choose another with --report", path.display())
        })?;
        Ok(Self { file, failures: 0 })
    }

    pub fn write(&mut self, text: &str) -> Result<()> {
        println!("{text}");
        writeln!(self.file, "{text}").context("writing the report")
    }

    /// Runs one part of the check, and reports on it.
    pub fn step(&mut self, title: &str, command: &mut Command, shown: Shown) -> Result<()> {
        let (has_failed, text) = outcome(command, shown);
        self.failures += usize::from(has_failed);
        self.write(&format!("- {title}: {text}"))
    }

    pub fn failures(&self) -> usize {
        self.failures
    }
}

/// Whether the command failed, and what to say of it.
fn outcome(command: &mut Command, shown: Shown) -> (bool, String) {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) if error.kind() == ErrorKind::NotFound && command.get_program() == "python3" => {
            return (false, "skipped: python3 is not installed".into());
        }
        Err(error) => return (true, format!("**FAILED** to start: {error}")),
    };
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    let summary = stdout
        .lines()
        .rfind(|line| line.starts_with("test result: "));
    let summary = summary.or(stdout.trim().lines().last()).unwrap_or_default();
    // How long a test program took is no timing of the kernels, and could be taken for one.
    let summary = summary.split("; finished in").next().unwrap_or_default();
    match (output.status.code(), shown) {
        (Some(SKIPPED), _) => (false, summary.into()),
        (Some(0), Shown::Summary) => (false, format!("passed ({summary})")),
        (Some(0), Shown::Whole) => (false, format!("ran\n\n{}\n", stdout.trim())),
        _ => {
            // Indented, it stays text whatever it holds.
            let lines = stdout.lines().chain(stderr.lines());
            let text: String = lines.map(|line| format!("      {line}\n")).collect();
            (true, format!("**FAILED** ({})\n\n{text}", output.status))
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_success_and_a_skip_are_not_failures() {
        let run = |script| outcome(Command::new("sh").args(["-c", script]), Shown::Summary);
        assert_eq!(run("echo one; echo two"), (false, "passed (two)".into()));
        assert_eq!(
            run("echo skipped: why; exit 77"),
            (false, "skipped: why".into())
        );
        let (has_failed, text) = run("echo '<b>' >&2; exit 1");
        assert!(has_failed && text.contains("\n      <b>\n"), "{text}");
        assert!(outcome(&mut Command::new("/no/such/test"), Shown::Summary).0);
    }
}
