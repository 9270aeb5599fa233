//! Growing with work in flight, with graphs, and with a driver that fails on the way.

use std::ptr::null_mut;

use cust::sys::{self, CUresult::CUDA_SUCCESS};
use sampler_host::cuda::{DeviceBuffer, DeviceLogits, Step};
use sampler_host::{BatchSampler, Capacity, RowError};
use sampler_simulator_control::{Failing, Simulator};
use sampler_tests::outcomes;

use crate::{DEVICE, ROWS, Twins, VOCAB, assert_refused, capacity, context, logits};

fn larger() -> Capacity {
    capacity().slots(2 * ROWS).history(200)
}

impl Twins {
    fn grow(&mut self) {
        self.both(|sampler| sampler.grow(larger()));
        self.readback = self.gpu.new_readback().unwrap();
    }
}

#[test]
fn work_in_flight_is_kept() {
    let mut twins = Twins::new();
    let (slot, mask) = (twins.slots[1], [0x1111_1111; VOCAB.div_ceil(32)]);
    let expected = twins.enqueue();
    let mut early = twins.gpu.new_readback().unwrap();
    twins.gpu.read_back(ROWS, &mut early).unwrap();
    twins.both(|sampler| sampler.set_mask(slot, Some(&mask)));
    twins.grow();
    assert_eq!(outcomes(early.wait().unwrap()), expected);
    assert_refused(twins.gpu.read_back(ROWS, &mut twins.readback), "`pairs`");

    // The next forward pass still finds its tokens. They are read here as a row of bits.
    let address = twins.gpu.tokens().address();
    // SAFETY: the sampler owns that many words, and is idle.
    let span = unsafe { sampler_host::cuda::DeviceSpan::<f32>::from_raw(address, ROWS) }.unwrap();
    let row = sampler_host::Logits::from(DeviceLogits::new(span, ROWS).unwrap()).row_to_vec(0);
    let tokens = expected.iter().map(|draw| draw.as_ref().unwrap().token);
    assert!(row.unwrap().into_iter().map(f32::to_bits).eq(tokens));

    let expected = twins.enqueue();
    assert_refused(twins.gpu.read_back(ROWS, &mut early), "`readback`");
    assert_eq!(twins.read(ROWS), expected);
    twins.assert_same_sequences();
}

#[test]
fn a_refused_update_is_still_reported() {
    let mut twins = Twins::new();
    twins.enqueue();
    twins.gpu.roll_back(twins.slots[0], 5).unwrap();
    twins.grow();
    let refusal = RowError::RefusedUpdate.to_string();
    assert_refused(twins.gpu.save(twins.slots[0]), &refusal);
    twins.assert_same_sequences();
}

#[test]
fn an_old_graph_is_refused_and_a_new_one_finds_the_pairs() {
    let mut twins = Twins::new();
    let pairs = twins.pairs.clone();
    let old = twins
        .gpu
        .capture(Step::new(logits(&twins.buffer), &pairs))
        .unwrap();
    twins.gpu.grow(capacity()).unwrap();
    twins.gpu.replay(&old).unwrap();
    twins.expected(&pairs);
    twins.grow();
    assert_refused(twins.gpu.replay(&old), "before this one grew");

    let simulator = Simulator::get().inspect(|simulator| simulator.reset_counters());
    let new = twins
        .gpu
        .capture(Step::new(logits(&twins.buffer), &pairs))
        .unwrap();
    twins.gpu.replay(&new).unwrap();
    assert!(simulator.is_none_or(|simulator| simulator.calls().copies == 0));
    assert_eq!(twins.read(ROWS), twins.expected(&pairs));
}

#[test]
fn an_old_graph_of_the_callers_finds_no_slot() {
    let (mut twins, _context) = (Twins::new(), context());
    let (pairs, stream) = (twins.pairs.clone(), twins.gpu.stream().as_raw().cast());
    let statuses = DeviceBuffer::<u32>::zeroed(&DEVICE, ROWS).unwrap();
    twins.gpu.set_pairs(&pairs).unwrap();
    let (mut graph, mut instance) = (null_mut(), null_mut());
    // SAFETY: the stream is valid, and the graph is destroyed before the sampler and the buffers.
    unsafe {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        assert_eq!(sys::cuStreamBeginCapture_v2(stream, mode), CUDA_SUCCESS);
        assert_refused(twins.gpu.grow(larger()), "cannot be captured");
        let step = Step::new(logits(&twins.buffer), &pairs).statuses_into(&statuses);
        twins.gpu.enqueue(step).unwrap();
        assert_eq!(sys::cuStreamEndCapture(stream, &mut graph), CUDA_SUCCESS);
        let made = sys::cuGraphInstantiateWithFlags(&mut instance, graph, 0);
        assert_eq!(made, CUDA_SUCCESS);
        assert_eq!(sys::cuGraphLaunch(instance, stream), CUDA_SUCCESS);
        twins.expected(&pairs);
        twins.grow();
        assert_eq!(sys::cuGraphLaunch(instance, stream), CUDA_SUCCESS);
        assert_eq!(
            statuses.to_vec().unwrap(),
            [RowError::NoSuchSlot as u32; ROWS]
        );
        assert_eq!(sys::cuGraphExecDestroy(instance), CUDA_SUCCESS);
        assert_eq!(sys::cuGraphDestroy(graph), CUDA_SUCCESS);
    }
    twins.assert_same_sequences();
}

#[test]
fn a_failure_at_any_call_changes_nothing() {
    let Some(simulator) = Simulator::get_or_skip() else {
        return;
    };
    let mut twins = Twins::new();
    let pairs = twins.pairs.clone();
    let graph = twins
        .gpu
        .capture(Step::new(logits(&twins.buffer), &pairs))
        .unwrap();
    let before = simulator.live();
    let fails = |&n: &u64| {
        simulator.fail_nth(Failing::AnyCall, n);
        let result = twins.gpu.grow(larger());
        simulator.cancel_failure();
        if result.is_err() {
            assert_eq!(
                (*twins.gpu.capacity(), simulator.live()),
                (capacity(), before)
            );
            twins.assert_same_sequences();
            if n % 16 == 0 {
                twins.gpu.replay(&graph).unwrap();
                assert_eq!(twins.read(ROWS), twins.expected(&pairs));
            }
        }
        result.is_err()
    };
    assert!((1..).take_while(fails).count() >= 100);
    assert_eq!(*twins.gpu.capacity(), larger());
    twins.grow();
    let expected = twins.enqueue();
    assert_eq!(twins.read(ROWS), expected);
}
