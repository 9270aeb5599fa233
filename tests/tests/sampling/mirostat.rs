//! Mirostat's `mu`, which depends on logits and so cannot be rebuilt from a history.

use proptest::prelude::*;
use sampler_host::{
    Acceptance, BatchSampler, Draft, Logits, LogprobsMode, Pair, RowError, Sampler, Sequence,
    SlotId,
};
use sampler_tests::generate::{self, RowRecipe, Shape};
use sampler_tests::oracle::Expected;
use sampler_tests::{Backend, Report, Request, Scope, for_all, one_row};

use crate::{agreed, assert_refused, sampling};

const VOCAB: usize = 500;

fn request() -> Request {
    Request::new(sampling(4).mirostat(2).mirostat_tau(3.0).mirostat_eta(0.5)).after(&[1, 2], &[])
}

fn row() -> Vec<f32> {
    RowRecipe::new(Shape::Natural, 3).build(VOCAB)
}

fn mu(sampler: &mut dyn BatchSampler, slot: SlotId) -> f64 {
    sampler.save(slot).unwrap().mirostat_mu().unwrap()
}

fn draw(sampler: &mut dyn BatchSampler, slot: SlotId, row: &[f32]) -> Result<Report, RowError> {
    let draws = sampler.sample(one_row(row), &[Pair::new(0, slot)]).unwrap();
    draws.get(0).map(Report::from)
}

#[test]
fn each_draw_is_the_oracles_and_moves_mu_by_its_surprise() {
    let cases = |_: &Scope| {
        let rows = prop::collection::vec(generate::row(), 1..5);
        (generate::request(VOCAB), generate::mirostat(), rows)
    };
    for_all(150, cases, |scope, (request, (tau, eta), rows)| {
        let mut request = request.build();
        request.fields = request.fields.mirostat(2);
        (request.fields.mirostat_tau, request.fields.mirostat_eta) = (tau, eta);
        let (tau, eta) = (f64::from(tau.unwrap_or(5.0)), f64::from(eta.unwrap_or(0.1)));
        let rows: Vec<_> = rows.iter().map(|row| row.build(VOCAB)).collect();
        let steps = agreed(scope.backends.clone(), |backend| {
            let (mut sampler, pair) = backend.holding(&request, VOCAB, rows.len());
            let slot = pair.slot().unwrap();
            let step = |row: &Vec<f32>| (draw(&mut *sampler, slot, row), mu(&mut *sampler, slot));
            rows.iter().map(step).collect::<Vec<_>>()
        });

        let mut before = 2.0 * tau;
        for (row, (outcome, after)) in rows.iter().zip(steps) {
            let expected = Expected::with_mu(&request, row, before);
            sampler_tests::oracle::check(&expected, &outcome);
            let (Ok(expected), Ok(report)) = (expected, outcome) else {
                assert_eq!(after, before);
                continue;
            };
            if let Some(logprobs) = expected.processed.logprobs() {
                let surprise = -logprobs[report.token as usize] / 2f64.ln();
                let shift = before - 2.0 * tau - eta * (surprise - tau);
                let due = 2.0 * tau + shift.clamp(f32::MIN.into(), f32::MAX.into());
                let tolerance = 1e-5 * eta + 1e-6 * (shift.abs() + tau);
                assert!((after - due).abs() <= tolerance, "mu is {after}, not {due}");
            }
            request.output.push(report.token);
            before = after;
        }
    });
}

#[test]
fn mu_survives_pushes_roll_backs_forks_snapshots_and_new_parameters() {
    let (request, row) = (request(), row());
    agreed(Backend::unthreaded(), |backend| {
        let mut sampler = backend.build(request.capacity(VOCAB, 8).slots(3));
        let (sampler, slot) = (&mut *sampler, request.sequence());
        let slot = sampler.insert(&slot).unwrap();
        let mut mus = vec![mu(sampler, slot)];
        for _ in 0..3 {
            draw(sampler, slot, &row).unwrap();
            mus.push(mu(sampler, slot));
        }
        assert!(mus[0] == 6.0 && mus.array_windows().all(|[a, b]| a != b));

        sampler.push(slot, 7).unwrap();
        assert_eq!(mu(sampler, slot), mus[3], "a forced token");
        let saved = sampler.save(slot).unwrap();
        let text: Sequence = serde_json::from_str(&serde_json::to_string(&saved).unwrap()).unwrap();
        let bytes: Sequence =
            postcard::from_bytes(&postcard::to_allocvec(&saved).unwrap()).unwrap();
        assert!(text == saved && bytes == saved);

        // New tables are built for the bias, and `mu` must not be among them.
        let biased = request
            .fields
            .clone()
            .logit_bias([(3, 0.5)])
            .build()
            .unwrap();
        let copies = [
            sampler.fork(slot, 0).unwrap(),
            sampler.insert(&bytes).unwrap(),
        ];
        for copy in copies {
            sampler.roll_back(copy, 2).unwrap();
            assert_eq!(mu(sampler, copy), mus[2]);
            draw(sampler, copy, &row).unwrap();
            assert_eq!(mu(sampler, copy), mus[3]);
        }
        let mut other = backend.build(request.capacity(VOCAB, 8).rule_ids(1));
        let moved = other.insert(&saved).unwrap();
        other.set_params(moved, &biased).unwrap();
        assert_eq!(mu(&mut *other, moved), mus[3]);

        // Top-p's decay uses the same table, and must leave nothing in it.
        let decaying = sampling(4).top_p_decay(0.5).build().unwrap();
        sampler.set_params(slot, &decaying).unwrap();
        assert_eq!(sampler.save(slot).unwrap().mirostat_mu(), None);
        sampler.set_params(slot, &request.params()).unwrap();
        assert_eq!(mu(sampler, slot), 6.0);
        mus
    });
}

#[test]
fn a_lone_sampler_moves_mu_when_it_accepts_the_token_that_it_drew() {
    let (request, row) = (request(), row());
    let (mut batch, pair) = Backend::fastest().holding(&request, VOCAB, 1100);
    let mut lone = Sampler::from_sequence(request.sequence());
    // That is enough steps for the lone sampler's slot to be built anew.
    for step in 0..1100 {
        let token = lone.sample(&row).unwrap();
        if step % 500 == 3 {
            lone = postcard::from_bytes(&postcard::to_allocvec(&lone).unwrap()).unwrap();
        }
        lone.accept(token).unwrap();
        assert_eq!(
            token,
            draw(&mut *batch, pair.slot().unwrap(), &row).unwrap().token
        );
    }
    let sequence = batch.save(pair.slot().unwrap()).unwrap();
    assert_eq!(lone.to_sequence(), sequence);
    let token = lone.sample(&row).unwrap();
    lone.accept((token + 1) % VOCAB as u32).unwrap();
    assert_eq!(lone.to_sequence().mirostat_mu(), sequence.mirostat_mu());
}

#[test]
fn matching_verifies_it_and_rejection_sampling_refuses_only_its_row() {
    let (request, rows) = (request(), row().repeat(3));
    let plain = Backend::fastest().run(&request, &row(), 3);
    let tokens: Vec<u32> = plain.iter().map(|report| report.token).collect();
    agreed(Backend::unthreaded(), |backend| {
        let mut sampler = backend.build(request.capacity(VOCAB, 4).slots(2).draft_len(2));
        let sequences = [request.sequence(), Request::new(sampling(1)).sequence()];
        let slots = sequences
            .each_ref()
            .map(|sequence| sampler.insert(sequence).unwrap());
        let drafts = slots.map(|slot| Draft::new(slot, &tokens[..2], 0));
        let logits = Logits::new(&rows, VOCAB).unwrap();

        let verdicts = sampler
            .verify(logits, &drafts, Acceptance::Rejection(logits))
            .unwrap();
        assert_eq!(
            verdicts.get(0).err(),
            Some(RowError::MirostatUnderRejection)
        );
        assert!(verdicts.get(1).is_ok());
        assert_eq!(sampler.save(slots[0]).unwrap(), sequences[0]);

        let verdicts = sampler
            .verify(logits, &drafts[..1], Acceptance::Match)
            .unwrap();
        assert!(verdicts.get(0).unwrap().tokens().eq(tokens.iter().copied()));
        mu(&mut *sampler, slots[0])
    });
}

#[test]
fn damaged_shifts_are_refused() {
    let (mut sampler, pair) = Backend::fastest().holding(&request(), VOCAB, 1);
    draw(&mut *sampler, pair.slot().unwrap(), &row()).unwrap();
    let stored = serde_json::to_value(sampler.save(pair.slot().unwrap()).unwrap()).unwrap();
    for (shifts, words) in [
        (vec![1.0, 2.0], "`mu_shifts`"),
        (vec![1e300], "must be finite"),
    ] {
        let mut damaged = stored.clone();
        damaged["mu_shifts"] = shifts.into();
        assert_refused(serde_json::from_value::<Sequence>(damaged), words);
    }
}

#[test]
fn the_surprise_settles_at_tau_and_would_not_without_steering() {
    const STEPS: usize = 20_000;
    let row = RowRecipe::new(Shape::Falling, 0).build(VOCAB);
    let error = |tau: f32, eta: f32| {
        let fields = sampling(9).mirostat(2).mirostat_tau(tau).mirostat_eta(eta);
        let request = Request::new(fields.logprobs(0).logprobs_mode(LogprobsMode::Processed));
        let reports = Backend::fastest().run(&request, &row, STEPS);
        let nats = reports
            .iter()
            .map(|report| f64::from(report.logprob.unwrap().logprob));
        (-nats.sum::<f64>() / 2f64.ln() / STEPS as f64 - f64::from(tau)).abs()
    };
    // The errors add up to the distance that `mu` has moved, over `eta`: under 10 bits here.
    let bound = 10.0 / 0.1 / STEPS as f64;
    for tau in [2.0, 4.0, 6.0] {
        assert!(error(tau, 0.1) < bound, "tau {tau}: {}", error(tau, 0.1));
        assert!(error(tau, 0.0) > 20.0 * bound);
    }
}
