//! Buffers and streams that cust owns.

use std::sync::Arc;

use cust::memory::DeviceBuffer as CustBuffer;
use cust::stream::{Stream as CustStream, StreamFlags};
use sampler_host::cuda::{DeviceBuffer, Step, Stream};
use sampler_host::{bf16, f16};
use sampler_simulator_control::Simulator;

use crate::{DEVICE, ROWS, Twins, assert_refused, context, logits};

#[test]
fn they_live_as_long_as_their_work_and_are_freed_once() {
    let _context = context();
    // This loads the kernels, which stay.
    drop(Twins::new());
    let live = || Simulator::get().map(Simulator::live);
    let before = live();
    {
        let stream = CustStream::new(StreamFlags::DEFAULT, None).unwrap();
        let handle = stream.as_inner();
        let mut twins = Twins::on(Stream::from_cust(&DEVICE, stream).unwrap());
        assert_eq!(twins.gpu.stream().as_raw(), handle.cast());

        let theirs = Arc::new(CustBuffer::from_slice(&twins.values).unwrap());
        let ours = DeviceBuffer::from_cust(&DEVICE, theirs.clone()).unwrap();
        assert_eq!(ours.span().address(), theirs.as_device_ptr().as_raw());
        let pairs = twins.pairs.clone();
        let graph = twins.gpu.capture(Step::new(logits(&ours), &pairs)).unwrap();
        drop((ours, theirs));
        twins.gpu.replay(&graph).unwrap();
        drop(graph);
        assert_eq!(twins.read(ROWS), twins.expected(&pairs));
    }
    assert_eq!(live(), before);
    assert_eq!(Simulator::get().and_then(Simulator::take_fault), None);
}

#[test]
fn cust_keeps_what_it_still_shares() {
    let _context = context();
    let stream = Arc::new(CustStream::new(StreamFlags::DEFAULT, None).unwrap());
    drop(Stream::from_cust(&DEVICE, stream.clone()).unwrap());
    stream.synchronize().unwrap();

    let bits = Arc::new(CustBuffer::from_slice(&[0x3c00u16, 0x4000]).unwrap());
    let halves = DeviceBuffer::<f16>::from_cust_bits(&DEVICE, bits.clone()).unwrap();
    assert_eq!(halves.to_vec().unwrap(), [1.0, 2.0].map(f16::from_f32));
    let brains = DeviceBuffer::<bf16>::from_cust_bits(&DEVICE, bits.clone()).unwrap();
    assert_eq!(
        brains.to_vec().unwrap(),
        [0.0078125, 2.0].map(bf16::from_f32)
    );
    drop((halves, brains));
    assert_eq!(bits.as_host_vec().unwrap(), [0x3c00, 0x4000]);

    let empty = CustBuffer::<f32>::from_slice(&[]).unwrap();
    assert_refused(DeviceBuffer::from_cust(&DEVICE, empty), "is empty");
}
