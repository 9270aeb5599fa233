//! The short way in, for one sequence on the CPU.

mod config;
mod identity;
mod progress;
mod stored;

use std::borrow::Cow;

use sampler_kernels::outcome::{Outcome, Status, TopToken};
use sampler_kernels::plan::{Job, Task};

pub use config::SamplerConfig;
pub use identity::SamplerIdentity;
use progress::Progress;

use crate::batch::Described;
use crate::cpu::{Input, Workspace};
use crate::{Draw, Logit, Result, RowError, SamplingParams, Sequence, TokenLogprob};

/// Draws the tokens of one sequence, on the calling thread.
///
/// [`accept`](Self::accept) the prompt, then alternate [`sample`](Self::sample) and `accept`. The
/// tokens are those that a [`BatchSampler`](crate::BatchSampler) gives the same sequence. The first
/// row fixes the vocabulary.
///
/// A clone goes on with the same tokens, and so does a copy restored through serde, whose snapshot
/// later releases will read.
///
/// ```
/// use sampler_host::{Sampler, SamplerConfig};
///
/// let config = SamplerConfig { penalty_last_n: 64, penalty_present: 1.5, ..Default::default() };
/// let mut sampler = Sampler::new(config)?;
/// for expected in [0, 1, 0] {
///     let token = sampler.sample(&[3.0f32, 2.0])?;
///     sampler.accept(token)?;
///     assert_eq!(token, expected);
/// }
/// # Ok::<(), sampler_host::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sampler {
    progress: Progress,
    /// Draws since the last accepted token. Each has moved the slot's step on, so that the next one
    /// has fresh noise.
    unaccepted: u32,
    /// The token that Mirostat drew last, and the shift of `mu` that accepting it would record.
    drawn: Option<(u32, f32)>,
    workspace: Workspace,
    outcome: Outcome,
    top: Vec<TopToken>,
}

macro_rules! getters {
    ($($name:ident: $type:ty),*) => {$(
        #[doc = concat!("[`SamplerConfig::", stringify!($name), "`], as it applies.")]
        pub fn $name(&self) -> $type {
            SamplerConfig::of(self.params()).$name
        }
    )*};
}

impl Sampler {
    /// A sampler with the common settings.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid) names a setting that is out of its range.
    pub fn new(config: SamplerConfig) -> Result<Self> {
        config.try_into().map(Self::with_params)
    }

    /// A sampler with any parameters.
    pub fn with_params(params: SamplingParams) -> Self {
        Self::from_sequence(Sequence::new(params))
    }

    /// A sampler that goes on from a sequence, perhaps one saved from a batch. If it has any
    /// history, its prompt is complete, and accepted tokens are output.
    pub fn from_sequence(sequence: Sequence) -> Self {
        Self {
            progress: Progress::Waiting {
                prompt_is_open: sequence.len() == 0,
                sequence,
            },
            unaccepted: 0,
            drawn: None,
            workspace: Workspace::default(),
            outcome: Outcome::failed(Status::Skipped),
            top: Vec::new(),
        }
    }

    /// The sequence so far, ready to be inserted into a batch. Accept a drawn token first: the draw
    /// has taken its step, and a `push` would take another.
    pub fn to_sequence(&self) -> Sequence {
        self.progress.to_sequence()
    }

    /// Draws the next token from a row of logits.
    ///
    /// **The token is not recorded until it is [accepted](Self::accept)**, whereas
    /// [`BatchSampler::sample`](crate::BatchSampler::sample) records its tokens itself. Every draw
    /// has fresh noise, accepted or not.
    ///
    /// # Errors
    ///
    /// If the row has NaN or +inf or allows no token, if its length differs from the first row's,
    /// if the parameters, history or mask do not fit that length, or if the history is at its
    /// limit. An error changes nothing.
    pub fn sample<T: Logit>(&mut self, logits: &[T]) -> Result<u32> {
        self.draw(logits).map(|draw| draw.token())
    }

    /// [`sample`](Self::sample), with the logprobs that the parameters ask for.
    ///
    /// # Errors
    ///
    /// As for [`sample`](Self::sample).
    pub fn draw<T: Logit>(&mut self, logits: &[T]) -> Result<Draw<'_>> {
        if let Progress::Running(slot) = &mut self.progress {
            progress::make_room(slot)?;
        }
        let slot = self.progress.slot(logits.len())?;
        self.top
            .resize(slot.params.top_logprobs(), TopToken::default());
        let input = Input::new(T::erase(logits));
        self.outcome = self
            .workspace
            .step(input, slot.view(), &Job::new(Task::Draw), &mut self.top)
            .outcome;
        RowError::check(&self.outcome)?;

        let Outcome {
            token, mu_shift, ..
        } = self.outcome;
        self.drawn = slot.params.has_mirostat().then_some((token, mu_shift));
        if let Cow::Owned(slot) = slot {
            self.progress = Progress::Running(slot);
        }
        self.advance_step(1);
        self.unaccepted = self.unaccepted.saturating_add(1);
        Ok(Draw::new(&self.outcome, &self.top)?)
    }

    /// Records a token, drawn or not, so that penalties and bans see it. Tokens accepted before the
    /// first draw are the prompt. Only the token of the last draw moves Mirostat's `mu`.
    ///
    /// # Errors
    ///
    /// If the token is outside the vocabulary, or the history is at its limit.
    pub fn accept(&mut self, token: u32) -> Result<()> {
        self.progress.push(token)?;
        if let (Some((drawn, shift)), Progress::Running(slot)) =
            (self.drawn.take(), &mut self.progress)
            && drawn == token
        {
            slot.set_mu_shift(shift);
        }
        if std::mem::take(&mut self.unaccepted) > 0 {
            // Both the draw and the push moved the step on, but one token takes one step.
            self.advance_step(-1);
        }
        Ok(())
    }

    /// Takes back the last `count` accepted tokens, and any draws since. The same logits then give
    /// the same tokens again.
    ///
    /// # Errors
    ///
    /// If there are fewer than `count`. After the first draw, the prompt cannot be taken back.
    pub fn roll_back(&mut self, count: usize) -> Result<()> {
        self.progress.roll_back(count)?;
        self.drawn = None;
        let unaccepted = std::mem::take(&mut self.unaccepted);
        self.advance_step(unaccepted.cast_signed().wrapping_neg());
        Ok(())
    }

    fn advance_step(&mut self, steps: i32) {
        if let Progress::Running(slot) = &mut self.progress {
            slot.header.state.step = slot.header.state.step.wrapping_add_signed(steps);
        }
    }

    /// Allows only some tokens, as [`BatchSampler::set_mask`](crate::BatchSampler::set_mask) does.
    ///
    /// # Errors
    ///
    /// If the mask does not fit the vocabulary. Before the first row, the draw reports that.
    pub fn set_mask(&mut self, mask: Option<&[u32]>) -> Result<()> {
        self.progress.set_mask(mask)
    }

    /// Changes the parameters. The sequence goes on as if it had had them from the start, but for
    /// Mirostat's `mu`: it is kept while Mirostat stays on, and otherwise starts afresh.
    ///
    /// # Errors
    ///
    /// If they do not fit the vocabulary. Before the first row, the draw reports that.
    pub fn set_params(&mut self, params: &SamplingParams) -> Result<()> {
        self.progress.set_params(params)
    }

    /// The row that the next draw would rank: `logits` after biases, penalties, bans and the mask.
    /// The kernels compute the same bits.
    ///
    /// # Errors
    ///
    /// If the row has NaN or +inf, or its length does not fit the sampler.
    pub fn penalized_logits<T: Logit>(&self, logits: &[T]) -> Result<Vec<f32>> {
        self.describe(logits)?.into_edited()
    }

    /// Every token that the next draw could give, best first.
    ///
    /// # Errors
    ///
    /// If the row has NaN or +inf or allows no token, or its length does not fit the sampler.
    pub fn distribution<T: Logit>(&self, logits: &[T]) -> Result<Vec<TokenLogprob>> {
        self.describe(logits)?.into_distribution()
    }

    pub(crate) fn describe<T: Logit>(&self, logits: &[T]) -> Result<Described> {
        let slot = self.progress.slot(logits.len())?;
        Ok(Workspace::default().describe(T::erase(logits), slot.view()))
    }

    /// Each token in the penalties' window and how often it occurs there, in no particular order.
    /// Empty when penalties are off.
    pub fn penalty_counts(&self) -> Vec<(u32, u32)> {
        self.progress.penalty_counts()
    }

    /// The parameters.
    pub fn params(&self) -> &SamplingParams {
        self.progress.params()
    }

    /// The rules in canonical form, for comparing with another sampler's.
    pub fn identity(&self) -> SamplerIdentity {
        SamplerIdentity::of(self.params())
    }

    /// Whether the most likely token is always chosen. Penalties and bans still apply.
    pub fn is_greedy(&self) -> bool {
        self.params().is_greedy()
    }

    /// Whether tokens come from the plain softmax at some temperature, with no filter, penalty, bias
    /// or ban. Engines have their cheapest drafts for that case. It is not a test of eligibility:
    /// [verification](crate::BatchSampler::verify) is exact under all parameters.
    pub fn is_spec_sampling(&self) -> bool {
        let plain = SamplingParams::builder()
            .temperature(self.temperature())
            .build();
        !self.is_greedy()
            && SamplerConfig::of(self.params()).has_neutral_penalties()
            && plain.is_ok_and(|plain| {
                SamplerIdentity::of(&plain)
                    .mismatch(&self.identity())
                    .is_none()
            })
    }

    getters!(
        temperature: f32, top_k: usize, top_p: f32, min_p: f32, penalty_last_n: usize,
        penalty_repeat: f32, penalty_freq: f32, penalty_present: f32, seed: u64
    );
}
