//! A sequence as plain data.

use sampler_host::{Capacity, SamplingParams, SamplingParamsBuilder, Sequence};

/// What a test knows of a sequence. The oracle reads it afresh for every draw.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The parameters.
    pub fields: SamplingParamsBuilder,
    /// The prompt.
    pub prompt: Vec<u32>,
    /// The tokens so far. Their number is the step.
    pub output: Vec<u32>,
    /// The index among a request's sequences.
    pub index: u32,
    /// The allowed-token mask.
    pub mask: Option<Vec<u32>>,
}

impl Request {
    /// A request with no history.
    pub fn new(fields: SamplingParamsBuilder) -> Self {
        Self {
            fields,
            ..Self::default()
        }
    }

    /// Sets the history.
    pub fn after(self, prompt: &[u32], output: &[u32]) -> Self {
        Self {
            prompt: prompt.to_vec(),
            output: output.to_vec(),
            ..self
        }
    }

    /// Sets the mask.
    pub fn masked(self, mask: &[u32]) -> Self {
        Self {
            mask: Some(mask.to_vec()),
            ..self
        }
    }

    /// The checked parameters.
    pub fn params(&self) -> SamplingParams {
        self.fields
            .clone()
            .build()
            .expect("the test's parameters are valid")
    }

    /// The same, for the product.
    pub fn sequence(&self) -> Sequence {
        let sequence = Sequence::new(self.params())
            .with_prompt(self.prompt.clone())
            .with_output(self.output.clone())
            .with_index(self.index);
        match &self.mask {
            Some(mask) => sequence.with_mask(mask.clone()),
            None => sequence,
        }
    }

    /// The least room for this request and `steps` more tokens, so that any overrun shows.
    pub fn capacity(&self, vocab: usize, steps: usize) -> Capacity {
        Capacity::new(vocab)
            .history(self.prompt.len() + self.output.len() + steps)
            .logprobs(0)
            .rule_ids(0)
            .fitting(&self.params())
    }
}
