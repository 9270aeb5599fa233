//! A missing, old or failing driver.

use std::env;
use std::process::Command;

use sampler_host::cuda::{CudaError, CudaSampler, Device, DeviceBuffer, Step, Stream};
use sampler_host::{
    Acceptance, BatchSampler, Capacity, Draft, Error, Logits, Pair, Result, SamplingParams,
    Sequence, best_sampler, limits,
};
use sampler_simulator_control::{Failing, Simulator};

use crate::{DEVICE, ROWS, Twins, VOCAB, assert_refused, capacity, logits, params, rows};

/// Uses every kind of resource and call.
fn life() -> Result<()> {
    let (device, values) = (DEVICE.clone(), rows(2 * VOCAB));
    let mut sampler = CudaSampler::with_stream(capacity(), &device, Stream::new(&device)?)?;
    let (buffer, mut readback) = (
        DeviceBuffer::from_slice(&device, &values)?,
        sampler.new_readback()?,
    );
    let slot = sampler.insert(&Sequence::new(SamplingParams::default()))?;
    let pairs = [Pair::new(0, slot)];
    let graph = sampler.capture(Step::new(logits(&buffer), &pairs))?;
    sampler.replay(&graph)?;
    sampler.read_back(1, &mut readback)?;
    readback.wait()?;
    sampler.set_params(slot, &params(1))?;
    sampler.push(slot, 1)?;
    let on_host = Logits::new(&values, VOCAB)?;
    sampler.sample_with(on_host, &pairs, &[0], &mut |_| Ok(()))?;
    sampler.verify(on_host, &[Draft::new(slot, &[1], 0)], Acceptance::Match)?;
    sampler.save(slot).map(drop)
}

#[test]
fn every_failed_allocation_or_launch_is_an_error_and_leaks_nothing() {
    let Some(simulator) = Simulator::get_or_skip() else {
        return;
    };
    // This also loads the kernels, which stay.
    life().unwrap();
    let before = simulator.live();
    for (kind, name, least) in [
        (Failing::Allocation, "OUT_OF_MEMORY", 25),
        (Failing::Launch, "OUT_OF_RESOURCES", 12),
    ] {
        let fails = |&n: &u64| {
            simulator.fail_nth(kind, n);
            let result = life();
            let has_failed = !simulator.cancel_failure();
            if has_failed {
                assert_refused(result, name)
            } else {
                result.unwrap()
            }
            assert_eq!(simulator.live(), before, "after {kind:?} {n}");
            has_failed
        };
        assert!((1..).take_while(fails).count() >= least);
    }
}

#[test]
fn a_step_that_fails_to_launch_changes_nothing() {
    let Some(simulator) = Simulator::get_or_skip() else {
        return;
    };
    let mut twins = Twins::new();
    for launch in 1..=2 {
        simulator.fail_nth(Failing::Launch, launch);
        assert_refused(
            twins
                .gpu
                .enqueue(Step::new(logits(&twins.buffer), &twins.pairs)),
            "cuLaunchKernel",
        );
    }
    let expected = twins.enqueue();
    assert_eq!(twins.read(ROWS), expected);
}

#[test]
fn a_change_that_is_left_half_made_stops_the_sampler() {
    let Some(simulator) = Simulator::get_or_skip() else {
        return;
    };
    let mut twins = Twins::new();
    simulator.fail_nth(Failing::Launch, 1);
    assert_refused(
        twins
            .gpu
            .set_params(twins.slots[0], &SamplingParams::default()),
        "cuLaunchKernel",
    );
    let step = Step::new(logits(&twins.buffer), &twins.pairs);
    assert!(matches!(
        twins.gpu.enqueue(step),
        Err(Error::Cuda(CudaError::Poisoned))
    ));
}

#[test]
fn more_memory_than_the_device_has_is_an_error() {
    let capacity = Capacity::new(limits::MAX_VOCAB)
        .slots(limits::MAX_BATCH)
        .history(limits::MAX_HISTORY);
    assert_refused(
        CudaSampler::with_stream(capacity, &DEVICE, Stream::null()),
        "OUT_OF_MEMORY",
    );
    assert_refused(
        DeviceBuffer::<f32>::zeroed(&DEVICE, usize::MAX),
        "more than memory can hold",
    );
    assert_refused(Device::new(1 << 40), "there is no CUDA device");
}

/// The simulator reads its settings once, so each case runs this test again in a new process.
#[test]
fn a_missing_or_old_device_or_driver_is_named() {
    const EXPECTED: &str = "SAMPLER_TEST_EXPECTED_REFUSAL";
    if let Ok(words) = env::var(EXPECTED) {
        return assert_refused(CudaSampler::new(capacity()), &words);
    }
    if Simulator::get_or_skip().is_none() {
        return;
    }
    for (variable, value, words) in [
        (
            "SAMPLER_SIM_DEVICES",
            "0",
            "there is no CUDA device 0: the driver finds 0",
        ),
        (
            "SAMPLER_SIM_DRIVER_VERSION",
            "10020",
            "supports CUDA 10.2, and 11.4 or later",
        ),
        (
            "SAMPLER_SIM_COMPUTE_CAPABILITY",
            "61",
            "compute capability 6.1, and 7.5 or later",
        ),
    ] {
        let mut test = Command::new(env::current_exe().unwrap());
        test.arg("a_missing_or_old_device")
            .env(variable, value)
            .env(EXPECTED, words);
        let printed = String::from_utf8(test.output().unwrap().stdout).unwrap();
        assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
}

#[test]
fn the_best_sampler_is_the_gpu_unless_that_fails() {
    let is_cuda = || best_sampler(capacity()).unwrap().as_cuda().is_some();
    assert!(is_cuda());
    assert_refused(best_sampler(capacity().slots(0)), "`slots`");
    if let Some(simulator) = Simulator::get() {
        simulator.fail_nth(Failing::Allocation, 3);
        assert!(!is_cuda());
    }
}
