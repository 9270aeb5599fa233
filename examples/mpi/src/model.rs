//! A stand-in for a model whose output layer is split over the ranks.

use std::ops::Range;

use sampler_host::{Philox, bf16};

/// For each sequence's last token, the logits of some ids. A few are likely and most are not: the
/// probabilities fall with a power of their rank, as a language model's do.
pub fn logits(last_tokens: &[u32], ids: Range<usize>) -> Vec<bf16> {
    let row = |&last: &u32| {
        let mut noise = Philox::new(last.into(), 0, ids.start as u64);
        (ids.clone()).map(move |_| bf16::from_f32(-1.5 * noise.uniform().ln()))
    };
    last_tokens.iter().flat_map(row).collect()
}
