//! The crate's one error type.

use std::fmt::Display;
use std::sync::Arc;

use sampler_host::RowError;

use crate::ModelError;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request was refused or could not be finished.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The parameters are not a JSON object.
    #[error("the parameters are not a JSON object: {0}")]
    Json(String),
    /// A parameter is unknown, out of range, or cannot work with the rest of the request.
    #[error("`{field}` {problem}")]
    Param {
        /// The parameter's name.
        field: String,
        /// What is wrong, worded to follow the name.
        problem: String,
    },
    /// The grammar, regular expression or schema of `guided_decoding` is invalid.
    #[error("bad grammar in `guided_decoding`: {0}")]
    Grammar(String),
    /// A valid grammar could not be followed any further.
    #[error("guided decoding failed: {0}")]
    Guidance(String),
    /// The prompt is empty, too long or holds an id outside the vocabulary.
    #[error("the prompt {0}")]
    Prompt(String),
    /// A tokenizer could not be loaded, or could not encode a text.
    #[error("tokenizer: {0}")]
    Tokenizer(String),
    /// The model failed, or broke the contract of its trait.
    #[error("the model failed: {0}")]
    Model(Arc<dyn std::error::Error + Send + Sync>),
    /// A logits processor failed.
    #[error("a logits processor failed: {0}")]
    Processor(Arc<dyn std::error::Error + Send + Sync>),
    /// A row of logits gave no token.
    #[error(transparent)]
    Row(#[from] RowError),
    /// The sampler could not be built, or refused a call.
    #[error("the sampler failed: {0}")]
    Sampler(Arc<sampler_host::Error>),
}

impl From<sampler_host::Error> for Error {
    fn from(error: sampler_host::Error) -> Self {
        Self::Sampler(Arc::new(error))
    }
}

impl Error {
    pub(crate) fn param(field: impl Into<String>, problem: impl Display) -> Self {
        Self::Param {
            field: field.into(),
            problem: problem.to_string(),
        }
    }

    /// The sampler's refusal of a parameter, as this crate's own.
    pub(crate) fn refused_param(error: sampler_host::Error) -> Self {
        use sampler_host::Error::{Invalid, TokenOutOfRange, WrongLength};
        match error {
            Invalid { field, .. } | TokenOutOfRange { field, .. } | WrongLength { field, .. } => {
                let (message, name) = (error.to_string(), format!("`{field}` "));
                Self::param(field, message.trim_start_matches(&name))
            }
            other => other.into(),
        }
    }

    pub(crate) fn model(cause: impl Into<ModelError>) -> Self {
        Self::Model(cause.into().into())
    }

    /// Whether the request's parameters are at fault, rather than its prompt or the model.
    pub fn is_bad_params(&self) -> bool {
        matches!(self, Self::Json(_) | Self::Param { .. } | Self::Grammar(_))
    }
}
