//! The caller's array, borrowed through DLPack.

use std::ops::Range;
use std::slice;

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType};
use dlpark::python::{ImportedDlpack, from_dlpack};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use sampler_host::cuda::{DeviceLogits, DeviceSpan, DeviceValue, Stream};
use sampler_host::{Logit, Logits, Pair, SlotId, bf16, f16};

use crate::array::Origin;
use crate::backend::Place;
use crate::error::{Error, Result, reserve};

/// A broadcast view can claim any number of rows, and each has a result that takes memory.
const MAX_ROWS: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dtype {
    F64,
    F32,
    F16,
    Bf16,
}

/// Rows of logits or probabilities. The producer keeps them alive for as long as this lives.
pub struct Rows {
    pub count: usize,
    pub vocab: usize,
    pub dtype: Dtype,
    /// Whether the array has one dimension, and so one row.
    pub is_flat: bool,
    pub origin: Origin,
    /// The stream on which they are ready, if they lie on a GPU.
    pub stream: Option<Stream>,
    address: usize,
    /// Elements from one row to the next, and from one token to the next.
    strides: [isize; 2],
    _tensor: ImportedDlpack,
}

impl Rows {
    pub fn borrow(name: &str, array: &Bound<PyAny>, stream: Option<&Bound<PyAny>>) -> Result<Self> {
        static EXPORT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let export = EXPORT.import(array.py(), "token_sampler._arrays", "export")?;
        let (capsule, stream, convert): (Bound<PyAny>, Option<usize>, _) =
            export.call1((name, array, stream))?.extract()?;
        let tensor = from_dlpack(capsule.as_borrowed(), None, None)?;

        let malformed = |error| Error::of_value(format_args!("`{name}` is malformed: {error}"));
        let view = tensor.validate().map_err(malformed)?;
        let strides = view.strides_or_compact().map_err(malformed)?;
        let ([count, vocab], strides) = match (view.shape(), &*strides) {
            (&[vocab], &[stride]) => ([1, vocab], [0, stride]),
            (&[count, vocab], &[outer, inner]) => ([count, vocab], [outer, inner]),
            (shape, _) => {
                return Err(Error::of_value(format_args!(
                    "`{name}` must have the shape (rows, vocab) or (vocab,), not {shape:?}"
                )));
            }
        };
        let rows = Self {
            count: count as usize,
            vocab: vocab as usize,
            dtype: dtype(name, view.dtype())?,
            is_flat: view.ndim() == 1,
            origin: Origin::new(place(name, view.device(), stream.is_some())?, convert),
            // SAFETY: it is the stream that the caller named, or the framework's current one, and it
            // is used only during the call.
            stream: stream.map(|handle| unsafe { Stream::from_raw(handle as *mut _) }),
            address: match view.data_ptr() as usize {
                0 => 0,
                start => start.wrapping_add(view.byte_offset() as usize),
            },
            strides: strides.map(|stride| stride as isize),
            _tensor: tensor,
        };
        match rows.problem() {
            Some(problem) => Err(Error::of_value(format_args!("`{name}` {problem}"))),
            None => Ok(rows),
        }
    }

    fn problem(&self) -> Option<&'static str> {
        let reach = |len: usize, stride: isize| len as u128 * stride.unsigned_abs() as u128;
        let elements = reach(self.count, self.strides[0]) + reach(self.vocab, self.strides[1]);
        if self.vocab == 0 {
            Some("has no tokens")
        } else if self.count > MAX_ROWS {
            Some("has more than 2^24 rows")
        } else if self.count == 0 {
            None
        } else if self.address == 0 {
            Some("has no data")
        } else if elements > (isize::MAX as usize / size_of::<f64>()) as u128 {
            Some("has strides that reach past all memory")
        } else if self.stream.is_some() && !self.is_readable_in_place() {
            Some(
                "lies on a GPU, where it must be float32, float16 or bfloat16, with each row's \
                 values next to each other and the rows in order",
            )
        } else {
            None
        }
    }

    /// Whether all rows are one in memory, as after `expand` or `broadcast_to`.
    pub fn is_repeated(&self) -> bool {
        self.strides[0] == 0
    }

    fn is_readable_in_place(&self) -> bool {
        let is_in_order =
            self.count == 1 || self.is_repeated() || self.strides[0] >= self.vocab as isize;
        self.dtype != Dtype::F64
            && self.address.is_multiple_of(self.dtype.size())
            && (self.strides[1] == 1 || self.vocab == 1)
            && is_in_order
    }

    /// Names a row of what [`with_logits`](Self::with_logits) lends.
    pub fn pair(&self, row: usize, slot: SlotId) -> Pair {
        Pair::new(if self.is_repeated() { 0 } else { row }, slot)
    }

    /// Lends some of the rows, or just one if they are [repeated](Self::is_repeated). They are
    /// copied only if the library cannot read them where they lie.
    pub fn with_logits<T>(
        &self,
        mut rows: Range<usize>,
        work: impl FnOnce(Logits) -> Result<T>,
    ) -> Result<T> {
        assert!(rows.end <= self.count);
        if self.is_repeated() {
            rows = 0..rows.len().min(1);
        }
        if rows.is_empty() || !self.is_readable_in_place() {
            let mut copy = reserve(rows.len().saturating_mul(self.vocab))?;
            copy.extend(rows.flat_map(|row| self.host_row(row)).map(|x| x as f32));
            return work(Logits::new(&copy, self.vocab)?);
        }
        work(match self.dtype {
            Dtype::F16 => self.in_place::<f16>(rows)?,
            Dtype::Bf16 => self.in_place::<bf16>(rows)?,
            _ => self.in_place::<f32>(rows)?,
        })
    }

    fn in_place<T: Logit + DeviceValue>(&self, rows: Range<usize>) -> Result<Logits<'_>> {
        let stride = self.vocab.max(self.strides[0].max(0) as usize);
        let start = self.address + rows.start * stride * size_of::<T>();
        let len = (rows.len() - 1) * stride + self.vocab;
        Ok(if self.stream.is_some() {
            // SAFETY: the range is the array's. Every call waits for its work, so the producer keeps
            // the memory for long enough, and has ordered its own work ahead on the stream.
            let span = unsafe { DeviceSpan::<T>::from_raw(start as u64, len)? };
            DeviceLogits::strided(span, self.vocab, stride)?.into()
        } else {
            // SAFETY: the range is the array's and is aligned, and any bits are a valid `T`. As with
            // numpy's own functions, the caller must not write to it from another thread meanwhile.
            let values = unsafe { slice::from_raw_parts(start as *const T, len) };
            Logits::strided(values, self.vocab, stride)?
        })
    }

    /// A row in host memory, widened exactly.
    fn host_row(&self, row: usize) -> impl Iterator<Item = f64> {
        assert!(self.stream.is_none() && row < self.count);
        (0..self.vocab as isize).map(move |token| {
            let offset = row as isize * self.strides[0] + token * self.strides[1];
            let at = (self.address).wrapping_add_signed(offset * self.dtype.size() as isize);
            // SAFETY: the element is one of the array's, and has that type.
            unsafe {
                match self.dtype {
                    Dtype::F64 => (at as *const f64).read_unaligned(),
                    Dtype::F32 => (at as *const f32).read_unaligned().into(),
                    Dtype::F16 => (at as *const f16).read_unaligned().into(),
                    Dtype::Bf16 => (at as *const bf16).read_unaligned().into(),
                }
            }
        })
    }

    /// A copy of some rows, from the host or a GPU, with each value passed through `narrow`.
    pub fn copy<T>(&self, rows: Range<usize>, narrow: fn(f64) -> T) -> Result<Vec<T>> {
        let mut values = reserve(rows.len().saturating_mul(self.vocab))?;
        for row in rows {
            if self.stream.is_some() {
                let row = self.with_logits(row..row + 1, |row| Ok(row.row_to_vec(0)?))?;
                values.extend(row.into_iter().map(f64::from).map(narrow));
            } else {
                values.extend(self.host_row(row).map(narrow));
            }
        }
        Ok(values)
    }
}

impl Dtype {
    fn size(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }
}

fn dtype(name: &str, dtype: DLDataType) -> Result<Dtype> {
    match (dtype.code, dtype.bits, dtype.lanes) {
        (DLDataTypeCode::FLOAT, 64, 1) => Ok(Dtype::F64),
        (DLDataTypeCode::FLOAT, 32, 1) => Ok(Dtype::F32),
        (DLDataTypeCode::FLOAT, 16, 1) => Ok(Dtype::F16),
        (DLDataTypeCode::BFLOAT, 16, 1) => Ok(Dtype::Bf16),
        (code, bits, _) => Err(Error::of_type(format_args!(
            "`{name}` must be float32, float16, bfloat16 or float64, not DLPack's type {} of {bits} bits",
            code.0
        ))),
    }
}

/// Only an array that said that it lies on a GPU has been given a stream.
fn place(name: &str, device: DLDevice, has_stream: bool) -> Result<Place> {
    match (device.device_type, device.device_id.try_into(), has_stream) {
        (DLDeviceType::CPU | DLDeviceType::CUDAHOST, _, false) => Ok(Place::Cpu),
        (DLDeviceType::CUDA, Ok(ordinal), true) => Ok(Place::Cuda(ordinal)),
        _ => Err(Error::of_value(format_args!(
            "`{name}` does not lie on the device that its `__dlpack_device__` names"
        ))),
    }
}
