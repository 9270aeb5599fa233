//! Calling the driver, and what it answers.

use std::ffi::CStr;
use std::sync::LazyLock;

use cust::sys::{self, CUresult};
use libloading::Library;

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
}

pub(super) const NO_DEVICE: u32 = CUresult::CUDA_ERROR_NO_DEVICE as u32;
pub(super) const CAPTURE_ERRORS: std::ops::RangeInclusive<u32> =
    CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED as u32
        ..=CUresult::CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD as u32;
pub(super) const NOT_READY: u32 = CUresult::CUDA_ERROR_NOT_READY as u32;

/// A driver function that returns a plain integer. cust's `CUresult` is an enum of CUDA 11.4's
/// codes, and a later driver's code would be undefined behaviour in it.
pub(super) trait Untyped {
    type Function;
    fn untyped(self) -> Self::Function;
}

macro_rules! untyped {
    () => { untyped!(@); };
    ($first:ident $($rest:ident)*) => {
        untyped!(@ $first $($rest)*);
        untyped!($($rest)*);
    };
    (@ $($argument:ident)*) => {
        impl<$($argument),*> Untyped for unsafe extern "C" fn($($argument),*) -> CUresult {
            type Function = unsafe extern "C" fn($($argument),*) -> u32;

            fn untyped(self) -> Self::Function {
                // SAFETY: the C function returns a 32-bit integer, whatever Rust calls it.
                unsafe { std::mem::transmute::<Self, Self::Function>(self) }
            }
        }
    };
}
untyped!(A B C D E F G H I J K);

/// Calls a driver function and gives its code. It must stand in an `unsafe` block.
macro_rules! code {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let function: unsafe extern "C" fn($($crate::cuda::driver::code!(@ $argument)),*) -> _ =
            cust::sys::$function;
        $crate::cuda::driver::Untyped::untyped(function)($($argument),*)
    }};
    (@ $argument:expr) => { _ };
}

/// The same, as a `Result`.
macro_rules! call {
    ($function:ident $arguments:tt) => {
        $crate::cuda::driver::check(stringify!($function), $crate::cuda::driver::code!($function $arguments))
    };
}

pub(super) use {call, code};

/// A function that not every driver has. Linking to it would keep the program from starting there.
///
/// # Safety
///
/// `F` must be a pointer to a function with its signature.
pub(super) unsafe fn look_up<F: Copy>(name: &str) -> Option<F> {
    const FILE: &str = if cfg!(windows) {
        "nvcuda.dll"
    } else {
        "libcuda.so.1"
    };
    // SAFETY: the program links to this library, so opening it again runs none of its code.
    static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new(FILE).ok() });
    // SAFETY: the caller's promise, and the library is never closed.
    unsafe { Some(*DRIVER.as_ref()?.get(name.as_bytes()).ok()?) }
}

pub(super) fn check(call: &'static str, code: u32) -> crate::Result<()> {
    if code == 0 {
        Ok(())
    } else {
        Err(CudaError::Call {
            call,
            code,
            name: name_of(code),
        }
        .into())
    }
}

fn name_of(code: u32) -> String {
    type Naming = unsafe extern "C" fn(u32, *mut *const std::ffi::c_char) -> u32;
    let mut name = std::ptr::null();
    // SAFETY: as for `Untyped`, here of the argument too. On success the name is a static string.
    unsafe {
        let function: unsafe extern "C" fn(CUresult, _) -> CUresult = sys::cuGetErrorName;
        match std::mem::transmute::<unsafe extern "C" fn(_, _) -> _, Naming>(function)(
            code, &mut name,
        ) {
            0 => CStr::from_ptr(name).to_string_lossy().into_owned(),
            _ => format!("CUDA error {code}"),
        }
    }
}
