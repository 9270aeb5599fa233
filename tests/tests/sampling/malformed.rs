//! Damaged text and senseless calls: an error or a sound result, never a panic.

use proptest::collection::vec;
use proptest::prelude::*;
use sampler_host::{
    Acceptance, BatchSampler, Capacity, Draft, Logits, Pair, Result, Sampler, SamplingParams,
    SamplingParamsBuilder, Sequence, SlotId, StagedRows,
};
use sampler_tests::generate::{self, Random, RequestRecipe};
use sampler_tests::{Backend, Scope, for_all, outcomes};
use serde_json::{Value, json};

use crate::{agreed, assert_refused, sampling};

const VOCAB: usize = 70;
const ROW: [f32; VOCAB] = [0.5; VOCAB];

fn odd_value(random: &mut Random) -> Value {
    let values = json!([
        null, true, -1, 0, 1, 2, 69, 70, 257, 1025, 4_194_304, u32::MAX, 1u64 << 32, u64::MAX, -0.0, 0.5, 1e-50, 1e39, -1e39,
        "", "NaN", "-Infinity", "raw", [], [[]], [70], [null], [[1, 2], 3], {}, {"1": 2}, {"-1": 0}, {"70": "-inf"}
    ]);
    let values = values.as_array().unwrap();
    values[random.below(values.len())].clone()
}

/// Replaces, removes or adds something at a random depth.
fn damage_tree(value: &mut Value, random: &mut Random) {
    let choice = random.below(12);
    match value {
        Value::Object(fields) if !fields.is_empty() && choice > 0 => {
            let key = fields
                .keys()
                .nth(random.below(fields.len()))
                .unwrap()
                .clone();
            match choice {
                1 => _ = fields.remove(&key),
                2 => _ = fields.insert(key + "s", odd_value(random)),
                _ => damage_tree(&mut fields[&key], random),
            }
        }
        Value::Array(items) if !items.is_empty() && choice > 3 => {
            let place = random.below(items.len());
            match choice {
                4 => items.truncate(place),
                5 => items.push(odd_value(random)),
                _ => damage_tree(&mut items[place], random),
            }
        }
        _ => *value = odd_value(random),
    }
}

fn damaged(mut value: Value, seed: u64) -> Vec<u8> {
    let mut random = Random(seed);
    (0..=random.below(2)).for_each(|_| damage_tree(&mut value, &mut random));
    let mut text = value.to_string().into_bytes();
    let place = random.below(text.len());
    match random.below(12) {
        0 => text.truncate(place),
        1 => text[place] = random.word() as u8,
        2 => text.insert(place, random.pick(b"9-.e[{\"")),
        _ => {}
    }
    text
}

/// A sampler that was let through must draw sound tokens or refuse, and must survive a round trip.
fn exercise(mut sampler: Sampler) {
    let stored = serde_json::to_string(&sampler).unwrap();
    assert_eq!(
        serde_json::from_str::<Sampler>(&stored)
            .unwrap()
            .to_sequence(),
        sampler.to_sequence()
    );
    let mut batch = Backend::fastest().build(crate::roomy(VOCAB, 1));
    let inserted = batch.insert(&sampler.to_sequence());
    let batched = inserted.and_then(|slot| {
        Ok(batch
            .sample(Logits::new(&ROW, VOCAB)?, &[Pair::new(0, slot)])?
            .get(0)?
            .token())
    });
    if let Ok(token) = sampler.sample(&ROW) {
        assert!((token as usize) < VOCAB);
        assert_eq!(batched.unwrap(), token);
        sampler.accept(token).unwrap();
        sampler.roll_back(1).unwrap();
    }
}

/// Feeds `read` damaged copies of what `write` gives, and checks that some pass and some do not.
fn feed(write: impl Fn(Sequence) -> Value, read: impl Fn(&[u8]) -> serde_json::Result<Sampler>) {
    let tally = std::cell::Cell::new((0, 0));
    let cases = |_: &Scope| (generate::request(VOCAB), vec(any::<u64>(), 8));
    for_all(150, cases, |_, (request, seeds): (RequestRecipe, _)| {
        let value = write(request.build().sequence());
        exercise(read(value.to_string().as_bytes()).unwrap());
        for seed in seeds {
            let (passed, all) = tally.get();
            tally.set((
                passed + u32::from(read(&damaged(value.clone(), seed)).map(exercise).is_ok()),
                all + 1,
            ));
        }
    });
    let (passed, all) = tally.get();
    assert!(
        all / 50 < passed && passed < all / 2,
        "{passed} of {all} damaged texts were read"
    );
}

#[test]
fn damaged_parameters() {
    feed(
        |sequence| json!(sequence.params()),
        |text| serde_json::from_slice(text).map(Sampler::with_params),
    );
}

#[test]
fn damaged_sequence_snapshots() {
    feed(
        |sequence| json!(sequence),
        |text| serde_json::from_slice(text).map(Sampler::from_sequence),
    );
}

#[test]
fn damaged_sampler_snapshots() {
    let write = |sequence| {
        let mut sampler = Sampler::from_sequence(sequence);
        _ = sampler.sample(&ROW);
        json!(sampler)
    };
    feed(write, |text| serde_json::from_slice(text));
}

#[test]
fn the_error_for_a_damaged_snapshot_names_the_damage() {
    let mut sampler = Sampler::with_params(sampling(1).build().unwrap());
    sampler.sample(&ROW).unwrap();
    let cases = [
        ("/version", json!(3), "version 3"),
        ("/sequence/version", json!(0), "version 0"),
        ("/vocab", json!(0), "`vocab`"),
        ("/vocab", json!(null), "no `vocab`"),
        ("/sequence/output", json!([70]), "`output` has token id 70"),
        ("/sequence/mask", json!([1]), "`mask` has length 1"),
        ("/sequence/params/top_p", json!(2), "`top_p`"),
        ("/sequence/params", json!({"top_q": 1}), "`top_q`"),
    ];
    for (path, value, words) in cases {
        let mut snapshot = json!(sampler);
        *snapshot.pointer_mut(path).unwrap() = value;
        assert_refused(serde_json::from_value::<Sampler>(snapshot), words);
    }
}

/// Arguments that are usually in range and often just outside it.
struct Arguments {
    random: Random,
    /// Every id that the sampler has issued, dead or alive.
    slots: Vec<SlotId>,
}

impl Arguments {
    fn size(&mut self, bound: usize) -> usize {
        match self.random.below(16) {
            0 => self
                .random
                .pick(&[bound, bound + 1, u32::MAX as usize, usize::MAX]),
            _ => self.random.below(bound),
        }
    }

    fn list<T>(&mut self, bound: usize, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.random.below(bound)).map(|_| item(self)).collect()
    }

    fn tokens(&mut self, bound: usize) -> Vec<u32> {
        self.list(bound, |this| this.size(VOCAB) as u32)
    }

    fn float(&mut self) -> f32 {
        match self.random.below(16) {
            0 => self.random.pick(&[
                f32::NAN,
                f32::INFINITY,
                f32::NEG_INFINITY,
                f32::MAX,
                -1.0,
                0.0,
            ]),
            _ => self.random.unit() as f32,
        }
    }

    fn slot(&mut self) -> SlotId {
        self.random
            .pick(&self.slots[self.slots.len().saturating_sub(4)..])
    }

    fn pair(&mut self) -> Pair {
        if self.random.below(8) == 0 {
            Pair::SKIP
        } else {
            Pair::new(self.size(3), self.slot())
        }
    }

    fn params(&mut self) -> Result<SamplingParams> {
        let fields = SamplingParamsBuilder::default()
            .temperature(self.float())
            .top_p(self.float())
            .presence_penalty(self.float());
        let fields = fields
            .top_k(self.size(VOCAB) as u32)
            .logprobs(self.size(5) as u32)
            .no_repeat_ngram_size(self.size(4) as u32);
        fields.bad_token_ids(self.tokens(4)).build()
    }

    /// Makes one call. Its result comes back as text, so that back ends can be compared.
    fn call(&mut self, sampler: &mut dyn BatchSampler) -> Result<String> {
        let mut values: Vec<f32> = (0..3 * VOCAB).map(|_| self.random.bell()).collect();
        values[self.random.below(3 * VOCAB)] = self.float();
        let vocab = if self.random.below(16) == 0 {
            self.size(VOCAB)
        } else {
            VOCAB
        };
        let (logits, slot) = (Logits::new(&values, vocab)?, self.slot());
        match self.random.below(12) {
            0 => {
                let sequence = Sequence::new(self.params()?)
                    .with_prompt(self.tokens(8))
                    .with_output(self.tokens(8));
                let sequence = sequence.with_step(self.size(9) as u32);
                self.slots.push(sampler.insert(&sequence)?);
            }
            1 => self.slots.push(sampler.fork(slot, 1)?),
            2 => sampler.remove(slot)?,
            3 => sampler.push(slot, self.size(VOCAB) as u32)?,
            4 => sampler.roll_back(slot, self.size(4))?,
            5 => sampler.set_params(slot, &self.params()?)?,
            6 => sampler.set_mask(
                slot,
                Some(&vec![
                    self.random.word() as u32;
                    self.random.pick(&[0, 2, 3, 3, 4])
                ]),
            )?,
            7 => {
                return Ok(format!(
                    "{:?}",
                    outcomes(sampler.sample(logits, &self.list(5, Self::pair))?)
                ));
            }
            8 => {
                let (pairs, opted, value) = (
                    self.list(4, Self::pair),
                    self.list(3, |this| this.size(2)),
                    self.float(),
                );
                let mut processor = |rows: &mut StagedRows| {
                    rows.slices()?.for_each(|row| row[0] = value);
                    Ok(())
                };
                return Ok(format!(
                    "{:?}",
                    outcomes(sampler.sample_with(logits, &pairs, &opted, &mut processor)?)
                ));
            }
            9 => {
                let logits = logits.slice(self.size(2), self.size(3))?;
                return Ok(format!(
                    "{:?}",
                    outcomes(sampler.score(logits, &self.tokens(3), self.size(5))?)
                ));
            }
            10 => {
                let tokens = self.tokens(4);
                let drafts = self.list(3, |this| {
                    Draft::new(this.slot(), &tokens, this.size(1)).with_draft_row(this.size(2))
                });
                let verdicts = sampler.verify(
                    logits,
                    &drafts,
                    self.random
                        .pick(&[Acceptance::Match, Acceptance::Rejection(logits)]),
                )?;
                let emitted = verdicts
                    .iter()
                    .map(|verdict| verdict.map(|verdict| verdict.tokens().collect::<Vec<_>>()));
                return Ok(format!("{:?}", emitted.collect::<Vec<_>>()));
            }
            _ => return Ok(format!("{:?}", sampler.distribution(logits, self.pair())?)),
        }
        Ok(String::new())
    }
}

fn make_senseless_calls(backends: &[Backend], seed: u64) {
    let capacity = Capacity::new(VOCAB)
        .slots(3)
        .history(12)
        .logprobs(4)
        .rule_ids(2)
        .draft_len(2)
        .processed_rows(1);
    let start = |backend: &Backend| {
        let mut sampler = backend.build(capacity);
        let slots = vec![
            sampler
                .insert(&Sequence::new(SamplingParams::default()))
                .unwrap(),
        ];
        (
            sampler,
            Arguments {
                random: Random(seed),
                slots,
            },
        )
    };
    let mut runs: Vec<_> = backends.iter().map(start).collect();
    let mut before = vec![Some(Sequence::new(SamplingParams::default()))];
    for _ in 0..80 {
        let mut runs = runs.iter_mut();
        let (result, after) = agreed(backends.iter().copied(), |_| {
            let (sampler, arguments) = runs.next().unwrap();
            let result = arguments
                .call(&mut **sampler)
                .map_err(|error| error.to_string());
            let saved = arguments.slots.iter().map(|&slot| sampler.save(slot).ok());
            (result, saved.collect::<Vec<_>>())
        });
        assert!(
            result.is_ok() || after == before,
            "{result:?} changed a slot"
        );
        before = after;
    }
}

#[test]
fn senseless_calls_are_refused_alike_everywhere_and_change_nothing() {
    for_all(
        60,
        |_| any::<u64>(),
        |scope, seed| make_senseless_calls(&scope.backends, seed),
    );
}
