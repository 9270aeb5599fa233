//! What a panel shows of one method, thinned to what the eye can tell apart.

use std::collections::BTreeMap;

use crate::audit::{Basis, Report, Subject};

/// Tokens closer than this, in powers of ten, share a mark.
const GRAIN: f64 = 1.0 / 24.0;

/// No method draws a token below this power of ten at its true rate, so the plot ends here.
pub const LEAST_SHOWN: f64 = -24.0;

/// One or more tokens. All three are powers of ten, and a ratio of zero is -inf.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub probability: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Debug)]
pub struct Series {
    pub subject: Subject,
    pub basis: Basis,
    pub unreachable: usize,
    /// The largest of any row.
    pub total_variation: f64,
    marks: BTreeMap<(i32, i32), Mark>,
}

impl Series {
    pub fn new(report: &Report) -> Self {
        Self {
            subject: report.subject,
            basis: report.basis,
            unreachable: 0,
            total_variation: 0.0,
            marks: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, truth: &[f64], report: &Report) {
        self.unreachable += report.unreachable.ids.len();
        self.total_variation = self.total_variation.max(report.total_variation);
        for (p, chance) in truth.iter().zip(&report.chances) {
            let mark = Mark {
                probability: p.log10(),
                low: (chance.low / p).log10(),
                high: (chance.high / p).log10(),
            };
            if mark.probability < LEAST_SHOWN {
                continue;
            }
            let cell = |power: f64| (power / GRAIN).round() as i32;
            // Bounds at one probability merge into their envelope.
            let height = match self.basis {
                Basis::Exact => cell(mark.low),
                Basis::Bound => 0,
            };
            let key = (cell(mark.probability), height);
            let merged = self.marks.entry(key).or_insert(mark);
            merged.low = merged.low.min(mark.low);
            merged.high = merged.high.max(mark.high);
        }
    }

    /// From the least likely token up.
    pub fn marks(&self) -> impl DoubleEndedIterator<Item = &Mark> {
        self.marks.values()
    }
}
