//! Between tokens and text.

mod detokenizer;
#[cfg(feature = "tokenizers")]
mod hugging_face;
mod stop;
mod stop_trie;
mod tokenizer;

pub use detokenizer::Detokenizer;
pub use stop::StopMatcher;
pub(crate) use stop_trie::{Prefix, StopTrie};
pub(crate) use tokenizer::TokenBytes;
pub use tokenizer::{Piece, Tokenizer};

use crate::limits::{MAX_STRING_BYTES, MAX_STRINGS};
use crate::{Error, Result};

/// Checks the strings of a field such as `stop` against the limits.
pub(crate) fn check_strings(field: &str, strings: &[impl AsRef<str>]) -> Result<()> {
    let lengths = || strings.iter().map(|string| string.as_ref().len());
    let problem = if strings.len() > MAX_STRINGS {
        format!("has {} strings; the limit is {MAX_STRINGS}", strings.len())
    } else if let Some(len) = lengths().find(|&len| len > MAX_STRING_BYTES) {
        format!("has a string of {len} bytes; the limit is {MAX_STRING_BYTES}")
    } else if lengths().any(|len| len == 0) {
        "has an empty string".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::param(field, problem))
}
