//! Enqueued steps: what they cost the host, and where their inputs and outputs may lie.

use sampler_host::cuda::{
    CudaSampler, DeviceBuffer, DeviceLogits, DeviceSpan, DeviceValue, PLACEHOLDER_TOKEN, Step,
    Stream,
};
use sampler_host::*;
use sampler_simulator_control::Simulator;
use sampler_tests::outcomes;

use crate::{DEVICE, ROWS, Twins, VOCAB, assert_refused, capacity, logits, params, rows};

#[test]
fn a_step_is_two_launches_and_nothing_else() {
    let Some(simulator) = Simulator::get_or_skip() else {
        return;
    };
    let mut twins = Twins::new();
    twins.enqueue();
    simulator.reset_counters();
    let expected = twins.enqueue();
    let calls = simulator.calls();
    assert_eq!(
        (calls.launches, calls.waits, calls.allocations, calls.copies),
        (2, 0, 0, 0)
    );
    assert_eq!(twins.read(ROWS), expected);
}

#[test]
fn changes_to_slots_never_wait() {
    let mut twins = Twins::new();
    let [a, b, c, d] = twins.slots[..] else {
        unreachable!()
    };
    let simulator = Simulator::get().inspect(|simulator| simulator.reset_counters());
    twins.enqueue();
    let banning = SamplingParams::builder()
        .no_repeat_ngram_size(1)
        .bad_token_ids([5])
        .build()
        .unwrap();
    twins.both(|sampler| {
        sampler.set_mask(a, Some(&[0x0f0f_0f0f; VOCAB.div_ceil(32)]))?;
        sampler.set_params(a, &params(77))?;
        sampler.set_params(b, &banning)?;
        sampler.push(c, 9)?;
        sampler.roll_back(c, 2)?;
        sampler.remove(d)?;
        let copy = sampler.fork(a, 1)?;
        sampler.remove(copy)?;
        sampler.insert(&Sequence::new(params(3))).map(drop)
    });
    twins.pairs.pop();
    let expected = twins.enqueue();
    twins.gpu.read_back(3, &mut twins.readback).unwrap();
    if let Some(calls) = simulator.map(Simulator::calls) {
        assert_eq!(
            (calls.waits, calls.allocations, calls.staged_copies),
            (0, 0, 0)
        );
    }
    assert_eq!(outcomes(twins.readback.wait().unwrap()), expected);
}

#[test]
fn uploads_stay_intact_when_the_host_runs_far_ahead() {
    const WIDE: usize = 1 << 20;
    let mut sampler = CudaSampler::with_stream(
        Capacity::new(WIDE).slots(40).batch(1).history(1),
        &DEVICE,
        Stream::null(),
    )
    .unwrap();
    let mask = |word: u32| vec![word; WIDE / 32];
    let insert = |word| {
        sampler
            .insert(&Sequence::new(SamplingParams::default()).with_mask(mask(word)))
            .unwrap()
    };
    let slots: Vec<_> = (0..40).map(insert).collect();
    for (word, slot) in (0..).zip(slots) {
        assert!(
            sampler.save(slot).unwrap().mask() == Some(&mask(word)),
            "mask {word} was overwritten"
        );
    }
}

#[test]
fn an_update_that_only_the_device_can_refuse_is_reported_once() {
    let mut twins = Twins::new();
    twins.enqueue();
    twins.gpu.roll_back(twins.slots[0], 2).unwrap();
    twins
        .gpu
        .enqueue(Step::new(logits(&twins.buffer), &twins.pairs[..1]))
        .unwrap();
    assert_eq!(twins.read(1), [Err(RowError::RefusedUpdate)]);
    let expected = twins.enqueue();
    assert_eq!(twins.read(ROWS), expected);

    twins.gpu.roll_back(twins.slots[0], 3).unwrap();
    assert_refused(twins.gpu.save(twins.slots[0]), "was left out");
    twins.assert_same_sequences();
}

#[test]
fn tokens_and_statuses_stay_on_the_device() {
    let mut twins = Twins::new();
    twins.values[VOCAB + 7] = f32::NAN;
    twins.buffer.write(&twins.values).unwrap();
    let pairs = [twins.pairs[0], twins.pairs[1], Pair::SKIP];
    let [tokens, statuses] =
        [(); 2].map(|()| DeviceBuffer::from_slice(&DEVICE, &[77u32; 4]).unwrap());
    let step = Step::new(logits(&twins.buffer), &pairs).tokens_into(&tokens);
    assert_refused(twins.gpu.enqueue(step.statuses_into(&tokens)), "overlap");
    assert_refused(
        twins
            .gpu
            .enqueue(step.statuses_into(statuses.span().slice(0, 2).unwrap())),
        "`statuses` has length 2",
    );
    twins.gpu.enqueue(step.statuses_into(&statuses)).unwrap();

    let token = twins.expected(&pairs).remove(0).unwrap().token;
    assert_eq!(
        tokens.to_vec().unwrap(),
        [token, PLACEHOLDER_TOKEN, PLACEHOLDER_TOKEN, 77]
    );
    assert_eq!(
        statuses.to_vec().unwrap(),
        [
            0,
            RowError::InvalidLogit as u32,
            RowError::Skipped as u32,
            77
        ]
    );
    assert_refused(
        twins.gpu.read_back(4, &mut twins.readback),
        "`pairs` must be from 0 to 3",
    );
}

#[test]
fn bad_pairs_on_the_device_fail_alone() {
    let mut twins = Twins::new();
    let [a, b, c, freed] = twins.slots[..] else {
        unreachable!()
    };
    twins.both(|sampler| sampler.remove(freed));
    let reused = twins.gpu.insert(&Sequence::new(params(9))).unwrap();
    twins.slots[3] = twins.cpu.insert(&Sequence::new(params(9))).unwrap();
    use RowError::*;
    for (pairs, errors) in [
        (
            [
                Pair::new(0, a),
                Pair::new(1, b),
                Pair::new(2, b),
                Pair::new(4, c),
            ],
            [DuplicateSlot, DuplicateSlot, NoSuchRow],
        ),
        (
            [
                Pair::new(0, reused),
                Pair::new(0, freed),
                Pair::SKIP,
                Pair::new(usize::MAX, a),
            ],
            [NoSuchSlot, Skipped, NoSuchRow],
        ),
    ] {
        let on_device = DeviceBuffer::from_slice(&DEVICE, &pairs).unwrap();
        twins
            .gpu
            .enqueue(Step::with_device_pairs(logits(&twins.buffer), &on_device))
            .unwrap();
        let expected: Vec<_> = twins
            .expected(&pairs[..1])
            .into_iter()
            .chain(errors.map(Err))
            .collect();
        assert_eq!(twins.read(4), expected);
    }
    twins.assert_same_sequences();
}

#[test]
fn any_words_may_stand_where_pairs_should() {
    let mut twins = Twins::new();
    // Past the last slot, the plain header after it, a later generation, and the last index.
    let words = DeviceBuffer::from_slice(&DEVICE, &[0u32, 5, 0, 4, 0, 1 << 16, 0, 0xffff]).unwrap();
    // SAFETY: the buffer holds four pairs' worth of words, and outlives the wait below.
    let pairs = unsafe { DeviceSpan::<Pair>::from_raw(words.span().address(), 4) }.unwrap();
    twins
        .gpu
        .enqueue(Step::with_device_pairs(logits(&twins.buffer), pairs))
        .unwrap();
    assert_eq!(twins.read(4), vec![Err(RowError::NoSuchSlot); 4]);
}

fn check_every_start<T: Logit + DeviceValue>(narrow: fn(f32) -> T) {
    let mut twins = Twins::new();
    let stride = VOCAB + 3;
    for start in 0..16 / size_of::<T>() {
        let mut values: Vec<T> = rows(start + 3 * stride + VOCAB)
            .into_iter()
            .map(narrow)
            .collect();
        for (index, value) in values.iter_mut().enumerate() {
            if index < start || (index - start) % stride >= VOCAB {
                *value = narrow(f32::NAN);
            }
        }
        let buffer = DeviceBuffer::from_slice(&DEVICE, &values).unwrap();
        let span = buffer.span().slice(start, values.len() - start).unwrap();
        // SAFETY: the buffer outlives the waits below.
        let raw = unsafe { DeviceSpan::<T>::from_raw(span.address(), span.len()) }.unwrap();
        let on_device = Logits::from(DeviceLogits::strided(raw, VOCAB, stride).unwrap());
        let on_host = Logits::strided(&values[start..], VOCAB, stride).unwrap();
        let expected = twins.cpu.sample(on_host, &twins.pairs).unwrap();
        assert!(expected.tokens().all(|token| token.is_ok()));
        assert_eq!(twins.gpu.sample(on_device, &twins.pairs).unwrap(), expected);
        assert_eq!(
            on_device.row_to_vec(2).unwrap(),
            on_host.row_to_vec(2).unwrap()
        );
        assert_refused(twins.cpu.sample(on_device, &twins.pairs), "lie on a GPU");
    }
}

#[test]
fn rows_may_start_at_any_element() {
    check_every_start(f32::from);
    check_every_start(f16::from_f32);
    check_every_start(bf16::from_f32);
    // SAFETY: the span is refused, and so never used.
    assert_refused(
        unsafe { DeviceSpan::<f32>::from_raw(0x1002, 1) },
        "multiple of 4",
    );
}

#[test]
fn row_offsets_pass_32_bits() {
    const STRIDE: usize = 1 << 30;
    let mut sampler =
        CudaSampler::with_stream(Capacity::new(5).slots(5), &DEVICE, Stream::null()).unwrap();
    let _context =
        cust::context::Context::new(cust::device::Device::get_device(0).unwrap()).unwrap();
    // SAFETY: only the rows are read, and they are written below.
    let memory =
        unsafe { cust::memory::DeviceBuffer::<u16>::uninitialized(4 * STRIDE + 5) }.unwrap();
    let pair = |row: usize| {
        let bits: [u16; 5] = std::array::from_fn(|id| bf16::from(u8::from(id == row)).to_bits());
        cust::memory::CopyDestination::copy_from(
            &mut memory.index(row * STRIDE..row * STRIDE + 5),
            &bits,
        )
        .unwrap();
        Pair::new(
            row,
            sampler
                .insert(&Sequence::new(SamplingParams::default()))
                .unwrap(),
        )
    };
    let pairs: Vec<_> = (0..5).map(pair).collect();
    // SAFETY: the memory outlives the wait in `sample`.
    let span =
        unsafe { DeviceSpan::<bf16>::from_raw(memory.as_device_ptr().as_raw(), memory.len()) }
            .unwrap();
    let logits = DeviceLogits::strided(span, 5, STRIDE).unwrap();
    assert!(
        sampler
            .sample(logits.into(), &pairs)
            .unwrap()
            .tokens()
            .eq((0..5).map(Ok))
    );
}

#[test]
fn a_processor_edits_on_the_device_without_a_wait() {
    let mut twins = Twins::new();
    let expected = twins.cpu.sample_with(
        Logits::new(&twins.values, VOCAB).unwrap(),
        &twins.pairs,
        &[2],
        &mut |rows| {
            rows.slices()?.for_each(|row| row[123] = 50.0);
            Ok(())
        },
    );
    let simulator = Simulator::get().inspect(|simulator| simulator.reset_counters());
    let draws = twins.gpu.sample_with(
        logits(&twins.buffer).into(),
        &twins.pairs,
        &[2],
        &mut |rows| {
            let rows = rows.device()?.expect("the rows are on the device");
            // SAFETY: the value lies within the staged row, and the stream is the sampler's.
            let result = unsafe {
                cust::sys::cuMemsetD32Async(
                    rows.address + 4 * 123,
                    50f32.to_bits(),
                    1,
                    rows.stream.cast(),
                )
            };
            assert_eq!(result, cust::sys::CUresult::CUDA_SUCCESS);
            assert!(simulator.is_none_or(|simulator| simulator.calls().waits == 0));
            Ok(())
        },
    );
    assert_eq!(draws.as_ref().unwrap().get(2).unwrap().token(), 123);
    assert_eq!(draws.unwrap(), expected.unwrap());
}

#[test]
fn a_verification_can_be_enqueued() {
    let mut twins = Twins::new();
    let drafts = [
        Draft::new(twins.slots[0], &[3, 4], 0),
        Draft::new(twins.slots[1], &[], 3),
    ];
    let (on_host, on_device) = (
        Logits::new(&twins.values, VOCAB).unwrap(),
        Logits::from(logits(&twins.buffer)),
    );
    let simulator = Simulator::get().inspect(|simulator| simulator.reset_counters());
    twins
        .gpu
        .enqueue_verify(
            on_device,
            &drafts,
            Acceptance::Rejection(on_device),
            &mut twins.readback,
        )
        .unwrap();
    assert!(
        simulator
            .is_none_or(|simulator| simulator.calls().waits + simulator.calls().allocations == 0)
    );
    let tokens = |verdicts: Verdicts| {
        verdicts
            .iter()
            .map(|verdict| verdict.unwrap().tokens().collect())
            .collect::<Vec<Vec<_>>>()
    };
    let expected = tokens(
        twins
            .cpu
            .verify(on_host, &drafts, Acceptance::Rejection(on_host))
            .unwrap(),
    );
    assert_eq!(
        tokens(twins.readback.wait_for_verdicts().unwrap()),
        expected
    );
    twins.assert_same_sequences();
}

#[test]
fn a_readback_serves_only_its_kind_of_sampler() {
    let mut twins = Twins::new();
    twins.enqueue();
    for other in [capacity().logprobs(1), capacity().slots(1)] {
        let mut readback = CudaSampler::with_stream(other, &DEVICE, Stream::null())
            .unwrap()
            .new_readback()
            .unwrap();
        assert_refused(twins.gpu.read_back(1, &mut readback), "`readback`");
    }
}

#[test]
fn the_reported_memory_follows_the_capacity() {
    let bytes = |capacity| {
        CudaSampler::with_stream(capacity, &DEVICE, Stream::null())
            .unwrap()
            .device_bytes()
    };
    let padded_vocab = VOCAB.next_multiple_of(64);
    assert_eq!(
        bytes(capacity().embedding_bias(true)) - bytes(capacity()),
        ROWS * padded_vocab * 4
    );
}
