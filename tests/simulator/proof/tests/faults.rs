//! Each planted fault is caught under every order, and the same kernel without it passes.

use cust::memory::DeviceBuffer;
use cust::sys::CUresult::CUDA_SUCCESS;

use crate::rig::{FAULTS, Rig, Shape, address, assert_fault, shape};

/// Each kernel of `faults.cu`, and what the simulator must say of it.
const PLANTED: &[(&str, &str)] = &[
    (
        "read_past_the_end",
        "out of bounds: offset 512 in an allocation of 512 bytes",
    ),
    ("write_before_the_start", "out of bounds"),
    ("shared_overrun", "out of bounds: offset 256"),
    (
        "dynamic_shared_overrun",
        "offset 256 in dynamic shared memory of 256 bytes",
    ),
    ("table_overrun", "out of bounds: offset 16"),
    ("misaligned_vector", "misaligned"),
    ("uninitialised_global", "uninitialised"),
    ("uninitialised_shared", "uninitialised"),
    ("missing_barrier", "race between warps"),
    ("overwrite_while_read", "race between warps"),
    ("assumed_lockstep", "race within a warp"),
    ("half_warp_sync", "race within a warp"),
    ("overlapping_widths", "race within a warp"),
    ("atomic_beside_plain", "race"),
    ("global_race_in_a_block", "race between warps"),
    ("race_between_blocks", "race between blocks"),
    ("write_after_read_only_load", "ld.global.nc"),
    ("write_before_read_only_load", "ld.global.nc"),
    (
        "barrier_in_a_divergent_branch",
        "divergent barrier: only lanes 0x0000001f",
    ),
    (
        "barrier_skipped_by_a_warp",
        "divergent barrier: warp 1 has exited",
    ),
    ("different_barriers", "waits at line"),
    ("shuffle_in_a_divergent_branch", "divergent collective"),
    ("shuffle_from_an_absent_lane", "takes no part"),
    ("lane_outside_its_mask", "not in its own member mask"),
    ("trap", "block [1, 0, 0], thread 13: trap"),
];

/// What the kernel wrote, or `None` if it faulted.
pub fn run(rig: &Rig, kernel: &str, planted: bool) -> Option<Vec<u32>> {
    let input = DeviceBuffer::from_slice(&Vec::from_iter(0..128u32)).unwrap();
    // SAFETY: it is read only after a kernel has filled it.
    let out = unsafe { DeviceBuffer::<u32>::uninitialized(128) }.unwrap();
    let shape = Shape {
        shared_bytes: 256,
        ..shape(2, 64)
    };
    let arguments = [address(&input), address(&out), planted.into()];
    assert_eq!(rig.launch(kernel, shape, &arguments), CUDA_SUCCESS);
    (cu!(cuCtxSynchronize()) == CUDA_SUCCESS).then(|| out.as_host_vec().unwrap())
}

#[test]
fn kernels_without_their_faults_pass() {
    assert_eq!(FAULTS.matches(".entry").count(), PLANTED.len());
    let rig = Rig::new(FAULTS);
    for (kernel, _) in PLANTED {
        assert_eq!(
            run(&rig, kernel, false),
            Some(Vec::from_iter(0..128)),
            "{kernel}"
        );
    }
}

#[test]
fn planted_faults_are_caught_in_every_order() {
    let simulator = simulator!();
    let rig = Rig::new(FAULTS);
    for (kernel, expected) in PLANTED {
        for seed in 0..8 {
            simulator.set_seed(seed);
            assert_eq!(run(&rig, kernel, true), None, "{kernel}, seed {seed}");
            assert_fault(simulator, expected);
        }
    }
}

#[test]
fn a_fault_names_its_kernel_line_and_thread() {
    let simulator = simulator!();
    run(&Rig::new(FAULTS), "trap", true);
    let line = 1 + FAULTS
        .lines()
        .position(|line| line.trim() == "trap;")
        .unwrap();
    assert_fault(
        simulator,
        &format!("kernel trap, PTX line {line}, block [1, 0, 0], thread 13"),
    );
}
