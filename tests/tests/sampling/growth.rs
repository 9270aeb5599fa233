//! A sampler that grows goes on as one that had the room from the start.

use proptest::prelude::*;
use sampler_host::{BatchSampler, Capacity, Pair, RowError, Sequence, limits};
use sampler_tests::{Backend, Scope, for_all, generate, one_row, outcomes};

use crate::{assert_refused, roomy, sampling, tokens};

#[test]
fn any_request_goes_on_unchanged() {
    let cases = |scope: &Scope| {
        generate::vocab(scope.max_vocab)
            .prop_flat_map(|vocab| (Just(vocab), generate::row(), generate::request(vocab)))
    };
    for_all(48, cases, |scope, (vocab, row, request)| {
        let (row, request) = (row.build(vocab), request.build());
        // Three steps fill the small sampler. The roll-back then reaches to before the growth.
        let session = |mut sampler: Box<dyn BatchSampler>| {
            let slot = sampler.insert(&request.sequence()).unwrap();
            let mut drawn = Vec::new();
            for step in 0..8 {
                if step == 3 {
                    sampler.grow(roomy(vocab, 3)).unwrap();
                }
                if step == 5 {
                    let count = drawn.iter().flatten().count().min(4);
                    sampler.roll_back(slot, count).unwrap();
                }
                let draws = sampler.sample(one_row(&row), &[Pair::new(0, slot)]);
                drawn.extend(outcomes(draws.unwrap()));
            }
            (drawn, sampler.save(slot).unwrap())
        };
        let expected = session(Backend::fastest().build(roomy(vocab, 3)));
        for backend in &scope.backends {
            let grown = session(backend.build(request.capacity(vocab, 3)));
            assert_eq!(grown, expected, "{backend:?}");
        }
    });
}

#[test]
fn ids_stay_as_they_were_and_the_new_room_can_be_used() {
    for backend in Backend::all() {
        let mut sampler = backend.build(Capacity::new(3).slots(2).history(1).logprobs(0));
        let plain = Sequence::new(sampling(1).build().unwrap());
        let removed = sampler.insert(&plain).unwrap();
        let masked = sampler.insert(&plain.clone().with_prompt([0])).unwrap();
        sampler.set_mask(masked, Some(&[0b100])).unwrap();
        sampler.remove(removed).unwrap();

        let larger = sampler.capacity().slots(3).history(2).logprobs(2);
        sampler.grow(larger).unwrap();
        assert_eq!(*sampler.capacity(), larger);
        let reporting = Sequence::new(sampling(2).logprobs(2).build().unwrap());
        let [second, third] = [(); 2].map(|()| sampler.insert(&reporting).unwrap());
        assert_refused(sampler.insert(&plain), "`slots`");
        assert_refused(sampler.save(removed), "not in use");

        let pairs = [masked, second, third].map(|slot| Pair::new(0, slot));
        let row = [99.0, 50.0, 0.0];
        let draws = sampler.sample(one_row(&row), &pairs).unwrap();
        assert_eq!(tokens(draws), [Ok(2), Ok(0), Ok(0)]);
        assert_eq!(draws.get(2).unwrap().top().len(), 2);
        let draws = sampler.sample(one_row(&row), &pairs[..1]).unwrap();
        assert_eq!(tokens(draws), [Err(RowError::HistoryFull)]);
    }
}

#[test]
fn a_slot_with_less_room_keeps_it() {
    let mut sampler = Backend::fastest().build(Capacity::new(3).history(4));
    let sequence = Sequence::new(sampling(1).build().unwrap()).with_prompt([0]);
    let slot = sampler.insert_with_room(&sequence, 1).unwrap();
    sampler.grow(sampler.capacity().history(8)).unwrap();
    assert_refused(sampler.push(slot, 0), "`history`");
}

#[test]
fn nothing_may_shrink() {
    let old = roomy(3, 2);
    for backend in Backend::unthreaded() {
        let mut sampler = backend.build(old);
        for (new, words) in [
            (roomy(4, 2), "`vocab` cannot change from 3 to 4"),
            (old.slots(1).batch(2), "`slots` cannot shrink from 2 to 1"),
            (old.batch(1).processed_rows(1), "`batch` cannot shrink"),
            (old.history(1), "`history` cannot shrink"),
            (old.logprobs(1), "`logprobs` cannot shrink"),
            (old.rule_ids(1), "`rule_ids` cannot shrink"),
            (old.embedding_bias(false), "`embedding_bias` cannot shrink"),
            (old.draft_len(1), "`draft_len` cannot shrink"),
            (old.processed_rows(1), "`processed_rows` cannot shrink"),
            (old.slots(limits::MAX_BATCH + 1), "`slots`"),
        ] {
            assert_refused(sampler.grow(new), words);
            assert_eq!(*sampler.capacity(), old);
        }
    }
}
