//! A vocabulary as a table of bytes, with a way to encode text.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::{Error, Result};

/// What one token stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    /// Bytes of text, which need not be whole UTF-8.
    Bytes(Vec<u8>),
    /// A control token such as `<|im_end|>`, which `skip_special_tokens` hides.
    Special(String),
}

impl Piece {
    /// A piece of ordinary text.
    pub fn text(text: &str) -> Self {
        Self::Bytes(text.into())
    }

    /// The bytes of text, or a special token's name.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Special(name) => name.as_bytes(),
        }
    }
}

/// Encodes a text, with or without the tokens that mark a prompt's start and end.
type Encode = dyn Fn(&str, bool) -> Result<Vec<u32>> + Send + Sync;

/// The bytes of every token, and an encoder. Clones share both.
///
/// Decoding goes through the table alone, a token at a time, so stop strings and grammars see
/// exactly the bytes that end up in the text.
#[derive(Clone)]
pub struct Tokenizer {
    table: Arc<Table>,
    encode: Option<Arc<Encode>>,
}

struct Table {
    pieces: Vec<Piece>,
    /// The ids in the order of their bytes, so that pieces with a common start lie together.
    sorted: OnceLock<Vec<u32>>,
}

impl Table {
    fn bytes(&self, id: u32) -> &[u8] {
        self.pieces[id as usize].as_bytes()
    }

    /// The longest piece that `text` starts with.
    fn longest_prefix(&self, text: &[u8]) -> Option<u32> {
        let mut matching = &self.sorted.get_or_init(|| self.sort())[..];
        let mut longest = None;
        for (at, byte) in text.iter().enumerate() {
            let byte_of = |id: &u32| self.bytes(*id).get(at);
            matching = &matching[matching.partition_point(|id| byte_of(id) < Some(byte))..];
            matching = &matching[..matching.partition_point(|id| byte_of(id) == Some(byte))];
            match matching.first() {
                Some(&id) if self.bytes(id).len() == at + 1 => longest = Some(id),
                Some(_) => {}
                None => break,
            }
        }
        longest
    }

    fn sort(&self) -> Vec<u32> {
        // Of equal pieces the last wins, as byte-fallback tokens come first in a vocabulary.
        let mut ids: Vec<u32> = (0..self.pieces.len() as u32).rev().collect();
        ids.sort_by_key(|&id| self.bytes(id));
        ids
    }
}

impl Tokenizer {
    /// A tokenizer whose token `i` is `pieces[i]`. It encodes by taking the longest piece at each
    /// point, until [`with_encoder`](Self::with_encoder) says otherwise.
    ///
    /// ```
    /// use sampler_decode::{Piece, Tokenizer};
    ///
    /// let tokenizer = Tokenizer::from_pieces(["a", "b", "ab"].map(Piece::text));
    /// assert_eq!(tokenizer.encode("abb", false)?, [2, 1]);
    /// # Ok::<(), sampler_decode::Error>(())
    /// ```
    pub fn from_pieces(pieces: impl IntoIterator<Item = Piece>) -> Self {
        let table = Table {
            pieces: pieces.into_iter().collect(),
            sorted: OnceLock::new(),
        };
        Self {
            table: Arc::new(table),
            encode: None,
        }
    }

    /// Encodes with an engine's own function, which takes the arguments of [`Self::encode`].
    #[must_use]
    pub fn with_encoder(
        mut self,
        encode: impl Fn(&str, bool) -> Result<Vec<u32>> + Send + Sync + 'static,
    ) -> Self {
        self.encode = Some(Arc::new(encode));
        self
    }

    /// Turns text into ids. `add_special_tokens` adds those that the model expects around a prompt.
    ///
    /// # Errors
    ///
    /// [`Error::Tokenizer`] if no token spells some part of the text, or the encoder's own error.
    pub fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>> {
        match &self.encode {
            Some(encode) => encode(text, add_special_tokens),
            None => self
                .longest_match(text.as_bytes())
                .map_err(|at| Error::Tokenizer(format!("no token matches the text at byte {at}"))),
        }
    }

    /// How many tokens there are. Models often have more columns than this, as padding.
    pub fn len(&self) -> usize {
        self.table.pieces.len()
    }

    /// Whether there are no tokens.
    pub fn is_empty(&self) -> bool {
        self.table.pieces.is_empty()
    }

    /// A token's bytes, which need not be whole UTF-8. A special token gives its name.
    pub fn bytes(&self, id: u32) -> Option<&[u8]> {
        self.piece(id).map(Piece::as_bytes)
    }

    /// What a token stands for, or `None` past the last token.
    pub fn piece(&self, id: u32) -> Option<&Piece> {
        self.table.pieces.get(id as usize)
    }

    pub(crate) fn token_bytes(&self) -> TokenBytes {
        TokenBytes(Some(self.table.clone()))
    }

    /// The likely ways for a model to write `word`, with and without a space before it.
    ///
    /// Longest matches join the encoder's answers because SentencePiece encoders always prepend a
    /// space, and would never show how the word is spelt after a quote or a newline.
    pub(crate) fn spellings(&self, word: &str) -> Vec<Vec<u32>> {
        let mut spellings = Vec::new();
        for text in [word, &format!(" {word}")] {
            spellings.extend(self.encode(text, false).ok());
            spellings.extend(self.longest_match(text.as_bytes()).ok());
        }
        spellings.retain(|ids| !ids.is_empty());
        spellings.sort_unstable();
        spellings.dedup();
        spellings
    }

    /// Tokens below `vocab` whose bytes are just this text: the encoder's, unless it adds a space.
    pub(crate) fn spell_exactly(&self, text: &str, vocab: usize) -> Option<Vec<u32>> {
        let is_exact = |ids: &Vec<u32>| {
            let bytes = ids
                .iter()
                .flat_map(|&id| self.bytes(id).unwrap_or_default());
            bytes.eq(text.as_bytes()) && ids.iter().all(|&id| (id as usize) < vocab)
        };
        let encoded = self.encode(text, false).ok().filter(is_exact);
        encoded.or_else(|| self.longest_match(text.as_bytes()).ok().filter(is_exact))
    }

    /// Fails with the offset of the first byte that starts no token.
    pub(crate) fn longest_match(&self, text: &[u8]) -> Result<Vec<u32>, usize> {
        let mut tokens = Vec::new();
        let mut rest = text;
        while !rest.is_empty() {
            let id = (self.table.longest_prefix(rest)).ok_or(text.len() - rest.len())?;
            tokens.push(id);
            rest = &rest[self.table.bytes(id).len()..];
        }
        Ok(tokens)
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tokenizer({} pieces)", self.len())
    }
}

/// A tokenizer's table of bytes, which results share rather than copy from. The default is empty.
#[derive(Clone, Default)]
pub(crate) struct TokenBytes(Option<Arc<Table>>);

impl TokenBytes {
    /// Empty for an id that has no text.
    pub fn of(&self, id: u32) -> &[u8] {
        let piece = (self.0.as_ref()).and_then(|table| table.pieces.get(id as usize));
        piece.map_or(&[], Piece::as_bytes)
    }
}

/// Results are compared by their ids and numbers, not by the table that spells them.
impl PartialEq for TokenBytes {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for TokenBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
