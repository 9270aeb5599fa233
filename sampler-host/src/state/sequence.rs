//! One sequence, apart from any back end.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::snapshot::{self, Snapshot, Version, v1};
use crate::error::{check_length, check_range, check_tokens};
use crate::{Result, SamplingParams, limits};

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

    /// Sets the tokens generated so far.
    #[must_use]
    pub fn with_output(self, output: impl Into<Vec<u32>>) -> Self {
        Self {
            output: output.into(),
            ..self
        }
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
        ) == (
            &other.params,
            &other.prompt,
            &other.output,
            other.index,
            other.step(),
            &other.mask,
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
        } = self.clone();
        let (version, step) = (Version::V1, self.step());
        v1::Sequence {
            version,
            params,
            prompt,
            output,
            index,
            step,
            mask,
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
    const FIELDS: &'static [&'static str] = v1::Sequence::FIELDS;

    fn read<'de, D: Deserializer<'de>>(version: Version, stored: D) -> Result<Self, D::Error> {
        match version {
            Version::V1 => from_v1(v1::Sequence::deserialize(stored)?).map_err(de::Error::custom),
        }
    }
}

fn from_v1(snapshot: v1::Sequence) -> Result<Sequence> {
    let mut sequence = Sequence {
        step: (snapshot.step as usize != snapshot.output.len()).then_some(snapshot.step),
        params: snapshot.params,
        prompt: snapshot.prompt,
        output: snapshot.output,
        index: snapshot.index,
        mask: None,
    };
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
