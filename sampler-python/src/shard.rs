//! Rows that are split over ranks.

use std::slice;

use dlpark::ffi::{DLDataTypeCode, DLDeviceType};
use dlpark::python::from_dlpack;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::array::{Origin, Values};
use crate::backend::with_threads;
use crate::batch::BatchSampler;
use crate::draws::{Draws, outcomes};
use crate::error::{Error, Result, reserve};
use crate::pairs::Call;
use crate::rows::Rows;
use crate::values::read;

/// The slice of the vocabulary that a rank holds: the ids from `start` up to `end`, where those past
/// the vocabulary are padding. `top_k` (64), `logprobs` (20) and `exchanges` (2) fix the size and the
/// number of the messages, and must be the same on all ranks.
#[pyclass(frozen, module = "token_sampler")]
pub struct Shard(pub sampler_host::Shard);

#[pymethods]
impl Shard {
    #[new]
    #[pyo3(signature = (rank, ranks, start, end, *, top_k=None, logprobs=None, exchanges=None))]
    fn new(
        rank: &Bound<PyAny>,
        ranks: &Bound<PyAny>,
        start: &Bound<PyAny>,
        end: &Bound<PyAny>,
        top_k: Option<&Bound<PyAny>>,
        logprobs: Option<&Bound<PyAny>>,
        exchanges: Option<&Bound<PyAny>>,
    ) -> Result<Self> {
        let tokens = read("start", start)?..read("end", end)?;
        let mut shard =
            sampler_host::Shard::new(read("rank", rank)?, read("ranks", ranks)?, tokens);
        for (name, given, field) in [
            ("top_k", top_k, &mut shard.top_k),
            ("logprobs", logprobs, &mut shard.logprobs),
            ("exchanges", exchanges, &mut shard.exchanges),
        ] {
            if let Some(given) = given {
                *field = read(name, given)?;
            }
        }
        Ok(Self(shard))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

pub fn offer(sampler: &BatchSampler, py: Python, Call { rows, pairs }: Call) -> Result<Py<PyAny>> {
    let origin = rows.origin.clone_ref(py);
    let words = sampler.with(py, |state| {
        // A slot that is not in use is refused by the merge, so that the other ranks hear of it.
        let seeds = state.seeds_of(&pairs).unwrap_or_default();
        let words = state.backend.run(&rows, |sampler| {
            rows.with_logits(0..rows.count, |logits| {
                Ok(sampler.offer(logits, &pairs)?.to_vec())
            })
        })?;
        state.offered = Some((seeds, origin));
        Ok(words)
    })?;
    message(py, &rows.origin, words)
}

pub fn answer(sampler: &BatchSampler, rows: Rows, offers: &Bound<PyAny>) -> Result<Py<PyAny>> {
    let (py, offers) = (offers.py(), words_of("offers", offers)?);
    let words = sampler.with(py, |state| {
        state.backend.run(&rows, |sampler| {
            rows.with_logits(0..rows.count, |logits| {
                Ok(sampler.answer(logits, &offers)?.to_vec())
            })
        })
    })?;
    message(py, &rows.origin, words)
}

pub fn merge(sampler: &BatchSampler, gathered: &Bound<PyAny>) -> Result<Draws> {
    let words = words_of("gathered", gathered)?;
    sampler.with(gathered.py(), |state| {
        let library = &mut state.backend.sampler;
        let outcomes = with_threads(|| Ok(outcomes(library.merge(&words)?)))?;
        let offered = state.offered.take();
        let (seeds, origin) = offered.ok_or_else(|| Error::of_value("the last `offer` failed"))?;
        Ok(Draws {
            outcomes,
            seeds,
            origin,
        })
    })
}

/// A message as an int32 array, where the call's logits are.
fn message(py: Python, origin: &Origin, words: Vec<u32>) -> Result<Py<PyAny>> {
    let shape = [words.len()];
    Ok(origin.array(py, Values::Int32(words), &shape)?)
}

/// A copy of gathered messages, which may have any shape.
fn words_of(name: &str, array: &Bound<PyAny>) -> Result<Vec<u32>> {
    static EXPORT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let export = EXPORT.import(array.py(), "token_sampler._arrays", "export_from_host")?;
    let capsule = export.call1((name, array))?;
    let tensor = from_dlpack(capsule.as_borrowed(), None, None)?;
    let malformed = |error| Error::of_value(format_args!("`{name}` is malformed: {error}"));
    let view = tensor.validate().map_err(malformed)?;
    let dtype = view.dtype();
    if (dtype.code, dtype.bits, dtype.lanes) != (DLDataTypeCode::INT, 32, 1) {
        return Err(Error::of_type(format_args!("`{name}` must be int32")));
    }
    let (mut len, strides) = (1i64, view.strides_or_compact().map_err(malformed)?);
    let mut is_readable = matches!(
        view.device().device_type,
        DLDeviceType::CPU | DLDeviceType::CUDAHOST
    );
    for (&extent, &stride) in view.shape().iter().zip(&*strides).rev() {
        is_readable &= extent <= 1 || stride == len;
        len = len.saturating_mul(extent);
    }
    if len == 0 {
        return Ok(Vec::new());
    }
    let start = view.data_ptr().cast::<u32>();
    let first = start.wrapping_byte_add(view.byte_offset() as usize);
    if !is_readable || start.is_null() || !first.is_aligned() {
        let problem = format_args!("`{name}` must be contiguous, and a tensor or on the CPU");
        return Err(Error::of_value(problem));
    }
    let mut words = reserve(len as usize)?;
    // SAFETY: the array is that many aligned words of host memory, which `tensor` keeps alive.
    words.extend(unsafe { slice::from_raw_parts(first, len as usize) });
    Ok(words)
}
