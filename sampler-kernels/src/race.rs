//! The race: the kept token with the largest `x - T * ln(E)` is drawn.

use crate::mass::Weigher;
use crate::math::{at_least, exp, fma, neg_ln_complement};
use crate::noise::{Luck, Noise, Words};
use crate::outcome::Kept;
use crate::rank::Key;

/// Covers the rounding of every approximate lead and bound, which stays below 1e-4.
const MARGIN: f32 = 1e-3;

/// A token and its exact score, which is `high + low`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Runner {
    /// The score, rounded.
    pub high: f64,
    /// What the rounding lost.
    pub low: f64,
    /// The token.
    pub key: Key,
}

impl Runner {
    /// Loses to every token.
    pub const NOBODY: Self = Self {
        high: f64::NEG_INFINITY,
        low: 0.0,
        key: Key(0),
    };

    /// Scores a token: the product of two f32 is exact in f64, and a two-sum keeps the rest.
    #[inline(always)]
    pub fn new(key: Key, temperature: f32, ln_exponential: f32) -> Self {
        let logit = f64::from(key.logit());
        let noise = -(f64::from(temperature) * f64::from(ln_exponential));
        let high = logit + noise;
        let noise_part = high - logit;
        let low = (logit - (high - noise_part)) + (noise - noise_part);
        Self { high, low, key }
    }

    /// The winner of two, with a tie going to the lower id.
    #[inline(always)]
    pub fn better(self, other: Self) -> Self {
        let wins_on_low =
            (self.low > other.low) | (self.low == other.low) & (self.key.id() < other.key.id());
        let wins = (self.high > other.high) | (self.high == other.high) & wins_on_low;
        if wins { self } else { other }
    }

    /// Whether this is a token.
    #[inline(always)]
    pub fn is_somebody(&self) -> bool {
        self.key != Key(0)
    }
}

/// Everything that decides one race.
///
/// A *lead* is a score relative to the row: `(x - max) / T - ln(E)`. Leads are approximate, and
/// only decide which tokens are worth scoring.
#[derive(Clone, Copy, Debug)]
pub struct Race {
    /// The noise.
    pub noise: Noise,
    /// The temperature.
    pub weigher: Weigher,
    /// The row's largest logit.
    pub max: f32,
    /// The tokens that run.
    pub cut: Key,
    /// In a redraw, what is taken away from the distribution.
    pub residual: Option<Residual>,
}

impl Race {
    /// A runner's lead.
    #[inline(always)]
    pub fn lead(&self, runner: &Runner) -> f32 {
        let gap = (runner.high - f64::from(self.max)) + runner.low;
        (gap * self.weigher.rough_reciprocal()) as f32
    }

    /// About the largest lead that a group can have.
    #[inline(always)]
    pub fn best_lead(&self, group_max: f32, luck: Luck) -> f32 {
        self.weigher.rough_exponent(group_max, self.max) + luck.bound()
    }

    /// In a group with this luck, no runner with a lower logit reaches `lead`.
    #[inline(always)]
    pub fn least_logit(&self, lead: f32, luck: Luck) -> f32 {
        let exponent = (lead - MARGIN) - luck.bound();
        // One rounding, which is monotone, so it cannot pass over a logit that qualifies.
        let needed = fma(self.weigher.temperature(), exponent, self.max);
        // At a tiny temperature it gives the maximum itself, which would admit all that tie with it.
        let needed = if exponent > 0.0 {
            f32::INFINITY
        } else {
            needed
        };
        at_least(needed, self.cut.logit())
    }

    /// Whether a token that its group's luck does not rule out may reach `lead`. All but the leader
    /// also need luck of their own, which has no division by the group's size to help it.
    #[inline(always)]
    pub fn may_reach(&self, lead: f32, logit: f32, id: u32) -> bool {
        const LN_GROUP: f32 = crate::GROUP.ilog2() as f32 * core::f32::consts::LN_2;
        let Words { is_leader, own, .. } = self.noise.words(id);
        is_leader | (logit >= self.least_logit(lead + LN_GROUP, Luck::of(own)))
    }

    /// Scores a token that passes the cut. Only a redraw asks for the draft's logit.
    #[inline(always)]
    pub fn runner(&self, key: Key, ln_exponential: f32, draft_logit: impl Fn() -> f32) -> Runner {
        let mut ln_exponential = ln_exponential;
        if let Some(residual) = &self.residual {
            let draft_key = Key::new(draft_logit(), key.id());
            let ln_ratio = residual.draft.ln_probability(draft_key)
                - residual.target(self).ln_probability(key);
            let ratio = exp((ln_ratio as f32).min(0.0));
            if ratio >= 1.0 {
                return Runner::NOBODY;
            }
            // Scales the token's rate by 1 - q / p. That only lowers a score, so bounds still hold.
            ln_exponential += neg_ln_complement(ratio, 1.0 - ratio);
        }
        Runner::new(key, self.weigher.temperature(), ln_exponential)
    }
}

/// Turns a race over the target distribution `p` into one over `max(p - q, 0)`.
#[derive(Clone, Copy, Debug)]
pub struct Residual {
    /// The draft's distribution, `q`.
    pub draft: Kept,
    /// The target's [`Kept::ln_total`].
    pub ln_total: f64,
}

impl Residual {
    #[inline(always)]
    fn target(&self, race: &Race) -> Kept {
        Kept {
            cut: race.cut,
            temperature: race.weigher.temperature(),
            ..Kept::unfiltered(race.max, self.ln_total)
        }
    }
}
