//! The exponential race of `torch.multinomial`: the largest `p / E` wins.

use super::top_k::{Entry, top_k};
use super::{Probs, Release};

/// Races every row. `noise` is called once per element, in order, with its index in the tensor.
pub(super) fn run(
    probs: &Probs,
    release: Release,
    num_samples: usize,
    mut noise: impl FnMut(usize) -> f64,
) -> Vec<Option<u32>> {
    let dtype = release.race_dtype(probs.dtype());
    let mut tokens = Vec::with_capacity(probs.rows() * num_samples);
    for (index, row) in probs.iter_rows().enumerate() {
        let first = index * probs.vocab();
        let entries = (0..).zip(row).map(|(id, &p)| Entry {
            value: dtype.round(p / dtype.round(noise(first + id as usize))),
            id,
        });
        if num_samples == 1 {
            let winner = entries.reduce(|best, next| if next.beats(best) { next } else { best });
            tokens.push(winner.map(|entry| entry.id));
        } else {
            let winners = top_k(entries.collect(), num_samples);
            tokens.extend(winners.iter().map(|entry| Some(entry.id)));
        }
    }
    tokens
}
