//! Which slots are in use.

use std::collections::VecDeque;

use sampler_kernels::launch::SLOT_INDEX_BITS;

use super::{Pair, SlotId};
use crate::error::check_capacity;
use crate::{Error, Result};

/// What a back end keeps on the host for each slot in use.
#[derive(Clone, Debug)]
pub(crate) struct Registry<T> {
    places: Vec<Place<T>>,
    /// Oldest first, so that an id comes round again as late as it can.
    free: VecDeque<usize>,
    /// Counts the calls of `check_pairs`. Each call marks the slots that it meets with its count, so it
    /// finds a repeated slot without first clearing the marks of the call before.
    check: u64,
}

#[derive(Clone, Debug)]
struct Place<T> {
    /// The id of the value, or of the next one.
    id: SlotId,
    value: Option<T>,
    named_in_check: u64,
}

impl<T> Registry<T> {
    pub fn new(slots: usize) -> Self {
        let mut registry = Self {
            places: Vec::new(),
            free: VecDeque::new(),
            check: 0,
        };
        registry.grow(slots);
        registry
    }

    /// Adds free places until there are `slots`.
    pub fn grow(&mut self, slots: usize) {
        let added = self.places.len()..slots;
        self.places.extend(added.clone().map(|index| Place {
            id: SlotId(index as u32),
            value: None,
            named_in_check: 0,
        }));
        // Room for all of them, so that `remove` never allocates.
        self.free.reserve(self.places.len() - self.free.len());
        self.free.extend(added);
    }

    /// The slots in use.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (SlotId, &mut T)> {
        let places = self.places.iter_mut();
        places.filter_map(|place| Some((place.id, place.value.as_mut()?)))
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
