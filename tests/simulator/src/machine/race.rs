//! Finds conflicting accesses that nothing orders, whatever order they happened to run in.
//!
//! Only three things order two accesses: being by one thread, a block's barrier between them, and
//! a `bar.warp.sync` between them that names both lanes.

use std::collections::HashMap;

use crate::error::{Code, Error, Result};
use crate::isa::{Coherence, LANES, Row, each_lane};
use crate::memory::PAGE_BYTES;

const MAX_WARPS: usize = 32;

/// Who makes an access, and of what kind.
pub struct Accessor {
    pub warp: usize,
    pub lane: usize,
    pub line: u32,
    pub coherence: Coherence,
    pub reads: bool,
    pub writes: bool,
}

impl Accessor {
    pub fn verb(&self) -> &'static str {
        VERBS[self.kind()]
    }

    fn kind(&self) -> usize {
        match (self.coherence, self.writes) {
            (Coherence::Atomic, true) => ATOMIC_WRITE,
            (Coherence::Atomic, false) => ATOMIC_READ,
            (_, true) => WRITE,
            (_, false) => READ,
        }
    }
}

const READ: usize = 0;
const WRITE: usize = 1;
const ATOMIC_READ: usize = 2;
const ATOMIC_WRITE: usize = 3;
const VERBS: [&str; 4] = ["read", "write", "atomic read", "atomic update"];

/// Whether two kinds of access can race: one must write, and one must not be atomic.
const CONFLICTS: [[bool; 4]; 4] = [
    [false, true, false, true],
    [true, true, true, true],
    [false, true, false, false],
    [true, true, false, false],
];

/// Logical time, which advances at every synchronisation. Time 0 is before the launch.
#[derive(Default)]
pub struct Clock {
    now: u32,
    block_started: u32,
    block_synced: u32,
    warp_synced: [u32; MAX_WARPS],
    /// For a warp and a lane, when it last met each other lane under a partial mask.
    lanes_synced: HashMap<(usize, usize), [u32; LANES]>,
    /// When each block so far started. Blocks run one after another, so a time names its block.
    blocks: Vec<(u32, [u32; 3])>,
}

/// Accesses of one kind to one place. Those ordered before a later one are forgotten.
#[derive(Clone, Copy, Default)]
struct Accesses {
    time: u32,
    line: u32,
    warps: u32,
    lanes: u32,
}

impl Clock {
    pub fn start_block(&mut self, block: [u32; 3]) {
        self.sync_block();
        self.block_started = self.now;
        self.blocks.push((self.now, block));
    }

    pub fn sync_block(&mut self) {
        self.now += 1;
        self.block_synced = self.now;
    }

    /// `groups` holds each lane's member mask.
    pub fn sync_warp(&mut self, warp: usize, groups: &Row, active: u32) {
        self.now += 1;
        if groups[0] as u32 == u32::MAX {
            self.warp_synced[warp] = self.now;
            return;
        }
        for lane in each_lane(active) {
            let met = self.lanes_synced.entry((warp, lane)).or_default();
            each_lane(groups[lane] as u32).for_each(|other| met[other] = self.now);
        }
    }

    #[inline]
    fn in_earlier_block(&self, earlier: &Accesses) -> bool {
        earlier.time != 0 && earlier.time < self.block_started
    }

    #[inline]
    fn orders(&self, earlier: &Accesses, later: &Accessor) -> bool {
        if earlier.time < self.block_synced {
            return !self.in_earlier_block(earlier);
        }
        let others = earlier.lanes & !(1 << later.lane);
        earlier.warps == 1 << later.warp
            && (others == 0
                || earlier.time < self.warp_synced[later.warp]
                || !self.lanes_synced.is_empty() && self.has_met(later, others, earlier.time))
    }

    #[cold]
    fn has_met(&self, accessor: &Accessor, others: u32, since: u32) -> bool {
        let met = self.lanes_synced.get(&(accessor.warp, accessor.lane));
        met.is_some_and(|met| each_lane(others).all(|other| since < met[other]))
    }

    #[cold]
    fn race(&self, earlier: &Accesses, kind: usize, later: &Accessor) -> Error {
        let (verb, line) = (VERBS[kind], earlier.line);
        let other_warps = earlier.warps & !(1 << later.warp);
        Code::LaunchFailed.because(if self.in_earlier_block(earlier) {
            let (_, block) = self.blocks[self.blocks.partition_point(|b| b.0 <= earlier.time) - 1];
            format!("race between blocks, with the {verb} at line {line} by block {block:?}")
        } else if other_warps != 0 {
            let warp = other_warps.trailing_zeros();
            format!("race between warps, with the {verb} at line {line} by warp {warp}")
        } else {
            let lane = (earlier.lanes & !(1 << later.lane)).trailing_zeros();
            format!("race within a warp, with the {verb} at line {line} by lane {lane}")
        })
    }
}

/// The history of one page, kept per cell. Cells are as wide as the page's narrowest access.
#[derive(Default)]
pub struct Shadow {
    /// One list of cells for each kind of access, empty until that kind occurs.
    kinds: [Vec<Accesses>; 4],
    /// The base-2 logarithm of a cell's width.
    shift: Option<u32>,
}

impl Shadow {
    pub fn clear(&mut self) {
        self.kinds.iter_mut().for_each(Vec::clear);
    }

    /// Records an access to `N` aligned bytes, unless it races.
    #[inline(always)]
    pub fn record<const N: usize>(
        &mut self,
        offset: usize,
        accessor: &Accessor,
        clock: &Clock,
    ) -> Result {
        let shift = match self.shift {
            Some(shift) if shift <= N.ilog2() => shift,
            _ => self.narrow(N.ilog2()),
        };
        for cell in offset >> shift..(offset + N) >> shift {
            self.record_cell(cell, PAGE_BYTES >> shift, accessor, clock)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn record_cell(
        &mut self,
        cell: usize,
        cells: usize,
        accessor: &Accessor,
        clock: &Clock,
    ) -> Result {
        let kind = accessor.kind();
        for (other, conflicts) in CONFLICTS[kind].into_iter().enumerate() {
            if conflicts
                && let Some(earlier) = self.kinds[other].get(cell)
                && !clock.orders(earlier, accessor)
            {
                return Err(clock.race(earlier, other, accessor));
            }
        }

        let own = &mut self.kinds[kind];
        if own.is_empty() {
            own.resize(cells, Accesses::default());
        }
        let earlier = own[cell];
        // Another block's access already conflicts with all that this one could.
        if !clock.in_earlier_block(&earlier) {
            let kept = if clock.orders(&earlier, accessor) {
                0
            } else {
                u32::MAX
            };
            own[cell] = Accesses {
                time: clock.now,
                line: accessor.line,
                warps: earlier.warps & kept | 1 << accessor.warp,
                lanes: earlier.lanes & kept | 1 << accessor.lane,
            };
        }
        Ok(())
    }

    #[cold]
    fn narrow(&mut self, shift: u32) -> u32 {
        let split = self.shift.replace(shift).map_or(0, |old| old - shift);
        for cells in &mut self.kinds {
            *cells = (0..cells.len() << split)
                .map(|i| cells[i >> split])
                .collect();
        }
        shift
    }
}
