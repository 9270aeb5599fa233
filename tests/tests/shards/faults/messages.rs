//! Messages that do not arrive as they were sent.

use sampler_host::ShardFault::*;
use sampler_kernels::shard::mix;
use sampler_tests::Backend;
use sampler_tests::generate::Random;

use super::{ENDS, Rig, VOCAB, blamed, capacity, fields, intact};
use crate::{Ranks, ending_at, sampling};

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
