//! The arguments of the kernels, and the shapes in which they are launched.

use crate::GROUP;
use crate::edit::EditPoint;
use crate::outcome::{Kept, Outcome, TopToken};
use crate::plan::Task;
use crate::rank::Key;
use crate::slot::{Header, Layout};
use core::marker::PhantomData;

/// Threads in a block of `scan`.
pub const SCAN_THREADS: u32 = 64;
/// Tokens that a block of `scan` summarises.
pub const SCAN_TILE: u32 = 64 * GROUP;
/// Groups that one warp of `scan` summarises.
pub const SCAN_WARP_GROUPS: u32 = 32;
/// Threads in the one block of `finish` that serves a pair.
pub const FINISH_THREADS: u32 = 256;
/// The dynamic shared memory of that block.
pub const FINISH_SHARED_BYTES: u32 = 46 * 1024;
/// The most groups whose maxima fit there.
pub const CACHED_GROUPS: u32 = 4096;
/// Threads in a block of a kernel that gives each thread one element.
pub const MAP_THREADS: u32 = 256;

/// A slot's id has its index in this many low bits, and above them counts the index's reuses.
pub const SLOT_INDEX_BITS: u32 = 16;

/// The index of the slot with this id.
#[inline(always)]
pub const fn slot_index(id: u32) -> u32 {
    id % (1 << SLOT_INDEX_BITS)
}

/// The device address of an array of `T`.
#[derive(Debug)]
#[repr(transparent)]
pub struct Address<T>(pub u64, PhantomData<fn() -> T>);

impl<T> Clone for Address<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Address<T> {}

impl<T> Address<T> {
    /// No array.
    pub const NULL: Self = Self::new(0);

    /// Gives an address its type.
    #[inline(always)]
    pub const fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// Whether there is no array.
    #[inline(always)]
    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    /// The same address, as an array of another type.
    #[inline(always)]
    pub const fn cast<U>(self) -> Address<U> {
        Address::new(self.0)
    }

    /// The address `count` elements on.
    #[inline(always)]
    pub const fn offset(self, count: usize) -> Self {
        Self::new(self.0 + (count * size_of::<T>()) as u64)
    }
}

/// The type of a logit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Dtype {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// bfloat16.
    Bf16,
}

impl Dtype {
    /// Bytes in one logit.
    #[inline(always)]
    pub const fn size(self) -> usize {
        if matches!(self, Self::F32) { 4 } else { 2 }
    }
}

/// Rows of logits in device memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Rows {
    /// The first logit.
    pub start: Address<u8>,
    /// Bytes from one row to the next.
    pub pitch: u64,
    /// How many rows there are.
    pub count: u32,
    /// Their type.
    pub dtype: Dtype,
}

impl Rows {
    /// No rows.
    pub const EMPTY: Self = Self {
        start: Address::NULL,
        pitch: 0,
        count: 0,
        dtype: Dtype::F32,
    };

    /// The f32 rows that a sampler writes for the caller. Each starts on a multiple of 16 bytes.
    #[inline(always)]
    pub const fn staged(start: Address<f32>, vocab: u32, count: u32) -> Self {
        Self {
            start: start.cast(),
            pitch: staged_stride(vocab) as u64 * size_of::<f32>() as u64,
            count,
            dtype: Dtype::F32,
        }
    }
}

/// Values from one [staged](Rows::staged) row to the next.
#[inline(always)]
pub const fn staged_stride(vocab: u32) -> u32 {
    (vocab + 3) & !3
}

/// A row of logits and the id of the slot that it serves. A slot of `NONE` skips the pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::NoUninit))]
#[repr(C, align(8))]
pub struct RawPair {
    /// The row.
    pub row: u32,
    /// The slot's id.
    pub slot: u32,
}

/// Every slot of a sampler.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct SlotTable {
    /// A header for each slot, and a plain one after them for [`Task::Score`].
    pub headers: Address<Header>,
    /// A block for each slot.
    pub words: Address<u32>,
    /// The layout of each block.
    pub layout: Layout,
    /// How many slots there are.
    pub count: u32,
}

/// What `scan` tells `finish`: for each pair, [`padded_groups`] elements of each array.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Summaries {
    /// Group maxima without the entries, +inf where a logit is invalid.
    pub maxima: Address<f32>,
    /// The edited key of each entry, with [`Layout::max_entries`] elements for each pair.
    pub entry_keys: Address<Key>,
    /// Sums of shares of the edited row.
    pub shares: Address<u32>,
    /// What else is added up with the shares. Where a filter needs the entropy, that is each share
    /// times its depth. Otherwise, where the kept tokens are to be counted, it is how many without an
    /// entry can be drawn, with one element for every [`SCAN_WARP_GROUPS`] groups.
    pub other_sums: Address<u32>,
    /// Sums of shares of the model's own row.
    pub raw_shares: Address<u32>,
    /// Group maxima of the model's own row, where those differ.
    pub raw_maxima: Address<f32>,
    /// Where `finish` keeps the maxima of a row with more than [`CACHED_GROUPS`].
    pub long_maxima: Address<f32>,
    /// Where it keeps their luck.
    pub long_luck: Address<u8>,
}

/// The groups in the tiles that cover a row.
#[inline(always)]
pub const fn padded_groups(vocab: u32) -> u32 {
    vocab.div_ceil(SCAN_TILE) * (SCAN_TILE / GROUP)
}

/// The blocks of `scan` for each pair: one for each tile, then a few that edit the entries.
#[inline(always)]
pub fn scan_blocks(vocab: u32, max_entries: u32) -> u32 {
    vocab.div_ceil(SCAN_TILE) + max_entries.div_ceil(SCAN_THREADS).min(8)
}

/// The argument of `scan` and `finish`. Unless stated, an array has an element for each pair.
///
/// The fields that every step reads come first, so that few fetches of constants bring them all.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct StepArgs {
    /// The model's rows.
    pub logits: Rows,
    /// The pairs.
    pub pairs: Address<RawPair>,
    /// Each pair's row among those, or `NONE`. Null if no pair has one.
    pub processed_rows: Address<u32>,
    /// The token to verify or to score, or `NONE`. Null if no pair has one.
    pub given: Address<u32>,
    /// The outcomes of the position before, which say whether a pair goes on. Null at the first.
    pub earlier: Address<Outcome>,
    /// The task.
    pub task: Task,
    /// Tokens in a row.
    pub vocab: u32,
    /// Its [`padded_groups`].
    pub groups: u32,
    /// 1 if the host has not seen the pairs, so that `finish` must look for a slot named twice.
    pub checks_duplicates: u32,
    /// The outcomes.
    pub outcomes: Address<Outcome>,
    /// The tokens, or null.
    pub tokens: Address<u32>,
    /// Their statuses, unless `tokens` is null.
    pub statuses: Address<u32>,
    /// The [staged](Rows::staged) rows that have been through the processors.
    pub processed: Address<f32>,
    /// The slots.
    pub slots: SlotTable,
    /// Scratch memory.
    pub summaries: Summaries,
    /// The most likely tokens, `top_pitch` to a pair.
    pub top: Address<TopToken>,
    /// See `top`.
    pub top_pitch: u32,
    /// The position within a verification.
    pub position: u32,
    /// How many of the most likely tokens [`Task::Score`] reports.
    pub score_top: u32,
    /// Written by [`Task::Describe`], and read by [`Task::Reject`] as the draft's.
    pub kept: Address<Kept>,
    /// The draft's rows, for [`Task::Reject`].
    pub draft_logits: Rows,
    /// The pairs that name those rows.
    pub draft_pairs: Address<RawPair>,
}

/// The argument of `stage_rows`, which writes f32 rows. It has a row of blocks for each.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Staging {
    /// The model's rows.
    pub logits: Rows,
    /// The pair behind each f32 row. The host has checked them.
    pub pairs: Address<RawPair>,
    /// The slots.
    pub slots: SlotTable,
    /// The f32 rows.
    pub output: Rows,
    /// For [`EditPoint::Edited`], each pair's description, which says whether `min_tokens` held.
    pub kept: Address<Kept>,
    /// Tokens in a row.
    pub vocab: u32,
    /// What to write.
    pub point: EditPoint,
}

/// A change to a slot that depends on what only the device knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Change {
    /// Record the token `value`.
    Push,
    /// Take back `value` tokens.
    RollBack,
    /// Enter the history into new tables that hold `value` entries.
    Replay,
}

/// The argument of `update`, which runs on one thread.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Update {
    /// The slots.
    pub slots: SlotTable,
    /// The id of the one to change.
    pub slot: u32,
    /// The change.
    pub change: Change,
    /// See [`Change`].
    pub value: u32,
}
