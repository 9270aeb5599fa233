//! Streams and events.

use crate::driver::queue::{StreamId, Ticket};
use crate::driver::{
    Call, Driver, Handle, Object, Out, PRIMARY_CONTEXT, Recording, Resource, bad_handle, call,
};
use crate::error::{Code, Result, require};

const NON_BLOCKING: u32 = 1;

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Code {
    call(Call::Use, |driver| {
        require!(
            flags <= NON_BLOCKING,
            InvalidValue,
            "unknown stream flags {flags}"
        );
        let blocking = flags != NON_BLOCKING;
        stream.set(driver.create(Resource::Stream, Object::Stream { blocking }))
    })
}

/// A priority is a hint, and promises no order.
#[unsafe(no_mangle)]
extern "C" fn cuStreamCreateWithPriority(stream: Out<Handle>, flags: u32, _priority: i32) -> Code {
    cuStreamCreate(stream, flags)
}

/// Work that is still pending runs later all the same.
#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Code {
    call(Call::Release, |driver| {
        let id = driver.stream(stream)?;
        driver.destroy(Resource::Stream, stream)?;
        driver.captures.remove(&id);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetFlags(stream: Handle, flags: Out<u32>) -> Code {
    call(Call::Use, |driver| {
        flags.set((!driver.stream(stream)?.is_blocking()).into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetCtx(stream: Handle, context: Out<Handle>) -> Code {
    call(Call::Use, |driver| {
        driver
            .stream(stream)
            .and_then(|_| context.set(PRIMARY_CONTEXT))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Code {
    call(Call::Use, |driver| {
        driver.wait_for_stream(driver.stream(stream)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: Handle) -> Code {
    call(Call::Use, |driver| {
        let stream = driver.stream(stream)?;
        driver.forbid_waiting_on(stream)?;
        driver.poll(driver.queue.ahead_of(stream), Some(stream))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) -> Code {
    call(Call::Use, |driver| {
        require!(
            flags == 0,
            NotSupported,
            "external events are not supported"
        );
        let stream = driver.stream(stream)?;
        let capturing = driver.capture_on(stream)?.is_some();
        match *driver.event(event)? {
            Recording::Never => Ok(()),
            Recording::At(..) if capturing => {
                let what = "waiting for an event from outside";
                driver.forbid_if(Code::CaptureIsolation, what, |other, _| other == stream)
            }
            Recording::At(ticket, _) => {
                driver.enqueue(stream, Vec::new(), Some(ticket));
                Ok(())
            }
            Recording::Captured(on) if capturing && on == stream => Ok(()),
            Recording::Captured(_) => {
                Err(Code::NotSupported
                    .because("a captured event is used outside its stream's capture"))
            }
        }
    })
}

impl Driver {
    fn event(&mut self, handle: Handle) -> Result<&mut Recording> {
        match self.objects.get_mut(&handle) {
            Some(Object::Event(recording)) => Ok(recording),
            _ => Err(bad_handle(handle)),
        }
    }

    /// The work that the host would wait for through an event, and its stream.
    fn awaited(&mut self, event: Handle) -> Result<(Vec<Ticket>, Option<StreamId>)> {
        let awaited = match *self.event(event)? {
            Recording::Never => (Vec::new(), None),
            Recording::At(ticket, stream) => (vec![ticket], Some(stream)),
            Recording::Captured(on) => {
                let what = "waiting for an event recorded";
                self.forbid_if(Code::CapturedEvent, what, |stream, _| stream == on)?;
                return Err(Code::CapturedEvent.because(format!("{what} in a capture")));
            }
        };
        self.forbid_unless_relaxed("waiting for an event")?;
        Ok(awaited)
    }
}

/// The flags choose how to time and how to sleep, and neither happens here.
#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, _flags: u32) -> Code {
    call(Call::Use, |driver| {
        event.set(driver.create(Resource::Event, Object::Event(Recording::Never)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Code {
    call(Call::Release, |driver| {
        driver.destroy(Resource::Event, event).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Code {
    call(Call::Use, |driver| {
        let stream = driver.stream(stream)?;
        driver.event(event)?;
        *driver.event(event)? = match driver.capture_on(stream)? {
            Some(_) => Recording::Captured(stream),
            None => Recording::At(driver.enqueue(stream, Vec::new(), None), stream),
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Code {
    call(Call::Use, |driver| {
        let (tickets, stream) = driver.awaited(event)?;
        driver.wait(tickets, stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> Code {
    call(Call::Use, |driver| {
        let (tickets, stream) = driver.awaited(event)?;
        driver.poll(tickets, stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime(_milliseconds: Out<f32>, _start: Handle, _end: Handle) -> Code {
    call(Call::Use, |_| {
        Err(Code::NotSupported.because("the simulator measures no times"))
    })
}
