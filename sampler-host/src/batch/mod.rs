//! The calls that both back ends offer, with their arguments and their results.

mod best;
mod capacity;
mod draws;
mod logits;
mod processor;
mod speculation;

pub use best::best_sampler;
pub use capacity::Capacity;
pub(crate) use draws::Described;
pub use draws::{Draw, Draws, DrawsIter, TokenLogprob};
pub(crate) use logits::{HostRows, Values};
pub use logits::{Logit, Logits};
#[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
pub(crate) use logits::{Memory, Shape};
pub use processor::{DeviceRows, Processor, ProcessorError, StagedRows};
pub(crate) use processor::{RowStore, assign_rows};
pub(crate) use speculation::Schedule;
pub use speculation::{Acceptance, Draft, Verdict, Verdicts};

use crate::error::{check_capacity, check_length, check_tokens};
use crate::{Pair, Result, SamplingParams, Sequence, SlotId};

pub(crate) mod sealed {
    /// A capacity that has been checked against the sampler's own.
    pub struct Larger(pub(crate) crate::Capacity);

    pub trait Sealed {
        fn rebuild(&mut self, capacity: Larger) -> crate::Result<()>;

        fn as_cpu(&self) -> Option<&crate::CpuSampler> {
            None
        }
    }
}

/// Samples for many sequences at once, each with its own parameters and history.
///
/// A sequence lives in a *slot* from [`insert`](Self::insert) to [`remove`](Self::remove). A call
/// [pairs](Pair) rows of logits with slots, so requests can join, leave and change rows freely.
/// Every back end gives the same bits, and a call that returns an error has changed nothing.
///
/// On a GPU, the calls that return results wait for them, and the others only enqueue work. Beside
/// the errors that it lists, any call there can report a failure of the device.
///
/// ```
/// use sampler_host::{BatchSampler, Capacity, CpuSampler, Logits, Pair, SamplingParams, Sequence};
///
/// let mut sampler = CpuSampler::new(Capacity::new(3).slots(8))?;
/// let greedy = sampler.insert(&Sequence::new(SamplingParams::default()))?;
/// let params = SamplingParams::builder().temperature(0.8).bad_token_ids([0, 1]).random_seed();
/// let banning = sampler.insert(&Sequence::new(params.build()?))?;
///
/// let logits = Logits::new(&[1.0f32, 3.0, 2.0, 9.0, 0.0, 0.0], 3)?;
/// let draws = sampler.sample(logits, &[Pair::new(0, greedy), Pair::new(1, banning)])?;
/// assert!(draws.tokens().eq([Ok(1), Ok(2)]));
/// # Ok::<(), sampler_host::Error>(())
/// ```
pub trait BatchSampler: Send + sealed::Sealed {
    /// The sizes that the sampler was built for, or has grown to.
    fn capacity(&self) -> &Capacity;

    /// Raises the capacity. Every slot keeps its id, mask and all other state, and draws the tokens
    /// that it would have drawn. A slot with [less room](Self::insert_with_room) than the old
    /// `history` keeps that room.
    ///
    /// This allocates and may rebuild every slot from its history, so grow in large steps. On a GPU
    /// it waits for the device, needs the old and the new memory at once, and outdates graphs and
    /// readbacks: see "Growing" in the module `cuda`. The present capacity costs and changes nothing.
    ///
    /// ```
    /// use sampler_host::{BatchSampler, Capacity, CpuSampler, SamplingParams, Sequence};
    ///
    /// let sequence = Sequence::new(SamplingParams::default()).with_prompt([1, 2]);
    /// let mut sampler = CpuSampler::new(Capacity::new(3).history(2))?;
    /// let first = sampler.insert(&sequence)?;
    /// sampler.grow(sampler.capacity().slots(2).history(4))?;
    /// sampler.insert(&sequence)?;
    /// sampler.push(first, 0)?;
    /// # Ok::<(), sampler_host::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the vocabulary differs, a size is smaller or out of range, or there is no memory for it.
    /// The sampler then goes on as it was.
    fn grow(&mut self, capacity: Capacity) -> Result<()> {
        if capacity == *self.capacity() {
            return Ok(());
        }
        self.capacity().check_growth(&capacity)?;
        self.rebuild(sealed::Larger(capacity))
    }

    /// The sampler as a [`CudaSampler`](crate::cuda::CudaSampler), if it is one.
    #[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
    fn as_cuda(&mut self) -> Option<&mut crate::cuda::CudaSampler> {
        None
    }

    /// Puts a sequence in a free slot.
    ///
    /// # Errors
    ///
    /// If no slot is free, or the sequence does not fit the [`Capacity`] or its vocabulary.
    fn insert(&mut self, sequence: &Sequence) -> Result<SlotId>;

    /// [`insert`](Self::insert), for a sequence that will stay within `room` tokens of prompt and
    /// output. On the CPU the slot, and each fork of it, then takes memory for just that many, and
    /// is full once it has them. On a GPU all slots have one size.
    ///
    /// # Errors
    ///
    /// As for `insert`, or if `room` is less than the sequence or more than the capacity's history.
    fn insert_with_room(&mut self, sequence: &Sequence, room: usize) -> Result<SlotId> {
        self.capacity().admit_room(sequence, room)?;
        self.insert(sequence)
    }

    /// [`insert_with_room`](Self::insert_with_room), for a sequence that another sampler holds. A
    /// slot that goes from CPU to CPU with the same room is copied, not rebuilt from its history.
    ///
    /// # Errors
    ///
    /// Those of [`save`](Self::save) and `insert_with_room`.
    fn insert_from(
        &mut self,
        other: &mut dyn BatchSampler,
        slot: SlotId,
        room: usize,
    ) -> Result<SlotId> {
        self.insert_with_room(&other.save(slot)?, room)
    }

    /// Frees a slot.
    ///
    /// # Errors
    ///
    /// If the slot is not in use.
    fn remove(&mut self, slot: SlotId) -> Result<()>;

    /// Copies a sequence into a free slot, under the given [index](Sequence::with_index).
    ///
    /// # Errors
    ///
    /// If the slot is not in use, or no other is free.
    fn fork(&mut self, slot: SlotId, index: u32) -> Result<SlotId>;

    /// Records a forced token, as if it had been drawn.
    ///
    /// # Errors
    ///
    /// If the slot is not in use, the token is outside the vocabulary, or the history is full.
    fn push(&mut self, slot: SlotId, token: u32) -> Result<()>;

    /// Takes back the last `count` tokens of the output, and their steps.
    ///
    /// # Errors
    ///
    /// If the slot is not in use, or its output has fewer tokens.
    fn roll_back(&mut self, slot: SlotId, count: usize) -> Result<()>;

    /// Changes a sequence's parameters. It goes on as if it had had them from the start.
    ///
    /// # Errors
    ///
    /// If the slot is not in use, or the parameters do not fit the [`Capacity`] or its vocabulary.
    fn set_params(&mut self, slot: SlotId, params: &SamplingParams) -> Result<()>;

    /// Allows only some tokens, until the mask is replaced or lifted with `None`.
    ///
    /// Bit `id % 32` of word `id / 32` allows token `id`, as in llguidance and XGrammar. There are
    /// `vocab.div_ceil(32)` words, or `vocab / 32 + 1`. Where a model pads its tokenizer's
    /// vocabulary, a mask of either width fits: it may be up to 1/32 longer or shorter, and bans the
    /// tokens that it lacks.
    ///
    /// # Errors
    ///
    /// If the slot is not in use, or the mask has another length.
    fn set_mask(&mut self, slot: SlotId, mask: Option<&[u32]>) -> Result<()>;

    /// A slot's sequence as it stands, ready to be stored or inserted elsewhere.
    ///
    /// # Errors
    ///
    /// If the slot is not in use.
    fn save(&mut self, slot: SlotId) -> Result<Sequence>;

    /// Draws a token for each pair and records it in the pair's slot. So do not [`push`](Self::push)
    /// it as well: that is unlike [`Sampler::sample`](crate::Sampler::sample), which records nothing.
    ///
    /// # Errors
    ///
    /// If the logits do not fit the vocabulary, there are too many pairs, or a pair names a missing
    /// row, a slot that is not in use, or the same slot as another. A bad row is no error of the
    /// call: it is a [`RowError`](crate::RowError) among the draws.
    fn sample(&mut self, logits: Logits<'_>, pairs: &[Pair]) -> Result<&Draws>;

    /// [`sample`](Self::sample), with `processor` editing the rows of the pairs whose indices are
    /// in `opted`. The other rows cost no more than before.
    ///
    /// # Errors
    ///
    /// As for `sample`; if `opted` has too many indices, or one that is repeated, skipped or past
    /// the pairs; or if the processor fails.
    fn sample_with(
        &mut self,
        logits: Logits<'_>,
        pairs: &[Pair],
        opted: &[usize],
        processor: &mut Processor<'_>,
    ) -> Result<&Draws>;

    /// Starts a [shard](crate::Shard)'s [`sample`](Self::sample), from its slice of each row. All-gather
    /// the message, which always has [`Capacity::offer_len`] words.
    ///
    /// # Errors
    ///
    /// If the sampler is no shard. Bad logits or pairs still give a message, so that no other rank is
    /// left waiting, and their error comes from [`merge`](Self::merge).
    fn offer(&mut self, logits: Logits<'_>, pairs: &[Pair]) -> Result<&[u32]>;

    /// With two exchanges, takes all ranks' offers in their order, and the same logits again.
    /// All-gather the message, which always has [`Capacity::answer_len`] words.
    ///
    /// # Errors
    ///
    /// If the call is out of turn. All others come from [`merge`](Self::merge).
    fn answer(&mut self, logits: Logits<'_>, offers: &[u32]) -> Result<&[u32]>;

    /// Takes all ranks' last messages in their order, and draws and records what `sample` would from
    /// the whole rows. A pair with [`NeedsWholeRow`](crate::RowError::NeedsWholeRow) is left to `sample`.
    ///
    /// # Errors
    ///
    /// [`Error::Shard`](crate::Error::Shard) if a message is bad or the ranks disagree, those of
    /// `sample` for this rank's own arguments, or if the call is out of turn.
    fn merge(&mut self, gathered: &[u32]) -> Result<&Draws>;

    /// The raw logprob and rank of `tokens[i]` in row `i`, with the `top` most likely tokens, as
    /// prompt logprobs need. No slot is involved.
    ///
    /// # Errors
    ///
    /// If there is not one token of the vocabulary for each row, or the rows or `top` do not fit
    /// the [`Capacity`].
    fn score(&mut self, logits: Logits<'_>, tokens: &[u32], top: usize) -> Result<&Draws>;

    /// What each pair's next draw would report with processed logprobs, if it gave `tokens[i]`. So a
    /// trainer gets the very bits of its rollouts. A token that the draw could not give has the
    /// logprob -inf. Nothing is recorded.
    ///
    /// # Errors
    ///
    /// As for `sample`, or if there is not one token of the vocabulary for each pair.
    fn score_processed(
        &mut self,
        logits: Logits<'_>,
        pairs: &[Pair],
        tokens: &[u32],
    ) -> Result<&Draws>;

    /// Checks drafts against the target model's logits, and records the tokens that result.
    ///
    /// Each position sees the edits and filters of the history that it would have had. A slot's
    /// mask applies at every position. A draft that fails at any position records nothing.
    ///
    /// # Errors
    ///
    /// As for `sample`, or if a draft is too long or has a token outside the vocabulary.
    fn verify(
        &mut self,
        target: Logits<'_>,
        drafts: &[Draft<'_>],
        rule: Acceptance<'_>,
    ) -> Result<Verdicts<'_>>;

    /// Every token that the pair's next draw could give, best first. Nothing is recorded.
    ///
    /// # Errors
    ///
    /// As for `sample`, and if the row has NaN or +inf or allows no token.
    fn distribution(&mut self, logits: Logits<'_>, pair: Pair) -> Result<Vec<TokenLogprob>>;

    /// The pair's row after biases, penalties, bans and the mask. Nothing is recorded.
    ///
    /// # Errors
    ///
    /// As for `sample`, and if the row has NaN or +inf.
    fn edited_logits(&mut self, logits: Logits<'_>, pair: Pair) -> Result<Vec<f32>>;
}

pub(crate) fn check_score(
    logits: &Logits,
    tokens: &[u32],
    top: usize,
    capacity: &Capacity,
) -> Result<()> {
    check_capacity("logprobs", top, capacity.logprobs)?;
    check_scored_tokens(tokens, logits.rows(), capacity)
}

pub(crate) fn check_scored_tokens(tokens: &[u32], count: usize, capacity: &Capacity) -> Result<()> {
    check_length("tokens", tokens.len(), count)?;
    check_capacity("batch", tokens.len(), capacity.max_batch())?;
    check_tokens("tokens", tokens, capacity.vocab)
}
