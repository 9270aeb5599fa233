//! The generator's sampler. A sampler's sizes are fixed, so it is replaced as requests come and go.

use std::time::{Duration, Instant};

use sampler_host::limits::{MAX_BATCH, MAX_HISTORY, MAX_LOGPROBS, MAX_RULE_IDS};
use sampler_host::{BatchSampler, Capacity, Logits, RowError, SlotId};

use crate::{Result, TokenLogprobs};

pub(super) type Factory = dyn FnMut(Capacity) -> sampler_host::Result<Box<dyn BatchSampler>> + Send;

/// The fewest rows that one call can score, however few slots there are.
const LEAST_BATCH: usize = 32;
const LEAST_HISTORY: usize = 2048;

/// A sampler is oversized once one of its sizes is more than this many times what is needed.
const SLACK: usize = 4;
/// How many steps an oversized sampler stays while requests run. Moving them copies all their
/// state, which no client may be able to cause at every step.
const STEPS_BEFORE_SHRINKING: usize = 256;

/// What some requests need of a sampler.
#[derive(Clone, Copy, Default)]
pub(super) struct Demand {
    pub sequences: usize,
    pub history: usize,
    pub logprobs: usize,
    pub rule_ids: usize,
    pub has_embedding_bias: bool,
    pub is_processed: bool,
}

impl Demand {
    /// What both need together.
    pub fn and(self, other: Self) -> Self {
        Self {
            sequences: self.sequences + other.sequences,
            history: self.history.max(other.history),
            logprobs: self.logprobs.max(other.logprobs),
            rule_ids: self.rule_ids.max(other.rule_ids),
            has_embedding_bias: self.has_embedding_bias || other.has_embedding_bias,
            is_processed: self.is_processed || other.is_processed,
        }
    }

    /// Raises a capacity to meet it. Every size goes to a power of two, so that requests which each
    /// need a little more seldom replace the sampler.
    fn raise(self, old: Capacity) -> Capacity {
        let raised = |old: usize, needed: usize, most: usize| match needed <= old {
            true => old,
            false => needed.next_power_of_two().min(most),
        };
        let slots = raised(old.slots, self.sequences, MAX_BATCH);
        let is_processed = old.processed_rows > 0 || self.is_processed;
        old.slots(slots)
            .batch(slots.max(LEAST_BATCH))
            .history(raised(old.history, self.history, MAX_HISTORY))
            .logprobs(raised(old.logprobs, self.logprobs, MAX_LOGPROBS))
            .rule_ids(raised(old.rule_ids, self.rule_ids, MAX_RULE_IDS))
            .embedding_bias(old.embedding_bias || self.has_embedding_bias)
            .processed_rows(if is_processed { slots } else { 0 })
    }
}

pub(super) struct Backend {
    factory: Box<Factory>,
    sampler: Box<dyn BatchSampler>,
    /// The capacity of the first sampler, which is also the least.
    least: Capacity,
    /// Up to this many slots never count as too many.
    usual_slots: usize,
    steps_oversized: usize,
    time: Duration,
}

impl Backend {
    pub fn new(
        mut factory: Box<Factory>,
        vocab: usize,
        draft_len: usize,
        max_sequences: usize,
    ) -> Result<Self> {
        let least = Capacity::new(vocab)
            .batch(LEAST_BATCH)
            .history(LEAST_HISTORY)
            .draft_len(draft_len);
        Ok(Self {
            sampler: factory(least)?,
            factory,
            least,
            usual_slots: max_sequences.next_power_of_two(),
            steps_oversized: 0,
            time: Duration::ZERO,
        })
    }

    pub fn vocab(&self) -> usize {
        self.least.vocab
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

    /// Moves to a larger sampler if `demand` needs one. `slots` are those in use, each with its
    /// room in tokens. An error changes nothing.
    pub fn grow<'a>(
        &mut self,
        demand: Demand,
        slots: impl Iterator<Item = (&'a mut SlotId, usize)>,
    ) -> Result<()> {
        let capacity = demand.raise(*self.sampler.capacity());
        match capacity == *self.sampler.capacity() {
            true => Ok(()),
            false => self.replace(capacity, slots),
        }
    }

    /// Is called after each step. Moves to a smaller sampler once this one has been oversized for
    /// long, or at once if the generator is idle.
    pub fn shrink<'a>(
        &mut self,
        demand: Demand,
        is_idle: bool,
        slots: impl Iterator<Item = (&'a mut SlotId, usize)>,
    ) {
        let (now, enough) = (*self.sampler.capacity(), demand.raise(self.least));
        let is_oversized = now.slots > self.usual_slots.max(SLACK * enough.slots)
            || now.history > SLACK * enough.history
            || now.logprobs > SLACK * enough.logprobs
            || now.rule_ids > SLACK * enough.rule_ids;
        self.steps_oversized = if is_oversized {
            self.steps_oversized + 1
        } else {
            0
        };
        if is_oversized && (is_idle || self.steps_oversized >= STEPS_BEFORE_SHRINKING) {
            self.steps_oversized = 0;
            // If no smaller one can be made, the large one still serves.
            _ = self.replace(enough, slots);
        }
    }

    fn replace<'a>(
        &mut self,
        capacity: Capacity,
        slots: impl Iterator<Item = (&'a mut SlotId, usize)>,
    ) -> Result<()> {
        let mut sampler = (self.factory)(capacity)?;
        let mut moves = Vec::new();
        for (slot, room) in slots {
            let moved = sampler.insert_from(&mut *self.sampler, *slot, room)?;
            moves.push((slot, moved));
        }
        for (slot, moved) in moves {
            *slot = moved;
        }
        self.sampler = sampler;
        Ok(())
    }
}
