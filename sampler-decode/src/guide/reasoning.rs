//! Follows a model's reasoning by its markers, and closes it when its budget is spent.

use std::collections::HashSet;
use std::sync::Arc;

use crate::text::{Prefix, StopTrie};
use crate::{Error, GenerationParams, Piece, Result, Tokenizer};

/// How many tokens past the budget may go to finishing a character.
const TOKENS_FOR_A_CHARACTER: usize = 3;

/// What all the sequences of a request share.
pub(super) struct Markers {
    pub tokenizer: Tokenizer,
    pub vocab: usize,
    starts: StopTrie,
    ends: StopTrie,
    /// The first end marker alone, which is the one that is forced.
    first_end: StopTrie,
    budget: Option<Budget>,
}

struct Budget {
    tokens: usize,
    /// The message and the first end marker.
    closing: Arc<[u32]>,
    has_message: bool,
}

impl Markers {
    /// `None` if the request does not speak of reasoning.
    pub fn new(
        params: &GenerationParams,
        tokenizer: &Tokenizer,
        vocab: usize,
    ) -> Result<Option<Self>> {
        let Some((start, ends)) = params.reasoning_markers() else {
            return Ok(None);
        };
        let message = params.reasoning_budget_message.as_deref().unwrap_or("");
        let budget = |tokens| {
            let closing = tokenizer.spell_exactly(&[message, ends[0]].concat(), vocab);
            let field = match tokenizer.spell_exactly(ends[0], vocab) {
                Some(_) => "reasoning_budget_message",
                None => "reasoning_end_str",
            };
            let closing =
                closing.ok_or_else(|| Error::param(field, "cannot be spelt in the model's tokens"));
            closing.map(|closing| Budget {
                tokens,
                closing: closing.into(),
                has_message: !message.is_empty(),
            })
        };
        Ok(Some(Self {
            tokenizer: tokenizer.clone(),
            vocab,
            starts: StopTrie::new(start.as_slice()),
            ends: StopTrie::new(&ends),
            first_end: StopTrie::new(&ends[..1]),
            budget: params.reasoning_budget_tokens.map(budget).transpose()?,
        }))
    }

    pub fn start(&self) -> Option<&str> {
        self.starts.strings().first().map(String::as_str)
    }

    pub fn ends(&self) -> &[String] {
        self.ends.strings()
    }

    pub fn bytes(&self, token: u32) -> &[u8] {
        self.tokenizer.bytes(token).unwrap_or_default()
    }

    /// Whether a token would complete an end marker and go on with more than whitespace.
    pub fn overruns(&self, mut seen: Prefix, token: u32) -> bool {
        let bytes = self.bytes(token);
        let end = bytes.iter().position(|&byte| {
            seen = self.ends.advance(seen, byte);
            self.ends.longest_match(seen).is_some()
        });
        end.is_some_and(|end| !bytes[end + 1..].trim_ascii().is_empty())
    }

    /// How many bytes of an end marker have been seen.
    pub fn len_of(&self, seen: Prefix) -> usize {
        self.ends.unfinished_len(seen)
    }

    /// What follows a prompt's last special token that is no part of a marker, so
    /// that markers in earlier messages do not count.
    fn last_turn<'a>(&self, prompt: &'a [u32]) -> &'a [u32] {
        let mut looked_at = HashSet::new();
        let mut is_boundary = |token: &u32| match self.tokenizer.piece(*token) {
            Some(Piece::Special(name)) if looked_at.insert(*token) => {
                let mut markers = self.starts.strings().iter().chain(self.ends());
                !markers.any(|marker| marker.contains(name))
            }
            _ => false,
        };
        &prompt[prompt
            .iter()
            .rposition(&mut is_boundary)
            .map_or(0, |at| at + 1)..]
    }

    /// Whether some tokens end with an end marker, or with one and whitespace.
    fn closes(&self, tokens: &[u32]) -> bool {
        let (mut seen, mut is_closed) = (Prefix::EMPTY, false);
        for &byte in tokens.iter().flat_map(|&token| self.bytes(token)) {
            seen = self.ends.advance(seen, byte);
            is_closed =
                self.ends.longest_match(seen).is_some() || is_closed && byte.is_ascii_whitespace();
        }
        is_closed
    }
}

/// Where one sequence stands.
#[derive(Clone)]
pub(super) enum Phase {
    /// Not reasoning. It holds what has been seen of the start marker.
    Outside(Prefix),
    Inside(Block),
    /// Forcing these tokens, of which so many are done.
    Closing(Arc<[u32]>, usize),
}

/// One stretch of reasoning.
#[derive(Clone, Copy)]
pub(super) struct Block {
    /// What has been seen of any end marker, and of the first.
    pub seen: Prefix,
    seen_of_first: Prefix,
    tokens: usize,
    /// How many bytes its last character lacks.
    missing: u32,
}

impl Phase {
    pub const OUTSIDE: Self = Self::Outside(Prefix::EMPTY);
    const OPENED: Self = Self::Inside(Block {
        seen: Prefix::EMPTY,
        seen_of_first: Prefix::EMPTY,
        tokens: 0,
        missing: 0,
    });

    /// Where a prompt leaves the output, and whether it has just closed the reasoning itself.
    pub fn after_prompt(prompt: &[u32], markers: &Markers) -> (Self, bool) {
        let turn = markers.last_turn(prompt);
        let is_closed = markers.closes(turn);
        let mut phase = Self::OUTSIDE;
        match markers.start() {
            Some(_) => turn.iter().for_each(|&token| phase.read(token, markers)),
            None if is_closed => {}
            None => phase = Self::OPENED,
        }
        phase.check_budget(markers);
        (phase, is_closed)
    }

    pub fn is_outside(&self) -> bool {
        matches!(self, Self::Outside(_))
    }

    pub fn forced(&self) -> Option<u32> {
        match self {
            Self::Closing(tokens, done) => Some(tokens[*done]),
            _ => None,
        }
    }

    /// Moves past a token, which must be the [`forced`](Self::forced) one if there is one.
    pub fn push(&mut self, token: u32, markers: &Markers) {
        match self {
            Self::Closing(tokens, done) if *done + 1 < tokens.len() => *done += 1,
            Self::Closing(..) => *self = Self::OUTSIDE,
            _ => {
                self.read(token, markers);
                self.check_budget(markers);
            }
        }
    }

    fn read(&mut self, token: u32, markers: &Markers) {
        if let Self::Inside(block) = self {
            block.tokens += 1;
        }
        for &byte in markers.bytes(token) {
            match self {
                Self::Outside(seen) => {
                    *seen = markers.starts.advance(*seen, byte);
                    if markers.starts.longest_match(*seen).is_some() {
                        *self = Self::OPENED;
                    }
                }
                Self::Inside(block) => {
                    block.seen = markers.ends.advance(block.seen, byte);
                    block.seen_of_first = markers.first_end.advance(block.seen_of_first, byte);
                    // In UTF-8, a first byte has a leading one for each byte of its character.
                    block.missing = match byte.leading_ones() {
                        1 => block.missing.saturating_sub(1),
                        ones => ones.saturating_sub(1),
                    };
                    if markers.ends.longest_match(block.seen).is_some() {
                        *self = Self::OUTSIDE;
                    }
                }
                Self::Closing(..) => {}
            }
        }
    }

    fn check_budget(&mut self, markers: &Markers) {
        let (Self::Inside(block), Some(budget)) = (&*self, &markers.budget) else {
            return;
        };
        let grace = usize::from(block.missing > 0) * TOKENS_FOR_A_CHARACTER;
        if block.tokens < budget.tokens.saturating_add(grace) {
            return;
        }
        // A marker that the model has begun is finished rather than written again.
        let begun = markers.first_end.unfinished_len(block.seen_of_first);
        let rest = markers.first_end.string(0).get(begun..);
        let rest = rest.filter(|_| begun > 0 && !budget.has_message);
        let rest = rest.and_then(|rest| markers.tokenizer.spell_exactly(rest, markers.vocab));
        *self = Self::Closing(rest.map_or_else(|| budget.closing.clone(), Arc::from), 0);
    }
}
