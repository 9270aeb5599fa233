//! Steps whose messages stay on the device.

use std::ptr::null_mut;

use cust::sys::{self, CUresult::CUDA_SUCCESS};
use sampler_host::cuda::{CudaSampler, Device, DeviceBuffer, DeviceLogits, Step, Stream};
use sampler_host::{
    BatchSampler, Capacity, CpuSampler, Error, Logits, Pair, RowError, Sequence, ShardFault,
};
use sampler_simulator_control::Simulator;
use sampler_tests::generate::{RowRecipe, Shape};
use sampler_tests::{Outcome, outcomes};

use crate::{columns, ending_at, sampling};

const VOCAB: usize = 1000;

/// Two ranks on one stream. Each writes its part of the gathered messages, so that nothing is left for
/// an all-gather to do.
struct Rig {
    ranks: Vec<(CudaSampler, DeviceBuffer<f32>, usize)>,
    gathered: [DeviceBuffer<u32>; 2],
    whole: CpuSampler,
    rows: Vec<f32>,
    pairs: Vec<Pair>,
    _stream: Stream,
}

impl Rig {
    fn new() -> Self {
        let (device, capacity) = (
            Device::new(0).unwrap(),
            Capacity::new(VOCAB).slots(3).history(64),
        );
        let (stream, rows) = (
            Stream::new(&device).unwrap(),
            RowRecipe::new(Shape::Natural, 1).build(2 * VOCAB),
        );
        let rank = |shard| {
            // SAFETY: the rig drops the stream after the samplers.
            let lent = unsafe { Stream::from_raw(stream.as_raw()) };
            let (values, width) = columns(shard, &rows, VOCAB, f32::NAN);
            let sampler = CudaSampler::with_stream(capacity.shard(shard), &device, lent).unwrap();
            (
                sampler,
                DeviceBuffer::from_slice(&device, &values).unwrap(),
                width,
            )
        };
        let mut ranks: Vec<_> = ending_at(&[499, 1024]).into_iter().map(rank).collect();
        let (mut whole, mut pairs) = (CpuSampler::new(capacity).unwrap(), Vec::new());
        for (row, fields) in [sampling(1).top_p(0.8), sampling(2).top_k(20)]
            .into_iter()
            .enumerate()
        {
            let sequence =
                Sequence::new(fields.frequency_penalty(0.5).logprobs(2).build().unwrap());
            pairs.push(Pair::new(row, whole.insert(&sequence).unwrap()));
            ranks
                .iter_mut()
                .for_each(|rank| _ = rank.0.insert(&sequence).unwrap());
        }
        let capacity = ranks[0].0.capacity();
        let gathered = [capacity.offer_len(), capacity.answer_len()]
            .map(|len| DeviceBuffer::zeroed(&device, 2 * len).unwrap());
        Self {
            ranks,
            gathered,
            whole,
            rows,
            pairs,
            _stream: stream,
        }
    }

    fn enqueue(&mut self, on_device: Option<&DeviceBuffer<Pair>>) {
        let [offers, answers] = &self.gathered;
        let own = |gathered: &'_ DeviceBuffer<u32>, rank: usize| {
            let len = gathered.span().len() / 2;
            (rank * len, len)
        };
        for (rank, (sampler, values, width)) in self.ranks.iter_mut().enumerate() {
            let logits = DeviceLogits::new(&*values, *width).unwrap();
            let step = on_device.map_or(Step::new(logits, &self.pairs), |pairs| {
                Step::with_device_pairs(logits, pairs)
            });
            let (start, len) = own(offers, rank);
            sampler
                .enqueue_offer(step, offers.span().slice(start, len).unwrap())
                .unwrap();
        }
        for (rank, (sampler, ..)) in self.ranks.iter_mut().enumerate() {
            let (start, len) = own(answers, rank);
            sampler
                .enqueue_answer(offers, answers.span().slice(start, len).unwrap())
                .unwrap();
        }
        for (sampler, ..) in &mut self.ranks {
            sampler.enqueue_merge(answers).unwrap();
        }
    }

    /// Each rank's outcomes, and what it says of the exchange.
    fn read(&mut self, pairs: usize) -> Vec<(Vec<Outcome>, Result<(), Error>)> {
        let read = |(sampler, ..): &mut (CudaSampler, _, _)| {
            let mut readback = sampler.new_readback().unwrap();
            sampler.read_back(pairs, &mut readback).unwrap();
            let draws = readback.wait().unwrap();
            (outcomes(draws), draws.check_exchange())
        };
        self.ranks.iter_mut().map(read).collect()
    }

    #[track_caller]
    fn assert_drew_as_whole(&mut self) {
        let logits = Logits::new(&self.rows, VOCAB).unwrap();
        let expected = outcomes(self.whole.sample(logits, &self.pairs).unwrap());
        for (drawn, exchange) in self.read(2) {
            assert!(drawn == expected && exchange.is_ok(), "{drawn:?}");
        }
    }
}

#[test]
fn a_step_only_launches() {
    let mut rig = Rig::new();
    rig.enqueue(None);
    rig.assert_drew_as_whole();
    let simulator = Simulator::get();
    simulator.inspect(|simulator| simulator.reset_counters());
    rig.enqueue(None);
    if let Some(simulator) = simulator {
        let launches = sampler_simulator_control::Calls {
            launches: 10,
            ..Default::default()
        };
        assert_eq!(simulator.calls(), launches);
    }
    rig.assert_drew_as_whole();
}

#[test]
fn a_graph_replays_whole_steps_and_reports_faults() {
    let mut rig = Rig::new();
    rig.enqueue(None);
    rig.assert_drew_as_whole();
    let _context =
        cust::context::Context::new(cust::device::Device::get_device(0).unwrap()).unwrap();
    let (stream, mut graph, mut instance) = (
        rig.ranks[0].0.stream().as_raw().cast(),
        null_mut(),
        null_mut(),
    );
    // SAFETY: the stream is valid, and the graph is destroyed before the samplers and the buffers.
    unsafe {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        assert_eq!(sys::cuStreamBeginCapture_v2(stream, mode), CUDA_SUCCESS);
        rig.enqueue(None);
        assert_eq!(sys::cuStreamEndCapture(stream, &mut graph), CUDA_SUCCESS);
        assert_eq!(
            sys::cuGraphInstantiateWithFlags(&mut instance, graph, 0),
            CUDA_SUCCESS
        );
        let replay = || assert_eq!(sys::cuGraphLaunch(instance, stream), CUDA_SUCCESS);
        for _ in 0..3 {
            replay();
            rig.assert_drew_as_whole();
        }

        let (slot, params) = (
            rig.pairs[1].slot().unwrap(),
            sampling(3).min_p(0.1).build().unwrap(),
        );
        rig.ranks[1].0.set_params(slot, &params).unwrap();
        replay();
        for ((drawn, exchange), other) in rig.read(2).into_iter().zip([1, 0]) {
            assert_eq!(drawn, vec![Err(RowError::FailedExchange); 2]);
            assert!(
                matches!(exchange, Err(Error::Shard { rank, pair: 1, fault: ShardFault::Params, .. }) if rank == other)
            );
        }
        rig.ranks[0].0.set_params(slot, &params).unwrap();
        rig.whole.set_params(slot, &params).unwrap();
        replay();
        rig.assert_drew_as_whole();
        assert_eq!(sys::cuGraphExecDestroy(instance), CUDA_SUCCESS);
        assert_eq!(sys::cuGraphDestroy(graph), CUDA_SUCCESS);
    }
}

#[test]
fn bad_pairs_on_the_device_get_their_statuses() {
    use RowError::{DuplicateSlot, NoSuchRow, NoSuchSlot};
    let mut rig = Rig::new();
    let (first, second) = (rig.pairs[0], rig.pairs[1]);
    let free = sampler_host::SlotId::from_raw(2).unwrap();
    for (pairs, expected) in [
        ([first, first], [DuplicateSlot, DuplicateSlot]),
        (
            [Pair::new(2, second.slot().unwrap()), Pair::new(0, free)],
            [NoSuchRow, NoSuchSlot],
        ),
    ] {
        let pairs = DeviceBuffer::from_slice(rig.ranks[0].0.device(), &pairs).unwrap();
        rig.enqueue(Some(&pairs));
        for (drawn, _) in rig.read(2) {
            assert_eq!(drawn, expected.map(Err));
        }
    }
    let pairs = DeviceBuffer::from_slice(rig.ranks[0].0.device(), &rig.pairs).unwrap();
    rig.enqueue(Some(&pairs));
    rig.assert_drew_as_whole();
}

#[test]
fn messages_that_lack_room_or_overlap_are_refused() {
    let mut rig = Rig::new();
    let ([offers, answers], (sampler, values, width)) = (&rig.gathered, &mut rig.ranks[0]);
    let step = Step::new(DeviceLogits::new(&*values, *width).unwrap(), &rig.pairs);
    let refusal = sampler
        .enqueue_offer(step, offers.span().slice(0, 9).unwrap())
        .unwrap_err();
    assert!(refusal.to_string().starts_with("`message` has length 9"));
    sampler.enqueue_offer(step, offers).unwrap();
    sampler.enqueue_answer(offers, offers).unwrap();
    let refusal = sampler.enqueue_merge(answers).unwrap_err();
    assert_eq!(refusal.to_string(), "`message` overlaps `offers`");
}
