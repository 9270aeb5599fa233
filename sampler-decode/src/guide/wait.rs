//! The masks of a request whose grammar waits for the end of reasoning.

use super::reasoning::Markers;
use crate::text::Prefix;
use crate::{Error, GrammarLimits, Result};

const PER_TOKEN: u64 = 10;
const PER_BYTE: u64 = 15;

/// The grammar begins with a token of its own. So the token that completes a marker may go on only
/// with whitespace, which the grammar does not see.
pub(super) struct Wait {
    /// Sorted.
    end_ids: Vec<u32>,
    /// The tokens that reasoning allows while no end marker is under way, without the end ids.
    usual: Vec<u32>,
    /// The tokens that could overrun some end marker.
    suspects: Vec<u32>,
    bytes_of_suspects: usize,
    mask_work: u64,
}

impl Wait {
    pub fn new(markers: &Markers, end_ids: &[u32], limits: &GrammarLimits) -> Self {
        let mut is_last = [false; 256];
        for byte in markers.ends().iter().filter_map(|end| end.bytes().last()) {
            is_last[usize::from(byte)] = true;
        }
        let mut wait = Self {
            end_ids: end_ids.to_vec(),
            usual: vec![0; markers.vocab.div_ceil(32)],
            suspects: Vec::new(),
            bytes_of_suspects: 0,
            mask_work: limits.mask_work,
        };
        wait.end_ids.sort_unstable();
        for token in 0..markers.vocab.min(markers.tokenizer.len()) as u32 {
            let bytes = markers.bytes(token);
            let mut early = bytes.trim_ascii_end().iter().rev().skip(1);
            let is_suspect = early.any(|&byte| is_last[usize::from(byte)]);
            if is_suspect {
                wait.suspects.push(token);
                wait.bytes_of_suspects += bytes.len();
            }
            let overruns = is_suspect && markers.overruns(Prefix::EMPTY, token);
            set(&mut wait.usual, token, !overruns);
        }
        wait
    }

    /// Whether reasoning allows a token. `may_end` says that the grammar asks for no text.
    pub fn allows(&self, markers: &Markers, seen: Prefix, may_end: bool, token: u32) -> bool {
        match self.is_end(token) {
            true => may_end,
            false => markers.tokenizer.piece(token).is_some() && !markers.overruns(seen, token),
        }
    }

    /// All the tokens that it [`allows`](Self::allows).
    pub fn mask(
        &self,
        markers: &Markers,
        seen: Prefix,
        may_end: bool,
        work: &mut u64,
    ) -> Result<Vec<u32>> {
        let mut mask = self.usual.clone();
        let mut price = (mask.len() + self.end_ids.len()) as u64;
        if seen != Prefix::EMPTY {
            // A mismatch may fall back through every byte that has been seen.
            let steps = self.bytes_of_suspects + self.suspects.len() * markers.len_of(seen);
            price += steps as u64 * PER_BYTE;
            if price > self.mask_work {
                let limit = self.mask_work;
                return Err(Error::Guidance(format!(
                    "`reasoning_end_str` passes the limit `grammar.mask_work` of {limit}"
                )));
            }
            for &token in &self.suspects {
                set(&mut mask, token, !markers.overruns(seen, token));
            }
        }
        (self.end_ids.iter()).for_each(|&token| set(&mut mask, token, may_end));
        *work += price;
        Ok(mask)
    }

    /// Whether a token goes on with `rest`, which is what the start marker still lacks.
    pub fn opens(&self, markers: &Markers, rest: &[u8], token: u32) -> bool {
        let bytes = markers.bytes(token);
        let fits = match bytes.strip_prefix(rest) {
            Some(more) => more.trim_ascii().is_empty(),
            None => !bytes.is_empty() && rest.starts_with(bytes),
        };
        fits && !self.is_end(token)
    }

    /// Adds to a mask all the tokens that [`opens`](Self::opens) holds for.
    pub fn allow_opening(&self, markers: &Markers, rest: &[u8], mask: &mut [u32], work: &mut u64) {
        for token in (0..markers.vocab as u32).filter(|&token| self.opens(markers, rest, token)) {
            set(mask, token, true);
        }
        *work += markers.vocab as u64 * PER_TOKEN;
    }

    fn is_end(&self, token: u32) -> bool {
        self.end_ids.binary_search(&token).is_ok()
    }
}

fn set(mask: &mut [u32], token: u32, is_allowed: bool) {
    let (word, bit) = (&mut mask[token as usize / 32], token % 32);
    *word = *word & !(1 << bit) | u32::from(is_allowed) << bit;
}
