//! From sampling steps to completions: a decoding loop over a small [`Model`] trait.
//!
//! A [`Generator`] serves many requests at once, whole or streamed, on either back end of
//! [`sampler_host`]. [`GenerationParams`] has every field of TensorRT-LLM's `SamplingParams`: stops,
//! several outputs, beam search, grammars, lookahead, processors and logprobs. A [`Budget`] keeps
//! one request from holding up the others. A [`Dialect`] reads the request bodies of OpenAI, vLLM,
//! llama.cpp and Ollama.
//!
//! An engine with a loop of its own can use the parts alone: [`StopMatcher`], [`Detokenizer`],
//! [`BeamSearch`], [`Guide`], and with the feature `guided`, `GrammarCompiler`.
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `tokenizers` | on | loading a Hugging Face `tokenizer.json` |
//! | `guided` | on | JSON schemas, regular expressions, GBNF and Lark |
//! | `cuda` | off | the CUDA back end of [`sampler_host`] |

mod beam;
mod budget;
mod dialect;
mod error;
mod generator;
#[cfg_attr(not(feature = "guided"), path = "grammar/absent.rs")]
mod grammar;
mod guide;
pub mod limits;
mod lookahead;
mod model;
mod output;
mod params;
mod processor;
mod text;

pub use beam::{Beam, BeamSearch, Candidate, Extended};
pub use budget::Budget;
pub use dialect::{BodyReader, Dialect, RequestBody};
pub use error::{Error, Result};
pub use generator::{DraftRule, Generator, GeneratorBuilder, PreparedRequest, Preparer, Prompt};
#[cfg(feature = "guided")]
pub use grammar::{Grammar, GrammarCompiler};
pub use grammar::{GrammarLimits, Unenforced};
pub use guide::{Allowed, Guide, GuideCompiler};
pub use model::{Encoded, Guess, Input, Model, ModelError, ModelInfo, SequenceId, Tensor};
pub use output::{
    CompletionOutput, Delta, Event, FinishReason, PerfMetrics, RequestId, RequestOutput,
    StopReason, TokenLogprobs,
};
pub use params::{
    GenerationParams, GuidedDecoding, JsonSchema, LookaheadConfig, StructuralTags, Tag, Trigger,
};
pub use processor::{History, LogitsProcessor, ProcessedRows};
pub use sampler_host;
pub use text::{Detokenizer, Piece, StopMatcher, Tokenizer};

#[cfg(doctest)]
#[doc = include_str!("../../docs/generation.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/tools.md")]
struct Tools;

#[cfg(all(doctest, feature = "guided"))]
#[doc = include_str!("../../docs/grammars.md")]
struct Grammars;

#[cfg(doctest)]
#[doc = include_str!("../../docs/dialects.md")]
struct Dialects;
