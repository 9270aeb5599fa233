//! Owned device memory and pinned host memory. Both wait for the device before they are freed.

use std::any::Any;
use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use sampler_kernels::launch::Address;

use super::Device;
use super::driver::{call, code};
use crate::{Error, Result};

fn bytes_of<T>(len: usize) -> Result<usize> {
    // The driver refuses an empty allocation.
    len.max(1)
        .checked_mul(size_of::<T>())
        .ok_or_else(|| Error::invalid("len", format_args!("of {len} is more than memory can hold")))
}

/// A share in another library's buffer or stream, which that library frees. It is only ever dropped.
pub(super) type Foreign = AssertUnwindSafe<Arc<dyn Any + Send + Sync>>;

#[derive(Debug)]
pub(super) struct Allocation {
    pub device: Device,
    pub address: u64,
    pub bytes: usize,
    /// Held while the host overwrites the memory, and while a graph that reads it is launched.
    pub in_use: Mutex<()>,
    /// Whether it is known that no work uses the memory any more.
    is_idle: bool,
    foreign: Option<Foreign>,
}

impl Allocation {
    /// Memory for `len` values, which may hold anything.
    pub fn new<T>(device: &Device, len: usize) -> Result<Self> {
        let (bytes, mut address, _current) = (bytes_of::<T>(len)?, 0, device.enter()?);
        // SAFETY: the call only writes its output.
        unsafe { call!(cuMemAlloc_v2(&mut address, bytes))? };
        // SAFETY: the memory is new, and was allocated in that context.
        Ok(unsafe { Self::owning(device, address, bytes, None) })
    }

    /// # Safety
    ///
    /// That range must be memory of the device's primary context, which `foreign` or else the caller
    /// owns.
    pub unsafe fn owning(
        device: &Device,
        address: u64,
        bytes: usize,
        foreign: Option<Foreign>,
    ) -> Self {
        Self {
            device: device.clone(),
            address,
            bytes,
            in_use: Mutex::new(()),
            is_idle: false,
            foreign,
        }
    }

    /// The same with every byte set. The device must be waited for before a stream uses it.
    pub fn filled<T>(device: &Device, len: usize, byte: u8) -> Result<Self> {
        let (allocation, _current) = (Self::new::<T>(device, len)?, device.enter()?);
        // SAFETY: that is the allocation's own range.
        unsafe { call!(cuMemsetD8_v2(allocation.address, byte, allocation.bytes))? };
        Ok(allocation)
    }

    /// Frees the memory without first waiting for the device.
    ///
    /// # Safety
    ///
    /// All work that uses it must have ended.
    pub unsafe fn free_now(mut self) {
        self.is_idle = true;
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let _current = self.device.enter();
        let foreign = self.foreign.take();
        if !self.is_idle && !self.device.wait_to_free() {
            std::mem::forget(foreign);
        } else if foreign.is_none() {
            // SAFETY: the memory is ours, and no work is using it.
            unsafe { code!(cuMemFree_v2(self.address)) };
        }
    }
}

/// A sampler's own array on the device.
#[derive(Debug)]
pub(super) struct Array<T> {
    pub allocation: Allocation,
    element: PhantomData<T>,
}

impl<T> Array<T> {
    pub fn new(allocation: Allocation) -> Self {
        Self {
            allocation,
            element: PhantomData,
        }
    }

    pub fn start(&self) -> Address<T> {
        Address::new(self.allocation.address)
    }
}

/// Host memory that the device can copy to and from while the host goes on.
#[derive(Debug)]
pub(super) struct Pinned<T> {
    device: Device,
    pub start: *mut T,
    pub len: usize,
}

// SAFETY: the memory is owned, and belongs to no thread.
unsafe impl<T: Send> Send for Pinned<T> {}

impl<T> Pinned<T> {
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        let (bytes, mut start, _current) = (bytes_of::<T>(len)?, null_mut(), device.enter()?);
        // SAFETY: the call only writes its output.
        unsafe { call!(cuMemAllocHost_v2(&mut start, bytes))? };
        Ok(Self {
            device: device.clone(),
            start: start.cast(),
            len,
        })
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        let _current = self.device.enter();
        if self.device.wait_to_free() {
            // SAFETY: the memory is ours, and no copy is using it.
            unsafe { code!(cuMemFreeHost(self.start.cast())) };
        }
    }
}
