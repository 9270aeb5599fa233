//! Rows of logits.

use proptest::prelude::*;
use proptest::sample::select;

use super::{Random, favourites};

const TINY: f32 = f32::from_bits(1);
const EXTREMES: [f32; 12] = [
    f32::MAX,
    f32::MIN,
    0.0,
    -0.0,
    TINY,
    -TINY,
    f32::MIN_POSITIVE,
    1e30,
    -1e30,
    3e38,
    1.0,
    -1.0,
];

/// How a row's values are spread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A bell curve with the favourites on top, like a model's.
    Natural,
    /// The same near -100, like GPT-2's.
    Negative,
    /// One token far above the rest.
    Peaked,
    /// A narrow bell curve, so that top-p keeps most of the row.
    Broad,
    /// All equal.
    Flat,
    /// Four distinct values.
    Tied,
    /// Neighbouring floats, which only the last bits tell apart.
    Adjacent,
    /// Ascending, so that each group beats all before it.
    Rising,
    /// Descending, so that the best tokens share a few groups.
    Falling,
    /// Both zeros, and subnormals.
    Tiny,
    /// The largest and smallest floats.
    Extreme,
    /// Any finite bit pattern.
    Wild,
}

impl Shape {
    /// All of them.
    pub const ALL: [Self; 12] = {
        use Shape::*;
        [
            Natural, Negative, Peaked, Broad, Flat, Tied, Adjacent, Rising, Falling, Tiny, Extreme,
            Wild,
        ]
    };
}

/// Makes a row of any length.
#[derive(Clone, Copy, Debug)]
pub struct RowRecipe {
    /// The spread of its values.
    pub shape: Shape,
    /// The share of them that is -inf. One value is always spared.
    pub holes: f64,
    /// Seeds both.
    pub seed: u64,
}

impl RowRecipe {
    /// A row with no holes.
    pub fn new(shape: Shape, seed: u64) -> Self {
        Self {
            shape,
            holes: 0.0,
            seed,
        }
    }

    /// The row. Its bits are the same on every machine.
    pub fn build(&self, vocab: usize) -> Vec<f32> {
        let mut random = Random(self.seed);
        let (spared, favourites) = (random.below(vocab), favourites(vocab));
        let logit = |id: usize| {
            let lift = if favourites.contains(&(id as u32)) {
                7.0
            } else {
                0.0
            };
            if random.unit() < self.holes && id != spared {
                return f32::NEG_INFINITY;
            }
            match self.shape {
                Shape::Natural => 2.0 * random.bell() + lift,
                Shape::Negative => 2.0 * random.bell() + lift - 100.0,
                Shape::Peaked => random.bell() + if id == spared { 30.0 } else { 0.0 },
                Shape::Broad => 0.3 * random.bell(),
                Shape::Flat => 1.5,
                Shape::Tied => random.pick(&[-2.0, 0.0, 0.5, 1.0]),
                Shape::Adjacent => f32::from_bits(8f32.to_bits() - 20 + random.below(40) as u32),
                Shape::Rising => id as f32 * 12.0 / vocab as f32,
                Shape::Falling => id as f32 * -12.0 / vocab as f32,
                Shape::Tiny => random.pick(&[1.0, -1.0]) * f32::from_bits(random.below(4) as u32),
                Shape::Extreme => random.pick(&EXTREMES),
                Shape::Wild => Some(f32::from_bits(random.word() as u32))
                    .filter(|x| x.is_finite())
                    .unwrap_or(0.0),
            }
        };
        (0..vocab).map(logit).collect()
    }
}

/// Rows of every shape, some of them mostly -inf.
pub fn row() -> impl Strategy<Value = RowRecipe> {
    let shape = prop_oneof![1 => Just(Shape::Natural), 3 => select(&Shape::ALL)];
    let holes = select(&[0.0, 0.0, 0.0, 0.0, 0.05, 0.5, 0.99, 1.0]);
    (shape, holes, any::<u64>()).prop_map(|(shape, holes, seed)| RowRecipe { shape, holes, seed })
}
