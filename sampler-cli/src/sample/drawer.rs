//! Makes a row's draws. Draw `i` is that of the sequence with index `i`, as in a request's `best_of`.

use anyhow::Context;
use sampler_host::{BatchSampler, Capacity, Draw, Pair, Result, RowError, Sequence, SlotId};

use super::line::{Drawn, Logprob};
use crate::device::Backend;
use crate::failure::Failure;
use crate::logits::Row;

/// The most draws in one call.
const MAX_BATCH: usize = 256;

/// Each slot holds its own history and rules. Batches shrink to hold about this many ids in all.
const BATCH_IDS: usize = 1 << 22;

/// A sampler, and the two sequences that every draw is forked from.
pub struct Drawer {
    sampler: Box<dyn BatchSampler>,
    /// For a row's first draw, which also reports the kept count and any logprobs.
    reporting: SlotId,
    /// For the others, which need only a token and so cost less.
    plain: SlotId,
    draws: u32,
}

impl Drawer {
    pub fn new(
        backend: Backend,
        sequence: &Sequence,
        vocab: usize,
        draws: u32,
    ) -> Result<Self, Failure> {
        let params = sequence.params();
        let history = sequence.prompt().len() + sequence.output().len() + 1;
        let bias = params.fields().embedding_bias.as_ref().map_or(0, Vec::len);
        let batch = (BATCH_IDS / (history + params.rule_id_count() + bias))
            .clamp(1, MAX_BATCH)
            .min(draws as usize);
        let capacity = Capacity::new(vocab)
            .batch(batch)
            .slots(batch + 2)
            .history(history)
            .fitting(params);
        let failed = "cannot set up the sampler";
        let mut sampler = backend(capacity).context(failed)?;

        let mut insert = |count_kept, logprobs| {
            let mut fields = params.fields().clone().count_kept(count_kept);
            fields.logprobs = logprobs;
            let variant = Sequence::new(fields.build()?)
                .with_prompt(sequence.prompt())
                .with_output(sequence.output());
            sampler.insert(&variant)
        };
        Ok(Self {
            reporting: insert(true, params.fields().logprobs).context(failed)?,
            plain: insert(false, None).context(failed)?,
            sampler,
            draws,
        })
    }

    /// The outer error is the device's, and the inner one the row's.
    pub fn draw(&mut self, row: Row<'_>) -> Result<Result<Drawn, RowError>> {
        let logits = row.to_batch()?;
        let batch = self.sampler.capacity().max_batch();
        let mut drawn = Drawn::default();
        for first in (0..self.draws).step_by(batch) {
            let slots = (first..self.draws)
                .take(batch)
                .map(|index| {
                    self.sampler.fork(
                        if index == 0 {
                            self.reporting
                        } else {
                            self.plain
                        },
                        index,
                    )
                })
                .collect::<Result<Vec<_>>>()?;
            let pairs = Vec::from_iter(slots.iter().map(|&slot| Pair::new(0, slot)));
            let recorded = self
                .sampler
                .sample(logits, &pairs)?
                .iter()
                .try_for_each(|draw| {
                    record(&mut drawn, draw?);
                    Ok(())
                });
            slots
                .into_iter()
                .try_for_each(|slot| self.sampler.remove(slot))?;
            if let Err(error) = recorded {
                return Ok(Err(error));
            }
        }
        Ok(Ok(drawn))
    }
}

fn record(drawn: &mut Drawn, draw: Draw<'_>) {
    if drawn.tokens.is_empty() {
        drawn.kept = draw.kept();
        drawn.logprobs = draw.logprob().map(|own| {
            let beyond_the_top = Some(own).filter(|own| own.rank as usize > draw.top().len());
            draw.top()
                .chain(beyond_the_top)
                .map(Logprob::from)
                .collect()
        });
    }
    drawn.tokens.push(draw.token());
}
