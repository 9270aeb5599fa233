//! From sampling steps to completions: a decoding loop over a small [`Model`] trait.

#[allow(dead_code)]
mod beam;
#[allow(dead_code)]
mod error;
#[cfg(feature = "guided")]
mod grammar;
pub mod limits;
#[allow(dead_code)]
mod lookahead;
mod model;
#[allow(dead_code)]
mod output;
mod params;
#[allow(dead_code)]
mod processor;
#[allow(dead_code)]
mod text;

pub use beam::{Beam, BeamSearch, Candidate, Extended};
pub use error::{Error, Result};
#[cfg(feature = "guided")]
pub use grammar::{Grammar, GrammarCompiler};
pub use model::{Encoded, Guess, Input, Model, ModelError, ModelInfo, SequenceId, Tensor};
pub use output::{
    CompletionOutput, Delta, Event, FinishReason, PerfMetrics, RequestId, RequestOutput,
    StopReason, TokenLogprobs,
};
pub use params::{GenerationParams, GuidedDecoding, LookaheadConfig};
pub use processor::{History, LogitsProcessor, ProcessedRows};
pub use sampler_host;
pub use text::{Detokenizer, Piece, StopMatcher, Tokenizer};
