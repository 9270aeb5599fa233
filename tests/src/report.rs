//! Results that outlive their call and compare bit for bit.

use sampler_host::{Draw, Draws, RowError, TokenLogprob};

/// What one pair came to.
pub type Outcome = Result<Report, RowError>;

/// An owned [`Draw`]. Unlike floats, reports tell -0.0 from 0.0.
#[derive(Clone, Debug)]
pub struct Report {
    /// The token.
    pub token: u32,
    /// Its logprob and rank.
    pub logprob: Option<TokenLogprob>,
    /// The most likely tokens.
    pub top: Vec<TokenLogprob>,
    /// The logprobs of `logprob_token_ids`.
    pub named: Vec<(u32, f32)>,
    /// How many tokens were kept.
    pub kept: Option<usize>,
}

impl From<Draw<'_>> for Report {
    fn from(draw: Draw<'_>) -> Self {
        Self {
            token: draw.token(),
            logprob: draw.logprob(),
            top: draw.top().collect(),
            named: draw.named_logprobs().collect(),
            kept: draw.kept(),
        }
    }
}

impl PartialEq for Report {
    fn eq(&self, other: &Self) -> bool {
        let exact = |report: &Self| {
            let entry = |entry: &TokenLogprob| (entry.id, entry.logprob.to_bits(), entry.rank);
            let top: Vec<_> = report.top.iter().map(entry).collect();
            (
                report.token,
                report.logprob.as_ref().map(entry),
                top,
                Vec::from_iter(
                    report
                        .named
                        .iter()
                        .map(|(id, logprob)| (*id, logprob.to_bits())),
                ),
                report.kept,
            )
        };
        exact(self) == exact(other)
    }
}

/// Every result of a call.
pub fn outcomes(draws: &Draws) -> Vec<Outcome> {
    draws.iter().map(|draw| draw.map(Report::from)).collect()
}

/// Floats as their bits.
pub fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}
