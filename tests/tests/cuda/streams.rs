//! Streams, threads and contexts.

use std::ptr::null_mut;
use std::thread;

use cust::context::legacy::{Context, ContextFlags};
use cust::sys;
use sampler_host::cuda::{CudaSampler, DeviceBuffer, Graph, Readback, Stream};

use crate::{DEVICE, ROWS, Twins};

fn streams() -> [Stream; 3] {
    [
        Stream::null(),
        Stream::per_thread(),
        Stream::new(&DEVICE).unwrap(),
    ]
}

#[test]
fn work_stays_in_order_as_calls_move_between_threads() {
    for stream in streams() {
        let mut twins = Twins::on(stream);
        let mut expected = Vec::new();
        for _ in 0..3 {
            expected = thread::scope(|scope| scope.spawn(|| twins.enqueue()).join().unwrap());
        }
        assert_eq!(twins.read(ROWS), expected);
    }
}

#[test]
fn work_stays_in_order_as_the_stream_changes() {
    let mut twins = Twins::new();
    let mut expected = twins.enqueue();
    for stream in streams().into_iter().chain([Stream::new(&DEVICE).unwrap()]) {
        twins.gpu.set_stream(stream).unwrap();
        expected = twins.enqueue();
    }
    assert_eq!(twins.read(ROWS), expected);
}

#[test]
fn the_callers_context_is_left_as_it_was() {
    let current = || {
        let mut context = null_mut();
        // SAFETY: the call only writes its output.
        let code = unsafe { sys::cuCtxGetCurrent(&mut context) };
        assert_eq!(code, sys::CUresult::CUDA_SUCCESS);
        context
    };
    let work = || {
        let (before, mut twins) = (current(), Twins::new());
        assert_eq!(current(), before);
        let expected = twins.enqueue();
        assert_eq!((twins.read(ROWS), current()), (expected, before));
        drop(twins);
        assert_eq!(current(), before);
        before
    };
    DEVICE.synchronize().unwrap();
    assert!(work().is_null());
    let _own = Context::create_and_push(
        ContextFlags::SCHED_AUTO,
        cust::device::Device::get_device(0).unwrap(),
    )
    .unwrap();
    assert!(!work().is_null());
}

const _: () = {
    const fn is_send<T: Send>() {}
    is_send::<(CudaSampler, Graph, Readback, DeviceBuffer<f32>, Stream)>();
};
