//! Results go to standard output, and remarks to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};

use serde::Serialize;

use crate::failure::Failure;

/// Prints `text` at once, with no newline added.
pub fn print(text: impl Display) -> Result<(), Failure> {
    let mut out = BufWriter::new(io::stdout().lock());
    write!(out, "{text}")
        .and_then(|()| out.flush())
        .map_err(write_failure)
}

/// Prints `value` as one line of JSON.
pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer(&mut out, value)
        .map_err(io::Error::from)
        .and_then(|()| writeln!(out))
        .and_then(|()| out.flush())
        .map_err(write_failure)
}

/// Tells the user something that is not part of the result.
pub fn note(text: impl Display) {
    // A remark that cannot be delivered is no reason to stop.
    let _ = writeln!(io::stderr(), "note: {text}");
}

fn write_failure(error: io::Error) -> Failure {
    match error.kind() {
        ErrorKind::BrokenPipe => Failure::ClosedPipe,
        _ => anyhow::Error::new(error)
            .context("cannot write the output")
            .into(),
    }
}
