//! The shipped PTX, which the driver compiles once for each device.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use super::driver::call;
use super::sys::{CUfunction, CUmodule};
use crate::Result;

/// The PTX for a compute capability, such as 75 for 7.5. It ends with a NUL.
fn ptx_for(capability: u32) -> &'static str {
    if capability >= 80 {
        concat!(include_str!("kernels-sm80.ptx"), "\0")
    } else {
        concat!(include_str!("kernels.ptx"), "\0")
    }
}

/// Our kernels in one context. They are loaded when the first is needed, and never unloaded.
pub(super) struct Module {
    capability: u32,
    /// The `CUmodule`, once it is loaded.
    handle: Mutex<Option<usize>>,
}

impl Module {
    pub fn new(capability: u32) -> Self {
        Self {
            capability,
            handle: Mutex::new(None),
        }
    }

    /// The kernel with this name. The module's context must be current.
    pub fn kernel(&self, name: &CStr) -> Result<CUfunction> {
        let (module, mut function) = (self.loaded()?, null_mut());
        // SAFETY: the module is loaded, and the name ends with a NUL.
        unsafe { call!(cuModuleGetFunction(&mut function, module, name.as_ptr()))? };
        Ok(function)
    }

    fn loaded(&self) -> Result<CUmodule> {
        // Other threads wait here while the driver compiles, and do not compile it again.
        let mut handle = self.handle.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(module) = *handle {
            return Ok(module as CUmodule);
        }
        let (ptx, mut module) = (ptx_for(self.capability), null_mut());
        // SAFETY: the PTX ends with a NUL.
        unsafe { call!(cuModuleLoadData(&mut module, ptx.as_ptr().cast()))? };
        *handle = Some(module as usize);
        Ok(module)
    }
}
