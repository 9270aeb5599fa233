//! How a call names a slot, and the row of logits that serves it.

use std::fmt;

use sampler_kernels::NONE;
use sampler_kernels::launch::{RawPair, slot_index};

/// Names a sequence inside the [`BatchSampler`](crate::BatchSampler) that issued it.
///
/// Once the sequence is removed its id is refused, until the same room has been used 65,536 times
/// more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SlotId(pub(crate) u32);

impl SlotId {
    /// The id as a [`Pair`] in device memory holds it.
    pub fn to_raw(self) -> u32 {
        self.0
    }

    /// The id that [`to_raw`](Self::to_raw) gave this number for. A sampler refuses an id that it
    /// does not have in use.
    ///
    /// `u32::MAX` marks a skipped pair and is no id, so it gives `None`.
    pub fn from_raw(raw: u32) -> Option<Self> {
        (raw != NONE).then_some(Self(raw))
    }

    pub(crate) fn index(self) -> usize {
        slot_index(self.0) as usize
    }
}

impl fmt::Display for SlotId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "slot {}", self.index())
    }
}

/// A row of logits and the slot that it serves. One row may serve several slots.
///
/// In memory it is two `u32`, aligned to 8 bytes: the row, then the [raw id](SlotId::to_raw) or
/// `u32::MAX` to skip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Pair(pub(crate) RawPair);

impl Pair {
    /// Holds a place in a batch and changes nothing: for a prefill chunk, or a graph's padding.
    pub const SKIP: Self = Self(RawPair { row: 0, slot: NONE });

    /// Draws for `slot` from `row`.
    pub fn new(row: usize, slot: SlotId) -> Self {
        // A row past `u32::MAX` becomes `u32::MAX`, which no logits have, so it is still refused.
        Self(RawPair {
            row: row.try_into().unwrap_or(NONE),
            slot: slot.0,
        })
    }

    /// The row of logits.
    pub fn row(self) -> u32 {
        self.0.row
    }

    /// The slot, or `None` for [`SKIP`](Self::SKIP).
    pub fn slot(self) -> Option<SlotId> {
        SlotId::from_raw(self.0.slot)
    }
}
