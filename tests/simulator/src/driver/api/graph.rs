//! Stream capture, and the graphs that it makes.

use std::ffi::c_void;

use crate::driver::capture::{Capture, Mode};
use crate::driver::queue::StreamId;
use crate::driver::thread::ThreadId;
use crate::driver::{Call, Handle, Object, Out, Resource, bad_handle, call};
use crate::error::{Code, require};

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) -> Code {
    call(Call::Use, |driver| {
        let stream = driver.stream(stream)?;
        require!(
            stream != StreamId::Legacy,
            CaptureUnsupported,
            "capturing the null stream"
        );
        require!(
            !driver.captures.contains_key(&stream),
            IllegalState,
            "already capturing"
        );
        let capture = Capture {
            thread: ThreadId::current(),
            mode: Mode::new(mode)?,
            work: Vec::new(),
            spoilt: false,
        };
        driver.captures.insert(stream, capture);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: Handle, graph: Out<Handle>) -> Code {
    call(Call::Release, |driver| {
        let capture = driver.captures.remove(&driver.stream(stream)?);
        let capture = capture.ok_or_else(|| Code::IllegalState.because("not capturing"))?;
        require!(
            capture.mode == Mode::Relaxed || capture.thread == ThreadId::current(),
            CaptureWrongThread,
            "the capture began on another thread"
        );
        if capture.spoilt {
            graph.offer(0);
            return Err(Code::CaptureInvalidated.into());
        }
        graph.set(driver.create(Resource::Graph, Object::Graph(capture.work)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<u32>) -> Code {
    call(Call::Use, |driver| {
        let stream = driver.stream(stream)?;
        let blocks_null_stream = |(other, capture): (&StreamId, &Capture)| {
            other.is_blocking() && capture.binds_this_thread()
        };
        if stream == StreamId::Legacy && driver.captures.iter().any(blocks_null_stream) {
            return Err(Code::CaptureImplicit.into());
        }
        let capture = driver.captures.get(&stream);
        status.set(capture.map_or(0, |capture| 1 + u32::from(capture.spoilt)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuThreadExchangeStreamCaptureMode(mode: Option<&mut u32>) -> Code {
    call(Call::Leave, |driver| {
        let mode = mode.ok_or(Code::InvalidValue)?;
        *mode = std::mem::replace(&mut driver.thread().capture_mode, Mode::new(*mode)?) as u32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(
    instance: Out<Handle>,
    graph: Handle,
    _flags: u64,
) -> Code {
    call(Call::Use, |driver| match driver.objects.get(&graph) {
        Some(Object::Graph(work)) => {
            instance.set(driver.create(Resource::Graph, Object::GraphInstance(work.clone())))
        }
        _ => Err(bad_handle(graph)),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiate_v2(
    instance: Out<Handle>,
    graph: Handle,
    _error_node: *mut c_void,
    _log: *mut c_void,
    _log_len: usize,
) -> Code {
    cuGraphInstantiateWithFlags(instance, graph, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(instance: Handle, stream: Handle) -> Code {
    call(Call::Launch, |driver| {
        let stream = driver.stream(stream)?;
        driver.forbid_on(stream, "launching a graph")?;
        let Some(Object::GraphInstance(work)) = driver.objects.get(&instance) else {
            return Err(bad_handle(instance));
        };
        driver.enqueue(stream, work.clone(), None);
        driver.thread().calls.graph_launches += 1;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: Handle) -> Code {
    call(Call::Leave, |driver| {
        driver.destroy(Resource::Graph, graph).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(instance: Handle) -> Code {
    cuGraphDestroy(instance)
}
