//! Reads the request bodies of other servers as those servers do.

mod body;
mod closed;
mod common;
mod llama_cpp;
mod ollama;
mod openai;
mod tool_calls;
mod vllm;

use std::fmt;
use std::str::FromStr;

use serde_json::{Map, Value};

use crate::{Error, GenerationParams, Result, Tokenizer};
use body::Body;
use tool_calls::Markers;

/// A server whose request bodies can be read, with its names, defaults, order and special values.
///
/// ```
/// use sampler_decode::Dialect;
///
/// let body = serde_json::json!({"prompt": "Hi", "n_predict": 8, "tfs_z": 0.9});
/// let request = Dialect::LlamaCpp.read(body)?;
/// assert_eq!((request.params.max_tokens, request.params.top_k), (8, Some(40)));
/// assert_eq!(request.rest["prompt"], "Hi");
/// assert!(request.ignored.contains_key("tfs_z"));
/// # Ok::<(), sampler_decode::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// `openai`: OpenAI's `/v1/chat/completions` and `/v1/completions`.
    OpenAi,
    /// `vllm`: the same two in vLLM, with its further keys.
    Vllm,
    /// `llama.cpp`: the same two in llama.cpp's server, and its `/completion`.
    LlamaCpp,
    /// `ollama`: Ollama's `/api/chat` and `/api/generate`.
    Ollama,
}

impl Dialect {
    /// Every dialect.
    pub const ALL: &[Self] = &[Self::OpenAi, Self::Vllm, Self::LlamaCpp, Self::Ollama];

    /// The name that [`FromStr`] reads.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::Vllm => "vllm",
            Self::LlamaCpp => "llama.cpp",
            Self::Ollama => "ollama",
        }
    }

    /// Reads a body without knowing the model. A [`BodyReader`] can be told about it.
    ///
    /// # Errors
    ///
    /// As for [`BodyReader::read`].
    pub fn read(self, body: Value) -> Result<RequestBody> {
        BodyReader::new(self).read(body)
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let mut all = Self::ALL.iter().copied();
        all.find(|dialect| dialect.name() == name).ok_or_else(|| {
            let names = Vec::from_iter(Self::ALL.iter().map(|dialect| dialect.name()));
            let problem = format_args!("must be one of {names:?}, not {name:?}");
            Error::param("dialect", problem)
        })
    }
}

/// Reads the bodies of one dialect for one model.
#[derive(Clone, Debug)]
pub struct BodyReader {
    dialect: Dialect,
    /// In this crate's names.
    model_defaults: Map<String, Value>,
    tokenizer: Option<Tokenizer>,
    tool_call_markers: Option<Markers>,
}

impl BodyReader {
    /// A reader that knows nothing of the model yet.
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            model_defaults: Map::new(),
            tokenizer: None,
            tool_call_markers: None,
        }
    }

    /// Lays an object of parameters, or a `generation_config.json`, over the server's defaults and
    /// under each body. As in the servers, a config's `do_sample` and beams play no part.
    ///
    /// # Errors
    ///
    /// As for [`GenerationParams::update`].
    pub fn model_defaults(mut self, defaults: Value) -> Result<Self> {
        self.model_defaults = GenerationParams::as_defaults(defaults)?;
        Ok(self)
    }

    /// Lets llama.cpp's `logit_bias` name tokens by their text.
    #[must_use]
    pub fn tokenizer(mut self, tokenizer: Tokenizer) -> Self {
        self.tokenizer = Some(tokenizer);
        self
    }

    /// Says that the model writes a call as `{"name": ..., "arguments": ...}` between these texts,
    /// such as `"<tool_call>\n"` and `"\n</tool_call>"`. Each call then fits one of a body's `tools`.
    #[must_use]
    pub fn tool_call_markers(mut self, open: impl Into<String>, close: impl Into<String>) -> Self {
        let (open, close) = (open.into(), close.into());
        self.tool_call_markers = Some(Markers { open, close });
        self
    }

    /// Reads and checks a body. A key whose value is `null` counts as absent.
    ///
    /// # Errors
    ///
    /// [`Error::Param`] names, in the body's own words, the keys that have a bad value, or that would
    /// change the output and cannot be honoured. [`Error::Json`] means that the body is no object,
    /// and [`Error::Grammar`] that a schema or grammar is bad.
    pub fn read(&self, body: Value) -> Result<RequestBody> {
        let (defaults, read): (_, fn(&mut Body)) = match self.dialect {
            Dialect::OpenAi => (openai::defaults(), openai::read),
            Dialect::Vllm => (openai::defaults(), vllm::read),
            Dialect::LlamaCpp => (llama_cpp::defaults(), llama_cpp::read),
            Dialect::Ollama => (ollama::defaults(), ollama::read),
        };
        let mut body = Body::new(self, defaults, body)?;
        read(&mut body);
        body.finish()
    }
}

/// A body that has been read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RequestBody {
    /// What to generate with. They have been checked.
    pub params: GenerationParams,
    /// Whether the seed in `params` was drawn at random, since none was given.
    pub has_random_seed: bool,
    /// The keys that are the caller's to honour: those of the prompt, the model and the transport.
    pub rest: Map<String, Value>,
    /// The keys that the server itself would have ignored.
    pub ignored: Map<String, Value>,
}
