//! From sampling steps to completions: a decoding loop over a small [`Model`] trait.

#[allow(dead_code)]
mod beam;
mod error;
#[cfg(feature = "guided")]
mod grammar;
pub mod limits;
#[allow(dead_code)]
mod lookahead;
mod model;
mod params;
#[allow(dead_code)]
mod text;

pub use beam::{Beam, BeamSearch, Candidate, Extended};
pub use error::{Error, Result};
#[cfg(feature = "guided")]
pub use grammar::{Grammar, GrammarCompiler};
pub use model::{
    Encoded, Guess, Input, Model, ModelError, ModelInfo, ModelLogits, SequenceId, Tensor,
};
pub use params::{GenerationParams, GuidedDecoding, LookaheadConfig};
pub use text::{Detokenizer, Piece, StopMatcher, Tokenizer};
