//! An engine on cudarc lends its stream and its `CudaSlice`s, and the logits never leave the device.
//!
//! On a card: `cargo run -p example-cudarc --features cuda`
//!
//! Without one: `cargo xtask sim -- cargo run -p example-cudarc --features cuda`

use std::sync::Arc;

use anyhow::{Result, ensure};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, DevicePtrMut};
use sampler_host::cuda::{CudaSampler, Device, DeviceLogits, DeviceSpan, Step, Stream};
use sampler_host::{BatchSampler, Capacity, CpuSampler, Logits, Pair, SamplingParams, Sequence};

const VOCAB: usize = 4096;
const BATCH: usize = 3;

/// A sampler that works on a cudarc stream.
struct StreamSampler {
    // Fields drop in order, so the stream outlives the sampler.
    sampler: CudaSampler,
    stream: Arc<CudaStream>,
}

impl StreamSampler {
    fn new(capacity: Capacity, stream: Arc<CudaStream>) -> Result<Self> {
        let context = stream.context();
        ensure!(
            context.is_primary(),
            "the sampler needs the primary context"
        );
        let device = Device::new(context.ordinal())?;
        // SAFETY: the stream is of that device's primary context, and `Self` keeps it alive.
        let lent = unsafe { Stream::from_raw(stream.cu_stream().cast()) };
        let sampler = CudaSampler::with_stream(capacity, &device, lent)?;
        Ok(Self { sampler, stream })
    }

    /// Enqueues a draw for each pair, and does not wait. `statuses` gets 0 for each that succeeds.
    fn enqueue(
        &mut self,
        logits: &CudaSlice<f32>,
        pairs: &[Pair],
        tokens: &mut CudaSlice<u32>,
        statuses: &mut CudaSlice<u32>,
    ) -> Result<()> {
        let streams = [logits.stream(), tokens.stream(), statuses.stream()];
        ensure!(
            streams.into_iter().all(|stream| *stream == self.stream),
            "a slice belongs to another stream"
        );
        let (tokens_len, statuses_len) = (tokens.len(), statuses.len());
        // Each guard tells cudarc of our use when it drops, so it must live until after `enqueue`.
        let (logits_address, _read) = logits.device_ptr(&self.stream);
        let (tokens_address, _written) = tokens.device_ptr_mut(&self.stream);
        let (statuses_address, _also_written) = statuses.device_ptr_mut(&self.stream);
        // SAFETY: each span is a whole slice of the sampler's stream. cudarc orders later uses of a
        // slice, and freeing it, after the work that its guard covered.
        let (logits, tokens, statuses) = unsafe {
            (
                DeviceSpan::<f32>::from_raw(logits_address, logits.len())?,
                DeviceSpan::from_raw(tokens_address, tokens_len)?,
                DeviceSpan::from_raw(statuses_address, statuses_len)?,
            )
        };
        let step = Step::new(DeviceLogits::new(logits, VOCAB)?, pairs);
        let step = step.tokens_into(tokens).statuses_into(statuses);
        Ok(self.sampler.enqueue(step)?)
    }
}

/// Gives each row of the batch a request with a seed of its own.
fn admit(sampler: &mut impl BatchSampler) -> Result<Vec<Pair>> {
    let admit = |row| {
        let params = SamplingParams::builder()
            .temperature(0.8)
            .top_p(0.9)
            .presence_penalty(1.0)
            .seed(row as u64);
        let slot = sampler.insert(&Sequence::new(params.build()?))?;
        Ok(Pair::new(row, slot))
    };
    (0..BATCH).map(admit).collect()
}

/// Stands in for a model: a row of logits after each token.
fn forward(tokens: &[u32]) -> Vec<f32> {
    let row = |&last: &u32| (0..VOCAB as u32).map(move |id| ((7 * last + 3 * id) as f32).sin());
    tokens.iter().flat_map(row).map(|x| 6.0 * x).collect()
}

fn main() -> Result<()> {
    let stream = CudaContext::new(0)?.new_stream()?;
    let mut logits = stream.alloc_zeros::<f32>(BATCH * VOCAB)?;
    let mut tokens = stream.alloc_zeros::<u32>(BATCH)?;
    let mut statuses = stream.alloc_zeros::<u32>(BATCH)?;

    let capacity = Capacity::new(VOCAB).slots(BATCH).history(64);
    let mut gpu = StreamSampler::new(capacity, stream.clone())?;
    let mut cpu = CpuSampler::new(capacity)?;
    let (gpu_pairs, cpu_pairs) = (admit(&mut gpu.sampler)?, admit(&mut cpu)?);
    println!("{}", gpu.sampler.device().name());

    let mut last = vec![0; BATCH];
    for _ in 0..6 {
        // A real forward pass would read `tokens` and write `logits` on the device.
        let rows = forward(&last);
        stream.memcpy_htod(&rows, &mut logits)?;
        gpu.enqueue(&logits, &gpu_pairs, &mut tokens, &mut statuses)?;

        last = stream.clone_dtoh(&tokens)?;
        let failures = stream.clone_dtoh(&statuses)?;
        stream.synchronize()?;
        ensure!(failures == [0; BATCH], "a row failed: {failures:?}");

        let on_cpu = cpu.sample(Logits::new(&rows, VOCAB)?, &cpu_pairs)?;
        let on_cpu = on_cpu.tokens().collect::<Result<Vec<_>, _>>()?;
        ensure!(last == on_cpu, "the GPU drew {last:?}, the CPU {on_cpu:?}");
        println!("{last:?}, as on the CPU");
    }
    Ok(())
}

#[test]
fn lent_buffers_give_the_tokens_of_the_cpu() -> Result<()> {
    main()
}
