//! The generators against cuRAND's own values and layout.

use sampler_host::Philox;
use sampler_host::lmdeploy::{Xorwow, init_states};
use sampler_tests::fixtures;
use serde_json::Value;

use crate::{Generator, assert_refused};

/// Each case's seed, subsequence and offset, and its values under `names` as words.
fn cases(generator: &str, names: &[&str]) -> (Vec<[u64; 3]>, Vec<Vec<u32>>) {
    fn wide(value: &Value) -> u64 {
        value.as_str().unwrap().parse().unwrap()
    }
    fn words(value: &Value) -> Vec<u32> {
        match value {
            Value::Array(values) => values.iter().flat_map(words).collect(),
            Value::String(_) => vec![wide(value) as u32, (wide(value) >> 32) as u32],
            _ => vec![value.as_u64().unwrap() as u32],
        }
    }
    let case = |case: &Value| {
        let start = ["seed", "subsequence", "offset"].map(|name| wide(&case[name]));
        (
            start,
            names.iter().flat_map(|&name| words(&case[name])).collect(),
        )
    };
    let file = fixtures::json("curand.json");
    file[generator].as_array().unwrap().iter().map(case).unzip()
}

const XORWOW_VALUES: [&str; 2] = ["curand", "uniform_bits"];

#[test]
fn xorwow_gives_the_values_of_curand() {
    let (starts, values) = cases("xorwow", &XORWOW_VALUES);
    assert_eq!(starts.len(), 5);
    for ([seed, ..], values) in starts.into_iter().zip(values) {
        let (mut for_words, mut for_uniforms) = (Xorwow::new(seed), Xorwow::new(seed));
        let words = (0..9).map(|_| for_words.next_word());
        assert!(
            words
                .chain((0..5).map(|_| for_uniforms.uniform().to_bits()))
                .eq(values)
        );
    }
}

#[test]
fn xorwow_has_the_layout_of_curand() {
    assert_eq!(
        fixtures::json("curand.json")["state_bytes"]["xorwow"],
        size_of::<Xorwow>()
    );
    assert_eq!(align_of::<Xorwow>(), 8);
    // With this seed both scrambled halves are 0, which leaves the constants of the definition.
    // SAFETY: the state is twelve words.
    let fields: [u32; 12] = unsafe { std::mem::transmute(Xorwow::new(0xF7DC_EFDD_AAD2_6B49)) };
    let constants = [
        6_615_241,
        123_456_789,
        362_436_069,
        521_288_629,
        88_675_123,
        5_783_321,
    ];
    assert_eq!(fields[..], [constants, [0; 6]].concat());
}

#[test]
fn philox_has_the_layout_of_curand() {
    let mut state = Philox::new(6 << 32 | 5, 4 << 32 | 3, 4 * (2 << 32 | 1));
    let block = { state }.next_four();
    state.next_word();
    // SAFETY: the state is sixteen words.
    let fields: [u32; 16] = unsafe { std::mem::transmute(state) };
    assert_eq!(
        fields,
        [[1, 2, 3, 4], block, [5, 6, 1, 0], [0; 4]].as_flattened()
    );
    assert_eq!(align_of::<Philox>(), 16);
}

#[test]
fn states_are_seeded_alike_on_every_back_end() {
    fn run<G: Generator>() {
        let seeds: Vec<_> = (0..257u64)
            .map(|seed| seed.wrapping_mul(u64::MAX / 99))
            .collect();
        let (mut states, due): (_, Vec<_>) = (
            vec![G::of(9); 257],
            seeds.iter().copied().map(G::of).collect(),
        );
        #[cfg(feature = "cuda")]
        {
            use crate::device::{DEVICE, upload};
            use sampler_host::cuda::{Stream, lmdeploy::Sampling};
            let (states, seeds) = (upload(&states), upload(&seeds));
            let sampling = Sampling::new(&DEVICE).unwrap();
            let init = |seeds| sampling.init_states(states.span(), seeds, &Stream::null());
            assert_refused(
                init(seeds.span().slice(0, 256).unwrap()),
                "`seeds` has length 256",
            );
            init(seeds.span()).unwrap();
            assert_eq!(states.to_vec().unwrap(), due);
        }
        assert_refused(
            init_states(&mut states, &seeds[1..]),
            "`seeds` has length 256",
        );
        init_states(&mut states, &seeds).unwrap();
        assert_eq!(states, due);
    }
    run::<Philox>();
    run::<Xorwow>();
}

/// Runs the product's generators in test-only kernels, which are built as the shipped ones are.
#[cfg(feature = "cuda")]
#[test]
fn kernels_give_the_values_of_curand() {
    use cust::prelude::*;

    const PTX: &str = include_str!("../../simulator/proof/ptx/rust.ptx");
    const PHILOX_VALUES: [&str; 6] = [
        "curand",
        "uniform_bits",
        "curand4_then_curand",
        "uniform_double_bits",
        "after_skipahead_1000003",
        "after_skipahead_sequence_17",
    ];
    cust::init(CudaFlags::empty()).unwrap();
    let _context = Context::new(Device::get_device(0).unwrap()).unwrap();
    let module = Module::from_ptx(PTX, &[]).unwrap();
    let stream = Stream::new(StreamFlags::DEFAULT, None).unwrap();
    for (kernel, (starts, values), count) in [
        (
            "philox_values",
            cases("philox4x32_10", &PHILOX_VALUES),
            11 * 23,
        ),
        ("xorwow_values", cases("xorwow", &XORWOW_VALUES), 5 * 14),
    ] {
        let (kernel, threads) = (module.get_function(kernel).unwrap(), starts.len() as u32);
        let starts = DeviceBuffer::from_slice(starts.as_flattened()).unwrap();
        let out = DeviceBuffer::from_slice(&vec![0u32; count]).unwrap();
        // SAFETY: each thread has its start, and room for its words.
        unsafe {
            launch!(kernel<<<1, threads, 0, stream>>>(starts.as_device_ptr(), out.as_device_ptr()))
        }
        .unwrap();
        stream.synchronize().unwrap();
        assert_eq!(out.as_host_vec().unwrap(), values.concat());
    }
}
