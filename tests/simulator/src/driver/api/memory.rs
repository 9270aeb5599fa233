//! Allocating and freeing.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::driver::thread::ThreadId;
use crate::driver::{Call, Driver, Handle, Out, PRIMARY_CONTEXT, Resource, call};
use crate::error::{Code, require};
use crate::memory::{DEVICE_BYTES, Kind};

fn allocate(address: Out<u64>, kind: Kind, len: usize) -> Code {
    call(Call::Allocate, |driver| {
        driver.forbid_unless_relaxed("allocating")?;
        driver.thread().calls.allocations += 1;
        let start = driver.memory.allocate(kind, len)?;
        let owner = (ThreadId::current(), Resource::Allocation);
        driver.owners.insert(start as Handle, owner);
        address.set(start)
    })
}

fn free(kind: Kind, address: u64) -> Code {
    call(Call::Release, |driver| {
        if address == 0 {
            return Ok(());
        }
        driver.forbid_unless_relaxed("freeing")?;
        driver.drain();
        driver.memory.free(kind, address)?;
        driver.owners.remove(&(address as Handle));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: Out<u64>, len: usize) -> Code {
    allocate(address, Kind::Device, len)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocHost_v2(address: Out<u64>, len: usize) -> Code {
    allocate(address, Kind::Pinned, len)
}

/// Under unified addressing all pinned memory is portable and mapped, whatever the flags.
#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(address: Out<u64>, len: usize, _flags: u32) -> Code {
    allocate(address, Kind::Pinned, len)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Code {
    free(Kind::Device, address)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: u64) -> Code {
    free(Kind::Pinned, address)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetDevicePointer_v2(on_device: Out<u64>, address: u64, flags: u32) -> Code {
    call(Call::Use, |driver| {
        let valid = flags == 0 && driver.is_pinned(address);
        require!(
            valid,
            InvalidValue,
            "{address:#x} is not pinned, or flags were given"
        );
        on_device.set(address)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetAddressRange_v2(start: Out<u64>, len: Out<u64>, address: u64) -> Code {
    call(Call::Use, |driver| {
        let span = &driver
            .memory
            .find(address, 1)
            .map_err(|_| Code::NotFound)?
            .span;
        start.offer(span.start);
        len.offer(span.end - span.start);
        Ok(())
    })
}

/// Only `CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL`, which needs no current context.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuPointerGetAttribute(
    value: *mut c_void,
    attribute: u32,
    address: u64,
) -> Code {
    const CONTEXT: u32 = 1;
    const DEVICE_ORDINAL: u32 = 9;
    call(Call::Query, |driver| {
        let is_known =
            matches!(attribute, CONTEXT | DEVICE_ORDINAL) && driver.memory.find(address, 1).is_ok();
        require!(
            is_known,
            InvalidValue,
            "no attribute {attribute} at {address:#x}"
        );
        // SAFETY: the caller passes null, or room for a value of the attribute's type.
        unsafe {
            match attribute {
                CONTEXT => Out(value.cast::<MaybeUninit<Handle>>().as_mut()).set(PRIMARY_CONTEXT),
                _ => Out(value.cast::<MaybeUninit<i32>>().as_mut()).set(0),
            }
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<u64>, total: Out<u64>) -> Code {
    call(Call::Use, |driver| {
        free.set(driver.memory.free_bytes())?;
        total.set(DEVICE_BYTES)
    })
}

impl Driver {
    pub(super) fn is_pinned(&mut self, address: u64) -> bool {
        (self.memory.find(address, 1)).is_ok_and(|allocation| allocation.kind() == Kind::Pinned)
    }
}
