//! Finds stop strings in text that arrives in pieces.

use std::sync::Arc;

use crate::Result;

/// Finds the first stop string in a stream of bytes, and holds back what might begin one.
///
/// The match that ends first wins, and the longest of those that end together, so the result does
/// not depend on how the stream is cut. Clones share the strings and are cheap.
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
    stops: Arc<[Stop]>,
    include_stop: bool,
    /// For each stop, the length of its longest prefix that the stream ends with.
    progress: Vec<usize>,
    held: Vec<u8>,
    found: Option<usize>,
}

impl StopMatcher {
    /// Watches for `stops`. With `include_stop`, the string that matches stays in the text.
    ///
    /// Fails on an empty string, or past the [limits](crate::limits).
    pub fn new(stops: &[impl AsRef<str>], include_stop: bool) -> Result<Self> {
        super::check_strings("stop", stops)?;
        Ok(Self {
            stops: stops.iter().map(|stop| Stop::new(stop.as_ref())).collect(),
            include_stop,
            progress: vec![0; stops.len()],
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
        self.found.map(|index| self.stops[index].text.as_str())
    }

    /// Ends the stream, appending to `text` what was held back.
    pub fn finish(&mut self, text: &mut Vec<u8>) {
        text.append(&mut self.held);
        self.progress.fill(0);
    }

    /// Matches a marker that is no part of the text, such as a hidden special token.
    pub(super) fn push_marker(&mut self, marker: &str) {
        let named = || self.stops.iter().position(|stop| stop.text == marker);
        self.found = self.found.or_else(named);
    }

    fn scan(&mut self, bytes: &[u8], may_stop: bool, text: &mut Vec<u8>) {
        if self.found.is_some() {
            return;
        }
        for &byte in bytes {
            self.held.push(byte);
            if let Some(index) = self.advance(byte).filter(|_| may_stop) {
                if !self.include_stop {
                    let start = self.held.len() - self.stops[index].text.len();
                    self.held.truncate(start);
                }
                self.found = Some(index);
                return self.finish(text);
            }
        }
        let uncertain = match self.include_stop {
            true => 0,
            false => self.progress.iter().copied().max().unwrap_or(0),
        };
        text.extend(self.held.drain(..self.held.len() - uncertain));
    }

    /// Moves every stop on by a byte, and returns the longest that the byte completes.
    fn advance(&mut self, byte: u8) -> Option<usize> {
        let mut longest = None;
        for (index, (stop, progress)) in self.stops.iter().zip(&mut self.progress).enumerate() {
            *progress = stop.next(*progress, byte);
            if *progress == stop.text.len() {
                longest = longest.max(Some((*progress, index)));
                *progress = stop.borders[*progress];
            }
        }
        longest.map(|(_, index)| index)
    }
}

/// One string with its Knuth-Morris-Pratt table.
#[derive(Debug)]
struct Stop {
    text: String,
    /// `borders[n]` is the length of the longest proper prefix that the first `n` bytes end with.
    borders: Vec<usize>,
}

impl Stop {
    fn new(text: &str) -> Self {
        let mut stop = Self {
            text: text.to_owned(),
            borders: vec![0; text.len() + 1],
        };
        for (at, byte) in text.bytes().enumerate().skip(1) {
            stop.borders[at + 1] = stop.next(stop.borders[at], byte);
        }
        stop
    }

    fn next(&self, mut progress: usize, byte: u8) -> usize {
        let bytes = self.text.as_bytes();
        while progress > 0 && bytes[progress] != byte {
            progress = self.borders[progress];
        }
        progress + usize::from(bytes[progress] == byte)
    }
}
