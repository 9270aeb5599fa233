//! What the decoding loop needs from a language model.

use sampler_host::Logits;
use serde::Serialize;

/// A failure inside a [`Model`]. It fails the requests that the call served.
pub type ModelError = Box<dyn std::error::Error + Send + Sync>;

/// Names one sequence's cache inside a [`Model`]. The loop chooses these and never reuses one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SequenceId(pub u64);

/// A language model with a cache per sequence.
///
/// A sequence's logits must depend on its own tokens alone. The loop's promises (the same text
/// alone or in a batch, with or without lookahead) hold exactly as far as that does.
pub trait Model {
    /// The model's sizes and abilities. The loop asks once.
    fn info(&self) -> ModelInfo;

    /// Extends each input's sequence and returns the logits that the inputs ask for.
    ///
    /// A sequence that the model has not seen starts empty, and none appears twice in a call. The
    /// rows of the result follow the inputs' order, [`Input::rows`] for each. They may be of any
    /// type and stride, and on the sampler's device, where they must be ready on its stream.
    ///
    /// # Errors
    ///
    /// An error fails every request in the call.
    fn forward(&mut self, inputs: &[Input<'_>]) -> Result<Logits<'_>, ModelError>;

    /// Starts the new sequence `child` as a copy of `parent`.
    ///
    /// # Errors
    ///
    /// An error fails the sequence's request.
    fn fork(&mut self, parent: SequenceId, child: SequenceId) -> Result<(), ModelError>;

    /// Forgets all but the first `len` tokens of a sequence, which holds at least that many.
    ///
    /// # Errors
    ///
    /// An error fails the sequence's request.
    fn truncate(&mut self, sequence: SequenceId, len: usize) -> Result<(), ModelError>;

    /// Frees a sequence's cache. The sequence may be one that the model has never seen.
    fn release(&mut self, sequence: SequenceId);

    /// Runs the encoder on a request's prompt, before the sequence's first [`Model::forward`].
    ///
    /// Called only if [`ModelInfo::has_encoder`] is set.
    ///
    /// # Errors
    ///
    /// An error refuses the request.
    fn encode(&mut self, sequence: SequenceId, prompt: &[u32]) -> Result<Encoded, ModelError> {
        let _ = (sequence, prompt);
        Err("the model has no encoder".into())
    }

    /// The values of a named output, such as hidden states, at one row of the last
    /// [`Model::forward`].
    ///
    /// Called only for names in [`ModelInfo::additional_outputs`] that the row's input asked for.
    ///
    /// # Errors
    ///
    /// An error fails the row's request.
    fn additional_output(&mut self, name: &str, row: usize) -> Result<Vec<f32>, ModelError> {
        let _ = row;
        Err(format!("the model has no output named {name:?}").into())
    }
}

macro_rules! through_pointer {
    ($($pointer:ty),*) => {$(
        impl<M: Model + ?Sized> Model for $pointer {
            fn info(&self) -> ModelInfo {
                (**self).info()
            }
            fn forward(&mut self, inputs: &[Input<'_>]) -> Result<Logits<'_>, ModelError> {
                (**self).forward(inputs)
            }
            fn fork(&mut self, parent: SequenceId, child: SequenceId) -> Result<(), ModelError> {
                (**self).fork(parent, child)
            }
            fn truncate(&mut self, sequence: SequenceId, len: usize) -> Result<(), ModelError> {
                (**self).truncate(sequence, len)
            }
            fn release(&mut self, sequence: SequenceId) {
                (**self).release(sequence)
            }
            fn encode(&mut self, sequence: SequenceId, ids: &[u32]) -> Result<Encoded, ModelError> {
                (**self).encode(sequence, ids)
            }
            fn additional_output(&mut self, name: &str, row: usize) -> Result<Vec<f32>, ModelError> {
                (**self).additional_output(name, row)
            }
        }
    )*};
}

through_pointer!(&mut M, Box<M>);

/// A model's sizes and abilities. Start from [`ModelInfo::new`] and set the fields that apply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The number of logits in a row. Those past the tokenizer's last token are padding, and are
    /// never drawn.
    pub vocab_size: usize,
    /// The most positions that a sequence may have, prompt and output together.
    pub context_length: usize,
    /// The ids that end a sequence when a request sets no `end_id`. Chat models often have several.
    pub end_ids: Vec<u32>,
    /// Whether [`Model::forward`] scores [`Input::guesses`], which lookahead decoding needs.
    pub scores_guesses: bool,
    /// Whether prompts go to [`Model::encode`].
    pub has_encoder: bool,
    /// The names that [`Model::additional_output`] answers to.
    pub additional_outputs: Vec<String>,
}

impl ModelInfo {
    /// A decoder-only model with no end id and none of the optional abilities.
    pub fn new(vocab_size: usize, context_length: usize) -> Self {
        Self {
            vocab_size,
            context_length,
            end_ids: Vec::new(),
            scores_guesses: false,
            has_encoder: false,
            additional_outputs: Vec::new(),
        }
    }
}

/// One sequence's share of a [`Model::forward`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Input<'a> {
    /// The sequence to extend.
    pub sequence: SequenceId,
    /// The tokens to append to its cache. Never empty.
    pub tokens: &'a [u32],
    /// How many of the last `tokens` need a row of logits: from 1 to all of them.
    pub scored_tokens: usize,
    /// A tree of tokens that might follow `tokens`. Each needs a row, and none enters the cache.
    pub guesses: &'a [Guess],
    /// The names that the loop will pass to [`Model::additional_output`] for these rows.
    pub additional_outputs: &'a [String],
}

impl<'a> Input<'a> {
    /// Appends `tokens` and asks for the logits that follow the last of them.
    pub fn new(sequence: SequenceId, tokens: &'a [u32]) -> Self {
        Self {
            sequence,
            tokens,
            scored_tokens: 1,
            guesses: &[],
            additional_outputs: &[],
        }
    }

    /// The rows that this input yields: one for each scored token, then one for each guess.
    pub fn rows(&self) -> usize {
        self.scored_tokens + self.guesses.len()
    }
}

/// A node in a tree of guessed tokens.
///
/// A guess sits one position after its parent. It attends to the cache, [`Input::tokens`], its
/// ancestors and itself, so its row is what the model would give had that path been appended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guess {
    /// The guessed token.
    pub token: u32,
    /// The index of an earlier guess, or `None` for one that follows [`Input::tokens`] directly.
    pub parent: Option<usize>,
}

/// What an encoder made of a prompt.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoded {
    /// The tokens that the decoder starts from, often a single start token. Never empty.
    pub decoder_prompt: Vec<u32>,
    /// The encoder's last hidden states, for `return_encoder_output`.
    pub hidden_states: Tensor,
}

/// A row-major array that passes from the model to the caller.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Tensor {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The elements, last axis fastest.
    pub values: Vec<f32>,
}

impl Tensor {
    pub(crate) fn no_rows() -> Self {
        Self {
            shape: vec![0, 0],
            values: Vec::new(),
        }
    }

    /// Returns whether the row is as long as those before it.
    pub(crate) fn push_row(&mut self, row: &[f32]) -> bool {
        self.values.extend(row);
        self.shape = vec![self.shape[0] + 1, row.len()];
        self.values.len() == self.shape[0] * self.shape[1]
    }
}
