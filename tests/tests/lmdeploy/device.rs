//! The buffers on the GPU.

use std::sync::LazyLock;

use sampler_host::Result;
use sampler_host::cuda::lmdeploy::{Filter, Sampling, SamplingParams, Sorted};
use sampler_host::cuda::{
    CudaSampler, Device, DeviceBuffer, DeviceLogits, DeviceValue, Step, Stream,
};

use crate::buffers::{Buffers, Call};
use crate::one_stream::{FilterAlone, SamplingAlone};
use crate::{Generator, Value};

pub static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::new(0).expect("there is a device"));

pub fn upload<T: DeviceValue>(values: &[T]) -> DeviceBuffer<T> {
    DeviceBuffer::from_slice(&DEVICE, values).unwrap()
}

pub fn new_sampler(call: &Call) -> CudaSampler {
    CudaSampler::with_stream(call.capacity(), &DEVICE, Stream::new(&DEVICE).unwrap()).unwrap()
}

macro_rules! mirror {
    ($($name:ident: $type:ty),*) => {
        pub struct OnDevice<T, G> {
            origin: Buffers<T, G>,
            $(pub $name: DeviceBuffer<$type>),*
        }

        impl<T: Value, G: Generator> OnDevice<T, G> {
            pub fn new(origin: &Buffers<T, G>) -> Self {
                Self { origin: origin.clone(), $($name: upload(&origin.$name)),* }
            }

            pub fn download(&self) -> Buffers<T, G> {
                Buffers { $($name: self.$name.to_vec().unwrap(),)* ..self.origin }
            }
        }
    };
}
mirror!(
    probabilities: T, indices: i32, kept: i32, states: G, ids: i32, lengths: i32, list_logprobs: T,
    list_ids: i32, list_lengths: i32, logprobs: f32, positions: i32, statuses: u32
);

impl<T: Value, G: Generator> OnDevice<T, G> {
    pub fn params(&self) -> SamplingParams<'_, T, G> {
        let reports = self.origin.reports;
        SamplingParams {
            logits: self.probabilities.span(),
            stride: self.origin.stride,
            indices: self.indices.span(),
            kept: self.kept.span(),
            curandstate: self.states.span(),
            batch_size: self.origin.rows,
            output_ids: self.ids.span(),
            sequence_length: self.lengths.span(),
            sampled_logprobs: reports.then(|| self.list_logprobs.span()),
            sampled_indexes: reports.then(|| self.list_ids.span()),
            sampled_nums: reports.then(|| self.list_lengths.span()),
            output_logprobs: reports.then(|| self.logprobs.span()),
            output_positions: reports.then(|| self.positions.span()),
            statuses: self.statuses.span(),
        }
    }

    pub fn sorted(&self) -> Sorted<'_, T> {
        Sorted {
            probabilities: self.probabilities.span(),
            stride: self.origin.stride,
            indices: self.indices.span(),
            kept: self.kept.span(),
            statuses: self.statuses.span(),
        }
    }
}

pub fn draw<T: Value, G: Generator>(buffers: &Buffers<T, G>) -> (Result<()>, Buffers<T, G>) {
    let (on_device, sampling) = (OnDevice::new(buffers), Sampling::new(&DEVICE).unwrap());
    let result = sampling.invoke_alone(on_device.params(), &Stream::per_thread());
    (result, on_device.download())
}

pub fn filter<T: Value, G: Generator>(
    buffers: &Buffers<T, G>,
    call: &Call,
) -> (Result<()>, Buffers<T, G>) {
    let (on_device, logits, mut sampler) = (
        OnDevice::new(buffers),
        upload(&call.logits),
        new_sampler(call),
    );
    let (pairs, mut filter) = (call.fill(&mut sampler), Filter::new(&sampler).unwrap());
    let step = Step::new(DeviceLogits::new(&logits, call.vocab).unwrap(), &pairs);
    let result = filter.enqueue_alone(&mut sampler, step, on_device.sorted());
    (result, on_device.download())
}
