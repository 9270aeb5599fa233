//! The CUDA back end, for compute capability 7.5 and later.
//!
//! A [`CudaSampler`] is a [`BatchSampler`](crate::BatchSampler), whose calls wait for their results.
//! An engine that must not wait uses [`enqueue`](CudaSampler::enqueue), which allocates nothing,
//! copies no logits and leaves its tokens on the device.
//!
//! ```
//! use sampler_host::cuda::{CudaSampler, DeviceBuffer, DeviceLogits, Step};
//! use sampler_host::{BatchSampler, Capacity, Pair, SamplingParams, Sequence};
//!
//! let mut sampler = CudaSampler::new(Capacity::new(3))?;
//! let mut readback = sampler.new_readback()?;
//! let slot = sampler.insert(&Sequence::new(SamplingParams::default()))?;
//! let logits = DeviceBuffer::from_slice(sampler.device(), &[0.5f32, 2.0, 1.0])?;
//!
//! sampler.enqueue(Step::new(DeviceLogits::new(&logits, 3)?, &[Pair::new(0, slot)]))?;
//! sampler.read_back(1, &mut readback)?;
//! // The host is free until it needs the token.
//! assert_eq!(readback.wait()?.get(0)?.token(), 1);
//! # Ok::<(), sampler_host::Error>(())
//! ```
//!
//! Everything runs in the device's primary context, so pointers from cudarc, candle and PyTorch are
//! valid here. Lend them with [`DeviceSpan::from_raw`], and a stream with [`Stream::from_raw`] and
//! [`CudaSampler::with_stream`]; `examples/cudarc` in the repository does both. Calls work from any
//! thread, and leave its current context as it was.
//!
//! # Starting
//!
//! The first sampler on a device loads the kernels. They stay loaded, and the primary context stays
//! retained, until the process ends. After `cudaDeviceReset` a new [`Device`] loads them again; that
//! needs a driver for CUDA 12.0 or later, and all that was made before must have been dropped.
//!
//! The very first load compiles the PTX for the card, which can take half a minute. The driver
//! keeps the result in `~/.nv/ComputeCache`. In a container, set `CUDA_CACHE_PATH` to a folder that
//! outlives it, or else every start compiles again.
//!
//! # Beside a capture
//!
//! Another thread may capture a graph, in any mode, while a sampler on a stream other than the null
//! stream takes steps, changes slots and reads results back. Only the calls that wait for the whole
//! device spoil a capture: [`Device::synchronize`] lists them.
//!
//! # Growing
//!
//! [`grow`](crate::BatchSampler::grow) moves the slots, the [pairs](CudaSampler::set_pairs), the
//! [tokens](CudaSampler::tokens) and the statuses to new memory, once all enqueued work has ended.
//!
//! - Call [`read_back`](CudaSampler::read_back) for the last step first. Its [`Readback`] can still be
//!   waited for afterwards. Make new ones for later steps.
//! - Capture each [`Graph`] again. An old one is refused, and holds the old memory until it is dropped.
//! - Capture your own graphs of [`enqueue`](CudaSampler::enqueue) again too. An old one records
//!   nothing, and gives every pair the status [`NoSuchSlot`](crate::RowError::NoSuchSlot). So that it
//!   can, a sampler that has been in such a graph keeps the old memory.
//!
//! # Building
//!
//! The kernels ship as PTX, so nothing here needs `nvcc`. Either of two features gives this module:
//!
//! - `cuda-dynamic` opens the driver at run time, as `libcuda.so.1` or, untested, as Windows'
//!   `nvcuda.dll`. It needs nothing of CUDA to build or to start. Without a driver, calls give
//!   [`CudaError::NoDriver`], and [`best_sampler`](crate::best_sampler) gives the CPU.
//! - `cuda` links the driver through cust, and adds `DeviceBuffer::from_cust` and
//!   `Stream::from_cust`. cust looks for a CUDA toolkit in the usual places. On Linux without one it
//!   stops with "Could not find a cuda installation": set `CUDA_LIBRARY_PATH` to a folder in which
//!   `lib64/libcuda.so` is a link to the driver's `libcuda.so.1`. The program then needs that library
//!   to start, even if it uses only the CPU.
//!
//! With both, cust is built and its conversions are there, but this crate opens the driver at run time.

mod arrays;
mod batch;
mod buffer;
mod context;
mod device;
mod driver;
#[cfg(feature = "cuda")]
mod from_cust;
mod graph;
mod growth;
mod host_logits;
mod kernel;
mod launch;
pub mod lmdeploy;
mod logits;
mod memory;
mod module;
mod plain;
mod queue;
mod readback;
mod sampler;
mod set_pairs;
mod shard;
mod slots;
mod staged;
mod step;
mod stream;
mod sys;
mod upload_ring;

pub use buffer::{DeviceBuffer, DeviceSpan, DeviceValue};
pub use device::Device;
pub use driver::CudaError;
pub use graph::Graph;
pub use logits::DeviceLogits;
pub use readback::Readback;
pub use sampler::CudaSampler;
pub use step::Step;
pub use stream::Stream;

/// The token that a failed or skipped pair leaves on the device. It is in every vocabulary, so the
/// next forward pass can take it without a check.
pub const PLACEHOLDER_TOKEN: u32 = sampler_kernels::outcome::PLACEHOLDER_TOKEN;
