//! What can go wrong with a call, and with one row of it.

use sampler_kernels::outcome::{Outcome, Status};

use crate::{ProcessorError, SlotId};

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused. A refused call changes nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A parameter or an argument is out of its range.
    #[error("`{field}` {problem}")]
    #[non_exhaustive]
    Invalid {
        /// Its name.
        field: &'static str,
        /// What is wrong with it.
        problem: String,
    },
    /// A token id is not in the vocabulary.
    #[error("`{field}` has token id {token}, but the vocabulary has {vocab} tokens")]
    #[non_exhaustive]
    TokenOutOfRange {
        /// Where it was found.
        field: &'static str,
        /// The id.
        token: u32,
        /// The size of the vocabulary.
        vocab: usize,
    },
    /// A row, a mask or a bias does not fit the vocabulary.
    #[error("`{field}` has length {found}, but needs {expected}")]
    #[non_exhaustive]
    WrongLength {
        /// Its name.
        field: &'static str,
        /// The length that would fit.
        expected: usize,
        /// Its length.
        found: usize,
    },
    /// More is asked than the sampler's [`Capacity`](crate::Capacity) allows.
    #[error("this needs a capacity of {needed} for `{field}`, but the sampler has {capacity}")]
    #[non_exhaustive]
    OverCapacity {
        /// The capacity's name.
        field: &'static str,
        /// What is asked.
        needed: usize,
        /// What there is.
        capacity: usize,
    },
    /// The slot has been removed, or was never in use.
    #[error("{0} is not in use")]
    NoSuchSlot(SlotId),
    /// Two pairs or drafts of one call name the same slot.
    #[error("{0} is named twice in one call")]
    DuplicateSlot(SlotId),
    /// A pair or a draft names a row past the end of the logits.
    #[error("row {row} is named, but the logits have {rows} rows")]
    #[non_exhaustive]
    NoSuchRow {
        /// The row.
        row: usize,
        /// How many there are.
        rows: usize,
    },
    /// The one row of a call gave no result.
    #[error(transparent)]
    Row(#[from] RowError),
    /// The caller's processor failed.
    #[error("a logits processor failed: {0}")]
    Processor(ProcessorError),
    /// The capacities need more host memory than can be had.
    #[error("cannot allocate {0} bytes of host memory")]
    OutOfMemory(usize),
    /// The GPU or its driver failed.
    #[cfg(feature = "cuda")]
    #[error(transparent)]
    Cuda(#[from] crate::cuda::CudaError),
}

impl Error {
    pub(crate) fn invalid(field: &'static str, problem: impl ToString) -> Self {
        let problem = problem.to_string();
        Self::Invalid { field, problem }
    }
}

/// Refuses a count outside `least..=most`.
pub(crate) fn check_range(
    field: &'static str,
    value: usize,
    least: usize,
    most: usize,
) -> Result<()> {
    if (least..=most).contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(
        field,
        format_args!("must be from {least} to {most}, not {value}"),
    ))
}

pub(crate) fn check_capacity(field: &'static str, needed: usize, capacity: usize) -> Result<()> {
    if needed <= capacity {
        Ok(())
    } else {
        Err(Error::OverCapacity {
            field,
            needed,
            capacity,
        })
    }
}

pub(crate) fn check_length(field: &'static str, found: usize, expected: usize) -> Result<()> {
    if found == expected {
        Ok(())
    } else {
        Err(Error::WrongLength {
            field,
            expected,
            found,
        })
    }
}

pub(crate) fn check_tokens<'a>(
    field: &'static str,
    tokens: impl IntoIterator<Item = &'a u32>,
    vocab: usize,
) -> Result<()> {
    match tokens.into_iter().find(|&&token| token as usize >= vocab) {
        Some(&token) => Err(Error::TokenOutOfRange {
            field,
            token,
            vocab,
        }),
        None => Ok(()),
    }
}

/// Refuses a buffer that is too short. A longer one keeps its rest.
pub(crate) fn check_room(field: &'static str, found: usize, needed: usize) -> Result<()> {
    check_length(field, found.min(needed), needed)
}

/// An empty vector with room for `len` elements.
pub(crate) fn reserve<T>(len: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    let refusal = |_| Error::OutOfMemory(len.saturating_mul(size_of::<T>()));
    vector.try_reserve_exact(len).map_err(refusal)?;
    Ok(vector)
}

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
        const ALL: [RowError; 11] = [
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
        ];
        ALL.into_iter().find(|&error| error as u32 == status)
    }
}
