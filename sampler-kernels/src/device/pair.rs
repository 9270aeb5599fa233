//! Finding what one pair of a launch works on. `scan` and `finish` must agree on it.

use super::each::each;
use super::intrinsics::{global, thread};
use super::source::Source;
use crate::NONE;
use crate::edit::{BANNED, Edits, is_valid};
use crate::launch::{
    Address, FINISH_THREADS, RawPair, Rows, SCAN_WARP_GROUPS, SlotTable, StepArgs, slot_index,
};
use crate::outcome::Status;
use crate::plan::Task;
use crate::rank::Key;
use crate::slot::{Filters, Header, Slot, SlotMut};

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

impl SlotTable {
    /// A slot's words. The plain slot, whose index is `count`, has none.
    #[inline(always)]
    fn block(&self, index: u32) -> *mut [u32] {
        let words = self.layout.words as usize;
        core::ptr::slice_from_raw_parts_mut(
            self.words.offset(index as usize * words).0 as *mut u32,
            if index < self.count { words } else { 0 },
        )
    }

    /// # Safety
    ///
    /// `index` must be at most `count`, and nothing may write the slot while the view is used.
    /// [`Slot::new_unchecked`] limits its use.
    #[inline(always)]
    pub(super) unsafe fn view<'a>(&'a self, index: u32, header: &'a Header) -> Slot<'a> {
        // SAFETY: the caller's promise.
        unsafe { Slot::new_unchecked(header, &self.layout, &*self.block(index)) }
    }

    /// # Safety
    ///
    /// `index` must be below `count`, and nothing else may touch the slot while the view is used.
    /// [`SlotMut::new_unchecked`] limits its use.
    #[inline(always)]
    pub(super) unsafe fn view_mut(&self, index: u32) -> SlotMut<'_> {
        // SAFETY: the caller's promise.
        unsafe { self.view_mut_with(index, &mut *self.headers.at(index as usize)) }
    }

    /// The same, with a copy of the header that the caller writes back.
    ///
    /// # Safety
    ///
    /// As for [`view_mut`](Self::view_mut).
    #[inline(always)]
    pub(super) unsafe fn view_mut_with<'a>(
        &'a self,
        index: u32,
        header: &'a mut Header,
    ) -> SlotMut<'a> {
        // SAFETY: the caller's promise.
        unsafe { SlotMut::new_unchecked(header, &self.layout, &mut *self.block(index)) }
    }
}

/// A pair whose row exists and whose slot's index is in range.
///
/// It never goes in an `Option` or a `Result`, which would keep `step` in local memory.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub step: &'a StepArgs,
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
pub unsafe fn locate(step: &StepArgs, index: u32) -> Result<RawPair, Status> {
    let (mut row, mut slot, mut has_ended) = (index, step.slots.count, false);
    let is_given = step.task != Task::Score;
    // SAFETY: each array has an element for every pair.
    unsafe {
        if is_given {
            [row, slot] = global::load_64(step.pairs.offset(index as usize).0);
        }
        if !step.earlier.is_null() {
            has_ended = (*step.earlier.at(index as usize)).is_accepted == 0;
        }
    }
    // No sampler has so many slots that a skipped pair's index is in range.
    let has_slot = !is_given | (slot_index(slot) < step.slots.count);
    if has_slot & (row < step.logits.count) & !has_ended {
        Ok(RawPair { row, slot })
    } else if (slot == NONE) | has_ended {
        Err(Status::Skipped)
    } else if row >= step.logits.count {
        Err(Status::NoSuchRow)
    } else {
        Err(Status::NoSuchSlot)
    }
}

/// Whether another pair's slot agrees with `slot` in the `bits` of its id.
///
/// # Safety
///
/// Every thread of a block of `finish` must call this.
#[inline(always)]
pub unsafe fn has_rival(step: &StepArgs, slot: u32, bits: u32) -> bool {
    let (mut other, mut is_found) = (thread::thread_idx_x(), false);
    while other < thread::grid_dim_x() {
        thread::do_not_unroll();
        // SAFETY: there is a pair for each block.
        let [_, others] = unsafe { global::load_64(step.pairs.offset(other as usize).0) };
        is_found |= (other != thread::block_idx_x()) & ((others ^ slot) & bits == 0);
        other += FINISH_THREADS;
    }
    thread::sync_threads_count(is_found) != 0
}

impl<'a> Pair<'a> {
    /// # Safety
    ///
    /// `pair` must be what [`locate`] gave.
    #[inline(always)]
    pub unsafe fn new(step: &'a StepArgs, index: u32, pair: RawPair) -> Self {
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

    /// A copy of the header in registers, without its [`Filters`]. If `NOW`, all of it is loaded at
    /// once. Otherwise each field is loaded once it is needed, if ever.
    ///
    /// # Safety
    ///
    /// No other thread may be writing it.
    #[inline(always)]
    pub unsafe fn load_header<const NOW: bool>(&self) -> Header {
        #[repr(C)]
        struct Loaded(Filters, [[u32; 4]; 9]);
        let quads = self
            .header()
            .cast::<Filters>()
            .wrapping_add(1)
            .cast::<[u32; 4]>();
        // SAFETY: the caller's promise. Nine aligned quads follow the filters, and any bits are valid.
        unsafe {
            let load = #[inline(always)]
            |index| {
                if NOW {
                    global::load_quad_now(quads.add(index))
                } else {
                    global::load_quad(quads.add(index))
                }
            };
            let [a, b, c, d, e, f, g, h] = each!(|i in 8| load(i));
            core::mem::transmute(Loaded(Filters::NONE, [a, b, c, d, e, f, g, h, load(8)]))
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
        let rows = Rows::staged(self.step.processed, self.step.vocab, NONE);
        // SAFETY: the host assigned the row, and staged it in an earlier launch.
        (row != NONE).then(|| unsafe { Source::new(&rows, row, self.step.vocab) })
    }

    /// The pair's part of an array of [`Summaries`](crate::launch::Summaries).
    #[inline(always)]
    pub fn by_group<T>(&self, array: Address<T>) -> *mut T {
        array
            .offset(self.index as usize * self.step.groups as usize)
            .0 as *mut T
    }

    /// The pair's part of [`Summaries::counts`](crate::launch::Summaries::counts).
    #[inline(always)]
    pub fn counts(&self) -> *mut u32 {
        let pitch = (self.step.groups / SCAN_WARP_GROUPS) as usize;
        // SAFETY: the array has that many elements for every pair.
        unsafe { self.step.summaries.counts.at(self.index as usize * pitch) }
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
