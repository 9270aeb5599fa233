//! The exact behaviour of an inverse CDF, by counting the values of its uniform.

use super::report::{Analysis, Basis, Chance, Lost};
use crate::replay::Cdf;

pub(super) fn analyse(cdf: &Cdf, truth: &[f64]) -> Analysis {
    let values = cdf.uniform_values();
    let share = |count: u64| count as f64 / values as f64;
    let entries = cdf.entries();

    // A token gets the uniforms above the entry before it, up to and including its own. The first
    // token therefore also gets the uniform 0, whatever its probability.
    let mut taken = 0;
    let mut chances = Vec::with_capacity(entries.len());
    for entry in entries {
        let reached = ((entry * values as f64) as u64).min(values - 1) + 1;
        chances.push(Chance::exactly(share(reached - taken)));
        taken = reached;
    }
    let start = |id: usize| id.checked_sub(1).map_or(0.0, |before| entries[before]);
    Analysis {
        basis: Basis::Exact,
        chances,
        zero_width: Lost::among(truth, |id| entries[id] == start(id)),
        off_the_end: share(values - taken),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::{Dtype, Summation};

    #[test]
    fn counts_equal_a_run_over_every_uniform() {
        // A leading zero, intervals that fall between two uniforms, absorbed terms, and sums that
        // fall short of 1 and that pass it.
        let short = [
            0.0, 1e-9, 3e-8, 0.1, 1e-8, 0.6, 2e-8, 2e-8, 0.0, 0.299_99, 5e-8,
        ];
        let long = [1e-12, 0.7, 4e-8, 0.300_001, 1e-6];
        for row in [&short[..], &long] {
            for summation in [Summation::Serial, Summation::Cumsum] {
                let cdf = Cdf::new(row, Dtype::F64, summation);
                let mut drawn = vec![0u32; row.len() + 1];
                for bits in 0..1 << 24 {
                    let token = cdf.search(f64::from(bits) / 16_777_216.0);
                    drawn[token.map_or(row.len(), |id| id as usize)] += 1;
                }

                let analysis = analyse(&cdf, row);
                let counted: Vec<_> = (analysis.chances.iter().map(|chance| chance.low))
                    .chain([analysis.off_the_end])
                    .map(|chance| chance * 16_777_216.0)
                    .collect();
                let drawn: Vec<_> = drawn.into_iter().map(f64::from).collect();
                assert_eq!(counted, drawn, "{summation:?}");
                assert_eq!(analysis.off_the_end > 0.0, row == short);
            }
        }
    }
}
