//! Streams and events.

use std::any::Any;
use std::ffi::c_void;
use std::panic::AssertUnwindSafe;
use std::ptr::null_mut;
use std::sync::Arc;

use super::Device;
use super::driver::{call, check, code};
use super::memory::Foreign;
use super::sys::{self, CUevent, CUstream, NOT_READY};
use crate::{Error, Result};

/// The driver's `CU_STREAM_PER_THREAD`.
const PER_THREAD: usize = 2;

/// The stream on which work is enqueued. A clone is another handle to the same.
#[derive(Clone, Debug)]
pub struct Stream {
    handle: usize,
    owner: Option<Arc<Owned>>,
}

#[derive(Debug)]
struct Owned {
    device: Device,
    handle: usize,
    foreign: Option<Foreign>,
}

impl Stream {
    /// A new stream. Like most, it takes turns with the null stream.
    ///
    /// # Errors
    ///
    /// A failure of the driver.
    pub fn new(device: &Device) -> Result<Self> {
        Self::with_flags(device, sys::CU_STREAM_DEFAULT)
    }

    pub(super) fn with_flags(device: &Device, flags: u32) -> Result<Self> {
        let (mut stream, _current) = (null_mut(), device.enter()?);
        // SAFETY: the call only writes its output.
        unsafe { call!(cuStreamCreate(&mut stream, flags))? };
        // SAFETY: the stream is new, and was made in that context.
        Ok(unsafe { Self::owning(device, stream, None) })
    }

    /// # Safety
    ///
    /// The stream must be one of the device's primary context, which `foreign` or else the caller
    /// owns.
    unsafe fn owning(device: &Device, stream: CUstream, foreign: Option<Foreign>) -> Self {
        let handle = stream as usize;
        Self {
            handle,
            owner: Some(Arc::new(Owned {
                device: device.clone(),
                handle,
                foreign,
            })),
        }
    }

    /// The null stream.
    pub fn null() -> Self {
        Self {
            handle: 0,
            owner: None,
        }
    }

    /// The default stream of whichever thread makes a call. A sampler's work stays in order when
    /// its calls move between threads.
    pub fn per_thread() -> Self {
        Self {
            handle: PER_THREAD,
            owner: None,
        }
    }

    /// The caller's own `CUstream`.
    ///
    /// # Safety
    ///
    /// It must be a stream of the device's primary context, and must outlive every use of this
    /// handle. A graph captured from it must not be replayed after the sampler is dropped, nor at
    /// the same time as the sampler's other work.
    pub unsafe fn from_raw(stream: *mut c_void) -> Self {
        Self {
            handle: stream as usize,
            owner: None,
        }
    }

    /// [`from_raw`](Self::from_raw), for a stream that lives as long as `owner` does, such as
    /// cudarc's `Arc<CudaStream>`. Every clone of the handle keeps `owner` alive.
    ///
    /// # Safety
    ///
    /// As for `from_raw`, but the stream only has to outlive `owner`.
    pub unsafe fn from_shared(
        device: &Device,
        stream: *mut c_void,
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::owning(device, stream, Some(AssertUnwindSafe(owner))) }
    }

    /// The `CUstream`.
    pub fn as_raw(&self) -> *mut c_void {
        self.handle as *mut c_void
    }

    pub(super) fn raw(&self) -> CUstream {
        self.as_raw()
    }

    pub(super) fn is_per_thread(&self) -> bool {
        self.handle == PER_THREAD
    }

    /// Refuses a stream that is known to belong to another device.
    pub(super) fn check_device(&self, device: &Device) -> Result<()> {
        match &self.owner {
            Some(owner) if !owner.device.is(device) => {
                Err(Error::invalid("stream", "belongs to another device"))
            }
            _ => Ok(()),
        }
    }

    /// The context must be current, as for the methods below.
    pub(super) fn is_capturing(&self) -> Result<bool> {
        if self.handle == 0 {
            return Ok(false);
        }
        let mut status = sys::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is valid, and the call only writes its output.
        unsafe { call!(cuStreamIsCapturing(self.raw(), &mut status))? };
        Ok(status != sys::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is valid.
        unsafe { call!(cuStreamSynchronize(self.raw())) }
    }

    /// Holds later work back until `event` has happened. The host does not wait.
    pub(super) fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are valid.
        unsafe { call!(cuStreamWaitEvent(self.raw(), event.raw(), 0)) }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let _current = self.device.enter();
        if self.foreign.take().is_none() {
            // SAFETY: the stream is ours. The driver lets its pending work finish.
            unsafe { code!(cuStreamDestroy_v2(self.handle as CUstream)) };
        }
    }
}

/// A point in a stream's work. One that was never recorded has already happened.
#[derive(Debug)]
pub(super) struct Event {
    pub device: Device,
    handle: usize,
}

impl Event {
    pub fn new(device: &Device) -> Result<Self> {
        let (mut event, _current) = (null_mut(), device.enter()?);
        // SAFETY: the call only writes its output.
        unsafe { call!(cuEventCreate(&mut event, sys::CU_EVENT_DISABLE_TIMING))? };
        Ok(Self {
            device: device.clone(),
            handle: event as usize,
        })
    }

    fn raw(&self) -> CUevent {
        self.handle as CUevent
    }

    /// The context must be current, as for the methods below.
    pub fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are valid.
        unsafe { call!(cuEventRecord(self.raw(), stream.raw())) }
    }

    pub fn has_happened(&self) -> Result<bool> {
        // SAFETY: the event is valid.
        match unsafe { code!(cuEventQuery(self.raw())) } {
            NOT_READY => Ok(false),
            code => check("cuEventQuery", code).map(|()| true),
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is valid.
        unsafe { call!(cuEventSynchronize(self.raw())) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let _current = self.device.enter();
        // SAFETY: the event is ours. The driver keeps it for as long as work refers to it.
        unsafe { code!(cuEventDestroy_v2(self.raw())) };
    }
}
