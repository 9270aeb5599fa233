//! A GPU, its primary context, and our kernels in it.

use std::ffi::{CStr, c_int};
use std::fmt;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use cust::sys::{
    CUcontext, CUdevice, CUdevice_attribute, CUfunction, CUmodule, CUpointer_attribute,
};

use super::CudaError;
use super::driver::{CAPTURE_ERRORS, NO_DEVICE, call, check, code};
use crate::{Error, Result};

const PTX: &str = concat!(include_str!("kernels.ptx"), "\0");
const LEAST_DRIVER: u32 = 11_040;
const LEAST_CAPABILITY: u32 = 75;

/// Held for writing while we capture, so that our waits on other threads hold off.
pub(super) static CAPTURE: RwLock<()> = RwLock::new(());

/// A GPU. A clone is another handle to the same.
#[derive(Clone)]
pub struct Device(Arc<Loaded>);

struct Loaded {
    ordinal: usize,
    handle: CUdevice,
    context: CUcontext,
    /// Null until a kernel is needed.
    module: Mutex<CUmodule>,
    name: String,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Loaded {}
// SAFETY: as for `Send`.
unsafe impl Sync for Loaded {}

/// Keeps a device's context current on this thread.
pub(super) struct Current(PhantomData<*const ()>);

impl Device {
    /// Opens a device by its ordinal, from 0.
    pub fn new(ordinal: usize) -> Result<Self> {
        let handle = find(ordinal)?;
        let (mut name, mut context) = ([0u8; 256], null_mut());
        // SAFETY: the handle is a device's, and each output has the room that the call is told of.
        unsafe {
            call!(cuDeviceGetName(
                name.as_mut_ptr().cast(),
                name.len() as c_int - 1,
                handle
            ))?;
            call!(cuDevicePrimaryCtxRetain(&mut context, handle))?;
        }
        let name = CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        Ok(Self(Arc::new(Loaded {
            ordinal,
            handle,
            context,
            module: Mutex::new(null_mut()),
            name,
        })))
    }

    /// The name that the driver gives it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Waits for all work on the device.
    ///
    /// The driver refuses this while a stream is being captured, and spoils that capture. So while
    /// any thread makes a capture of its own, do not make, read, write or drop a [`DeviceBuffer`] or
    /// a sampler, all of which wait.
    ///
    /// [`DeviceBuffer`]: super::DeviceBuffer
    pub fn synchronize(&self) -> Result<()> {
        let (_current, _no_capture) = (
            self.enter()?,
            CAPTURE.read().unwrap_or_else(PoisonError::into_inner),
        );
        // SAFETY: the context is current.
        unsafe { call!(cuCtxSynchronize()) }
    }

    /// Waits until memory can be freed, and says whether it can. After a refused wait it may be in
    /// use and has to leak. Any other failure means a dead context, in which nothing runs.
    pub(super) fn wait_to_free(&self) -> bool {
        match self.synchronize() {
            Err(Error::Cuda(CudaError::Call { code, .. })) => !CAPTURE_ERRORS.contains(&code),
            _ => true,
        }
    }

    /// The device on which memory lies.
    pub(super) fn holding(address: u64) -> Result<Self> {
        let mut ordinal: c_int = 0;
        // SAFETY: this attribute is an `int`, and the driver refuses an address that it does not know.
        unsafe {
            call!(cuPointerGetAttribute(
                (&raw mut ordinal).cast(),
                CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                address
            ))?
        };
        Self::new(ordinal as usize)
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.0.ordinal == other.0.ordinal
    }

    pub(super) fn enter(&self) -> Result<Current> {
        self.0.enter()
    }

    /// A kernel, which stays valid as long as this device. The context must be current.
    pub(super) fn kernel(&self, name: &CStr) -> Result<CUfunction> {
        let (mut function, mut module) = (
            null_mut(),
            self.0.module.lock().unwrap_or_else(PoisonError::into_inner),
        );
        // SAFETY: the PTX and the name end with a NUL.
        unsafe {
            if module.is_null() {
                let mut loaded = null_mut();
                call!(cuModuleLoadData(&mut loaded, PTX.as_ptr().cast()))?;
                *module = loaded;
            }
            call!(cuModuleGetFunction(&mut function, *module, name.as_ptr()))?;
        }
        Ok(function)
    }
}

/// Checks that the driver and the device exist and are new enough.
fn find(ordinal: usize) -> Result<CUdevice> {
    let (mut version, mut count, mut handle, mut major, mut minor) = (0, 0, 0, 0, 0);
    // SAFETY: each call only writes its one output.
    unsafe {
        call!(cuDriverGetVersion(&mut version))?;
        if version.cast_unsigned() < LEAST_DRIVER {
            return Err(CudaError::DriverTooOld(version.cast_unsigned()).into());
        }
        let started = code!(cuInit(0));
        if started != NO_DEVICE {
            check("cuInit", started)?;
            call!(cuDeviceGetCount(&mut count))?;
        }
        if ordinal >= count as usize {
            return Err(CudaError::NoDevice {
                ordinal,
                count: count as usize,
            }
            .into());
        }
        call!(cuDeviceGet(&mut handle, ordinal as c_int))?;
        call!(cuDeviceGetAttribute(
            &mut major,
            CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            handle
        ))?;
        call!(cuDeviceGetAttribute(
            &mut minor,
            CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            handle
        ))?;
    }
    match (10 * major + minor).cast_unsigned() {
        LEAST_CAPABILITY.. => Ok(handle),
        capability => Err(CudaError::DeviceTooOld(capability).into()),
    }
}

impl Loaded {
    fn enter(&self) -> Result<Current> {
        // SAFETY: the context is retained for as long as `self` lives.
        unsafe { call!(cuCtxPushCurrent_v2(self.context))? };
        Ok(Current(PhantomData))
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this pops what `enter` pushed, on the same thread.
        unsafe { code!(cuCtxPopCurrent_v2(&mut null_mut())) };
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: all memory that a launch uses holds a `Device` and waits before it is freed, so no
        // kernel is still running. The release matches the retain.
        unsafe {
            let module = *self
                .module
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner);
            if !module.is_null() {
                let _current = self.enter();
                code!(cuModuleUnload(module));
            }
            code!(cuDevicePrimaryCtxRelease_v2(self.handle));
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Device({}: {})", self.0.ordinal, self.0.name)
    }
}
