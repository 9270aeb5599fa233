//! What is particular to the GPU: never waiting, graphs, pairs on the device and shared buffers.

use std::ptr::null_mut;

use cust::sys::{self, CUresult::CUDA_SUCCESS};
use sampler_host::cuda::lmdeploy::{Filter, Sampling, SamplingParams, Sorted};
use sampler_host::cuda::{CudaSampler, DeviceBuffer, DeviceLogits, Step};
use sampler_host::{BatchSampler, Pair, Philox, RowError, bf16, f16};
use sampler_simulator_control::{Calls, Simulator};
use sampler_tests::Request;
use sampler_tests::generate::{RowRecipe, Shape};

use crate::buffers::{Buffers, Call};
use crate::device::{DEVICE, OnDevice, new_sampler, upload};
use crate::one_stream::{FilterAlone, SamplingAlone};
use crate::{Value, assert_refused};

const VOCAB: usize = 300;
const ROWS: usize = 4;

struct Rig {
    call: Call,
    sampler: CudaSampler,
    pairs: Vec<Pair>,
    filter: Filter,
    sampling: Sampling,
    logits: DeviceBuffer<f32>,
    buffers: OnDevice<f32, Philox>,
}

impl Rig {
    fn new() -> Self {
        let rows = [1, 2, 3, 4].map(|seed| RowRecipe::new(Shape::Broad, seed).build(VOCAB));
        let request = Request::new(sampler_host::SamplingParams::builder().top_k(40));
        let call = Call::new(&rows, vec![request; ROWS]);
        let mut sampler = new_sampler(&call);
        Self {
            pairs: call.fill(&mut sampler),
            filter: Filter::new(&sampler).unwrap(),
            sampling: Sampling::new(&DEVICE).unwrap(),
            logits: upload(&call.logits),
            buffers: OnDevice::new(&Buffers::new(ROWS, VOCAB)),
            sampler,
            call,
        }
    }

    fn enqueue(&mut self) {
        let step = Step::new(DeviceLogits::new(&self.logits, VOCAB).unwrap(), &self.pairs);
        self.filter
            .enqueue_alone(&mut self.sampler, step, self.buffers.sorted())
            .unwrap();
        self.sampling
            .invoke_alone(self.buffers.params(), self.sampler.stream())
            .unwrap();
    }

    #[track_caller]
    fn assert_steps(&self, steps: usize) {
        let mut expected = Buffers::new(ROWS, VOCAB);
        expected.filter(&self.call, true).unwrap();
        (0..steps)
            .for_each(|_| sampler_host::lmdeploy::invoke_sampling(expected.params()).unwrap());
        self.buffers.download().assert_same(&expected);
    }
}

#[test]
fn a_step_is_only_launches() {
    let mut rig = Rig::new();
    rig.enqueue();
    let simulator = Simulator::get().inspect(|simulator| simulator.reset_counters());
    rig.enqueue();
    if let Some(simulator) = simulator {
        let launches = Calls {
            launches: 5,
            ..Calls::default()
        };
        assert_eq!(simulator.calls(), launches);
    }
    rig.assert_steps(2);
}

#[test]
fn the_filter_records_nothing() {
    let rig = Rig::new();
    let mut sampler = new_sampler(&rig.call);
    let slot = sampler.insert(&rig.call.requests[0].sequence()).unwrap();
    let (before, pairs) = (sampler.save(slot).unwrap(), [Pair::new(0, slot)]);
    let step = Step::new(DeviceLogits::new(&rig.logits, VOCAB).unwrap(), &pairs);
    let mut filter = Filter::new(&sampler).unwrap();
    filter
        .enqueue_alone(&mut sampler, step, rig.buffers.sorted())
        .unwrap();
    assert_eq!(sampler.save(slot).unwrap(), before);
}

#[test]
fn padded_and_unaligned_halves_give_what_their_widening_gives() {
    fn run<T: Value>() {
        let mut rig = Rig::new();
        let widened = rig.call.logits.iter().map(|&logit| T::of(logit).get());
        rig.call.logits = widened.collect();
        let padded = rig
            .call
            .logits
            .chunks(VOCAB)
            .flat_map(|row| [&[f32::NAN], row].concat());
        let padded = upload(&padded.map(T::of).collect::<Vec<_>>());
        let values = padded.span().slice(1, ROWS * (VOCAB + 1) - 1).unwrap();
        let step = Step::new(
            DeviceLogits::strided(values, VOCAB, VOCAB + 1).unwrap(),
            &rig.pairs,
        );
        rig.filter
            .enqueue_alone(&mut rig.sampler, step, rig.buffers.sorted())
            .unwrap();
        rig.assert_steps(0);
    }
    run::<f16>();
    run::<bf16>();
}

#[test]
fn both_calls_can_be_captured_and_replayed() {
    let mut rig = Rig::new();
    rig.sampler.set_pairs(&rig.pairs).unwrap();
    let (stream, mut graph, mut instance) =
        (rig.sampler.stream().as_raw().cast(), null_mut(), null_mut());
    // SAFETY: the stream is valid, and the graph is destroyed before anything that it uses.
    unsafe {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        cust::init(cust::CudaFlags::empty()).unwrap();
        let _context = cust::context::Context::new(cust::device::Device::get_device(0).unwrap());
        assert_eq!(sys::cuStreamBeginCapture_v2(stream, mode), CUDA_SUCCESS);
        rig.enqueue();
        assert_eq!(sys::cuStreamEndCapture(stream, &mut graph), CUDA_SUCCESS);
        assert_eq!(
            sys::cuGraphInstantiateWithFlags(&mut instance, graph, 0),
            CUDA_SUCCESS
        );
        (0..3).for_each(|_| assert_eq!(sys::cuGraphLaunch(instance, stream), CUDA_SUCCESS));
        rig.assert_steps(3);
        assert_eq!(sys::cuGraphExecDestroy(instance), CUDA_SUCCESS);
        assert_eq!(sys::cuGraphDestroy(graph), CUDA_SUCCESS);
    }
}

#[test]
fn bad_pairs_on_the_device_keep_nothing() {
    let rig = Rig::new();
    let mut sampler = new_sampler(&rig.call);
    let slots = [(); ROWS].map(|()| sampler.insert(&rig.call.requests[0].sequence()).unwrap());
    sampler.remove(slots[3]).unwrap();
    let mut filter = Filter::new(&sampler).unwrap();
    let mut run = |pairs: [(usize, usize); ROWS]| {
        let pairs = upload(&pairs.map(|(row, slot)| Pair::new(row, slots[slot])));
        let step = Step::with_device_pairs(DeviceLogits::new(&rig.logits, VOCAB).unwrap(), &pairs);
        filter
            .enqueue_alone(&mut sampler, step, rig.buffers.sorted())
            .unwrap();
        let Buffers { kept, statuses, .. } = rig.buffers.download();
        (
            kept,
            statuses
                .into_iter()
                .map(RowError::from_status)
                .collect::<Vec<_>>(),
        )
    };
    let twice = Some(RowError::DuplicateSlot);
    assert_eq!(
        run([(0, 0), (9, 1), (2, 2), (3, 3)]),
        (
            vec![40, 0, 40, 0],
            vec![
                None,
                Some(RowError::NoSuchRow),
                None,
                Some(RowError::NoSuchSlot)
            ]
        )
    );
    assert_eq!(
        run([(0, 0), (1, 1), (2, 0), (3, 2)]),
        (vec![0, 40, 0, 40], vec![twice, None, twice, None])
    );
}

#[test]
fn a_written_buffer_may_overlap_no_other() {
    let Rig {
        mut sampler,
        mut filter,
        sampling,
        logits,
        pairs,
        buffers,
        call,
    } = Rig::new();
    let (params, sorted) = (buffers.params(), buffers.sorted());
    let draw = |params| sampling.invoke_alone(params, sampler.stream());
    let output_ids = params.indices.slice(ROWS * VOCAB - ROWS, ROWS).unwrap();
    assert_refused(
        draw(SamplingParams {
            output_ids,
            ..params
        }),
        "`output_ids` overlaps `indices`",
    );
    assert_refused(
        draw(SamplingParams {
            sampled_logprobs: None,
            ..params
        }),
        "`sampled_logprobs` must be set",
    );

    let step = Step::new(DeviceLogits::new(&logits, VOCAB).unwrap(), &pairs);
    let in_place = Sorted {
        probabilities: logits.span(),
        ..sorted
    };
    assert_refused(
        filter.enqueue_alone(&mut sampler, step, in_place),
        "`probabilities` overlaps `logits`",
    );
    let tokens = upload(&[0u32; ROWS]);
    assert_refused(
        filter.enqueue_alone(&mut sampler, step.tokens_into(&tokens), sorted),
        "`tokens` cannot be given",
    );
    assert_refused(
        filter.enqueue_alone(&mut new_sampler(&call), step, sorted),
        "`sampler` is not the one",
    );
    buffers.download().assert_same(&Buffers::new(ROWS, VOCAB));

    // Neighbouring parts of one array do not overlap.
    let both = upload(&[0; 2 * ROWS]);
    let params = SamplingParams {
        output_ids: both.span(),
        sequence_length: both.span().slice(ROWS, ROWS).unwrap(),
        ..params
    };
    sampling.invoke_alone(params, sampler.stream()).unwrap();
}
