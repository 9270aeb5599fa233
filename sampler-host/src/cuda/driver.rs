//! Calling the driver, and what it answers.

use std::ffi::CStr;

use super::sys;

/// A failure of the device or of its driver.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CudaError {
    /// The driver finds no device, or none with this ordinal.
    #[error("there is no CUDA device {ordinal}: the driver finds {count}")]
    #[non_exhaustive]
    NoDevice {
        /// The device that was asked for.
        ordinal: usize,
        /// How many there are.
        count: usize,
    },
    /// The driver is older than the kernels and calls need.
    #[error("the driver supports CUDA {}.{}, and 11.4 or later is needed", .0 / 1000, .0 % 1000 / 10)]
    DriverTooOld(u32),
    /// The device is older than the kernels need.
    #[error("the device has compute capability {}.{}, and 7.5 or later is needed", .0 / 10, .0 % 10)]
    DeviceTooOld(u32),
    /// A driver call failed.
    #[error("{call} failed with {name}")]
    #[non_exhaustive]
    Call {
        /// The driver's function.
        call: &'static str,
        /// The `CUresult`.
        code: u32,
        /// Its name.
        name: String,
    },
    /// The call would copy from the host, which a graph cannot replay.
    #[error(
        "this call cannot be captured: only `enqueue` can, with pairs that are on the device already"
    )]
    Capturing,
    /// The driver failed in the middle of a change to a slot.
    #[error(
        "an earlier failure of the driver left a change half made, so this sampler cannot go on"
    )]
    Poisoned,
    /// The driver's library cannot be opened, or lacks a function. Only a program that is built
    /// with `cuda-dynamic` gets as far as to say so.
    #[error("there is no usable CUDA driver: {cause}")]
    #[non_exhaustive]
    NoDriver {
        /// What the system says.
        cause: String,
    },
}

/// Calls a driver function and gives its code. It must stand in an `unsafe` block.
macro_rules! code {
    ($function:ident $arguments:tt) => {
        $crate::cuda::sys::$function $arguments
    };
}

/// The same, as a `Result`.
macro_rules! call {
    ($function:ident $arguments:tt) => {
        $crate::cuda::driver::check(stringify!($function), $crate::cuda::sys::$function $arguments)
    };
}

pub(super) use {call, code};

pub(super) fn check(call: &'static str, code: u32) -> crate::Result<()> {
    let error = match code {
        0 => return Ok(()),
        sys::MISSING => CudaError::NoDriver {
            cause: sys::why_missing(call),
        },
        _ => CudaError::Call {
            call,
            code,
            name: name_of(code),
        },
    };
    Err(error.into())
}

fn name_of(code: u32) -> String {
    let mut name = std::ptr::null();
    // SAFETY: the call only writes its output, which on success is a static string.
    unsafe {
        match sys::cuGetErrorName(code, &mut name) {
            0 => CStr::from_ptr(name).to_string_lossy().into_owned(),
            _ => format!("CUDA error {code}"),
        }
    }
}
