//! The kernels of a shard's step. The caller's all-gathers go where the arrows are:
//!
//! ```text
//! shard_stage, shard_offer -> shard_merge, shard_commit
//! shard_stage, shard_offer -> shard_merge -> shard_conclude, shard_commit
//! ```
//!
//! Only the last changes a slot, and only if no pair has met a fault.

mod slice;
mod stage;

use core::cell::Cell;
use core::slice::from_raw_parts;

use slice::BlockSlice;

use super::block::Block;
use super::intrinsics::{atomic, thread};
use super::pair::{has_rival, locate};
use crate::launch::{Address, StepArgs, slot_index};
use crate::outcome::{Outcome, Status, TopToken};
use crate::plan::{self, Job, Task};
use crate::shard::launch::{COMMIT_THREADS, ShardArgs};
use crate::shard::{self, Cause, Draft, Fault, Gathered, Head, Needs, Round, Team};
use crate::slot::Slot;

/// A block's pair, and its parts of the arrays.
struct Member<'a> {
    args: &'a ShardArgs,
    head: Head,
    /// The pair's slot if the head's status is good, and otherwise the plain one.
    slot: Slot<'a>,
}

impl<'a> Member<'a> {
    /// # Safety
    ///
    /// `args` must be as the host builds it, and `shard_stage` must have run. There must be a block for
    /// each record, with the threads and shared memory of `finish`, and all of it must call this.
    #[inline(always)]
    unsafe fn new(args: &'a ShardArgs) -> Self {
        let (step, pair) = (&args.step, thread::block_idx_x());
        // SAFETY: the caller's promise. `locate` checks the index, and no slot is written.
        unsafe {
            let header = |index: u32| &*step.slots.headers.at(index as usize);
            let (status, index) = match locate(step, pair) {
                Err(status) => (status, step.slots.count),
                Ok(found) if header(slot_index(found.slot)).state.id != found.slot => {
                    (Status::NoSuchSlot, step.slots.count)
                }
                Ok(found)
                    if step.checks_duplicates != 0 && has_rival(step, found.slot, u32::MAX) =>
                {
                    (Status::DuplicateSlot, step.slots.count)
                }
                Ok(found) => (Status::Ok, slot_index(found.slot)),
            };
            let (slot, serial) = (
                step.slots.view(index, header(index)),
                (*args.memory.counters.at(0)).serial,
            );
            let head = if status == Status::Ok {
                Head::new(pair, serial, slot, *args.memory.digests.at(index as usize))
            } else {
                Head::without_slot(pair, serial, status)
            };
            Self { args, head, slot }
        }
    }

    /// The pair's `len` elements of an array that has that many for each.
    #[inline(always)]
    fn part<T>(&self, array: Address<T>, len: u32) -> &'a [Cell<T>] {
        let len = len as usize;
        // SAFETY: only this block uses them, and its threads write different ones between barriers.
        unsafe { from_raw_parts(array.at(self.head.pair as usize * len).cast(), len) }
    }

    #[inline(always)]
    fn draft(&self, array: Address<u32>, round: Round) -> Draft<'a> {
        Draft(self.part(array, self.args.setup.record_words(round)))
    }

    #[inline(always)]
    fn top(&self) -> &'a [Cell<TopToken>] {
        self.part(self.args.memory.top, self.args.step.top_pitch)
    }

    #[inline(always)]
    fn outcome(&self) -> &'a Cell<Outcome> {
        &self.part(self.args.memory.outcomes, 1)[0]
    }

    /// The pair's records. The host must know of no fault.
    #[inline(always)]
    fn gathered(&self, round: Round) -> Gathered<'a> {
        let setup = &self.args.setup;
        let len = setup.ranks as usize * setup.message_words(round);
        // SAFETY: the host has checked the length, and that the message lies elsewhere.
        let messages = unsafe { from_raw_parts(self.args.gathered.at(0), len) };
        Gathered::new(setup, round, messages, self.head.pair)
    }

    #[inline(always)]
    fn check(&self, block: &mut Block, round: Round) -> Fault {
        if self.args.fault != Fault::NONE {
            return self.args.fault;
        }
        self.head.check(block, &self.gathered(round))
    }

    #[inline(always)]
    fn note(&self, block: &Block, fault: Fault) {
        if fault != Fault::NONE {
            // SAFETY: during this launch the word is only lowered.
            block.once(|| unsafe {
                atomic::min_u32(
                    (&raw mut (*self.args.memory.counters.at(0)).fault).cast(),
                    fault.0,
                );
            });
        }
    }
}

/// # Safety
///
/// As for [`Member::new`].
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn shard_offer(args: ShardArgs) {
    let step = StepArgs {
        task: Task::Draw,
        ..args.step
    };
    // SAFETY: the caller's promise.
    let (member, mut slice) = unsafe { (Member::new(&args), BlockSlice::new(&args, &step)) };
    let draft = member.draft(args.message, Round::Offers);
    draft.clear(slice.block());
    if member.head.status == Status::Ok {
        shard::offer(&mut slice, member.slot, &args.setup, draft);
    }
    member
        .head
        .seal(slice.block(), &args.setup, args.fault, draft);
}

/// Merges the offers, and answers them if there is a second exchange.
///
/// # Safety
///
/// As for [`Member::new`].
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn shard_merge(args: ShardArgs) {
    let step = StepArgs {
        task: Task::Draw,
        ..args.step
    };
    // SAFETY: the caller's promise.
    let (member, mut slice) = unsafe { (Member::new(&args), BlockSlice::new(&args, &step)) };
    let (setup, slot) = (&args.setup, member.slot);
    let merged = member.draft(args.memory.merged, Round::Offers);
    let answer = #[inline(always)]
    || member.draft(args.message, Round::Answers);
    if setup.has_answers() {
        merged.clear(slice.block());
        answer().clear(slice.block());
    }
    let mut fault = member.check(slice.block(), Round::Offers);
    let mut outcome = Outcome::failed(member.head.status);
    if (fault == Fault::NONE) & (member.head.status == Status::Ok) {
        let offers = member.gathered(Round::Offers);
        outcome = shard::merge(&mut slice, slot, &offers, merged, member.top())
            .unwrap_or_else(Outcome::failed);
        slice.block().once(|| member.outcome().set(outcome));
        let is_open = outcome.is(Status::Ok) & Needs::of(slot, setup).takes_answers();
        if is_open && !shard::answer(&mut slice, slot, &offers, merged, answer()) {
            fault = Fault::new(member.head.pair, setup.rank, Cause::Stale);
        }
    } else {
        slice.block().once(|| member.outcome().set(outcome));
    }
    member.note(slice.block(), fault);
    if setup.has_answers() {
        member.head.seal(slice.block(), setup, fault, answer());
    }
}

/// # Safety
///
/// As for [`Member::new`], and `shard_merge` must have run.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn shard_conclude(args: ShardArgs) {
    // SAFETY: the caller's promise.
    let (member, mut block) = unsafe { (Member::new(&args), Block::new()) };
    let mut outcome = member.outcome().get();
    let fault = member.check(&mut block, Round::Answers);
    member.note(&block, fault);
    if (fault == Fault::NONE) & (member.head.status == Status::Ok) & outcome.is(Status::Ok) {
        let merged = member.draft(args.memory.merged, Round::Offers);
        let answers = member.gathered(Round::Answers);
        shard::conclude(
            &block,
            member.slot,
            &answers,
            merged,
            member.top(),
            &mut outcome,
        );
        block.once(|| member.outcome().set(outcome));
    } else if member.head.status != Status::Ok {
        // A slot that has gone since the merge must get no token, whatever the answers say.
        block.sync();
        block.once(|| member.outcome().set(Outcome::failed(member.head.status)));
    }
}

/// Publishes the outcomes and records their tokens, or publishes the step's fault.
///
/// # Safety
///
/// `args` must be as the host builds it, directly after the step's other launches. There must be a
/// block of `COMMIT_THREADS` for each pair, and one if there is no pair.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn shard_commit(args: ShardArgs) {
    let (step, memory, index) = (&args.step, &args.memory, thread::block_idx_x() as usize);
    // SAFETY: the caller's promise. Each array has an element for the pair, and each of those has one
    // writer. A pair with either status below has a slot in use, which no other pair names.
    unsafe {
        let (fault, mut outcome) = ((*memory.counters.at(0)).fault, *memory.outcomes.at(index));
        if fault != Fault::NONE {
            outcome = Outcome {
                kept: fault.0,
                ..Outcome::failed(Status::FailedExchange)
            };
        }
        let mut place = thread::thread_idx_x();
        while place < u32::from(outcome.top_len + outcome.named_len) {
            let at = index * step.top_pitch as usize + place as usize;
            *step.top.at(at) = *memory.top.at(at);
            place += COMMIT_THREADS;
        }
        if thread::thread_idx_x() != 0 {
            return;
        }
        *step.outcomes.at(index) = outcome;
        if index < args.width as usize {
            *step.tokens.at(index) = outcome.token;
            *step.statuses.at(index) = outcome.status;
        }
        if outcome.is(Status::Ok) | outcome.is(Status::RefusedUpdate) {
            let mut slot = step
                .slots
                .view_mut(slot_index((*step.pairs.at(index)).slot));
            plan::commit(&mut slot, &Job::new(Task::Draw), &outcome);
        }
    }
}
