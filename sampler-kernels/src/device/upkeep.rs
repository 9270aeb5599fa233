//! The kernels beside a step: copying rows out for the caller, and changing a slot.

use super::intrinsics::thread;
use super::source::Source;
use crate::edit::{EditPoint, Edits};
use crate::launch::{Change, MAP_THREADS, Staging, Update, slot_index};

/// # Safety
///
/// `staging` must be as the host builds it, on a grid that covers a row by the staged rows.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn stage_rows(staging: Staging) {
    let (id, row) = (
        thread::block_idx_x() * MAP_THREADS + thread::thread_idx_x(),
        thread::block_idx_y() as usize,
    );
    if id >= staging.vocab {
        return;
    }
    // SAFETY: the host has checked the pairs, no slot is written, and each thread has its own value.
    unsafe {
        let pair = *staging.pairs.at(row);
        let index = slot_index(pair.slot);
        let slot = staging
            .slots
            .view(index, &*staging.slots.headers.at(index as usize));
        let edits = match staging.point {
            EditPoint::Edited => Edits::described(slot, &*staging.kept.at(row)),
            _ => Edits::new(slot, false),
        };
        let logit = Source::new(&staging.logits, pair.row, staging.vocab).logit(id);
        let value = staging
            .output
            .start
            .at(row * staging.output.pitch as usize)
            .cast::<f32>()
            .add(id as usize);
        *value = edits.value_at(staging.point, logit, id, || *value);
    }
}

/// # Safety
///
/// `update` must name a slot in use, with a checked value, and run on one thread.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn update(update: Update) {
    // SAFETY: the caller's promise.
    let mut slot = unsafe { update.slots.view_mut(slot_index(update.slot)) };
    match update.change {
        Change::Push if !slot.view().is_full() => slot.push(update.value),
        Change::RollBack if update.value <= slot.header.output_len() => {
            slot.roll_back(update.value)
        }
        Change::Push | Change::RollBack => slot.header.state.has_refused = 1,
        Change::Replay => {
            slot.header.state.entries = update.value;
            slot.replay();
        }
    }
}
