//! A shard's device memory, and its launches.

use sampler_kernels::edit::BANNED;
use sampler_kernels::launch::{
    Address, FINISH_SHARED_BYTES, FINISH_THREADS, MAP_THREADS, RawPair, StepArgs, padded_groups,
};
use sampler_kernels::outcome::{Outcome, TopToken};
use sampler_kernels::shard::launch::{COMMIT_THREADS, Counters, Memory, STAGE_GROUPS, ShardArgs};
use sampler_kernels::shard::{Round, Setup};

use crate::cuda::arrays::Budget;
use crate::cuda::kernel::Kernel;
use crate::cuda::memory::Array;
use crate::cuda::{DeviceBuffer, Stream};
use crate::error::filled;
use crate::{Capacity, Result};

/// [`Memory`] describes the arrays.
#[derive(Debug)]
pub(in crate::cuda) struct ShardArrays {
    stage: Kernel<ShardArgs>,
    offer: Kernel<ShardArgs>,
    merge: Kernel<ShardArgs>,
    conclude: Kernel<ShardArgs>,
    commit: Kernel<ShardArgs>,

    pairs: Array<RawPair>,
    staged: Array<f32>,
    maxima: DeviceBuffer<f32>,
    merged: Array<u32>,
    outcomes: Array<Outcome>,
    top: Array<TopToken>,
    pub digests: Array<u32>,
    pub counters: Array<Counters>,
    /// For the calls whose messages lie on the host.
    pub message: Array<u32>,
    pub gathered: Array<u32>,
}

impl ShardArrays {
    pub fn new(budget: &mut Budget, capacity: &Capacity, setup: &Setup) -> Result<Self> {
        let (device, pairs) = (budget.0, capacity.max_batch());
        let block = |name| Kernel::new(device, name, FINISH_THREADS, FINISH_SHARED_BYTES);
        let bans = filled(2 * pairs * padded_groups(setup.vocab) as usize, BANNED)?;
        budget.1 += size_of_val(&bans[..]);
        Ok(Self {
            stage: Kernel::new(device, c"shard_stage", MAP_THREADS, 0)?,
            offer: block(c"shard_offer")?,
            merge: block(c"shard_merge")?,
            conclude: block(c"shard_conclude")?,
            commit: Kernel::new(device, c"shard_commit", COMMIT_THREADS, 0)?,
            pairs: budget.scratch(pairs)?,
            staged: budget.filled(2 * pairs * setup.staged_len() as usize, 0)?,
            maxima: DeviceBuffer::from_slice(device, &bans)?,
            merged: budget.filled(setup.message_words(Round::Offers), 0)?,
            outcomes: budget.filled(pairs, 0xff)?,
            top: budget.filled(pairs * capacity.logprobs.max(1), 0)?,
            digests: budget.filled(capacity.slots, 0)?,
            counters: budget.filled(1, 0)?,
            message: budget.scratch(setup.most_message_words())?,
            gathered: budget.scratch(setup.ranks as usize * setup.most_message_words())?,
        })
    }

    pub fn memory(&self) -> Memory {
        Memory {
            pairs: self.pairs.start(),
            staged: self.staged.start(),
            maxima: Address::new(self.maxima.span().address()),
            merged: self.merged.start(),
            outcomes: self.outcomes.start(),
            top: self.top.start(),
            digests: self.digests.start(),
            counters: self.counters.start(),
        }
    }

    /// The argument of the launches after the first.
    fn with_own_pairs(&self, args: ShardArgs) -> ShardArgs {
        let step = StepArgs {
            pairs: self.pairs.start(),
            ..args.step
        };
        ShardArgs { step, ..args }
    }

    /// # Safety
    ///
    /// As for [`Arrays::run`](crate::cuda::arrays::Arrays::run), with `args.width` pairs and rows as
    /// wide as the slice. The message must have room for an offer.
    pub unsafe fn offer(&self, stream: &Stream, args: ShardArgs) -> Result<()> {
        let (batch, blocks) = (args.setup.batch, args.setup.groups().div_ceil(STAGE_GROUPS));
        // SAFETY: the caller's promise.
        unsafe {
            self.stage.launch(stream, [blocks.max(1), batch], args)?;
            self.offer
                .launch(stream, [batch, 1], self.with_own_pairs(args))
        }
    }

    /// Reads the messages of a round. The offers are also answered, if a second round follows.
    ///
    /// # Safety
    ///
    /// The earlier launches of the step must have been made. Unless `args` has a fault, all messages
    /// must have been gathered. Any answer must have room, apart from them.
    pub unsafe fn receive(&self, stream: &Stream, round: Round, args: ShardArgs) -> Result<()> {
        let kernel = match round {
            Round::Offers => &self.merge,
            Round::Answers => &self.conclude,
        };
        // SAFETY: the caller's promise.
        unsafe { kernel.launch(stream, [args.setup.batch, 1], self.with_own_pairs(args)) }
    }

    /// # Safety
    ///
    /// The step's last messages must just have been received, and its outputs must be writable.
    pub unsafe fn commit(&self, stream: &Stream, args: ShardArgs) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.commit
                .launch(stream, [args.width.max(1), 1], self.with_own_pairs(args))
        }
    }
}
