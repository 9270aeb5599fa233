//! What concerns the whole process: the loaded kernels, a reset, and another thread's capture.

use std::process::Command;
use std::ptr::null_mut;
use std::{env, thread};

use cust::sys::{self, CUresult::CUDA_SUCCESS};
use sampler_host::cuda::{CudaSampler, Device};
use sampler_host::{BatchSampler, Logits, Pair, Sequence};
use sampler_simulator_control::Simulator;
use sampler_tests::outcomes;

use crate::{ROWS, Twins, VOCAB, capacity, params, rows};

/// Runs the calling test's `body` in a process of its own.
fn alone(body: impl FnOnce()) {
    const IS_ALONE: &str = "SAMPLER_TEST_IS_ALONE";
    if env::var_os(IS_ALONE).is_some() {
        return body();
    }
    let mut test = Command::new(env::current_exe().unwrap());
    test.args(["--exact", thread::current().name().unwrap()]);
    let output = test.env(IS_ALONE, "1").output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
}

/// A token from a sampler that is made and dropped.
fn draw_once() -> u32 {
    let mut sampler = CudaSampler::new(capacity()).unwrap();
    let pair = Pair::new(0, sampler.insert(&Sequence::new(params(1))).unwrap());
    let row = rows(VOCAB);
    let draws = sampler.sample(Logits::new(&row, VOCAB).unwrap(), &[pair]);
    draws.unwrap().get(0).unwrap().token()
}

/// A function of the simulator that this program does not link to.
///
/// # Safety
///
/// `F` must be a pointer to a function with its signature.
unsafe fn look_up<F: Copy>(name: &str) -> F {
    // SAFETY: the caller's promise. The program links to the library, which so stays loaded.
    unsafe {
        let driver = libloading::Library::new("libcuda.so.1").unwrap();
        *driver.get(name.as_bytes()).unwrap()
    }
}

#[test]
fn the_kernels_are_loaded_once_and_outlive_their_samplers() {
    let Some(simulator) = Simulator::get_or_skip() else {
        return;
    };
    alone(|| {
        for _ in 0..3 {
            draw_once();
            let live = simulator.live();
            assert_eq!((live.modules, live.context_retains), (1, 1));
            assert_eq!((live.allocations, live.streams, live.events), (0, 0, 0));
        }
        let in_another_thread = || (draw_once(), simulator.live().modules).1;
        assert_eq!(
            thread::scope(|scope| scope.spawn(in_another_thread).join()).unwrap(),
            0
        );
    });
}

#[test]
fn the_kernels_are_loaded_again_after_a_reset_of_the_device() {
    if Simulator::get_or_skip().is_none() {
        return;
    }
    alone(|| {
        // SAFETY: that is the function's signature.
        let reset: extern "C" fn(i32) -> u32 = unsafe { look_up("cuDevicePrimaryCtxReset_v2") };
        let before = draw_once();
        assert_eq!(reset(0), 0);
        assert_eq!(draw_once(), before);
    });
}

/// Runs `work` on another thread while this one captures in global mode, as PyTorch does, and says
/// whether the capture survived.
fn capture_survives(work: impl FnOnce() + Send) -> bool {
    let _context = cust::context::Context::new(cust::device::Device::get_device(0).unwrap());
    let (mut stream, mut graph) = (null_mut(), null_mut());
    let (non_blocking, global) = (
        sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32,
        sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL,
    );
    // SAFETY: the context is current, and the stream and the graph are this function's own.
    unsafe {
        assert_eq!(sys::cuStreamCreate(&mut stream, non_blocking), CUDA_SUCCESS);
        assert_eq!(sys::cuStreamBeginCapture_v2(stream, global), CUDA_SUCCESS);
        thread::scope(|scope| scope.spawn(work).join()).unwrap();
        let has_survived = sys::cuStreamEndCapture(stream, &mut graph) == CUDA_SUCCESS;
        if has_survived {
            assert_eq!(sys::cuGraphDestroy(graph), CUDA_SUCCESS);
        }
        assert_eq!(sys::cuStreamDestroy_v2(stream), CUDA_SUCCESS);
        has_survived
    }
}

#[test]
fn a_sampler_works_while_another_thread_captures() {
    alone(|| {
        let (mut twins, mut spare) = (Twins::new(), None);
        assert!(capture_survives(|| {
            spare = Some(twins.gpu.new_readback().unwrap());
            let expected = twins.enqueue();
            twins.gpu.read_back(ROWS, &mut twins.readback).unwrap();
            twins.readback.is_ready().unwrap();
            assert_eq!(outcomes(twins.readback.wait().unwrap()), expected);

            // 4 MB of masks, which go round the upload ring and make it ask which chunk is free.
            let (slot, mask) = (twins.slots[0], [0x7777_7777; VOCAB.div_ceil(32)]);
            for _ in 0..30_000 {
                twins.both(|sampler| sampler.set_mask(slot, Some(&mask)));
            }
            // Logits from the host need device memory, and then more of it.
            for count in [1, ROWS] {
                let pairs = twins.pairs[..count].to_vec();
                let logits = Logits::new(&twins.values[..count * VOCAB], VOCAB).unwrap();
                let drawn = outcomes(twins.gpu.sample(logits, &pairs).unwrap());
                assert_eq!(drawn, twins.expected(&pairs));
            }
            twins.assert_same_sequences();
        }));

        // The control: the simulator does notice what a capture forbids.
        let wait = || assert!(Device::new(0).unwrap().synchronize().is_err());
        assert!(Simulator::get().is_none() || !capture_survives(wait));
    });
}

#[test]
fn the_callers_capture_mode_is_left_as_it_was() {
    if Simulator::get_or_skip().is_none() {
        return;
    }
    // SAFETY: that is the function's signature.
    let exchange: extern "C" fn(&mut u32) -> u32 =
        unsafe { look_up("cuThreadExchangeStreamCaptureMode") };
    Device::new(0).unwrap();
    let own = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL as u32;
    assert_eq!(exchange(&mut own.clone()), 0);
    draw_once();
    let mut found = 0;
    assert_eq!((exchange(&mut found), found), (0, own));
}
