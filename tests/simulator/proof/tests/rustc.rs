//! Kernels that rustc compiled, with the flags of the shipped ones.

use cust::memory::DeviceBuffer;
use cust::sys::CUresult::CUDA_SUCCESS;
use sampler_simulator_kernels::medley::{Job, Pair, RESULTS, medley};

use crate::rig::{RUST, Rig, Shape, address, assert_fault, shape};

#[test]
fn collectives_are_not_copied_into_divergent_branches() {
    let rig = Rig::new(RUST);
    for (kernel, opcode) in [("barrier", "bar.sync"), ("shuffle", "shfl.sync")] {
        let mut bodies = RUST.split(".entry ");
        let body = bodies.find(|body| body.starts_with(&format!("{kernel}(")));
        assert_eq!(body.unwrap().matches(opcode).count(), 1, "{kernel}");

        let out = DeviceBuffer::from_slice(&[0u32; 64]).unwrap();
        assert_eq!(
            rig.launch(kernel, shape(1, 64), &[address(&out)]),
            CUDA_SUCCESS
        );
        assert_eq!(out.as_host_vec().unwrap()[..6], [16, 17, 18, 19, 20, 0]);
    }
}

#[test]
fn a_barrier_that_the_compiler_copied_is_caught() {
    let simulator = simulator!();
    let rig = Rig::new(RUST);
    let out = DeviceBuffer::from_slice(&[0u32; 64]).unwrap();
    rig.launch("barrier_in_asm", shape(1, 64), &[address(&out)]);
    assert!(out.as_host_vec().is_err());
    assert_fault(simulator, "divergent barrier");
}

#[test]
fn ordinary_code_gives_the_hosts_results() {
    let floats = [
        -0.0,
        1.5,
        -2.5,
        3e9,
        -1e19,
        1e-310,
        f64::MAX,
        f64::INFINITY,
        f64::NAN,
    ];
    let edges = [
        0,
        1,
        2,
        63,
        64,
        127,
        0x7fc0_0000,
        0x8000_0000,
        0xffff_ffff,
        1 << 32,
        u64::MAX,
    ];
    let scrambled = (1..=44u64).map(|i| (i * i).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (i % 5 * 8));
    let values = floats
        .map(f64::to_bits)
        .into_iter()
        .chain(edges)
        .chain(scrambled);
    let values: Vec<u64> = values.collect();
    let pairs = values
        .iter()
        .flat_map(|&a| values.iter().map(move |&b| [a, b]));
    let pairs: Vec<[u64; 2]> = pairs.collect();

    let rig = Rig::new(RUST);
    let input = DeviceBuffer::from_slice(pairs.as_flattened()).unwrap();
    let out = DeviceBuffer::from_slice(&vec![0u64; pairs.len() * RESULTS]).unwrap();
    let job = Job {
        salt: 201,
        pairs: address(&input) as _,
        results: address(&out) as _,
    };
    let shape = Shape {
        shared_bytes: 16 * 128,
        ..shape(pairs.len() as u32 / 128, 128)
    };
    assert_eq!(rig.launch("medley", shape, &[job]), CUDA_SUCCESS);
    for (&[a, b], results) in pairs.iter().zip(out.as_host_vec().unwrap().chunks(RESULTS)) {
        assert_eq!(results, medley(Pair(a, b), 201), "{a:#x}, {b:#x}");
    }
}
