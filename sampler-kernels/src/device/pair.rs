//! Finding what one pair of a launch works on. `scan` and `finish` must agree on it.

use core::mem::offset_of;

use super::intrinsics::global;
use super::part::Source;
use crate::NONE;
use crate::edit::{BANNED, Edits, is_valid};
use crate::launch::{Address, RawPair, SlotTable, Step, slot_index};
use crate::outcome::Status;
use crate::plan::Task;
use crate::rank::Key;
use crate::slot::{Header, Settings, Slot, SlotMut, State};

impl<T> Address<T> {
    /// # Safety
    ///
    /// The array must have that element.
    #[inline(always)]
    pub(super) unsafe fn at(self, index: usize) -> *mut T {
        // SAFETY: the caller's promise.
        unsafe { (self.0 as *mut T).add(index) }
    }
}

/// The slots of a launch. An index must be at most `count`, which is the plain slot's.
impl SlotTable {
    #[inline(always)]
    fn block(&self, index: u32) -> *mut [u32] {
        let words = self.layout.words as usize;
        core::ptr::slice_from_raw_parts_mut(
            self.words.offset(index as usize * words).0 as *mut u32,
            words,
        )
    }

    /// # Safety
    ///
    /// Nothing may write the slot while the view is used, and [`Slot::new_unchecked`] limits its use.
    #[inline(always)]
    pub(super) unsafe fn view<'a>(&'a self, index: u32, header: &'a Header) -> Slot<'a> {
        // SAFETY: the caller's promise.
        unsafe { Slot::new_unchecked(header, &self.layout, &*self.block(index)) }
    }

    /// # Safety
    ///
    /// Nothing else may touch the slot while the view is used, and [`SlotMut::new_unchecked`] limits
    /// its use.
    #[inline(always)]
    pub(super) unsafe fn view_mut(&self, index: u32) -> SlotMut<'_> {
        // SAFETY: the caller's promise.
        unsafe {
            SlotMut::new_unchecked(
                &mut *self.headers.at(index as usize),
                &self.layout,
                &mut *self.block(index),
            )
        }
    }
}

/// A pair whose row exists and whose slot's index is in range.
///
/// It never goes in an `Option` or a `Result`, which would keep `step` in local memory.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub step: &'a Step,
    pub index: u32,
    /// The slot's id, which its header must confirm.
    pub slot: u32,
    pub model: Source,
}

/// A pair's row and slot, if it takes part in the launch and both are in range.
///
/// # Safety
///
/// `step` must be as the host builds it, for more than `index` pairs.
#[inline(always)]
pub unsafe fn locate(step: &Step, index: u32) -> Result<RawPair, Status> {
    if step.task == Task::Score {
        return Ok(RawPair {
            row: index,
            slot: step.slots.count,
        });
    }
    // SAFETY: each array has an element for every pair.
    let (pair, has_ended) = unsafe {
        (
            *step.pairs.at(index as usize),
            !step.earlier.is_null() && (*step.earlier.at(index as usize)).is_accepted == 0,
        )
    };
    if (pair.slot == NONE) | has_ended {
        Err(Status::Skipped)
    } else if pair.row >= step.logits.count {
        Err(Status::NoSuchRow)
    } else if slot_index(pair.slot) >= step.slots.count {
        Err(Status::NoSuchSlot)
    } else {
        Ok(pair)
    }
}

impl<'a> Pair<'a> {
    /// # Safety
    ///
    /// `pair` must be what [`locate`] gave.
    #[inline(always)]
    pub unsafe fn new(step: &'a Step, index: u32, pair: RawPair) -> Self {
        Self {
            step,
            index,
            slot: pair.slot,
            // SAFETY: `locate` checked the row.
            model: unsafe { Source::new(&step.logits, pair.row, step.vocab) },
        }
    }

    #[inline(always)]
    pub fn header(&self) -> *const Header {
        // SAFETY: `locate` checked the index.
        unsafe { self.step.slots.headers.at(slot_index(self.slot) as usize) }
    }

    /// The header's features, id, mask flag and number of entries, in two loads. The other fields
    /// are blank. No launch that calls this writes a header.
    #[inline(always)]
    pub fn outline(&self) -> Header {
        const FEATURES: usize = offset_of!(Header, settings.features);
        const STATE: usize = offset_of!(Header, state);
        const _: () = assert!((FEATURES | STATE).is_multiple_of(16) && offset_of!(State, id) == 0);
        const _: () = assert!(offset_of!(State, entries) == 4 && offset_of!(State, has_mask) == 8);
        // SAFETY: both loads are aligned, and lie within the header.
        let ([features, ..], [id, entries, has_mask, _]) = unsafe {
            (
                global::load_128::<{ FEATURES as u32 }>(self.header() as u64),
                global::load_128::<{ STATE as u32 }>(self.header() as u64),
            )
        };
        Header {
            settings: Settings {
                features,
                ..Settings::PLAIN
            },
            state: State {
                id,
                entries,
                has_mask,
                ..State::default()
            },
        }
    }

    /// The pair's element of an array that may be null.
    #[inline(always)]
    pub fn optional(&self, array: Address<u32>) -> u32 {
        if array.is_null() {
            NONE
        } else {
            // SAFETY: a step's arrays have an element for every pair.
            unsafe { *array.at(self.index as usize) }
        }
    }

    /// The row as the processors left it.
    #[inline(always)]
    pub fn processed(&self) -> Option<Source> {
        let row = self.optional(self.step.processed_rows);
        // SAFETY: the host assigned the row, and staged it in an earlier launch.
        (row != NONE).then(|| unsafe { Source::new(&self.step.processed, row, self.step.vocab) })
    }

    /// The pair's part of an array of [`Summaries`](crate::launch::Summaries).
    #[inline(always)]
    pub fn by_group<T>(&self, array: Address<T>) -> *mut T {
        // SAFETY: each has that many elements for every pair.
        unsafe { array.at(self.index as usize * self.step.groups as usize) }
    }

    /// Room for the edited key of each of the slot's entries.
    #[inline(always)]
    pub fn entry_keys(&self) -> *mut Key {
        let pitch = self.step.slots.layout.max_entries as usize;
        // SAFETY: the array has that many elements for every pair.
        unsafe {
            self.step
                .summaries
                .entry_keys
                .at(self.index as usize * pitch)
        }
    }

    /// Edits the tokens of every `stride`th entry from `first` on, and stores their keys.
    ///
    /// # Safety
    ///
    /// No other thread may be using those keys.
    #[inline(always)]
    pub unsafe fn edit_entries(&self, source: &Source, edits: &Edits, first: u32, stride: u32) {
        let mut place = first;
        while place < edits.slot.header.state.entries {
            let entry = edits.slot.entry(place);
            // SAFETY: entries hold checked tokens, and there is room for a key for each.
            unsafe {
                let logit = source.logit(entry.token);
                // The group's maximum reports an invalid logit.
                let edited = if is_valid(logit) {
                    edits.apply_with(logit, entry.token, Some(entry))
                } else {
                    BANNED
                };
                *self.entry_keys().add(place as usize) = Key::new(edited, entry.token);
            }
            place += stride;
        }
    }
}
