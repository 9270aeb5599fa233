//! Faults that other samplers have shipped, each as a small input with the right result.
//!
//! Those of speculation, of parameters and of the far tail are with their topics.

use std::collections::BTreeSet;
use std::f32::consts::LN_2;

use sampler_host::{
    Capacity, Logits, LogprobsMode, Pair, RowError, SamplingParams, SamplingParamsBuilder,
    Sequence, f16,
};
use sampler_kernels::noise::{Noise, Purpose};
use sampler_tests::oracle::{self, Expected};
use sampler_tests::{Backend, Report, Request, one_row, outcomes};

use crate::{BAN, agreed, sampling, tokens};

fn greedy() -> SamplingParamsBuilder {
    SamplingParams::builder()
}

fn draw(request: &Request, row: &[f32]) -> Result<Report, RowError> {
    agreed(Backend::all(), |backend| backend.draw(request, row))
}

fn token(request: &Request, row: &[f32]) -> Result<u32, RowError> {
    draw(request, row).map(|report| report.token)
}

/// The kept ids, having checked that draws stay among them.
fn kept(fields: SamplingParamsBuilder, row: &[f32]) -> Vec<u32> {
    let request = Request::new(fields);
    let (kept, drawn) = agreed(Backend::all(), |backend| {
        (backend.kept(&request, row), backend.run(&request, row, 32))
    });
    assert!(drawn.iter().all(|report| kept.contains(&report.token)));
    kept
}

fn edited(fields: SamplingParamsBuilder, prompt: &[u32], output: &[u32], row: &[f32]) -> Vec<f32> {
    let request = Request::new(fields).after(prompt, output);
    agreed(Backend::all(), |backend| backend.edited(&request, row))
}

#[track_caller]
fn assert_near(found: f32, expected: f32) {
    assert!((found - expected).abs() < 1e-4, "{found} is not {expected}");
}

#[test]
fn nan_rows_fail_alone_and_the_next_call_works() {
    let nan = f32::NAN;
    let values = [nan, nan, nan, nan, 1.0, nan, 3.0, 0.0, 0.0, 0.0, 5.0, 0.0];
    let (logits, sequence) = (
        Logits::new(&values, 4).unwrap(),
        Request::new(sampling(0).top_k(1)).sequence(),
    );
    for backend in Backend::all() {
        let mut sampler = backend.build(Capacity::new(4).slots(3));
        let slots = [(); 3].map(|()| sampler.insert(&sequence).unwrap());
        let draws = sampler
            .sample(logits, &[0, 1, 2].map(|row| Pair::new(row, slots[row])))
            .unwrap();
        assert_eq!(
            tokens(draws),
            [
                Err(RowError::InvalidLogit),
                Err(RowError::InvalidLogit),
                Ok(2)
            ]
        );
        assert_eq!(sampler.save(slots[1]).unwrap(), sequence);
        let draws = sampler
            .sample(logits, &slots.map(|slot| Pair::new(2, slot)))
            .unwrap();
        assert_eq!(tokens(draws), [Ok(2); 3]);
    }
}

#[test]
fn a_greedy_row_beside_a_sampled_one_makes_no_nan() {
    let values = [BAN, 1.0, 2.0, BAN, 1.0, 2.0];
    let reports = agreed(Backend::all(), |backend| {
        let mut sampler = backend.build(Capacity::new(3).slots(2));
        let pairs = [0, 1].map(|row| {
            let fields = sampling(0)
                .temperature(row as f32)
                .logprobs(3)
                .logprobs_mode(LogprobsMode::Processed);
            Pair::new(
                row,
                sampler.insert(&Request::new(fields).sequence()).unwrap(),
            )
        });
        outcomes(
            sampler
                .sample(Logits::new(&values, 3).unwrap(), &pairs)
                .unwrap(),
        )
    });
    assert_eq!(reports[0].as_ref().unwrap().token, 2);
    let top = &reports[1].as_ref().unwrap().top;
    assert!(top.iter().map(|entry| entry.id).eq([2, 1]));
    assert_near(top[0].logprob.exp(), 0.7311);
    assert_near(top[1].logprob.exp(), 0.2689);
}

#[test]
fn a_row_with_everything_masked_is_an_error() {
    for fields in [
        greedy(),
        sampling(0),
        sampling(0).top_k(2),
        sampling(0).top_p(0.5),
    ] {
        assert_eq!(
            token(&Request::new(fields.clone()), &[BAN; 3]),
            Err(RowError::NothingAllowed)
        );
        let request = Request::new(fields.bad_token_ids([1])).masked(&[0b010]);
        assert_eq!(
            token(&request, &[1.0, 2.0, 3.0]),
            Err(RowError::NothingAllowed)
        );
    }
}

#[test]
fn min_tokens_yields_to_a_grammar() {
    let request = Request::new(sampling(0).end_id(2).min_tokens(10));
    assert_eq!(
        token(&request.clone().masked(&[0b100]), &[5.0, 1.0, 0.0]),
        Ok(2)
    );
    assert_eq!(token(&request.masked(&[0b110]), &[5.0, 1.0, 90.0]), Ok(1));
}

#[test]
fn spare_lanes_of_the_last_tile_never_win() {
    for vocab in [1, 31, 33, 1025, 4097] {
        for (id, fields) in [0, vocab - 1]
            .into_iter()
            .flat_map(|id| [(id, greedy()), (id, sampling(0))])
        {
            let mut row = vec![BAN; vocab];
            row[id] = -1e30;
            assert_eq!(token(&Request::new(fields), &row), Ok(id as u32));
        }
    }
}

#[test]
fn padding_is_never_drawn_or_weighed() {
    let logits = Logits::strided(&[-4f32, -3.0, -5.0, 0.0, 99.0], 3, 5).unwrap();
    for backend in Backend::all() {
        let (mut sampler, pair) = backend.holding(&Request::new(greedy().logprobs(0)), 3, 1);
        let draw = sampler.sample(logits, &[pair]).unwrap().get(0).unwrap();
        assert_eq!(draw.token(), 1);
        assert_near(draw.logprob().unwrap().logprob, -0.4076);
    }
}

#[test]
fn row_offsets_pass_32_bits() {
    const STRIDE: usize = 1 << 30;
    // Only the five pages that are written take memory.
    let bytes = (4 * STRIDE + 8) * size_of::<f16>();
    let mut map = memmap2::MmapOptions::new()
        .len(bytes)
        .no_reserve_swap()
        .map_anon()
        .unwrap();
    // SAFETY: every bit pattern is an `f16`.
    let (_, values, _) = unsafe { map.align_to_mut::<f16>() };
    (0..5).for_each(|row| values[row * STRIDE + row + 1] = f16::ONE);
    let logits = Logits::strided(values, 8, STRIDE).unwrap();
    for backend in Backend::all() {
        let mut sampler = backend.build(Capacity::new(8).slots(5));
        let pairs = [0, 1, 2, 3, 4]
            .map(|row| Pair::new(row, sampler.insert(&Request::default().sequence()).unwrap()));
        assert_eq!(
            tokens(sampler.sample(logits, &pairs).unwrap()),
            [1, 2, 3, 4, 5].map(Ok)
        );
    }
}

#[test]
fn a_reused_slot_keeps_nothing_of_its_last_owner() {
    let fields = sampling(3)
        .presence_penalty(20.0)
        .no_repeat_ngram_size(2)
        .logit_bias([(1, 30.0)]);
    let owner = Request::new(fields.embedding_bias([0.0, 0.0, -40.0]))
        .after(&[2, 2], &[1])
        .masked(&[0b001]);
    let row = [0.0, 1.0, 9.0];
    for backend in Backend::all() {
        let mut sampler = backend.build(Capacity::new(3).embedding_bias(true));
        for heir in [
            greedy(),
            greedy().presence_penalty(20.0).no_repeat_ngram_size(2),
        ] {
            let slot = sampler.insert(&owner.sequence()).unwrap();
            assert_eq!(
                tokens(
                    sampler
                        .sample(one_row(&row), &[Pair::new(0, slot)])
                        .unwrap()
                ),
                [Ok(0)]
            );
            sampler.remove(slot).unwrap();

            let heir = Request::new(heir);
            let slot = sampler.insert(&heir.sequence()).unwrap();
            assert_eq!(
                tokens(
                    sampler
                        .sample(one_row(&row), &[Pair::new(0, slot)])
                        .unwrap()
                ),
                [Ok(2)]
            );
            assert_eq!(
                sampler.save(slot).unwrap(),
                heir.after(&[], &[2]).sequence()
            );
            sampler.remove(slot).unwrap();
        }
    }
}

#[test]
fn k_and_logprobs_beyond_the_vocabulary_are_harmless() {
    for k in [0, 3, 4, u32::MAX] {
        let fields = sampling(0).top_k(k).logprobs(10);
        assert_eq!(kept(fields.clone(), &[0.0, 1.0, 2.0]), [2, 1, 0]);
        assert_eq!(
            draw(&Request::new(fields), &[0.0, 1.0, 2.0])
                .unwrap()
                .top
                .len(),
            3
        );
    }
}

#[test]
fn ties_do_not_widen_top_k() {
    assert_eq!(kept(sampling(0).top_k(1), &[1.0, 7.0, 7.0, 7.0]), [1]);
    assert_eq!(kept(sampling(0).top_k(2), &[1.0, 7.0, 7.0, 7.0]), [1, 2]);
    assert_eq!(kept(sampling(0).top_k(2), &[-1.0, -0.0, 0.0, 0.0]), [1, 2]);
}

#[test]
fn a_tiny_top_p_keeps_the_best_token() {
    for p in [1e-9, 0.0] {
        assert_eq!(kept(sampling(0).top_p(p), &[0.0, 2.0, 1.0]), [1]);
    }
}

#[test]
fn top_p_is_exact_at_a_boundary() {
    assert_eq!(kept(sampling(0).top_p(0.5), &[0.0; 4]), [0, 1]);
    assert_eq!(kept(sampling(0).top_p(0.5001), &[0.0; 4]), [0, 1, 2]);
    assert_eq!(
        kept(sampling(0).top_p(0.5f32.next_up()), &[0.0; 4]),
        [0, 1, 2]
    );
}

/// The seeds were found by search. The second group of ids draws the least and the greatest word.
#[test]
fn extreme_random_words_draw_no_banned_token() {
    for (seed, word) in [(293_046_734, 0), (454_088_803, u32::MAX)] {
        assert_eq!(Noise::new(seed, 0, 0, Purpose::Draw).high_words(0)[1], word);
        let row = [&[BAN; 64][..], &[BAN, 0.0, BAN, 0.0, BAN]].concat();
        let request = Request::new(sampling(seed));
        let outcome = draw(&request, &row);
        oracle::check(&Expected::new(&request, &row), &outcome);
        assert!([65, 67].contains(&outcome.unwrap().token));
    }
}

/// With the least word, a group's leader has `E` below 2^-38, and beats odds of e^23 to 1.
#[test]
fn a_token_of_probability_1e_10_can_be_drawn() {
    let mut row = vec![-23.0; 4096];
    row[0] = 0.0;
    let request = Request::new(sampling(293_046_734));
    let outcome = draw(&request, &row);
    oracle::check(&Expected::new(&request, &row), &outcome);
    assert_eq!(outcome.unwrap().token / 64, 1);
}

#[test]
fn a_seed_does_not_depend_on_the_batch() {
    let (values, request) = (vec![0.0; 8000], Request::new(sampling(7)));
    let logits = Logits::new(&values, 1000).unwrap();
    let alone = agreed(Backend::all(), |backend| {
        backend.run(&request, &values[..1000], 32)
    });
    assert!(
        alone
            .iter()
            .map(|report| report.token)
            .collect::<BTreeSet<_>>()
            .len()
            > 28
    );
    for backend in Backend::all() {
        let mut sampler = backend.build(Capacity::new(1000).slots(8));
        let mut slots = [2, 3, 4, 5, 6, 7, 8, 9].map(|seed| {
            sampler
                .insert(&Request::new(sampling(seed)).sequence())
                .unwrap()
        });
        for (step, expected) in alone.iter().enumerate() {
            if step == 16 {
                slots.swap(5, 0);
            }
            let pairs: Vec<_> = (0..)
                .zip(slots)
                .map(|(row, slot)| Pair::new(row, slot))
                .collect();
            let draws = tokens(sampler.sample(logits, &pairs).unwrap());
            assert_eq!(draws[if step < 16 { 5 } else { 0 }], Ok(expected.token));
        }
    }
}

#[test]
fn the_sequences_of_one_request_differ_from_each_other_and_from_the_next_seed() {
    let run = |(seed, index)| {
        let request = Request {
            index,
            ..Request::new(sampling(seed))
        };
        let reports = agreed(Backend::all(), |backend| {
            backend.run(&request, &[0.0; 100], 8)
        });
        reports
            .iter()
            .map(|report| report.token)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        BTreeSet::from([(7, 0), (7, 1), (7, 2), (7, 3), (8, 0)].map(run)).len(),
        5
    );
}

#[test]
fn no_order_of_summing_changes_the_last_bits() {
    let row: Vec<f32> = (0..131_072).map(|id| (id % 997) as f32 / 100.0).collect();
    let request = Request::new(sampling(7).top_k(50).logprobs(5));
    let alone = Backend::fastest().draw(&request, &row);
    oracle::check(&Expected::new(&request, &row), &alone);
    for backend in Backend::all() {
        for batch in [1, 3] {
            backend.shuffle_blocks(batch as u64);
            let mut sampler = backend.build(Capacity::new(row.len()).slots(batch));
            let sequence: Sequence = request.sequence();
            let pairs: Vec<_> = (0..batch)
                .map(|_| Pair::new(0, sampler.insert(&sequence).unwrap()))
                .collect();
            assert_eq!(
                outcomes(sampler.sample(one_row(&row), &pairs).unwrap()),
                vec![alone.clone(); batch]
            );
        }
    }
}

#[test]
fn repetition_lowers_a_negative_logit() {
    assert_eq!(
        edited(greedy().repetition_penalty(2.0), &[0], &[], &[-1.0, -1.5]),
        [-2.0, -1.5]
    );
}

#[test]
fn the_prompt_can_be_left_out_of_presence_and_frequency() {
    let (fields, row) = (
        greedy().frequency_penalty(0.5).presence_penalty(0.25),
        [2.0, 1.5, 0.0],
    );
    assert_eq!(
        edited(fields.clone(), &[0, 0], &[2], &row),
        [0.75, 1.5, -0.75]
    );
    assert_eq!(
        edited(fields.prompt_ignore_length(2), &[0, 0], &[2], &row),
        [2.0, 1.5, -0.75]
    );
}

#[test]
fn presence_and_frequency_are_not_swapped_and_apply_under_greedy() {
    for (fields, expected) in [
        (greedy().presence_penalty(1.5), [1.5, 2.0]),
        (greedy().frequency_penalty(1.5), [0.0, 2.0]),
    ] {
        assert_eq!(edited(fields.clone(), &[], &[0, 0], &[3.0, 2.0]), expected);
        assert_eq!(
            token(&Request::new(fields).after(&[], &[0, 0]), &[3.0, 2.0]),
            Ok(1)
        );
    }
}

#[test]
fn logprobs_are_natural_logarithms_also_under_greedy() {
    for fields in [greedy(), sampling(0)] {
        let report = draw(&Request::new(fields.logprobs(0)), &[-3.0, -3.0]).unwrap();
        assert_near(report.logprob.unwrap().logprob, -LN_2);
    }
}

#[test]
fn processed_logprobs_list_no_token_at_minus_infinity() {
    let request = Request::new(
        sampling(0)
            .top_k(1)
            .logprobs(3)
            .logprobs_mode(LogprobsMode::Processed),
    );
    let top = draw(&request, &[2.0, 1.0, 0.0]).unwrap().top;
    assert!(
        top.iter()
            .map(|entry| (entry.id, entry.logprob))
            .eq([(0, 0.0)])
    );
}

#[test]
fn a_banned_run_is_never_completed() {
    let request = Request::new(greedy().bad_token_sequences([vec![0, 1], vec![2]]));
    assert_eq!(token(&request, &[0.0, 4.0, 5.0, 1.0]), Ok(1));
    assert_eq!(
        token(&request.after(&[], &[0]), &[0.0, 4.0, 5.0, 1.0]),
        Ok(3)
    );
}
