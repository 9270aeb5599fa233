//! The exported functions. A call that is missing here fails to link, or to load.
//!
//! Those named `cu…` take their arguments and their safety contracts from the CUDA driver's
//! manual. Those named `simulator_…` are called by `sampler-simulator-control`.

mod context;
mod control;
mod graph;
mod memory;
mod module;
mod stream;
