//! A file read as probabilities, which keep their type even if it is `f64`: it changes the tokens.

use std::ops::Range;

use sampler_host::replay::{Error, Probs};

use super::{Logits, LogitsArgs, Values};
use crate::failure::Failure;

/// Rows that have not been checked yet.
pub struct Probabilities(Logits);

impl Probabilities {
    /// Reads the file, and returns it with the rows that were asked for.
    pub fn read(args: &LogitsArgs) -> Result<(Self, Range<usize>), Failure> {
        let (table, rows) = args.read_table(true)?;
        Ok((Self(table), rows))
    }

    pub fn vocab(&self) -> usize {
        self.0.vocab()
    }

    pub fn rows(&self, rows: Range<usize>) -> Result<Probs, Error> {
        let vocab = self.vocab();
        let range = rows.start * vocab..rows.end * vocab;
        match &self.0.values {
            Values::F64(values) => Probs::batch(&values[range], vocab),
            Values::F32(values) => Probs::batch(&values[range], vocab),
            Values::F16(values) => Probs::batch(&values[range], vocab),
            Values::Bf16(values) => Probs::batch(&values[range], vocab),
        }
    }
}
