//! `sampler sample`: draws tokens from each row of a file.

mod drawer;
mod line;
mod method;
mod ranks;

use std::fmt::Display;
use std::ops::Range;

use anyhow::{Context, anyhow};
use serde::Serialize;

use self::drawer::{Drawer, DrawerArgs};
use self::line::{Drawn, Line};
use self::method::MethodArgs;
use crate::device::Device;
use crate::failure::Failure;
use crate::logits::LogitsArgs;
use crate::output;
use crate::params::DrawArgs;

/// A row's tokens are held until its line is printed.
const MAX_DRAWS: i64 = 100_000_000;

/// The arguments of `sampler sample`.
#[derive(Debug, clap::Args)]
pub struct SampleArgs {
    #[command(flatten)]
    logits: LogitsArgs,
    #[command(flatten)]
    drawer: DrawerArgs,
    /// Where to draw. The tokens are the same on both
    #[arg(long, value_enum, default_value_t)]
    device: Device,
    /// Print a line of JSON for each row
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    draw: DrawArgs,
    #[command(flatten)]
    method: MethodArgs,
}

pub fn run(args: &SampleArgs) -> Result<(), Failure> {
    let backend = args.device.backend()?;
    if args.method.apply(args.drawer)? {
        return method::run(args);
    }
    let params = args.draw.params()?;
    let (logits, rows) = args.logits.read()?;
    let sequence = args.draw.sequence(params, logits.vocab())?;
    let mut drawer = Drawer::new(backend, &sequence, logits.vocab(), args.drawer)?;
    print_rows(rows, args.json, |row| {
        let drawn = drawer
            .draw(row, logits.row(row))
            .with_context(|| format!("cannot draw from row {row}"))?;
        Ok(drawn.map_err(|error| error.to_string()))
    })
}

/// Prints a line for each row. The outer error of `draw` ends the run, and the inner is the row's.
fn print_rows<T: Serialize + Display>(
    rows: Range<usize>,
    json: bool,
    mut draw: impl FnMut(usize) -> Result<Result<Drawn<T>, String>, Failure>,
) -> Result<(), Failure> {
    let mut failed = 0;
    for row in rows.clone() {
        let result = draw(row)?;
        failed += usize::from(result.is_err());
        let line = Line { row, result };
        if json {
            output::print_json(&line)?;
        } else {
            output::print(line)?;
        }
    }
    match failed {
        0 => Ok(()),
        _ => Err(anyhow!("{failed} of {} rows gave no token", rows.len()).into()),
    }
}
