//! One position of rejection sampling, with the noise of each purpose.

use super::noise::{Noise, Purpose};
use super::{Expected, race};

/// How far `ln(q / p)` may be off, beside the rounding of its two terms.
const TOLERANCE: f64 = 2e-5;

impl Expected<'_> {
    /// Panics unless `token` is the one to follow a wholly accepted draft.
    pub fn check_bonus(&self, token: u32) {
        let noise = Noise::new(self.request, Purpose::Bonus);
        let winners = race::winners(&self.processed, self.processed.counts(), noise);
        assert!(
            winners.contains(&token),
            "the bonus is {token}, but the race gives {winners:?}"
        );
    }

    /// Panics unless `proposed`, which came from `draft`, was rightly accepted or else `redrawn`.
    /// Where top-p leaves either kept set in doubt, anything passes.
    pub fn check_rejection(&self, draft: &Expected, proposed: u32, redrawn: Option<u32>) {
        let (Some(p), Some(q)) = (self.processed.logprobs(), draft.processed.logprobs()) else {
            return;
        };
        // `ln(q / p)`, pushed to the edge of the tolerance on one side.
        let ln_ratio = |id: u32, side: f64| match (p[id as usize], q[id as usize]) {
            (f64::NEG_INFINITY, _) => f64::INFINITY,
            (_, f64::NEG_INFINITY) => f64::NEG_INFINITY,
            (p, q) => q - p + side * (TOLERANCE - (p + q) * 1e-12),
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
