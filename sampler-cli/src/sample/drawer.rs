//! Makes a row's draws. Draw `i` is that of the sequence with index `i`, as in a request's `best_of`.

use anyhow::Context;
use sampler_host::{
    Capacity, Draw, Pair, Result, RowError, SamplingParams, Sequence, SlotId, limits,
};

use super::MAX_DRAWS;
use super::line::{Drawn, Logprob};
use super::ranks::Ranks;
use crate::device::Backend;
use crate::failure::Failure;
use crate::logits::Row;

/// The most draws in one call.
const MAX_BATCH: usize = 256;

/// Each slot holds its own history and rules. Batches shrink to hold about this many ids in all.
const BATCH_IDS: usize = 1 << 22;

/// How many draws to make from each row, and what to report.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct DrawerArgs {
    /// Make this many independent draws from each row, all from the same history
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=MAX_DRAWS))]
    pub draws: u32,
    /// Give each row noise of its own. Otherwise equal rows give equal tokens
    #[arg(long)]
    pub independent_rows: bool,
    /// Report the logprob of every draw
    #[arg(long)]
    pub draw_logprobs: bool,
    /// Split each row into this many even slices, and draw as that many ranks would (docs/shards.md)
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=limits::MAX_RANKS as i64))]
    pub shards: Option<u32>,
}

/// A sampler, and the two sequences that every draw is forked from.
pub struct Drawer {
    ranks: Ranks,
    /// For a row's first draw, which also reports the kept count and the likeliest tokens.
    first: Origin,
    /// For the others, which report less and so cost less.
    later: Origin,
    lists_logprobs: bool,
    args: DrawerArgs,
}

/// A sequence to fork from, and the parameters that it was inserted with.
struct Origin {
    slot: SlotId,
    params: SamplingParams,
}

impl Drawer {
    pub fn new(
        backend: Backend,
        sequence: &Sequence,
        vocab: usize,
        args: DrawerArgs,
    ) -> Result<Self, Failure> {
        let failed = "cannot set up the sampler";
        let params = sequence.params();
        let variant = |is_first, logprobs: Option<u32>| {
            let mut fields = params.fields().clone().count_kept(is_first);
            fields.logprob_token_ids.retain(|_| is_first);
            fields.logprobs = logprobs.or(args.draw_logprobs.then_some(0));
            fields.build().context(failed)
        };
        let first = variant(true, params.fields().logprobs)?;
        let later = variant(false, None)?;

        let history = sequence.prompt().len() + sequence.output().len() + 1;
        let bias = params.fields().embedding_bias.as_ref().map_or(0, Vec::len);
        let shards = args.shards.unwrap_or(1) as usize;
        let batch = (BATCH_IDS / (history + params.rule_id_count() + bias)).min(MAX_BATCH);
        let batch = (batch / shards).clamp(1, args.draws as usize);
        let capacity = Capacity::new(vocab)
            .batch(batch)
            .slots(batch + 2)
            .history(history)
            .fitting(&first);
        let mut ranks = Ranks::new(backend, capacity, args.shards).context(failed)?;

        let mut insert = |params: SamplingParams| {
            let variant = Sequence::new(params.clone())
                .with_prompt(sequence.prompt())
                .with_output(sequence.output());
            let slot = ranks.each(|sampler| sampler.insert(&variant));
            slot.map(|slot| Origin { slot, params })
        };
        Ok(Self {
            first: insert(first).context(failed)?,
            later: insert(later).context(failed)?,
            ranks,
            lists_logprobs: params.fields().logprobs.is_some(),
            args,
        })
    }

    /// Draws from `row`, whose number in the file is `number`. The outer error is the device's, and
    /// the inner one the row's.
    pub fn draw(&mut self, number: usize, row: Row<'_>) -> Result<Result<Drawn, RowError>> {
        if self.args.independent_rows {
            self.seed_for_row(number)?;
        }
        let batch = self.ranks.capacity().max_batch();
        let mut drawn = Drawn {
            draw_logprobs: self.args.draw_logprobs.then(Vec::new),
            ..Drawn::default()
        };
        for first in (0..self.args.draws).step_by(batch) {
            let slots = (first..self.args.draws)
                .take(batch)
                .map(|index| {
                    let origin = if index == 0 { &self.first } else { &self.later };
                    self.ranks.each(|sampler| sampler.fork(origin.slot, index))
                })
                .collect::<Result<Vec<_>>>()?;
            let pairs = Vec::from_iter(slots.iter().map(|&slot| Pair::new(0, slot)));
            let recorded = self.ranks.sample(row, &pairs, |draw| {
                record(&mut drawn, draw, self.lists_logprobs)
            })?;
            for slot in slots {
                self.ranks.each(|sampler| sampler.remove(slot))?;
            }
            if let Err(error) = recorded {
                return Ok(Err(error));
            }
        }
        Ok(Ok(drawn))
    }

    /// The row goes in the seed's high half, so that runs with the seeds 0, 1, 2 share no noise.
    fn seed_for_row(&mut self, number: usize) -> Result<()> {
        for Origin { slot, params } in [&self.first, &self.later] {
            let seed = params.seed().wrapping_add((number as u64) << 32);
            let params = params.fields().clone().seed(seed).build()?;
            self.ranks
                .each(|sampler| sampler.set_params(*slot, &params))?;
        }
        Ok(())
    }
}

fn record(drawn: &mut Drawn, draw: Draw<'_>, lists_logprobs: bool) {
    if drawn.tokens.is_empty() {
        drawn.kept = draw.kept();
        drawn.named_logprobs = draw.named_logprobs().map(Into::into).collect();
        drawn.logprobs = draw.logprob().filter(|_| lists_logprobs).map(|own| {
            let beyond_the_top = Some(own).filter(|own| own.rank as usize > draw.top().len());
            draw.top()
                .chain(beyond_the_top)
                .map(Logprob::from)
                .collect()
        });
    }
    if let Some(logprobs) = &mut drawn.draw_logprobs {
        logprobs.extend(draw.logprob().map(|own| own.logprob));
    }
    drawn.tokens.push(draw.token());
}
