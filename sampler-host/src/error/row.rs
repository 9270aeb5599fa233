//! What can go wrong with one row of a call.

use sampler_kernels::outcome::{Outcome, Status};

/// Why one pair of a call gave no token. Its slot is unchanged, and other pairs are unaffected.
///
/// The discriminants are the status codes that the kernels write. 0 stands for success.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
#[repr(u32)]
pub enum RowError {
    /// The pair was [`Pair::SKIP`](crate::Pair::SKIP).
    #[error("the row was skipped")]
    Skipped = Status::Skipped as u32,
    /// The model or a processor gave NaN or +inf.
    #[error("the row has a logit that is NaN or +inf")]
    InvalidLogit = Status::InvalidLogit as u32,
    /// Every token is -inf, banned or masked.
    #[error("no token is allowed: every logit is -inf, banned or masked")]
    NothingAllowed = Status::NothingAllowed as u32,
    /// The slot holds as many tokens as its capacity allows.
    #[error("the slot's history is full")]
    HistoryFull = Status::HistoryFull as u32,
    /// A pair in device memory names a row past the end of the logits.
    #[error("the pair names a row that the logits do not have")]
    NoSuchRow = Status::NoSuchRow as u32,
    /// A pair in device memory names a slot that is not in use.
    #[error("the pair names a slot that is not in use")]
    NoSuchSlot = Status::NoSuchSlot as u32,
    /// Several pairs in device memory name this slot. All of them fail.
    #[error("another pair names the same slot")]
    DuplicateSlot = Status::DuplicateSlot as u32,
    /// The device left out an earlier `push` to a full slot, or a `roll_back` past the prompt.
    #[error("an earlier push or roll-back did not fit the slot's history and was left out")]
    RefusedUpdate = Status::RefusedUpdate as u32,
    /// A row of the draft model has NaN or +inf, or allows no token.
    #[error("a row of the draft has NaN or +inf, or allows no token")]
    InvalidDraft = Status::InvalidDraft as u32,
    /// In [LMDeploy's draw](crate::lmdeploy::invoke_sampling), `kept` is out of range.
    #[error("`kept` is below 1 or beyond the stride")]
    InvalidKept = Status::InvalidKept as u32,
    /// In that draw, the kept probabilities are no distribution.
    #[error("the kept probabilities are all 0, or one is negative, infinite or NaN")]
    InvalidProbability = Status::InvalidProbability as u32,
    /// Mirostat's state follows the token that the target draws, which rejection sampling never sees.
    #[error("rejection sampling cannot verify a sequence with `mirostat`; use `Acceptance::Match`")]
    MirostatUnderRejection = Status::MirostatUnderRejection as u32,
    /// A [shard](crate::Shard)'s messages cannot carry this draw, on any rank. Gather the row, and
    /// [`sample`](crate::BatchSampler::sample) it with the same slot.
    #[error("the draw needs the whole row: gather it, and sample it with the same slot")]
    NeedsWholeRow = Status::NeedsWholeRow as u32,
    /// A shard's enqueued step failed, for all its pairs.
    /// [`Draws::check_exchange`](crate::Draws::check_exchange) says why.
    #[error("the ranks' messages were bad, or the ranks disagree")]
    FailedExchange = Status::FailedExchange as u32,
}

impl RowError {
    pub(crate) fn check(outcome: &Outcome) -> Result<(), Self> {
        if outcome.is(Status::Ok) {
            return Ok(());
        }
        Err(Self::from_status(outcome.status).unwrap_or(Self::Skipped))
    }

    /// The error that a status code stands for, if it is one.
    pub fn from_status(status: u32) -> Option<Self> {
        const ALL: [RowError; 14] = [
            RowError::Skipped,
            RowError::InvalidLogit,
            RowError::NothingAllowed,
            RowError::HistoryFull,
            RowError::NoSuchRow,
            RowError::NoSuchSlot,
            RowError::DuplicateSlot,
            RowError::RefusedUpdate,
            RowError::InvalidDraft,
            RowError::InvalidKept,
            RowError::InvalidProbability,
            RowError::MirostatUnderRejection,
            RowError::NeedsWholeRow,
            RowError::FailedExchange,
        ];
        ALL.into_iter().find(|&error| error as u32 == status)
    }
}
