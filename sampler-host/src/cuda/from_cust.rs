//! Safe conversions from cust's buffers and streams.
//!
//! They take a share of the ownership. A borrow would not be safe, since enqueued work and graphs
//! outlive the call that was lent the buffer.

use std::panic::AssertUnwindSafe;
use std::ptr::null_mut;
use std::sync::Arc;

use cust::memory::{DeviceBuffer as CustBuffer, DeviceCopy};
use half::{bf16, f16};

use super::driver::call;
use super::memory::Allocation;
use super::sys::{CU_POINTER_ATTRIBUTE_CONTEXT, CUcontext};
use super::{Device, DeviceBuffer, DeviceValue, Stream};
use crate::{Error, Result};

impl<T: DeviceValue + DeviceCopy> DeviceBuffer<T> {
    /// The memory of a buffer of cust's, with no copy. It needs the feature `cuda`.
    ///
    /// Pass the buffer, or an [`Arc`] of it so that your own kernels can go on writing there. It
    /// stays allocated for as long as a step or a graph uses it.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use sampler_host::cuda::{CudaSampler, Device, DeviceBuffer, DeviceLogits, Stream};
    /// use sampler_host::{BatchSampler, Capacity, Pair, SamplingParams, Sequence};
    ///
    /// cust::init(cust::CudaFlags::empty())?;
    /// let _context = cust::context::Context::new(cust::device::Device::get_device(0)?)?;
    /// let stream = Arc::new(cust::stream::Stream::new(cust::stream::StreamFlags::DEFAULT, None)?);
    /// let logits = Arc::new(cust::memory::DeviceBuffer::from_slice(&[0.5f32, 2.0, 1.0])?);
    ///
    /// let device = Device::new(0)?;
    /// let shared_stream = Stream::from_cust(&device, stream.clone())?;
    /// let shared_logits = DeviceBuffer::from_cust(&device, logits.clone())?;
    /// let mut sampler = CudaSampler::with_stream(Capacity::new(3), &device, shared_stream)?;
    /// let pair = Pair::new(0, sampler.insert(&Sequence::new(SamplingParams::default()))?);
    /// let draws = sampler.sample(DeviceLogits::new(&shared_logits, 3)?.into(), &[pair])?;
    /// assert_eq!(draws.get(0)?.token(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The buffer is empty or is not in the device's primary context, or the driver fails.
    pub fn from_cust(device: &Device, buffer: impl Into<Arc<CustBuffer<T>>>) -> Result<Self> {
        share(device, buffer.into())
    }
}

macro_rules! from_bits {
    ($($half:ty),*) => {$(
        impl DeviceBuffer<$half> {
            /// [`from_cust`](DeviceBuffer::from_cust), for 16-bit floats. cust cannot hold those of
            /// `half` 2, so it has their bits.
            ///
            /// # Errors
            ///
            /// As for `from_cust`.
            pub fn from_cust_bits(device: &Device, bits: impl Into<Arc<CustBuffer<u16>>>) -> Result<Self> {
                share(device, bits.into())
            }
        }
    )*};
}
from_bits!(f16, bf16);

fn share<T: DeviceValue, Held: DeviceCopy + Send + Sync + 'static>(
    device: &Device,
    buffer: Arc<CustBuffer<Held>>,
) -> Result<DeviceBuffer<T>> {
    const { assert!(size_of::<T>() == size_of::<Held>()) };
    let (address, len) = (buffer.as_device_ptr().as_raw(), buffer.len());
    if len == 0 {
        return Err(Error::invalid("buffer", "is empty"));
    }
    let (mut context, _current): (CUcontext, _) = (null_mut(), device.enter()?);
    // SAFETY: this attribute is a context.
    unsafe {
        call!(cuPointerGetAttribute(
            (&raw mut context).cast(),
            CU_POINTER_ATTRIBUTE_CONTEXT,
            address
        ))?
    };
    // Memory from a stream's pool belongs to a device, and to no context.
    if !context.is_null() || !Device::holding(address)?.is(device) {
        check_context("buffer", context, device)?;
    }
    let (bytes, foreign) = (len * size_of::<T>(), AssertUnwindSafe(buffer as _));
    // SAFETY: that is the buffer's own range, and its context was checked above.
    let allocation = unsafe { Allocation::owning(device, address, bytes, Some(foreign)) };
    Ok(DeviceBuffer::new(allocation, len))
}

impl Stream {
    /// A stream of cust's, or an [`Arc`] of one that you go on using. It needs the feature `cuda`.
    ///
    /// # Errors
    ///
    /// The stream is not in the device's primary context, or the driver fails.
    pub fn from_cust(
        device: &Device,
        stream: impl Into<Arc<cust::stream::Stream>>,
    ) -> Result<Self> {
        let (stream, mut context, _current) = (stream.into(), null_mut(), device.enter()?);
        let handle = stream.as_inner().cast();
        // SAFETY: the stream is valid, and the call only writes its output.
        unsafe { call!(cuStreamGetCtx(handle, &mut context))? };
        check_context("stream", context, device)?;
        // SAFETY: `stream` owns the handle, whose context was checked above.
        Ok(unsafe { Self::from_shared(device, handle, stream) })
    }
}

fn check_context(field: &'static str, context: CUcontext, device: &Device) -> Result<()> {
    if context == device.context() {
        return Ok(());
    }
    let problem = format_args!("is not in the primary context of {device:?}");
    Err(Error::invalid(field, problem))
}
