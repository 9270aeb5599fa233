//! The definition of a draw, done the slow way: edit, sort, softmax in f64, cut, and race every token.
//!
//! It keeps no state between draws, and takes nothing from the product but its data types.

mod dry;
mod edit;
mod filter;
mod noise;
mod race;
mod rejection;
mod softmax;

use std::ops::RangeInclusive;

use sampler_host::{LogprobsMode, RowError, TokenLogprob};

pub use edit::{edit, edit_with};
use noise::{Noise, Purpose};
pub use softmax::Softmax;

use crate::{Outcome, Report, Request};

/// What a request's next draw from a row must be.
pub struct Expected<'a> {
    request: &'a Request,
    row: &'a [f32],
    edited: Vec<f32>,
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
        Self::of_edited(request, row, edit_with(request, row, processor)?, None)
    }

    /// The same, after Mirostat's `mu` has moved to this value.
    pub fn with_mu(request: &'a Request, row: &'a [f32], mu: f64) -> Result<Self, RowError> {
        Self::of_edited(request, row, edit_with(request, row, |_| ())?, Some(mu))
    }

    fn of_edited(
        request: &'a Request,
        row: &'a [f32],
        edited: Vec<f32>,
        mu: Option<f64>,
    ) -> Result<Self, RowError> {
        Ok(Self {
            request,
            row,
            processed: filter::filtered(&edited, request, mu)?,
            edited,
        })
    }

    /// Panics unless `report` has the race's winner and the right logprobs.
    pub fn check(&self, report: &Report) {
        let counts = report
            .kept
            .map_or(self.processed.counts(), |kept| kept..=kept);
        self.check_logprobs(report);
        self.check_race(counts, Purpose::Draw, report.token);
    }

    fn check_race(&self, counts: RangeInclusive<usize>, purpose: Purpose, token: u32) {
        if !self.processed.is_in_doubt() {
            let winners = race::winners(&self.processed, counts, Noise::new(self.request, purpose));
            assert!(
                winners.contains(&token),
                "drew {token}, but the race gives {winners:?}"
            );
        }
    }

    /// Panics unless `report` has a kept token, and reports on it what was asked for.
    pub fn check_logprobs(&self, report: &Report) {
        let fields = &self.request.fields;
        let named = report.named.iter().map(|(id, _)| id);
        assert!(
            named.eq(&fields.logprob_token_ids),
            "which tokens are named"
        );
        let top = fields.logprobs.or((!report.named.is_empty()).then_some(0));
        let is_processed = top.is_some() && fields.logprobs_mode == LogprobsMode::Processed;
        assert_eq!(
            report.kept.is_some(),
            fields.count_kept || is_processed,
            "whether kept is counted"
        );
        if self.processed.is_in_doubt() {
            return assert!(self.edited[report.token as usize].is_finite());
        }
        let kept = report.kept.unwrap_or(*self.processed.counts().end());
        self.processed.check_count(kept);
        assert!(
            self.processed.ids().take(kept).any(|id| id == report.token),
            "{} is not kept",
            report.token
        );
        match top {
            None => assert_eq!((report.logprob, report.top.len()), (None, 0)),
            Some(top) if is_processed => self.processed.check_report(kept, report, top as usize),
            Some(top) => check_score(self.row, report, top as usize),
        }
    }

    /// Panics unless `distribution` lists the kept tokens, best first, with their logprobs.
    pub fn check_distribution(&self, distribution: &[TokenLogprob]) {
        if !self.processed.is_in_doubt() {
            self.processed.check_count(distribution.len());
            self.processed.check_list(distribution.len(), distribution);
        }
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
