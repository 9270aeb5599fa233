//! What a call returns.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use sampler_host::{Draw, RowError, TokenLogprob};

use crate::array::{Origin, Values};
use crate::error;

/// Stands where an array has no token. No vocabulary has it.
const NO_TOKEN: i64 = -1;

/// An owned [`Draw`].
pub struct Drawn {
    token: u32,
    logprob: Option<TokenLogprob>,
    pub top: Vec<TokenLogprob>,
    named: Vec<f32>,
    kept: Option<usize>,
}

pub type Outcome = Result<Drawn, RowError>;

pub fn outcomes(draws: &sampler_host::Draws) -> Vec<Outcome> {
    let owned = |draw: Draw| Drawn {
        token: draw.token(),
        logprob: draw.logprob(),
        top: draw.top().collect(),
        named: draw.named_logprobs().map(|(_, logprob)| logprob).collect(),
        kept: draw.kept(),
    };
    draws.iter().map(|draw| draw.map(owned)).collect()
}

/// The results of a call, with an element for each row. Each array is made when it is read, in the
/// framework and on the device of the logits.
#[pyclass(frozen, module = "token_sampler")]
pub struct Draws {
    pub outcomes: Vec<Outcome>,
    pub seeds: Vec<u64>,
    pub origin: Origin,
}

type Column = PyResult<Py<PyAny>>;
type OptionalColumn = PyResult<Option<Py<PyAny>>>;

#[pymethods]
impl Draws {
    /// The tokens, as int64. A row that gave none has -1.
    #[getter]
    fn tokens(&self, py: Python) -> Column {
        let tokens = self.each(NO_TOKEN, |drawn| Some(drawn.token.into()));
        self.column(py, Values::integers(tokens))
    }

    /// The seeds, as uint64. Pass them as `seed` to draw the same again. If one seed served all rows,
    /// pass that one instead, since it also gave each row its `index`.
    #[getter]
    fn seeds(&self, py: Python) -> Column {
        self.column(py, Values::Uint64(self.seeds.clone()))
    }

    /// The tokens' logprobs, as float32, or None if no row has one. A row without one has NaN.
    #[getter]
    fn logprobs(&self, py: Python) -> OptionalColumn {
        let logprobs = self.each(f32::NAN, |drawn| Some(drawn.logprob?.logprob));
        let column = || self.column(py, Values::Float32(logprobs.collect()));
        self.has_logprobs().then(column).transpose()
    }

    /// The tokens' ranks from 1, where there are logprobs, and 0 elsewhere.
    #[getter]
    fn ranks(&self, py: Python) -> OptionalColumn {
        let ranks = self.each(0, |drawn| Some(drawn.logprob?.rank.into()));
        let column = || self.column(py, Values::integers(ranks));
        self.has_logprobs().then(column).transpose()
    }

    /// Each row's most likely tokens, best first. Shorter rows end in -1.
    #[getter]
    fn top_tokens(&self, py: Python) -> OptionalColumn {
        let (top, width) = self.padded(|drawn| &drawn.top);
        let tokens = top.map(|top| top.map_or(NO_TOKEN, |it| it.id.into()));
        self.table(py, Values::integers(tokens), width)
    }

    /// The logprobs of `top_tokens`. Shorter rows end in -inf.
    #[getter]
    fn top_logprobs(&self, py: Python) -> OptionalColumn {
        let (top, width) = self.padded(|drawn| &drawn.top);
        let logprobs = top.map(|top| top.map_or(f32::NEG_INFINITY, |it| it.logprob));
        self.table(py, Values::Float32(logprobs.collect()), width)
    }

    /// The logprobs of each row's `logprob_token_ids`, in their order. Shorter rows end in NaN.
    #[getter]
    fn named_logprobs(&self, py: Python) -> OptionalColumn {
        let (named, width) = self.padded(|drawn| &drawn.named);
        let logprobs = named.map(|named| named.copied().unwrap_or(f32::NAN));
        let table = self.table(py, Values::Float32(logprobs.collect()), width)?;
        Ok(table.filter(|_| width > 0))
    }

    /// How many tokens the filters kept, with `count_kept` or processed logprobs, and 0 elsewhere.
    #[getter]
    fn kept(&self, py: Python) -> OptionalColumn {
        let counts = self.each(0, |drawn| Some(drawn.kept? as i64));
        let column = || self.column(py, Values::integers(counts));
        let is_counted = self.drawn().any(|drawn| drawn.kept.is_some());
        is_counted.then(column).transpose()
    }

    /// Why rows gave no token, by row.
    #[getter]
    fn errors(&self) -> BTreeMap<usize, String> {
        let worded = |(row, error): (usize, RowError)| (row, error.to_string());
        self.failures().map(worded).collect()
    }

    /// The rows that a shard's messages could not carry. Gather them, and `sample` with the same slots.
    #[getter]
    fn needs_whole_row(&self) -> Vec<usize> {
        let left = self
            .failures()
            .filter(|(_, error)| *error == RowError::NeedsWholeRow);
        left.map(|(row, _)| row).collect()
    }

    fn __len__(&self) -> usize {
        self.outcomes.len()
    }

    fn __repr__(&self) -> String {
        let tokens = self.each(NO_TOKEN, |drawn| Some(drawn.token.into()));
        format!("Draws(tokens={:?})", Vec::from_iter(tokens))
    }
}

impl Draws {
    /// Hands the results to Python. With `check`, a bad row raises an exception that carries them.
    pub fn finish(self, py: Python, check: bool) -> error::Result<Py<Self>> {
        let failure = self.failures().next().filter(|_| check);
        let draws = Py::new(py, self)?;
        let Some((row, cause)) = failure else {
            return Ok(draws);
        };
        let exception = error::RowError::new_err(format!("row {row}: {cause}"));
        exception.value(py).setattr("draws", draws)?;
        Err(exception.into())
    }

    fn failures(&self) -> impl Iterator<Item = (usize, RowError)> {
        let failure = |(row, outcome): (usize, &Outcome)| match *outcome {
            Ok(_) | Err(RowError::Skipped) => None,
            Err(error) => Some((row, error)),
        };
        self.outcomes.iter().enumerate().filter_map(failure)
    }

    fn drawn(&self) -> impl Iterator<Item = &Drawn> {
        self.outcomes.iter().flatten()
    }

    fn has_logprobs(&self) -> bool {
        self.drawn().any(|drawn| drawn.logprob.is_some())
    }

    fn each<T: Copy>(&self, missing: T, get: fn(&Drawn) -> Option<T>) -> impl Iterator<Item = T> {
        let value = move |outcome: &Outcome| outcome.as_ref().ok().and_then(get).unwrap_or(missing);
        self.outcomes.iter().map(value)
    }

    /// A list of each row's, one after another and all as long as the longest, and that length.
    fn padded<'a, T: 'a>(
        &'a self,
        list: fn(&Drawn) -> &[T],
    ) -> (impl Iterator<Item = Option<&'a T>>, usize) {
        let width = self.drawn().map(|it| list(it).len()).max().unwrap_or(0);
        let values = self.outcomes.iter().flat_map(move |outcome| {
            (0..width).map(move |place| list(outcome.as_ref().ok()?).get(place))
        });
        (values, width)
    }

    fn column(&self, py: Python, values: Values) -> Column {
        self.origin.array(py, values, &[self.outcomes.len()])
    }

    fn table(&self, py: Python, values: Values, width: usize) -> OptionalColumn {
        let shape = [self.outcomes.len(), width];
        let table = || self.origin.array(py, values, &shape);
        self.has_logprobs().then(table).transpose()
    }
}
