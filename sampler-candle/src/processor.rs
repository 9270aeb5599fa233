//! The replacement for candle's `LogitsProcessor`.

use std::sync::{Mutex, PoisonError};

use candle_core::{DType, Device, Error, Result, Tensor, bail};
use sampler_host::{Capacity, Draw, Pair, Sequence, SlotId, limits};

use crate::probabilities::edit_as_probabilities;
use crate::rows::vocab_of;
use crate::{Sampling, TensorSampler};

/// The room for history that a sampler starts with, at the least.
const FIRST_ROOM: usize = 1024;

/// Draws the tokens of one sequence from tensors, as candle's type of this name does.
///
/// It draws from the same distribution, but a seed gives other tokens than in candle. They are those
/// that every back end of [`sampler_host`] gives for that seed.
///
/// The first tensor decides the device and the vocabulary. One that differs in either makes a new
/// sampler, which on a GPU takes far longer than a draw.
pub struct LogitsProcessor {
    /// Never locked. It makes the type `Sync`, as candle's is.
    state: Mutex<State>,
    /// candle's settings never look back. So their history may be dropped, and has no limit.
    needs_history: bool,
    has_probabilities: bool,
}

enum State {
    /// The settings are bad, which candle's constructors have no way to say.
    Refused(String),
    Waiting(Sequence),
    Running(Running),
}

struct Running {
    sampler: TensorSampler,
    slot: SlotId,
    /// Where the tensors come from.
    device: Device,
    /// Tokens of prompt and output.
    len: usize,
    temperature: f32,
}

impl LogitsProcessor {
    /// Greedy without a temperature or below 1e-7, and else sampling, with top-p if it is given.
    pub fn new(seed: u64, temperature: Option<f64>, top_p: Option<f64>) -> Self {
        let sampling = match (temperature, top_p) {
            (None | Some(..1e-7), _) => Sampling::ArgMax,
            (Some(temperature), None) => Sampling::All { temperature },
            (Some(temperature), Some(p)) => Sampling::TopP { p, temperature },
        };
        Self::from_sampling(seed, sampling)
    }

    /// A processor with any of candle's settings. If they are out of range, every draw says so.
    pub fn from_sampling(seed: u64, sampling: Sampling) -> Self {
        let state = match sampling.params(seed) {
            Ok(params) => State::Waiting(Sequence::new(params)),
            Err(error) => State::Refused(error.to_string()),
        };
        Self {
            state: Mutex::new(state),
            needs_history: false,
            has_probabilities: sampling.has_probabilities(),
        }
    }

    /// A processor with any parameters, and a prompt for penalties and bans to look back on. It records
    /// each token that it draws, so it also replaces `apply_repeat_penalty`.
    ///
    /// ```
    /// use candle_core::{Device, Tensor};
    /// use sampler_candle::LogitsProcessor;
    /// use sampler_candle::sampler_host::{SamplingParams, Sequence};
    ///
    /// let params = SamplingParams::builder().repetition_penalty(2.0).penalty_last_n(64).build()?;
    /// let mut processor = LogitsProcessor::from_sequence(Sequence::new(params).with_prompt([0]));
    /// let logits = Tensor::new(&[3f32, 2.0], &Device::Cpu)?;
    /// assert_eq!([processor.sample(&logits)?, processor.sample(&logits)?], [1, 0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_sequence(sequence: Sequence) -> Self {
        Self {
            state: Mutex::new(State::Waiting(sequence)),
            needs_history: true,
            has_probabilities: true,
        }
    }

    /// Draws a token from one row of logits, of the shape `[vocab]` or with leading dimensions of 1.
    ///
    /// # Errors
    ///
    /// The settings are out of range or do not fit the vocabulary, the tensor is not one row, the row
    /// has NaN or +inf or allows no token, or the device fails. The sequence is then unchanged.
    pub fn sample(&mut self, logits: &Tensor) -> Result<u32> {
        self.draw(logits).map(|draw| draw.token())
    }

    /// [`sample`](Self::sample), with the logprobs that the parameters ask for.
    ///
    /// # Errors
    ///
    /// As for `sample`.
    pub fn draw(&mut self, logits: &Tensor) -> Result<Draw<'_>> {
        self.ready_for(logits)?.draw(logits)
    }

    /// [`sample`](Self::sample), after `edit` has changed the row's probabilities at the temperature. As
    /// in candle, [`Sampling::ArgMax`] and [`Sampling::GumbelSoftmax`] do not call it.
    ///
    /// This copies the row to the host. Top-p then takes its part of what `edit` leaves, whereas candle's
    /// takes it of 1.
    ///
    /// # Errors
    ///
    /// As for `sample`, or `edit` leaves a probability that is negative or not finite.
    pub fn sample_f(&mut self, logits: &Tensor, edit: impl FnOnce(&mut [f32])) -> Result<u32> {
        if !self.has_probabilities {
            return self.sample(logits);
        }
        let running = self.ready_for(logits)?;
        let on_host = logits.to_device(&Device::Cpu)?.to_dtype(DType::F32)?;
        let mut row = on_host.flatten_all()?.to_vec1()?;
        edit_as_probabilities(&mut row, running.temperature, edit)?;
        Ok(running.draw(&Tensor::new(row, &Device::Cpu)?)?.token())
    }

    /// A sampler that fits the logits, and has room for one more token.
    fn ready_for(&mut self, logits: &Tensor) -> Result<&mut Running> {
        let vocab = vocab_of(logits)?;
        if logits.elem_count() != vocab {
            bail!(
                "`logits` has the shape {:?}, which is not one row; a `TensorSampler` takes batches",
                logits.dims()
            );
        }
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        let moved = match state {
            State::Refused(problem) => bail!("{problem}"),
            State::Waiting(sequence) => Some(sequence.clone()),
            State::Running(running) if running.fits(vocab, logits.device()) => None,
            State::Running(running) => Some(running.save(self.needs_history).map_err(Error::wrap)?),
        };
        if let Some(sequence) = moved {
            *state = State::Running(Running::start(&sequence, vocab, logits.device())?);
        }
        let State::Running(running) = state else {
            unreachable!("every other state has been started or refused")
        };
        running.make_room(self.needs_history).map_err(Error::wrap)?;
        Ok(running)
    }
}

impl Running {
    fn start(sequence: &Sequence, vocab: usize, device: &Device) -> Result<Self> {
        let (params, len) = (
            sequence.params(),
            sequence.prompt().len() + sequence.output().len(),
        );
        // The second slot lets `make_room` insert before it removes.
        let capacity = Capacity::new(vocab)
            .slots(2)
            .batch(1)
            .history(room_for(len));
        let mut sampler = TensorSampler::new(capacity.fitting(params), device)?;
        Ok(Self {
            slot: sampler.insert(sequence).map_err(Error::wrap)?,
            sampler,
            device: device.clone(),
            len,
            temperature: params
                .fields()
                .temperature
                .filter(|&value| value > 0.0)
                .unwrap_or(1.0),
        })
    }

    fn fits(&self, vocab: usize, device: &Device) -> bool {
        self.sampler.capacity().vocab == vocab && self.device.same_device(device)
    }

    fn save(&mut self, needs_history: bool) -> sampler_host::Result<Sequence> {
        let sequence = self.sampler.save(self.slot)?;
        if needs_history {
            return Ok(sequence);
        }
        Ok(Sequence::new(sequence.params().clone()).with_step(sequence.step()))
    }

    fn make_room(&mut self, needs_history: bool) -> sampler_host::Result<()> {
        let capacity = *self.sampler.capacity();
        if self.len < capacity.history {
            return Ok(());
        }
        if needs_history {
            return self.sampler.grow(capacity.history(room_for(self.len)));
        }
        let sequence = self.save(false)?;
        let emptied = self.sampler.insert(&sequence)?;
        self.len = 0;
        self.sampler
            .remove(std::mem::replace(&mut self.slot, emptied))
    }

    fn draw(&mut self, logits: &Tensor) -> Result<Draw<'_>> {
        let draws = self.sampler.sample(logits, &[Pair::new(0, self.slot)])?;
        let draw = draws.get(0).map_err(Error::wrap)?;
        self.len += 1;
        Ok(draw)
    }
}

fn room_for(len: usize) -> usize {
    len.saturating_mul(2).clamp(FIRST_ROOM, limits::MAX_HISTORY)
}
