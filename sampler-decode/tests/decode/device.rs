//! Logits and processors on the GPU.

use sampler_decode::sampler_host::Logits;
use sampler_decode::sampler_host::cuda::{
    CudaSampler, Device, DeviceBuffer, DeviceLogits, DeviceSpan,
};
use sampler_decode::*;
use serde_json::json;

use crate::params;
use crate::toy::{Toy, VOCAB, scrambled, tokenizer};

/// A model whose logits are in device memory.
struct OnDevice(Toy, Option<DeviceBuffer<f32>>);

impl Model for OnDevice {
    fn info(&self) -> ModelInfo {
        self.0.info()
    }

    fn forward(&mut self, inputs: &[Input<'_>]) -> Result<Logits<'_>, ModelError> {
        let rows = self.0.forward(inputs)?;
        let values: Vec<_> = (0..rows.rows())
            .flat_map(|row| rows.row_to_vec(row).unwrap())
            .collect();
        let buffer = self
            .1
            .insert(DeviceBuffer::from_slice(&Device::new(0)?, &values)?);
        Ok(DeviceLogits::new(&*buffer, VOCAB)?.into())
    }

    fn fork(&mut self, parent: SequenceId, child: SequenceId) -> Result<(), ModelError> {
        self.0.fork(parent, child)
    }

    fn truncate(&mut self, sequence: SequenceId, len: usize) -> Result<(), ModelError> {
        self.0.truncate(sequence, len)
    }

    fn release(&mut self, sequence: SequenceId) {
        self.0.release(sequence);
    }
}

fn on_cuda<M: Model>(builder: GeneratorBuilder<M>) -> Generator<M> {
    builder
        .backend(|capacity| Ok(Box::new(CudaSampler::new(capacity)?)))
        .build()
        .unwrap()
}

fn serve(
    mut generator: Generator<impl Model>,
    requests: &[GenerationParams],
) -> Vec<RequestOutput> {
    let results = generator.generate_all(requests.iter().map(|request| ("cde", request)));
    results.into_iter().map(Result::unwrap).collect()
}

#[test]
fn logits_on_the_device_give_what_they_give_on_the_host() {
    let requests = [
        json!({"temperature": 1, "n": 2, "prompt_logprobs": 2, "return_context_logits": true}),
        json!({"use_beam_search": true, "n": 2, "logprobs": 1, "return_generation_logits": true}),
        json!({"lookahead_config": {}}),
    ];
    let requests = requests.map(|json| params(json).max_tokens(8));
    let on_device = |quirk| OnDevice(Toy::repetitive(quirk), None);
    for rule in [DraftRule::Match, DraftRule::Rejection] {
        let host =
            Generator::builder(Toy::repetitive(0), tokenizer()).draft_model(Toy::repetitive(1), 2);
        let device = Generator::builder(on_device(0), tokenizer()).draft_model(on_device(1), 2);
        assert_eq!(
            serve(on_cuda(device.draft_rule(rule)), &requests),
            serve(host.draft_rule(rule).build().unwrap(), &requests)
        );
    }
    let mut on_cpu = Generator::new(on_device(0), tokenizer()).unwrap();
    crate::assert_refused(on_cpu.generate("a", &requests[0]), "lie on a GPU");
}

#[test]
fn a_processor_finds_its_own_rows_on_the_device_as_the_one_before_left_them() {
    let mark = LogitsProcessor::new(|_, row| {
        row[5] = 99.0;
        Ok(())
    });
    let check = LogitsProcessor::batched(|rows| {
        let device = rows.device()?.ok_or("the rows are on the host")?;
        let len = (rows.histories().len() - 1) * device.stride + VOCAB;
        // SAFETY: the sampler lends these rows until the processor returns.
        let span = unsafe { DeviceSpan::<f32>::from_raw(device.address, len)? };
        let found = Logits::from(DeviceLogits::strided(span, VOCAB, device.stride)?);
        for (row, history) in rows.histories().iter().enumerate() {
            let mut expected = scrambled(&[history.prompt, history.output].concat()[..], VOCAB);
            expected[5] = 99.0;
            assert_eq!(found.row_to_vec(row)?, expected);
        }
        Ok(())
    });
    let plain = params(json!({"n": 2, "temperature": 1, "max_tokens": 3}));
    let request = plain.logits_processor([mark, check]);
    let mut generator = on_cuda(Generator::builder(Toy::chaotic(), tokenizer()));
    for result in generator.generate_all([("c", &request), ("d", &request)]) {
        assert_eq!(result.unwrap().outputs[1].token_ids, [5; 3]);
    }
}
