//! The first launch of a shard's step, which copies the slices and edits them.
//!
//! The copies start on a group's first id, whatever the slice's boundaries and type. So the later
//! launches need only the plainest form of each pass.

use crate::device::intrinsics::{thread, warp};
use crate::device::pair::{Pair, locate};
use crate::edit::{BANNED, Edits, is_valid};
use crate::launch::{RawPair, slot_index};
use crate::shard::launch::{Counters, STAGE_GROUPS, ShardArgs};
use crate::shard::{Fault, Ranking};
use crate::slot::Feature;
use crate::{GROUP, NONE};

impl ShardArgs {
    /// Where a pair's staged slice lies.
    #[inline(always)]
    pub(super) fn staged(&self, pair: u32, ranking: Ranking) -> *mut f32 {
        let index = (2 * pair + ranking as u32) as usize;
        self.memory
            .staged
            .offset(index * self.setup.staged_len() as usize)
            .0 as *mut f32
    }

    /// Where its maxima lie.
    #[inline(always)]
    pub(super) fn maxima(&self, pair: u32, ranking: Ranking) -> *mut f32 {
        let index = (2 * pair + ranking as u32) as usize;
        self.memory
            .maxima
            .offset(index * self.step.groups as usize)
            .0 as *mut f32
    }
}

/// # Safety
///
/// `args` must be as the host builds it, on a grid that covers the slice's groups, with at least one
/// block, by the records of a message.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn shard_stage(args: ShardArgs) {
    let (step, setup, index) = (&args.step, &args.setup, thread::block_idx_y());
    let group = thread::block_idx_x() * STAGE_GROUPS + thread::thread_idx_x() / warp::SIZE;
    let lane = thread::thread_idx_x() % warp::SIZE;
    // SAFETY: the caller's promise. No slot is written, and each value has one writer.
    unsafe {
        if (group == 0) & (lane == 0) {
            *args.memory.pairs.at(index as usize) = if index < args.width {
                *step.pairs.at(index as usize)
            } else {
                RawPair { row: 0, slot: NONE }
            };
            if index == 0 {
                let counters = args.memory.counters.at(0);
                *counters = Counters {
                    serial: (*counters).serial.wrapping_add(1),
                    fault: Fault::NONE,
                };
            }
        }
        if (index >= args.width) | (group >= setup.groups()) {
            return;
        }
        let Ok(found) = locate(step, index) else {
            return;
        };
        let pair = Pair::new(step, index, found);
        let header = &*pair.header();
        if header.state.id != pair.slot {
            return;
        }
        let edits = Edits::new(step.slots.view(slot_index(pair.slot), header), false);
        let keeps_raw = header.settings.has(Feature::RawLogprobs);
        let (mut max, mut raw_max) = (BANNED, BANNED);
        for half in 0..GROUP / warp::SIZE {
            thread::do_not_unroll();
            let place = group * GROUP + half * warp::SIZE + lane;
            let id = setup.first_group() * GROUP + place;
            let (mut raw, mut edited) = (BANNED, BANNED);
            if setup.holds(id) {
                raw = pair.model.logit(id - setup.start);
                (raw, edited) = if is_valid(raw) {
                    (raw, edits.apply(raw, id))
                } else {
                    (f32::INFINITY, f32::INFINITY)
                };
            }
            *args.staged(index, Ranking::Edited).add(place as usize) = edited;
            if keeps_raw {
                *args.staged(index, Ranking::Raw).add(place as usize) = raw;
            }
            (max, raw_max) = (max.max(edited), raw_max.max(raw));
        }
        (max, raw_max) = (warp::max(max), warp::max(raw_max));
        if lane == 0 {
            let group = (setup.first_group() + group) as usize;
            *args.maxima(index, Ranking::Edited).add(group) = max;
            *args.maxima(index, Ranking::Raw).add(group) = raw_max;
        }
    }
}
