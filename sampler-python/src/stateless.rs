//! The calls that remember nothing: each row's parameters and history are arguments.

use std::ops::Range;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sampler_host::{BatchSampler, Logits, LogprobsMode, Pair, Sequence};

use crate::draws::{Draws, Outcome, outcomes};
use crate::error::{Error, Result};
use crate::requests::{Requests, by_row};
use crate::rows::Rows;
use crate::spares::{room, with_spare};

/// The most rows that the library is given at once, which bounds the memory of a call.
const BATCH: usize = 256;

/// Draws a token from each row of `logits`.
///
/// The keywords are the `PARAMETERS`, and `step`, `index`, `prompt`, `output` and `mask`. Each is one
/// value for all rows, or a list or array with one for each. With no parameter that asks for
/// sampling, such as `temperature` or `top_p`, the draw is greedy.
///
/// A row without a `seed` gets a random one. A `seed` requires `step`.
#[pyfunction]
#[pyo3(signature = (logits, *, stream=None, check=true, **keywords))]
pub fn sample(
    py: Python,
    logits: &Bound<PyAny>,
    stream: Option<&Bound<PyAny>>,
    check: bool,
    keywords: Option<&Bound<PyDict>>,
) -> Result<Py<Draws>> {
    let rows = Rows::borrow("logits", logits, stream)?;
    let draws = in_batches(
        py,
        rows,
        keywords,
        |_| BATCH,
        |sampler, batch| {
            batch.with_slots(sampler, |sampler, pairs| {
                Ok(outcomes(sampler.sample(batch.logits, pairs)?))
            })
        },
    )?;
    draws.finish(py, check)
}

/// Reports the logprobs that `sample` would report with the same keywords, if it drew `tokens`.
///
/// They are the model's own, unless `logprobs_mode="processed"` asks for those of the distribution
/// that is left after the edits and filters. There, a token that cannot be drawn has -inf.
#[pyfunction]
#[pyo3(signature = (logits, tokens, *, stream=None, check=true, **keywords))]
pub fn score(
    py: Python,
    logits: &Bound<PyAny>,
    tokens: &Bound<PyAny>,
    stream: Option<&Bound<PyAny>>,
    check: bool,
    keywords: Option<&Bound<PyDict>>,
) -> Result<Py<Draws>> {
    let rows = Rows::borrow("logits", logits, stream)?;
    let tokens = by_row::<u32>("tokens", tokens, Some(rows.count))?;
    // A raw score takes a row in memory for each token.
    let width = |rows: &Rows| if rows.is_repeated() { 1 } else { BATCH };
    let draws = in_batches(py, rows, keywords, width, |sampler, batch| {
        let tokens = Vec::from_iter(batch.range.clone().map(|row| *tokens.get(row)));
        batch.score(sampler, &tokens)
    })?;
    draws.finish(py, check)
}

/// Some rows of a call, and their sequences.
struct Batch<'a> {
    rows: &'a Rows,
    range: Range<usize>,
    logits: Logits<'a>,
    sequences: &'a [Sequence],
}

impl Batch<'_> {
    /// Holds each sequence in a slot during `work`.
    fn with_slots(
        &self,
        sampler: &mut dyn BatchSampler,
        work: impl FnOnce(&mut dyn BatchSampler, &[Pair]) -> Result<Vec<Outcome>>,
    ) -> Result<Vec<Outcome>> {
        let mut pairs = Vec::with_capacity(self.sequences.len());
        for (index, sequence) in self.sequences.iter().enumerate() {
            let slot = sampler.insert_with_room(sequence, room(sequence));
            let slot = slot.map_err(|error| Error::in_row(self.range.start + index, error))?;
            pairs.push(self.rows.pair(index, slot));
        }
        let outcomes = work(sampler, &pairs)?;
        for slot in pairs.into_iter().filter_map(Pair::slot) {
            sampler.remove(slot)?;
        }
        Ok(outcomes)
    }

    fn score(&self, sampler: &mut dyn BatchSampler, tokens: &[u32]) -> Result<Vec<Outcome>> {
        let fields = || self.sequences.iter().map(|it| it.params().fields());
        if fields()
            .any(|it| it.logprobs_mode == LogprobsMode::Raw && !it.logprob_token_ids.is_empty())
        {
            let problem = "a raw score takes no `logprob_token_ids`: `sample` reports them";
            return Err(Error::of_value(problem));
        }
        let raw_tops = Vec::from_iter(fields().map(|fields| {
            let top = fields.logprobs.unwrap_or(0) as usize;
            (fields.logprobs_mode == LogprobsMode::Raw).then_some(top)
        }));
        let processed = |sampler: &mut dyn BatchSampler, pairs: &[Pair]| {
            let scores = sampler.score_processed(self.logits, pairs, tokens)?;
            Ok(outcomes(scores))
        };
        let Some(&most) = raw_tops.iter().flatten().max() else {
            return self.with_slots(sampler, processed);
        };
        let mut scores = outcomes(sampler.score(self.logits, tokens, most)?);
        let mut others = Vec::new().into_iter();
        if raw_tops.contains(&None) {
            others = self.with_slots(sampler, processed)?.into_iter();
        }
        for (score, raw_top) in scores.iter_mut().zip(raw_tops) {
            match (raw_top, others.next(), score) {
                (Some(top), _, Ok(raw)) => raw.top.truncate(top),
                (None, Some(processed), score) => *score = processed,
                _ => {}
            }
        }
        Ok(scores)
    }
}

/// Does `work` on all the rows, `width` of them at a time, without the GIL.
fn in_batches(
    py: Python,
    rows: Rows,
    keywords: Option<&Bound<PyDict>>,
    width: fn(&Rows) -> usize,
    work: impl Fn(&mut dyn BatchSampler, Batch) -> Result<Vec<Outcome>> + Sync,
) -> Result<Draws> {
    let requests = Requests::read(keywords, Some(rows.count))?.require_steps(rows.count)?;
    let (width, mut outcomes, mut seeds) = (width(&rows), Vec::new(), Vec::new());
    let mut run = |range: Range<usize>| -> Result<()> {
        let sequence = |row| requests.sequence(row).map_err(|it| Error::in_row(row, it));
        let sequences = &range.clone().map(sequence).collect::<Result<Vec<_>>>()?;
        seeds.extend(sequences.iter().map(|sequence| sequence.params().seed()));
        let (rows, work) = (&rows, &work);
        let on_sampler = |sampler: &mut dyn BatchSampler| {
            rows.with_logits(range.clone(), |logits| {
                let batch = Batch {
                    rows,
                    range,
                    logits,
                    sequences,
                };
                work(sampler, batch)
            })
        };
        let results = with_spare(rows.origin.place, rows.vocab, sequences, |backend| {
            backend.run(rows, on_sampler)
        });
        outcomes.extend(results?);
        Ok(())
    };
    for first in (0..rows.count).step_by(width) {
        py.detach(|| run(first..rows.count.min(first + width)))?;
        py.check_signals()?;
    }
    Ok(Draws {
        outcomes,
        seeds,
        origin: rows.origin,
    })
}
