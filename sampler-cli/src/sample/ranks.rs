//! One sampler, or with `--shards` one for each slice of the vocabulary.

use sampler_host::{BatchSampler, Capacity, Draw, Pair, Result, RowError, Shard};

use crate::device::Backend;
use crate::logits::Row;

/// Samplers that are told the same, and so give out the same slots. There is at least one.
pub struct Ranks(Vec<Box<dyn BatchSampler>>);

impl Ranks {
    pub fn new(backend: Backend, capacity: Capacity, shards: Option<u32>) -> Result<Self> {
        let Some(ranks) = shards.map(|shards| shards as usize) else {
            return Ok(Self(vec![backend(capacity)?]));
        };
        let build = |rank| backend(capacity.shard(Shard::even(rank, ranks, capacity.vocab)));
        (0..ranks).map(build).collect::<Result<_>>().map(Self)
    }

    pub fn capacity(&self) -> &Capacity {
        self.0[0].capacity()
    }

    /// Makes the same call on each, and returns what the first gave.
    pub fn each<T>(
        &mut self,
        mut call: impl FnMut(&mut dyn BatchSampler) -> Result<T>,
    ) -> Result<T> {
        for rank in &mut self.0[1..] {
            call(&mut **rank)?;
        }
        call(&mut *self.0[0])
    }

    /// Draws for each pair from `row`, and visits the draws in order until one has failed.
    pub fn sample(
        &mut self,
        row: Row<'_>,
        pairs: &[Pair],
        mut visit: impl FnMut(Draw<'_>),
    ) -> Result<Result<(), RowError>> {
        let whole = row.to_batch()?;
        if self.capacity().shard.is_none() {
            let mut draws = self.0[0].sample(whole, pairs)?.iter();
            return Ok(draws.try_for_each(|draw| draw.map(&mut visit)));
        }
        let slice_of = |rank: &dyn BatchSampler| match rank.capacity().shard {
            Some(shard) if shard.start < whole.vocab() => {
                row.slice(shard.tokens(whole.vocab())).to_batch()
            }
            // A slice that is all padding is never read.
            _ => Ok(whole),
        };
        // Within one process, an all-gather is a concatenation.
        let (mut offers, mut answers) = (Vec::new(), Vec::new());
        for rank in &mut self.0 {
            offers.extend(rank.offer(slice_of(&**rank)?, pairs)?);
        }
        for rank in &mut self.0 {
            answers.extend(rank.answer(slice_of(&**rank)?, &offers)?);
        }
        let merged = self.each(|rank| rank.merge(&answers).cloned())?;

        let is_left = |index: usize| merged.get(index) == Err(RowError::NeedsWholeRow);
        let if_left =
            |(index, &pair): (usize, &Pair)| if is_left(index) { pair } else { Pair::SKIP };
        let left = Vec::from_iter(pairs.iter().enumerate().map(if_left));
        let redone = self.each(|rank| rank.sample(whole, &left).cloned())?;
        Ok((0..pairs.len()).try_for_each(|index| {
            let draws = if is_left(index) { &redone } else { &merged };
            draws.get(index).map(&mut visit)
        }))
    }
}
