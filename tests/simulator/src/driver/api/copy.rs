//! Copies. Each waits exactly as much as the manual's "API synchronization behavior" promises.

use std::{ptr, slice};

use super::{NULL_STREAM, Rows};
use crate::driver::queue::Work;
use crate::driver::{Call, Handle, call};
use crate::error::{Code, require};

#[derive(Clone, Copy, PartialEq)]
enum Timing {
    Synchronous,
    Asynchronous,
}
use Timing::{Asynchronous, Synchronous};

/// The source or the destination of a copy.
#[derive(Clone, Copy)]
struct End {
    rows: Rows,
    on_host: bool,
}

fn host(start: *const u8, len: usize) -> End {
    let rows = Rows::span(start.expose_provenance() as u64, len);
    End {
        rows,
        on_host: true,
    }
}

fn device(start: u64, len: usize) -> End {
    let rows = Rows::span(start, len);
    End {
        rows,
        on_host: false,
    }
}

/// # Safety
///
/// An end on the host must be valid for the access, in all its rows.
unsafe fn copy(to: End, from: End, stream: Handle, timing: Timing) -> Code {
    call(Call::Use, |driver| {
        let stream = driver.stream(stream)?;
        let calls = &mut driver.thread().calls;
        calls.copies += 1;
        calls.copied_bytes = calls.copied_bytes.saturating_add(to.rows.bytes() as u64);
        if to.rows.bytes() == 0 {
            return Ok(());
        }
        let pinned = [to, from].map(|end| driver.is_pinned(end.rows.start));
        let pageable = [to.on_host && !pinned[0], from.on_host && !pinned[1]];
        for (end, pageable) in [to, from].into_iter().zip(pageable) {
            if !pageable {
                end.rows.check(driver)?;
            }
        }

        let (len, rows) = (to.rows.width, to.rows.starts().zip(from.rows.starts()));
        match pageable {
            [false, false] => {
                for (to, from) in rows {
                    let apart = to.abs_diff(from) >= len as u64;
                    require!(apart, InvalidValue, "a copy onto its own source");
                    driver.submit(stream, Work::Copy { to, from, len })?;
                }
                if timing == Synchronous && pinned.contains(&true) {
                    driver.wait_for_stream(stream)?;
                }
            }
            [false, true] => {
                driver.forbid_on(stream, "copying from pageable memory")?;
                match timing {
                    Synchronous => driver.wait_for_stream(stream)?,
                    Asynchronous => driver.thread().calls.staged_copies += 1,
                }
                for (to, from) in rows {
                    let from = ptr::with_exposed_provenance(from as usize);
                    // SAFETY: the caller's promise.
                    let bytes = unsafe { slice::from_raw_parts(from, len) }.to_vec();
                    // Even the synchronous call may return before the bytes reach the device.
                    driver.submit(stream, Work::Write { to, bytes })?;
                }
            }
            [true, false] => {
                driver.wait_for_stream(stream)?;
                for (to, from) in rows {
                    let bytes = driver.memory.read(from, len);
                    let bytes = bytes.map_err(|error| error.at("copy to the host"))?;
                    let to = ptr::with_exposed_provenance_mut::<u8>(to as usize);
                    // SAFETY: the caller's promise.
                    unsafe { to.copy_from(bytes.as_ptr(), len) };
                }
            }
            [true, true] => return Err(Code::NotSupported.because("a copy within the host")),
        }
        Ok(())
    })
}

/// Exports a copy's synchronous and asynchronous forms.
macro_rules! copies {
    ($($now:ident, $later:ident: |$($argument:ident: $ty:ty),+| ($to:expr, $from:expr);)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $now($($argument: $ty),+) -> Code {
            // SAFETY: the call's contract is the same.
            unsafe { copy($to, $from, NULL_STREAM, Synchronous) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $later($($argument: $ty,)+ stream: Handle) -> Code {
            // SAFETY: the call's contract is the same.
            unsafe { copy($to, $from, stream, Asynchronous) }
        }
    )+};
}

copies! {
    cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2:
        |to: u64, from: *const u8, len: usize| (device(to, len), host(from, len));
    cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2:
        |to: *mut u8, from: u64, len: usize| (host(to, len), device(from, len));
    cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2:
        |to: u64, from: u64, len: usize| (device(to, len), device(from, len));
    cuMemcpy2D_v2, cuMemcpy2DAsync_v2:
        |plan: &Plan| (plan.end(&plan.to), plan.end(&plan.from));
}

/// A `CUDA_MEMCPY2D`.
#[repr(C)]
struct Plan {
    from: Side,
    to: Side,
    width: usize,
    height: usize,
}

#[repr(C)]
struct Side {
    x: usize,
    y: usize,
    memory_type: u32,
    host: *const u8,
    device: u64,
    array: Handle,
    pitch: usize,
}

impl Plan {
    fn end(&self, side: &Side) -> End {
        let mut end = match side.memory_type {
            1 => host(side.host, self.width),
            2 | 4 => device(side.device, self.width),
            // There are no arrays here, so any other type names no allocation.
            _ => device(0, self.width),
        };
        end.rows.start += (side.y * side.pitch + side.x) as u64;
        (end.rows.pitch, end.rows.count) = (side.pitch, self.height);
        end
    }
}
