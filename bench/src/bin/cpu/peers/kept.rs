//! What we keep of a row, against which a peer is checked. Peers break ties as they please.

use anyhow::{Context, Result, ensure};
use sampler_bench::{Element, TEMPERATURE, Workload};
use sampler_host::{BatchSampler, CpuSampler, Logits, Pair, Threads};

/// The peers sum probabilities in f32, which moves a top-p cut by up to this part of the mass.
const MASS_SLACK: f64 = 5e-3;
/// They also rank after dividing by the temperature, which can tie logits this close.
const LOGIT_SLACK: f32 = 1e-4;

pub struct Kept {
    /// The row after its edits.
    logits: Vec<f32>,
    count: usize,
    max: f32,
    /// The lowest kept logit.
    cut: f32,
    /// The mass at which top-p cuts.
    nucleus: Option<f64>,
    /// For one of llama.cpp's chains, which may drop the first tokens: the kept logits, descending.
    band: Option<Vec<f32>>,
}

impl Kept {
    pub fn of_each_row<T: Element>(workload: &Workload<T>) -> Result<Vec<Self>> {
        let mut sampler = CpuSampler::with_threads(workload.capacity(1), Threads::None)?;
        let logits = Logits::new(workload.logits(), workload.vocab)?;
        let mut all = Vec::new();
        for (row, sequence) in workload.sequences()?.iter().enumerate() {
            let slot = sampler.insert(sequence)?;
            let counting = sequence.params().fields().clone().count_kept(true);
            sampler.set_params(slot, &counting.build()?)?;
            let pair = Pair::new(row, slot);
            let edited = sampler.edited_logits(logits, pair)?;
            let band = sampler.distribution(logits, pair)?;
            let band = Vec::from_iter(band.iter().map(|token| edited[token.id as usize]));
            let count = sampler.sample(logits, &[pair])?.get(0)?.kept();
            let count = count.context("the kept tokens were not counted")?;
            let k = workload
                .setting
                .k(workload.vocab)
                .map_or(workload.vocab, |k| k as usize);
            all.push(Self {
                band: workload.setting.chain.map(|_| band),
                ..Self::new(edited, count, k, workload.setting.top_p)
            });
        }
        Ok(all)
    }

    fn new(logits: Vec<f32>, count: usize, k: usize, top_p: Option<f32>) -> Self {
        let best = best(&logits, count);
        let max = best.iter().copied().fold(f32::MIN, f32::max);
        let mut kept = Self {
            logits,
            count,
            max,
            cut: best[count - 1],
            nucleus: None,
            band: None,
        };
        kept.nucleus = top_p.map(|p| f64::from(p) * kept.mass_of_best(k));
        kept
    }

    /// Whether top-p, within the peers' rounding, could keep a token with this mass ahead of it.
    fn may_keep(&self, ahead: f64) -> bool {
        self.nucleus
            .is_some_and(|mass| ahead < mass * (1.0 + MASS_SLACK))
    }

    /// Whether it could leave that token out.
    fn may_cut(&self, ahead: f64) -> bool {
        self.nucleus
            .is_some_and(|mass| ahead >= mass * (1.0 - MASS_SLACK))
    }

    fn mass(&self, logits: impl IntoIterator<Item = f32>) -> f64 {
        let weight = |logit: f32| f64::from(((logit - self.max) / TEMPERATURE).exp());
        logits.into_iter().map(weight).sum()
    }

    fn mass_of_best(&self, count: usize) -> f64 {
        self.mass(best(&self.logits, count))
    }

    /// The part of the row's mass that its `k` best tokens hold.
    pub fn share_of_best(&self, k: usize) -> f64 {
        self.mass_of_best(k) / self.mass(self.logits.iter().copied())
    }

    /// Checks a peer's whole kept set.
    pub fn check_set(&self, tokens: impl Iterator<Item = usize>) -> Result<()> {
        let theirs: Vec<f32> = tokens.map(|token| self.logits[token]).collect();
        if let Some(band) = &self.band {
            return self.check_band(band, theirs);
        }
        let last = theirs.iter().copied().fold(f32::MAX, f32::min);
        let edge = last + LOGIT_SLACK;
        let above = |logits: &[f32]| logits.iter().filter(|&&logit| logit > edge).count();
        ensure!(
            above(&theirs) == above(&self.logits),
            "it skips a likelier token"
        );
        let count = theirs.len();
        let mass = self.mass(theirs);
        ensure!(
            count == self.count || self.may_cut(mass) && self.may_keep(mass - self.mass([last])),
            "it keeps {count} tokens, and we keep {}",
            self.count
        );
        Ok(())
    }

    /// Checks that a peer's kept logits are ours, but for ties and rounding at either end.
    fn check_band(&self, ours: &[f32], theirs: Vec<f32>) -> Result<()> {
        let span = |logits: &[f32]| {
            let ends = logits
                .iter()
                .fold((f32::MAX, f32::MIN), |(low, high), &logit| {
                    (low.min(logit), high.max(logit))
                });
            ends.0 - LOGIT_SLACK..=ends.1 + LOGIT_SLACK
        };
        let outside = |logits: &[f32], others: &[f32]| {
            let range = span(others);
            self.mass(
                logits
                    .iter()
                    .copied()
                    .filter(|logit| !range.contains(logit)),
            )
        };
        let differing = outside(ours, &theirs) + outside(&theirs, ours);
        ensure!(
            differing <= 2.0 * MASS_SLACK * self.mass(ours.iter().copied()),
            "it keeps {} tokens, and we keep {}",
            theirs.len(),
            ours.len()
        );
        Ok(())
    }

    /// Checks one draw of a peer that does not show its kept set.
    pub fn check_draw(&self, token: usize) -> Result<()> {
        let logit = self.logits[token];
        let ahead = || self.mass(self.logits.iter().copied().filter(|&other| other > logit));
        ensure!(
            logit + LOGIT_SLACK >= self.cut || self.may_keep(ahead()),
            "it drew token {token}, which we do not keep"
        );
        Ok(())
    }
}

/// The `count` largest, with the least of them last.
fn best(logits: &[f32], count: usize) -> Vec<f32> {
    let mut logits = logits.to_vec();
    logits.select_nth_unstable_by(count - 1, |a, b| b.total_cmp(a));
    logits.truncate(count);
    logits
}

#[cfg(test)]
mod tests {
    use super::Kept;

    #[test]
    fn another_tie_passes_and_another_set_does_not() {
        let kept = Kept::new(vec![1.0, 3.0, 2.0, 2.0, 0.0], 2, 5, Some(0.7));
        let passes = |tokens: &[usize]| kept.check_set(tokens.iter().copied()).is_ok();
        assert!(passes(&[1, 2]) && passes(&[3, 1]));
        assert!(!passes(&[1]) && !passes(&[1, 0]) && !passes(&[2, 3]) && !passes(&[1, 2, 3]));
        assert!(kept.check_draw(3).is_ok() && kept.check_draw(0).is_err());
    }

    #[test]
    fn a_band_must_have_both_of_our_ends() {
        let kept = Kept {
            band: Some(vec![2.0, 1.0]),
            ..Kept::new(vec![1.0, 3.0, 2.0, 0.0], 2, 4, None)
        };
        let passes = |tokens: &[usize]| kept.check_set(tokens.iter().copied()).is_ok();
        assert!(passes(&[0, 2]) && !passes(&[1, 2, 0]) && !passes(&[2]) && !passes(&[2, 0, 3]));
    }

    #[test]
    fn a_cut_that_falls_exactly_between_two_tokens_may_round_either_way() {
        let kept = Kept::new(vec![1.0; 100], 45, 50, Some(0.9));
        let passes = [44, 45, 46, 47].map(|count| kept.check_set(0..count).is_ok());
        assert_eq!(passes, [false, true, true, false]);
    }
}
