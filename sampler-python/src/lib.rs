//! The native part of the Python package. It converts arguments and results, and holds no sampling
//! rule. `docs/python.md` is the manual.

#![cfg(feature = "python")]

mod array;
mod backend;
mod batch;
mod draws;
mod error;
mod pairs;
mod requests;
mod rows;
mod shard;
mod spares;
mod state;
mod stateless;
mod study;
mod values;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    let py = module.py();
    backend::note_process();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("PARAMETERS", PyTuple::new(py, requests::PARAMETERS)?)?;
    module.add("CudaError", py.get_type::<error::CudaError>())?;
    module.add("RowError", py.get_type::<error::RowError>())?;
    module.add_class::<array::Array>()?;
    module.add_class::<batch::BatchSampler>()?;
    module.add_class::<draws::Draws>()?;
    module.add_class::<shard::Shard>()?;
    module.add_class::<study::Audit>()?;
    module.add_class::<study::Replay>()?;
    module.add_function(wrap_pyfunction!(stateless::sample, module)?)?;
    module.add_function(wrap_pyfunction!(stateless::score, module)?)?;
    module.add_function(wrap_pyfunction!(study::audit, module)?)
}
