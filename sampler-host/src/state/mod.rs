//! A sequence's state: as plain data, as a slot that a step can read, and as a stored snapshot.

mod pair;
mod registry;
mod sequence;
mod slot;
pub(crate) mod snapshot;

pub use pair::{Pair, SlotId};
pub(crate) use registry::{Registry, check_row};
pub use sequence::Sequence;
pub(crate) use slot::{HostSlot, check_roll_back};
#[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
pub(crate) use {sequence::fit_mask, slot::to_sequence};
