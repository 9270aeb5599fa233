//! Sorting, weighing and cutting a row in f64.

use std::ops::RangeInclusive;

use sampler_host::{RowError, TokenLogprob};

use crate::Report;

/// How far, relatively, the product's integer masses may move a top-p boundary or a total.
pub(super) const MASS_TOLERANCE: f64 = 4e-6;

/// A row in rank order, and how much of it is kept.
#[derive(Clone, Debug)]
pub struct Softmax {
    /// Every token, best first. Those at -inf come last, and so do those ahead of the kept ones.
    pub(super) ranked: Vec<(u32, f32)>,
    pub(super) temperature: f64,
    /// How far, relatively, the product's temperature may be off. Only a dynamic one is.
    pub(super) temperature_error: f64,
    /// The mass of the first `n` tokens, for each `n` up to the number of finite ones.
    pub(super) mass: Vec<f64>,
    counts: RangeInclusive<usize>,
    pub(super) is_in_doubt: bool,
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
        let unweighed = Self {
            ranked,
            temperature,
            temperature_error: 0.0,
            mass: Vec::new(),
            counts: finite..=finite,
            is_in_doubt: false,
        };
        Ok(unweighed.at(temperature))
    }

    /// The same tokens at a temperature. 0 leaves the first.
    pub(super) fn at(mut self, temperature: f64) -> Self {
        if temperature == 0.0 {
            return self.first(1);
        }
        (self.temperature, self.mass) = (temperature, vec![0.0]);
        for place in 0..self.len() {
            self.mass
                .push(self.mass[place] + self.exponent(place).exp());
        }
        self
    }

    /// Keeps no more than some count from `fewest` to `most`.
    pub(super) fn cut(mut self, fewest: usize, most: usize) -> Self {
        self.counts = fewest.min(*self.counts.start())..=most.min(self.len());
        self
    }

    pub(super) fn first(self, count: usize) -> Self {
        self.cut(count, count)
    }

    /// For a filter whose answer depends on all the kept tokens.
    pub(super) fn exact(mut self) -> Self {
        self.is_in_doubt |= *self.counts.start() != self.len();
        self.counts = self.len()..=self.len();
        self
    }

    /// Bans the first tokens. The count must be [exact](Self::exact).
    pub(super) fn without_first(mut self, count: usize) -> Self {
        for (_, logit) in &mut self.ranked[..count] {
            *logit = f32::NEG_INFINITY;
        }
        self.ranked.rotate_left(count);
        let (left, temperature) = (self.len() - count, self.temperature);
        self.first(left).at(temperature)
    }

    /// Keeps the tokens with at least this logprob, give or take `slack`, and no fewer than `least`.
    pub(super) fn likelier_than(self, logprob: f64, slack: f64, least: usize) -> Self {
        let band = self.exact();
        let slack = slack + band.tolerance() + band.temperature_error * logprob.abs().min(200.0);
        let count =
            |error: f64| band.reaching(band.temperature * (logprob + band.total().ln() + error));
        let (fewest, most) = (count(slack), count(-slack));
        band.cut(fewest.max(least), most.max(least))
    }

    /// How many kept tokens lie no further than this below the first.
    pub(super) fn reaching(&self, gap: f64) -> usize {
        (0..self.len())
            .take_while(|&place| self.gap(place) >= gap)
            .count()
    }

    /// The most tokens that may be kept.
    pub(super) fn len(&self) -> usize {
        *self.counts.end()
    }

    pub(super) fn total(&self) -> f64 {
        self.mass[self.len()]
    }

    pub(super) fn entropy(&self) -> f64 {
        let logprobs = (0..self.len()).map(|place| self.exponent(place) - self.total().ln());
        -logprobs.map(|logprob| logprob * logprob.exp()).sum::<f64>()
    }

    /// How far, relatively, the product's sums of mass may be off.
    pub(super) fn tolerance(&self) -> f64 {
        // The temperature's error is multiplied by the mean depth, which is below `ln(MAX_VOCAB)`.
        MASS_TOLERANCE + 16.0 * self.temperature_error
    }

    /// Whether rounding leaves more open than [where the kept tokens end](Self::counts). Nothing about
    /// them is then checked.
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    /// Whether the product's temperature is known to the last bit.
    pub fn has_exact_temperature(&self) -> bool {
        self.temperature_error == 0.0
    }

    pub(super) fn gap(&self, place: usize) -> f64 {
        f64::from(self.ranked[place].1) - f64::from(self.ranked[0].1)
    }

    pub(super) fn exponent(&self, place: usize) -> f64 {
        self.gap(place) / self.temperature
    }

    /// How many tokens are kept: one number, unless a cut falls within rounding of a boundary.
    pub fn counts(&self) -> RangeInclusive<usize> {
        self.counts.clone()
    }

    /// Every token, best first.
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.ranked.iter().map(|&(id, _)| id)
    }

    /// Each token's logprob, by id, unless the kept set is in doubt.
    pub fn logprobs(&self) -> Option<Vec<f64>> {
        let kept = *self.counts.start();
        let mut logprobs = vec![f64::NEG_INFINITY; self.ranked.len()];
        for (place, id) in self.ids().take(kept).enumerate() {
            logprobs[id as usize] = self.exponent(place) - self.mass[kept].ln();
        }
        (kept == self.len() && !self.is_in_doubt).then_some(logprobs)
    }

    /// Each token's probability, by id. Panics if the kept set is in doubt.
    pub fn probabilities(&self) -> Vec<f64> {
        let logprobs = self.logprobs().expect("no cut lies on a boundary");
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
        for &(id, logprob) in &report.named {
            match self.ids().take(kept).position(|kept| kept == id) {
                Some(place) => self.check_logprob(kept, place, logprob),
                None => assert_eq!(logprob, f32::NEG_INFINITY, "{id} is not kept"),
            }
        }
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
        self.check_logprob(kept, place, entry.logprob);
    }

    fn check_logprob(&self, kept: usize, place: usize, found: f32) {
        let due = (self.exponent(place) - self.mass[kept].ln()).max(f32::MIN.into());
        let tolerance =
            self.tolerance() + due.abs() * (f64::from(f32::EPSILON) + self.temperature_error);
        assert!(
            (f64::from(found) - due).abs() <= tolerance && found <= 0.0,
            "{:?} has logprob {found}, not {due}",
            self.ranked[place]
        );
    }
}
