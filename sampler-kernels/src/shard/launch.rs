//! The argument of a shard's kernels.

use super::{Fault, Setup};
use crate::GROUP;
use crate::launch::{Address, MAP_THREADS, RawPair, StepArgs};
use crate::outcome::{Outcome, TopToken};

/// Groups that a block of `shard_stage` copies: one for each warp.
pub const STAGE_GROUPS: u32 = MAP_THREADS / 32;

/// Threads in a block of `shard_commit`.
pub const COMMIT_THREADS: u32 = 32;

/// What lasts from one launch of a step to the next, or from step to step.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Counters {
    /// Counts the steps begun.
    pub serial: u32,
    /// The least fault that any pair of this step has met.
    pub fault: Fault,
}

/// A shard's own memory. Unless stated, an array has an element for each record of a message.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Memory {
    /// The step's pairs, and skipped ones after them.
    pub pairs: Address<RawPair>,
    /// For each pair and [`Ranking`](super::Ranking), the slice as f32, with bans up to whole groups.
    pub staged: Address<f32>,
    /// For each of those, the maxima of a whole row's groups. Outside the slice they stay bans.
    pub maxima: Address<f32>,
    /// What the offers came to, as an offer's record.
    pub merged: Address<u32>,
    /// The outcomes, until it is known that the step stands.
    pub outcomes: Address<Outcome>,
    /// Their tokens' logprobs, at the step's pitch.
    pub top: Address<TopToken>,
    /// For each slot, the digest of its parameters.
    pub digests: Address<u32>,
    /// There is one.
    pub counters: Address<Counters>,
}

/// The argument of all five kernels.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ShardArgs {
    /// A draw, whose logits are the slices. After `shard_stage`, its pairs are those of `memory`.
    pub step: StepArgs,
    /// The shard's own memory.
    pub memory: Memory,
    /// Where this launch writes its message, or null.
    pub message: Address<u32>,
    /// All ranks' messages of the exchange before it.
    pub gathered: Address<u32>,
    /// The slice, and the sizes of messages.
    pub setup: Setup,
    /// How many pairs the caller gave.
    pub width: u32,
    /// What the host knows to be wrong. With a fault, no message is read.
    pub fault: Fault,
}

impl Setup {
    /// Values in one [staged](Memory::staged) slice.
    #[inline(always)]
    pub fn staged_len(&self) -> u32 {
        self.groups() * GROUP
    }
}
