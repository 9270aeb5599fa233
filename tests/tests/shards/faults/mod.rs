//! Ranks that disagree, bad messages and bad calls.

mod calls;
mod messages;
mod ranks;

use sampler_host::{Capacity, Error, SamplingParamsBuilder, Sequence, ShardFault, SlotId};
use sampler_tests::Backend;
use sampler_tests::generate::{RowRecipe, Shape};

use crate::{Merged, Ranks, ending_at, sampling};

const VOCAB: usize = 300;
const ENDS: [usize; 3] = [100, 190, VOCAB];

/// Three ranks with two sequences each.
struct Rig {
    ranks: Ranks,
    slots: [SlotId; 2],
    rows: Vec<f32>,
}

fn fields() -> SamplingParamsBuilder {
    sampling(5).top_k(30).logit_bias([(7, 1.0)])
}

fn capacity() -> Capacity {
    Capacity::new(VOCAB).slots(3).batch(2).embedding_bias(true)
}

impl Rig {
    fn with(mut ranks: Ranks) -> Self {
        let sequence = |fields: SamplingParamsBuilder| {
            Sequence::new(fields.build().unwrap()).with_prompt([1, 2])
        };
        let slots =
            [sampling(4).min_p(0.01), fields()].map(|fields| ranks.insert(&sequence(fields)));
        let rows = RowRecipe::new(Shape::Natural, 9).build(2 * VOCAB);
        Self { ranks, slots, rows }
    }

    /// One for each back end and number of exchanges.
    fn all() -> impl Iterator<Item = (Self, usize)> {
        let backends = [Backend::fastest()]
            .into_iter()
            .chain(Backend::all().last());
        backends.flat_map(|backend| {
            [1, 2].map(|exchanges| {
                let shards = ending_at(&ENDS)
                    .into_iter()
                    .map(|shard| shard.exchanges(exchanges));
                (
                    Self::with(Ranks::new(backend, capacity(), shards)),
                    exchanges,
                )
            })
        })
    }

    fn pairs(&self) -> Vec<sampler_host::Pair> {
        (0..2)
            .map(|row| sampler_host::Pair::new(row, self.slots[row]))
            .collect()
    }

    fn saved(&mut self) -> [Vec<Sequence>; 2] {
        self.slots.map(|slot| self.ranks.save(slot))
    }

    fn step(&mut self, deliver: impl FnMut(usize, usize, &mut Vec<u32>)) -> Vec<Merged> {
        let pairs = self.pairs();
        self.ranks
            .step_with((&self.rows, f32::NAN), |_| pairs.clone(), deliver)
    }

    /// A step that must fail alike on all ranks, and change nothing.
    #[track_caller]
    fn assert_fails(
        &mut self,
        expected: (usize, ShardFault),
        deliver: impl FnMut(usize, usize, &mut Vec<u32>),
    ) {
        let before = self.saved();
        assert_eq!(blamed(&self.step(deliver)), [Some(expected); 3]);
        assert_eq!(self.saved(), before);
    }

    #[track_caller]
    fn assert_works(&mut self) {
        let pairs = self.pairs();
        assert!(
            self.ranks
                .step((&self.rows, f32::NAN), &pairs)
                .iter()
                .all(Result::is_ok)
        );
    }
}

fn blamed(merged: &[Merged]) -> Vec<Option<(usize, ShardFault)>> {
    let blame = |merged: &Merged| match merged {
        Ok(_) => None,
        Err(error @ Error::Shard { rank, fault, .. }) => {
            assert!(error.to_string().starts_with(&format!("rank {rank}, ")));
            Some((*rank, *fault))
        }
        Err(other) => panic!("{other}"),
    };
    merged.iter().map(blame).collect()
}

fn intact(_: usize, _: usize, _: &mut Vec<u32>) {}
