//! Reads a Hugging Face `tokenizer.json` into a table of bytes.

use std::fmt::Display;
use std::path::Path;

use serde_json::Value;

use super::{Piece, Tokenizer};
use crate::{Error, Result};

/// Ids are table positions, so a stray huge one must not size the table.
const MAX_UNUSED_IDS: usize = 1 << 20;

impl Tokenizer {
    /// Loads a Hugging Face `tokenizer.json`. See [`Tokenizer::from_json`].
    ///
    /// # Errors
    ///
    /// [`Error::Tokenizer`] if the file cannot be read, or as for `from_json`.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let json = std::fs::read_to_string(path)
            .map_err(|error| failure(format_args!("cannot read {}: {error}", path.display())))?;
        Self::from_json(&json)
    }

    /// Loads the contents of a Hugging Face `tokenizer.json`.
    ///
    /// The vocabulary may be byte-level (GPT-2, Llama 3, Qwen) or SentencePiece, with or without
    /// byte fallback (Llama 2, Gemma, T5). The file's own truncation and padding are turned off.
    ///
    /// # Errors
    ///
    /// [`Error::Tokenizer`] if the JSON is no tokenizer, or if its tokens have no fixed bytes, as
    /// with WordPiece.
    pub fn from_json(json: &str) -> Result<Self> {
        let json = json.trim_start_matches('\u{feff}');
        let mut inner = tokenizers::Tokenizer::from_bytes(json).map_err(failure)?;
        inner.with_padding(None);
        inner.with_truncation(None).map_err(failure)?;
        let tokenizer = Self::from_pieces(pieces(&inner)?);
        Ok(tokenizer.with_encoder(move |text, add_special_tokens| {
            let encoding = inner.encode_fast(text, add_special_tokens);
            Ok(encoding.map_err(failure)?.get_ids().to_vec())
        }))
    }
}

fn failure(cause: impl Display) -> Error {
    Error::Tokenizer(cause.to_string())
}

fn pieces(inner: &tokenizers::Tokenizer) -> Result<Vec<Piece>> {
    let mut spelling = Spelling::default();
    spelling.add(&serde_json::to_value(inner.get_decoder()).map_err(failure)?)?;
    let vocab = inner.get_vocab(true);
    let len = vocab.values().max().map_or(0, |&id| id as usize + 1);
    if len > vocab.len() + MAX_UNUSED_IDS {
        let (tokens, id) = (vocab.len(), len - 1);
        return Err(failure(format!("{tokens} tokens have ids up to {id}")));
    }
    let added = inner.get_added_tokens_decoder();
    let piece = |id| match (added.get(&id), inner.id_to_token(id)) {
        (Some(token), _) if token.special => Piece::Special(token.content.clone()),
        // Added tokens are stored as plain text even in a byte-level vocabulary.
        (Some(token), _) if spelling.byte_level => Piece::text(&token.content),
        (_, token) => Piece::Bytes(spelling.bytes(token.unwrap_or_default())),
    };
    Ok((0..=u32::MAX).take(len).map(piece).collect())
}

/// How a vocabulary writes bytes as the names of its tokens.
#[derive(Default)]
struct Spelling {
    byte_level: bool,
    byte_fallback: bool,
    replacements: Vec<(String, String)>,
}

impl Spelling {
    /// Takes in one decoder of the file. `tokenizers` shows their settings only through serde.
    fn add(&mut self, decoder: &Value) -> Result<()> {
        match decoder["type"].as_str() {
            Some("Sequence") => {
                let mut steps = decoder["decoders"].as_array().into_iter().flatten();
                steps.try_for_each(|step| self.add(step))?;
            }
            Some("ByteLevel") => self.byte_level = true,
            Some("ByteFallback") => self.byte_fallback = true,
            Some("Metaspace") => self.replace(&decoder["replacement"], &" ".into())?,
            Some("Replace") => self.replace(&decoder["pattern"]["String"], &decoder["content"])?,
            // These trim the start of a whole text, but an output continues its prompt.
            Some("Fuse" | "Strip") => {}
            Some(other) => {
                return Err(failure(format!(
                    "the {other} decoder is not supported: its tokens have no fixed bytes"
                )));
            }
            None => return Err(failure("the file has no decoder")),
        }
        Ok(())
    }

    fn replace(&mut self, from: &Value, to: &Value) -> Result<()> {
        let (Some(from), Some(to)) = (from.as_str(), to.as_str()) else {
            return Err(failure("a decoder that replaces by regex is not supported"));
        };
        self.replacements.push((from.to_owned(), to.to_owned()));
        Ok(())
    }

    fn bytes(&self, mut token: String) -> Vec<u8> {
        if let Some(byte) = fallback_byte(&token).filter(|_| self.byte_fallback) {
            return vec![byte];
        }
        for (from, to) in &self.replacements {
            token = token.replace(from, to);
        }
        if self.byte_level
            && let Some(bytes) = token.chars().map(byte_level_byte).collect()
        {
            return bytes;
        }
        token.into_bytes()
    }
}

/// The byte that a token such as `<0x0A>` stands for.
fn fallback_byte(token: &str) -> Option<u8> {
    let digits = token.strip_prefix("<0x")?.strip_suffix('>')?;
    u8::from_str_radix(digits, 16).ok()
}

/// Inverts GPT-2's alphabet: visible Latin-1 bytes stand for themselves, and the other 68 are
/// numbered in order from U+0100.
fn byte_level_byte(letter: char) -> Option<u8> {
    let visible = |byte: &u8| matches!(byte, 0x21..=0x7e | 0xa1..=0xac | 0xae..=0xff);
    match u8::try_from(letter) {
        Ok(byte) => Some(byte).filter(visible),
        Err(_) => (0..=u8::MAX)
            .filter(|byte| !visible(byte))
            .nth(letter as usize - 0x100),
    }
}
