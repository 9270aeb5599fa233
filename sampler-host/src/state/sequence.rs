//! One sequence, apart from any back end.

use sampler_kernels::plan::mu_at;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::snapshot::{self, Snapshot, Version, v1, v2};
use crate::error::{check_length, check_range, check_tokens};
use crate::{Error, Result, SamplingParams, limits};

/// Everything that decides a sequence's next tokens, other than the logits.
///
/// It is what a slot is built from and [saved](crate::BatchSampler::save) to, so it carries a
/// sequence through preemption or from one back end to another. It serialises as a versioned
/// snapshot that later releases will read.
///
/// ```
/// use sampler_host::{SamplingParams, Sequence};
///
/// let params = SamplingParams::builder().temperature(1.0).seed(7).build()?;
/// let sequence = Sequence::new(params).with_prompt([15, 8]).with_output([3]);
/// assert_eq!(sequence.step(), 1);
/// assert_eq!(sequence, serde_json::from_str(&serde_json::to_string(&sequence)?)?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sequence {
    pub(crate) params: SamplingParams,
    pub(crate) prompt: Vec<u32>,
    pub(crate) output: Vec<u32>,
    pub(crate) index: u32,
    pub(crate) step: Option<u32>,
    pub(crate) mask: Option<Vec<u32>>,
    /// The shift of Mirostat's `mu` after each output token. Empty if all are 0.
    pub(crate) mu_shifts: Vec<f32>,
}

impl Sequence {
    /// A sequence with no history.
    pub fn new(params: SamplingParams) -> Self {
        Self {
            params,
            prompt: Vec::new(),
            output: Vec::new(),
            index: 0,
            step: None,
            mask: None,
            mu_shifts: Vec::new(),
        }
    }

    /// Sets the prompt, which penalties and bans look back on.
    #[must_use]
    pub fn with_prompt(self, prompt: impl Into<Vec<u32>>) -> Self {
        Self {
            prompt: prompt.into(),
            ..self
        }
    }

    /// Sets the tokens generated so far. Mirostat's `mu` stays as it was at each position, and tokens
    /// at new positions count as forced.
    #[must_use]
    pub fn with_output(mut self, output: impl Into<Vec<u32>>) -> Self {
        self.output = output.into();
        self.fit_mu_shifts();
        self
    }

    /// Sets the index among a request's sequences, 0 by default. Each index has noise of its own.
    #[must_use]
    pub fn with_index(self, index: u32) -> Self {
        Self { index, ..self }
    }

    /// Sets the step that addresses the noise. By default it is the output's length.
    #[must_use]
    pub fn with_step(self, step: u32) -> Self {
        Self {
            step: Some(step),
            ..self
        }
    }

    /// Sets an allowed-token mask, as [`set_mask`](crate::BatchSampler::set_mask) takes it.
    #[must_use]
    pub fn with_mask(self, mask: impl Into<Vec<u32>>) -> Self {
        Self {
            mask: Some(mask.into()),
            ..self
        }
    }

    /// The parameters.
    pub fn params(&self) -> &SamplingParams {
        &self.params
    }

    /// The prompt.
    pub fn prompt(&self) -> &[u32] {
        &self.prompt
    }

    /// The tokens generated so far.
    pub fn output(&self) -> &[u32] {
        &self.output
    }

    /// The index among a request's sequences.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// The step of the next draw.
    pub fn step(&self) -> u32 {
        self.step.unwrap_or(self.output.len() as u32)
    }

    /// The allowed-token mask.
    pub fn mask(&self) -> Option<&[u32]> {
        self.mask.as_deref()
    }

    /// Under Mirostat, the greatest surprise that the next draw allows, in bits.
    pub fn mirostat_mu(&self) -> Option<f64> {
        let tau = self.params.settings(limits::MAX_VOCAB).filters.mirostat_tau;
        let shift = self.mu_shifts.last().copied().unwrap_or(0.0);
        self.params.has_mirostat().then(|| mu_at(tau, shift))
    }

    /// Brings Mirostat's state in line with the output's length and the parameters.
    pub(crate) fn fit_mu_shifts(&mut self) {
        if let Some(&last) = self.mu_shifts.last() {
            self.mu_shifts.resize(self.output.len(), last);
        }
        if !self.params.has_mirostat() || self.mu_shifts.iter().all(|&shift| shift == 0.0) {
            self.mu_shifts.clear();
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.prompt.len() + self.output.len()
    }

    /// Checks the history and the mask. The parameters have a check of their own.
    pub(crate) fn check_vocab(&self, vocab: usize) -> Result<()> {
        check_range("history", self.len(), 0, limits::MAX_HISTORY)?;
        check_tokens("prompt", &self.prompt, vocab)?;
        check_tokens("output", &self.output, vocab)?;
        self.mask()
            .map_or(Ok(()), |mask| fit_mask(mask, vocab).map(drop))
    }
}

impl PartialEq for Sequence {
    fn eq(&self, other: &Self) -> bool {
        (
            &self.params,
            &self.prompt,
            &self.output,
            self.index,
            self.step(),
            &self.mask,
            &self.mu_shifts,
        ) == (
            &other.params,
            &other.prompt,
            &other.output,
            other.index,
            other.step(),
            &other.mask,
            &other.mu_shifts,
        )
    }
}

impl Serialize for Sequence {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // There is no `..` here, so that new state does not compile until a version stores it.
        let Self {
            params,
            prompt,
            output,
            index,
            step: _,
            mask,
            mu_shifts,
        } = self.clone();
        let old = v1::Sequence {
            version: Version::V1,
            params,
            prompt,
            output,
            index,
            step: self.step(),
            mask,
        };
        if mu_shifts.is_empty() {
            return old.serialize(serializer);
        }
        v2::Sequence {
            version: Version::V2,
            mu_shifts,
            ..old.into()
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Sequence {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        snapshot::read(deserializer)
    }
}

impl Snapshot for Sequence {
    const NAME: &'static str = "SequenceSnapshot";
    const FIELDS: &'static [&'static str] = v2::Sequence::FIELDS;

    fn read<'de, D: Deserializer<'de>>(version: Version, stored: D) -> Result<Self, D::Error> {
        let snapshot = match version {
            Version::V1 => v1::Sequence::deserialize(stored)?.into(),
            Version::V2 => v2::Sequence::deserialize(stored)?,
        };
        from_snapshot(snapshot).map_err(de::Error::custom)
    }
}

fn from_snapshot(snapshot: v2::Sequence) -> Result<Sequence> {
    if !snapshot.mu_shifts.is_empty() {
        check_length("mu_shifts", snapshot.mu_shifts.len(), snapshot.output.len())?;
    }
    if !snapshot.mu_shifts.iter().all(|shift| shift.is_finite()) {
        return Err(Error::invalid("mu_shifts", "must be finite"));
    }
    let mut sequence = Sequence {
        step: (snapshot.step as usize != snapshot.output.len()).then_some(snapshot.step),
        params: snapshot.params,
        prompt: snapshot.prompt,
        output: snapshot.output,
        index: snapshot.index,
        mask: None,
        mu_shifts: snapshot.mu_shifts,
    };
    sequence.fit_mu_shifts();
    sequence.check_vocab(limits::MAX_VOCAB)?;
    // The mask's length can be checked only against the real vocabulary.
    sequence.mask = snapshot.mask;
    Ok(sequence)
}

/// The words of a mask that lie within the vocabulary. Those that it lacks count as 0.
///
/// llguidance's masks can have one word more. A model can also have a few more columns than its
/// tokenizer has tokens, and the mask and the sampler may each go by either. A larger difference is
/// a mask for another model.
pub(crate) fn fit_mask(mask: &[u32], vocab: usize) -> Result<&[u32]> {
    let words = vocab.div_ceil(32);
    if mask.len() != vocab / 32 + 1 && mask.len().abs_diff(words) > words / 32 {
        check_length("mask", mask.len(), words)?;
    }
    Ok(&mask[..words.min(mask.len())])
}
