//! What must not matter: the type of the logits, their layout, the batch, threads and block order.

use proptest::collection::vec;
use proptest::prelude::*;
use sampler_host::{Logit, Logits, Pair, bf16, f16};
use sampler_tests::generate::{self, Random, RequestRecipe, RowRecipe};
use sampler_tests::{Backend, Outcome, Request, Scope, for_all, outcomes};

use crate::roomy;

#[derive(Clone, Debug)]
struct Batch {
    vocab: usize,
    members: Vec<(RowRecipe, RequestRecipe)>,
    /// Elements before the first row, and between rows.
    gaps: (usize, usize),
    /// Seeds the order of the rows, of the pairs and of the blocks.
    order: u64,
}

fn batches(
    vocab: impl Strategy<Value = usize>,
    sizes: std::ops::Range<usize>,
) -> impl Strategy<Value = Batch> {
    vocab.prop_flat_map(move |vocab| {
        let members = vec((generate::row(), generate::request(vocab)), sizes.clone());
        let gaps = (0..17usize, prop_oneof![Just(0), 0..70usize]);
        (members, gaps, any::<u64>()).prop_map(move |(members, gaps, order)| Batch {
            vocab,
            members,
            gaps,
            order,
        })
    })
}

fn shuffled(len: usize, random: &mut Random) -> Vec<usize> {
    let mut order: Vec<usize> = (0..len).collect();
    order.sort_by_cached_key(|_| random.word());
    order
}

/// Each member must get from the batch, in type `T`, what it gets alone from the widened row.
fn check<T: Logit + Into<f32>>(scope: &Scope, batch: &Batch, narrow: fn(f32) -> T) {
    let (vocab, len, (start, padding)) = (batch.vocab, batch.members.len(), batch.gaps);
    let mut random = Random(batch.order);
    let (rows, order) = (shuffled(len, &mut random), shuffled(len, &mut random));
    let stride = vocab + padding;
    let poison = narrow(random.pick(&[f32::NAN, f32::INFINITY, 6e4]));
    let mut values = vec![poison; start + (len - 1) * stride + vocab];
    let mut alone: Vec<(Request, Outcome)> = Vec::new();
    for ((recipe, request), row) in batch.members.iter().zip(&rows) {
        let row = &mut values[start + row * stride..][..vocab];
        for (value, logit) in row.iter_mut().zip(recipe.build(vocab)) {
            *value = Some(narrow(logit))
                .filter(|&value| value.into() < f32::INFINITY)
                .unwrap_or(narrow(65_280.0));
        }
        let (request, widened) = (
            request.build(),
            row.iter().map(|&value| value.into()).collect::<Vec<_>>(),
        );
        let outcome = Backend::fastest().draw(&request, &widened);
        alone.push((request, outcome));
    }

    let logits = Logits::strided(&values[start..], vocab, stride).unwrap();
    for backend in &scope.backends {
        backend.shuffle_blocks(random.word());
        let mut sampler = backend.build(roomy(vocab, len));
        let slots: Vec<_> = alone
            .iter()
            .map(|(request, _)| sampler.insert(&request.sequence()).unwrap())
            .collect();
        let pairs: Vec<_> = order
            .iter()
            .map(|&member| Pair::new(rows[member], slots[member]))
            .collect();
        let batched = outcomes(sampler.sample(logits, &pairs).unwrap());
        assert_eq!(batched.len(), len);
        for (outcome, &member) in batched.iter().zip(&order) {
            assert_eq!(outcome, &alone[member].1, "member {member} on {backend:?}");
        }
    }
}

fn small_batches(scope: &Scope) -> impl Strategy<Value = Batch> + use<> {
    batches(generate::vocab(scope.max_vocab), 1..6)
}

#[test]
fn f32_rows_in_any_layout_and_order() {
    for_all(120, small_batches, |scope, batch| {
        check(scope, &batch, |logit| logit)
    });
}

#[test]
fn f16_rows_give_what_their_widening_gives() {
    for_all(120, small_batches, |scope, batch| {
        check(scope, &batch, f16::from_f32)
    });
}

#[test]
fn bf16_rows_give_what_their_widening_gives() {
    for_all(120, small_batches, |scope, batch| {
        check(scope, &batch, bf16::from_f32)
    });
}

/// A call stays on one thread until it has about 2^18 logits.
#[test]
fn batches_large_enough_to_be_shared_among_threads() {
    let large = |scope: &Scope| match scope.is_simulated() {
        true => batches(60..140usize, 33..40),
        false => batches(8190..8400usize, 33..48),
    };
    for_all(4, large, |scope, batch| check(scope, &batch, |logit| logit));
}

#[test]
fn every_16_bit_value_widens_exactly() {
    fn check_all<T: Logit + Into<f32>>(from_bits: fn(u16) -> T) {
        let row: Vec<T> = (0..=u16::MAX)
            .map(from_bits)
            .filter(|&value| value.into() < f32::INFINITY)
            .collect();
        let widened: Vec<f32> = row.iter().map(|&value| value.into()).collect();
        for backend in Backend::all() {
            let (mut sampler, pair) = backend.holding(&Request::default(), row.len(), 1);
            let edited = sampler
                .edited_logits(Logits::new(&row, row.len()).unwrap(), pair)
                .unwrap();
            assert!(edited == widened, "{backend:?}");
        }
    }
    check_all(f16::from_bits);
    check_all(bf16::from_bits);
}
