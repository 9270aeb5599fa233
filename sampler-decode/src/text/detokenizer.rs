//! Turns a sequence's tokens into text as they arrive.

use super::{Piece, StopMatcher, Tokenizer};
use crate::{GenerationParams, Result};

/// Turns one sequence's tokens into whole UTF-8, up to the first stop string.
///
/// What it appends is final: it holds back half a character and the possible start of a stop
/// string. Bytes that are not UTF-8 become U+FFFD. Clone it to follow a beam.
///
/// ```
/// use sampler_decode::{Detokenizer, GenerationParams, Piece, Tokenizer};
///
/// let halves = [Piece::Bytes(vec![b'a', 0xe2, 0x82]), Piece::Bytes(vec![0xac])];
/// let tokenizer = Tokenizer::from_pieces(halves);
/// let mut detokenizer = Detokenizer::new(&tokenizer, &GenerationParams::default())?;
/// let mut text = String::new();
/// detokenizer.push(0, &mut text);
/// assert_eq!(text, "a");
/// detokenizer.push(1, &mut text);
/// assert_eq!(text, "a€");
/// # Ok::<(), sampler_decode::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Detokenizer {
    tokenizer: Tokenizer,
    stops: StopMatcher,
    skip_special_tokens: bool,
    spaces_between_special_tokens: bool,
    /// How many more tokens come before a stop string may end the text.
    tokens_owed: usize,
    after_special: bool,
    /// Bytes that the stop matcher has let through, but that are not yet a whole character.
    bytes: Vec<u8>,
}

impl Detokenizer {
    /// Follows `stop`, `include_stop_str_in_output`, `min_tokens`, `skip_special_tokens` and
    /// `spaces_between_special_tokens`.
    ///
    /// # Errors
    ///
    /// As for [`StopMatcher::new`].
    pub fn new(tokenizer: &Tokenizer, params: &GenerationParams) -> Result<Self> {
        Ok(Self {
            tokenizer: tokenizer.clone(),
            stops: StopMatcher::new(&params.stop, params.include_stop_str_in_output)?,
            skip_special_tokens: params.skip_special_tokens,
            spaces_between_special_tokens: params.spaces_between_special_tokens,
            tokens_owed: params.min_tokens.unwrap_or(0) as usize,
            after_special: false,
            bytes: Vec::new(),
        })
    }

    /// Takes the next token and appends to `text` what is now certain. Returns the stop string if
    /// one has matched, and the text is then complete.
    pub fn push(&mut self, token: u32, text: &mut String) -> Option<&str> {
        let may_stop = self.tokens_owed == 0;
        self.tokens_owed = self.tokens_owed.saturating_sub(1);
        let piece = self.tokenizer.piece(token);
        let special = matches!(piece, Some(Piece::Special(_)));
        let spaced = special && self.after_special && self.spaces_between_special_tokens;
        self.after_special = special;
        match piece {
            Some(Piece::Special(_)) if self.skip_special_tokens && !may_stop => {}
            Some(Piece::Special(name)) if self.skip_special_tokens => self.stops.push_marker(name),
            Some(piece) => {
                for bytes in [&b" "[..usize::from(spaced)], piece.as_bytes()] {
                    if may_stop {
                        self.stops.push(bytes, &mut self.bytes);
                    } else {
                        self.stops.push_without_stopping(bytes, &mut self.bytes);
                    }
                }
            }
            None => {}
        }
        match self.stops.matched() {
            Some(_) => self.finish(text),
            None => self.emit(self.bytes.len() - unfinished_len(&self.bytes), text),
        }
        self.stops.matched()
    }

    /// Ends the sequence, appending to `text` all that was held back.
    pub fn finish(&mut self, text: &mut String) {
        self.stops.finish(&mut self.bytes);
        self.emit(self.bytes.len(), text);
    }

    fn emit(&mut self, len: usize, text: &mut String) {
        text.push_str(&String::from_utf8_lossy(&self.bytes[..len]));
        self.bytes.drain(..len);
    }
}

/// How many bytes at the end are the start of a character that more bytes could complete.
fn unfinished_len(bytes: &[u8]) -> usize {
    let tail = bytes.utf8_chunks().last().map_or(&[][..], |c| c.invalid());
    match std::str::from_utf8(tail) {
        Err(error) if error.error_len().is_none() => tail.len(),
        _ => 0,
    }
}
