//! Each limit can be reached, and one more is refused without taking memory for it.

use std::fmt::Debug;

use sampler_host::limits::*;
use sampler_host::{
    Acceptance, Capacity, Draft, Logits, Pair, Result, Sampler, SamplingParams, Sequence,
};
use sampler_tests::oracle::{self, Expected};
use sampler_tests::{Backend, Request, one_row};

use crate::allocation::Allocations;
use crate::{agreed, assert_refused, sampling, tokens};

#[track_caller]
fn assert_cheaply_refused<T>(call: impl FnOnce() -> Result<T>, words: &str) {
    let (result, allocations) = Allocations::during(call);
    assert_refused(result, words);
    assert!(allocations.bytes < 4096, "the refusal took {allocations:?}");
}

fn on_each<T: PartialEq + Debug>(work: impl FnMut(Backend) -> T) -> T {
    agreed(Backend::all(), work)
}

#[test]
fn capacities_past_a_limit() {
    let small = Capacity::new(8);
    let cases = |past: fn(usize) -> usize| {
        [
            ("`vocab`", Capacity::new(past(MAX_VOCAB))),
            ("`slots`", small.slots(past(MAX_BATCH))),
            ("`batch`", small.batch(past(MAX_BATCH))),
            ("`history`", small.history(past(MAX_HISTORY))),
            ("`logprobs`", small.logprobs(past(MAX_LOGPROBS))),
            ("`rule_ids`", small.rule_ids(past(MAX_RULE_IDS))),
            ("`draft_len`", small.draft_len(past(MAX_DRAFT_LEN))),
            ("`processed_rows`", small.processed_rows(past(1))),
        ]
    };
    let zeros = cases(|_| 0).into_iter().take(4);
    for (name, capacity) in cases(|limit| limit + 1)
        .into_iter()
        .chain(cases(|_| usize::MAX))
        .chain(zeros)
    {
        for backend in Backend::all() {
            // Whatever a back end sets up once is not the refusal's.
            backend.build(small);
            assert_cheaply_refused(|| backend.try_build(capacity), name);
        }
    }
}

/// `definition` draws from a row at the limit.
#[test]
fn vocabulary() {
    let row = vec![0f32; MAX_VOCAB + 1];
    let mut sampler = Sampler::with_params(SamplingParams::default());
    assert_cheaply_refused(
        || Logits::new(&row, row.len()),
        "`vocab` must be from 1 to 4194304",
    );
    assert_cheaply_refused(|| sampler.sample(&row), "`vocab`");
    assert_cheaply_refused(|| sampler.accept(MAX_VOCAB as u32), "token id 4194304");
}

#[test]
fn batch() {
    let sequence = Request::default().sequence();
    let values: Vec<f32> = (0..MAX_BATCH)
        .flat_map(|row| [0.5, (row % 2) as f32])
        .collect();
    for backend in Backend::unthreaded().filter(|backend| !backend.is_simulated()) {
        let mut sampler = backend.build(
            Capacity::new(2)
                .slots(MAX_BATCH)
                .history(1)
                .logprobs(0)
                .rule_ids(0),
        );
        let pairs: Vec<_> = (0..MAX_BATCH)
            .map(|row| Pair::new(row, sampler.insert(&sequence).unwrap()))
            .collect();
        let draws = sampler
            .sample(Logits::new(&values, 2).unwrap(), &pairs)
            .unwrap();
        assert!(
            draws
                .tokens()
                .eq((0..MAX_BATCH as u32).map(|row| Ok(row % 2)))
        );
        assert_cheaply_refused(|| sampler.insert(&sequence), "`slots`");
    }
}

#[test]
fn history() {
    let row = [0f32, -16_777_214.0];
    let params = SamplingParams::builder()
        .frequency_penalty(1.0)
        .build()
        .unwrap();
    let sequence = Sequence::new(params).with_prompt(vec![0; MAX_HISTORY - 1]);
    let mut sampler = Sampler::from_sequence(sequence.clone());
    assert_eq!(sampler.sample(&row).unwrap(), 1);
    assert_eq!(sampler.penalty_counts(), [(0, MAX_HISTORY as u32 - 1)]);
    sampler.accept(1).unwrap();
    assert_cheaply_refused(|| sampler.accept(1), "`history`");
    assert_cheaply_refused(|| sampler.sample(&row), "`history`");

    let too_long = sequence.with_output([0, 0]);
    let mut batch = Backend::fastest().build(Capacity::new(2).history(MAX_HISTORY));
    assert_cheaply_refused(|| batch.insert(&too_long), "`history`");
}

#[test]
fn logprobs() {
    let row: Vec<f32> = (0..1500).map(|id| (id % 700) as f32 / 100.0).collect();
    let request = Request::new(sampling(1).logprobs(MAX_LOGPROBS as u32));
    let outcome = on_each(|backend| backend.draw(&request, &row));
    oracle::check(&Expected::new(&request, &row), &outcome);
    assert_eq!(outcome.unwrap().top.len(), 1024);
    assert_cheaply_refused(
        || sampling(1).logprobs(1025).build(),
        "`logprobs` must be from 0 to 1024",
    );
}

#[test]
fn rule_ids() {
    let run = |len| {
        SamplingParams::builder()
            .bad_token_sequences([vec![1; len]])
            .bad_token_ids([2])
    };
    let request = Request::new(run(MAX_RULE_IDS - 1));
    assert_eq!(request.params().rule_id_count(), MAX_RULE_IDS);
    let (mut sampler, pair) = Backend::fastest().holding(&request, 3, 1);
    assert_eq!(
        tokens(sampler.sample(one_row(&[0.0, 1.0, 2.0]), &[pair]).unwrap()),
        [Ok(1)]
    );
    let too_many = run(MAX_RULE_IDS);
    assert_cheaply_refused(|| too_many.build(), "`bad_token_sequences` brings");
}

#[test]
fn ngram_size() {
    let fields = SamplingParams::builder().no_repeat_ngram_size(MAX_NGRAM_SIZE as u32);
    let request = Request::new(fields).after(&[1; MAX_NGRAM_SIZE - 2], &[]);
    let reports = on_each(|backend| backend.run(&request, &[0.0, 1.0], 4));
    assert!(reports.iter().map(|report| report.token).eq([1, 1, 0, 1]));
    assert_cheaply_refused(
        || sampling(1).no_repeat_ngram_size(257).build(),
        "`no_repeat_ngram_size`",
    );
}

#[test]
fn draft_length() {
    let (values, draft) = (
        [0f32, 1.0].repeat(MAX_DRAFT_LEN + 2),
        [1; MAX_DRAFT_LEN + 1],
    );
    let logits = Logits::new(&values, 2).unwrap();
    for backend in Backend::all() {
        let mut sampler = backend.build(Capacity::new(2).draft_len(MAX_DRAFT_LEN));
        let slot = sampler.insert(&Request::default().sequence()).unwrap();
        let mut verify = |tokens| {
            sampler
                .verify(logits, &[Draft::new(slot, tokens, 0)], Acceptance::Match)
                .map(|verdicts| verdicts.get(0).unwrap().accepted())
        };
        assert_eq!(verify(&draft[1..]).unwrap(), MAX_DRAFT_LEN);
        assert_cheaply_refused(|| verify(&draft), "`draft_len`");
    }
}

#[test]
fn steps_wrap_around() {
    let (row, sequence) = ([0.0; 500], Request::new(sampling(1)).sequence());
    let first = Backend::fastest()
        .draw(&Request::new(sampling(1)), &row)
        .unwrap()
        .token;
    let second = on_each(|backend| {
        let mut sampler = backend.build(Capacity::new(500));
        let pair = Pair::new(
            0,
            sampler
                .insert(&sequence.clone().with_step(u32::MAX))
                .unwrap(),
        );
        [(); 2].map(|()| tokens(sampler.sample(one_row(&row), &[pair]).unwrap()))
    });
    assert_eq!(second[1], [Ok(first)]);
}
