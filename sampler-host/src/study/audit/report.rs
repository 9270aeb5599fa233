//! What an audit finds, derived from each token's chance of being drawn.

use serde::Serialize;

use super::Subject;

/// How far a report's figures can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// Counted over every value of the uniform.
    Exact,
    /// The worst that the resolution of a race's noise and its rounding allow.
    Bound,
}

/// The chance that a draw gives one token. The two ends are equal in an exact report.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Chance {
    /// The least that it can be.
    pub low: f64,
    /// The most that it can be.
    pub high: f64,
}

impl Chance {
    pub(super) const NEVER: Self = Self::exactly(0.0);

    pub(super) const fn exactly(chance: f64) -> Self {
        Self {
            low: chance,
            high: chance,
        }
    }
}

/// Tokens of positive probability that a method loses.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Lost {
    /// Their ids, ascending.
    pub ids: Vec<u32>,
    /// Their total true probability.
    pub mass: f64,
}

impl Lost {
    pub(super) fn among(truth: &[f64], is_lost: impl Fn(usize) -> bool) -> Self {
        let mut lost = Self::default();
        for (id, &p) in truth.iter().enumerate() {
            if p > 0.0 && is_lost(id) {
                lost.ids.push(id as u32);
                lost.mass += p;
            }
        }
        lost
    }
}

/// The token whose rate is furthest from the truth in one direction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outlier {
    /// The token. Among equal ratios it is the likeliest, then the lowest id.
    pub id: u32,
    /// Its true probability.
    pub probability: f64,
    /// Its chance of being drawn, over its true probability.
    pub ratio: f64,
}

/// What one method does to one row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The method.
    pub subject: Subject,
    /// Whether the figures are exact, or bounds.
    pub basis: Basis,
    /// Each token's chance of being drawn, by id.
    pub chances: Vec<Chance>,
    /// Tokens whose CDF entry equals the one before. A race has no intervals, so it has none.
    pub zero_width: Lost,
    /// Tokens that no random bits can draw. For a race, those that certainly cannot win.
    pub unreachable: Lost,
    /// The total variation distance from the true distribution. A run off the end is an outcome.
    pub total_variation: f64,
    /// The token drawn most above its true rate.
    pub most_overdrawn: Outlier,
    /// The token drawn most below its true rate.
    pub most_underdrawn: Outlier,
    /// The chance that the uniform exceeds the CDF's last entry, which gives no token.
    pub off_the_end: f64,
    /// The chance of drawing a token whose true probability is zero.
    pub impossible: f64,
}

/// What differs between the analyses of a CDF and of a race.
pub(super) struct Analysis {
    pub basis: Basis,
    pub chances: Vec<Chance>,
    pub zero_width: Lost,
    pub off_the_end: f64,
}

impl Report {
    pub(super) fn new(subject: Subject, truth: &[f64], analysis: Analysis) -> Self {
        let chances = analysis.chances;
        let pairs = || truth.iter().zip(&chances);
        Self {
            subject,
            basis: analysis.basis,
            zero_width: analysis.zero_width,
            unreachable: Lost::among(truth, |id| chances[id].high == 0.0),
            // Shortfalls and excesses balance, so the shortfalls alone are the distance.
            total_variation: sum(pairs().map(|(p, chance)| (p - chance.low).max(0.0))),
            most_overdrawn: outlier(truth, |id| chances[id].high, 1.0),
            most_underdrawn: outlier(truth, |id| chances[id].low, -1.0),
            off_the_end: analysis.off_the_end,
            impossible: sum(pairs()
                .filter(|&(&p, _)| p == 0.0)
                .map(|(_, chance)| chance.high)),
            chances,
        }
    }
}

/// A sum of chances. Unlike `Iterator::sum`, an empty one is +0.0.
fn sum(chances: impl Iterator<Item = f64>) -> f64 {
    chances.fold(0.0, |total, chance| total + chance).min(1.0)
}

fn outlier(truth: &[f64], chance: impl Fn(usize) -> f64, direction: f64) -> Outlier {
    let severity = |token: &Outlier| (direction * token.ratio, token.probability);
    (0..truth.len())
        .filter(|&id| truth[id] > 0.0)
        .map(|id| Outlier {
            id: id as u32,
            probability: truth[id],
            ratio: (chance(id) / truth[id]).min(f64::MAX),
        })
        .reduce(|worst, next| {
            if severity(&next) > severity(&worst) {
                next
            } else {
                worst
            }
        })
        .expect("a checked row has a token of positive probability")
}
