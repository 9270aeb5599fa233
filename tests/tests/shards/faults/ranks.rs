//! Ranks that disagree.

use sampler_host::ShardFault::*;
use sampler_host::{Error, Shard};
use sampler_tests::Backend;

use super::{ENDS, Rig, VOCAB, blamed, capacity, fields, intact};
use crate::{Ranks, ending_at};

#[test]
fn a_rank_with_other_parameters_is_named() {
    let mut dense = vec![0.0; VOCAB];
    dense[299] = 1e-3;
    let others = [
        fields().seed(6),
        fields().temperature(0.8f32.next_up()),
        fields().logit_bias([(7, 1.5)]),
        fields().bad_token_sequences([[8, 9]]),
        fields().embedding_bias(dense),
    ];
    for (mut rig, _) in Rig::all() {
        for (other, rank) in others.iter().zip((0..3).cycle()) {
            let slot = rig.slots[1];
            rig.ranks.0[rank]
                .set_params(slot, &other.clone().build().unwrap())
                .unwrap();
            rig.assert_fails((rank, Params), intact);
            rig.ranks.0[rank]
                .set_params(slot, &fields().build().unwrap())
                .unwrap();
        }
        rig.assert_works();
    }
}

#[test]
fn a_rank_at_another_step_or_token_is_named() {
    for (mut rig, _) in Rig::all() {
        let slot = rig.slots[0];
        rig.ranks.0[1].push(slot, 5).unwrap();
        rig.assert_fails((1, Position), intact);
        rig.ranks.0[0].push(slot, 5).unwrap();
        rig.ranks.0[2].push(slot, 6).unwrap();
        rig.assert_fails((2, Position), intact);
        rig.ranks.0[2].roll_back(slot, 1).unwrap();
        rig.ranks.0[2].push(slot, 5).unwrap();
        rig.assert_works();
    }
}

#[test]
fn a_rank_with_another_slice_or_setup_is_named() {
    let [first, second, third] = ending_at(&ENDS)[..] else {
        unreachable!()
    };
    for (shards, expected) in [
        ([first, Shard::new(1, 3, 101..190), third], (1, Slice)),
        ([first, second, Shard::new(2, 3, 189..VOCAB)], (2, Slice)),
        (
            [first, second, Shard::new(2, 3, 190..VOCAB - 1)],
            (2, Slice),
        ),
        ([Shard::new(0, 3, 1..100), second, third], (0, Slice)),
        // These messages happen to have the same size.
        ([first.top_k(62).logprobs(23), second, third], (0, Setup)),
        ([first, third, second], (1, Misplaced)),
    ] {
        for backend in Backend::unthreaded() {
            Rig::with(Ranks::new(backend, capacity(), shards)).assert_fails(expected, intact);
        }
    }
}

#[test]
fn a_rank_with_a_bad_call_still_sends_its_messages() {
    for (mut rig, _) in Rig::all() {
        let (pairs, before) = (rig.pairs(), rig.saved());
        let mut step = |odd: &[sampler_host::Pair]| {
            let pairs = |rank| {
                if rank == 1 {
                    odd.to_vec()
                } else {
                    pairs.clone()
                }
            };
            rig.ranks.step_with((&rig.rows, f32::NAN), pairs, intact)
        };
        let mut merged = step(&[pairs[0], pairs[0]]);
        assert!(matches!(merged.remove(1), Err(Error::DuplicateSlot(_))));
        assert_eq!(blamed(&merged), [Some((1, Refused)); 2]);
        assert_eq!(blamed(&step(&pairs[..1])), [Some((1, Pair)); 3]);
        assert_eq!(blamed(&step(&[])), [Some((1, Pair)); 3]);
        assert_eq!(rig.saved(), before);
        rig.assert_works();
    }
}

#[test]
fn forks_and_growth_keep_the_ranks_in_step() {
    for (mut rig, _) in Rig::all() {
        rig.assert_works();
        let larger = rig.ranks.0[1].capacity().history(9000);
        rig.ranks.0[1].grow(larger).unwrap();
        // One rank inserts what the others fork.
        let (slot, copy) = (rig.slots[1], rig.saved()[1][0].clone().with_index(1));
        rig.slots[1] = rig.ranks.0[0].insert(&copy).unwrap();
        for rank in &mut rig.ranks.0[1..] {
            rank.fork(slot, 1).unwrap();
        }
        rig.assert_works();
    }
}
