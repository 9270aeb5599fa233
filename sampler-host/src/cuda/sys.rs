//! The driver's functions, with the names and values of `cuda.h`.
//!
//! This is all that differs between the features: `cuda` links the functions through cust, and
//! `cuda-dynamic` looks each one up at its first call. Enums are plain integers here. cust's know
//! only CUDA 11.4's values, and a later driver's code would be undefined behaviour in them.
#![expect(non_snake_case, clippy::too_many_arguments, reason = "as in `cuda.h`")]

use std::error::Error;
use std::ffi::{c_char, c_int, c_void};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use libloading::Library;

pub type CUdevice = c_int;
pub type CUcontext = *mut c_void;
pub type CUevent = *mut c_void;
pub type CUfunction = *mut c_void;
pub type CUgraph = *mut c_void;
pub type CUgraphExec = *mut c_void;
pub type CUmodule = *mut c_void;
pub type CUstream = *mut c_void;

pub const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: u32 = 75;
pub const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: u32 = 76;
pub const CU_EVENT_DISABLE_TIMING: u32 = 2;
pub const CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: u32 = 9;
pub const CU_STREAM_CAPTURE_MODE_THREAD_LOCAL: u32 = 1;
pub const CU_STREAM_CAPTURE_MODE_RELAXED: u32 = 2;
pub const CU_STREAM_CAPTURE_STATUS_NONE: u32 = 0;
pub const CU_STREAM_DEFAULT: u32 = 0;
pub const CU_STREAM_NON_BLOCKING: u32 = 1;

pub const NO_DEVICE: u32 = 100;
pub const NOT_READY: u32 = 600;
pub const CAPTURE_ERRORS: RangeInclusive<u32> = 900..=908;
/// Not a code of the driver's. A call gives it if the library or the function is missing.
pub const MISSING: u32 = u32::MAX;

const FILE: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};

static DRIVER: LazyLock<Result<Library, libloading::Error>> =
    // SAFETY: the driver's library asks nothing of a program that opens it.
    LazyLock::new(|| unsafe { Library::new(FILE) });

/// A function of the driver, if there is a driver and it has the function.
///
/// # Safety
///
/// `F` must be a pointer to a function with its signature.
pub unsafe fn look_up<F: Copy>(name: &str) -> Option<F> {
    // SAFETY: the caller's promise, and the library is never closed.
    unsafe { Some(*DRIVER.as_ref().ok()?.get(name.as_bytes()).ok()?) }
}

/// Why a call of `function` gave [`MISSING`].
pub fn why_missing(function: &str) -> String {
    match &*DRIVER {
        Ok(_) => format!("{FILE} has no function {function}"),
        // On Windows the system's message is the error's source, and does not name the file.
        Err(error) => match error.source() {
            Some(cause) => format!("{FILE}: {cause}"),
            None => error.to_string(),
        },
    }
}

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        /// # Safety
        ///
        /// As the driver's manual says.
        pub unsafe fn $name($($argument: $type),*) -> u32 {
            type Function = unsafe extern "C" fn($($type),*) -> u32;
            #[cfg(feature = "cuda-dynamic")]
            let function = {
                static FOUND: LazyLock<Option<Function>> =
                    // SAFETY: that is the function's signature.
                    LazyLock::new(|| unsafe { look_up(stringify!($name)) });
                let Some(function) = *FOUND else {
                    return MISSING;
                };
                function
            };
            #[cfg(not(feature = "cuda-dynamic"))]
            // SAFETY: cust's signature differs only in its names for pointers and 32-bit integers.
            let function = unsafe {
                std::mem::transmute::<*const (), Function>(cust::sys::$name as *const ())
            };
            // SAFETY: the caller's promise.
            unsafe { function($($argument),*) }
        }
    )*};
}

// Every driver for CUDA 11.4 has these. To link a later one would keep a program from starting
// there, so such a function goes through `look_up`.
functions! {
    cuInit(flags: u32);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorName(code: u32, name: *mut *const c_char);

    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: u32, device: CUdevice);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGetName(name: *mut c_char, room: c_int, device: CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuCtxPopCurrent_v2(context: *mut CUcontext);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxSynchronize();

    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemAllocHost_v2(start: *mut *mut c_void, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemFreeHost(start: *mut c_void);
    cuMemcpyDtoDAsync_v2(target: u64, source: u64, bytes: usize, stream: CUstream);
    cuMemcpyDtoH_v2(target: *mut c_void, source: u64, bytes: usize);
    cuMemcpyDtoHAsync_v2(target: *mut c_void, source: u64, bytes: usize, stream: CUstream);
    cuMemcpyHtoD_v2(target: u64, source: *const c_void, bytes: usize);
    cuMemcpyHtoDAsync_v2(target: u64, source: *const c_void, bytes: usize, stream: CUstream);
    cuMemsetD8_v2(target: u64, byte: u8, bytes: usize);
    cuMemsetD8Async(target: u64, byte: u8, bytes: usize, stream: CUstream);
    cuPointerGetAttribute(value: *mut c_void, attribute: u32, address: u64);

    cuStreamBeginCapture_v2(stream: CUstream, mode: u32);
    cuStreamCreate(stream: *mut CUstream, flags: u32);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph);
    cuStreamIsCapturing(stream: CUstream, status: *mut u32);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32);

    cuEventCreate(event: *mut CUevent, flags: u32);
    cuEventDestroy_v2(event: CUevent);
    cuEventQuery(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventSynchronize(event: CUevent);

    cuGraphDestroy(graph: CUgraph);
    cuGraphExecDestroy(instance: CUgraphExec);
    cuGraphInstantiateWithFlags(instance: *mut CUgraphExec, graph: CUgraph, flags: u64);
    cuGraphLaunch(instance: CUgraphExec, stream: CUstream);

    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
    cuLaunchKernel(
        function: CUfunction, grid_x: u32, grid_y: u32, grid_z: u32,
        block_x: u32, block_y: u32, block_z: u32, shared_bytes: u32,
        stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
}

#[cfg(feature = "cuda")]
pub const CU_POINTER_ATTRIBUTE_CONTEXT: u32 = 1;
#[cfg(feature = "cuda")]
functions! {
    cuStreamGetCtx(stream: CUstream, context: *mut CUcontext);
}
