//! A kernel, and its launch.

use std::ffi::CStr;

use super::driver::call;
use super::sys::CUfunction;
use super::{Device, Stream};
use crate::Result;

/// A kernel that takes one argument of type `T`.
#[derive(Debug)]
pub(super) struct Kernel<T> {
    function: usize,
    threads: u32,
    shared_bytes: u32,
    argument: std::marker::PhantomData<fn(T)>,
}

impl<T> Kernel<T> {
    pub fn new(device: &Device, name: &CStr, threads: u32, shared_bytes: u32) -> Result<Self> {
        Ok(Self {
            function: device.kernel(name)? as usize,
            threads,
            shared_bytes,
            argument: Default::default(),
        })
    }

    /// # Safety
    ///
    /// The context must be current, and the argument and the grid as the kernel requires.
    pub unsafe fn launch(&self, stream: &Stream, [x, y]: [u32; 2], mut argument: T) -> Result<()> {
        let (function, mut arguments) = (self.function as CUfunction, [(&raw mut argument).cast()]);
        // SAFETY: the caller's promise. The driver copies the argument before it returns.
        unsafe {
            call!(cuLaunchKernel(
                function,
                x,
                y,
                1,
                self.threads,
                1,
                1,
                self.shared_bytes,
                stream.raw(),
                arguments.as_mut_ptr(),
                std::ptr::null_mut()
            ))
        }
    }
}
