//! Random sessions of many steps, in which every back end must follow the oracle and each other.

use std::fmt::Debug;

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use sampler_host::{
    Acceptance, BatchSampler, Draft, Logits, Pair, RowError, Sampler, Sequence, SlotId, StagedRows,
};
use sampler_tests::generate::{self, MaskRecipe, Random, RequestRecipe, RowRecipe};
use sampler_tests::oracle::{self, Expected};
use sampler_tests::{Backend, Report, Request, Scope, for_all, outcomes};

use crate::{BAN, roomy};

const SLOTS: usize = 4;

/// Something to do. An action on one sequence gets its number beside it.
#[derive(Clone, Debug)]
enum Action {
    /// The seed picks the pairs, their rows, and those that go through a processor.
    Sample(RowRecipe, u64),
    /// The seed makes the drafts. The flag asks for rejection sampling.
    Verify(RowRecipe, u64, bool),
    Insert(Box<RequestRecipe>),
    Remove,
    Fork(u32),
    Push(u32),
    RollBack(usize),
    /// Takes all parameters, or with the flag only those that leave the slot's tables alone.
    SetParams(Box<RequestRecipe>, bool),
    SetMask(Option<MaskRecipe>),
    /// Each back end saves the sequence as JSON and hands it to the next.
    Move,
}

fn action(vocab: usize) -> impl Strategy<Value = Action> {
    let request = || generate::request(vocab).prop_map(Box::new);
    prop_oneof![
        12 => (generate::row(), any::<u64>()).prop_map(|(row, seed)| Action::Sample(row, seed)),
        3 => (generate::row(), any::<(u64, bool)>()).prop_map(|(row, (seed, rejects))| Action::Verify(row, seed, rejects)),
        2 => request().prop_map(Action::Insert),
        1 => Just(Action::Remove),
        1 => any::<u32>().prop_map(Action::Fork),
        3 => generate::token(vocab).prop_map(Action::Push),
        3 => (0..8usize).prop_map(Action::RollBack),
        2 => (request(), any::<bool>()).prop_map(|(request, is_light)| Action::SetParams(request, is_light)),
        2 => weighted(0.6, generate::mask()).prop_map(Action::SetMask),
        1 => Just(Action::Move),
    ]
}

/// One back end, and its slot for each of the session's requests.
struct Seat {
    backend: Backend,
    sampler: Box<dyn BatchSampler>,
    slots: Vec<SlotId>,
}

struct Session {
    vocab: usize,
    requests: Vec<Request>,
    seats: Vec<Seat>,
}

/// Raises some tokens, bans others, tries to lift every ban, and now and then fails.
fn process(row: &mut [f32], seed: u64) {
    let mut random = Random(seed);
    for logit in row.iter_mut() {
        *logit = match random.below(8) {
            0 => BAN,
            1 => 3.0,
            _ => (*logit * 0.5).max(-200.0),
        };
    }
    if random.below(16) == 0 {
        row[random.below(row.len())] = random.pick(&[f32::NAN, f32::INFINITY]);
    }
}

impl Session {
    fn on_all<T: PartialEq + Debug>(&mut self, mut work: impl FnMut(&mut Seat) -> T) -> T {
        let result = work(&mut self.seats[0]);
        for seat in &mut self.seats[1..] {
            assert_eq!(
                work(seat),
                result,
                "{:?} differs from the first back end",
                seat.backend
            );
        }
        result
    }

    fn rows(&self, recipe: RowRecipe, count: usize) -> Vec<f32> {
        let row = |number| {
            RowRecipe {
                seed: recipe.seed.wrapping_add(number),
                ..recipe
            }
            .build(self.vocab)
        };
        (0..count as u64).flat_map(row).collect()
    }

    fn insert(&mut self, request: Request) {
        let sequence = request.sequence();
        self.on_all(|seat| seat.slots.push(seat.sampler.insert(&sequence).unwrap()));
        self.requests.push(request);
    }

    fn act(&mut self, number: usize, action: Action) {
        let (vocab, live) = (self.vocab, self.requests.len());
        let (at, request) = (number % live, &mut self.requests[number % live]);
        match action {
            Action::Sample(recipe, seed) => self.sample(recipe, Random(seed)),
            Action::Verify(recipe, seed, rejects) => self.verify(recipe, Random(seed), rejects),
            Action::Insert(recipe) if live < SLOTS => self.insert(recipe.build()),
            Action::Fork(index) if live < SLOTS => {
                let copy = Request {
                    index,
                    ..request.clone()
                };
                self.requests.push(copy);
                self.on_all(|seat| {
                    seat.slots
                        .push(seat.sampler.fork(seat.slots[at], index).unwrap())
                });
            }
            Action::Remove | Action::Insert(_) | Action::Fork(_) if live > 1 => {
                self.requests.remove(at);
                self.on_all(|seat| seat.sampler.remove(seat.slots.remove(at)).unwrap());
            }
            Action::Remove | Action::Insert(_) | Action::Fork(_) => {}
            Action::Push(token) => {
                request.output.push(token);
                self.on_all(|seat| seat.sampler.push(seat.slots[at], token).unwrap());
            }
            Action::RollBack(count) => {
                let count = count.min(request.output.len());
                request.output.truncate(request.output.len() - count);
                self.on_all(|seat| seat.sampler.roll_back(seat.slots[at], count).unwrap());
            }
            Action::SetParams(recipe, is_light) => {
                let (old, new) = (&mut request.fields, recipe.build().fields);
                if is_light {
                    (old.temperature, old.top_k, old.top_p) =
                        (new.temperature, new.top_k, new.top_p);
                    (old.repetition_penalty, old.min_tokens) =
                        (new.repetition_penalty, new.min_tokens);
                    // The named tokens share the room for logprobs, so they change with them.
                    (old.logprobs, old.logprob_token_ids) = (new.logprobs, new.logprob_token_ids);
                    old.seed = new.seed;
                } else {
                    *old = new;
                }
                let params = request.params();
                self.on_all(|seat| seat.sampler.set_params(seat.slots[at], &params).unwrap());
            }
            Action::SetMask(recipe) => {
                let mask = recipe.map(|recipe| recipe.build(vocab));
                request.mask.clone_from(&mask);
                self.on_all(|seat| {
                    seat.sampler
                        .set_mask(seat.slots[at], mask.as_deref())
                        .unwrap()
                });
            }
            Action::Move => self.hand_on(at),
        }
    }

    fn hand_on(&mut self, at: usize) {
        let store = |seat: &mut Seat| {
            serde_json::to_string(&seat.sampler.save(seat.slots[at]).unwrap()).unwrap()
        };
        let mut stored: Vec<String> = self.seats.iter_mut().map(store).collect();
        stored.rotate_right(1);
        for (seat, text) in self.seats.iter_mut().zip(stored) {
            seat.sampler.remove(seat.slots[at]).unwrap();
            seat.slots[at] = seat
                .sampler
                .insert(&serde_json::from_str(&text).unwrap())
                .unwrap();
        }
    }

    fn sample(&mut self, recipe: RowRecipe, mut random: Random) {
        let (vocab, mut values) = (self.vocab, self.rows(recipe, 2));
        if random.below(20) == 0 {
            values[random.below(2 * vocab)] = f32::NAN;
        }
        // For each pair, its request and its row, unless it is skipped.
        let choose = |at| (random.below(6) != 0).then(|| (at, random.below(2)));
        let mut plan: Vec<_> = (0..self.requests.len()).map(choose).collect();
        plan.sort_by_cached_key(|_| random.word());
        let uses_processor = random.below(4) == 0;
        let opts_in =
            |&pair: &usize| uses_processor && plan[pair].is_some() && random.below(3) != 0;
        let opted: Vec<usize> = (0..plan.len()).rev().filter(opts_in).collect();
        let seed_of = |pair: usize| random.0 ^ pair as u64;

        let logits = Logits::new(&values, vocab).unwrap();
        let results = self.on_all(|Seat { sampler, slots, .. }| {
            let pair = |choice: &Option<(usize, usize)>| {
                choice.map_or(Pair::SKIP, |(at, row)| Pair::new(row, slots[at]))
            };
            let pairs: Vec<_> = plan.iter().map(pair).collect();
            let mut processor = |rows: &mut StagedRows| {
                rows.slices()?
                    .zip(&opted)
                    .for_each(|(row, &pair)| process(row, seed_of(pair)));
                Ok(())
            };
            outcomes(match uses_processor {
                true => sampler
                    .sample_with(logits, &pairs, &opted, &mut processor)
                    .unwrap(),
                false => sampler.sample(logits, &pairs).unwrap(),
            })
        });
        assert_eq!(results.len(), plan.len());
        for (pair, (outcome, choice)) in results.into_iter().zip(&plan).enumerate() {
            let Some((at, row)) = *choice else {
                assert_eq!(outcome, Err(RowError::Skipped));
                continue;
            };
            let (request, row) = (&mut self.requests[at], &values[row * vocab..][..vocab]);
            let expected = match opted.contains(&pair) {
                true => Expected::with_processor(request, row, |row| process(row, seed_of(pair))),
                false => Expected::new(request, row),
            };
            oracle::check(&expected, &outcome);
            request.output.extend(outcome.map(|report| report.token));
        }
    }

    /// Up to three tokens that a draft model with these rows would propose. One may be spoiled.
    fn draft(&self, request: &Request, rows: &[f32], random: &mut Random) -> Vec<u32> {
        let mut drafter = Sampler::from_sequence(request.sequence());
        let propose = |row| {
            drafter
                .sample(row)
                .ok()
                .inspect(|&token| drafter.accept(token).unwrap())
        };
        let mut tokens: Vec<u32> = rows
            .chunks(self.vocab)
            .take(random.below(4))
            .map_while(propose)
            .collect();
        if let Some(token) = tokens.get_mut(random.below(8)) {
            *token = random.below(self.vocab) as u32;
        }
        tokens
    }

    fn verify(&mut self, recipe: RowRecipe, mut random: Random, rejects: bool) {
        let (vocab, target) = (self.vocab, self.rows(recipe, 4));
        let blur = random.pick(&[0.0, 0.3, 2.0]);
        let guessed: Vec<f32> = target
            .iter()
            .map(|logit| logit + blur * random.bell())
            .collect();
        let drafts: Vec<_> = self
            .requests
            .iter()
            .map(|request| self.draft(request, &guessed, &mut random))
            .collect();
        let rule = match rejects {
            true => Acceptance::Rejection(Logits::new(&guessed, vocab).unwrap()),
            false => Acceptance::Match,
        };
        let verdicts = self.on_all(|Seat { sampler, slots, .. }| {
            let drafts: Vec<_> = slots
                .iter()
                .zip(&drafts)
                .map(|(&slot, tokens)| Draft::new(slot, tokens, 0))
                .collect();
            let verdicts = sampler
                .verify(Logits::new(&target, vocab).unwrap(), &drafts, rule)
                .unwrap();
            let own = |verdict: sampler_host::Verdict| {
                verdict.draws().map(Report::from).collect::<Vec<_>>()
            };
            verdicts
                .iter()
                .map(|verdict| verdict.map(own))
                .collect::<Vec<_>>()
        });
        for ((request, draft), verdict) in self.requests.iter_mut().zip(&drafts).zip(verdicts) {
            match verdict {
                Ok(reports) => follow_verdict(
                    request,
                    draft,
                    &reports,
                    target.chunks(vocab).zip(guessed.chunks(vocab)),
                    rejects,
                ),
                Err(error) => {
                    let rows = if error == RowError::InvalidDraft {
                        &guessed
                    } else {
                        &target
                    };
                    let fails = |(position, row): (usize, &[f32])| {
                        let output = [&request.output, &draft[..position]].concat();
                        Expected::new(
                            &Request {
                                output,
                                ..request.clone()
                            },
                            row,
                        )
                        .is_err()
                    };
                    assert!(
                        (0..=draft.len()).zip(rows.chunks(vocab)).any(fails),
                        "{error} has no cause"
                    );
                }
            }
        }
    }

    fn check_saved(&mut self) {
        for (at, mut request) in self.requests.clone().into_iter().enumerate() {
            request
                .mask
                .iter_mut()
                .for_each(|mask| mask.truncate(self.vocab.div_ceil(32)));
            let saved: Sequence = self.on_all(|seat| seat.sampler.save(seat.slots[at]).unwrap());
            assert_eq!(saved, request.sequence());
        }
    }
}

fn follow_verdict<'a>(
    request: &mut Request,
    draft: &[u32],
    reports: &[Report],
    rows: impl Iterator<Item = (&'a [f32], &'a [f32])>,
    rejects: bool,
) {
    let (last, accepted) = reports.split_last().expect("a verdict has a token");
    assert!(
        accepted
            .iter()
            .map(|report| &report.token)
            .eq(&draft[..accepted.len()])
    );
    assert!(
        rejects || draft.get(accepted.len()) != Some(&last.token),
        "a matching token was not accepted"
    );
    for (position, (report, (row, guessed))) in reports.iter().zip(rows).enumerate() {
        let expected = Expected::new(request, row).unwrap();
        expected.check_logprobs(report);
        match (rejects, draft.get(position)) {
            (false, _) => expected.check(report),
            (true, None) => expected.check_bonus(report.token),
            (true, Some(&proposed)) => {
                let redrawn = (position == accepted.len()).then_some(report.token);
                expected.check_rejection(
                    &Expected::new(request, guessed).unwrap(),
                    proposed,
                    redrawn,
                );
            }
        }
        request.output.push(report.token);
    }
}

#[test]
fn every_back_end_follows_the_oracle_through_any_session() {
    let sessions = |scope: &Scope| {
        generate::vocab(scope.max_vocab / 4).prop_flat_map(|vocab| {
            (
                Just(vocab),
                generate::request(vocab),
                vec((0..12usize, action(vocab)), 1..60),
            )
        })
    };
    for_all(150, sessions, |scope, (vocab, first, actions)| {
        let seat = |&backend: &Backend| Seat {
            backend,
            sampler: backend.build(roomy(vocab, SLOTS)),
            slots: Vec::new(),
        };
        let mut session = Session {
            vocab,
            requests: Vec::new(),
            seats: scope.backends.iter().map(seat).collect(),
        };
        session.insert(first.build());
        for (step, (number, action)) in (0..).zip(actions) {
            scope
                .backends
                .iter()
                .for_each(|backend| backend.shuffle_blocks(step));
            session.act(number, action);
        }
        session.check_saved();
    });
}
