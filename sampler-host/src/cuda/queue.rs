//! One sampler's work, kept in order across threads and changes of stream.

use std::thread::{self, ThreadId};

use sampler_kernels::launch::Address;

use super::context::Current;
use super::driver::call;
use super::plain::{Plain, bytes_of};
use super::stream::Event;
use super::upload_ring::UploadRing;
use super::{CudaError, Device, Stream};
use crate::Result;

#[derive(Debug)]
pub(super) struct Queue {
    pub device: Device,
    stream: Stream,
    ring: UploadRing,
    /// Marks the end of the work so far, where the next may go to another stream.
    handover: Event,
    /// The thread whose stream has that work, under [`Stream::per_thread`].
    last_thread: Option<ThreadId>,
    is_poisoned: bool,
}

/// A queue with its context current, ready for work.
pub(super) struct Open<'a> {
    queue: &'a mut Queue,
    pub is_capturing: bool,
    _current: Current,
}

impl Queue {
    pub fn new(device: &Device, stream: Stream, ring_bytes: usize) -> Result<Self> {
        stream.check_device(device)?;
        let (ring, handover) = (UploadRing::new(device, ring_bytes)?, Event::new(device)?);
        Ok(Self {
            device: device.clone(),
            stream,
            ring,
            handover,
            last_thread: None,
            is_poisoned: false,
        })
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    pub fn set_stream(&mut self, stream: Stream) -> Result<()> {
        stream.check_device(&self.device)?;
        let open = self.open()?;
        if stream.is_capturing()? {
            return Err(CudaError::Capturing.into());
        }
        open.queue.handover.record(&open.queue.stream)?;
        stream.wait_for(&open.queue.handover)?;
        open.queue.stream = stream;
        Ok(())
    }

    /// Opens the queue for work that a graph cannot replay.
    pub fn open(&mut self) -> Result<Open<'_>> {
        let open = self.open_for_capture()?;
        if open.is_capturing {
            Err(CudaError::Capturing.into())
        } else {
            Ok(open)
        }
    }

    /// Opens the queue, whether or not the caller is capturing its stream.
    pub fn open_for_capture(&mut self) -> Result<Open<'_>> {
        if self.is_poisoned {
            return Err(CudaError::Poisoned.into());
        }
        let current = self.device.enter()?;
        let is_capturing = self.stream.is_capturing()?;
        if !is_capturing
            && self
                .last_thread
                .is_some_and(|last| last != thread::current().id())
        {
            self.stream.wait_for(&self.handover)?;
        }
        Ok(Open {
            queue: self,
            is_capturing,
            _current: current,
        })
    }
}

impl Open<'_> {
    pub fn stream(&self) -> &Stream {
        &self.queue.stream
    }

    pub fn device(&self) -> &Device {
        &self.queue.device
    }

    /// Sets pinned memory aside for about this many bytes of uploads.
    pub fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.queue.ring.reserve(bytes)
    }

    /// Enqueues a copy of `values`, without waiting.
    ///
    /// # Safety
    ///
    /// `target` must have room for them.
    pub unsafe fn upload<T: Plain>(&mut self, target: Address<T>, values: &[T]) -> Result<()> {
        if self.is_capturing {
            return Err(CudaError::Capturing.into());
        }
        // SAFETY: the caller's promise, and the queue keeps its work in order.
        unsafe {
            self.queue
                .ring
                .upload(&self.queue.stream, target.0, bytes_of(values))
        }
    }

    /// Enqueues a copy of `len` values within the device.
    ///
    /// # Safety
    ///
    /// Both arrays must have that many, and must not overlap.
    pub unsafe fn copy<T>(
        &mut self,
        target: Address<T>,
        source: Address<T>,
        len: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            call!(cuMemcpyDtoDAsync_v2(
                target.0,
                source.0,
                len * size_of::<T>(),
                self.stream().raw()
            ))
        }
    }

    /// Waits for the queue's work, and copies from the device.
    ///
    /// # Safety
    ///
    /// `source` must have that many valid values.
    pub unsafe fn download<T>(&mut self, target: &mut [T], source: Address<T>) -> Result<()> {
        let (bytes, stream) = (size_of_val(target), self.stream());
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise. The wait ends the copy, whether or not it began.
        let copied = unsafe {
            call!(cuMemcpyDtoHAsync_v2(
                target.as_mut_ptr().cast(),
                source.0,
                bytes,
                stream.raw()
            ))
        };
        copied.and(stream.synchronize())
    }

    /// Makes a change that takes several calls. If one fails, slots may be in any state, so the
    /// queue refuses all later work.
    pub fn all_or_poison(&mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        change(self).inspect_err(|_| self.queue.is_poisoned = true)
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let queue = &mut *self.queue;
        if !self.is_capturing {
            // The next call may come from another thread, and so go to another stream.
            queue.last_thread = queue.stream.is_per_thread().then(|| thread::current().id());
            queue.is_poisoned |=
                queue.last_thread.is_some() && queue.handover.record(&queue.stream).is_err();
        }
    }
}
