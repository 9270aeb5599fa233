//! What a call returns.

use std::ops::Range;

use sampler_kernels::outcome::{Kept, Outcome, Status, TopToken};
use sampler_kernels::rank::Key;
use serde::Serialize;

use crate::error::reserve;
use crate::{Result, RowError};

/// A token and the natural logarithm of its probability.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TokenLogprob {
    /// The token.
    pub id: u32,
    /// Its logprob.
    pub logprob: f32,
    /// Its place from 1, by descending logit, with ties going to the lower id. Scored tokens whose
    /// logit is -inf share the place behind all others.
    pub rank: u32,
}

/// The token of one row, and what its parameters asked to be reported with it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draw<'a> {
    outcome: &'a Outcome,
    top: &'a [TopToken],
    named: &'a [TopToken],
}

impl<'a> Draw<'a> {
    /// `top` is the outcome's room for its most likely tokens, and the named ones.
    pub(crate) fn new(outcome: &'a Outcome, top: &'a [TopToken]) -> Result<Self, RowError> {
        RowError::check(outcome)?;
        let (top, rest) = top.split_at(outcome.top_len as usize);
        Ok(Self {
            outcome,
            top,
            named: &rest[..outcome.named_len as usize],
        })
    }

    /// The token.
    pub fn token(&self) -> u32 {
        self.outcome.token
    }

    /// The token's logprob and rank, if `logprobs` or `logprob_token_ids` is set. The logprob is finite,
    /// unless a [scored](crate::BatchSampler::score) token has no chance.
    pub fn logprob(&self) -> Option<TokenLogprob> {
        let Outcome {
            token: id,
            logprob,
            rank,
            ..
        } = *self.outcome;
        (rank != 0).then_some(TokenLogprob { id, logprob, rank })
    }

    /// The most likely tokens, best first: as many as `logprobs` asks for, or all that have a chance.
    pub fn top(&self) -> impl ExactSizeIterator<Item = TokenLogprob> + use<'a> {
        let ranked = |(place, top): (usize, &TopToken)| TokenLogprob {
            id: top.id,
            logprob: top.logprob,
            rank: place as u32 + 1,
        };
        self.top.iter().enumerate().map(ranked)
    }

    /// Each of `logprob_token_ids` with its logprob, in the order given. That is -inf for a token
    /// without a chance.
    pub fn named_logprobs(&self) -> impl ExactSizeIterator<Item = (u32, f32)> + use<'a> {
        self.named.iter().map(|named| (named.id, named.logprob))
    }

    /// How many tokens the filters kept, with `count_kept` or processed logprobs.
    pub fn kept(&self) -> Option<usize> {
        (self.outcome.kept != 0).then_some(self.outcome.kept as usize)
    }

    pub(crate) fn is_accepted(&self) -> bool {
        self.outcome.is_accepted != 0
    }
}

/// The results of a call: a [`Draw`] or a [`RowError`] for each pair, in the pairs' order.
#[derive(Clone, Debug)]
pub struct Draws {
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) top: Vec<TopToken>,
    /// How many elements of `top` each outcome has. Never 0, so that `top` can be split into one chunk
    /// for each outcome.
    pub(crate) top_pitch: usize,
}

impl Draws {
    pub(crate) fn with_capacity(outcomes: usize, logprobs: usize) -> Result<Self> {
        let top_pitch = logprobs.max(1);
        Ok(Self {
            outcomes: reserve(outcomes)?,
            top: reserve(outcomes * top_pitch)?,
            top_pitch,
        })
    }

    /// Makes room for a call, within the capacity.
    pub(crate) fn reset(&mut self, len: usize) {
        self.outcomes.clear();
        self.outcomes.resize(len, Outcome::failed(Status::Skipped));
        if self.top.len() < len * self.top_pitch {
            self.top.resize(len * self.top_pitch, TopToken::default());
        }
    }

    /// How many results there are.
    pub fn len(&self) -> usize {
        self.outcomes.len()
    }

    /// Whether the call had no pairs.
    pub fn is_empty(&self) -> bool {
        self.outcomes.is_empty()
    }

    /// The result of one pair. An index past the last pair counts as skipped.
    ///
    /// # Errors
    ///
    /// If the pair gave no token. Its slot is then unchanged.
    pub fn get(&self, index: usize) -> Result<Draw<'_>, RowError> {
        let outcome = self.outcomes.get(index).ok_or(RowError::Skipped)?;
        Draw::new(outcome, &self.top[index * self.top_pitch..])
    }

    /// Every result.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<Draw<'_>, RowError>> {
        self.into_iter()
    }

    /// Every token.
    pub fn tokens(&self) -> impl ExactSizeIterator<Item = Result<u32, RowError>> {
        self.iter().map(|draw| Ok(draw?.token()))
    }
}

impl<'a> IntoIterator for &'a Draws {
    type Item = Result<Draw<'a>, RowError>;
    type IntoIter = DrawsIter<'a>;

    fn into_iter(self) -> DrawsIter<'a> {
        DrawsIter {
            draws: self,
            indices: 0..self.len(),
        }
    }
}

/// The results in a [`Draws`], in the pairs' order.
#[derive(Clone, Debug)]
pub struct DrawsIter<'a> {
    draws: &'a Draws,
    indices: Range<usize>,
}

impl<'a> Iterator for DrawsIter<'a> {
    type Item = Result<Draw<'a>, RowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.indices.next().map(|index| self.draws.get(index))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indices.size_hint()
    }
}

impl ExactSizeIterator for DrawsIter<'_> {}

impl PartialEq for Draws {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

/// One row in full: its edited logits, and what the filters keep of them.
pub(crate) struct Described {
    pub outcome: Outcome,
    pub kept: Kept,
    pub edited: Vec<f32>,
}

impl Described {
    pub fn into_distribution(self) -> Result<Vec<TokenLogprob>> {
        RowError::check(&self.outcome)?;
        let keys = self
            .edited
            .iter()
            .zip(0..)
            .map(|(&logit, id)| Key::new(logit, id));
        let mut keys: Vec<Key> = keys.filter(|&key| self.kept.contains(key)).collect();
        keys.sort_unstable_by(|a, b| b.cmp(a));
        let ranked = |(key, rank): (Key, u32)| TokenLogprob {
            id: key.id(),
            logprob: self.kept.logprob(key),
            rank,
        };
        Ok(keys.into_iter().zip(1..).map(ranked).collect())
    }

    pub fn into_edited(self) -> Result<Vec<f32>> {
        match RowError::check(&self.outcome) {
            Ok(()) | Err(RowError::NothingAllowed) => Ok(self.edited),
            Err(error) => Err(error.into()),
        }
    }
}
