//! The state that a thread needs for our driver calls, which is put back afterwards.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::LazyLock;

use super::driver::{call, check, code};
use super::sys::{CU_STREAM_CAPTURE_MODE_RELAXED, CUcontext, look_up};
use crate::Result;

/// Keeps a context current on this thread, in relaxed capture mode.
///
/// While any thread captures a graph in global mode, which is PyTorch's default, the driver refuses
/// the waits, queries and allocations of all other threads, and spoils that capture. It fears that
/// they were meant to be part of the graph. Ours never are, and relaxed mode tells it so.
pub(super) struct Current {
    /// The thread's own capture mode, once it has been replaced.
    callers_mode: Option<u32>,
    /// It must be dropped by the thread that made it.
    _thread: PhantomData<*const ()>,
}

impl Current {
    /// # Safety
    ///
    /// The context must be retained for as long as the result lives.
    pub unsafe fn enter(context: CUcontext) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { call!(cuCtxPushCurrent_v2(context))? };
        let mut current = Self {
            callers_mode: None,
            _thread: PhantomData,
        };
        current.callers_mode = Some(exchange_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED)?);
        Ok(current)
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        if let Some(mode) = self.callers_mode {
            _ = exchange_capture_mode(mode);
        }
        // SAFETY: this pops what `enter` pushed, on the same thread.
        unsafe { code!(cuCtxPopCurrent_v2(&mut null_mut())) };
    }
}

/// Sets this thread's capture mode, and gives the one before. A stand-in for the driver that has no
/// modes may lack the call.
fn exchange_capture_mode(mut mode: u32) -> Result<u32> {
    const NAME: &str = "cuThreadExchangeStreamCaptureMode";
    static EXCHANGE: LazyLock<Option<extern "C" fn(&mut u32) -> u32>> =
        // SAFETY: that is the function's signature, and it refuses a mode that it does not know.
        LazyLock::new(|| unsafe { look_up(NAME) });
    check(NAME, EXCHANGE.map_or(0, |exchange| exchange(&mut mode)))?;
    Ok(mode)
}

/// A number for the current context that changes when its device is reset. Drivers before CUDA 12.0
/// have none.
pub(super) fn current_id(_: &Current) -> Result<Option<u64>> {
    const NAME: &str = "cuCtxGetId";
    static GET_ID: LazyLock<Option<unsafe extern "C" fn(CUcontext, &mut u64) -> u32>> =
        // SAFETY: that is the function's signature.
        LazyLock::new(|| unsafe { look_up(NAME) });
    let (Some(get_id), mut id) = (*GET_ID, 0) else {
        return Ok(None);
    };
    // SAFETY: null stands for the current context.
    check(NAME, unsafe { get_id(null_mut(), &mut id) })?;
    Ok(Some(id))
}
