//! One position of rejection sampling, with the noise of each purpose.

use super::Expected;
use super::filter::tosses_coin;
use super::noise::{Noise, Purpose};

/// How far `ln(q / p)` may be off, beside the rounding of its two terms.
const TOLERANCE: f64 = 2e-5;

impl Expected<'_> {
    /// Panics unless `token` is the one to follow a wholly accepted draft.
    pub fn check_bonus(&self, token: u32) {
        let purpose = match tosses_coin(self.request) {
            true => Purpose::Draw,
            false => Purpose::Bonus,
        };
        self.check_race(self.processed.counts(), purpose, token);
    }

    /// Panics unless `proposed`, which came from `draft`, was rightly accepted or else `redrawn`.
    /// Where rounding leaves either kept set in doubt, anything passes.
    pub fn check_rejection(&self, draft: &Expected, proposed: u32, redrawn: Option<u32>) {
        if tosses_coin(self.request) {
            assert_ne!(redrawn, Some(proposed), "a matching token stays");
            return self.check_bonus(redrawn.unwrap_or(proposed));
        }
        let error = self.processed.temperature_error + draft.processed.temperature_error;
        let (Some(p), Some(q)) = (self.processed.logprobs(), draft.processed.logprobs()) else {
            return;
        };
        // `ln(q / p)`, pushed to the edge of the tolerance on one side.
        let ln_ratio = |id: u32, side: f64| match (p[id as usize], q[id as usize]) {
            (f64::NEG_INFINITY, _) => f64::INFINITY,
            (_, f64::NEG_INFINITY) => f64::NEG_INFINITY,
            (p, q) => q - p + side * (TOLERANCE + 16.0 * error - (p + q) * (1e-12 + error)),
        };
        let uniform = Noise::new(self.request, Purpose::Accept).uniform();
        let accepts = |side| uniform.ln() < -ln_ratio(proposed, side);
        let Some(token) = redrawn else {
            return assert!(accepts(-1.0), "{proposed} should have been rejected");
        };
        assert!(!accepts(1.0), "{proposed} should have been accepted");

        let noise = Noise::new(self.request, Purpose::Redraw);
        let score = |id: u32, side| {
            let residual = p[id as usize] + (-ln_ratio(id, side).min(0.0).exp_m1()).ln();
            residual - f64::from(noise.ln_exponential(id))
        };
        let best = (0..p.len() as u32)
            .map(|id| score(id, 1.0))
            .fold(f64::NEG_INFINITY, f64::max);
        assert!(
            score(token, -1.0) >= best - TOLERANCE,
            "{token} does not win the redraw"
        );
    }
}
