//! What can go wrong with a call.

mod check;
mod row;

pub(crate) use check::{
    check_capacity, check_length, check_range, check_room, check_tokens, filled, reserve,
};
pub use row::RowError;

use crate::{ProcessorError, ShardFault, SlotId};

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
    /// A [shard](crate::Shard)'s message is bad, or the ranks disagree.
    #[error("rank {rank}, at pair {pair}: {fault}")]
    #[non_exhaustive]
    Shard {
        /// The rank at fault. If it and only one other disagree, each names the other.
        rank: usize,
        /// The index of the first pair for which that shows.
        pair: usize,
        /// What is wrong.
        fault: ShardFault,
    },
    /// The caller's processor failed.
    #[error("a logits processor failed: {0}")]
    Processor(#[source] ProcessorError),
    /// The capacities need more host memory than can be had.
    #[error("cannot allocate {0} bytes of host memory")]
    OutOfMemory(usize),
    /// The GPU or its driver failed.
    #[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
    #[error(transparent)]
    Cuda(#[from] crate::cuda::CudaError),
}

impl Error {
    pub(crate) fn invalid(field: &'static str, problem: impl ToString) -> Self {
        let problem = problem.to_string();
        Self::Invalid { field, problem }
    }
}
