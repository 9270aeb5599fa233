//! The second launch of a step: one block for each pair filters, draws, reports and records.

use super::block::{Block, THREADS};
use super::intrinsics::{integer, thread, warp};
use super::maxima::Fetch;
use super::memory::{HEADER, JOB};
use super::pair::{Pair, has_rival, locate};
use super::row::BlockRow;
use super::shortcut;
use crate::launch::{CACHED_GROUPS, StepArgs, slot_index};
use crate::outcome::{Kept, Outcome, Status};
use crate::plan::{self, Job, Report, Task};
use crate::slot::{Feature, Header, Settings};

/// The bits of a slot's id that hold its index.
const INDEX_BITS: u32 = slot_index(u32::MAX);

/// # Safety
///
/// `scan` must have run with the same `step`. There must be a block for each pair, with
/// `FINISH_THREADS` threads and `FINISH_SHARED_BYTES` of shared memory.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn finish(step: StepArgs) {
    // SAFETY: the caller's promise. The barrier ends the shortcut's use of shared memory.
    unsafe {
        if (step.task == Task::Draw) & (step.groups <= CACHED_GROUPS) && by_shortcut(&step) {
            return;
        }
        thread::sync_threads();
        by_plan(&step);
    }
}

/// Starts to load the maxima of the block's pair.
///
/// # Safety
///
/// As for [`finish`].
#[inline(always)]
unsafe fn fetch_maxima(step: &StepArgs, block: &Block) -> Fetch {
    let first = thread::block_idx_x() as usize * step.groups as usize;
    // SAFETY: the array has that many for every pair, and they are initialised.
    unsafe { Fetch::start(block, step.summaries.maxima.at(first), step.groups) }
}

/// Draws, reports and records, and returns true. Or returns false and has changed no slot, which it
/// does for whatever is an error too.
///
/// # Safety
///
/// As for [`finish`]. The task must be a draw, from at most `CACHED_GROUPS` groups.
#[inline(always)]
unsafe fn by_shortcut(step: &StepArgs) -> bool {
    let index = thread::block_idx_x();
    // SAFETY: the caller's promise. No other block names the slot's index, as the host or the check
    // has shown, and the last barrier ends this one's reading before one thread writes.
    unsafe {
        // The maxima are on their way while the pair and its header are looked up.
        let block = Block::new();
        let fetch = fetch_maxima(step, &block);
        let Ok(found) = locate(step, index) else {
            return false;
        };
        let pair = Pair::new(step, index, found);
        if step.checks_duplicates != 0 && has_rival(step, pair.slot, INDEX_BITS) {
            return false;
        }
        let (header, given) = (pair.load_header::<true>(), pair.optional(step.given));
        if (header.state.id != pair.slot) | pair.processed().is_some() {
            return false;
        }
        let slot = step.slots.view(slot_index(pair.slot), &header);
        let mut row = BlockRow::new(pair, slot, None, block, fetch, false);
        let job = Job {
            given,
            ..Job::new(Task::Draw)
        };
        let has_report =
            job.task.describes(&header.settings) | job.task.weighs_raw(&header.settings);
        let end_early = #[inline(always)]
        |token: u32| {
            if !has_report {
                let is_accepted = (token == given).into();
                end_if_common(
                    &pair,
                    header,
                    &Outcome {
                        is_accepted,
                        ..Outcome::of(token)
                    },
                );
            }
        };
        let Some(choice) = shortcut::choose(&mut row, slot, &job, end_early) else {
            return false;
        };
        let outcome = plan::report(&mut row, slot, &job, &choice);
        thread::sync_threads();
        end_if_common(&pair, header, &outcome);
        record(&pair, header, &outcome);
    }
    true
}

/// [`record`]s and ends the kernel, if the slot keeps nothing but its history and penalties.
///
/// The code for those slots is short. So each shortcut can end with its own copy, and need not jump
/// to distant code that has to be fetched first.
///
/// # Safety
///
/// As for [`record`].
#[inline(always)]
unsafe fn end_if_common(pair: &Pair, header: Header, outcome: &Outcome) {
    use Feature::{
        AllowedIds, DenseBias, Greedy, KeptCount, ProcessedLogprobs, RawLogprobs, TopK, TopP,
    };
    /// The features that a push does not read. A new one takes the long way until it is added here.
    const UNREAD: u32 = Greedy as u32
        | DenseBias as u32
        | AllowedIds as u32
        | TopK as u32
        | TopP as u32
        | Feature::LateTemperature as u32
        | RawLogprobs as u32
        | ProcessedLogprobs as u32
        | KeptCount as u32;
    let settings = header.settings;
    let is_common = settings.features & !UNREAD == 0;
    let end_with = #[inline(always)]
    |settings| {
        // SAFETY: the caller's promise. The settings differ in nothing that a push reads.
        unsafe { record(pair, Header { settings, ..header }, outcome) };
        thread::exit()
    };
    if is_common & (settings.penalty_window == 0) {
        end_with(Settings::PLAIN);
    }
    if is_common {
        end_with(Settings {
            features: 0,
            ngram_size: 0,
            ..settings
        });
    }
}

/// Publishes a token and pushes it to the slot, whose header this is. Two warps share the work.
///
/// # Safety
///
/// As for [`by_shortcut`], and a barrier must have ended all reading of the slot.
#[inline(always)]
unsafe fn record(pair: &Pair, mut header: Header, outcome: &Outcome) {
    // SAFETY: the caller's promise. One thread does each.
    unsafe {
        if thread::thread_idx_x() == warp::SIZE {
            publish(pair.step, outcome);
        }
        if thread::thread_idx_x() == 0 {
            let mut slot = pair
                .step
                .slots
                .view_mut_with(slot_index(pair.slot), &mut header);
            slot.push(outcome.token);
            (*pair.header().cast_mut()).state = header.state;
        }
    }
}

/// Does any task, or reports why it cannot be done.
///
/// # Safety
///
/// As for [`finish`].
#[inline(always)]
unsafe fn by_plan(step: &StepArgs) {
    // SAFETY: this does nothing, and `ptxas` drops it. Tests look for it in the simulator's profile.
    unsafe {
        core::arch::asm!(
            "{{ .reg .b32 by_plan; mov.b32 by_plan, 0; }}",
            options(nomem, nostack)
        )
    };
    // Nothing that is derived from this can be computed on the shortcut's way.
    let index = integer::opaque(thread::block_idx_x());
    // SAFETY: the caller's promise. The checks leave this block the only one that names its slot,
    // and the last barrier ends its reading before one thread writes.
    unsafe {
        let block = Block::new();
        let fetch = fetch_maxima(step, &block);
        let pair = match locate(step, index) {
            Ok(found) => Pair::new(step, index, found),
            Err(status) => return refuse(step, status),
        };
        // Any block may read the id. The plan never writes it, and no block takes a shortcut, which
        // does, while another pair names the same index.
        if (*pair.header()).state.id != pair.slot {
            return refuse(step, Status::NoSuchSlot);
        }
        if step.checks_duplicates != 0 && has_rival(step, pair.slot, u32::MAX) {
            return refuse(step, Status::DuplicateSlot);
        }
        let (header, job) = share_request(&pair, &block);
        let slot = step.slots.view(slot_index(pair.slot), header);
        let mut row = BlockRow::new(
            pair,
            slot,
            pair.processed(),
            block,
            fetch,
            step.groups > CACHED_GROUPS,
        );
        let report = plan::step(&mut row, slot, job).unwrap_or_else(Report::failed);

        thread::sync_threads();
        if thread::thread_idx_x() == 0 {
            publish_report(step, &report);
            if step.task.records() {
                plan::commit(
                    &mut step.slots.view_mut(slot_index(pair.slot)),
                    job,
                    &report.outcome,
                );
            }
        }
    }
}

/// Puts the slot's header and the job in shared memory. In registers, they would make the plan's spill.
///
/// # Safety
///
/// No other block may be writing the header, and this one must call this only once.
#[inline(always)]
unsafe fn share_request(pair: &Pair, block: &Block) -> (&'static Header, &'static Job) {
    let (step, word) = (pair.step, block.thread as usize);
    // SAFETY: each thread writes words of its own, and nothing writes the copies after the barrier.
    unsafe {
        if word < size_of::<Header>() / 4 {
            *HEADER.pointer().cast::<u32>().add(word) = *pair.header().cast::<u32>().add(word);
        }
        if block.thread == THREADS - 1 {
            *JOB.pointer() = Job {
                task: step.task,
                given: pair.optional(step.given),
                position: step.position,
                draft: if step.task == Task::Reject {
                    *step.kept.at(pair.index as usize)
                } else {
                    Kept::nothing()
                },
                score_top: step.score_top,
            };
        }
        thread::sync_threads();
        (&*HEADER.pointer(), &*JOB.pointer())
    }
}

/// # Safety
///
/// As for [`finish`].
#[inline(always)]
unsafe fn refuse(step: &StepArgs, status: Status) {
    if thread::thread_idx_x() == 0 {
        // SAFETY: the caller's promise.
        unsafe { publish_report(step, &Report::failed(status)) };
    }
}

/// # Safety
///
/// As for [`publish`].
#[inline(always)]
unsafe fn publish_report(step: &StepArgs, report: &Report) {
    // SAFETY: as in `publish`.
    unsafe {
        publish(step, &report.outcome);
        if step.task == Task::Describe {
            *step.kept.at(thread::block_idx_x() as usize) = report.kept;
        }
    }
}

/// # Safety
///
/// As for [`finish`], and only one of the block's threads may call this.
#[inline(always)]
unsafe fn publish(step: &StepArgs, outcome: &Outcome) {
    let index = thread::block_idx_x() as usize;
    // SAFETY: each array has an element for the pair, which only this thread writes.
    unsafe {
        *step.outcomes.at(index) = *outcome;
        if !step.tokens.is_null() {
            *step.tokens.at(index) = outcome.token;
            *step.statuses.at(index) = outcome.status;
        }
    }
}
