//! Starting up, the device, contexts and the names of errors.

use std::ffi::{CStr, c_char};

use crate::driver::{Call, Driver, Handle, Out, PRIMARY_CONTEXT, call, card};
use crate::error::{self, Code, Result, require};
use crate::memory::DEVICE_BYTES;

fn check_device(device: i32) -> Result {
    if device == 0 {
        Ok(())
    } else {
        Err(Code::InvalidDevice.into())
    }
}

fn describe(code: u32, out: Out<*const c_char>, pick: fn([&CStr; 2]) -> &CStr) -> Code {
    let text = error::describe(code).map(|both| pick(both.into()));
    out.offer(text.map_or(std::ptr::null(), CStr::as_ptr));
    text.map_or(Code::InvalidValue, |_| Code::Success)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: u32, name: Out<*const c_char>) -> Code {
    describe(code, name, |[name, _]| name)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: u32, text: Out<*const c_char>) -> Code {
    describe(code, text, |[_, text]| text)
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> Code {
    call(Call::Setup, |driver| {
        require!(flags == 0, InvalidValue, "cuInit takes no flags");
        driver.initialised = card::is_present();
        if driver.initialised {
            Ok(())
        } else {
            Err(Code::NoDevice.into())
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<u32>) -> Code {
    call(Call::Setup, |_| version.set(card::driver_version()))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> Code {
    call(Call::Query, |_| count.set(1))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> Code {
    call(Call::Query, |_| {
        check_device(ordinal).and_then(|()| device.set(0))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut u8, capacity: i32, device: i32) -> Code {
    call(Call::Query, |_| {
        check_device(device)?;
        require!(
            !name.is_null() && capacity > 0,
            InvalidValue,
            "no room for the name"
        );
        let len = card::NAME.count_bytes().min(capacity as usize - 1);
        // SAFETY: the caller gives `capacity` bytes, and `len` is less.
        unsafe {
            name.copy_from(card::NAME.as_ptr().cast(), len);
            name.add(len).write(0);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<u32>, attribute: u32, device: i32) -> Code {
    call(Call::Query, |_| {
        check_device(device)?;
        let unknown = || Code::NotSupported.because(format!("no device attribute {attribute}"));
        value.set(card::attribute(attribute).ok_or_else(unknown)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<u64>, device: i32) -> Code {
    call(Call::Query, |_| {
        check_device(device).and_then(|()| bytes.set(DEVICE_BYTES))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> Code {
    call(Call::Query, |driver| {
        check_device(device)?;
        context.set(PRIMARY_CONTEXT)?;
        driver.primary_retains += 1;
        driver.thread().context_retains += 1;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Code {
    call(Call::Leave, |driver| {
        check_device(device)?;
        require!(
            driver.primary_retains > 0,
            InvalidContext,
            "a release without a retain"
        );
        driver.primary_retains -= 1;
        driver.thread().context_retains -= 1;
        if driver.primary_retains == 0 {
            driver.reset_primary_context();
        }
        Ok(())
    })
}

/// What `cudaDeviceReset` does. The retains stay.
#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxReset_v2(device: i32) -> Code {
    call(Call::Leave, |driver| {
        check_device(device).map(|()| driver.reset_primary_context())
    })
}

impl Driver {
    fn reset_primary_context(&mut self) {
        self.drain();
        self.objects.clear();
        self.captures.clear();
        self.memory.free_all();
        self.primary_resets += 1;
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetId(context: Handle, id: Out<u64>) -> Code {
    call(Call::Use, |driver| {
        require!(
            [0, PRIMARY_CONTEXT].contains(&context),
            NotSupported,
            "only the primary context has an id"
        );
        id.set(driver.primary_resets)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v2(context: Out<Handle>, _flags: u32, device: i32) -> Code {
    call(Call::Query, |driver| {
        check_device(device)?;
        let handle = driver.new_handle();
        context.set(handle)?;
        driver.other_contexts.push(handle);
        driver.thread().contexts.push(handle);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxDestroy_v2(context: Handle) -> Code {
    call(Call::Leave, |driver| {
        let created = driver.other_contexts.contains(&context);
        require!(
            created,
            InvalidContext,
            "{context:#x} is no created context"
        );
        driver.other_contexts.retain(|&other| other != context);
        driver
            .thread()
            .contexts
            .pop_if(|current| *current == context);
        Ok(())
    })
}

fn check_context(driver: &Driver, context: Handle) -> Result {
    let known = context == PRIMARY_CONTEXT || driver.other_contexts.contains(&context);
    require!(known, InvalidContext, "{context:#x} is no context");
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Code {
    call(Call::Query, |driver| {
        check_context(driver, context)?;
        driver.thread().contexts.push(context);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Out<Handle>) -> Code {
    call(Call::Leave, |driver| {
        context.offer(driver.thread().contexts.pop().ok_or(Code::InvalidContext)?);
        Ok(())
    })
}

/// Replaces the top of the stack, or with a null context pops it. It is how a caller's context is
/// put back, so it never fails by injection.
#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle) -> Code {
    call(Call::Leave, |driver| {
        let context = (context != 0).then_some(context);
        context.map_or(Ok(()), |context| check_context(driver, context))?;
        driver.thread().contexts.pop();
        driver.thread().contexts.extend(context);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> Code {
    call(Call::Query, |driver| {
        context.set(driver.thread().contexts.last().copied().unwrap_or(0))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(device: Out<i32>) -> Code {
    call(Call::Query, |driver| {
        driver
            .thread()
            .contexts
            .last()
            .ok_or(Code::InvalidContext)?;
        device.set(0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Code {
    call(Call::Use, |driver| {
        driver.forbid_if(
            Code::CaptureUnsupported,
            "waiting for the device",
            |_, capture| capture.binds_this_thread(),
        )?;
        driver.wait(driver.queue.everything(), None)
    })
}
