//! Counters, injected failures and the switches of the simulated card.

use std::process::Command;
use std::{env, thread};

use cust::error::CudaError;
use cust::memory::{DeviceBuffer, LockedBuffer};
use cust::prelude::*;
use cust::sys::CUresult::*;
use sampler_simulator_control::{Calls, Failing, Live};

use crate::faults;
use crate::rig::{FAULTS, RUST, Rig, SEMANTICS, address, assert_fault, shape};

#[test]
fn bytes_are_counted_in_sectors() {
    let simulator = simulator!();
    let rig = Rig::new(SEMANTICS);
    let input = DeviceBuffer::from_slice(&[0u32; 1024]).unwrap();
    // The first word, the words between threads, and the sectors that two warps then read.
    for (first, stride, sectors) in [(0, 0, 2), (0, 1, 8), (1, 1, 10), (0, 2, 16), (0, 16, 64)] {
        simulator.reset_counters();
        rig.run(
            "gather",
            shape(1, 64),
            32,
            &[address(&input) + 4 * first, stride],
        );
        let cost = simulator.launches()[0].cost;
        assert_eq!((cost.bytes_read, cost.bytes_written), (32 * sectors, 256));
    }
}

#[test]
fn instructions_are_counted_per_warp_and_per_line() {
    let simulator = simulator!();
    let rig = Rig::new(SEMANTICS);
    simulator.reset_counters();
    simulator.set_profiling(true);
    rig.run("block_count", shape(1, 80), 80, &[5, 0]);
    let [launch] = &simulator.launches()[..] else {
        panic!("there was one launch");
    };

    // This kernel has no branch, so each of its 3 warps issues each statement once.
    let lines = SEMANTICS.lines().zip(1..);
    let body = lines.skip_while(|(text, _)| !text.contains(".entry block_count("));
    let body = body.take_while(|(text, _)| *text != "}");
    let statements = body.filter(|(text, _)| text.ends_with(';') && !text.contains(".reg"));
    let expected: Vec<_> = statements.map(|(_, line)| (line, 3)).collect();
    let profile: Vec<_> = launch
        .profile
        .iter()
        .map(|entry| (entry.line, entry.count))
        .collect();
    assert_eq!(
        (launch.kernel.as_str(), &profile),
        ("block_count", &expected)
    );
    let (cost, each) = (launch.cost, expected.len() as u64);
    assert_eq!(
        (cost.warp_instructions, cost.longest_warp_instructions),
        (3 * each, each)
    );
    assert_eq!(
        (cost.grid, cost.block, cost.longest_warp_barriers),
        ([1; 3], [80, 1, 1], 1)
    );
}

#[test]
fn calls_and_leaks_are_counted() {
    let simulator = simulator!();
    let rig = Rig::new(SEMANTICS);
    simulator.reset_counters();
    rig.run("clz", shape(1, 1), 1, &[0; 3]);
    // Both copies wait, and so does the free.
    let calls = Calls {
        waits: 3,
        allocations: 1,
        copies: 2,
        copied_bytes: 16,
        launches: 1,
        ..Calls::default()
    };
    assert_eq!(simulator.calls(), calls);

    let held = (
        LockedBuffer::new(&0u8, 1).unwrap(),
        Stream::new(StreamFlags::DEFAULT, None).unwrap(),
        Event::new(EventFlags::DEFAULT).unwrap(),
    );
    let live = Live {
        allocations: 1,
        modules: 1,
        streams: 1,
        events: 1,
        graphs: 0,
        context_retains: 1,
    };
    assert_eq!(simulator.live(), live);
    drop((held, rig));
    assert_eq!(simulator.live(), Live::default());
}

#[test]
fn the_nth_call_of_a_kind_fails_once() {
    let simulator = simulator!();
    let rig = Rig::new(SEMANTICS);
    let allocate = || DeviceBuffer::from_slice(&[0u64]);
    simulator.fail_nth(Failing::Allocation, 2);
    let errors = [(); 3].map(|()| allocate().err());
    assert_eq!(errors, [None, Some(CudaError::OutOfMemory), None]);
    assert!(!simulator.cancel_failure());

    simulator.fail_nth(Failing::Launch, 1);
    let out = allocate().unwrap();
    let results = [(); 2].map(|()| rig.launch("clz", shape(1, 1), &[address(&out), 0, 0, 0]));
    assert_eq!(results, [CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, CUDA_SUCCESS]);

    simulator.fail_nth(Failing::AnyCall, 2);
    ok!(cuCtxSynchronize());
    assert!(simulator.cancel_failure());
    ok!(cuCtxSynchronize());
}

#[test]
fn huge_allocations_cost_only_the_pages_touched() {
    let _simulator = simulator!();
    let _rig = Rig::new(SEMANTICS);
    let (mut memory, len, mut last) = (0, 70 << 30, 0u32);
    ok!(cuMemAlloc_v2(&mut memory, len));
    assert_eq!(cu!(cuMemAlloc_v2(&mut 0, len)), CUDA_ERROR_OUT_OF_MEMORY);
    ok!(cuMemsetD32_v2(memory, 0x0102_0304, len / 4));
    ok!(cuMemcpyDtoH_v2(
        (&raw mut last).cast(),
        memory + len as u64 - 4,
        4
    ));
    ok!(cuMemFree_v2(memory));
    assert_eq!(last, 0x0102_0304);
}

#[test]
fn threads_keep_their_faults_failures_and_counters_apart() {
    let simulator = simulator!();
    let _turn = Rig::new(FAULTS);
    simulator.fail_nth(Failing::Launch, 1);
    let work = |planted: bool| {
        let rig = Rig::alongside(FAULTS);
        simulator.reset_counters();
        for _ in 0..50 {
            assert_eq!(
                faults::run(&rig, "missing_barrier", planted).is_none(),
                planted
            );
            if planted {
                assert_fault(simulator, "race");
            }
        }
        assert_eq!(simulator.calls().launches, 50);
    };
    thread::scope(|scope| {
        for planted in [false, true, false, true] {
            scope.spawn(move || work(planted));
        }
    });
    assert!(simulator.cancel_failure());
}

#[test]
fn the_environment_removes_or_ages_the_card() {
    let _simulator = simulator!();
    let start = || {
        cust::init(CudaFlags::empty())?;
        let _context = Context::new(Device::get_device(0)?)?;
        let load = |ptx| Module::from_ptx(ptx, &[]).map(drop);
        [FAULTS, RUST, SEMANTICS].into_iter().try_for_each(load)
    };
    // The test starts itself again for each setting.
    if env::var_os("REPORT_START").is_some() {
        return println!("started: {:?}", start());
    }
    let name = "controls::the_environment_removes_or_ages_the_card";
    for (variable, value, expected) in [
        ("SAMPLER_SIM_DEVICES", "1", "Ok(())"),
        ("SAMPLER_SIM_DEVICES", "0", "Err(NoDevice)"),
        ("SAMPLER_SIM_DRIVER_VERSION", "11040", "Ok(())"),
        ("SAMPLER_SIM_DRIVER_VERSION", "10020", "Err(InvalidPtx)"),
        ("SAMPLER_SIM_COMPUTE_CAPABILITY", "70", "Err(InvalidPtx)"),
    ] {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", name, "--nocapture"]);
        let output = child
            .env("REPORT_START", "1")
            .env(variable, value)
            .output()
            .unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(
            stdout.contains(&format!("started: {expected}")),
            "{variable}: {stdout}"
        );
    }
}
