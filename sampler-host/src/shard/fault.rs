//! What can go wrong between ranks.

use sampler_kernels::outcome::Status;
use sampler_kernels::shard::{Cause, Fault};

use crate::{Draws, Error, Result};

/// What is wrong with the rank that an [`Error::Shard`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum ShardFault {
    /// The gathered messages end before this rank's does.
    #[error("its message is short or missing")]
    Short = Cause::Short as isize,
    /// Its message fails its checksum, as one of another size does too.
    #[error("its message is damaged")]
    Damaged = Cause::Damaged as isize,
    /// The messages are not in the order of the ranks.
    #[error("another rank's message is in its place")]
    Misplaced = Cause::Misplaced as isize,
    /// Its [`Shard`](crate::Shard) or [`Capacity`](crate::Capacity) differs in what must be the same.
    #[error("it has another vocabulary, batch, number of ranks or room in its messages")]
    Setup = Cause::Setup as isize,
    /// Its message is from an earlier or a later step.
    #[error("its message is from another step")]
    Stale = Cause::Stale as isize,
    /// Its own call was bad. There, the error says how.
    #[error("it refused its own logits or pairs")]
    Refused = Cause::Refused as isize,
    /// The slices leave a gap, overlap, or stop short of the vocabulary.
    #[error("its slice does not start where the last ends, or ends short of the vocabulary")]
    Slice = Cause::Slice as isize,
    /// It skips a pair or cannot draw for it, and the others can, or the other way round.
    #[error("it differs in whether the pair can be drawn for")]
    Pair = Cause::Pair as isize,
    /// Its slot has other parameters.
    #[error("its slot has other parameters")]
    Params = Cause::Params as isize,
    /// Its slot has another step, length, last token or sequence index, or only one has a mask.
    #[error("its slot is at another step, or has another history or mask")]
    Position = Cause::Position as isize,
}

pub(crate) fn check_fault(fault: Fault) -> Result<()> {
    use ShardFault::*;
    const ALL: [ShardFault; 10] = [
        Short, Damaged, Misplaced, Setup, Stale, Refused, Slice, Pair, Params, Position,
    ];
    if fault == Fault::NONE {
        return Ok(());
    }
    let (pair, rank, cause) = fault.parts();
    let known = ALL.into_iter().find(|&known| known as u32 == cause);
    Err(Error::Shard {
        rank: rank as usize,
        pair: pair as usize,
        fault: known.unwrap_or(Damaged),
    })
}

impl Draws {
    /// Says why the pairs of an enqueued step have [`FailedExchange`](crate::RowError::FailedExchange).
    ///
    /// # Errors
    ///
    /// [`Error::Shard`], if they have.
    pub fn check_exchange(&self) -> Result<()> {
        match self.outcomes.first() {
            Some(outcome) if outcome.is(Status::FailedExchange) => check_fault(Fault(outcome.kept)),
            _ => Ok(()),
        }
    }
}
