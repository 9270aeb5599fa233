//! A test-only `libcuda.so.1` that interprets PTX strictly. `docs/simulator.md` is its manual.
//!
//! Each layer uses only those listed after it:
//!
//! - `driver`: the exported calls, their handles, and the queue of deferred work.
//! - `machine`: runs one launch, and makes every check on it.
//! - `ptx`: turns text into kernels.
//! - `isa`: what each instruction computes.
//! - `memory`: device and pinned allocations.
//!
//! Semantics come from NVIDIA's PTX and driver manuals. Nothing here knows the sampler's kernels.

mod driver;
mod error;
mod isa;
mod machine;
mod memory;
mod order;
mod ptx;
