//! CUDA tensors stay on the device, and are read on candle's stream.

use candle_core::{DType, Device, Storage, Tensor};
use sampler_candle::TensorSampler;
use sampler_candle::sampler_host::Capacity;
use sampler_candle::sampler_host::cuda::Stream;
use sampler_simulator_control::Simulator;

use crate::batches::{IN_PLACE, admit, whole};
use crate::{VOCAB, devices, row};

fn gpus() -> impl Iterator<Item = Device> {
    devices().into_iter().filter(Device::is_cuda)
}

#[test]
fn a_step_copies_no_logits() {
    let Some(simulator) = Simulator::get_or_skip() else {
        return;
    };
    for device in gpus() {
        let mut sampler = TensorSampler::new(Capacity::new(VOCAB).slots(3), &device).unwrap();
        let pairs = admit(&mut *sampler, 3);
        let logits = IN_PLACE[1](&whole(DType::BF16, &device)).unwrap();
        simulator.reset_counters();
        sampler.sample(&logits, &pairs).unwrap();
        let calls = simulator.calls();
        assert_eq!((calls.launches, calls.allocations), (2, 0));
        assert!(calls.copied_bytes < 2 * VOCAB as u64, "{calls:?}");
    }
}

/// Enqueues a copy on candle's stream, as a model's last kernel would be, and does not wait.
fn overwrite(target: &Tensor, source: &Tensor) {
    use candle_core::cuda::cudarc::driver::{DevicePtr, result};
    let stream = target.device().as_cuda_device().unwrap().cuda_stream();
    let address = |tensor: &Tensor| match &*tensor.storage_and_layout().0 {
        Storage::Cuda(storage) => {
            storage
                .as_cuda_slice::<f32>()
                .unwrap()
                .device_ptr(&stream)
                .0
        }
        _ => unreachable!("both tensors are on the device"),
    };
    // SAFETY: both have that many values, and outlive the next wait for the stream.
    unsafe {
        result::memcpy_dtod_async(
            address(target),
            address(source),
            4 * VOCAB,
            stream.cu_stream(),
        )
    }
    .unwrap();
}

/// The simulator runs a stream's work only when something waits for it, so a sampler on any other
/// stream would see the old logits.
#[test]
fn logits_that_are_still_being_written_are_waited_for() {
    for device in gpus() {
        let peaked = |token: usize| {
            let mut values = [0.0; VOCAB];
            values[token] = 50.0;
            row(&values, &device)
        };
        let (logits, sources) = (peaked(0), [1, 2].map(peaked));
        let mut sampler = TensorSampler::new(Capacity::new(VOCAB), &device).unwrap();
        let pairs = admit(&mut *sampler, 1);
        let candles = device.as_cuda_device().unwrap().cuda_stream().cu_stream();
        assert_eq!(sampler.as_cuda().unwrap().stream().as_raw(), candles.cast());
        for (token, source) in (1..).zip(&sources) {
            overwrite(&logits, source);
            assert!(
                sampler
                    .sample(&logits, &pairs)
                    .unwrap()
                    .tokens()
                    .eq([Ok(token)])
            );
            // The next call must undo this.
            let inner = sampler.as_cuda().unwrap();
            inner
                .set_stream(Stream::new(inner.device()).unwrap())
                .unwrap();
        }
    }
}

#[test]
fn a_card_that_is_too_old_leaves_the_work_to_the_cpu() {
    const CAPABILITY: &str = "SAMPLER_SIM_COMPUTE_CAPABILITY";
    if Simulator::get_or_skip().is_none() {
        return;
    }
    // The simulator reads its settings once, so the test runs again in a new process.
    if std::env::var(CAPABILITY).as_deref() != Ok("70") {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        let output = test
            .arg("a_card_that_is_too_old")
            .env(CAPABILITY, "70")
            .output()
            .unwrap();
        return assert!(
            String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"),
            "{output:?}"
        );
    }
    for device in gpus() {
        assert!(
            TensorSampler::new(Capacity::new(VOCAB), &device)
                .unwrap()
                .device()
                .is_cpu()
        );
        crate::batches::check(IN_PLACE[1], DType::BF16, &device, &device);
    }
}
