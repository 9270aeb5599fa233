//! The race by brute force: noise for every kept token, and exact comparisons.

use std::ops::RangeInclusive;

use super::Softmax;
use super::noise::Noise;

/// The winner among the best `n` tokens, for each `n` in `counts`.
pub fn winners(row: &Softmax, counts: RangeInclusive<usize>, noise: Noise) -> Vec<u32> {
    let mut best = ((f64::NEG_INFINITY, 0.0), u32::MAX);
    let mut winners = Vec::new();
    for (count, &(id, logit)) in (1..=*counts.end()).zip(&row.ranked) {
        // Both factors are f32 values, so their product is exact in f64.
        let bonus = -row.temperature * f64::from(noise.ln_exponential(id));
        let score = exact_sum(logit.into(), bonus);
        if score > best.0 || (score == best.0 && id < best.1) {
            best = (score, id);
        }
        if counts.contains(&count) && winners.last() != Some(&best.1) {
            winners.push(best.1);
        }
    }
    winners
}

/// The rounded sum and what rounding lost. Such pairs are ordered as the true sums are.
fn exact_sum(a: f64, b: f64) -> (f64, f64) {
    let (large, small) = if a.abs() >= b.abs() { (a, b) } else { (b, a) };
    let sum = large + small;
    (sum, small - (sum - large))
}
