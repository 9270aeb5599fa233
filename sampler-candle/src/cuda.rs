//! candle's stream and device memory, lent to the CUDA back end.

use candle_core::cuda::CudaDType;
use candle_core::cuda::cudarc::driver::DevicePtr;
use candle_core::{CudaDevice, CudaStorage, Error, Result};
use sampler_host::cuda::{
    CudaError, CudaSampler, Device, DeviceLogits, DeviceSpan, DeviceValue, Stream,
};
use sampler_host::{Capacity, Logit, Logits};

use crate::rows::Place;

/// A logit that both libraries can hold on a device.
pub(crate) trait Element: Logit + CudaDType + DeviceValue {}
impl<T: Logit + CudaDType + DeviceValue> Element for T {}

/// A sampler on the device's stream, or `None` if the device or its driver is too old for the kernels.
pub(crate) fn sampler(
    capacity: Capacity,
    device: &CudaDevice,
) -> sampler_host::Result<Option<CudaSampler>> {
    let theirs = device.cuda_stream();
    let device = match Device::new(theirs.context().ordinal()) {
        Err(sampler_host::Error::Cuda(CudaError::DeviceTooOld(_) | CudaError::DriverTooOld(_))) => {
            return Ok(None);
        }
        device => device?,
    };
    // SAFETY: candle makes its streams in the primary context, and `theirs` owns this one.
    let stream = unsafe { Stream::from_shared(&device, theirs.cu_stream().cast(), theirs) };
    CudaSampler::with_stream(capacity, &device, stream).map(Some)
}

/// Calls `work` with rows that stay on the device.
pub(crate) fn in_place<T: Element, R>(
    storage: &CudaStorage,
    place: &Place,
    work: impl FnOnce(Logits) -> Result<R>,
) -> Result<R> {
    let (values, stream) = (storage.as_cuda_slice::<T>()?, storage.device.cuda_stream());
    let values = values.slice(place.within(values.len())?);
    // When the guard drops it tells cudarc of our reads, so it must outlive `work`.
    let (address, _guard) = values.device_ptr(&stream);
    // SAFETY: the view lies in the primary context. `work` reads it only on this stream, after what
    // wrote it, and cudarc orders later writes, and freeing it, after the guard.
    let span = unsafe { DeviceSpan::<T>::from_raw(address, values.len()) };
    let rows = span.and_then(|span| DeviceLogits::strided(span, place.vocab, place.stride));
    work(rows.map_err(Error::wrap)?.into())
}
