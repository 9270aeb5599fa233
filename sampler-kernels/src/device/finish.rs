//! The second launch of a step: one block for each pair filters, draws, reports and records.

use super::block::{HEADER, THREADS};
use super::intrinsics::{shared, thread};
use super::pair::{Pair, locate};
use super::row::BlockRow;
use crate::launch::{Step, slot_index};
use crate::outcome::{Kept, Status};
use crate::plan::{self, Job, Report, Task};
use crate::slot::Header;

/// # Safety
///
/// `scan` must have run with the same `step`. There must be a block for each pair, with
/// `FINISH_THREADS` threads and `FINISH_SHARED_BYTES` of shared memory.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn finish(step: Step) {
    let index = thread::block_idx_x();
    // SAFETY: the caller's promise. The checks leave this block the only one that names its slot,
    // and the barrier ends its reading before one thread writes.
    unsafe {
        let pair = match locate(&step, index) {
            Ok(found) => Pair::new(&step, index, found),
            Err(status) => return publish(&step, index, &Report::failed(status)),
        };
        if let Err(status) = claim(&pair) {
            return publish(&step, index, &Report::failed(status));
        }
        let header = share_header(&pair);
        if header.state.id != pair.slot {
            return publish(&step, index, &Report::failed(Status::NoSuchSlot));
        }
        let slot = step.slots.view(slot_index(pair.slot), header);
        let draft = if step.task == Task::Reject {
            *step.kept.at(index as usize)
        } else {
            Kept::nothing()
        };
        let job = Job {
            task: step.task,
            given: pair.optional(step.given),
            position: step.position,
            draft,
            score_top: step.score_top,
        };
        let report = plan::step(&mut BlockRow::new(pair, slot), slot, &job);

        thread::sync_threads();
        if thread::thread_idx_x() == 0 {
            let report = report.unwrap_or_else(Report::failed);
            publish(&step, index, &report);
            plan::commit(
                &mut step.slots.view_mut(slot_index(pair.slot)),
                &job,
                &report.outcome,
            );
        }
    }
}

/// Copies the slot's header to shared memory. Held in registers, it would make them spill.
#[inline(always)]
fn share_header(pair: &Pair) -> &'static Header {
    let (word, copy) = (
        thread::thread_idx_x() as usize,
        shared::pointer(HEADER as usize),
    );
    // SAFETY: each thread copies a word of its own, and nothing writes the copy after the barrier.
    unsafe {
        if word < size_of::<Header>() / 4 {
            *copy.cast::<u32>().add(word) = *pair.header().cast::<u32>().add(word);
        }
        thread::sync_threads();
        &*copy.cast()
    }
}

/// Checks, for pairs that the host has not seen, that no other block will write the slot.
#[inline(always)]
fn claim(pair: &Pair) -> Result<(), Status> {
    if pair.step.checks_duplicates == 0 {
        return Ok(());
    }
    // SAFETY: no step writes an id.
    if unsafe { (*pair.header()).state.id } != pair.slot {
        return Err(Status::NoSuchSlot);
    }
    let (mut other, mut is_shared) = (thread::thread_idx_x(), false);
    while other < thread::grid_dim_x() {
        // SAFETY: there is a pair for each block.
        is_shared |= (other != pair.index)
            & (unsafe { (*pair.step.pairs.at(other as usize)).slot } == pair.slot);
        other += THREADS;
    }
    if thread::sync_threads_count(is_shared) == 0 {
        Ok(())
    } else {
        Err(Status::DuplicateSlot)
    }
}

/// # Safety
///
/// `index` must be this block's pair.
#[inline(always)]
unsafe fn publish(step: &Step, index: u32, report: &Report) {
    if thread::thread_idx_x() != 0 {
        return;
    }
    let index = index as usize;
    // SAFETY: each array has an element for the pair, which only this thread writes.
    unsafe {
        *step.outcomes.at(index) = report.outcome;
        if step.task == Task::Describe {
            *step.kept.at(index) = report.kept;
        }
        if !step.tokens.is_null() {
            *step.tokens.at(index) = report.outcome.token;
            *step.statuses.at(index) = report.outcome.status;
        }
    }
}
