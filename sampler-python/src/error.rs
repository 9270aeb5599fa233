//! The library's errors as Python's exceptions.

use std::fmt::Display;

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::{PyErr, create_exception};
use sampler_host::replay;

create_exception!(
    token_sampler,
    CudaError,
    PyRuntimeError,
    "The GPU or its driver is missing, or has failed."
);
create_exception!(
    token_sampler,
    RowError,
    PyValueError,
    "A row gave no token. `draws` holds the results of the call's other rows."
);

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An exception that `?` can make from the library's errors too.
pub struct Error(PyErr);

impl Error {
    pub fn of_value(message: impl Display) -> Self {
        Self(PyValueError::new_err(message.to_string()))
    }

    pub fn of_type(message: impl Display) -> Self {
        Self(PyTypeError::new_err(message.to_string()))
    }

    /// Names the row whose arguments the library refused.
    pub fn in_row(row: usize, error: sampler_host::Error) -> Self {
        Self::worded(&error, format!("row {row}: {error}"))
    }

    fn worded(error: &sampler_host::Error, message: String) -> Self {
        Self(match error {
            sampler_host::Error::Cuda(_) => CudaError::new_err(message),
            sampler_host::Error::OutOfMemory(_) => PyMemoryError::new_err(message),
            _ => PyValueError::new_err(message),
        })
    }
}

impl From<sampler_host::Error> for Error {
    fn from(error: sampler_host::Error) -> Self {
        Self::worded(&error, error.to_string())
    }
}

impl From<replay::Error> for Error {
    fn from(error: replay::Error) -> Self {
        Self::of_value(error)
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        error.0
    }
}

/// Room for `len` values. A view can be far larger than memory, and `Vec` would abort the process.
pub fn reserve<T>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let refusal = |_| PyMemoryError::new_err(format!("cannot allocate room for {len} values"));
    values.try_reserve_exact(len).map_err(refusal)?;
    Ok(values)
}
