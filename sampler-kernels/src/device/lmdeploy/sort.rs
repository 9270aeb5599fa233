//! Putting a described row's kept tokens in rank order: tiles are sorted, and then merged.
//!
//! Keys are distinct, so a key's place in a merged run is the number of greater keys in the runs
//! that go into it. Each thread finds that by itself, and the work follows the number kept.

use super::store;
use crate::device::block::{Block, THREADS};
use crate::device::intrinsics::thread;
use crate::device::list;
use crate::device::memory::LIST;
use crate::device::pair::locate;
use crate::device::source::Source;
use crate::edit::Edits;
use crate::launch::{MAP_THREADS, StepArgs, slot_index};
use crate::lmdeploy::launch::{MERGE_WAYS, Merge, Runs, SORT_TILE, TileSort};
use crate::lmdeploy::probability;
use crate::rank::Key;

/// Addresses for the pair that this block serves. A tile or a run must be below the grid's width.
impl Runs {
    #[inline(always)]
    fn place(within_pair: u32) -> usize {
        thread::block_idx_y() as usize * thread::grid_dim_x() as usize + within_pair as usize
    }

    #[inline(always)]
    fn keys_from(&self, tile: u32) -> *mut Key {
        self.keys.offset(Self::place(tile) * SORT_TILE as usize).0 as *mut Key
    }

    #[inline(always)]
    fn length_of(&self, run: u32) -> *mut u32 {
        self.lengths.offset(Self::place(run)).0 as *mut u32
    }
}

/// # Safety
///
/// `finish` must have described the pairs of `sort.step`. The grid must be a row's tiles by the
/// pairs, in blocks like those of `finish`, and the runs must have room for it.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn sort_tiles(sort: TileSort) {
    // SAFETY: the caller's promise.
    let (tile, mut block) = (thread::block_idx_x(), unsafe { Block::new() });
    thread::sync_threads();
    // SAFETY: the caller's promise.
    unsafe { list_kept(&sort.step, tile, &block) };
    thread::sync_threads();

    // SAFETY: the barrier follows the listing. The tile is this block's alone, and has at most
    // `SORT_TILE` keys.
    unsafe {
        let len = block.listed.take();
        list::sort(&block, len);
        let mut place = block.thread;
        while place < len {
            *sort.runs.keys_from(tile).add(place as usize) = LIST.get(place);
            place += THREADS;
        }
        if block.thread == 0 {
            *sort.runs.length_of(tile) = len;
        }
    }
}

/// # Safety
///
/// As for [`sort_tiles`].
#[inline(always)]
unsafe fn list_kept(step: &StepArgs, tile: u32, block: &Block) {
    let index = thread::block_idx_y();
    // SAFETY: the pair is checked again, since the caller's memory may hold it. No slot is written.
    unsafe {
        let (Ok(pair), kept) = (locate(step, index), *step.kept.at(index as usize)) else {
            return;
        };
        let header = &*step.slots.headers.at(slot_index(pair.slot) as usize);
        if (kept.count == 0) | (header.state.id != pair.slot) {
            return;
        }
        let edits = Edits::described(step.slots.view(slot_index(pair.slot), header), &kept);
        let source = Source::new(&step.logits, pair.row, step.vocab);
        let mut id = tile * SORT_TILE + block.thread;
        while id < step.vocab.min((tile + 1) * SORT_TILE) {
            let key = Key::new(edits.apply(source.logit(id), id), id);
            if kept.contains(key) {
                LIST.set(block.listed.reserve(1), key);
            }
            id += THREADS;
        }
    }
}

/// # Safety
///
/// An earlier launch on the same grid must have written `merge.from`, and the other arrays must
/// have room for every token of every pair. A block has `MAP_THREADS` threads.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn merge_runs(merge: Merge) {
    let (tile, pair, run_tiles) = (
        thread::block_idx_x(),
        thread::block_idx_y(),
        merge.run_tiles,
    );
    let (own, runs) = (tile / run_tiles, thread::grid_dim_x().div_ceil(run_tiles));
    let first = own - own % MERGE_WAYS;
    let (siblings, is_last) = (first..runs.min(first + MERGE_WAYS), runs <= MERGE_WAYS);
    // SAFETY: the caller's promise. Nothing writes `from`, and each key finds a place of its own.
    unsafe {
        let keys_of = |run: u32| {
            let len = *merge.from.length_of(run) as usize;
            core::slice::from_raw_parts(merge.from.keys_from(run * run_tiles), len)
        };
        if tile == first * run_tiles && thread::thread_idx_x() == 0 {
            let len: u32 = siblings.clone().map(|run| keys_of(run).len() as u32).sum();
            if is_last {
                *merge.kept.at(pair as usize) = len as i32;
                *merge.statuses.at(pair as usize) = (*merge.outcomes.at(pair as usize)).status;
            } else {
                *merge.to.length_of(first / MERGE_WAYS) = len;
            }
        }

        let (keys, start) = (keys_of(own), tile % run_tiles * SORT_TILE);
        let mut place = start + thread::thread_idx_x();
        while place < (keys.len() as u32).min(start + SORT_TILE) {
            let (key, mut rank) = (keys[place as usize], place);
            for run in siblings.clone().filter(|&run| run != own) {
                rank += keys_of(run).partition_point(|&other| other > key) as u32;
            }
            if is_last {
                let logprob = (*merge.described.at(pair as usize)).logprob(key);
                store(&merge.probabilities, pair, rank, probability(logprob));
                let row = pair as usize * merge.stride as usize;
                *merge.indices.at(row + rank as usize) = key.id() as i32;
            } else {
                *merge.to.keys_from(first * run_tiles).add(rank as usize) = key;
            }
            place += MAP_THREADS;
        }
    }
}
