//! Tests of fit. Each gives a score in standard deviations.

use crate::generate::Random;

/// A right sampler scores beyond this about once in 16,000 seeds. The seeds are fixed.
pub const ALARM: f64 = 4.0;

/// The least expected count of a cell. Rarer outcomes are pooled with their neighbours.
const LEAST_EXPECTED: f64 = 20.0;

/// Pearson's chi-square of `draws` against `probabilities`, as a normal score by Wilson and
/// Hilferty's cube root. It is infinite if an impossible outcome was drawn.
pub fn chi_square(draws: &[u32], probabilities: &[f64]) -> f64 {
    let mut counts = vec![0.0; probabilities.len()];
    for &draw in draws {
        if probabilities[draw as usize] == 0.0 {
            return f64::INFINITY;
        }
        counts[draw as usize] += 1.0;
    }
    let (mut cells, mut open) = (Vec::new(), (0.0, 0.0));
    for (count, probability) in counts.iter().zip(probabilities) {
        open = (open.0 + count, open.1 + probability * draws.len() as f64);
        if open.1 >= LEAST_EXPECTED {
            cells.push(std::mem::take(&mut open));
        }
    }
    assert!(cells.len() >= 2, "too few draws or outcomes for a test");
    cells[0] = (cells[0].0 + open.0, cells[0].1 + open.1);
    let statistic: f64 = cells
        .iter()
        .map(|(seen, due)| (seen - due).powi(2) / due)
        .sum();
    let freedom = (cells.len() - 1) as f64;
    let variance = 2.0 / (9.0 * freedom);
    ((statistic / freedom).cbrt() - (1.0 - variance)) / variance.sqrt()
}

/// How far `hits` in `trials` lies from a rate of `probability`, either way.
pub fn binomial(hits: usize, trials: usize, probability: f64) -> f64 {
    let expected = trials as f64 * probability;
    (hits as f64 - expected).abs() / (expected * (1.0 - probability)).sqrt()
}

/// How far the number of draws among the tokens less likely than `below` lies from their mass.
pub fn tail_mass(draws: &[u32], probabilities: &[f64], below: f64) -> f64 {
    let hits = draws
        .iter()
        .filter(|&&id| probabilities[id as usize] < below)
        .count();
    binomial(
        hits,
        draws.len(),
        probabilities.iter().filter(|&&p| p < below).sum(),
    )
}

/// Draws by inverse CDF, with each partial sum passed through `round`.
pub fn multinomial(probabilities: &[f64], draws: usize, round: impl Fn(f64) -> f64) -> Vec<u32> {
    let mut total = 0.0;
    let add = |probability: &f64| {
        total = round(total + probability);
        total
    };
    let sums: Vec<f64> = probabilities.iter().map(add).collect();
    let mut random = Random(1);
    let draw = |_| {
        let target = random.unit() * total;
        sums.partition_point(|&sum| sum <= target) as u32
    };
    (0..draws).map(draw).collect()
}
