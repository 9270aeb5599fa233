//! Results, as arrays on the device of the call's logits.

use std::ffi::c_void;

use dlpark::ffi::{DLDataType, DLDevice};
use dlpark::metadata::Dynamic;
use dlpark::python::ExportRequest;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase, OpaqueContext};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyList, PyTuple};
use sampler_host::cuda::{Device, DeviceBuffer, DeviceValue};

use crate::backend::Place;
use crate::error::Result;

pub enum Values {
    /// Held as their bits, which is a type that device memory takes.
    Int64(Vec<u64>),
    Int32(Vec<u32>),
    Uint64(Vec<u64>),
    Float32(Vec<f32>),
}

impl Values {
    pub fn integers(values: impl Iterator<Item = i64>) -> Self {
        Self::Int64(values.map(i64::cast_unsigned).collect())
    }
}

/// Where a call's array came from, and so where its results go.
pub struct Origin {
    pub place: Place,
    /// Makes the framework's own array, on that device, from an [`Array`] on the CPU.
    convert: Option<Py<PyAny>>,
}

impl Origin {
    pub fn new(place: Place, convert: Option<Py<PyAny>>) -> Self {
        Self { place, convert }
    }

    pub fn clone_ref(&self, py: Python) -> Self {
        let convert = self.convert.as_ref().map(|convert| convert.clone_ref(py));
        Self::new(self.place, convert)
    }

    pub fn array(&self, py: Python, values: Values, shape: &[usize]) -> PyResult<Py<PyAny>> {
        let shape = shape.to_vec();
        let on = |place| Array {
            values,
            shape,
            place,
        };
        match &self.convert {
            Some(convert) => convert.call1(py, (on(Place::Cpu),)),
            None => Ok(Py::new(py, on(self.place))?.into_any()),
        }
    }
}

/// A result for logits that are neither numpy's nor PyTorch's. Pass it to any `from_dlpack`.
///
/// It cannot be changed, and each export has memory of its own.
#[pyclass(frozen, module = "token_sampler")]
pub struct Array {
    values: Values,
    shape: Vec<usize>,
    place: Place,
}

#[pymethods]
impl Array {
    /// The length of each dimension.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// The name of the values' type.
    #[getter]
    fn dtype(&self) -> &'static str {
        match self.values {
            Values::Int64(_) => "int64",
            Values::Int32(_) => "int32",
            Values::Uint64(_) => "uint64",
            Values::Float32(_) => "float32",
        }
    }

    /// The values, as a list or a list of rows.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let flat = match &self.values {
            Values::Int64(bits) => PyList::new(py, bits.iter().map(|bits| bits.cast_signed())),
            Values::Int32(bits) => PyList::new(py, bits.iter().map(|bits| bits.cast_signed())),
            Values::Uint64(values) => PyList::new(py, values),
            Values::Float32(values) => PyList::new(py, values),
        }?;
        let [rows, width] = self.shape[..] else {
            return Ok(flat);
        };
        let row = |row| flat.get_slice(row * width, (row + 1) * width);
        PyList::new(py, (0..rows).map(row))
    }

    fn __len__(&self) -> usize {
        self.shape[0]
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.tolist(py)?.try_iter()
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!(
            "Array({}, device='{}')",
            self.tolist(py)?,
            self.place
        ))
    }

    fn __dlpack_device__(&self) -> (u32, i32) {
        dlpack_device(self.place).into()
    }

    /// The values are in place when this returns, so they are ready on every stream.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<&Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Py<PyAny>> {
        // An export shares its memory with nothing, which suits every value of `copy`.
        _ = copy;
        let request = ExportRequest::parse(stream, max_version, dl_device, None)?;
        let place = match request.device() {
            Some(DLDevice::CPU) => Place::Cpu,
            _ => self.place,
        };
        request.export_zero_copy(
            py,
            dlpack_device(place),
            DlpackFlags::empty(),
            || Ok(self.export(py, place)?),
            || Ok(self.export(py, place)?),
        )
    }
}

impl Array {
    fn export<M: ManagedTensorBase>(&self, py: Python, place: Place) -> Result<Managed<M>> {
        match &self.values {
            Values::Int64(bits) => self.export_as(py, place, bits, DLDataType::I64),
            Values::Int32(bits) => self.export_as(py, place, bits, DLDataType::I32),
            Values::Uint64(values) => self.export_as(py, place, values, DLDataType::U64),
            Values::Float32(values) => self.export_as(py, place, values, DLDataType::F32),
        }
    }

    fn export_as<M: ManagedTensorBase, T: DeviceValue>(
        &self,
        py: Python,
        place: Place,
        values: &[T],
        dtype: DLDataType,
    ) -> Result<Managed<M>> {
        let Place::Cuda(ordinal) = place else {
            let mut copy = Box::new(values.to_vec());
            let data = copy.as_mut_ptr().cast();
            // SAFETY: the copy has the array's values, and the box keeps it where it is.
            return unsafe { self.describe(copy, data, dtype, place) };
        };
        let buffer = py.detach(|| DeviceBuffer::from_slice(&Device::new(ordinal)?, values))?;
        let data = buffer.span().address() as *mut c_void;
        // SAFETY: the buffer has the array's values, on that device.
        unsafe { self.describe(Box::new(buffer), data, dtype, place) }
    }

    /// # Safety
    ///
    /// `data` must hold values of that type and of the array's shape for as long as `owner` lives.
    unsafe fn describe<M: ManagedTensorBase>(
        &self,
        owner: impl OpaqueContext,
        data: *mut c_void,
        dtype: DLDataType,
        place: Place,
    ) -> Result<Managed<M>> {
        let tensor = Dynamic::compact(self.shape.as_slice()).initialize_as::<M>(owner);
        let mut tensor = tensor.map_err(|error| PyBufferError::new_err(error.to_string()))?;
        tensor.set_data(data).set_dtype(dtype);
        tensor.set_device(dlpack_device(place));
        // SAFETY: the caller's promise.
        Ok(unsafe { tensor.finish() })
    }
}

fn dlpack_device(place: Place) -> DLDevice {
    match place {
        Place::Cpu => DLDevice::CPU,
        Place::Cuda(ordinal) => DLDevice::cuda(ordinal as i32),
    }
}
