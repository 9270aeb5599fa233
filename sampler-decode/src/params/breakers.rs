//! Turns DRY's breakers from strings into runs of tokens, by llama.cpp's rule.

use std::collections::HashMap;

use super::GenerationParams;
use crate::limits::{MAX_BREAKER_IDS, MAX_BREAKERS};
use crate::{Error, Result, Tokenizer};

const FIELD: &str = "dry_sequence_breakers";
const USUAL: [&str; 4] = ["\n", ":", "\"", "*"];
/// llama.cpp cuts a breaker to this many bytes, and what follows its first token to this many tokens.
const BREAKER_BYTES: usize = 40;
const TAIL_TOKENS: usize = 20;

impl GenerationParams {
    /// What a step needs as `dry_breaker_ids`: that field, and the runs of tokens that
    /// `dry_sequence_breakers` stands for. There are none while DRY is off.
    ///
    /// A token that holds a breaker is one by itself. A token that ends with the start of a breaker
    /// begins a run, which goes on with the usual tokens of the rest.
    ///
    /// ```
    /// use sampler_decode::{GenerationParams, Piece, Tokenizer};
    ///
    /// let tokenizer = Tokenizer::from_pieces(["a", "b", "cab", "ca"].map(Piece::text));
    /// let params = GenerationParams::from_json(r#"{"dry_multiplier": 0.8, "dry_sequence_breakers": "ab"}"#)?;
    /// assert_eq!(params.dry_breakers(&tokenizer, 4)?, [vec![0, 1], vec![2], vec![3, 1]]);
    /// # Ok::<(), sampler_decode::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Param`] if the strings or the runs pass their [limits](crate::limits).
    pub fn dry_breakers(&self, tokenizer: &Tokenizer, vocab_size: usize) -> Result<Vec<Vec<u32>>> {
        self.check_breakers()?;
        if self
            .dry_multiplier
            .is_none_or(|multiplier| multiplier == 0.0)
        {
            return Ok(Vec::new());
        }
        let strings = match &self.dry_sequence_breakers {
            Some(strings) => strings.iter().map(String::as_str).collect(),
            None if self.dry_breaker_ids.is_empty() => USUAL.to_vec(),
            None => Vec::new(),
        };
        let mut runs = runs_of(&strings, tokenizer, vocab_size)?;
        runs.extend_from_slice(&self.dry_breaker_ids);
        runs.sort_unstable();
        runs.dedup();
        Ok(runs)
    }

    pub(super) fn check_breakers(&self) -> Result<()> {
        match self.dry_sequence_breakers.as_ref().map_or(0, Vec::len) {
            ..=MAX_BREAKERS => Ok(()),
            count => {
                let problem = format_args!("has {count} strings; the limit is {MAX_BREAKERS}");
                Err(Error::param(FIELD, problem))
            }
        }
    }
}

/// The breakers that start with some bytes.
#[derive(Default)]
struct Start<'a> {
    is_whole: bool,
    /// The longer ones, each with the tokens of its rest once those are needed.
    longer: Vec<(&'a [u8], Option<Option<Vec<u32>>>)>,
}

/// Takes one pass over the vocabulary, however many breakers there are.
fn runs_of(strings: &[&str], tokenizer: &Tokenizer, vocab: usize) -> Result<Vec<Vec<u32>>> {
    let (mut starts, mut is_first) = (HashMap::<&[u8], Start>::new(), [false; 256]);
    for string in strings.iter().filter(|string| !string.is_empty()) {
        let breaker = &string.as_bytes()[..string.len().min(BREAKER_BYTES)];
        is_first[usize::from(breaker[0])] = true;
        for len in 1..breaker.len() {
            let start = starts.entry(&breaker[..len]).or_default();
            start.longer.push((breaker, None));
        }
        starts.entry(breaker).or_default().is_whole = true;
    }
    let (mut runs, mut ids, mut held) = (Vec::new(), 0, Vec::new());
    for token in 0..vocab.min(tokenizer.len()) as u32 {
        let text = tokenizer.bytes(token).unwrap_or_default();
        let offsets = || (0..text.len()).filter(|&at| is_first[usize::from(text[at])]);
        held.clear();
        for at in offsets() {
            let parts = (at + 1..=text.len()).map(|end| &text[at..end]);
            let known = parts.map_while(|part| Some((part, starts.get(part)?.is_whole)));
            held.extend(known.filter_map(|(part, is_whole)| is_whole.then_some(part)));
        }
        runs.extend((!held.is_empty()).then(|| vec![token]));
        for at in offsets() {
            let longer = starts.get_mut(&text[at..]).map(|start| &mut start.longer);
            for (breaker, tail) in longer.into_iter().flatten() {
                // One that makes no run counts too, so that the limit bounds the time.
                ids += 1;
                let rest = || tail_of(&breaker[text.len() - at..], tokenizer, vocab);
                if let (false, Some(tail)) = (held.contains(breaker), tail.get_or_insert_with(rest))
                {
                    ids += tail.len();
                    runs.push([&[token], &tail[..]].concat());
                }
            }
        }
        if ids > MAX_BREAKER_IDS {
            let problem =
                format_args!("makes runs of more tokens than the limit of {MAX_BREAKER_IDS}");
            return Err(Error::param(FIELD, problem));
        }
    }
    Ok(runs)
}

/// `None` if the model cannot write it. A token may end inside a character, and so may leave a rest
/// that no encoder takes.
fn tail_of(rest: &[u8], tokenizer: &Tokenizer, vocab: usize) -> Option<Vec<u32>> {
    let mut tail = match str::from_utf8(rest) {
        Ok(rest) => tokenizer.encode(rest, false).ok()?,
        Err(_) => tokenizer.longest_match(rest).ok()?,
    };
    tail.truncate(TAIL_TOKENS);
    let can_occur = !tail.is_empty() && tail.iter().all(|&id| (id as usize) < vocab);
    can_occur.then_some(tail)
}
