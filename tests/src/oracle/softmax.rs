//! Sorting, weighing and cutting a row in f64.

use std::ops::RangeInclusive;

use sampler_host::{RowError, TokenLogprob};

use crate::{Report, Request};

/// How far, relatively, the product's integer masses may move a top-p boundary or a total.
const MASS_TOLERANCE: f64 = 4e-6;

/// A row in rank order, and how much of it is kept.
#[derive(Clone, Debug)]
pub struct Softmax {
    /// Every token, best first. Those at -inf come last.
    pub(super) ranked: Vec<(u32, f32)>,
    pub(super) temperature: f64,
    /// The mass of the first `n` tokens, for each `n` up to the number of finite ones.
    mass: Vec<f64>,
    counts: RangeInclusive<usize>,
}

impl Softmax {
    /// The whole row.
    pub fn new(row: &[f32], temperature: f64) -> Result<Self, RowError> {
        let mut ranked: Vec<(u32, f32)> = (0..).zip(row.iter().copied()).collect();
        // The sort is stable, so ties stay in id order, and -0.0 compares equal to 0.0.
        ranked.sort_by(|a, b| b.1.partial_cmp(&a.1).expect("the row has no NaN"));
        let finite = ranked.partition_point(|(_, logit)| logit.is_finite());
        if finite == 0 {
            return Err(RowError::NothingAllowed);
        }
        let mut softmax = Self {
            ranked,
            temperature,
            mass: vec![0.0],
            counts: finite..=finite,
        };
        for place in 0..finite {
            softmax
                .mass
                .push(softmax.mass[place] + softmax.exponent(place).exp());
        }
        Ok(softmax)
    }

    /// What the request's filters keep of an edited row.
    pub fn filtered(edited: &[f32], request: &Request) -> Result<Self, RowError> {
        if is_greedy(request) {
            return Ok(Self {
                counts: 1..=1,
                ..Self::new(edited, 1.0)?
            });
        }
        let fields = &request.fields;
        let all = Self::new(edited, fields.temperature.unwrap_or(1.0).into())?;
        let top_k = fields
            .top_k
            .filter(|&k| k > 0)
            .map_or(usize::MAX, |k| k as usize);
        let top_k = top_k.min(*all.counts.end());
        let least_gap = all.temperature * f64::from(fields.min_p.unwrap_or(0.0)).ln();
        let min_p = (0..top_k)
            .take_while(|&place| all.gap(place) >= least_gap)
            .count();
        let p = f64::from(current_top_p(request));
        let count = |slack: f64| {
            let is_kept = |&ahead: &f64| p == 1.0 || ahead < p * slack * all.mass[top_k];
            all.mass[..min_p].partition_point(is_kept).max(1)
        };
        Ok(Self {
            counts: count(1.0 - MASS_TOLERANCE)..=count(1.0 + MASS_TOLERANCE),
            ..all
        })
    }

    fn gap(&self, place: usize) -> f64 {
        f64::from(self.ranked[place].1) - f64::from(self.ranked[0].1)
    }

    fn exponent(&self, place: usize) -> f64 {
        self.gap(place) / self.temperature
    }

    /// How many tokens are kept: one number, unless top-p falls within rounding of a boundary.
    pub fn counts(&self) -> RangeInclusive<usize> {
        self.counts.clone()
    }

    /// Every token, best first.
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.ranked.iter().map(|&(id, _)| id)
    }

    /// Each token's logprob, by id, unless the kept set is in doubt.
    pub(super) fn logprobs(&self) -> Option<Vec<f64>> {
        let kept = *self.counts.start();
        let mut logprobs = vec![f64::NEG_INFINITY; self.ranked.len()];
        for (place, id) in self.ids().take(kept).enumerate() {
            logprobs[id as usize] = self.exponent(place) - self.mass[kept].ln();
        }
        (kept == *self.counts.end()).then_some(logprobs)
    }

    /// Each token's probability, by id. Panics if the kept set is in doubt.
    pub fn probabilities(&self) -> Vec<f64> {
        let logprobs = self.logprobs().expect("top-p lies on no boundary");
        logprobs.into_iter().map(f64::exp).collect()
    }

    pub(super) fn check_count(&self, kept: usize) {
        assert!(
            self.counts.contains(&kept),
            "kept {kept} tokens, not {:?}",
            self.counts
        );
    }

    pub(super) fn check_report(&self, kept: usize, report: &Report, top: usize) {
        let place = self
            .ids()
            .position(|id| id == report.token)
            .expect("the token is in the row");
        self.check_entry(
            kept,
            place,
            &report.logprob.expect("a logprob was asked for"),
        );
        assert_eq!(
            report.top.len(),
            top.min(kept),
            "how many top tokens there are"
        );
        self.check_list(kept, &report.top);
    }

    pub(super) fn check_list(&self, kept: usize, list: &[TokenLogprob]) {
        for (place, entry) in list.iter().enumerate() {
            self.check_entry(kept, place, entry);
        }
    }

    fn check_entry(&self, kept: usize, place: usize, entry: &TokenLogprob) {
        let (id, logit) = self.ranked[place];
        // Scored tokens at -inf share the place behind the last finite one.
        assert_eq!(
            (entry.id, entry.rank as usize),
            (id, place.min(kept) + 1),
            "id and rank"
        );
        if logit == f32::NEG_INFINITY {
            return assert_eq!(entry.logprob, f32::NEG_INFINITY);
        }
        let logprob = (self.exponent(place) - self.mass[kept].ln()).max(f32::MIN.into());
        let tolerance = MASS_TOLERANCE + logprob.abs() * f64::from(f32::EPSILON);
        let error = (f64::from(entry.logprob) - logprob).abs();
        assert!(
            error <= tolerance && entry.logprob <= 0.0,
            "{entry:?} should have logprob {logprob}"
        );
    }
}

fn is_greedy(request: &Request) -> bool {
    let fields = &request.fields;
    let asks_to_sample = fields.temperature.is_some()
        || fields.top_k.is_some()
        || fields.top_p.is_some()
        || fields.min_p.is_some_and(|p| p > 0.0)
        || fields.top_p_decay.is_some_and(|decay| decay < 1.0);
    !asks_to_sample
        || fields.temperature == Some(0.0)
        || fields.top_k == Some(1)
        || fields.top_p == Some(0.0)
        || fields.min_p == Some(1.0)
}

/// Replays the decay over the whole output.
fn current_top_p(request: &Request) -> f32 {
    let fields = &request.fields;
    let first = fields.top_p.unwrap_or(1.0);
    let Some(decay) = fields.top_p_decay.filter(|&decay| decay < 1.0) else {
        return first;
    };
    request
        .output
        .iter()
        .fold(first, |p, &token| match fields.top_p_reset_ids {
            Some(reset) if reset == token => first,
            _ => (p * decay).max(fields.top_p_min.unwrap_or(1e-6)),
        })
}
