//! A short stand-in for parameters, by which ranks tell whether they hold the same.

use std::fmt::{self, Write};

use sampler_kernels::shard::mix;

use super::SamplingParamsBuilder;

struct Digest(u32);

impl Write for Digest {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 = text.bytes().map(u32::from).fold(self.0, mix);
        Ok(())
    }
}

/// It goes by the fields' printed form, which has every field and every bit of a float.
pub(super) fn digest(fields: &SamplingParamsBuilder) -> u32 {
    if let Some(biases) = &fields.embedding_bias {
        // Printing a float for each token would take milliseconds.
        let mut others = fields.clone();
        others.embedding_bias = None;
        let biases = biases.iter().map(|bias| bias.to_bits());
        return biases.fold(digest(&others), mix);
    }
    let mut digest = Digest(0);
    // This writer never fails.
    _ = write!(digest, "{fields:?}");
    digest.0
}
