//! The crate's one error type.

use std::fmt::{self, Display};
use std::sync::Arc;

use sampler_host::RowError;

use crate::ModelError;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request was refused or could not be finished.
///
/// The message is complete by itself: it includes that of its `source`, if it has one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The parameters are not a JSON object.
    Json(String),
    /// A parameter is unknown, out of range, or cannot work with the rest of the request.
    Param {
        /// The parameter's name.
        field: String,
        /// What is wrong, worded to follow the name.
        problem: String,
    },
    /// The grammar, regular expression or schema of `guided_decoding` is invalid.
    Grammar(String),
    /// A valid grammar could not be followed any further.
    Guidance(String),
    /// The prompt is empty, too long or holds an id outside the vocabulary.
    Prompt(String),
    /// A tokenizer could not be loaded, or could not encode a text.
    Tokenizer(String),
    /// The model failed, or broke the contract of its trait.
    Model(Arc<dyn std::error::Error + Send + Sync>),
    /// A logits processor failed.
    Processor(Arc<dyn std::error::Error + Send + Sync>),
    /// A row of logits gave no token.
    Row(RowError),
    /// The sampler could not be built, or refused a call.
    Sampler(Arc<sampler_host::Error>),
    /// The request needs more than its [`Budget`](crate::Budget) allows.
    #[non_exhaustive]
    OverBudget {
        /// The field of the budget, such as `rows` or `grammar.mask_work`.
        limit: &'static str,
        /// What the request needs at least.
        needed: usize,
        /// The field's value.
        allowed: usize,
    },
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Json(cause) => write!(f, "the parameters are not a JSON object: {cause}"),
            Self::Param { field, problem } => write!(f, "`{field}` {problem}"),
            Self::Grammar(cause) => write!(f, "bad grammar in `guided_decoding`: {cause}"),
            Self::Guidance(cause) => write!(f, "guided decoding failed: {cause}"),
            Self::Prompt(problem) => write!(f, "the prompt {problem}"),
            Self::Tokenizer(cause) => write!(f, "tokenizer: {cause}"),
            Self::Model(cause) => write!(f, "the model failed: {cause}"),
            Self::Processor(cause) => write!(f, "a logits processor failed: {cause}"),
            Self::Row(error) => error.fmt(f),
            Self::Sampler(cause) => write!(f, "the sampler failed: {cause}"),
            Self::OverBudget {
                limit,
                needed,
                allowed,
            } => write!(
                f,
                "the request is over budget: it needs {needed}, and the limit `{limit}` is {allowed}"
            ),
        }
    }
}

/// Written out because a derived `source` would be the `Arc`, which downcasts to nothing useful.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Model(cause) | Self::Processor(cause) => Some(&**cause),
            Self::Sampler(cause) => Some(&**cause),
            _ => None,
        }
    }
}

impl From<RowError> for Error {
    fn from(error: RowError) -> Self {
        Self::Row(error)
    }
}

impl From<sampler_host::Error> for Error {
    fn from(error: sampler_host::Error) -> Self {
        Self::Sampler(Arc::new(error))
    }
}

impl Error {
    pub(crate) fn param(field: impl Into<String>, problem: impl Display) -> Self {
        Self::Param {
            field: shortened(field.into()),
            problem: shortened(problem.to_string()),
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

    pub(crate) fn not_allowed(token: u32) -> Self {
        Self::Guidance(format!("token {token} is not allowed here"))
    }

    pub(crate) fn model(cause: impl Into<ModelError>) -> Self {
        Self::Model(cause.into().into())
    }

    /// Whether the request's parameters are at fault, rather than its prompt or the model.
    pub fn is_bad_params(&self) -> bool {
        matches!(
            self,
            Self::Json(_) | Self::Param { .. } | Self::Grammar(_) | Self::OverBudget { .. }
        )
    }
}

/// A message may quote a request, whose text can have any length.
fn shortened(text: String) -> String {
    const MAX_BYTES: usize = 1000;
    match text.len() > MAX_BYTES {
        true => format!("{}...", &text[..text.floor_char_boundary(MAX_BYTES)]),
        false => text,
    }
}
