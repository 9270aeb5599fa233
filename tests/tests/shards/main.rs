//! Rows that are split over ranks: the same draws as from whole rows, and what happens if ranks or
//! messages go wrong. `docs/shards.md` has the protocol.

#[cfg(feature = "cuda")]
mod enqueued;
mod exchanges;
mod faults;
mod whole_row;

use sampler_host::{
    BatchSampler, Capacity, Error, Logit, Logits, Pair, RowError, SamplingParams,
    SamplingParamsBuilder, Sequence, Shard, SlotId,
};
use sampler_tests::{Backend, Outcome, outcomes};

/// What one rank's merge gave.
type Merged = Result<Vec<Outcome>, Error>;

/// The ranks of one process, whose all-gather is a concatenation.
struct Ranks(Vec<Box<dyn BatchSampler>>);

/// Shards that end at these ids.
fn ending_at(ends: &[usize]) -> Vec<Shard> {
    let start = |rank: usize| rank.checked_sub(1).map_or(0, |before| ends[before]);
    let shard = |rank| Shard::new(rank, ends.len(), start(rank)..ends[rank]);
    (0..ends.len()).map(shard).collect()
}

fn sampling(seed: u64) -> SamplingParamsBuilder {
    SamplingParams::builder().temperature(0.8).seed(seed)
}

/// A shard's columns of whole rows, and their number. Its padding is NaN.
fn columns<T: Logit>(shard: Shard, rows: &[T], vocab: usize, nan: T) -> (Vec<T>, usize) {
    let width = (shard.end - shard.start).max(1);
    let own = |row: &[T]| {
        let mut own = row[shard.tokens(vocab)].to_vec();
        own.resize(width, nan);
        own
    };
    (rows.chunks(vocab).flat_map(own).collect(), width)
}

impl Ranks {
    fn new(backend: Backend, capacity: Capacity, shards: impl IntoIterator<Item = Shard>) -> Self {
        let build = |shard| backend.build(capacity.shard(shard));
        Self(shards.into_iter().map(build).collect())
    }

    fn insert(&mut self, sequence: &Sequence) -> SlotId {
        let slots: Vec<_> = (self.0.iter_mut())
            .map(|rank| rank.insert(sequence).unwrap())
            .collect();
        assert!(slots.iter().all(|&slot| slot == slots[0]));
        slots[0]
    }

    /// Each rank's sequence in a slot.
    fn save(&mut self, slot: SlotId) -> Vec<Sequence> {
        let save = |rank: &mut Box<dyn BatchSampler>| rank.save(slot).unwrap();
        self.0.iter_mut().map(save).collect()
    }

    /// A step in which each rank has its own pairs, and `deliver` may change what a rank receives in
    /// an exchange, which it is given in that order.
    fn step_with<T: Logit>(
        &mut self,
        (rows, nan): (&[T], T),
        pairs: impl Fn(usize) -> Vec<Pair>,
        mut deliver: impl FnMut(usize, usize, &mut Vec<u32>),
    ) -> Vec<Merged> {
        let capacities: Vec<Capacity> = self.0.iter().map(|rank| *rank.capacity()).collect();
        let slices: Vec<_> = (capacities.iter())
            .map(|capacity| columns(capacity.shard.unwrap(), rows, capacity.vocab, nan))
            .collect();
        let logits = |rank: usize| Logits::new(&slices[rank].0, slices[rank].1).unwrap();
        let mut receive = |rank, exchange, sent: &[u32]| {
            let mut received = sent.to_vec();
            deliver(rank, exchange, &mut received);
            received
        };

        let (mut sent, mut exchange) = (Vec::new(), 0);
        for (rank, sampler) in self.0.iter_mut().enumerate() {
            let offer = sampler.offer(logits(rank), &pairs(rank)).unwrap();
            assert_eq!(offer.len(), capacities[rank].offer_len());
            sent.extend(offer);
        }
        if capacities[0].answer_len() != 0 {
            let offers = std::mem::take(&mut sent);
            for (rank, sampler) in self.0.iter_mut().enumerate() {
                let answer = sampler.answer(logits(rank), &receive(rank, 0, &offers));
                assert_eq!(
                    answer.as_ref().unwrap().len(),
                    capacities[rank].answer_len()
                );
                sent.extend(answer.unwrap());
            }
            exchange = 1;
        }
        (self.0.iter_mut().enumerate())
            .map(|(rank, sampler)| sampler.merge(&receive(rank, exchange, &sent)).map(outcomes))
            .collect()
    }

    /// A step that must give all ranks the same.
    #[track_caller]
    fn step<T: Logit>(&mut self, rows: (&[T], T), pairs: &[Pair]) -> Vec<Outcome> {
        let merged = self.step_with(rows, |_| pairs.to_vec(), |_, _, _| {});
        let merged: Vec<_> = merged.into_iter().map(Result::unwrap).collect();
        for (rank, outcomes) in merged.iter().enumerate() {
            assert_eq!(outcomes, &merged[0], "rank {rank} differs from rank 0");
        }
        merged[0].clone()
    }

    /// Draws from the whole row for each pair that needs it.
    fn redo(&mut self, rows: Logits, pairs: &[Pair], drawn: &mut [Outcome]) {
        for (outcome, &pair) in drawn.iter_mut().zip(pairs) {
            if *outcome == Err(RowError::NeedsWholeRow) {
                for rank in &mut self.0 {
                    *outcome = outcomes(rank.sample(rows, &[pair]).unwrap()).remove(0);
                }
            }
        }
    }
}
