//! Allocating, copying and filling.
//!
//! Each call waits exactly as much as the manual's "API synchronization behavior" promises.

use std::slice;

use crate::driver::queue::{StreamId, Work};
use crate::driver::thread::ThreadId;
use crate::driver::{Call, Driver, Handle, Out, Resource, call};
use crate::error::{Code, Result, require};
use crate::memory::{DEVICE_BYTES, Kind};

const NULL_STREAM: Handle = 0;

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

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<u64>, total: Out<u64>) -> Code {
    call(Call::Use, |driver| {
        free.set(driver.memory.free_bytes())?;
        total.set(DEVICE_BYTES)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Timing {
    Synchronous,
    Asynchronous,
}

impl Driver {
    fn is_pinned(&mut self, address: u64) -> bool {
        (self.memory.find(address, 1)).is_ok_and(|allocation| allocation.kind() == Kind::Pinned)
    }

    fn check_span(&mut self, address: u64, len: usize) -> Result {
        let found = self.memory.find(address, len).map(drop);
        found.map_err(|error| {
            Code::InvalidValue.because(format!("{len} bytes at {address:#x}: {}", error.message))
        })
    }

    /// A copy between memory that the driver knows.
    fn copy(&mut self, stream: StreamId, to: u64, from: u64, len: usize, timing: Timing) -> Result {
        self.check_span(to, len)?;
        self.check_span(from, len)?;
        self.submit(stream, Work::Copy { to, from, len })?;
        if timing == Timing::Synchronous && (self.is_pinned(to) || self.is_pinned(from)) {
            self.wait_for_stream(stream)?;
        }
        Ok(())
    }
}

/// Counts a copy, and runs `body` on its stream unless it is empty.
fn copy_call(
    stream: Handle,
    len: usize,
    body: impl FnOnce(&mut Driver, StreamId) -> Result,
) -> Code {
    call(Call::Use, |driver| {
        let stream = driver.stream(stream)?;
        let calls = &mut driver.thread().calls;
        calls.copies += 1;
        calls.copied_bytes = calls.copied_bytes.saturating_add(len as u64);
        if len == 0 {
            Ok(())
        } else {
            body(driver, stream)
        }
    })
}

/// # Safety
///
/// `from` must point to `len` readable bytes.
unsafe fn upload(to: u64, from: *const u8, len: usize, stream: Handle, timing: Timing) -> Code {
    copy_call(stream, len, |driver, stream| {
        if driver.is_pinned(from as u64) {
            return driver.copy(stream, to, from as u64, len, timing);
        }
        driver.check_span(to, len)?;
        driver.forbid_on(stream, "copying from pageable memory")?;
        match timing {
            Timing::Synchronous => driver.wait_for_stream(stream)?,
            Timing::Asynchronous => driver.thread().calls.staged_copies += 1,
        }
        // SAFETY: the caller's promise.
        let bytes = unsafe { slice::from_raw_parts(from, len) }.to_vec();
        // Even the synchronous call may return before the bytes reach the device.
        driver.submit(stream, Work::Write { to, bytes })
    })
}

/// # Safety
///
/// `to` must point to `len` writable bytes.
unsafe fn download(to: *mut u8, from: u64, len: usize, stream: Handle, timing: Timing) -> Code {
    copy_call(stream, len, |driver, stream| {
        if driver.is_pinned(to as u64) {
            return driver.copy(stream, to as u64, from, len, timing);
        }
        driver.check_span(from, len)?;
        driver.wait_for_stream(stream)?;
        let bytes = driver.memory.read(from, len);
        let bytes = bytes.map_err(|error| error.at("copy to the host"))?;
        // SAFETY: the caller's promise.
        unsafe { to.copy_from(bytes.as_ptr(), len) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoD_v2(to: u64, from: *const u8, len: usize) -> Code {
    // SAFETY: the call's contract is the same.
    unsafe { upload(to, from, len, NULL_STREAM, Timing::Synchronous) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(
    to: u64,
    from: *const u8,
    len: usize,
    on: Handle,
) -> Code {
    // SAFETY: the call's contract is the same.
    unsafe { upload(to, from, len, on, Timing::Asynchronous) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, len: usize) -> Code {
    // SAFETY: the call's contract is the same.
    unsafe { download(to, from, len, NULL_STREAM, Timing::Synchronous) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, len: usize, on: Handle) -> Code {
    // SAFETY: the call's contract is the same.
    unsafe { download(to, from, len, on, Timing::Asynchronous) }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoD_v2(to: u64, from: u64, len: usize) -> Code {
    cuMemcpyDtoDAsync_v2(to, from, len, NULL_STREAM)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, len: usize, stream: Handle) -> Code {
    copy_call(stream, len, |driver, stream| {
        require!(
            to.abs_diff(from) >= len as u64,
            InvalidValue,
            "a copy onto its own source"
        );
        driver.copy(stream, to, from, len, Timing::Asynchronous)
    })
}

/// Fills `count` elements of `width` bytes.
fn fill(to: u64, pattern: [u8; 4], width: usize, count: usize, stream: Handle) -> Code {
    call(Call::Use, |driver| {
        let stream = driver.stream(stream)?;
        driver.thread().calls.fills += 1;
        require!(
            to.is_multiple_of(width as u64),
            InvalidValue,
            "a misaligned fill at {to:#x}"
        );
        let len = count.saturating_mul(width);
        if len == 0 {
            return Ok(());
        }
        driver.check_span(to, len)?;
        driver.submit(stream, Work::Fill { to, len, pattern })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8_v2(to: u64, value: u8, count: usize) -> Code {
    cuMemsetD8Async(to, value, count, NULL_STREAM)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(to: u64, value: u8, count: usize, stream: Handle) -> Code {
    fill(to, [value; 4], 1, count, stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD32_v2(to: u64, value: u32, count: usize) -> Code {
    cuMemsetD32Async(to, value, count, NULL_STREAM)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD32Async(to: u64, value: u32, count: usize, stream: Handle) -> Code {
    fill(to, value.to_le_bytes(), 4, count, stream)
}
