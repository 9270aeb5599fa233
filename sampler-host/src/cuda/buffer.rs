//! Arrays on the device: the caller's own, or ones that are safe to hold.

use std::marker::PhantomData;
use std::sync::{Arc, PoisonError};

use half::{bf16, f16};

use super::Device;
use super::driver::call;
use super::memory::Allocation;
use crate::error::{check_length, reserve};
use crate::lmdeploy::Xorwow;
use crate::{Error, Pair, Philox, Result};

/// A type that can lie in device memory: any bits are a valid value of it.
pub trait DeviceValue: Copy + Send + Sync + 'static + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! device_values {
    ($($type:ty),*) => {$(
        impl sealed::Sealed for $type {}
        impl DeviceValue for $type {}
    )*};
}
device_values!(f32, f16, bf16, u32, i32, u64, Pair, Philox, Xorwow);

/// An array on a device. It is not freed until the device has finished with it.
///
/// Making, reading, writing and dropping one all wait for the device, so that no use can race with
/// them. An engine's hot loop lends its own memory as a [`DeviceSpan`].
#[derive(Debug)]
pub struct DeviceBuffer<T> {
    allocation: Arc<Allocation>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: DeviceValue> DeviceBuffer<T> {
    /// `len` values whose bits are all 0.
    ///
    /// # Errors
    ///
    /// A failure of the driver, such as a lack of memory.
    pub fn zeroed(device: &Device, len: usize) -> Result<Self> {
        let allocation = Allocation::filled::<T>(device, len, 0)?;
        device.synchronize()?;
        Ok(Self::new(allocation, len))
    }

    /// The allocation must have room for `len` values.
    pub(super) fn new(allocation: Allocation, len: usize) -> Self {
        Self {
            allocation: Arc::new(allocation),
            len,
            element: PhantomData,
        }
    }

    /// A copy of `values`.
    ///
    /// # Errors
    ///
    /// A failure of the driver, such as a lack of memory.
    pub fn from_slice(device: &Device, values: &[T]) -> Result<Self> {
        let mut buffer = Self::new(Allocation::new::<T>(device, values.len())?, values.len());
        buffer.write(values)?;
        Ok(buffer)
    }

    /// Replaces all of the values.
    ///
    /// # Errors
    ///
    /// `values` has another length than the buffer, or the driver fails.
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        check_length("values", values.len(), self.len)?;
        let Allocation {
            device,
            address,
            in_use,
            ..
        } = &*self.allocation;
        let (_current, _alone) = (
            device.enter()?,
            in_use.lock().unwrap_or_else(PoisonError::into_inner),
        );
        device.synchronize()?;
        // SAFETY: the sizes agree, and no work is using the memory.
        unsafe {
            call!(cuMemcpyHtoD_v2(
                *address,
                values.as_ptr().cast(),
                size_of_val(values)
            ))?
        };
        // The copy may still be under way, and not every stream would wait for it.
        device.synchronize()
    }

    /// A copy of the values, once all work on the device is done.
    ///
    /// # Errors
    ///
    /// The host lacks the memory, or the driver or earlier work on the device fails.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        // SAFETY: that is the buffer's own range.
        unsafe { download(&self.allocation.device, self.allocation.address, self.len) }
    }

    /// The whole array, for a call to use.
    pub fn span(&self) -> DeviceSpan<'_, T> {
        DeviceSpan::new(RawSpan {
            address: self.allocation.address,
            len: self.len,
            owner: Some(&self.allocation),
        })
    }
}

/// Waits for the device and copies `len` values from it.
///
/// # Safety
///
/// They must be readable memory of that device.
pub(super) unsafe fn download<T: DeviceValue>(
    device: &Device,
    address: u64,
    len: usize,
) -> Result<Vec<T>> {
    let (mut values, _current) = (reserve::<T>(len)?, device.enter()?);
    device.synchronize()?;
    // SAFETY: the caller's promise. The copy fills the room, and any bits are valid.
    unsafe {
        call!(cuMemcpyDtoH_v2(
            values.as_mut_ptr().cast(),
            address,
            len * size_of::<T>()
        ))?;
        values.set_len(len);
    }
    Ok(values)
}

/// A borrowed array in device memory: part or all of a [`DeviceBuffer`], or the caller's own.
#[derive(Clone, Copy, Debug)]
pub struct DeviceSpan<'a, T> {
    pub(super) raw: RawSpan<'a>,
    element: PhantomData<T>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct RawSpan<'a> {
    pub address: u64,
    pub len: usize,
    /// `None` for the caller's own memory.
    pub owner: Option<&'a Arc<Allocation>>,
}

impl RawSpan<'_> {
    /// Refuses memory that is known to lie on another device.
    pub fn check_device(&self, field: &'static str, device: &Device) -> Result<()> {
        match self.owner {
            Some(owner) if !owner.device.is(device) => Err(Error::invalid(
                field,
                format_args!(
                    "lies on {:?}, but the work runs on {device:?}",
                    owner.device
                ),
            )),
            _ => Ok(()),
        }
    }
}

impl<'a, T: DeviceValue> DeviceSpan<'a, T> {
    fn new(raw: RawSpan<'a>) -> Self {
        Self {
            raw,
            element: PhantomData,
        }
    }

    /// `len` values at a device address, which must be aligned for `T`.
    ///
    /// # Safety
    ///
    /// The memory must belong to the primary context of the device that will use it. It must stay
    /// allocated until all work that is given the span has finished, a graph's replays included.
    /// Every other access to it must be ordered before or after that work, as it is on one stream.
    ///
    /// # Errors
    ///
    /// The address is 0, or is not aligned.
    pub unsafe fn from_raw(address: u64, len: usize) -> Result<Self> {
        if address == 0 || !address.is_multiple_of(align_of::<T>() as u64) {
            let problem = format_args!(
                "must be a multiple of {} other than 0, not {address:#x}",
                align_of::<T>()
            );
            return Err(Error::invalid("address", problem));
        }
        Ok(Self::new(RawSpan {
            address,
            len,
            owner: None,
        }))
    }

    /// The device address of the first value.
    pub fn address(&self) -> u64 {
        self.raw.address
    }

    /// How many values there are.
    pub fn len(&self) -> usize {
        self.raw.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.raw.len == 0
    }

    /// `len` of the values, from `start` on.
    ///
    /// # Errors
    ///
    /// The range passes the end.
    pub fn slice(self, start: usize, len: usize) -> Result<Self> {
        if start.saturating_add(len) > self.len() {
            return Err(Error::invalid(
                "len",
                format_args!(
                    "of {len} from {start} on passes the end of {} values",
                    self.len()
                ),
            ));
        }
        Ok(Self::new(RawSpan {
            address: self.address() + (start * size_of::<T>()) as u64,
            len,
            ..self.raw
        }))
    }
}

impl<'a, T: DeviceValue> From<&'a DeviceBuffer<T>> for DeviceSpan<'a, T> {
    fn from(buffer: &'a DeviceBuffer<T>) -> Self {
        buffer.span()
    }
}
