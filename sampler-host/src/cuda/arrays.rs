//! The device memory of a sampler, and the kernels that work on it.

use sampler_kernels::launch::{
    self, CACHED_GROUPS, FINISH_SHARED_BYTES, FINISH_THREADS, MAP_THREADS, RawPair, SCAN_THREADS,
    SlotTable, Summaries, padded_groups,
};
use sampler_kernels::outcome::{Kept, Outcome, TopToken};
use sampler_kernels::rank::Key;
use sampler_kernels::slot::{Header, Layout, Room};

use super::kernel::Kernel;
use super::memory::{Allocation, Array};
use super::shard::ShardArrays;
use super::{Device, DeviceBuffer};
use crate::shard::no_shard;
use crate::{Capacity, Result};

/// The most pinned memory that is set aside beforehand for uploads.
const MOST_UPLOAD_BYTES: usize = 64 << 20;

/// All of it is allocated at once, and shared with the graphs that use it.
#[derive(Debug)]
pub(super) struct Arrays {
    pub capacity: Capacity,
    pub layout: Layout,
    pub bytes: usize,
    pub scan: Kernel<launch::StepArgs>,
    pub finish: Kernel<launch::StepArgs>,
    pub stage_rows: Kernel<launch::Staging>,
    pub update: Kernel<launch::Update>,

    headers: Array<Header>,
    words: Array<u32>,
    maxima: Array<f32>,
    raw_maxima: Array<f32>,
    shares: Array<u32>,
    raw_shares: Array<u32>,
    other_sums: Array<u32>,
    long_maxima: Array<f32>,
    long_luck: Array<u8>,
    entry_keys: Array<Key>,

    /// The pairs of `set_pairs`, which graphs read.
    pub pairs: Array<RawPair>,
    /// The pairs of any other call, position by position.
    pub call_pairs: Array<RawPair>,
    pub draft_pairs: Array<RawPair>,
    pub given: Array<u32>,
    pub processed_rows: Array<u32>,
    /// A row for each that is processed, and at least the one that `edited_logits` needs.
    pub staged: Array<f32>,
    pub kept: Array<Kept>,
    pub outcomes: Array<Outcome>,
    pub top: Array<TopToken>,
    pub tokens: DeviceBuffer<u32>,
    pub statuses: DeviceBuffer<u32>,
    pub shard: Option<ShardArrays>,
}

/// Allocates, and adds up the bytes.
pub(super) struct Budget<'a>(pub &'a Device, pub usize);

impl Budget<'_> {
    /// An array that is always written before it is read.
    pub fn scratch<T>(&mut self, len: usize) -> Result<Array<T>> {
        Ok(self.count(Allocation::new::<T>(self.0, len)?))
    }

    pub fn filled<T>(&mut self, len: usize, byte: u8) -> Result<Array<T>> {
        Ok(self.count(Allocation::filled::<T>(self.0, len, byte)?))
    }

    fn count<T>(&mut self, allocation: Allocation) -> Array<T> {
        self.1 += allocation.bytes;
        Array::new(allocation)
    }
}

impl Arrays {
    pub fn new(device: &Device, capacity: Capacity) -> Result<Self> {
        let layout = Layout::new(Room {
            vocab: capacity.vocab as u32,
            history: capacity.history as u32,
            rule_ids: capacity.rule_ids as u32,
            tracks_tokens: true,
            tracks_ngrams: true,
            has_decay: true,
            has_dense_bias: capacity.embedding_bias,
            has_allowed_ids: true,
            has_dry: true,
        });
        let (pairs, outcomes, groups) = (
            capacity.max_batch(),
            capacity.outcomes(),
            padded_groups(capacity.vocab as u32),
        );
        let by_group = pairs * groups as usize;
        let if_long = if groups > CACHED_GROUPS { by_group } else { 0 };
        let mut budget = Budget(device, 2 * pairs * size_of::<u32>());
        let arrays = Self {
            scan: Kernel::new(device, c"scan", SCAN_THREADS, 0)?,
            finish: Kernel::new(device, c"finish", FINISH_THREADS, FINISH_SHARED_BYTES)?,
            stage_rows: Kernel::new(device, c"stage_rows", MAP_THREADS, 0)?,
            update: Kernel::new(device, c"update", 1, 0)?,
            // All ones is the id of a free slot, a skipped pair, and an outcome that nothing wrote.
            headers: budget.filled(capacity.slots + 1, 0xff)?,
            pairs: budget.filled(pairs, 0xff)?,
            words: budget.filled(capacity.slots * layout.words as usize, 0)?,
            outcomes: budget.filled(outcomes, 0xff)?,
            top: budget.filled(outcomes * capacity.logprobs.max(1), 0)?,
            kept: budget.filled(pairs, 0)?,
            // `finish` starts to load these before it knows whether `scan` skipped the pair.
            maxima: budget.filled(by_group, 0)?,
            raw_maxima: budget.scratch(by_group)?,
            shares: budget.scratch(by_group)?,
            raw_shares: budget.scratch(by_group)?,
            other_sums: budget.scratch(by_group)?,
            long_maxima: budget.scratch(if_long)?,
            long_luck: budget.scratch(if_long)?,
            entry_keys: budget.scratch(pairs * layout.max_entries as usize)?,
            call_pairs: budget.scratch(outcomes)?,
            draft_pairs: budget.scratch(outcomes)?,
            given: budget.scratch(outcomes)?,
            processed_rows: budget.scratch(pairs)?,
            staged: budget.scratch(capacity.processed_rows.max(1) * staged_stride(&capacity))?,
            tokens: DeviceBuffer::zeroed(device, pairs)?,
            statuses: DeviceBuffer::zeroed(device, pairs)?,
            shard: (capacity.shard)
                .map(|shard| ShardArrays::new(&mut budget, &capacity, &shard.setup(&capacity)))
                .transpose()?,
            bytes: budget.1,
            capacity,
            layout,
        };
        device.synchronize()?;
        Ok(arrays)
    }

    /// Pinned memory for two steps' masks and a few new slots.
    pub fn upload_bytes(&self) -> usize {
        let masks = self.capacity.max_batch() * self.capacity.vocab / 8;
        let image = self.layout.words as usize * size_of::<u32>();
        (2 * masks + self.capacity.slots.min(8) * image).min(MOST_UPLOAD_BYTES)
    }

    pub fn shard(&self) -> Result<&ShardArrays> {
        self.shard.as_ref().ok_or_else(no_shard)
    }

    pub fn slots(&self) -> SlotTable {
        SlotTable {
            headers: self.headers.start(),
            words: self.words.start(),
            layout: self.layout,
            count: self.capacity.slots as u32,
        }
    }

    pub fn summaries(&self) -> Summaries {
        Summaries {
            maxima: self.maxima.start(),
            raw_maxima: self.raw_maxima.start(),
            shares: self.shares.start(),
            raw_shares: self.raw_shares.start(),
            other_sums: self.other_sums.start(),
            long_maxima: self.long_maxima.start(),
            long_luck: self.long_luck.start(),
            entry_keys: self.entry_keys.start(),
        }
    }
}

/// Values from one staged row to the next.
pub(super) fn staged_stride(capacity: &Capacity) -> usize {
    launch::staged_stride(capacity.vocab as u32) as usize
}
