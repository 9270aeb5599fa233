//! Inverse-CDF sampling, in the three ways that the methods build the CDF.

use super::{Dtype, TorchRng};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Summation {
    /// A running sum in f32.
    Serial,
    /// `torch.cumsum`: a running sum in f64, stored as f32.
    Cumsum,
    /// `torch.multinomial` with replacement: a running sum, divided by its total.
    Multinomial,
}

/// A non-decreasing table, and the resolution of the uniform that is looked up in it.
pub(crate) struct Cdf {
    entries: Vec<f64>,
    uniform_bits: u32,
}

impl Cdf {
    pub fn new(row: &[f64], dtype: Dtype, summation: Summation) -> Self {
        let (term, running, stored, uniform_bits) = match summation {
            Summation::Serial => (Dtype::F32, Dtype::F32, Dtype::F32, 24),
            Summation::Cumsum => (Dtype::F32, Dtype::F64, Dtype::F32, 24),
            Summation::Multinomial => (dtype, dtype.accumulator(), dtype.accumulator(), 53),
        };
        let mut sum = 0.0;
        let mut entries = Vec::with_capacity(row.len());
        for &p in row {
            sum = running.round(sum + term.round(p));
            entries.push(stored.round(sum));
        }
        if summation == Summation::Multinomial {
            for entry in &mut entries {
                *entry = stored.round(*entry / sum);
            }
        }
        Self {
            entries,
            uniform_bits,
        }
    }

    pub fn entries(&self) -> &[f64] {
        &self.entries
    }

    /// How many values the uniform can take, evenly spaced from 0 up to but excluding 1.
    pub fn uniform_values(&self) -> u64 {
        1 << self.uniform_bits
    }

    /// The first token whose entry reaches `uniform`, if any does.
    pub fn search(&self, uniform: f64) -> Option<u32> {
        let token = self.entries.partition_point(|&entry| entry < uniform);
        (token < self.entries.len()).then_some(token as u32)
    }

    pub fn draw(&self, rng: &mut TorchRng) -> Option<u32> {
        self.search(rng.uniform(self.uniform_bits))
    }
}
