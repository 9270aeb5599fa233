//! The map of a block's shared memory in `finish`.

use super::intrinsics::shared::Shared;
use super::intrinsics::warp;
use crate::launch::{CACHED_GROUPS, FINISH_SHARED_BYTES, FINISH_THREADS};
use crate::plan::{Job, LIST_CAPACITY};
use crate::rank::Key;
use crate::slot::Header;

/// The most groups that one sweep queues at a time.
pub const WINDOW: u32 = 4096;
/// Words of room for one warp's result.
pub const CELL: u32 = 8;
pub const WARPS: u32 = FINISH_THREADS / warp::SIZE;

/// Each group's maximum, unless the row is very long.
pub const MAXIMA: Shared<f32> = Shared::new(0, CACHED_GROUPS);
/// A byte for each of those groups, four to a word: in a race, its luck.
pub const GROUP_BYTES: Shared<u32> = Shared::new(MAXIMA.end(), CACHED_GROUPS / 4);
/// The groups that a sweep will open, counted from the start of its window.
pub const QUEUE: Shared<u16> = Shared::new(GROUP_BYTES.end(), WINDOW);
/// The list of keys. Histograms take its place while they last.
pub const LIST: Shared<Key> = Shared::new(QUEUE.end(), LIST_CAPACITY);
/// For each thread, the largest logit of the groups and entries that it loaded.
pub const BESTS: Shared<f32> = Shared::new(LIST.end(), FINISH_THREADS);
/// A copy of the slot's header.
pub const HEADER: Shared<Header> = Shared::new(BESTS.end(), 1);
/// The block's job.
pub const JOB: Shared<Job> = Shared::new(HEADER.end(), 1);
/// Two sets of cells, through which warps exchange their results.
pub const CELLS: Shared<u32> = Shared::new(JOB.end(), 2 * WARPS * CELL);
/// The counts behind [`Counter`](super::block::Counter).
pub const COUNTERS: Shared<u32> = Shared::new(CELLS.end(), 2);
const _: () = assert!(COUNTERS.end() <= FINISH_SHARED_BYTES);
