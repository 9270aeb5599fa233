//! Ranges, and combinations of parameters that cannot work.

use std::ops::RangeInclusive;

use sampler_host::limits::{MAX_LOGPROBS, MAX_RULE_IDS};

use super::GenerationParams;
use crate::limits::{MAX_BEAM_WIDTH_STEPS, MAX_BEST_OF};
use crate::text::check_strings;
use crate::{Error, Result};

impl GenerationParams {
    /// Checks all that can be checked without a model. A [`Generator`](crate::Generator) and
    /// [`from_json`](Self::from_json) do so themselves.
    ///
    /// # Errors
    ///
    /// [`Error::Param`] names a field that is out of its range or cannot work with another.
    /// [`Error::Grammar`] means that `guided_decoding` is past a limit.
    pub fn check(&self) -> Result<()> {
        let is_greedy = self.sampling_params()?.is_greedy();
        if self.more_end_ids.len() > MAX_RULE_IDS {
            let problem = format_args!("has more ids than the limit of {MAX_RULE_IDS}");
            return Err(Error::param("more_end_ids", problem));
        }
        let prompt_logprobs = self.prompt_logprobs.unwrap_or(0) as usize;
        check_range("prompt_logprobs", prompt_logprobs, 0..=MAX_LOGPROBS)?;
        self.check_counts()?;
        self.check_beam_ranges()?;
        check_strings("stop", &self.stop)?;
        check_strings("bad", &self.bad)?;
        if self.truncate_prompt_tokens == Some(0) {
            return Err(Error::param("truncate_prompt_tokens", "must be 1 or more"));
        }
        if let Some(config) = &self.lookahead_config {
            config.check()?;
        }
        if let Some(guide) = &self.guided_decoding {
            guide.check()?;
        }
        self.check_triggers()?;
        self.check_forcing()?;
        self.check_breakers()?;
        match self.use_beam_search {
            true => self.check_beam_search(),
            false => self.check_sampling(is_greedy),
        }
    }

    /// How many sequences the request follows at most.
    pub(crate) fn sequences(&self) -> usize {
        let widest = self.beam_width_array.iter().flatten().copied().max();
        self.best_of.or(widest).unwrap_or(self.n)
    }

    pub(crate) fn check_counts(&self) -> Result<()> {
        if self.max_tokens == 0 {
            return Err(Error::param("max_tokens", "must be 1 or more"));
        }
        check_range("n", self.n, 1..=MAX_BEST_OF)?;
        match self.best_of {
            Some(best_of) if best_of < self.n => {
                let problem = format_args!("is {best_of}, which is less than `n` ({})", self.n);
                Err(Error::param("best_of", problem))
            }
            Some(best_of) => check_range("best_of", best_of, 1..=MAX_BEST_OF),
            None => Ok(()),
        }
    }

    pub(crate) fn check_beam_ranges(&self) -> Result<()> {
        let diversity_rate = self.beam_search_diversity_rate;
        for (field, value) in [
            ("length_penalty", self.length_penalty),
            ("beam_search_diversity_rate", diversity_rate),
        ] {
            if let Some(value) = value.filter(|value| !(0.0..f32::INFINITY).contains(value)) {
                let problem = format_args!("must be finite and 0 or more, not {value}");
                return Err(Error::param(field, problem));
            }
        }
        let Some(widths) = &self.beam_width_array else {
            return Ok(());
        };
        let field = "beam_width_array";
        if !(1..=MAX_BEAM_WIDTH_STEPS).contains(&widths.len()) {
            let problem = format_args!("must have from 1 to {MAX_BEAM_WIDTH_STEPS} entries");
            return Err(Error::param(field, problem));
        }
        let widest = self.best_of.unwrap_or(MAX_BEST_OF);
        for &width in widths {
            check_range(field, width, 1..=widest)?;
        }
        if widths[widths.len() - 1] < self.n {
            let problem = format_args!("must end with a width of at least `n` ({})", self.n);
            return Err(Error::param(field, problem));
        }
        Ok(())
    }

    fn check_beam_search(&self) -> Result<()> {
        let unusable = [
            ("top_k", differs(self.top_k, 0)),
            ("top_p", differs(self.top_p, 1.0)),
            ("min_p", differs(self.min_p, 0.0)),
            ("top_p_decay", differs(self.top_p_decay, 1.0)),
            ("typical_p", differs(self.typical_p, 1.0)),
            ("top_n_sigma", self.top_n_sigma.is_some_and(|n| n > 0.0)),
            ("epsilon_cutoff", differs(self.epsilon_cutoff, 0.0)),
            ("eta_cutoff", differs(self.eta_cutoff, 0.0)),
            ("xtc_probability", differs(self.xtc_probability, 0.0)),
            ("dynatemp_range", differs(self.dynatemp_range, 0.0)),
            ("mirostat", differs(self.mirostat, 0)),
            ("logprob_token_ids", !self.logprob_token_ids.is_empty()),
            ("count_kept", self.count_kept),
            ("lookahead_config", self.lookahead_config.is_some()),
        ];
        refuse_any(&unusable, "cannot be combined with `use_beam_search`")?;
        let greedy = [("temperature", self.temperature == Some(0.0))];
        refuse_any(&greedy, "must be above 0 with `use_beam_search`")
    }

    fn check_sampling(&self, is_greedy: bool) -> Result<()> {
        let diversity_rate = self.beam_search_diversity_rate;
        let beams_only = [
            ("beam_search_diversity_rate", differs(diversity_rate, 0.0)),
            ("beam_width_array", self.beam_width_array.is_some()),
            ("length_penalty", differs(self.length_penalty, 0.0)),
            ("early_stopping", differs(self.early_stopping, 1)),
        ];
        refuse_any(&beams_only, "needs `use_beam_search`")?;
        let copies = [
            ("n", is_greedy && self.n > 1),
            ("best_of", is_greedy && self.sequences() > 1),
        ];
        let causes = [
            ("`temperature` 0", self.temperature == Some(0.0)),
            ("`top_k` 1", self.top_k == Some(1)),
            ("`top_p` 0", self.top_p == Some(0.0)),
            ("`min_p` 1", self.min_p == Some(1.0)),
        ];
        let problem = match causes.iter().find(|(_, is_cause)| *is_cause) {
            Some((cause, _)) => {
                &format!("above 1 would repeat one output, since {cause} is greedy")
            }
            None => {
                "above 1 would repeat one greedy output: set `temperature` or `use_beam_search`"
            }
        };
        refuse_any(&copies, problem)
    }
}

pub(crate) fn check_range(field: &str, value: usize, range: RangeInclusive<usize>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    let problem = format_args!("must be from {least} to {most}, not {value}");
    Err(Error::param(field, problem))
}

/// Refuses the first field whose flag is set.
pub(crate) fn refuse_any(fields: &[(&str, bool)], problem: &str) -> Result<()> {
    match fields.iter().find(|(_, set)| *set) {
        Some((field, _)) => Err(Error::param(*field, problem)),
        None => Ok(()),
    }
}

/// Whether a field is set to something other than the value that does nothing.
fn differs<T: PartialEq>(value: Option<T>, neutral: T) -> bool {
    value.is_some_and(|value| value != neutral)
}
