//! The loop's sampler, which grows with the requests and keeps account of its time.

use std::time::{Duration, Instant};

use sampler_host::limits::{MAX_BATCH, MAX_HISTORY};
use sampler_host::{BatchSampler, Capacity, Logits, RowError, SlotId};

use super::plan::Plan;
use crate::{Result, TokenLogprobs};

pub(super) type Factory = dyn FnMut(Capacity) -> sampler_host::Result<Box<dyn BatchSampler>> + Send;

/// The fewest rows that one call can score, however few slots there are.
const LEAST_BATCH: usize = 32;
const LEAST_HISTORY: usize = 256;

pub(super) struct Backend {
    factory: Box<Factory>,
    sampler: Box<dyn BatchSampler>,
    time: Duration,
}

impl Backend {
    pub fn new(mut factory: Box<Factory>, vocab: usize, draft_len: usize) -> Result<Self> {
        let capacity = Capacity::new(vocab)
            .batch(LEAST_BATCH)
            .history(LEAST_HISTORY)
            .draft_len(draft_len);
        Ok(Self {
            sampler: factory(capacity)?,
            factory,
            time: Duration::ZERO,
        })
    }

    pub fn vocab(&self) -> usize {
        self.sampler.capacity().vocab
    }

    /// The time in all calls so far.
    pub fn time(&self) -> Duration {
        self.time
    }

    pub fn call<T>(
        &mut self,
        call: impl FnOnce(&mut dyn BatchSampler) -> sampler_host::Result<T>,
    ) -> Result<T> {
        let start = Instant::now();
        let result = call(&mut *self.sampler);
        self.time += start.elapsed();
        Ok(result?)
    }

    /// The raw logprobs of `tokens[i]` in row `first_row + i`.
    pub fn score(
        &mut self,
        logits: Logits,
        first_row: usize,
        tokens: &[u32],
        top: usize,
    ) -> Result<Vec<Result<TokenLogprobs, RowError>>> {
        self.call(|sampler| {
            let mut scores = Vec::with_capacity(tokens.len());
            for tokens in tokens.chunks(sampler.capacity().max_batch()) {
                let rows = logits.slice(first_row + scores.len(), tokens.len())?;
                let draws = sampler.score(rows, tokens, top)?;
                scores.extend(draws.iter().map(|draw| draw.map(TokenLogprobs::of)));
            }
            Ok(scores)
        })
    }

    /// Makes room for a request that brings the running sequences to `sequences`. If that takes a
    /// new sampler, `slots` move to it. An error changes nothing.
    pub fn make_room(
        &mut self,
        plan: &Plan,
        sequences: usize,
        slots: Vec<&mut SlotId>,
    ) -> Result<()> {
        let capacity = grown(*self.sampler.capacity(), plan, sequences);
        if capacity == *self.sampler.capacity() {
            return Ok(());
        }
        let mut sampler = (self.factory)(capacity)?;
        let mut moved = Vec::with_capacity(slots.len());
        for slot in &slots {
            moved.push(sampler.insert(&self.sampler.save(**slot)?)?);
        }
        for (slot, moved) in slots.into_iter().zip(moved) {
            *slot = moved;
        }
        self.sampler = sampler;
        Ok(())
    }
}

/// Sizes that vary from request to request double, so that the sampler is seldom replaced.
fn grown(old: Capacity, plan: &Plan, sequences: usize) -> Capacity {
    let doubled = |old: usize, needed: usize, most| old.max(needed.next_power_of_two().min(most));
    let slots = doubled(old.slots, sequences, MAX_BATCH);
    let history = plan.prompt.len() + plan.params.max_tokens;
    let prompt_logprobs = plan.params.prompt_logprobs.unwrap_or(0) as usize;
    let has_processors = old.processed_rows > 0 || plan.is_processed();
    old.slots(slots)
        .batch(slots.max(LEAST_BATCH))
        .history(doubled(old.history, history, MAX_HISTORY))
        .logprobs(old.logprobs.max(prompt_logprobs))
        .processed_rows(if has_processors { slots } else { 0 })
        .fitting(&plan.sampling)
}
