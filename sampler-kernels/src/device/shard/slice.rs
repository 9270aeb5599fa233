//! A staged slice's passes, for a block.

use crate::device::block::{Block, strided};
use crate::device::intrinsics::thread;
use crate::device::maxima::{self, Fetch};
use crate::device::memory::LIST;
use crate::device::pair::Pair;
use crate::device::row::BlockRow;
use crate::device::source::Source;
use crate::launch::{Address, CACHED_GROUPS, Dtype, Rows, StepArgs};
use crate::mass::Mass;
use crate::shard::launch::ShardArgs;
use crate::shard::{Gathered, List, Ranking, Slice, Team};
use crate::slot::{Header, Settings, State};
use crate::{GROUP, MAX_VOCAB};

impl Team for Block {
    #[inline(always)]
    fn share(&self, len: u32, mut work: impl FnMut(u32)) {
        strided!(self, index < len, {
            work(index);
        });
    }

    #[inline(always)]
    fn sync(&self) {
        thread::sync_threads();
    }

    #[inline(always)]
    fn sum(&mut self, value: u32) -> u32 {
        Block::sum(self, value)
    }

    #[inline(always)]
    fn sum_mass(&mut self, mass: Mass) -> Mass {
        Block::sum_mass(self, mass)
    }

    #[inline(always)]
    fn once(&self, mut work: impl FnMut()) {
        if self.thread == 0 {
            work();
        }
    }
}

/// A staged slice has all its edits, so its row has this slot, for which the passes compile to little.
const PLAIN: &Header = &Header {
    settings: Settings::PLAIN,
    // SAFETY: a state is plain integers.
    state: unsafe { core::mem::zeroed::<State>() },
};

pub struct BlockSlice<'a> {
    args: &'a ShardArgs,
    row: BlockRow<'a>,
}

/// A row in which the staged slice has its place. Only the slice's groups may be opened.
#[inline(always)]
fn source(args: &ShardArgs, ranking: Ranking) -> Source {
    let before = (args.setup.first_group() * GROUP) as usize;
    let start = args
        .staged(thread::block_idx_x(), ranking)
        .wrapping_sub(before);
    let rows = Rows::staged(Address::new(start as u64), 0, 1);
    // SAFETY: a pass opens only groups whose maximum is no ban, and `shard_stage` has written those.
    unsafe { Source::new(&rows, 0, MAX_VOCAB) }.assume(Dtype::F32)
}

impl<'a> BlockSlice<'a> {
    /// A slice that shows nothing yet. `step` is that of `args`, as a draw that the compiler can see.
    ///
    /// # Safety
    ///
    /// As for [`Member::new`](super::Member::new), and the block must call this only once.
    #[inline(always)]
    pub unsafe fn new(args: &'a ShardArgs, step: &'a StepArgs) -> Self {
        let pair = Pair {
            step,
            index: thread::block_idx_x(),
            slot: step.slots.count,
            model: source(args, Ranking::Edited),
        };
        // SAFETY: the caller's promise. The plain slot uses no table, and no maximum is fetched.
        let mut row = unsafe {
            let (block, slot) = (Block::new(), step.slots.view(pair.slot, PLAIN));
            let fetch = Fetch::start(&block, core::ptr::null(), 0);
            BlockRow::new(pair, slot, None, block, fetch, false)
        };
        let is_long = step.groups > CACHED_GROUPS;
        row.view.long_maxima = is_long.then_some(pair.by_group(step.summaries.long_maxima));
        Self { args, row }
    }

    #[inline(always)]
    pub fn block(&mut self) -> &mut Block {
        &mut self.row.block
    }
}

impl<'a> Slice for BlockSlice<'a> {
    type Row = BlockRow<'a>;
    type Team = Block;

    #[inline(always)]
    fn row(&self) -> &Self::Row {
        &self.row
    }

    #[inline(always)]
    fn row_mut(&mut self) -> &mut Self::Row {
        &mut self.row
    }

    #[inline(always)]
    fn team(&self) -> &Block {
        &self.row.block
    }

    #[inline(always)]
    fn team_mut(&mut self) -> &mut Block {
        &mut self.row.block
    }

    #[inline(always)]
    fn show(&mut self, ranking: Ranking) -> f32 {
        let BlockRow {
            block, view, pair, ..
        } = &mut self.row;
        view.source = source(self.args, ranking);
        thread::sync_threads();
        // SAFETY: an earlier launch wrote those maxima, and the barrier ends all use of the last ones.
        unsafe {
            let fetch = Fetch::start(block, self.args.maxima(pair.index, ranking), view.groups);
            view.max = maxima::load(block, fetch, view);
        }
        view.max
    }

    #[inline(always)]
    fn raw_logit(&self, id: u32) -> f32 {
        // SAFETY: the token is the slice's, whose raw logits such a step stages.
        unsafe { source(self.args, Ranking::Raw).logit(id) }
    }

    #[inline(always)]
    fn group_max(&self, group: u32) -> f32 {
        self.row.view.group_max(group)
    }

    #[inline(always)]
    fn set_max(&mut self, max: f32) {
        self.row.view.max = max;
    }

    #[inline(always)]
    fn set_group_maxima(&mut self, len: u32, change: impl Fn(&Self::Row, u32) -> (u32, f32)) {
        thread::sync_threads();
        if self.row.block.thread == 0 {
            for index in 0..len {
                thread::do_not_unroll();
                let (group, max) = change(&self.row, index);
                // SAFETY: the group is one of the row's, and barriers part this from all reading.
                unsafe { *self.row.view.group_max_pointer(group) = max };
            }
        }
        thread::sync_threads();
    }

    /// The ranks' lists are in order, so a search in each finds a key's place without a sort.
    #[inline(always)]
    fn list_best(&mut self, offers: &Gathered, list: List, wanted: u32, start: u32) {
        let ranks = offers.ranks();
        let longest = (0..ranks)
            .map(|rank| offers.keys(rank, list).count())
            .fold(0, u32::max);
        thread::sync_threads();
        strided!(self.row.block, index < ranks * longest.min(wanted), {
            let (own, depth) = (offers.keys(index % ranks, list), index / ranks);
            if depth < own.count() {
                let (key, mut place, mut rank) = (own.at(own.count() - 1 - depth), 0, 0);
                while (rank < ranks) & (place < wanted) {
                    let keys = offers.keys(rank, list);
                    (place, rank) = (place + keys.count() - keys.behind(key.ahead()), rank + 1);
                }
                if place < wanted {
                    // SAFETY: checked offers have distinct keys, so the place is this thread's alone.
                    unsafe { LIST.set(start + place, key) };
                }
            }
        });
        thread::sync_threads();
    }

    #[inline(always)]
    fn copy_listed(&mut self, start: u32, len: u32) {
        thread::sync_threads();
        strided!(self.row.block, place < len, {
            // SAFETY: the two ranges lie apart within the list, and barriers part this from all reading.
            unsafe { LIST.set(place, LIST.get(start + place)) };
        });
        thread::sync_threads();
    }
}
