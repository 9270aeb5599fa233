//! Every type and layout gives what the library gives for the same numbers in a slice.

use candle_core::{DType, Device, IndexOp, Result, Tensor};
use sampler_candle::TensorSampler;
use sampler_candle::sampler_host::{
    Acceptance, BatchSampler, Capacity, CpuSampler, Draft, Draws, Logits, Pair, Sequence,
};

use crate::{VOCAB, assert_refused, devices, nucleus, values};

type View = fn(&Tensor) -> Result<Tensor>;

/// Views of a tensor of the shape `[3, 4, VOCAB + 5]` that can be read in place.
pub const IN_PLACE: [View; 6] = [
    |all| all.i((.., .., ..VOCAB)),
    |all| all.i((.., 3, 3..VOCAB + 3)),
    |all| all.i((1.., 2..3, 5..)),
    |all| all.i((2, 1, 1..=VOCAB)),
    |all| {
        all.flatten_all()?
            .i(7..7 + 2 * VOCAB)?
            .reshape((2, 1, VOCAB))
    },
    |all| all.i((..0, 0, ..VOCAB)),
];

/// Those that candle must copy first.
const SCATTERED: [View; 4] = [
    |all| all.i((.., 1..3, ..VOCAB)),
    |all| all.i((.., .., ..VOCAB))?.transpose(0, 1),
    |all| all.flatten_all()?.i(..2 * VOCAB)?.reshape((VOCAB, 2))?.t(),
    |all| all.i((0, 0, ..VOCAB))?.broadcast_left(3),
];

fn capacity() -> Capacity {
    Capacity::new(VOCAB).slots(12).history(16).draft_len(2)
}

pub fn whole(dtype: DType, device: &Device) -> Tensor {
    let tensor = Tensor::from_vec(values(12 * (VOCAB + 5)), (3, 4, VOCAB + 5), &Device::Cpu);
    tensor
        .unwrap()
        .to_dtype(dtype)
        .unwrap()
        .to_device(device)
        .unwrap()
}

fn numbers(view: View) -> Vec<f32> {
    let tensor = view(&whole(DType::F32, &Device::Cpu)).unwrap();
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

pub fn admit(sampler: &mut dyn BatchSampler, rows: usize) -> Vec<Pair> {
    let pair = |row| {
        let params = nucleus(row as u64).logprobs(0).build().unwrap();
        Pair::new(row, sampler.insert(&Sequence::new(params)).unwrap())
    };
    (0..rows).map(pair).collect()
}

/// A raw logprob depends on every logit of its row.
fn report(draws: &Draws) -> Vec<(u32, u32)> {
    let reported = draws.iter().map(|draw| draw.unwrap().logprob().unwrap());
    reported
        .map(|token| (token.id, token.logprob.to_bits()))
        .collect()
}

#[track_caller]
pub fn check(view: View, dtype: DType, tensors_on: &Device, sampler_on: &Device) {
    let numbers = numbers(view);
    let logits = Logits::new(&numbers, VOCAB).unwrap();
    let mut reference = CpuSampler::new(capacity()).unwrap();
    let pairs = admit(&mut reference, logits.rows());
    let expected = report(reference.sample(logits, &pairs).unwrap());

    let mut sampler = TensorSampler::new(capacity(), sampler_on).unwrap();
    let pairs = admit(&mut *sampler, logits.rows());
    let tensor = view(&whole(dtype, tensors_on)).unwrap();
    assert_eq!(
        report(sampler.sample(&tensor, &pairs).unwrap()),
        expected,
        "{:?}",
        tensor.layout()
    );
}

#[test]
fn each_type_is_read_at_any_offset_and_stride() {
    for device in devices() {
        for dtype in [DType::F32, DType::F16, DType::BF16] {
            for view in IN_PLACE {
                check(view, dtype, &device, &device);
            }
        }
    }
}

/// On a device that takes candle's own kernels, which the simulator does not run.
#[test]
fn other_layouts_and_types_are_copied() {
    for view in SCATTERED {
        check(view, DType::BF16, &Device::Cpu, &Device::Cpu);
    }
    check(IN_PLACE[1], DType::F64, &Device::Cpu, &Device::Cpu);
}

#[test]
fn a_tensor_may_lie_on_another_device() {
    let devices = devices();
    for tensors_on in &devices {
        for sampler_on in &devices {
            check(IN_PLACE[1], DType::F16, tensors_on, sampler_on);
        }
    }
}

#[test]
fn scores_and_verdicts_are_the_librarys() {
    let (target, draft): (View, View) = (
        |all| all.i((0, ..3, ..VOCAB)),
        |all| all.i((1, ..2, ..VOCAB)),
    );
    let numbers = [target, draft].map(numbers);
    let [targets, drafted] = numbers
        .each_ref()
        .map(|rows| Logits::new(rows, VOCAB).unwrap());
    for device in devices() {
        let mut reference = CpuSampler::new(capacity()).unwrap();
        let mut sampler = TensorSampler::new(capacity(), &device).unwrap();
        let all = whole(DType::BF16, &device);
        let (target, draft) = (target(&all).unwrap(), draft(&all).unwrap());
        assert_eq!(
            report(sampler.score(&target, &[5, 6, 7], 0).unwrap()),
            report(reference.score(targets, &[5, 6, 7], 0).unwrap())
        );

        let slot = admit(&mut reference, 1)[0].slot().unwrap();
        admit(&mut *sampler, 1);
        let likely = |row| {
            reference
                .distribution(drafted, Pair::new(row, slot))
                .unwrap()[0]
                .id
        };
        let tokens = [0, 1].map(likely);
        let drafts = [Draft::new(slot, &tokens, 0)];
        for (rule, tensor) in [
            (Acceptance::Match, None),
            (Acceptance::Rejection(drafted), Some(&draft)),
        ] {
            reference.verify(targets, &drafts, rule).unwrap();
            sampler
                .verify(&target, &drafts, tensor)
                .unwrap()
                .get(0)
                .unwrap();
            assert_eq!(sampler.save(slot).unwrap(), reference.save(slot).unwrap());
        }
    }
}

#[test]
fn a_tensor_that_does_not_fit_is_refused() {
    for device in devices() {
        let mut sampler = TensorSampler::new(capacity(), &device).unwrap();
        let pairs = admit(&mut *sampler, 2);
        let all = whole(DType::F32, &device);
        assert_refused(
            sampler.sample(&all, &pairs),
            "has length 205, but needs 200",
        );
        assert_refused(
            sampler.sample(&all.i((0, 0, 0)).unwrap(), &pairs),
            "is a scalar",
        );
        assert_refused(
            sampler.sample(&all.i((0, 0, ..VOCAB)).unwrap(), &pairs),
            "row 1 is named",
        );
        // Some releases of candle accept a shape that is larger than its values.
        if let Ok(short) = Tensor::from_vec(values(VOCAB), (2, VOCAB), &device) {
            assert_refused(
                sampler.sample(&short, &pairs),
                "needs 400 values, but they have 200",
            );
        }
    }
}
