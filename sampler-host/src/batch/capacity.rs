//! The sizes that a batch sampler is built for.

use crate::error::{check_capacity, check_range};
use crate::{Error, Result, SamplingParams, Sequence, Shard, limits};

/// The sizes that a [`BatchSampler`](crate::BatchSampler) is built for.
///
/// Only [`grow`](crate::BatchSampler::grow) changes them, so that a step allocates nothing and one
/// captured CUDA graph serves all parameters. Both back ends refuse the same things. Each field has a
/// setter of the same name.
///
/// ```
/// let capacity = sampler_host::Capacity::new(128_256).slots(256).history(32_768);
/// # assert_eq!(capacity.max_batch(), 256);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capacity {
    /// Tokens in a row of logits, without padding.
    pub vocab: usize,
    /// Sequences held at once. The default is 1.
    pub slots: usize,
    /// Pairs, drafts or scored rows in one call. The default is as many as there are slots.
    pub batch: Option<usize>,
    /// Tokens of prompt and output in one sequence. The default is 8,192.
    pub history: usize,
    /// The most likely tokens and `logprob_token_ids` reported with a draw, together. The default is 20.
    pub logprobs: usize,
    /// The most [`SamplingParams::rule_id_count`] of a sequence. The default is 1,024.
    pub rule_ids: usize,
    /// Whether sequences may have an `embedding_bias`. On a GPU it takes 4 bytes a token in every
    /// slot, so the default is no.
    pub embedding_bias: bool,
    /// Tokens in one draft. The default is 0.
    pub draft_len: usize,
    /// Rows of one call that go through a [`Processor`](crate::Processor). The default is 0.
    pub processed_rows: usize,
    /// The slice of each row that this sampler sees, under tensor parallelism. The default is none.
    pub shard: Option<Shard>,
}

macro_rules! setters {
    ($($name:ident: $type:ty),*) => {$(
        #[doc = concat!("Sets [the field](#structfield.", stringify!($name), ").")]
        #[must_use]
        pub fn $name(self, $name: $type) -> Self {
            Self { $name: $name.into(), ..self }
        }
    )*};
}

impl Capacity {
    /// The defaults, for rows of `vocab` logits.
    pub fn new(vocab: usize) -> Self {
        Self {
            vocab,
            slots: 1,
            batch: None,
            history: 8192,
            logprobs: 20,
            rule_ids: 1024,
            embedding_bias: false,
            draft_len: 0,
            processed_rows: 0,
            shard: None,
        }
    }

    setters!(
        slots: usize, batch: usize, history: usize, logprobs: usize, rule_ids: usize,
        embedding_bias: bool, draft_len: usize, processed_rows: usize, shard: Shard
    );

    /// Raises `logprobs`, `rule_ids` and `embedding_bias` to what `params` need.
    #[must_use]
    pub fn fitting(self, params: &SamplingParams) -> Self {
        Self {
            logprobs: self.logprobs.max(params.top_logprobs()),
            rule_ids: self.rule_ids.max(params.rule_id_count()),
            embedding_bias: self.embedding_bias || params.fields().embedding_bias.is_some(),
            ..self
        }
    }

    /// The most pairs in one call: `batch`, or else `slots`.
    pub fn max_batch(&self) -> usize {
        self.batch.unwrap_or(self.slots)
    }

    /// The most results that one call leaves.
    pub(crate) fn outcomes(&self) -> usize {
        self.max_batch() * (self.draft_len + 1)
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_range("vocab", self.vocab, 1, limits::MAX_VOCAB)?;
        check_range("slots", self.slots, 1, limits::MAX_BATCH)?;
        check_range("batch", self.max_batch(), 1, limits::MAX_BATCH)?;
        check_range("history", self.history, 1, limits::MAX_HISTORY)?;
        check_range("logprobs", self.logprobs, 0, limits::MAX_LOGPROBS)?;
        check_range("rule_ids", self.rule_ids, 0, limits::MAX_RULE_IDS)?;
        check_range("draft_len", self.draft_len, 0, limits::MAX_DRAFT_LEN)?;
        self.shard.as_ref().map_or(Ok(()), Shard::check)?;
        check_range("processed_rows", self.processed_rows, 0, self.max_batch())
    }

    /// Refuses a capacity that could not hold all that this one can.
    pub(crate) fn check_growth(&self, to: &Self) -> Result<()> {
        to.check()?;
        if to.vocab != self.vocab {
            let problem = format_args!("cannot change from {} to {}", self.vocab, to.vocab);
            return Err(Error::invalid("vocab", problem));
        }
        if to.shard != self.shard {
            return Err(Error::invalid("shard", "cannot change"));
        }
        for ((field, old), (_, new)) in self.sizes().into_iter().zip(to.sizes()) {
            if new < old {
                let problem = format_args!("cannot shrink from {old} to {new}");
                return Err(Error::invalid(field, problem));
            }
        }
        Ok(())
    }

    fn sizes(&self) -> [(&'static str, usize); 8] {
        // With no `..`, a new field cannot be forgotten here.
        let Self {
            vocab: _,
            slots,
            batch: _,
            history,
            logprobs,
            rule_ids,
            embedding_bias,
            draft_len,
            processed_rows,
            shard: _,
        } = *self;
        [
            ("slots", slots),
            ("batch", self.max_batch()),
            ("history", history),
            ("logprobs", logprobs),
            ("rule_ids", rule_ids),
            ("embedding_bias", embedding_bias.into()),
            ("draft_len", draft_len),
            ("processed_rows", processed_rows),
        ]
    }

    pub(crate) fn admit_params(&self, params: &SamplingParams) -> Result<()> {
        params.check_vocab(self.vocab)?;
        if self.shard.is_some() {
            // It is kept, so no step has to work it out.
            params.digest();
        }
        check_capacity("logprobs", params.top_logprobs(), self.logprobs)?;
        check_capacity("rule_ids", params.rule_id_count(), self.rule_ids)?;
        let has_bias = params.fields().embedding_bias.is_some();
        check_capacity(
            "embedding_bias",
            has_bias.into(),
            self.embedding_bias.into(),
        )
    }

    pub(crate) fn admit_room(&self, sequence: &Sequence, room: usize) -> Result<()> {
        check_capacity("history", room, self.history)?;
        check_capacity("history", sequence.len(), room)
    }

    pub(crate) fn admit(&self, sequence: &Sequence) -> Result<()> {
        check_capacity("history", sequence.len(), self.history)?;
        self.admit_params(sequence.params())?;
        sequence.check_vocab(self.vocab)
    }
}
