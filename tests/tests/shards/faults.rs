//! Ranks that disagree, bad messages and bad calls.

use sampler_host::ShardFault::{self, *};
use sampler_host::{
    BatchSampler, Capacity, Error, Logits, SamplingParamsBuilder, Sequence, Shard, SlotId,
};
use sampler_kernels::shard::mix;
use sampler_tests::generate::{Random, RowRecipe, Shape};
use sampler_tests::{Backend, one_row};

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
fn a_short_stale_or_damaged_message_names_its_rank() {
    for (mut rig, exchanges) in Rig::all() {
        let mut earlier = vec![Vec::new(); exchanges];
        rig.step(|_, exchange, words| earlier[exchange] = words.clone());
        for (spoilt, earlier) in earlier.iter().enumerate() {
            let each = earlier.len() / 3;
            let mut assert_fails = |expected, spoil: &dyn Fn(&mut Vec<u32>)| {
                rig.assert_fails(expected, |_, exchange, words| {
                    if exchange == spoilt {
                        spoil(words);
                    }
                });
            };
            assert_fails((2, Short), &|words| _ = words.pop());
            assert_fails((0, Short), &Vec::clear);
            assert_fails((1, Damaged), &|words| words[each..2 * each].fill(0));
            assert_fails((1, Stale), &|words| {
                words[each..2 * each].copy_from_slice(&earlier[each..2 * each])
            });
            assert_fails((0, Stale), &|words| words.copy_from_slice(earlier));
            assert_fails((2, Damaged), &|words| words[3 * each - 1] ^= 1 << 31);
        }
        rig.assert_works();
    }
}

#[test]
fn no_word_of_a_message_can_change_unnoticed() {
    let mut rig = Rig::with(Ranks::new(Backend::fastest(), capacity(), ending_at(&ENDS)));
    let capacity = *rig.ranks.0[0].capacity();
    for (spoilt, each) in [capacity.offer_len(), capacity.answer_len()]
        .into_iter()
        .enumerate()
    {
        for word in 0..each {
            rig.assert_fails((1, Damaged), |_, exchange, words| {
                if exchange == spoilt {
                    words[each + word] ^= 1 << (word % 32);
                }
            });
        }
    }
}

#[test]
fn damage_that_one_rank_sees_reaches_the_others() {
    for (mut rig, exchanges) in Rig::all() {
        let spoil = |spoilt| {
            move |rank, exchange, words: &mut Vec<u32>| {
                words[20] ^= u32::from((rank, exchange) == (2, spoilt))
            }
        };
        if exchanges == 2 {
            // Its answer tells them.
            rig.assert_fails((0, Damaged), spoil(0));
        }
        let before = rig.saved();
        let merged = rig.step(spoil(exchanges - 1));
        assert_eq!(blamed(&merged), [None, None, Some((0, Damaged))]);
        assert_eq!(
            rig.saved().map(|saved| saved[2].clone()),
            before.map(|saved| saved[2].clone())
        );
        rig.assert_fails((2, Position), intact);

        for (outcome, slot) in merged[0].as_ref().unwrap().iter().zip(rig.slots) {
            rig.ranks.0[2]
                .push(slot, outcome.as_ref().unwrap().token)
                .unwrap();
        }
        rig.assert_works();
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

/// Any words are a valid argument, so even those with a good checksum must do no harm.
#[test]
fn messages_with_any_contents_give_an_error_or_a_token_of_the_vocabulary() {
    let mut random = Random(1);
    for (mut rig, exchanges) in Rig::all() {
        for (slot, fields) in rig
            .slots
            .into_iter()
            .zip([sampling(1).top_p(0.9), fields().typical_p(0.8)])
        {
            let params = if exchanges == 2 {
                fields.logprobs(4)
            } else {
                fields
            }
            .build()
            .unwrap();
            rig.ranks
                .0
                .iter_mut()
                .for_each(|rank| rank.set_params(slot, &params).unwrap());
        }
        for _ in 0..60 {
            let (spoilt, seed) = (random.below(exchanges), random.word());
            let merged = rig.step(|_, exchange, words| {
                let (mut random, len) = (Random(seed), words.len() / 6);
                for record in words.chunks_mut(len).filter(|_| exchange == spoilt) {
                    let (any, end) = (random.word() as u32, random.pick(&[18, 30, len]));
                    record[10 + random.below(end - 10)] =
                        random.pick(&[0, 1, !0, 0x7f80_0000, 0x7f7f_ffff, any]);
                    let parts = (1..len as u32)
                        .map(|at| mix(at.wrapping_mul(0x27D4_EB2F), record[at as usize]));
                    record[0] = parts.fold(0, u32::wrapping_add);
                }
            });
            for (outcomes, rank) in merged.iter().zip(&mut rig.ranks.0) {
                for (outcome, slot) in outcomes.iter().flatten().zip(rig.slots) {
                    if let Ok(report) = outcome {
                        assert!((report.token as usize) < VOCAB);
                        rank.roll_back(slot, 1).unwrap();
                    }
                }
            }
        }
    }
}

#[track_caller]
fn assert_says<T>(result: Result<T, Error>, words: &str) {
    let error = result.err().expect("a refusal").to_string();
    assert!(error.contains(words), "{error:?} does not say {words:?}");
}

#[test]
fn bad_shards_and_calls_out_of_turn_are_refused() {
    let (shard, row) = (Shard::new(0, 1, 0..6), [0.0f32; 4]);
    #[expect(clippy::reversed_empty_ranges, reason = "it must be refused")]
    let bad = [
        (Shard::new(0, 0, 0..4), "`ranks`"),
        (Shard::even(usize::MAX, 2, 4), "`rank`"),
        (Shard::new(0, 1, 4..0), "`start`"),
        (shard.top_k(1025), "`top_k`"),
        (shard.logprobs(usize::MAX), "`logprobs`"),
        (shard.exchanges(3), "`exchanges`"),
    ];
    for backend in Backend::unthreaded() {
        for (shard, words) in bad {
            assert_says(backend.try_build(Capacity::new(4).shard(shard)), words);
            assert_eq!(Capacity::new(4).shard(shard).offer_len(), 0);
        }
        assert_says(
            backend.build(Capacity::new(4)).offer(one_row(&row), &[]),
            "`shard` is not set",
        );

        let mut sampler = backend.build(Capacity::new(4).shard(shard.exchanges(1)));
        assert_says(sampler.grow(Capacity::new(4)), "`shard` cannot change");
        assert_says(sampler.merge(&[]), "out of turn");
        let offer = |sampler: &mut dyn BatchSampler, logits: Logits| {
            sampler.offer(logits, &[]).unwrap().to_vec()
        };
        let sent = offer(&mut *sampler, one_row(&row));
        assert_says(sampler.answer(one_row(&row), &sent), "out of turn");
        assert!(sampler.merge(&sent).unwrap().is_empty());
        assert_says(sampler.merge(&sent), "out of turn");
        let sent = offer(&mut *sampler, one_row(&row)).repeat(2);
        assert_says(sampler.merge(&sent), "`gathered` has length");
        let sent = offer(&mut *sampler, one_row(&row[..3]));
        assert_says(sampler.merge(&sent), "`logits` has length 3, but needs 6");
    }
}
