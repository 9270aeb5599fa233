//! The sampler with slots.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sampler_host::{BatchSampler as Library, Capacity, Logits, Pair};

use crate::array::Values;
use crate::backend::{Backend, Place};
use crate::draws::{Draws, Outcome, outcomes};
use crate::error::{Error, Result};
use crate::pairs::{Call, Slot};
use crate::requests::{Mask, Params, Requests};
use crate::rows::Rows;
use crate::shard::{self, Shard};
use crate::state::State;
use crate::values::read;

/// Keeps each sequence's parameters and history in a slot, and records the tokens that it draws.
///
/// It holds `slots` sequences, 1 by default, each of up to `history` tokens of prompt and output, 8,192
/// by default. Threads may share a sampler, and take turns.
#[pyclass(frozen, module = "token_sampler")]
pub struct BatchSampler(Mutex<State>);

#[pymethods]
impl BatchSampler {
    #[new]
    #[pyo3(signature = (vocab, *, slots=None, history=None, device=None, shard=None))]
    fn new(
        vocab: &Bound<PyAny>,
        slots: Option<&Bound<PyAny>>,
        history: Option<&Bound<PyAny>>,
        device: Option<&Bound<PyAny>>,
        shard: Option<PyRef<Shard>>,
    ) -> Result<Self> {
        let mut capacity = resize(slots, history)?(Capacity::new(read("vocab", vocab)?));
        capacity.shard = shard.map(|shard| shard.0);
        let place = match device {
            Some(device) => device.str()?.to_string_lossy().parse()?,
            None => Place::Cpu,
        };
        let backend = vocab.py().detach(|| Backend::new(place, capacity))?;
        Ok(Self(Mutex::new(State {
            backend,
            seeds: HashMap::new(),
            offered: None,
        })))
    }

    /// The device: 'cpu' or 'cuda:N'.
    #[getter]
    fn device(&self, py: Python) -> Result<String> {
        self.with(py, |state| Ok(state.backend.place.to_string()))
    }

    /// Makes room for more or longer sequences. It rebuilds every slot, so grow in large steps.
    #[pyo3(signature = (*, slots=None, history=None))]
    fn grow(
        &self,
        py: Python,
        slots: Option<&Bound<PyAny>>,
        history: Option<&Bound<PyAny>>,
    ) -> Result<()> {
        let resize = resize(slots, history)?;
        self.change(py, |sampler| sampler.grow(resize(*sampler.capacity())))
    }

    /// Puts a sequence in a free slot, and returns the slot. The keywords are those of `sample`, each
    /// with one value. Without a `seed` it gets a random one, which a shard refuses.
    #[pyo3(signature = (**keywords))]
    fn insert(&self, py: Python, keywords: Option<&Bound<PyDict>>) -> Result<u32> {
        let requests = Requests::read(keywords, None)?;
        self.with(py, |state| {
            if state.backend.sampler.capacity().shard.is_some() && requests.fields(0).seed.is_none()
            {
                return Err(Error::of_type(
                    "a shard needs a `seed`, the same on all ranks",
                ));
            }
            state.insert(&requests.sequence(0)?)
        })
    }

    /// Frees a slot.
    fn remove(&self, py: Python, slot: Slot) -> Result<()> {
        self.with(py, |state| {
            state.backend.sampler.remove(slot.0)?;
            state.seeds.remove(&slot.0);
            Ok(())
        })
    }

    /// Copies a sequence into a free slot, and returns that. Each `index` has noise of its own.
    fn fork(&self, py: Python, slot: Slot, index: &Bound<PyAny>) -> Result<u32> {
        let index = read("index", index)?;
        self.with(py, |state| {
            let copy = state.backend.sampler.fork(slot.0, index)?;
            state.seeds.insert(copy, state.seed(slot.0)?);
            Ok(copy.to_raw())
        })
    }

    /// Records a forced token, as if it had been drawn.
    fn push(&self, py: Python, slot: Slot, token: &Bound<PyAny>) -> Result<()> {
        let token = read("token", token)?;
        self.change(py, |sampler| sampler.push(slot.0, token))
    }

    /// Takes back the last `count` tokens of the output, and their steps.
    fn roll_back(&self, py: Python, slot: Slot, count: &Bound<PyAny>) -> Result<()> {
        let count = read("count", count)?;
        self.change(py, |sampler| sampler.roll_back(slot.0, count))
    }

    /// Replaces all of a sequence's parameters. The seed stays unless another is given.
    #[pyo3(signature = (slot, **params))]
    fn set_params(&self, py: Python, slot: Slot, params: Option<&Bound<PyDict>>) -> Result<()> {
        let mut fields = Params::read(params)?;
        self.with(py, |state| {
            let seed = *fields.seed.get_or_insert(state.seed(slot.0)?);
            let params = fields.build()?;
            state.fit(&params)?;
            state.backend.sampler.set_params(slot.0, &params)?;
            state.seeds.insert(slot.0, seed);
            Ok(())
        })
    }

    /// Allows only some tokens, until the mask is replaced or lifted with None. Bit `id % 32` of word
    /// `id // 32` allows token `id`, as in XGrammar and llguidance.
    fn set_mask(&self, py: Python, slot: Slot, mask: &Bound<PyAny>) -> Result<()> {
        let mask: Option<Mask> = read("mask", mask)?;
        let words = mask.as_ref().map(|Mask(words)| &words[..]);
        self.change(py, |sampler| sampler.set_mask(slot.0, words))
    }

    /// A slot's sequence as JSON, which `restore` and Rust's `Sequence` read.
    fn save(&self, py: Python, slot: Slot) -> Result<String> {
        self.with(py, |state| {
            let sequence = state.backend.sampler.save(slot.0)?;
            serde_json::to_string(&sequence).map_err(Error::of_value)
        })
    }

    /// Puts a saved sequence in a free slot, and returns the slot. Its tokens go on unchanged.
    fn restore(&self, py: Python, snapshot: &str) -> Result<u32> {
        self.with(py, |state| {
            let refusal = |error| Error::of_value(format_args!("`snapshot` is damaged: {error}"));
            state.insert(&serde_json::from_str(snapshot).map_err(refusal)?)
        })
    }

    /// Draws a token for each of `slots` and records it there.
    ///
    /// Slot `i` reads row `i`, or `rows[i]` if that is given. A slot of None is skipped.
    #[pyo3(signature = (logits, slots, *, rows=None, stream=None, check=true))]
    fn sample(
        &self,
        logits: &Bound<PyAny>,
        slots: &Bound<PyAny>,
        rows: Option<&Bound<PyAny>>,
        stream: Option<&Bound<PyAny>>,
        check: bool,
    ) -> Result<Py<Draws>> {
        let call = Call::read(logits, slots, rows, stream)?;
        let draws = self.run(logits.py(), call, |sampler, logits, pairs| {
            Ok(outcomes(sampler.sample(logits, pairs)?))
        })?;
        draws.finish(logits.py(), check)
    }

    /// Starts a shard's `sample`, from its slice of each row. All-gather the int32 message.
    #[pyo3(signature = (logits, slots, *, rows=None, stream=None))]
    fn offer(
        &self,
        logits: &Bound<PyAny>,
        slots: &Bound<PyAny>,
        rows: Option<&Bound<PyAny>>,
        stream: Option<&Bound<PyAny>>,
    ) -> Result<Py<PyAny>> {
        shard::offer(self, logits.py(), Call::read(logits, slots, rows, stream)?)
    }

    /// With two exchanges, takes the same logits and all ranks' offers. All-gather the message.
    #[pyo3(signature = (logits, offers, *, stream=None))]
    fn answer(
        &self,
        logits: &Bound<PyAny>,
        offers: &Bound<PyAny>,
        stream: Option<&Bound<PyAny>>,
    ) -> Result<Py<PyAny>> {
        shard::answer(self, Rows::borrow("logits", logits, stream)?, offers)
    }

    /// Takes all ranks' last messages, and draws and records what `sample` would from the whole rows.
    #[pyo3(signature = (gathered, *, check=true))]
    fn merge(&self, gathered: &Bound<PyAny>, check: bool) -> Result<Py<Draws>> {
        shard::merge(self, gathered)?.finish(gathered.py(), check)
    }

    /// The logprob of `tokens[i]` in the distribution that `slots[i]` would draw from next. Nothing is
    /// recorded.
    #[pyo3(signature = (logits, slots, tokens, *, rows=None, stream=None, check=true))]
    fn score_processed(
        &self,
        logits: &Bound<PyAny>,
        slots: &Bound<PyAny>,
        tokens: &Bound<PyAny>,
        rows: Option<&Bound<PyAny>>,
        stream: Option<&Bound<PyAny>>,
        check: bool,
    ) -> Result<Py<Draws>> {
        let tokens: Vec<u32> = read("tokens", tokens)?;
        let call = Call::read(logits, slots, rows, stream)?;
        let draws = self.run(logits.py(), call, |sampler, logits, pairs| {
            Ok(outcomes(sampler.score_processed(logits, pairs, &tokens)?))
        })?;
        draws.finish(logits.py(), check)
    }

    /// Every token that the slot could draw next from one row, best first, and their logprobs.
    #[pyo3(signature = (logits, slot, *, stream=None))]
    fn distribution(
        &self,
        py: Python,
        logits: &Bound<PyAny>,
        slot: Slot,
        stream: Option<&Bound<PyAny>>,
    ) -> Result<(Py<PyAny>, Py<PyAny>)> {
        let rows = Rows::borrow("logits", logits, stream)?;
        if rows.count != 1 {
            let problem = format_args!("`logits` must be one row, not {}", rows.count);
            return Err(Error::of_value(problem));
        }
        let kept = self.with(py, |state| {
            state.backend.run(&rows, |sampler| {
                let pair = Pair::new(0, slot.0);
                rows.with_logits(0..1, |logits| Ok(sampler.distribution(logits, pair)?))
            })
        })?;
        let tokens = Values::integers(kept.iter().map(|token| token.id.into()));
        let logprobs = Values::Float32(kept.iter().map(|token| token.logprob).collect());
        let array = |values| rows.origin.array(py, values, &[kept.len()]);
        Ok((array(tokens)?, array(logprobs)?))
    }
}

impl BatchSampler {
    /// Gives up the GIL before it takes the lock, so that no thread holds one and waits for the other.
    pub fn with<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut State) -> Result<T> + Send,
    ) -> Result<T> {
        py.detach(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    fn change(
        &self,
        py: Python,
        change: impl FnOnce(&mut dyn Library) -> sampler_host::Result<()> + Send,
    ) -> Result<()> {
        self.with(py, |state| Ok(change(&mut *state.backend.sampler)?))
    }

    fn run(
        &self,
        py: Python,
        Call { rows, pairs }: Call,
        work: impl FnOnce(&mut dyn Library, Logits, &[Pair]) -> Result<Vec<Outcome>> + Send,
    ) -> Result<Draws> {
        let (outcomes, seeds) = self.with(py, |state| {
            let seeds = state.seeds_of(&pairs)?;
            let outcomes = state.backend.run(&rows, |sampler| {
                rows.with_logits(0..rows.count, |logits| work(sampler, logits, &pairs))
            })?;
            Ok((outcomes, seeds))
        })?;
        Ok(Draws {
            outcomes,
            seeds,
            origin: rows.origin,
        })
    }
}

/// Reads the sizes that are given, and returns what puts them in a capacity.
fn resize(
    slots: Option<&Bound<PyAny>>,
    history: Option<&Bound<PyAny>>,
) -> Result<impl FnOnce(Capacity) -> Capacity + use<>> {
    let slots = slots.map(|slots| read("slots", slots)).transpose()?;
    let history = history.map(|len| read("history", len)).transpose()?;
    Ok(move |old: Capacity| {
        old.slots(slots.unwrap_or(old.slots))
            .history(history.unwrap_or(old.history))
    })
}
