//! Verifying drafts. `sessions` also checks both rules under random options.

use sampler_host::{
    Acceptance, Capacity, Draft, Logits, RowError, Sampler, SamplingParams, SamplingParamsBuilder,
};
use sampler_tests::generate::{Random, RowRecipe, Shape};
use sampler_tests::oracle::Expected;
use sampler_tests::statistics::{ALARM, binomial, chi_square};
use sampler_tests::{Backend, Report, Request, depth};

use crate::{BAN, agreed, sampling};

/// A model whose logits depend on the last token alone: a row for each.
struct Model(Vec<Vec<f32>>);

impl Model {
    fn random(vocab: usize, seed: u64) -> Self {
        let row = |last| {
            RowRecipe::new(Shape::Broad, seed * 1000 + last)
                .build(vocab)
                .iter()
                .map(|logit| logit * 3.0)
                .collect()
        };
        Self((0..vocab as u64).map(row).collect())
    }

    /// The same model with some noise added.
    fn blurred(&self, amount: f32) -> Self {
        let mut random = Random(0);
        Self(
            self.0
                .iter()
                .map(|row| {
                    row.iter()
                        .map(|logit| logit + amount * random.bell())
                        .collect()
                })
                .collect(),
        )
    }

    fn row(&self, request: &Request) -> &[f32] {
        &self.0[*request.output.last().or(request.prompt.last()).unwrap() as usize]
    }

    /// The row before each token of the draft, and the one after the last.
    fn rows(&self, request: &Request, draft: &[u32]) -> Vec<f32> {
        let later = draft.iter().flat_map(|&token| &self.0[token as usize]);
        self.row(request).iter().chain(later).copied().collect()
    }

    /// Plain sampling, under the request's own seed.
    fn generate(&self, request: &Request, count: usize) -> Vec<Report> {
        let mut sampler = Sampler::from_sequence(request.sequence());
        let mut row = self.row(request);
        let step = |_| {
            let report = Report::from(sampler.draw(row).unwrap());
            sampler.accept(report.token).unwrap();
            row = &self.0[report.token as usize];
            report
        };
        (0..count).map(step).collect()
    }

    fn probabilities(&self, request: &Request) -> Vec<f64> {
        Expected::new(request, self.row(request))
            .unwrap()
            .processed
            .probabilities()
    }
}

struct Engine<'a> {
    target: &'a Model,
    drafter: &'a Model,
    /// The rows that rejection sampling is told the drafts came from, or `None` to match.
    claimed: Option<&'a Model>,
}

#[derive(Debug, Default, PartialEq)]
struct Run {
    /// At least the asked number of tokens for each index.
    outputs: Vec<Vec<Report>>,
    drafted: usize,
    accepted: usize,
}

impl Engine<'_> {
    fn run(
        &self,
        backend: Backend,
        request: &Request,
        indices: u32,
        length: usize,
        draft_lens: &[usize],
    ) -> Run {
        let vocab = self.target.0.len();
        let mut sampler = backend.build(request.capacity(vocab, length + 4).draft_len(4));
        let (mut run, mut draft_lens) = (Run::default(), draft_lens.iter().cycle());
        for index in 0..indices {
            let (mut request, mut output) = (
                Request {
                    index,
                    ..request.clone()
                },
                Vec::new(),
            );
            let slot = sampler.insert(&request.sequence()).unwrap();
            while output.len() < length {
                let draft = self.drafter.generate(&request, *draft_lens.next().unwrap());
                let draft: Vec<u32> = draft.iter().map(|report| report.token).collect();
                let (target, claimed) = (
                    self.target.rows(&request, &draft),
                    self.claimed.map(|model| model.rows(&request, &draft)),
                );
                let logits = |values| Logits::new(values, vocab).unwrap();
                let rule = claimed.as_deref().map_or(Acceptance::Match, |rows| {
                    Acceptance::Rejection(logits(rows))
                });
                let verdict = sampler
                    .verify(logits(&target), &[Draft::new(slot, &draft, 0)], rule)
                    .unwrap()
                    .get(0)
                    .unwrap();
                (run.drafted, run.accepted) =
                    (run.drafted + draft.len(), run.accepted + verdict.accepted());
                request.output.extend(verdict.tokens());
                output.extend(verdict.draws().map(Report::from));
            }
            sampler.remove(slot).unwrap();
            run.outputs.push(output);
        }
        run
    }

    /// One back end does the bulk, and all must begin alike.
    fn run_many(
        &self,
        request: &Request,
        indices: u32,
        length: usize,
        draft_lens: &[usize],
    ) -> Run {
        agreed(Backend::all(), |backend| {
            self.run(backend, request, 8, length, draft_lens)
        });
        self.run(
            Backend::fastest(),
            request,
            indices * depth(),
            length,
            draft_lens,
        )
    }

    /// The chi-square scores of the first token, of the second, and of the two together.
    fn scores(&self, request: &Request, draft_lens: &[usize]) -> [f64; 3] {
        let vocab = self.target.0.len();
        let first = self.target.probabilities(request);
        let after = |token: usize| {
            let request = Request {
                output: [&request.output[..], &[token as u32]].concat(),
                ..request.clone()
            };
            let chance = first[token];
            self.target
                .probabilities(&request)
                .into_iter()
                .map(move |second| chance * second)
        };
        let joint: Vec<f64> = (0..vocab).flat_map(after).collect();
        let second: Vec<f64> = (0..vocab)
            .map(|token| joint[token..].iter().step_by(vocab).sum())
            .collect();
        let outputs = self.run_many(request, 15_000, 2, draft_lens).outputs;
        let score = |expected: &[f64], outcome: &dyn Fn(u32, u32) -> u32| {
            let draws: Vec<u32> = outputs
                .iter()
                .map(|output| outcome(output[0].token, output[1].token))
                .collect();
            chi_square(&draws, expected)
        };
        [
            score(&first, &|a, _| a),
            score(&second, &|_, b| b),
            score(&joint, &|a, b| a * vocab as u32 + b),
        ]
    }
}

fn with_everything(seed: u64) -> SamplingParamsBuilder {
    let filtered = sampling(seed)
        .temperature(0.9)
        .top_k(7)
        .top_p(0.93)
        .min_p(0.03);
    filtered
        .repetition_penalty(1.4)
        .frequency_penalty(0.5)
        .presence_penalty(0.3)
        .no_repeat_ngram_size(3)
}

#[test]
fn matching_gives_exactly_the_tokens_and_logprobs_of_plain_sampling() {
    let target = Model::random(70, 1);
    let engine = Engine {
        target: &target,
        drafter: &target.blurred(0.3),
        claimed: None,
    };
    for fields in [
        SamplingParams::builder().frequency_penalty(0.5),
        sampling(2),
        with_everything(3).top_p_decay(0.95).logprobs(2),
    ] {
        let request = Request::new(fields).after(&[3, 1], &[]);
        let run = agreed(Backend::all(), |backend| {
            engine.run(backend, &request, 1, 40, &[4, 0, 2, 1, 3])
        });
        assert_eq!(run.outputs[0][..40], target.generate(&request, 40));
        assert!(
            0 < run.accepted && run.accepted < run.drafted,
            "{} of {}",
            run.accepted,
            run.drafted
        );
    }
}

#[test]
fn rejection_follows_the_target_on_single_tokens_and_on_pairs() {
    for (vocab, fields) in [
        (10, with_everything(1)),
        (70, sampling(2).top_p(0.8).presence_penalty(1.0)),
        // Target and draft then differ in their temperature, and in the first token that they keep.
        (
            12,
            sampling(3).dynatemp_range(0.9).typical_p(0.6).min_keep(2),
        ),
    ] {
        let (target, request) = (
            Model::random(vocab, 1),
            Request::new(fields).after(&[3, 1], &[3]),
        );
        let drafter = &target.blurred(0.8);
        for draft_lens in [&[1][..], &[2, 3, 0]] {
            let scores = Engine {
                target: &target,
                drafter,
                claimed: Some(drafter),
            }
            .scores(&request, draft_lens);
            assert!(
                scores.iter().all(|&score| score < ALARM),
                "{scores:?} for drafts of {draft_lens:?}"
            );
        }
    }
}

#[test]
fn those_tests_catch_drafts_that_come_from_other_rows_than_is_claimed() {
    let (target, request) = (
        Model::random(10, 1),
        Request::new(with_everything(1)).after(&[3, 1], &[3]),
    );
    let engine = Engine {
        target: &target,
        drafter: &target.blurred(0.8),
        claimed: Some(&target.blurred(0.6)),
    };
    let scores = engine.scores(&request, &[2]);
    assert!(scores.iter().all(|&score| score > ALARM), "{scores:?}");
}

#[test]
fn the_redraw_does_not_reuse_the_noise_of_a_draft_that_shares_the_seed() {
    let fixed = |probabilities: [f32; 3]| Model(vec![probabilities.map(f32::ln).to_vec(); 3]);
    let (target, drafter) = (&fixed([0.1, 0.5, 0.4]), &fixed([0.6, 0.3, 0.1]));
    let request = Request::new(sampling(7)).after(&[0], &[]);
    let run = Engine {
        target,
        drafter,
        claimed: Some(drafter),
    }
    .run_many(&request, 40_000, 1, &[1]);
    let tokens: Vec<u32> = run.outputs.iter().map(|output| output[0].token).collect();
    assert!(
        binomial(run.accepted, run.drafted, 0.5) < ALARM,
        "{} of {}",
        run.accepted,
        run.drafted
    );
    assert!(chi_square(&tokens, &[0.1, 0.5, 0.4]) < ALARM);
}

#[test]
fn a_draft_from_the_target_itself_is_always_accepted() {
    let target = &Model::random(70, 2);
    let request = Request::new(with_everything(1)).after(&[5], &[]);
    let run = Engine {
        target,
        drafter: target,
        claimed: Some(target),
    }
    .run_many(&request, 200, 4, &[4]);
    assert_eq!(run.accepted, run.drafted);
}

/// The tokens that verification gives, having checked that just those were recorded.
fn verify(
    request: &Request,
    history: usize,
    target: &[f32],
    claimed: Option<&[f32]>,
    draft: &[u32],
) -> Result<Vec<u32>, RowError> {
    let logits = |values| Logits::new(values, 2).unwrap();
    agreed(Backend::all(), |backend| {
        let mut sampler = backend.build(Capacity::new(2).history(history).draft_len(draft.len()));
        let slot = sampler.insert(&request.sequence()).unwrap();
        let rule = claimed.map_or(Acceptance::Match, |rows| {
            Acceptance::Rejection(logits(rows))
        });
        let verdict = sampler
            .verify(logits(target), &[Draft::new(slot, draft, 0)], rule)
            .unwrap()
            .get(0);
        let tokens = verdict.map(|verdict| verdict.tokens().collect::<Vec<_>>());
        let recorded = request
            .clone()
            .after(&[], tokens.as_deref().unwrap_or_default());
        assert_eq!(sampler.save(slot).unwrap(), recorded.sequence());
        assert_eq!(
            sampler
                .edited_logits(logits(&[2.0, 1.5]), sampler_host::Pair::new(0, slot))
                .unwrap(),
            sampler_tests::oracle::edit(&recorded, &[2.0, 1.5]).unwrap()
        );
        tokens
    })
}

#[test]
fn each_position_is_penalised_for_the_tokens_before_it() {
    let (request, rows) = (
        Request::new(SamplingParams::builder().frequency_penalty(1.0)),
        [2.0, 1.5].repeat(3),
    );
    for claimed in [None, Some(&rows[..]), Some(&[9.0, 0.0, 9.0, 0.0])] {
        assert_eq!(verify(&request, 8, &rows, claimed, &[0, 0]), Ok(vec![0, 1]));
    }
}

#[test]
fn a_draft_token_that_a_filter_cuts_is_always_rejected() {
    let rows = [0.9f32, 0.1, 0.9, 0.1].map(f32::ln);
    for seed in 0..16 {
        for claimed in [None, Some(&[0.0, 0.0][..]), Some(&rows)] {
            assert_eq!(
                verify(
                    &Request::new(sampling(seed).min_p(0.5)),
                    8,
                    &rows,
                    claimed,
                    &[1]
                ),
                Ok(vec![0])
            );
        }
    }
}

#[test]
fn a_draft_that_fails_at_any_position_records_nothing() {
    let (request, good) = (
        Request::new(sampling(1).frequency_penalty(0.25)),
        [0.0, BAN].repeat(3),
    );
    assert_eq!(
        verify(&request, 3, &good, Some(&good), &[0, 0]),
        Ok(vec![0; 3])
    );
    assert_eq!(
        verify(&request, 2, &good, Some(&good), &[0, 0]),
        Err(RowError::HistoryFull)
    );
    for position in 0..3 {
        for (value, error) in [
            (f32::NAN, RowError::InvalidLogit),
            (BAN, RowError::NothingAllowed),
        ] {
            let mut bad = good.clone();
            bad[2 * position] = value;
            assert_eq!(verify(&request, 8, &bad, None, &[0, 0]), Err(error));
            assert_eq!(verify(&request, 8, &bad, Some(&good), &[0, 0]), Err(error));
            // The draft model has no row after its last token.
            let expected = if position < 2 {
                Err(RowError::InvalidDraft)
            } else {
                Ok(vec![0; 3])
            };
            assert_eq!(verify(&request, 8, &good, Some(&bad), &[0, 0]), expected);
        }
    }
}

#[test]
fn ragged_drafts_find_their_own_rows_in_logits_of_different_types() {
    let one_hot = |ids: &[usize]| {
        ids.iter()
            .flat_map(|&id| (0..4).map(move |column| if column == id { 0.0 } else { BAN }))
            .collect::<Vec<_>>()
    };
    let target = one_hot(&[3, 1, 2, 0, 2, 2, 1]);
    let claimed: Vec<_> = one_hot(&[2, 3, 1, 2])
        .into_iter()
        .map(sampler_host::bf16::from_f32)
        .collect();
    for backend in Backend::all() {
        let mut sampler = backend.build(Capacity::new(4).slots(3).draft_len(2));
        let slots = [(); 3].map(|()| {
            sampler
                .insert(&Request::new(sampling(1)).sequence())
                .unwrap()
        });
        let drafts = [
            Draft::new(slots[0], &[2, 3], 4).with_draft_row(0),
            Draft::new(slots[1], &[], 0),
            Draft::new(slots[2], &[1, 2], 1).with_draft_row(2),
        ];
        let rule = Acceptance::Rejection(Logits::new(&claimed, 4).unwrap());
        let verdicts = sampler
            .verify(Logits::new(&target, 4).unwrap(), &drafts, rule)
            .unwrap();
        let emitted: Vec<Vec<u32>> = verdicts
            .iter()
            .map(|verdict| verdict.unwrap().tokens().collect())
            .collect();
        assert_eq!(emitted, [vec![2, 2], vec![3], vec![1, 2, 0]]);
    }
}
