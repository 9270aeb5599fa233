//! Applies a sequence's parameters to a row, so that every method draws from the same tokens.

use sampler_kernels::rank::Key;

use super::Error;
use super::probs::check_logits;
use crate::{RowError, Sampler, Sequence};

/// What a PyTorch loop hands to its softmax: `logits` with the sequence's edits, divided by its
/// temperature in f32, and with -inf for every token that its filters cut.
///
/// The edits and the cut are the default draw's. Greedy parameters, as unset ones are, keep one token.
///
/// ```
/// use sampler_host::{SamplingParams, Sequence, replay};
///
/// let params = SamplingParams::builder().temperature(0.5).top_k(2).build()?;
/// let row = replay::processed_logits(&[1.0, 0.0, 3.0], &Sequence::new(params))?;
/// assert_eq!(row, [2.0, f32::NEG_INFINITY, 6.0]);
/// # Ok::<(), replay::Error>(())
/// ```
///
/// # Errors
///
/// The row is bad, the sequence does not fit it, or the division overflows.
pub fn processed_logits(logits: &[f32], sequence: &Sequence) -> Result<Vec<f32>, Error> {
    Shaped::new(logits, sequence)?.divided()
}

/// A row with its edits and its cut. Some logit is finite, and none is NaN or +inf.
#[derive(Clone, Debug)]
pub(crate) struct Shaped {
    pub logits: Vec<f32>,
    pub temperature: f32,
}

impl Shaped {
    pub fn new(logits: &[f32], sequence: &Sequence) -> Result<Self, Error> {
        check_logits(logits)?;
        let described = Sampler::from_sequence(sequence.clone()).describe(logits)?;
        RowError::check(&described.outcome).map_err(crate::Error::from)?;
        let (mut logits, kept) = (described.edited, described.kept);
        for (logit, id) in logits.iter_mut().zip(0..) {
            if !kept.contains(Key::new(*logit, id)) {
                *logit = f32::NEG_INFINITY;
            }
        }
        Ok(Self {
            logits,
            temperature: kept.temperature,
        })
    }

    pub fn max(&self) -> f32 {
        self.logits.iter().copied().fold(f32::MIN, f32::max)
    }

    pub fn divided(&self) -> Result<Vec<f32>, Error> {
        if (self.max() / self.temperature).is_infinite() {
            return Err(Error::Overflow {
                logit: self.max(),
                temperature: self.temperature,
            });
        }
        Ok(self.logits.iter().map(|x| x / self.temperature).collect())
    }
}
