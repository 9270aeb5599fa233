//! The audit of draw methods, and the replay of other samplers.

use std::convert::identity;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sampler_host::audit::{self as library, Findings, Plot, Subject};
use sampler_host::replay::{self, Card, Probs, Softmax};
use sampler_host::{SamplingParamsBuilder, Sequence, bf16, f16};

use crate::array::Values;
use crate::error::{Error, Result};
use crate::requests::Requests;
use crate::rows::{Dtype, Rows};

/// What finite precision does to each draw method. It prints as a table, and a notebook shows its plot.
#[pyclass(frozen, module = "token_sampler")]
pub struct Audit {
    table: String,
    json: String,
    /// Effective over true probability, with a panel for each method.
    #[pyo3(get)]
    svg: String,
}

#[pymethods]
impl Audit {
    /// A dict for each row, as `sampler audit --json --ids` prints it.
    #[getter]
    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("json")?.call_method1("loads", (&self.json,))
    }

    fn __repr__(&self) -> &str {
        &self.table
    }

    fn _repr_svg_(&self) -> &str {
        &self.svg
    }
}

/// Works out which tokens each draw method loses on each row, and how far it is from the truth.
///
/// The keywords are those of `sample`, but an unset temperature is 1. With `probs`, the rows are
/// probabilities and are audited as they are. `measure` also draws that many tokens with each method,
/// from `seed` or 0. `softmax` is what `torch.backends.cpu.get_cpu_capability()` says.
#[pyfunction]
#[pyo3(signature = (logits, *, probs=false, methods=None, measure=None, softmax="avx512", **keywords))]
pub fn audit(
    py: Python,
    logits: &Bound<PyAny>,
    probs: bool,
    methods: Option<Vec<String>>,
    measure: Option<u32>,
    softmax: &str,
    keywords: Option<&Bound<PyDict>>,
) -> Result<Audit> {
    let rows = Rows::borrow("logits", logits, None)?;
    let requests = Requests::read(keywords, Some(rows.count))?;
    let (subjects, softmax) = (subjects(methods)?, parse_softmax(softmax)?);
    if rows.count == 0 || subjects.is_empty() || measure == Some(0) {
        let problem = "an audit needs at least one row and one method, and `measure` at least 1";
        return Err(Error::of_value(problem));
    }

    let (mut all, mut plot) = (Vec::new(), Plot::default());
    for row in 0..rows.count {
        // Whoever audits a draw wants one, so an unset temperature means 1 and not greedy.
        let mut fields = requests.fields(row);
        fields.temperature.get_or_insert(1.0);
        let seed = fields.seed.take().unwrap_or(0);
        let sequence = requests.sequence_with(row, fields);
        let sequence = sequence.map_err(|error| Error::in_row(row, error))?;
        let audit = py.detach(|| audit_row(&rows, row, probs, &sequence, softmax))?;
        let mut methods = Vec::new();
        for &subject in &subjects {
            let measured = |draws| audit.measure(subject, draws, seed, || ());
            let (report, measured) = py.detach(|| (audit.report(subject), measure.map(measured)));
            methods.push((report, measured.transpose()?));
            py.check_signals()?;
        }
        let findings = Findings::new(row, &audit, methods);
        py.detach(|| plot.add(&audit, &findings));
        let json = serde_json::to_string(&findings.figures(true)).map_err(Error::of_value)?;
        all.push((findings.to_string(), json));
    }
    let (tables, lines): (String, Vec<_>) = all.into_iter().unzip();
    Ok(Audit {
        table: tables + Findings::KEY,
        json: format!("[{}]", lines.join(",")),
        svg: plot.to_string(),
    })
}

fn audit_row(
    rows: &Rows,
    row: usize,
    holds_probs: bool,
    sequence: &Sequence,
    softmax: Softmax,
) -> Result<library::Audit> {
    let audit = if holds_probs {
        let plain = SamplingParamsBuilder::default().temperature(1.0);
        if *sequence.params().fields() != plain || sequence.mask().is_some() {
            let problem = "with `probs`, the only parameter is `seed`: pass logits to filter them";
            return Err(Error::of_value(problem));
        }
        probs(rows, row..row + 1)?.and_then(library::Audit::from_probs)
    } else {
        let logits = rows.copy(row..row + 1, |logit| logit as f32)?;
        library::Audit::from_sequence(&logits, sequence, softmax)
    };
    audit.map_err(|error| Error::of_value(format_args!("row {row}: {error}")))
}

fn subjects(names: Option<Vec<String>>) -> Result<Vec<Subject>> {
    let Some(names) = names else {
        return Ok(Subject::all().collect());
    };
    let mut subjects = Vec::new();
    for name in names {
        let subject = match Subject::all().find(|subject| subject.name() == name) {
            Some(subject) => subject,
            None => Subject::Replayed(name.parse()?),
        };
        if !subjects.contains(&subject) {
            subjects.push(subject);
        }
    }
    Ok(subjects)
}

fn parse_softmax(name: &str) -> Result<Softmax> {
    match name.to_ascii_lowercase().as_str() {
        "avx512" => Ok(Softmax::Avx512),
        "avx2" => Ok(Softmax::Avx2),
        _ => Err(Error::of_value(format_args!(
            "`softmax` must be 'avx512' or 'avx2', not {name:?}"
        ))),
    }
}

/// Probabilities in the array's own type, which changes the tokens. The outer error is the copy's.
fn probs(rows: &Rows, range: Range<usize>) -> Result<Result<Probs, replay::Error>> {
    Ok(match rows.dtype {
        Dtype::F64 => Probs::batch(&rows.copy(range, identity)?, rows.vocab),
        Dtype::F32 => Probs::batch(&rows.copy(range, |p| p as f32)?, rows.vocab),
        Dtype::F16 => Probs::batch(&rows.copy(range, f16::from_f64)?, rows.vocab),
        Dtype::Bf16 => Probs::batch(&rows.copy(range, bf16::from_f64)?, rows.vocab),
    })
}

/// Another sampler's generator, as `torch.manual_seed(seed)` leaves it.
///
/// For the CUDA methods, `card` is `(multi_processor_count, max_threads_per_multi_processor)`, and
/// `cuda_offset` is what the generator's `get_offset()` says.
#[pyclass(frozen, module = "token_sampler")]
pub struct Replay(Mutex<replay::Replay>);

#[pymethods]
impl Replay {
    #[new]
    #[pyo3(signature = (seed, method="torch-cpu", *, card=None, cuda_offset=0))]
    fn new(seed: u64, method: &str, card: Option<(u32, u32)>, cuda_offset: u64) -> Result<Self> {
        let card = card.map(|(sms, threads)| Card::new(sms, threads));
        let replay = replay::Replay::new(method.parse()?, seed)
            .with_card(card.transpose()?.unwrap_or_default())
            .with_cuda_offset(cuda_offset)?;
        Ok(Self(Mutex::new(replay)))
    }

    /// The tokens of the next `torch.multinomial(probs, num_samples)`, in the same shape.
    ///
    /// Where a uniform passes the end of a CDF, the token is the vocabulary's size, as in torch.
    #[pyo3(signature = (probs, num_samples=1))]
    fn multinomial(
        &self,
        py: Python,
        probs: &Bound<PyAny>,
        num_samples: usize,
    ) -> Result<Py<PyAny>> {
        let rows = Rows::borrow("probs", probs, None)?;
        let tokens = py.detach(|| -> Result<_> {
            let probs = self::probs(&rows, 0..rows.count)??;
            let mut replay = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(replay.draw(&probs, num_samples)?)
        })?;
        let id = |token: Option<u32>| token.map_or(rows.vocab as i64, i64::from);
        let tokens = Values::integers(tokens.into_iter().map(id));
        let shape = &[rows.count, num_samples][usize::from(rows.is_flat)..];
        Ok(rows.origin.array(py, tokens, shape)?)
    }
}
