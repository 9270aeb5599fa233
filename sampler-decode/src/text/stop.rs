//! Finds stop strings in text that arrives in pieces.

use std::sync::Arc;

use super::stop_trie::{Prefix, StopTrie};
use crate::Result;

/// Finds the first stop string in a stream of bytes, and holds back what might begin one.
///
/// The match that ends first wins, and the longest of those that end together, so the result does
/// not depend on how the stream is cut. A byte costs the same however many strings there are, and
/// clones share the strings.
///
/// ```
/// use sampler_decode::StopMatcher;
///
/// let mut matcher = StopMatcher::new(&["END"], false)?;
/// let mut text = Vec::new();
/// assert_eq!(matcher.push(b"go E", &mut text), None);
/// assert_eq!(text, b"go ");
/// assert_eq!(matcher.push(b"ND now", &mut text), Some("END"));
/// assert_eq!(text, b"go ");
/// # Ok::<(), sampler_decode::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct StopMatcher {
    stops: Arc<StopTrie>,
    include_stop: bool,
    /// The longest start of a stop string that the stream ends with.
    progress: Prefix,
    held: Vec<u8>,
    found: Option<usize>,
}

impl StopMatcher {
    /// Watches for `stops`. With `include_stop`, the string that matches stays in the text.
    ///
    /// # Errors
    ///
    /// [`Error::Param`](crate::Error::Param) for an empty string, or past the [limits](crate::limits).
    pub fn new(stops: &[impl AsRef<str>], include_stop: bool) -> Result<Self> {
        super::check_strings("stop", stops)?;
        Ok(Self {
            stops: Arc::new(StopTrie::new(stops)),
            include_stop,
            progress: Prefix::EMPTY,
            held: Vec::new(),
            found: None,
        })
    }

    /// Takes the next bytes, appends to `text` what is now certain, and returns the stop string if
    /// one has matched. Whatever follows a match is dropped.
    pub fn push(&mut self, bytes: &[u8], text: &mut Vec<u8>) -> Option<&str> {
        self.scan(bytes, true, text);
        self.matched()
    }

    /// Like [`push`](Self::push), but a match that ends within these bytes does not count. This is
    /// how `min_tokens` holds off stop strings.
    pub fn push_without_stopping(&mut self, bytes: &[u8], text: &mut Vec<u8>) {
        self.scan(bytes, false, text);
    }

    /// The stop string that has matched, if any.
    pub fn matched(&self) -> Option<&str> {
        self.found.map(|index| self.stops.string(index))
    }

    /// Ends the stream, appending to `text` what was held back.
    pub fn finish(&mut self, text: &mut Vec<u8>) {
        text.append(&mut self.held);
        self.progress = Prefix::EMPTY;
    }

    /// Matches a marker that is no part of the text, such as a hidden special token.
    pub(super) fn push_marker(&mut self, marker: &str) {
        self.found = self.found.or_else(|| self.stops.index_of(marker));
    }

    fn scan(&mut self, bytes: &[u8], may_stop: bool, text: &mut Vec<u8>) {
        if self.found.is_some() {
            return;
        }
        for &byte in bytes {
            self.held.push(byte);
            self.progress = self.stops.advance(self.progress, byte);
            if let Some(index) = self.stops.longest_match(self.progress).filter(|_| may_stop) {
                if !self.include_stop {
                    let start = self.held.len() - self.stops.string(index).len();
                    self.held.truncate(start);
                }
                self.found = Some(index);
                return self.finish(text);
            }
        }
        let uncertain = match self.include_stop {
            true => 0,
            false => self.stops.unfinished_len(self.progress),
        };
        text.extend(self.held.drain(..self.held.len() - uncertain));
    }
}
