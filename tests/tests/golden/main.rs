//! What a release must never change: a seed's tokens, their logprobs' bits, and reading old snapshots.
//!
//! This binary is small so that it can also run under an emulator of another processor.

mod edits;
mod filters;
mod shortcuts;
mod stored;

use std::fmt::Write;

use sampler_host::{Acceptance, Draft, Logits, LogprobsMode, Sampler, SamplingParams, Sequence};
use sampler_tests::generate::{RowRecipe, Shape};
use sampler_tests::oracle::Expected;
use sampler_tests::{Backend, Report, Request, fixtures, one_row};

const STEPS: usize = 6;
const VOCAB: usize = 5003;

fn synthetic(shape: Shape, seed: u64) -> Vec<f32> {
    RowRecipe::new(shape, seed).build(VOCAB)
}

/// Holds ten steps of each case to its line of a fixture, on every back end.
fn check_pinned(file: &str, cases: impl IntoIterator<Item = (&'static str, Request)>, row: &[f32]) {
    const STEPS: usize = 10;
    let (pinned, mut lines) = (String::from_utf8(fixtures::read(file)).unwrap(), Vec::new());
    for (name, mut request) in cases {
        let reports = Backend::fastest().run(&request, row, STEPS);
        lines.push(line(name, &reports));
        for backend in Backend::unthreaded().skip(1) {
            assert_eq!(
                backend.run(&request, row, STEPS),
                reports,
                "{name} on {backend:?}"
            );
        }
        // The pinned values are also the right ones. Mirostat's later steps have tests of their own.
        let checked = if request.fields.mirostat.is_some() {
            1
        } else {
            STEPS
        };
        for report in &reports[..checked] {
            let expected = Expected::new(&request, row).unwrap();
            assert!(!expected.processed.is_in_doubt(), "{name}");
            expected.check(report);
            request.output.push(report.token);
        }
    }
    assert!(pinned.lines().eq(&lines), "got\n{}", lines.join("\n"));
}

fn every_edit() -> Request {
    let fields = SamplingParams::builder()
        .temperature(1.3)
        .top_k(300)
        .top_p(0.97)
        .min_p(0.001)
        .seed(u64::MAX - 1);
    let fields = fields
        .top_p_decay(0.99)
        .top_p_min(0.9)
        .top_p_reset_ids(64)
        .min_tokens(5)
        .end_id(1)
        .stop_token_ids([31]);
    let fields = fields
        .repetition_penalty(1.2)
        .presence_penalty(0.3)
        .frequency_penalty(0.7)
        .penalty_last_n(6);
    let fields = fields
        .prompt_ignore_length(1)
        .no_repeat_ngram_size(2)
        .bad_token_ids([7])
        .bad_token_sequences([[63, 64]]);
    let fields = fields
        .logit_bias([(5, 9.0), (2501, f32::NEG_INFINITY)])
        .logprobs(1)
        .logprobs_mode(LogprobsMode::Processed);
    Request {
        index: 3,
        ..Request::new(fields.count_kept(true)).after(&[0, 63, 0], &[63])
    }
}

fn cases() -> Vec<(&'static str, Request, Vec<f32>)> {
    let real = fixtures::logits("logits/gpt2.npy").swap_remove(12);
    let raw = || SamplingParams::builder().logprobs(0).seed(42);
    let processed = || raw().logprobs_mode(LogprobsMode::Processed);
    let dense = raw()
        .temperature(1.0)
        .embedding_bias(synthetic(Shape::Broad, 9));
    vec![
        (
            "greedy",
            Request::new(raw().repetition_penalty(1.1)),
            real.clone(),
        ),
        (
            "temperature",
            Request::new(raw().temperature(1.0)),
            real.clone(),
        ),
        (
            "top-k",
            Request::new(processed().temperature(0.8).top_k(40)),
            real.clone(),
        ),
        ("top-p", Request::new(processed().top_p(0.9)), real),
        (
            "min-p",
            Request::new(processed().temperature(1.5).min_p(0.01)),
            synthetic(Shape::Negative, 1),
        ),
        (
            "large k, ties",
            Request::new(processed().top_k(3000).top_p(0.95)),
            synthetic(Shape::Tied, 2),
        ),
        (
            "tiny temperature",
            Request::new(processed().temperature(1e-45)),
            synthetic(Shape::Tiny, 3),
        ),
        (
            "huge temperature",
            Request::new(processed().temperature(f32::MAX)),
            synthetic(Shape::Extreme, 4),
        ),
        (
            "dense bias, mask",
            Request::new(dense).masked(&[0x5555_aaaa; VOCAB / 32 + 1]),
            synthetic(Shape::Natural, 5),
        ),
        ("every edit", every_edit(), synthetic(Shape::Natural, 6)),
    ]
}

/// A line of the fixture: each token, with its logprob's bits.
fn line(name: &str, reports: &[Report]) -> String {
    let mut line = format!("{name}:");
    for report in reports {
        write!(
            line,
            " {}/{:08x}",
            report.token,
            report.logprob.unwrap().logprob.to_bits()
        )
        .unwrap();
    }
    line
}

#[track_caller]
fn assert_pinned(name: &str, reports: &[Report], backend: Backend) {
    let pinned = String::from_utf8(fixtures::read("golden/tokens.txt")).unwrap();
    let line = line(name, reports);
    assert!(
        pinned.lines().any(|pinned| pinned == line),
        "{backend:?} gave\n{line}"
    );
}

#[test]
fn tokens_and_logprobs() {
    for (name, mut request, row) in cases() {
        for backend in Backend::all() {
            assert_pinned(name, &backend.run(&request, &row, STEPS), backend);
        }
        // The pinned values are also the right ones.
        for report in Backend::fastest().run(&request, &row, STEPS) {
            Expected::new(&request, &row).unwrap().check(&report);
            request.output.push(report.token);
        }
    }
}

/// Pins the noise of the accept test, of the redraw and of the bonus token.
#[test]
fn rejection_sampling() {
    let (target, drafted) = (
        synthetic(Shape::Broad, 1).repeat(2),
        synthetic(Shape::Rising, 0),
    );
    let request = Request::new(
        SamplingParams::builder()
            .temperature(2.0)
            .seed(42)
            .logprobs(0),
    );
    for backend in Backend::all() {
        let mut sampler = backend.build(request.capacity(VOCAB, 16).draft_len(1));
        let slot = sampler.insert(&request.sequence()).unwrap();
        let (logits, rule) = (
            Logits::new(&target, VOCAB).unwrap(),
            Acceptance::Rejection(one_row(&drafted)),
        );
        let mut reports = Vec::new();
        for token in [5000, 10, 4500, 4000, 4800, 3500, 4900, 4700] {
            let verdicts = sampler
                .verify(logits, &[Draft::new(slot, &[token], 0)], rule)
                .unwrap();
            reports.extend(verdicts.get(0).unwrap().draws().map(Report::from));
        }
        assert!(
            (9..16).contains(&reports.len()),
            "some drafts must stay and some not"
        );
        assert_pinned("rejection", &reports, backend);
    }
}

#[test]
fn a_version_1_sequence_is_read_and_goes_on() {
    let sequence: Sequence =
        serde_json::from_slice(&fixtures::read("golden/sequence-v1.json")).unwrap();
    assert_eq!(sequence, every_edit().sequence());
    let row = synthetic(Shape::Natural, 6);
    for backend in Backend::all() {
        let mut sampler = backend.build(sampler_host::Capacity::new(VOCAB));
        let pair = sampler_host::Pair::new(0, sampler.insert(&sequence).unwrap());
        let step = |_| {
            sampler
                .sample(one_row(&row), &[pair])
                .unwrap()
                .get(0)
                .unwrap()
                .into()
        };
        assert_pinned(
            "every edit",
            &(0..STEPS).map(step).collect::<Vec<_>>(),
            backend,
        );
    }
}

/// It was stored with a mask, a dense bias, and two draws that had not been accepted.
#[test]
fn a_version_1_sampler_is_read_and_goes_on() {
    let mut sampler: Sampler =
        serde_json::from_slice(&fixtures::read("golden/sampler-v1.json")).unwrap();
    let row = [0.5f32, 1.0, 0.0, 1.5, 0.25, 2.0, -1.0, 0.75];
    let step = |_| {
        let report = Report::from(sampler.draw(&row).unwrap());
        sampler.accept(report.token).unwrap();
        report
    };
    assert_pinned(
        "stored sampler",
        &(0..STEPS).map(step).collect::<Vec<_>>(),
        Backend::fastest(),
    );
}
