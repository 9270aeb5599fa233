//! Seeded generators of vocabularies, rows and requests.
//!
//! Anything as long as a row is generated as a short recipe, so that a failure prints and shrinks well.

mod order;
mod requests;
mod rows;

use proptest::prelude::*;
use proptest::sample::select;

pub use order::mirostat;
pub use requests::{MaskRecipe, RequestRecipe, mask, request};
pub use rows::{RowRecipe, Shape, row};

/// Sizes at which some back end starts another word, group, tile or block.
pub const TILE_EDGES: [usize; 9] = [32, 64, 256, 512, 1024, 2048, 4096, 16_384, 262_144];

/// Tiny vocabularies, those around a tile edge, and any others up to `max`.
pub fn vocab(max: usize) -> impl Strategy<Value = usize> + use<> {
    let edges: Vec<_> = TILE_EDGES
        .into_iter()
        .filter(|&edge| edge + 2 <= max)
        .collect();
    prop_oneof![
        2 => 1..=8usize,
        2 => 9..=max.min(300),
        4 => (select(edges), 0..=4usize).prop_map(|(edge, offset)| edge + offset - 2),
        1 => 1..=max,
    ]
}

/// The few ids that rows favour and that histories and rules mostly name, so that edits matter.
pub fn favourites(vocab: usize) -> [u32; 8] {
    [0, 1, 31, 63, 64, vocab / 2, vocab * 3 / 4, vocab - 1].map(|id| (id % vocab) as u32)
}

/// A token, usually a favourite.
pub fn token(vocab: usize) -> impl Strategy<Value = u32> + use<> {
    prop_oneof![4 => select(favourites(vocab).to_vec()), 1 => 0..vocab as u32]
}

/// SplitMix64. It expands recipes, with the same values on every machine and in every release.
#[derive(Clone, Debug)]
pub struct Random(pub u64);

impl Random {
    /// 64 random bits.
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let word = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let word = (word ^ (word >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        word ^ (word >> 31)
    }

    /// A number below `bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        (self.word() % bound as u64) as usize
    }

    /// A number in [0, 1).
    pub fn unit(&mut self) -> f64 {
        (self.word() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A bell-shaped number with mean 0 and variance 1.
    pub fn bell(&mut self) -> f32 {
        (2.0 * (self.unit() + self.unit() + self.unit() - 1.5)) as f32
    }

    /// One of the choices.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
