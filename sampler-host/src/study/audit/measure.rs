//! A chi-square test of tokens that were really drawn.

/// Each cell expects at least this many draws, so that the chi-square law applies.
const MIN_EXPECTED: f64 = 20.0;
/// A cell closes once it holds this share of the mass.
const CELL_MASS: f64 = 1.0 / 64.0;

/// The result of drawing from a row many times.
///
/// Tokens are ranked by true probability and pooled into cells. A cell ends at each power of ten
/// if it is large enough, so a starved tail shows apart from the head.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Measurement {
    /// The number of draws.
    pub draws: u64,
    /// Draws that gave no token, or a token of probability zero. The test leaves them out.
    pub invalid: u64,
    /// Pearson's statistic over the cells.
    pub chi_square: f64,
    /// One less than the number of cells. Zero means too few draws to test anything.
    pub degrees_of_freedom: u32,
    /// The chance that a perfect sampler's statistic would be at least as large.
    pub p_value: f64,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    mass: f64,
    drawn: u64,
}

impl Measurement {
    /// Tests how often each token was drawn, in `draws` draws, against `truth`.
    pub(super) fn new(truth: &[f64], counts: &[u64], draws: u64) -> Self {
        let mut ranked: Vec<Cell> = (truth.iter().zip(counts))
            .filter(|&(&mass, _)| mass > 0.0)
            .map(|(&mass, &drawn)| Cell { mass, drawn })
            .collect();
        ranked.sort_by(|a, b| b.mass.total_cmp(&a.mass));
        let valid: u64 = ranked.iter().map(|token| token.drawn).sum();

        let cells = pool(&ranked, MIN_EXPECTED / valid as f64);
        let degrees_of_freedom = cells.len() as u32 - 1;
        let term = |cell: &Cell| {
            let expected = cell.mass * valid as f64;
            (cell.drawn as f64 - expected).powi(2) / expected
        };
        let chi_square = match degrees_of_freedom {
            0 => 0.0,
            _ => cells.iter().map(term).sum(),
        };
        Self {
            draws,
            invalid: draws - valid,
            chi_square,
            degrees_of_freedom,
            p_value: chi_square_tail(chi_square, degrees_of_freedom),
        }
    }
}

/// Pools from the least likely token up, so that the far tail gets the first cell.
fn pool(ranked: &[Cell], min_mass: f64) -> Vec<Cell> {
    let mut cells = vec![Cell::default()];
    let mut unpooled: f64 = ranked.iter().map(|token| token.mass).sum();
    let mut last_decade = f64::NAN;
    for token in ranked.iter().rev() {
        let decade = libm::log10(token.mass).floor();
        let open = cells[cells.len() - 1];
        let ends = decade != last_decade || open.mass >= CELL_MASS;
        if ends && open.mass >= min_mass && unpooled >= min_mass {
            cells.push(Cell::default());
        }
        let last = cells.len() - 1;
        cells[last].mass += token.mass;
        cells[last].drawn += token.drawn;
        unpooled -= token.mass;
        last_decade = decade;
    }
    cells
}

/// P(X >= statistic), by the recurrence of the incomplete gamma function in steps of 2 degrees.
fn chi_square_tail(statistic: f64, degrees: u32) -> f64 {
    if statistic == 0.0 {
        return 1.0;
    }
    let x = statistic / 2.0;
    let (first, mut tail) = match degrees % 2 {
        0 => (0, 0.0),
        _ => (1, libm::erfc(x.sqrt())),
    };
    for lower in (first..degrees).step_by(2) {
        let shape = f64::from(lower) / 2.0;
        tail += libm::exp(shape * libm::log(x) - x - libm::lgamma(shape + 1.0));
    }
    tail.min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tail_matches_tabulated_critical_values() {
        for (statistic, degrees, p) in [
            (3.841_459, 1, 0.05),
            (13.815_511, 2, 0.001),
            (15.086_272, 5, 0.01),
            (124.342_113, 100, 0.05),
        ] {
            assert!((chi_square_tail(statistic, degrees) / p - 1.0).abs() < 1e-5);
        }
    }

    #[test]
    fn a_starved_tail_fails_and_a_fair_one_passes() {
        let mut truth = vec![1e-7; 1000];
        truth.extend([0.4999, 0.5, 0.0]);
        let mut counts = vec![0; 1000];
        counts.extend([499_900, 500_000, 3]);
        assert!(Measurement::new(&truth, &counts, 999_903).p_value < 1e-12);

        counts
            .iter_mut()
            .take(1000)
            .step_by(10)
            .for_each(|count| *count = 1);
        let fair = Measurement::new(&truth, &counts, 1_000_005);
        assert!(fair.p_value > 0.99);
        assert_eq!((fair.invalid, fair.degrees_of_freedom), (5, 2));
    }

    #[test]
    fn too_few_draws_test_nothing() {
        for counts in [[0, 0], [3, 1]] {
            let few = Measurement::new(&[0.5, 0.5], &counts, 4);
            assert_eq!((few.degrees_of_freedom, few.p_value), (0, 1.0));
        }
    }
}
