//! `cargo xtask sim`: runs any command against the simulator.

use anyhow::{Context, Result};

use crate::driver::Driver;
use crate::workspace;

/// Ends the process with the command's own exit status, which scripts depend on.
pub fn run(program: &str, args: &[&str]) -> Result<()> {
    let mut command = workspace::command(program);
    Driver::Simulator.apply(command.args(args))?;
    let status = command
        .status()
        .with_context(|| format!("starting {program}"))?;
    let code = status
        .code()
        .with_context(|| format!("{program} ended with {status}"))?;
    std::process::exit(code)
}
