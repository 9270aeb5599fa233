//! Sampling rows that are split over several devices: what both back ends have in common on the host.

mod fault;
mod progress;

use std::ops::Range;

use sampler_kernels::plan::MAX_SHORTLIST;
use sampler_kernels::shard::{MAX_RUNGS, Round, Setup};

pub use fault::ShardFault;
pub(crate) use fault::check_fault;
pub(crate) use progress::{Progress, no_shard};

use crate::error::check_range;
use crate::{Capacity, Result, limits};

/// One rank's part of a vocabulary that is split by tensor parallelism, and the room in its messages.
///
/// Every rank builds a sampler for the whole vocabulary with [`Capacity::shard`], and makes the same
/// calls with the same token ids. In place of `sample` it calls [`offer`](crate::BatchSampler::offer),
/// [`answer`](crate::BatchSampler::answer) and [`merge`](crate::BatchSampler::merge), and all-gathers
/// the messages in between. Each rank then has the very draws of the whole rows.
///
/// All but `rank`, `start` and `end` must be the same on all ranks, as must the capacity's `vocab` and
/// batch. A draw that the messages have no room for gives
/// [`NeedsWholeRow`](crate::RowError::NeedsWholeRow).
///
/// ```
/// use sampler_host::{BatchSampler, Capacity, CpuSampler, Logits, Pair, SamplingParams, Sequence, Shard};
///
/// let row = [0.0f32, 0.5, 1.0, 1.5];
/// let params = SamplingParams::builder().temperature(1.0).top_p(0.9).seed(7).build()?;
/// let (mut ranks, mut offers, mut answers) = (Vec::new(), Vec::new(), Vec::new());
/// for (rank, slice) in [0..1, 1..4].into_iter().enumerate() {
///     let logits = Logits::new(&row[slice.clone()], slice.len())?;
///     let mut sampler = CpuSampler::new(Capacity::new(4).shard(Shard::new(rank, 2, slice)))?;
///     let slot = sampler.insert(&Sequence::new(params.clone()))?;
///     offers.extend(sampler.offer(logits, &[Pair::new(0, slot)])?);
///     ranks.push((sampler, logits));
/// }
/// for (sampler, logits) in &mut ranks {
///     answers.extend(sampler.answer(*logits, &offers)?);
/// }
/// for (sampler, _) in &mut ranks {
///     assert_eq!(sampler.merge(&answers)?.get(0)?.token(), 1);
/// }
/// # Ok::<(), sampler_host::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shard {
    /// This rank's place among the gathered messages, from 0.
    pub rank: usize,
    /// How many ranks there are.
    pub ranks: usize,
    /// The id of the slice's first token. Each slice starts where the one before it ends.
    pub start: usize,
    /// The id after its last. Ids past the vocabulary are padding, whose logits are never read.
    pub end: usize,
    /// The largest `top_k` that needs no whole row. The default is 64, and there is always room for 32.
    pub top_k: usize,
    /// The same for `logprobs`, where they take two exchanges. The default is 20.
    pub logprobs: usize,
    /// Exchanges in every step: 1 or 2. The default is 2, which top-p alone and raw logprobs need.
    pub exchanges: usize,
}

impl Shard {
    /// The shard of `rank`, among `ranks`, which holds the logits of `tokens`. They may be none.
    pub fn new(rank: usize, ranks: usize, tokens: Range<usize>) -> Self {
        Self {
            rank,
            ranks,
            start: tokens.start,
            end: tokens.end,
            top_k: 64,
            logprobs: 20,
            exchanges: 2,
        }
    }

    /// One of `ranks` slices of equal width, the last of which end in padding.
    pub fn even(rank: usize, ranks: usize, vocab: usize) -> Self {
        let width = vocab.div_ceil(ranks.max(1));
        let start = rank.saturating_mul(width);
        Self::new(rank, ranks, start..start.saturating_add(width))
    }

    /// Sets [the field](#structfield.top_k).
    #[must_use]
    pub fn top_k(self, top_k: usize) -> Self {
        Self { top_k, ..self }
    }

    /// Sets [the field](#structfield.logprobs).
    #[must_use]
    pub fn logprobs(self, logprobs: usize) -> Self {
        Self { logprobs, ..self }
    }

    /// Sets [the field](#structfield.exchanges).
    #[must_use]
    pub fn exchanges(self, exchanges: usize) -> Self {
        Self { exchanges, ..self }
    }

    /// The slice's tokens without its padding.
    pub fn tokens(&self, vocab: usize) -> Range<usize> {
        self.start.min(vocab)..self.end.min(vocab)
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_range("ranks", self.ranks, 1, limits::MAX_RANKS)?;
        check_range("rank", self.rank, 0, self.ranks - 1)?;
        check_range("start", self.start, 0, self.end)?;
        check_range("top_k", self.top_k, 0, MAX_SHORTLIST as usize)?;
        check_range("logprobs", self.logprobs, 0, limits::MAX_LOGPROBS)?;
        check_range("exchanges", self.exchanges, 1, 2)
    }

    /// The form that a step reads. It and the capacity must have been checked.
    pub(crate) fn setup(&self, capacity: &Capacity) -> Setup {
        let tokens = self.tokens(capacity.vocab);
        let logprobs = if self.exchanges == 2 {
            self.logprobs
        } else {
            0
        };
        Setup {
            rank: self.rank as u32,
            start: tokens.start as u32,
            end: tokens.end as u32,
            ranks: self.ranks as u32,
            vocab: capacity.vocab as u32,
            batch: capacity.max_batch() as u32,
            candidates: MAX_RUNGS.max(self.top_k as u32),
            logprobs: logprobs as u32,
            exchanges: self.exchanges as u32,
        }
    }
}

impl Capacity {
    /// The 32-bit words in each [offer](crate::BatchSampler::offer) of such a sampler. It is 0 without
    /// a valid shard.
    pub fn offer_len(&self) -> usize {
        self.setup()
            .map_or(0, |setup| setup.message_words(Round::Offers))
    }

    /// The same for each [answer](crate::BatchSampler::answer). It is 0 with one exchange.
    pub fn answer_len(&self) -> usize {
        let setup = self.setup().filter(Setup::has_answers);
        setup.map_or(0, |setup| setup.message_words(Round::Answers))
    }

    fn setup(&self) -> Option<Setup> {
        self.check().ok()?;
        Some(self.shard?.setup(self))
    }
}
