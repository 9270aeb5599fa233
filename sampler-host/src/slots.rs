//! Naming slots, and keeping track of those in use.

use std::collections::VecDeque;
use std::fmt;

use sampler_kernels::NONE;
use sampler_kernels::launch::{RawPair, SLOT_INDEX_BITS, slot_index};

use crate::error::check_capacity;
use crate::{Error, Result};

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
        // No logits have a row of `u32::MAX`, so a larger one is still refused.
        Self(RawPair {
            row: row.try_into().unwrap_or(NONE),
            slot: slot.0,
        })
    }

    pub(crate) fn row(self) -> u32 {
        self.0.row
    }

    pub(crate) fn slot(self) -> Option<SlotId> {
        (self.0.slot != NONE).then_some(SlotId(self.0.slot))
    }
}

/// What a back end keeps on the host for each slot in use.
#[derive(Debug)]
pub(crate) struct Registry<T> {
    places: Vec<Place<T>>,
    /// Oldest first, so that an id comes round again as late as it can.
    free: VecDeque<usize>,
    /// Numbers the calls of `check_pairs`, so that marks need no clearing.
    check: u64,
}

#[derive(Debug)]
struct Place<T> {
    /// The id of the value, or of the next one.
    id: SlotId,
    value: Option<T>,
    named_in_check: u64,
}

impl<T> Registry<T> {
    pub fn new(slots: usize) -> Self {
        let place = |index| Place {
            id: SlotId(index as u32),
            value: None,
            named_in_check: 0,
        };
        Self {
            places: (0..slots).map(place).collect(),
            free: (0..slots).collect(),
            check: 0,
        }
    }

    /// The id that the next [`insert`](Self::insert) gives.
    pub fn vacancy(&self) -> Result<SlotId> {
        let capacity = self.places.len();
        check_capacity("slots", capacity - self.free.len() + 1, capacity)?;
        Ok(self.places[self.free[0]].id)
    }

    pub fn insert(&mut self, value: T) -> Result<SlotId> {
        let id = self.vacancy()?;
        self.free.pop_front();
        self.places[id.index()].value = Some(value);
        Ok(id)
    }

    pub fn remove(&mut self, id: SlotId) -> Result<()> {
        self.get(id)?;
        let place = &mut self.places[id.index()];
        (place.id, place.value) = (SlotId(id.0.wrapping_add(1 << SLOT_INDEX_BITS)), None);
        self.free.push_back(id.index());
        Ok(())
    }

    pub fn get(&self, id: SlotId) -> Result<&T> {
        match self.places.get(id.index()) {
            Some(Place {
                id: held,
                value: Some(value),
                ..
            }) if *held == id => Ok(value),
            _ => Err(Error::NoSuchSlot(id)),
        }
    }

    pub fn get_mut(&mut self, id: SlotId) -> Result<&mut T> {
        match self.places.get_mut(id.index()) {
            Some(Place {
                id: held,
                value: Some(value),
                ..
            }) if *held == id => Ok(value),
            _ => Err(Error::NoSuchSlot(id)),
        }
    }

    /// Checks that the pairs fit a call, and name existing rows and distinct slots.
    pub fn check_pairs(&mut self, pairs: &[Pair], rows: usize, most: usize) -> Result<()> {
        check_capacity("batch", pairs.len(), most)?;
        self.check += 1;
        for pair in pairs {
            let Some(id) = pair.slot() else { continue };
            self.get(id)?;
            check_row(pair.row() as usize, rows)?;
            if std::mem::replace(&mut self.places[id.index()].named_in_check, self.check)
                == self.check
            {
                return Err(Error::DuplicateSlot(id));
            }
        }
        Ok(())
    }
}

pub(crate) fn check_row(row: usize, rows: usize) -> Result<()> {
    if row < rows {
        Ok(())
    } else {
        Err(Error::NoSuchRow { row, rows })
    }
}
