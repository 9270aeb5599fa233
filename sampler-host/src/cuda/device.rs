//! A GPU, with its primary context and our kernels in it.

use std::ffi::{CStr, c_int};
use std::fmt;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::CudaError;
use super::context::{self, Current};
use super::driver::{call, check, code};
use super::module::Module;
use super::sys::{self, CAPTURE_ERRORS, CUcontext, CUdevice, CUfunction, NO_DEVICE};
use crate::{Error, Result};

const LEAST_DRIVER: u32 = 11_040;
const LEAST_CAPABILITY: u32 = 75;

/// Held for writing while we capture, so that our waits on other threads hold off.
pub(super) static CAPTURE: RwLock<()> = RwLock::new(());

/// Every device that this process has opened. They stay open, since making a context and loading the
/// kernels take far longer than all else that a new sampler does.
static OPENED: Mutex<Vec<Device>> = Mutex::new(Vec::new());

/// A GPU. A clone is another handle to the same, and so is a second `Device` with its ordinal.
#[derive(Clone)]
pub struct Device(Arc<Opened>);

struct Opened {
    ordinal: usize,
    name: String,
    context: PrimaryContext,
    /// Tells this context from the one that follows a reset of the device.
    context_id: Option<u64>,
    module: Module,
}

/// One retain of a device's primary context.
struct PrimaryContext {
    device: CUdevice,
    handle: usize,
}

impl Device {
    /// Opens a device by its ordinal, from 0. Its primary context then lives as long as the process.
    ///
    /// # Errors
    ///
    /// [`CudaError::NoDriver`], [`CudaError::NoDevice`], [`CudaError::DriverTooOld`],
    /// [`CudaError::DeviceTooOld`], or a failure of the driver.
    pub fn new(ordinal: usize) -> Result<Self> {
        let (device, capability) = find(ordinal)?;
        // If the device has been reset, this brings its context back, under a new id.
        let context = PrimaryContext::retain(device)?;
        let context_id = context::current_id(&context.enter()?)?;
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same =
            |known: &&Self| (known.0.ordinal, known.0.context_id) == (ordinal, context_id);
        if let Some(known) = opened.iter().find(is_same) {
            return Ok(known.clone());
        }
        let new = Self(Arc::new(Opened {
            ordinal,
            name: name_of(device)?,
            context,
            context_id,
            module: Module::new(capability),
        }));
        opened.push(new.clone());
        Ok(new)
    }

    /// Its place among the driver's devices, from 0.
    pub fn ordinal(&self) -> usize {
        self.0.ordinal
    }

    /// The name that the driver gives it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Waits for all work on the device.
    ///
    /// The driver refuses this while a stream is being captured, and spoils that capture. So while
    /// any thread makes a capture of its own, avoid all that waits in this way: making, reading or
    /// writing a [`DeviceBuffer`](super::DeviceBuffer), making or growing a sampler, and dropping
    /// either of them, a [`Graph`](super::Graph), a [`Readback`](super::Readback), or the `Filter` or
    /// `Sampling` of [`lmdeploy`](super::lmdeploy).
    ///
    /// # Errors
    ///
    /// A failure of the driver, or of any earlier work on the device.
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
                sys::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                address
            ))?
        };
        Self::new(ordinal as usize)
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.0.ordinal == other.0.ordinal
    }

    #[cfg(feature = "cuda")]
    pub(super) fn context(&self) -> CUcontext {
        self.0.context.handle as CUcontext
    }

    pub(super) fn enter(&self) -> Result<Current> {
        self.0.context.enter()
    }

    /// A kernel, which stays loaded for the life of the process.
    pub(super) fn kernel(&self, name: &CStr) -> Result<CUfunction> {
        let _current = self.enter()?;
        self.0.module.kernel(name)
    }
}

fn name_of(device: CUdevice) -> Result<String> {
    let mut name = [0u8; 256];
    // SAFETY: the name has the room that the call is told of, and a last byte that stays 0.
    unsafe {
        call!(cuDeviceGetName(
            name.as_mut_ptr().cast(),
            name.len() as c_int - 1,
            device
        ))?
    };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    Ok(name.to_string_lossy().into_owned())
}

/// The device and its compute capability, if it and the driver exist and are new enough.
fn find(ordinal: usize) -> Result<(CUdevice, u32)> {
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
            sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            handle
        ))?;
        call!(cuDeviceGetAttribute(
            &mut minor,
            sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            handle
        ))?;
    }
    match (10 * major + minor).cast_unsigned() {
        capability @ LEAST_CAPABILITY.. => Ok((handle, capability)),
        capability => Err(CudaError::DeviceTooOld(capability).into()),
    }
}

impl PrimaryContext {
    fn retain(device: CUdevice) -> Result<Self> {
        let mut context = null_mut();
        // SAFETY: the call only writes its output.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut context, device))? };
        Ok(Self {
            device,
            handle: context as usize,
        })
    }

    fn enter(&self) -> Result<Current> {
        // SAFETY: an opened device is never dropped, and `Device::new` leaves the context before it
        // gives up a spare retain.
        unsafe { Current::enter(self.handle as CUcontext) }
    }
}

impl Drop for PrimaryContext {
    fn drop(&mut self) {
        // SAFETY: the release matches the retain.
        unsafe { code!(cuDevicePrimaryCtxRelease_v2(self.device)) };
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Device({}: {})", self.0.ordinal, self.0.name)
    }
}
