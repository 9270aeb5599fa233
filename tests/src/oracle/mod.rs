//! The definition of a draw, done the slow way: edit, sort, softmax in f64, cut, and race every token.
//!
//! It keeps no state between draws, and takes nothing from the product but its data types.

mod dry;
mod edit;
mod noise;
mod race;
mod rejection;
mod softmax;

use sampler_host::{LogprobsMode, RowError, TokenLogprob};

pub use edit::{edit, edit_with};
use noise::{Noise, Purpose};
pub use softmax::Softmax;

use crate::{Outcome, Report, Request};

/// What a request's next draw from a row must be.
pub struct Expected<'a> {
    request: &'a Request,
    row: &'a [f32],
    /// The distribution that the token is drawn from.
    pub processed: Softmax,
}

impl<'a> Expected<'a> {
    /// Applies the edits and the filters.
    pub fn new(request: &'a Request, row: &'a [f32]) -> Result<Self, RowError> {
        Self::with_processor(request, row, |_| ())
    }

    /// The same, with the caller's processor among the edits.
    pub fn with_processor(
        request: &'a Request,
        row: &'a [f32],
        processor: impl FnOnce(&mut [f32]),
    ) -> Result<Self, RowError> {
        let processed = Softmax::filtered(&edit_with(request, row, processor)?, request)?;
        Ok(Self {
            request,
            row,
            processed,
        })
    }

    /// Panics unless `report` has the race's winner and the right logprobs.
    pub fn check(&self, report: &Report) {
        let counts = report
            .kept
            .map_or(self.processed.counts(), |kept| kept..=kept);
        self.check_logprobs(report);
        let winners = race::winners(
            &self.processed,
            counts,
            Noise::new(self.request, Purpose::Draw),
        );
        assert!(
            winners.contains(&report.token),
            "drew {}, but the race gives {winners:?}",
            report.token
        );
    }

    /// Panics unless `report` has a kept token, and reports on it what was asked for.
    pub fn check_logprobs(&self, report: &Report) {
        let fields = &self.request.fields;
        let is_processed =
            fields.logprobs.is_some() && fields.logprobs_mode == LogprobsMode::Processed;
        assert_eq!(
            report.kept.is_some(),
            fields.count_kept || is_processed,
            "whether kept is counted"
        );
        let kept = report.kept.unwrap_or(*self.processed.counts().end());
        self.processed.check_count(kept);
        assert!(
            self.processed.ids().take(kept).any(|id| id == report.token),
            "{} is not kept",
            report.token
        );
        match fields.logprobs {
            None => assert_eq!((report.logprob, report.top.len()), (None, 0)),
            Some(top) if is_processed => self.processed.check_report(kept, report, top as usize),
            Some(top) => check_score(self.row, report, top as usize),
        }
    }

    /// Panics unless `distribution` lists the kept tokens, best first, with their logprobs.
    pub fn check_distribution(&self, distribution: &[TokenLogprob]) {
        self.processed.check_count(distribution.len());
        self.processed.check_list(distribution.len(), distribution);
    }
}

/// Panics unless `outcome` is the draw or the error that is `expected`.
pub fn check(expected: &Result<Expected, RowError>, outcome: &Outcome) {
    match (expected, outcome) {
        (Ok(expected), Ok(report)) => expected.check(report),
        _ => assert_eq!(
            outcome.as_ref().err(),
            expected.as_ref().err(),
            "the row's error"
        ),
    }
}

/// Panics unless `report` has its token's raw logprob and rank in `row`, and the `top` best tokens.
pub fn check_score(row: &[f32], report: &Report, top: usize) {
    let raw = Softmax::new(row, 1.0).expect("the row has a finite logit");
    raw.check_report(*raw.counts().end(), report, top);
}
