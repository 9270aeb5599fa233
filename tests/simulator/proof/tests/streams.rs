//! Deferred work, events, graphs and copies.

use std::ptr::null_mut;

use cust::memory::{DeviceBuffer, LockedBuffer};
use cust::sys::CUmemorytype::{CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST};
use cust::sys::CUresult::*;
use cust::sys::CUstreamCaptureMode::{self, *};
use cust::sys::{CUDA_MEMCPY2D, CUresult, CUstream};

use crate::rig::{Rig, SEMANTICS, Shape, address, shape};

const NULL: CUstream = null_mut();
const PER_THREAD: CUstream = 2 as CUstream;

/// A counter on the device, and a pinned place to copy it to.
struct Counter {
    device: DeviceBuffer<u64>,
    host: LockedBuffer<u64>,
    /// Two streams that do not wait for the null stream.
    streams: [CUstream; 2],
    rig: Rig,
}

impl Counter {
    fn new() -> Self {
        let rig = Rig::new(SEMANTICS);
        let mut streams = [null_mut(); 2];
        for stream in &mut streams {
            ok!(cuStreamCreate(stream, 1));
        }
        let device = DeviceBuffer::from_slice(&[0; 2]).unwrap();
        ok!(cuCtxSynchronize());
        let host = LockedBuffer::new(&u64::MAX, 1).unwrap();
        Self {
            device,
            host,
            streams,
            rig,
        }
    }

    fn increment(&self, stream: CUstream) {
        let shape = Shape {
            stream,
            ..shape(1, 1)
        };
        assert_eq!(
            self.rig
                .launch("tickets", shape, &[address(&self.device), 1]),
            CUDA_SUCCESS
        );
    }

    fn download(&mut self, stream: CUstream) {
        let (to, from) = (self.host.as_mut_ptr().cast(), address(&self.device) + 8);
        ok!(cuMemcpyDtoHAsync_v2(to, from, 8, stream));
    }

    fn read(&mut self, stream: CUstream) -> u64 {
        self.download(stream);
        ok!(cuStreamSynchronize(stream));
        self.host[0]
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        for stream in self.streams {
            ok!(cuStreamDestroy_v2(stream));
        }
    }
}

#[test]
fn a_missing_wait_shows_as_stale_data() {
    let _simulator = simulator!();
    let mut counter = Counter::new();
    let [first, second] = counter.streams;
    counter.increment(first);
    counter.download(first);
    assert_eq!(counter.host[0], u64::MAX);
    assert_eq!([counter.read(second), counter.read(NULL)], [0, 0]);
    assert_eq!(cu!(cuStreamQuery(first)), CUDA_ERROR_NOT_READY);
    ok!(cuStreamQuery(first));
    assert_eq!(counter.host[0], 1);
}

#[test]
fn an_event_orders_two_streams() {
    let mut counter = Counter::new();
    let ([first, second], mut event) = (counter.streams, null_mut());
    ok!(cuEventCreate(&mut event, 0));
    counter.increment(first);
    ok!(cuEventRecord(event, first));
    ok!(cuStreamWaitEvent(second, event, 0));
    assert_eq!(counter.read(second), 1);
    ok!(cuEventQuery(event));
    ok!(cuEventDestroy_v2(event));
}

#[test]
fn the_null_and_per_thread_streams_wait_for_each_other() {
    let mut counter = Counter::new();
    counter.increment(PER_THREAD);
    assert_eq!(counter.read(NULL), 1);
    counter.increment(NULL);
    assert_eq!(counter.read(PER_THREAD), 2);
}

#[test]
fn a_graph_runs_on_each_launch_and_not_when_captured() {
    let mut counter = Counter::new();
    let (stream, mut graph, mut instance) = (counter.streams[0], null_mut(), null_mut());
    ok!(cuStreamBeginCapture_v2(
        stream,
        CU_STREAM_CAPTURE_MODE_GLOBAL
    ));
    counter.increment(stream);
    counter.increment(stream);
    ok!(cuStreamEndCapture(stream, &mut graph));
    ok!(cuGraphInstantiateWithFlags(&mut instance, graph, 0));
    ok!(cuGraphDestroy(graph));
    for expected in [0, 2, 4] {
        assert_eq!(counter.read(stream), expected);
        ok!(cuGraphLaunch(instance, stream));
    }
    ok!(cuGraphExecDestroy(instance));
    assert_eq!(counter.read(stream), 6);
}

#[test]
fn allocating_or_waiting_spoils_a_capture() {
    let counter = Counter::new();
    let stream = counter.streams[0];
    let allocate = || cu!(cuMemAlloc_v2(&mut 0, 8));
    let wait = || cu!(cuStreamSynchronize(stream));
    for forbidden in [&allocate as &dyn Fn() -> _, &wait] {
        ok!(cuStreamBeginCapture_v2(
            stream,
            CU_STREAM_CAPTURE_MODE_GLOBAL
        ));
        assert_eq!(forbidden(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        let ended = cu!(cuStreamEndCapture(stream, &mut null_mut()));
        assert_eq!(ended, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    }
}

#[test]
fn a_global_capture_binds_other_threads_unless_they_change_their_mode() {
    let _simulator = simulator!();
    // SAFETY: the driver is loaded already, and that is the function's signature. Linking to it would
    // keep all tests from starting on a stand-in for the driver that has no modes.
    let exchange: extern "C" fn(&mut CUstreamCaptureMode) -> CUresult = unsafe {
        let driver = libloading::Library::new("libcuda.so.1").unwrap();
        *driver.get(b"cuThreadExchangeStreamCaptureMode").unwrap()
    };
    let counter = Counter::new();
    let (stream, mut context, mut event) = (counter.streams[0], null_mut(), null_mut());
    ok!(cuCtxGetCurrent(&mut context));
    ok!(cuEventCreate(&mut event, 0));
    ok!(cuEventRecord(event, counter.streams[1]));
    let handles = (context as usize, event as usize);
    let [global, local, relaxed] = [
        CU_STREAM_CAPTURE_MODE_GLOBAL,
        CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
        CU_STREAM_CAPTURE_MODE_RELAXED,
    ];
    let allowed = (CUDA_SUCCESS, CUDA_SUCCESS);
    let refused = (
        CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
        CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
    );
    for (capture_mode, mut waiters_mode, expected) in [
        (global, global, refused),
        (global, local, allowed),
        (global, relaxed, allowed),
        (local, global, allowed),
    ] {
        ok!(cuStreamBeginCapture_v2(stream, capture_mode));
        let wait = move || {
            ok!(cuCtxSetCurrent(handles.0 as _));
            assert_eq!(exchange(&mut waiters_mode), CUDA_SUCCESS);
            cu!(cuEventSynchronize(handles.1 as _))
        };
        let (waited, mut graph) = (std::thread::spawn(wait).join().unwrap(), null_mut());
        assert_eq!(
            (waited, cu!(cuStreamEndCapture(stream, &mut graph))),
            expected
        );
        if !graph.is_null() {
            ok!(cuGraphDestroy(graph));
        }
    }
    ok!(cuEventDestroy_v2(event));
}

#[test]
fn pitched_fills_and_copies_touch_only_their_rows() {
    let _rig = Rig::new(SEMANTICS);
    let device = DeviceBuffer::from_slice(&Vec::from_iter(0..12u32)).unwrap();
    ok!(cuMemsetD2D32Async(address(&device) + 4, 16, 77, 2, 2, NULL));
    assert_eq!(
        device.as_host_vec().unwrap(),
        [0, 77, 77, 3, 4, 77, 77, 7, 8, 9, 10, 11]
    );

    let mut host = [0u32; 6];
    let plan = CUDA_MEMCPY2D {
        srcXInBytes: 8,
        srcY: 1,
        srcMemoryType: CU_MEMORYTYPE_DEVICE,
        srcHost: null_mut(),
        srcDevice: address(&device),
        srcArray: null_mut(),
        srcPitch: 16,
        dstXInBytes: 4,
        dstY: 0,
        dstMemoryType: CU_MEMORYTYPE_HOST,
        dstHost: host.as_mut_ptr().cast(),
        dstDevice: 0,
        dstArray: null_mut(),
        dstPitch: 12,
        WidthInBytes: 8,
        Height: 2,
    };
    ok!(cuMemcpy2DAsync_v2(&plan, NULL));
    ok!(cuStreamSynchronize(NULL));
    assert_eq!(host, [0, 77, 7, 0, 10, 11]);
}
