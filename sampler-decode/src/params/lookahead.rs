//! The parameter of lookahead decoding.

use serde::Serialize;
use serde_json::{Map, Value};

use super::check::check_range;
use super::json::{FromJson, read, unknown_field};
use crate::limits::MAX_LOOKAHEAD;
use crate::{Error, Result};

/// The sizes of lookahead decoding, called W, N and G in its paper. The default is (4, 3, 4).
///
/// A model call scores up to `(N - 2) + (W - 1 + G)(N - 1)` guesses and yields 1 to `N` tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LookaheadConfig {
    /// How many rows of guesses the window has.
    pub max_window_size: usize,
    /// How many tokens an n-gram has. 1 turns guessing off.
    pub max_ngram_size: usize,
    /// How many n-grams are kept, and tried, for each first token. 0 turns guessing off.
    pub max_verification_set_size: usize,
}

impl LookaheadConfig {
    /// The three sizes, in the order of the fields.
    pub fn new(window: usize, ngram: usize, verification_set: usize) -> Self {
        Self {
            max_window_size: window,
            max_ngram_size: ngram,
            max_verification_set_size: verification_set,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let verified = self.max_verification_set_size;
        for (name, size, least) in [
            ("max_window_size", self.max_window_size, 1),
            ("max_ngram_size", self.max_ngram_size, 1),
            ("max_verification_set_size", verified, 0),
        ] {
            let field = format!("lookahead_config.{name}");
            check_range(&field, size, least..=MAX_LOOKAHEAD)?;
        }
        if self.max_ngram_size == 1 && *self != Self::new(1, 1, 0) {
            let problem = "of 1 needs a window of 1 and a verification set of 0";
            return Err(Error::param("lookahead_config.max_ngram_size", problem));
        }
        Ok(())
    }
}

impl Default for LookaheadConfig {
    fn default() -> Self {
        Self::new(4, 3, 4)
    }
}

impl FromJson for LookaheadConfig {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        const KEYS: [&str; 3] = [
            "max_window_size",
            "max_ngram_size",
            "max_verification_set_size",
        ];
        let mut config = Self::default();
        for (key, value) in Map::from_json(name, value)? {
            let size = match KEYS.iter().position(|known| *known == key) {
                Some(0) => &mut config.max_window_size,
                Some(1) => &mut config.max_ngram_size,
                Some(_) => &mut config.max_verification_set_size,
                None => return Err(unknown_field("lookahead_config.", &key, &KEYS)),
            };
            read(size, &format!("{name}.{key}"), value)?;
        }
        Ok(config)
    }
}
