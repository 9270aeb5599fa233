//! A server's loop on a GPU: one captured step, replayed while requests join, change and leave.
//!
//! `cargo run -p sampler-host --features cuda --example graph_loop`

use sampler_host::cuda::{CudaSampler, DeviceBuffer, DeviceLogits, Step};
use sampler_host::{
    BatchSampler, Capacity, Pair, Result, SamplingParamsBuilder, Sequence, SlotId, bf16,
};

const VOCAB: usize = 4096;
const BATCH: usize = 3;

struct Request {
    name: char,
    slot: SlotId,
    wanted: usize,
    tokens: Vec<u32>,
}

fn main() -> Result<()> {
    let mut sampler = CudaSampler::new(Capacity::new(VOCAB).slots(BATCH).history(256))?;
    let mut readback = sampler.new_readback()?;
    println!(
        "{}: {} bytes taken",
        sampler.device().name(),
        sampler.device_bytes()
    );

    // An engine's forward pass would write the logits and read the tokens. Here they are fixed.
    let zipf = |index: usize| bf16::from_f32(-((index % VOCAB + 1) as f32).ln());
    let logits = DeviceBuffer::from_slice(
        sampler.device(),
        &(0..BATCH * VOCAB).map(zipf).collect::<Vec<_>>(),
    )?;
    let next_tokens = DeviceBuffer::zeroed(sampler.device(), BATCH)?;
    let step = Step::new(DeviceLogits::new(&logits, VOCAB)?, &[Pair::SKIP; BATCH]);
    let graph = sampler.capture(step.tokens_into(&next_tokens))?;

    let mut waiting = ('a'..='e').zip([6, 3, 8, 4, 5]);
    let mut running: Vec<Request> = Vec::new();
    loop {
        for (name, wanted) in waiting.by_ref().take(BATCH - running.len()) {
            // The preset gives each request a random seed of its own, which can be read back.
            let params = SamplingParamsBuilder::openai()
                .top_p(0.9)
                .presence_penalty(1.0)
                .build()?;
            println!("{name} joins with seed {}", params.seed());
            let slot = sampler.insert(&Sequence::new(params).with_prompt([1, 2, 3]))?;
            running.push(Request {
                name,
                slot,
                wanted,
                tokens: Vec::new(),
            });
        }
        if running.is_empty() {
            return Ok(());
        }

        // Requests move up as others leave. The graph skips the pairs that are left over.
        let pairs: Vec<_> = running
            .iter()
            .enumerate()
            .map(|(row, request)| Pair::new(row, request.slot))
            .collect();
        sampler.set_pairs(&pairs)?;
        sampler.replay(&graph)?;
        sampler.read_back(pairs.len(), &mut readback)?;

        for (request, token) in running.iter_mut().zip(readback.wait()?.tokens()) {
            request.tokens.push(token?);
        }
        for done in running.extract_if(.., |request| request.tokens.len() == request.wanted) {
            println!("{} leaves with {:?}", done.name, done.tokens);
            sampler.remove(done.slot)?;
        }
    }
}
