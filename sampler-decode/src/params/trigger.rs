//! What a grammar can wait for.

use serde::Serialize;
use serde_json::Value;

use super::json::{FromJson, mismatch};
use crate::limits::MAX_TRIGGERS;
use crate::text::check_strings;
use crate::{Error, GenerationParams, GuidedDecoding, Result};

/// What ends the free text before a grammar. The grammar reads the trigger too.
///
/// In JSON it is an object with one of the four keys, or a string for a word. llama.cpp's
/// `{"type": 1, "value": "..."}` is read as well.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trigger {
    /// `token`: this token.
    Token(u32),
    /// `word`: this text, however it is split into tokens.
    Word(String),
    /// `pattern`: a match of this regular expression. The grammar reads from the first group that
    /// is not empty, or else the whole match.
    Pattern(String),
    /// `pattern_full`: the same, but it must match all the output, up to the end of a token.
    PatternFull(String),
}

impl Trigger {
    /// The word or the regular expression.
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Token(_) => None,
            Self::Word(text) | Self::Pattern(text) | Self::PatternFull(text) => Some(text),
        }
    }

    fn read(value: &Value) -> Option<Self> {
        /// In the order of llama.cpp's numbers for them.
        const KINDS: [&str; 4] = ["token", "word", "pattern", "pattern_full"];
        let (kind, operand) = match value {
            Value::String(_) => ("word", value),
            Value::Object(fields) if fields.len() == 1 => {
                let (kind, operand) = fields.iter().next()?;
                (kind.as_str(), operand)
            }
            _ => {
                let numbered = || KINDS.get(usize::try_from(value["type"].as_u64()?).ok()?);
                match value["type"].as_str().or(numbered().copied())? {
                    "token" => ("token", &value["token"]),
                    kind => (kind, &value["value"]),
                }
            }
        };
        let text = operand.as_str().map(str::to_owned);
        match kind {
            "token" => u32::from_json("", operand.clone()).ok().map(Self::Token),
            "word" => text.map(Self::Word),
            "pattern" => text.map(Self::Pattern),
            "pattern_full" => text.map(Self::PatternFull),
            _ => None,
        }
    }
}

impl GenerationParams {
    pub(super) fn check_triggers(&self) -> Result<()> {
        let triggers = &self.grammar_triggers;
        let problem = match &self.guided_decoding {
            _ if triggers.is_empty() => return Ok(()),
            _ if triggers.len() > MAX_TRIGGERS => {
                format!(
                    "has {} entries; the limit is {MAX_TRIGGERS}",
                    triggers.len()
                )
            }
            None => "needs `guided_decoding`".into(),
            Some(GuidedDecoding::StructuralTags(_)) => {
                "cannot be combined with `structural_tag`, which has triggers of its own".into()
            }
            Some(_) => {
                let texts: Vec<_> = triggers.iter().filter_map(Trigger::text).collect();
                return check_strings("grammar_triggers", &texts);
            }
        };
        Err(Error::param("grammar_triggers", problem))
    }
}

impl FromJson for Vec<Trigger> {
    fn from_json(name: &str, value: Value) -> Result<Self> {
        let expected = "a list of words, or of objects with one of `token`, `word`, `pattern` and `pattern_full`";
        let items = value.as_array();
        let items = items.ok_or_else(|| mismatch(name, &value, expected))?;
        let read = |item| Trigger::read(item).ok_or_else(|| mismatch(name, item, expected));
        items.iter().map(read).collect()
    }
}
