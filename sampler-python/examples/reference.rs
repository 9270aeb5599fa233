//! Draws with the Rust library, for the package's tests to compare with.
//!
//! It reads `[sequence, logits, steps]` as JSON, and prints each token with its logprob's bits.

use std::error::Error;
use std::io::stdin;

use sampler_host::{Sampler, Sequence};

fn main() -> Result<(), Box<dyn Error>> {
    let (sequence, logits, steps): (Sequence, Vec<f32>, usize) =
        serde_json::from_reader(stdin().lock())?;
    let mut sampler = Sampler::from_sequence(sequence);
    for _ in 0..steps {
        let draw = sampler.draw(&logits)?;
        let logprob = draw.logprob().ok_or("the sequence must set `logprobs`")?;
        println!("{} {}", logprob.id, logprob.logprob.to_bits());
        sampler.accept(logprob.id)?;
    }
    Ok(())
}
