//! What a batch sampler's lock guards.

use std::collections::HashMap;

use sampler_host::{Pair, SamplingParams, Sequence, SlotId};

use crate::array::Origin;
use crate::backend::Backend;
use crate::error::Result;

pub struct State {
    pub backend: Backend,
    /// Asking a GPU for a slot's parameters would wait for it.
    pub seeds: HashMap<SlotId, u64>,
    /// The seeds of a shard's step that is under way, and where its results go.
    pub offered: Option<(Vec<u64>, Origin)>,
}

impl State {
    /// Makes room for the logprobs, biases and bans of `params`.
    pub fn fit(&mut self, params: &SamplingParams) -> Result<()> {
        let sampler = &mut self.backend.sampler;
        params.check_vocab(sampler.capacity().vocab)?;
        let needed = sampler.capacity().fitting(params);
        Ok(sampler.grow(needed.rule_ids(needed.rule_ids.next_power_of_two()))?)
    }

    pub fn insert(&mut self, sequence: &Sequence) -> Result<u32> {
        self.fit(sequence.params())?;
        let slot = self.backend.sampler.insert(sequence)?;
        self.seeds.insert(slot, sequence.params().seed());
        Ok(slot.to_raw())
    }

    pub fn seed(&self, slot: SlotId) -> Result<u64> {
        let seed = self.seeds.get(&slot).copied();
        Ok(seed.ok_or(sampler_host::Error::NoSuchSlot(slot))?)
    }

    /// A skipped pair has 0.
    pub fn seeds_of(&self, pairs: &[Pair]) -> Result<Vec<u64>> {
        let seed = |pair: &Pair| pair.slot().map_or(Ok(0), |slot| self.seed(slot));
        pairs.iter().map(seed).collect()
    }
}
