//! The n-gram ban where one context has many followers, and what a step under it costs.

use sampler_host::{Capacity, Pair};
use sampler_tests::generate::{RowRecipe, Shape};
use sampler_tests::oracle::{self, Expected};
use sampler_tests::{Backend, Request, one_row, outcomes};

use crate::sampling;

const VOCAB: usize = 3000;
/// Every other token of a [`crowded`] history.
const COMMON: u32 = 7;

/// A history that ends with [`COMMON`], after which `followers` other tokens have come.
fn crowded(followers: u32) -> Vec<u32> {
    let pairs = (0..followers).flat_map(|index| [COMMON, 8 + index * 11 % 2900]);
    pairs.chain([COMMON]).collect()
}

#[test]
fn many_followers_stay_banned_through_pushes_roll_backs_forks_and_moves() {
    let (row, history) = (RowRecipe::new(Shape::Broad, 1).build(VOCAB), crowded(140));
    let capacity = Capacity::new(VOCAB).slots(2).history(history.len() + 1);
    let plain = sampling(1).top_p(0.9).no_repeat_ngram_size(2).logprobs(2);
    for fields in [plain.clone(), plain.repetition_penalty(1.2)] {
        let at = |len: usize| Request::new(fields.clone()).after(&[], &history[..len]);
        for backend in Backend::unthreaded() {
            let mut sampler = backend.build(capacity);
            let (mut slot, mut len) = (sampler.insert(&at(101).sequence()).unwrap(), 101);
            // Each length ends with the common token. Its list grows at 15, 31, 63 and 127 followers.
            for target in [281, 253, 255, 29, 31, 1, 127] {
                for &token in history.get(len..target).unwrap_or_default() {
                    sampler.push(slot, token).unwrap();
                }
                sampler.roll_back(slot, len.saturating_sub(target)).unwrap();
                len = target;

                let fork = sampler.fork(slot, 0).unwrap();
                sampler.remove(std::mem::replace(&mut slot, fork)).unwrap();
                let (request, pair) = (at(len), Pair::new(0, slot));
                let edited = sampler.edited_logits(one_row(&row), pair).unwrap();
                assert!(edited == oracle::edit(&request, &row).unwrap(), "{len}");
                let drawn = outcomes(sampler.sample(one_row(&row), &[pair]).unwrap());
                let expected = Expected::new(&request, &row).unwrap();
                expected.check(drawn[0].as_ref().unwrap());
                sampler.roll_back(slot, 1).unwrap();

                let mut other = Backend::fastest().build(capacity);
                let moved = other.insert(&sampler.save(slot).unwrap()).unwrap();
                let again = other.sample(one_row(&row), &[Pair::new(0, moved)]);
                assert_eq!(outcomes(again.unwrap()), drawn, "{len} on {backend:?}");
            }
        }
    }
}

/// Only the simulator can count instructions.
#[cfg(feature = "cuda")]
#[test]
fn a_step_costs_what_its_context_bans_however_long_the_history() {
    let Some(simulator) = sampler_simulator_control::Simulator::get_or_skip() else {
        return;
    };
    let row = RowRecipe::new(Shape::Natural, 1).build(VOCAB);
    let cost = |size: u32, history: &[u32]| {
        let request = Request::new(sampling(1).top_k(40).no_repeat_ngram_size(size));
        let (mut sampler, pair) = Backend::Cuda.holding(&request.after(history, &[]), VOCAB, 1);
        simulator.reset_counters();
        sampler.sample(one_row(&row), &[pair]).unwrap();
        let launches = simulator.launches();
        let costs = launches.iter().map(|launch| launch.cost.warp_instructions);
        costs.sum::<u64>()
    };
    let mut random = sampler_tests::generate::Random(1);
    let history = Vec::from_iter((0..100_000).map(|_| random.below(VOCAB) as u32));
    let (short, long) = (cost(3, &history[..10]), cost(3, &history));
    assert!(short > 0 && long < short + short / 2, "{long}, {short}");

    let with_bans = cost(2, &crowded(1000));
    assert!(with_bans < short + 1000 * 40, "{with_bans}, {short}");
}
