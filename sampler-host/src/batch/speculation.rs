//! Verifying tokens that were guessed ahead.

use sampler_kernels::NONE;
use sampler_kernels::plan::Task;

use crate::error::{check_capacity, check_tokens, reserve};
use crate::state::{Registry, check_row};
use crate::{Capacity, Draw, Draws, Logits, Pair, Result, RowError, SlotId};

/// Tokens guessed for one slot, and where the rows that judge them lie.
#[derive(Clone, Copy, Debug)]
pub struct Draft<'a> {
    slot: SlotId,
    tokens: &'a [u32],
    target_row: usize,
    draft_row: usize,
}

impl<'a> Draft<'a> {
    /// The target model's logits for this draft are `tokens.len() + 1` consecutive rows from
    /// `target_row` on: the row before each token, then the row after the last.
    pub fn new(slot: SlotId, tokens: &'a [u32], target_row: usize) -> Self {
        Self {
            slot,
            tokens,
            target_row,
            draft_row: target_row,
        }
    }

    /// For [`Acceptance::Rejection`]: the tokens were drawn from `tokens.len()` consecutive rows of
    /// the draft model's logits, from this one on. By default it equals `target_row`.
    #[must_use]
    pub fn with_draft_row(self, draft_row: usize) -> Self {
        Self { draft_row, ..self }
    }
}

/// The rule that accepts draft tokens.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Acceptance<'a> {
    /// A token stays if it is the one that the sampler draws itself. The output is exactly that of
    /// plain sampling under the same seed, however the draft was made.
    Match,
    /// A token stays with probability `min(1, p / q)`, and the first that does not is redrawn from
    /// `max(p - q, 0)`. The output has the target's distribution, if the tokens were drawn from
    /// these logits of the draft model under the slot's parameters. The draft may share the seed.
    ///
    /// A slot in which XTC tosses a coin is verified as by `Match`. One with Mirostat gives
    /// [`RowError::MirostatUnderRejection`].
    Rejection(Logits<'a>),
}

impl<'a> Acceptance<'a> {
    pub(crate) fn task(&self) -> Task {
        if self.draft_logits().is_some() {
            Task::Reject
        } else {
            Task::Draw
        }
    }

    pub(crate) fn draft_logits(&self) -> Option<Logits<'a>> {
        match *self {
            Self::Match => None,
            Self::Rejection(logits) => Some(logits),
        }
    }
}

/// What one draft came to: its accepted tokens, and one more of the target's own.
#[derive(Clone, Copy, Debug)]
pub struct Verdict<'a> {
    verdicts: Verdicts<'a>,
    index: usize,
    accepted: usize,
}

impl<'a> Verdict<'a> {
    /// How many tokens of the draft stay.
    pub fn accepted(&self) -> usize {
        self.accepted
    }

    /// The `accepted() + 1` tokens that the slot has recorded, with their logprobs.
    pub fn draws(&self) -> impl Iterator<Item = Draw<'a>> + use<'a> {
        let Self {
            verdicts, index, ..
        } = *self;
        (0..=self.accepted).flat_map(move |position| verdicts.at(index, position))
    }

    /// The same, as bare tokens.
    pub fn tokens(&self) -> impl Iterator<Item = u32> + use<'a> {
        self.draws().map(|draw| draw.token())
    }
}

/// The results of a verification: a [`Verdict`] or a [`RowError`] for each draft, in order.
#[derive(Clone, Copy, Debug)]
pub struct Verdicts<'a> {
    /// Position by position, `len` results to each.
    pub(crate) draws: &'a Draws,
    pub(crate) len: usize,
}

impl<'a> Verdicts<'a> {
    /// How many results there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the call had no drafts.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The result of one draft. An index past the last draft counts as skipped.
    ///
    /// # Errors
    ///
    /// If a row of this draft gave no token. Its slot is then unchanged.
    pub fn get(&self, index: usize) -> Result<Verdict<'a>, RowError> {
        if index >= self.len {
            return Err(RowError::Skipped);
        }
        let mut accepted = 0;
        while self.at(index, accepted)?.is_accepted() {
            accepted += 1;
        }
        Ok(Verdict {
            verdicts: *self,
            index,
            accepted,
        })
    }

    /// Every result.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<Verdict<'a>, RowError>> + use<'a> {
        let verdicts = *self;
        (0..self.len).map(move |index| verdicts.get(index))
    }

    fn at(&self, index: usize, position: usize) -> Result<Draw<'a>, RowError> {
        self.draws.get(position * self.len + index)
    }
}

/// A verification as a series of ordinary steps. Each array holds position after position, with
/// an element for every draft.
#[derive(Debug)]
pub(crate) struct Schedule {
    pub pairs: Vec<Pair>,
    pub draft_pairs: Vec<Pair>,
    pub given: Vec<u32>,
    pub positions: usize,
}

impl Schedule {
    pub fn new(capacity: &Capacity) -> Result<Self> {
        let len = capacity.outcomes();
        Ok(Self {
            pairs: reserve(len)?,
            draft_pairs: reserve(len)?,
            given: reserve(len)?,
            positions: 0,
        })
    }

    /// Checks the drafts and lays them out.
    pub fn plan<T>(
        &mut self,
        drafts: &[Draft],
        (target_rows, draft_rows): (usize, Option<usize>),
        capacity: &Capacity,
        slots: &mut Registry<T>,
    ) -> Result<()> {
        check_capacity("batch", drafts.len(), capacity.max_batch())?;
        for draft in drafts {
            let len = draft.tokens.len();
            check_capacity("draft_len", len, capacity.draft_len)?;
            check_tokens("draft", draft.tokens, capacity.vocab)?;
            check_row(draft.target_row.saturating_add(len), target_rows)?;
            if let (Some(rows), 1..) = (draft_rows, len) {
                check_row(draft.draft_row.saturating_add(len - 1), rows)?;
            }
        }
        self.positions = drafts
            .iter()
            .map(|draft| draft.tokens.len() + 1)
            .max()
            .unwrap_or(0);
        self.pairs.clear();
        self.draft_pairs.clear();
        self.given.clear();
        for position in 0..self.positions {
            for draft in drafts {
                let pair = |first_row: usize, is_used: bool| match is_used {
                    true => Pair::new(first_row.saturating_add(position), draft.slot),
                    false => Pair::SKIP,
                };
                self.pairs
                    .push(pair(draft.target_row, position <= draft.tokens.len()));
                self.draft_pairs
                    .push(pair(draft.draft_row, position < draft.tokens.len()));
                self.given
                    .push(draft.tokens.get(position).copied().unwrap_or(NONE));
            }
        }
        slots.check_pairs(
            &self.pairs[..drafts.len()],
            target_rows,
            capacity.max_batch(),
        )
    }
}
