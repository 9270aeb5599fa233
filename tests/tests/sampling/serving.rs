//! Batches as a server runs them: chunks, preemption, processors, long histories and seeds.

use std::collections::BTreeSet;

use proptest::prelude::*;
use sampler_host::{
    BatchSampler, Capacity, CpuSampler, Draws, Error, Logits, Pair, RowError, Sampler,
    SamplerConfig, SamplerIdentity, SamplingParams, SamplingParamsBuilder, Sequence, StagedRows,
};
use sampler_tests::generate::{self, Random, RowRecipe, Shape};
use sampler_tests::oracle::{self, Expected};
use sampler_tests::{Backend, Outcome, Request, Scope, for_all, one_row, outcomes};

use crate::{BAN, agreed, roomy, sampling, tokens};

#[test]
fn chunking_and_preemption_change_no_token() {
    const STEPS: u64 = 12;
    let cases = |scope: &Scope| {
        generate::vocab(scope.max_vocab / 16)
            .prop_flat_map(|vocab| (Just(vocab), generate::request(vocab), any::<u64>()))
    };
    for_all(60, cases, |scope, (vocab, request, seed)| {
        let rows: Vec<f32> = (0..STEPS)
            .flat_map(|step| RowRecipe::new(Shape::Natural, step).build(vocab))
            .collect();
        let (mut request, logits) = (request.build(), Logits::new(&rows, vocab).unwrap());
        let mut sampler = Backend::fastest().build(roomy(vocab, 1));
        let slot = sampler.insert(&request.sequence()).unwrap();
        let step =
            |row| outcomes(sampler.sample(logits, &[Pair::new(row, slot)]).unwrap()).remove(0);
        let undisturbed: Vec<Outcome> = (0..logits.rows()).map(step).collect();

        let mut random = Random(seed);
        let mut samplers: Vec<_> = scope
            .backends
            .iter()
            .map(|backend| backend.build(roomy(vocab, 3)))
            .collect();
        let (mut host, mut slot) = (0, samplers[0].insert(&request.sequence()).unwrap());
        for (row, expected) in undisturbed.iter().enumerate() {
            if random.below(3) == 0 {
                // All that a preempted request keeps is its prompt and its output.
                samplers[host].remove(slot).unwrap();
                host = random.below(samplers.len());
                slot = samplers[host].insert(&request.sequence()).unwrap();
            }
            for _ in 0..random.below(3) {
                let chunk = samplers[host].sample(logits, &[Pair::SKIP; 2]).unwrap();
                assert_eq!(tokens(chunk), [Err(RowError::Skipped); 2]);
            }
            let (mut pairs, place) = ([Pair::SKIP; 3], random.below(3));
            pairs[place] = Pair::new(row, slot);
            let outcome = outcomes(samplers[host].sample(logits, &pairs).unwrap()).remove(place);
            assert_eq!(&outcome, expected, "step {row}");
            request.output.extend(outcome.map(|report| report.token));
        }
    });
}

#[test]
fn a_processor_sees_biases_but_no_penalties_and_cannot_lift_a_ban() {
    let fields = SamplingParams::builder()
        .logit_bias([(0, 1.0), (3, BAN)])
        .presence_penalty(2.0)
        .logprobs(0);
    let sequence = Request::new(fields).after(&[0], &[]).sequence();
    let row = [1.0, 2.0, BAN, 4.0];
    for backend in Backend::all() {
        let mut sampler = backend.build(Capacity::new(4).slots(2).processed_rows(1));
        let pairs = [(); 2].map(|()| Pair::new(0, sampler.insert(&sequence).unwrap()));
        let mut calls = 0;
        let mut processor = |rows: &mut StagedRows| {
            calls += 1;
            assert_eq!(rows.len(), 1);
            let staged = rows.slices()?.next().unwrap();
            assert_eq!(staged, [2.0, 2.0, BAN, BAN]);
            staged.copy_from_slice(&[4.5, 2.0, 50.0, 50.0]);
            Ok(())
        };
        let draws = sampler
            .sample_with(one_row(&row), &pairs, &[1], &mut processor)
            .unwrap();
        assert_eq!((tokens(draws), calls), (vec![Ok(1), Ok(0)], 1));
        oracle::check_score(&row, &draws.get(1).unwrap().into(), 0);
    }
}

#[test]
fn a_history_of_100_000_tokens_is_counted_exactly() {
    let (vocab, mut random) = (3000, Random(1));
    let history: Vec<u32> = (0..100_000)
        .map(|_| random.below(vocab / 2) as u32 * 2)
        .collect();
    let row = RowRecipe::new(Shape::Broad, 1).build(vocab);
    let fields = sampling(1)
        .top_p(0.9)
        .frequency_penalty(-0.01)
        .repetition_penalty(1.1)
        .no_repeat_ngram_size(2)
        .logprobs(1);
    for fields in [
        fields.clone(),
        fields.penalty_last_n(70_000).prompt_ignore_length(40_000),
    ] {
        let mut request = Request::new(fields).after(&history[..60_000], &history[60_000..]);
        let edited = agreed(Backend::all(), |backend| backend.edited(&request, &row));
        assert!(edited == oracle::edit(&request, &row).unwrap());
        for report in agreed(Backend::all(), |backend| backend.run(&request, &row, 4)) {
            Expected::new(&request, &row).unwrap().check(&report);
            request.output.push(report.token);
        }
    }
}

/// Both histories have the same 200 distinct tokens. Only the simulator can count instructions.
#[cfg(feature = "cuda")]
#[test]
fn a_step_costs_no_more_after_100_000_tokens_than_after_1000() {
    let Some(simulator) = sampler_simulator_control::Simulator::get_or_skip() else {
        return;
    };
    let row = RowRecipe::new(Shape::Natural, 1).build(3000);
    let fields = sampling(1)
        .top_k(40)
        .repetition_penalty(1.1)
        .presence_penalty(0.5)
        .no_repeat_ngram_size(3);
    let [short, long] = [1000, 100_000].map(|len| {
        let history: Vec<u32> = (0..len).map(|position| position % 200 * 15).collect();
        let request = Request::new(fields.clone()).after(&history, &[]);
        let (mut sampler, pair) = Backend::Cuda.holding(&request, row.len(), 2);
        sampler.sample(one_row(&row), &[pair]).unwrap();
        simulator.reset_counters();
        sampler.sample(one_row(&row), &[pair]).unwrap();
        simulator
            .launches()
            .iter()
            .map(|launch| launch.cost.warp_instructions)
            .sum::<u64>()
    });
    assert!(
        short > 0 && long < short + short / 10,
        "{long} instructions against {short}"
    );
}

#[test]
fn a_new_ngram_size_applies_to_the_whole_history() {
    let (sizes, row) = ([0, 1, 2, 3], [0.5; 70]);
    let request = |size| {
        Request::new(sampling(1).no_repeat_ngram_size(size)).after(&[11, 54, 52], &[48, 54, 52])
    };
    for backend in Backend::all() {
        for (old, new) in sizes
            .into_iter()
            .flat_map(|old| sizes.map(|new| (old, new)))
        {
            let mut sampler = backend.build(Capacity::new(row.len()));
            let slot = sampler.insert(&request(old).sequence()).unwrap();
            sampler.set_params(slot, &request(new).params()).unwrap();
            let edited = sampler
                .edited_logits(one_row(&row), Pair::new(0, slot))
                .unwrap();
            assert_eq!(
                edited,
                oracle::edit(&request(new), &row).unwrap(),
                "{old} to {new} on {backend:?}"
            );
        }
    }
}

#[test]
fn a_full_slot_fails_alone_and_goes_on_after_a_roll_back() {
    let row = [0.0, 1.0];
    for backend in Backend::all() {
        let mut sampler = backend.build(Capacity::new(2).slots(2).history(3));
        let full = Request::default().after(&[0], &[0, 0]).sequence();
        let slots = [&full, &Request::default().sequence()]
            .map(|sequence| sampler.insert(sequence).unwrap());
        let pairs = slots.map(|slot| Pair::new(0, slot));
        assert_eq!(
            tokens(sampler.sample(one_row(&row), &pairs).unwrap()),
            [Err(RowError::HistoryFull), Ok(1)]
        );
        assert_eq!(sampler.save(slots[0]).unwrap(), full);
        sampler.roll_back(slots[0], 1).unwrap();
        assert_eq!(
            tokens(sampler.sample(one_row(&row), &pairs).unwrap()),
            [Ok(1), Ok(1)]
        );
    }
}

#[test]
fn a_token_stays_penalised_when_its_neighbour_leaves_the_window() {
    let mut row = vec![0.0; 128];
    (row[1], row[100], row[101]) = (5.0, 4.5, 4.0);
    let fields = SamplingParams::builder()
        .presence_penalty(2.0)
        .penalty_last_n(2);
    let request = Request::new(fields).after(&[], &[0, 1]);
    let reports = agreed(Backend::all(), |backend| backend.run(&request, &row, 3));
    let drawn: Vec<u32> = reports.iter().map(|report| report.token).collect();
    assert_eq!(drawn, [100, 101, 1]);
}

#[test]
fn top_p_decays_to_its_floor_and_returns_after_the_reset_id() {
    let fields = sampling(0)
        .top_p(0.5)
        .top_p_decay(0.5)
        .top_p_min(0.1)
        .top_p_reset_ids(9);
    for (output, kept) in [
        (&[][..], 32),
        (&[1], 16),
        (&[1, 1], 8),
        (&[1, 1, 1, 1], 7),
        (&[1, 1, 9], 32),
        (&[9, 1], 16),
    ] {
        let request = Request::new(fields.clone()).after(&[1, 1], output);
        assert_eq!(
            agreed(Backend::all(), |backend| backend.kept(&request, &[0.0; 64])).len(),
            kept,
            "after {output:?}"
        );
    }
}

#[test]
fn a_random_seed_reads_back_and_repeats_its_tokens() {
    let fresh = || Request::new(SamplingParamsBuilder::openai());
    assert_eq!(
        (0..50)
            .map(|_| fresh().params().seed())
            .collect::<BTreeSet<_>>()
            .len(),
        50
    );
    let (first, row) = (fresh(), [0.0; 500]);
    let again = Request::new(sampling(first.params().seed()));
    assert_eq!(
        Backend::fastest().run(&first, &row, 8),
        Backend::fastest().run(&again, &row, 8)
    );
}

#[test]
fn the_openai_preset_penalises_the_output_only_and_takes_a_given_seed() {
    let fields = SamplingParamsBuilder::openai()
        .presence_penalty(1.0)
        .frequency_penalty(0.5)
        .seed(5);
    let request = Request::new(fields).after(&[0, 1], &[1, 2, 2]);
    assert_eq!(
        (request.params().seed(), request.fields.temperature),
        (5, Some(1.0))
    );
    assert_eq!(
        agreed(Backend::all(), |backend| backend
            .edited(&request, &[0.0; 3])),
        [0.0, -1.5, -2.0]
    );
}

#[test]
fn an_empty_call_is_allowed() {
    let none = Logits::new::<f32>(&[], 5).unwrap();
    for backend in Backend::all() {
        let mut sampler = backend.build(Capacity::new(5));
        assert!(sampler.sample(none, &[]).unwrap().is_empty());
        assert_eq!(
            tokens(sampler.sample(none, &[Pair::SKIP]).unwrap()),
            [Err(RowError::Skipped)]
        );
        assert!(sampler.score(none, &[], 3).unwrap().is_empty());
        assert!(
            sampler
                .verify(none, &[], sampler_host::Acceptance::Match)
                .unwrap()
                .is_empty()
        );
    }
}

#[test]
fn a_sampler_goes_on_unchanged_on_other_threads() {
    fn shared<T: Send + Sync>() {}
    fn sent<T: Send>() {}
    shared::<(
        SamplingParams,
        SamplingParamsBuilder,
        SamplerConfig,
        SamplerIdentity,
        Sequence,
        Draws,
        Error,
        Logits,
    )>();
    sent::<(Sampler, CpuSampler, Box<dyn BatchSampler>)>();

    let (request, row) = (Request::new(sampling(1)), [0.0; 100]);
    for backend in Backend::all() {
        let (mut sampler, pair) = backend.holding(&request, row.len(), 3);
        for expected in Backend::fastest().run(&request, &row, 3) {
            let step = || tokens(sampler.sample(one_row(&row), &[pair]).unwrap());
            assert_eq!(
                std::thread::scope(|scope| scope.spawn(step).join().unwrap()),
                [Ok(expected.token)]
            );
        }
    }
}

#[test]
fn a_mask_fits_with_or_without_the_models_padding() {
    // 2,048 columns for 1,984 tokens, and the later an id, the likelier.
    let row: Vec<f32> = (0..2048).map(|id| id as f32).collect();
    for (vocab, words) in [(2048, 62), (2016, 64)] {
        let drawn = agreed(Backend::all(), |backend| {
            let mut sampler = backend.build(roomy(vocab, 2));
            let (greedy, mask) = (Sequence::new(SamplingParams::default()), vec![!0; words]);
            let born = sampler.insert(&greedy.clone().with_mask(&mask[..]));
            let later = sampler.insert(&greedy.with_mask(vec![!0; vocab / 32]));
            let slots = [born.unwrap(), later.unwrap()];
            sampler.set_mask(slots[1], Some(&mask)).unwrap();
            assert!(sampler.set_mask(slots[1], Some(&mask[..61])).is_err());
            let pairs = slots.map(|slot| Pair::new(0, slot));
            tokens(sampler.sample(one_row(&row[..vocab]), &pairs).unwrap())
        });
        assert_eq!(drawn, [Ok(vocab.min(32 * words) as u32 - 1); 2]);
    }
}

#[test]
fn a_slot_takes_room_for_what_it_was_promised_and_not_for_repeated_ids() {
    let banning = |copies| sampling(0).bad_token_ids(vec![7; copies]).build().unwrap();
    assert_eq!(
        banning(1).slot_bytes(99, 8),
        banning(9999).slot_bytes(99, 8)
    );
    let mut sampler = CpuSampler::new(Capacity::new(99).history(8)).unwrap();
    let sequence = Sequence::new(banning(1)).with_prompt([1, 2]);
    for room in [1, 9] {
        crate::assert_refused(sampler.insert_with_room(&sequence, room), "`history`");
    }
    let slot = sampler.insert_with_room(&sequence, 3).unwrap();
    assert!(sampler.push(slot, 1).is_ok() && sampler.push(slot, 1).is_err());
}

#[test]
fn a_slot_goes_on_unchanged_in_another_sampler() {
    let row = RowRecipe::new(Shape::Natural, 0).build(99);
    let params = sampling(3).frequency_penalty(9.0).no_repeat_ngram_size(2);
    let sequence = Sequence::new(params.build().unwrap()).with_prompt([1, 2, 1]);
    let draw = |sampler: &mut dyn BatchSampler, slot| {
        let mut draw = || {
            tokens(
                sampler
                    .sample(one_row(&row), &[Pair::new(0, slot)])
                    .unwrap(),
            )
        };
        [draw(), draw(), draw()]
    };
    for backend in Backend::unthreaded() {
        let mut from = Backend::fastest().build(Capacity::new(99));
        let slot = from.insert_with_room(&sequence, 16).unwrap();
        draw(&mut *from, slot);
        let mut to = backend.build(Capacity::new(99).slots(2).history(20));
        crate::assert_refused(to.insert_from(&mut *from, slot, 21), "`history`");
        let moved = [16, 20].map(|room| to.insert_from(&mut *from, slot, room).unwrap());
        let expected = draw(&mut *from, slot);
        assert_eq!(
            moved.map(|slot| draw(&mut *to, slot)),
            [expected.clone(), expected]
        );
    }
}
