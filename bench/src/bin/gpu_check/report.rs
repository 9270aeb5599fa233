//! The report, which grows as each program ends, and the log, which has all output as it comes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The report keeps this many lines from the end of each output of a failed program.
const MOST_QUOTED_LINES: usize = 60;

pub struct Report {
    file: File,
    pub log: Log,
    pub log_path: PathBuf,
}

/// Writes to the terminal and to a file.
pub struct Log(File);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The files matter more than a terminal that has gone away.
        _ = io::stdout()
            .write_all(bytes)
            .and_then(|()| io::stdout().flush());
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Report {
    /// The log's name is the report's, with `.log` added.
    pub fn create(path: &Path) -> Result<Self> {
        let create = |path: &Path| {
            let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
            let advice = || format!("creating {}: choose another with --report", path.display());
            folder
                .and_then(|()| File::create(path))
                .with_context(advice)
        };
        let log_path = path.with_added_extension("log");
        Ok(Self {
            file: create(path)?,
            log: Log(create(&log_path)?),
            log_path,
        })
    }

    /// Adds a line of Markdown, which the log gets too.
    pub fn say(&mut self, text: &str) -> Result<()> {
        writeln!(self.log, "{text}").context("writing the log")?;
        self.add(text)
    }

    /// Adds a program's Markdown, which the log has already.
    pub fn add(&mut self, text: &str) -> Result<()> {
        writeln!(self.file, "{text}").context("writing the report")
    }

    /// Adds the end of a program's output, as plain text.
    pub fn quote(&mut self, output: &str) -> Result<()> {
        if output.trim().is_empty() {
            return Ok(());
        }
        self.add(&quoted(output))
    }
}

/// Indented within a list item, text stays text whatever it holds.
fn quoted(output: &str) -> String {
    let lines: Vec<&str> = output.trim_end().split(['\n', '\r']).collect();
    let last = &lines[lines.len().saturating_sub(MOST_QUOTED_LINES)..];
    last.iter()
        .fold("\n".into(), |all, line| all + "      " + line + "\n")
}

/// A program's line as Markdown that shows just that text.
pub fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if "\\`*_[]<>&".contains(character) {
            escaped.push('\\');
        }
        escaped.push(if character.is_control() {
            ' '
        } else {
            character
        });
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_stays_text() {
        assert_eq!(quoted("<b>\r# x\n"), "\n      <b>\n      # x\n");
        assert_eq!(
            quoted(&"a\n".repeat(1000)).matches('a').count(),
            MOST_QUOTED_LINES
        );
        assert_eq!(escaped("<b>*x*\n# y"), r"\<b\>\*x\* # y");
    }
}
