//! Captured steps: ours, and those inside a graph of the caller's.

use std::ptr::null_mut;

use cust::sys::{self, CUresult::CUDA_SUCCESS};
use sampler_host::cuda::{DeviceBuffer, Step, Stream};
use sampler_host::{BatchSampler, Pair, RowError, SamplingParams};
use sampler_simulator_control::Simulator;

use crate::{DEVICE, ROWS, Twins, VOCAB, assert_refused, logits};

#[test]
fn replays_are_ordinary_steps_and_follow_new_parameters() {
    let mut twins = Twins::on(Stream::null());
    let pairs = twins.pairs.clone();
    let graph = twins
        .gpu
        .capture(Step::new(logits(&twins.buffer), &pairs))
        .unwrap();
    for _ in 0..16 {
        twins.gpu.replay(&graph).unwrap();
        assert_eq!(twins.read(ROWS), twins.expected(&pairs));
    }

    let (slot, greedy) = (
        twins.slots[0],
        SamplingParams::builder().temperature(0.0).build().unwrap(),
    );
    let simulator = Simulator::get().inspect(|simulator| simulator.reset_counters());
    twins.both(|sampler| sampler.set_params(slot, &greedy));
    twins.gpu.replay(&graph).unwrap();
    assert!(
        simulator
            .is_none_or(
                |simulator| (simulator.calls().graph_launches, simulator.calls().waits) == (1, 0)
            )
    );
    let best = (0..VOCAB)
        .max_by(|&a, &b| twins.values[a].total_cmp(&twins.values[b]))
        .unwrap();
    assert_eq!(twins.read(1)[0].as_ref().unwrap().token, best as u32);
}

#[test]
fn one_graph_serves_a_batch_that_mixes_the_further_samplers() {
    let mut twins = Twins::new();
    let pairs = twins.pairs.clone();
    let graph = twins
        .gpu
        .capture(Step::new(logits(&twins.buffer), &pairs))
        .unwrap();
    let plain = || {
        SamplingParams::builder()
            .temperature(0.7)
            .logprobs(1)
            .seed(5)
    };
    let mixed = [
        plain().mirostat(2).logprob_token_ids([3, 999]),
        plain()
            .allowed_token_ids(0..3)
            .dry_multiplier(2.0)
            .dry_allowed_length(1),
        plain()
            .top_k(40)
            .xtc_probability(0.5)
            .xtc_threshold(0.026)
            .temperature_last(true),
        plain().top_n_sigma(2.0).typical_p(0.5).dynatemp_range(0.3),
    ];
    for (slot, fields) in twins.slots.clone().into_iter().zip(mixed) {
        let params = fields.build().unwrap();
        twins.both(|sampler| sampler.set_params(slot, &params));
    }
    for _ in 0..12 {
        twins.gpu.replay(&graph).unwrap();
        assert_eq!(twins.read(ROWS), twins.expected(&pairs));
    }
    twins.assert_same_sequences();
}

#[test]
fn a_graph_reads_the_pairs_of_the_moment() {
    let mut twins = Twins::new();
    let graph = twins
        .gpu
        .capture(Step::new(logits(&twins.buffer), &[Pair::SKIP; 3]))
        .unwrap();
    let [a, b, c, _] = twins.slots[..] else {
        unreachable!()
    };
    for pairs in [
        &[Pair::new(3, a), Pair::new(3, b), Pair::new(0, c)][..],
        &[Pair::new(1, c)],
        &[],
    ] {
        twins.gpu.set_pairs(pairs).unwrap();
        twins.gpu.replay(&graph).unwrap();
        let mut expected = twins.expected(pairs);
        expected.resize(3, Err(RowError::Skipped));
        assert_eq!(twins.read(3), expected);
    }

    twins.gpu.set_pairs(&twins.pairs).unwrap();
    assert_refused(
        twins.gpu.replay(&graph),
        "has room for 3 pairs, but 4 are set",
    );
    assert_refused(Twins::new().gpu.replay(&graph), "another sampler");
    twins.assert_same_sequences();

    twins
        .gpu
        .set_pairs(&[Pair::new(ROWS, a), Pair::new(0, b)])
        .unwrap();
    twins.gpu.remove(b).unwrap();
    twins.gpu.replay(&graph).unwrap();
    assert_eq!(
        twins.read(2),
        [Err(RowError::NoSuchRow), Err(RowError::NoSuchSlot)]
    );
}

/// A replay locks each buffer, and would wait for ever on one that it locked twice.
#[test]
fn a_graph_may_name_one_buffer_twice() {
    let mut twins = Twins::new();
    let pairs = twins.pairs.clone();
    let on_device = DeviceBuffer::from_slice(&DEVICE, &pairs).unwrap();
    let outputs = DeviceBuffer::<u32>::zeroed(&DEVICE, 2 * ROWS).unwrap();
    let step = Step::with_device_pairs(logits(&twins.buffer), &on_device)
        .tokens_into(outputs.span().slice(0, ROWS).unwrap())
        .statuses_into(outputs.span().slice(ROWS, ROWS).unwrap());
    let graph = twins.gpu.capture(step).unwrap();
    twins.gpu.replay(&graph).unwrap();
    let draws = twins.expected(&pairs).into_iter();
    let expected: Vec<u32> = draws
        .map(|draw| draw.unwrap().token)
        .chain([0; ROWS])
        .collect();
    assert_eq!(outputs.to_vec().unwrap(), expected);
}

#[test]
fn memory_outlives_the_work_that_uses_it() {
    let mut twins = Twins::new();
    let pairs = twins.pairs.clone();
    let buffer = || DeviceBuffer::from_slice(&DEVICE, &twins.values).unwrap();
    let (enqueued, captured) = (buffer(), buffer());
    twins
        .gpu
        .enqueue(Step::new(logits(&enqueued), &pairs))
        .unwrap();
    drop(enqueued);
    assert_eq!(twins.read(ROWS), twins.expected(&pairs));

    let graph = twins
        .gpu
        .capture(Step::new(logits(&captured), &pairs))
        .unwrap();
    drop(captured);
    twins.gpu.replay(&graph).unwrap();
    twins.gpu.read_back(ROWS, &mut twins.readback).unwrap();
    let expected = twins.expected(&pairs);
    drop((graph, twins.gpu));
    assert_eq!(
        sampler_tests::outcomes(twins.readback.wait().unwrap()),
        expected
    );
}

#[test]
fn a_step_can_join_the_callers_graph() {
    let mut twins = Twins::new();
    let (pairs, stream) = (twins.pairs.clone(), twins.gpu.stream().as_raw().cast());
    let _context =
        cust::context::Context::new(cust::device::Device::get_device(0).unwrap()).unwrap();
    twins.gpu.set_pairs(&pairs).unwrap();
    let (mut graph, mut instance) = (null_mut(), null_mut());
    // SAFETY: the stream is valid, and the graph is destroyed before the sampler and the buffer.
    unsafe {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        assert_eq!(sys::cuStreamBeginCapture_v2(stream, mode), CUDA_SUCCESS);
        assert_refused(
            twins
                .gpu
                .enqueue(Step::new(logits(&twins.buffer), &pairs[..1])),
            "cannot be captured",
        );
        assert_refused(twins.gpu.push(twins.slots[0], 1), "cannot be captured");
        twins
            .gpu
            .enqueue(Step::new(logits(&twins.buffer), &pairs))
            .unwrap();
        assert_eq!(sys::cuStreamEndCapture(stream, &mut graph), CUDA_SUCCESS);
        assert_eq!(
            sys::cuGraphInstantiateWithFlags(&mut instance, graph, 0),
            CUDA_SUCCESS
        );
        assert_eq!(twins.read(1), [Err(RowError::Skipped)]);
        for _ in 0..3 {
            assert_eq!(sys::cuGraphLaunch(instance, stream), CUDA_SUCCESS);
            assert_eq!(twins.read(ROWS), twins.expected(&pairs));
        }
        assert_eq!(sys::cuGraphExecDestroy(instance), CUDA_SUCCESS);
        assert_eq!(sys::cuGraphDestroy(graph), CUDA_SUCCESS);
    }
    // The host has not seen those steps, and must not refuse on its old idea of the length.
    let slot = twins.slots[0];
    twins.both(|sampler| sampler.roll_back(slot, 3));
    twins.assert_same_sequences();
}
