//! The driver calls that timing needs beyond the sampler's own.

use std::ffi::c_void;
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use sampler_host::cuda::{DeviceSpan, DeviceValue, Stream};
use sampler_simulator_control::Simulator;

type Handle = *mut c_void;

// Declared here because cust's result type cannot hold the codes of later drivers.
unsafe extern "C" {
    fn cuDeviceGet(device: *mut i32, ordinal: i32) -> u32;
    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32) -> u32;
    fn cuCtxSetCurrent(context: Handle) -> u32;
    fn cuEventCreate(event: *mut Handle, flags: u32) -> u32;
    fn cuEventRecord(event: Handle, stream: Handle) -> u32;
    fn cuEventSynchronize(event: Handle) -> u32;
    fn cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle) -> u32;
    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) -> u32;
}

macro_rules! call {
    ($function:ident $arguments:tt) => {{
        let code = $function $arguments;
        ensure!(code == 0, "{} failed with error {code}", stringify!($function));
    }};
}

/// Two events in the first device's primary context, which live as long as the process.
pub struct Stopwatch([Handle; 2]);

impl Stopwatch {
    /// Also makes that context current on this thread.
    pub fn new() -> Result<Self> {
        let (mut device, mut context, mut events) = (0, null_mut(), [null_mut(); 2]);
        // SAFETY: each call writes one value through a live pointer.
        unsafe {
            call!(cuDeviceGet(&mut device, 0));
            call!(cuDevicePrimaryCtxRetain(&mut context, device));
            call!(cuCtxSetCurrent(context));
            for event in &mut events {
                call!(cuEventCreate(event, 0));
            }
        }
        Ok(Self(events))
    }

    /// The microseconds that `stream` takes over what `enqueue` puts on it. The simulator runs the
    /// work and gives `None`.
    pub fn time(
        &self,
        stream: &Stream,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<Option<f64>> {
        let ([start, end], mut milliseconds) = (self.0, 0.0);
        // SAFETY: the events and the stream are live, and belong to the current context.
        unsafe { call!(cuEventRecord(start, stream.as_raw())) };
        enqueue()?;
        // SAFETY: as above.
        let code = unsafe {
            call!(cuEventRecord(end, stream.as_raw()));
            call!(cuEventSynchronize(end));
            cuEventElapsedTime(&mut milliseconds, start, end)
        };
        if Simulator::get().is_some() {
            return Ok(None);
        }
        ensure!(code == 0, "cuEventElapsedTime failed with error {code}");
        Ok(Some(f64::from(milliseconds) * 1e3))
    }
}

/// Enqueues a copy of all of `from` to the start of `to`.
pub fn copy<T: DeviceValue>(to: DeviceSpan<T>, from: DeviceSpan<T>, stream: &Stream) -> Result<()> {
    let (to, bytes) = (to.slice(0, from.len())?, from.len() * size_of::<T>());
    // SAFETY: both spans have that many bytes, and a buffer waits for the device before it goes.
    unsafe {
        call!(cuMemcpyDtoDAsync_v2(
            to.address(),
            from.address(),
            bytes,
            stream.as_raw()
        ))
    };
    Ok(())
}
