//! What the measuring programs share: the rows, the settings and the tables that they print.
//!
//! `docs/performance.md` gives the method and the current figures.

mod chain;
mod rows;
mod setting;
mod table;
mod workload;

use std::process::ExitCode;

pub use chain::Chain;
pub use rows::{Dtype, Element, Model, Rows};
pub use setting::{
    Group, History, Mask, NgramBan, REPETITION_PENALTY, Setting, Shape, TEMPERATURE, TopK,
};
pub use table::{MISSED, Table, marked};
pub use workload::{Request, Workload};

/// The vocabulary of the GPU figures, which is Llama 3's.
pub const GPU_VOCAB: usize = 128_256;

/// Prints a program's error, and gives its exit status.
pub fn finish(outcome: anyhow::Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Rounds a figure for JSON, where more digits would only be noise.
pub fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}
