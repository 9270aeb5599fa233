//! From sampling steps to completions: a decoding loop over a small [`Model`] trait.

mod model;

pub use model::{
    Encoded, Guess, Input, Model, ModelError, ModelInfo, ModelLogits, SequenceId, Tensor,
};
