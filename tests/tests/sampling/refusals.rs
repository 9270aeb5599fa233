//! Bad calls and bad parameters get an error that names the cause, and change nothing.

use sampler_host::{
    Acceptance, BatchSampler, Capacity, Draft, Logits, Pair, Result, Sampler, SamplerConfig,
    SamplingParams, SamplingParamsBuilder, Sequence, SlotId, StagedRows,
};
use sampler_tests::generate::{RowRecipe, Shape};
use sampler_tests::{Backend, Request, outcomes};

use crate::{assert_refused, sampling};

const VOCAB: usize = 40;

fn sequence(fields: SamplingParamsBuilder) -> Sequence {
    Sequence::new(fields.build().unwrap())
}

/// Parameters that do not fit the sampler of this file, and what the refusal says.
fn misfits() -> [(SamplingParamsBuilder, &'static str); 10] {
    [
        (
            sampling(0).logit_bias([(40, 1.0)]),
            "`logit_bias` has token id 40",
        ),
        (
            sampling(0).bad_token_ids([u32::MAX]),
            "`bad_token_ids` has token id 4294967295",
        ),
        (
            sampling(0).bad_token_sequences([[40, 1]]),
            "`bad_token_sequences` has token id 40",
        ),
        (sampling(0).end_id(40), "`end_id` has token id 40"),
        (
            sampling(0).stop_token_ids([1, 41]),
            "`stop_token_ids` has token id 41",
        ),
        (
            sampling(0).top_p_reset_ids(40),
            "`top_p_reset_ids` has token id 40",
        ),
        (
            sampling(0).embedding_bias([0.0; 39]),
            "`embedding_bias` has length 39",
        ),
        (
            sampling(0).embedding_bias([0.0; 40]),
            "for `embedding_bias`",
        ),
        (sampling(0).logprobs(3), "capacity of 3 for `logprobs`"),
        (
            sampling(0).bad_token_ids([1, 2, 3]),
            "capacity of 3 for `rule_ids`",
        ),
    ]
}

fn refuse_updates(sampler: &mut dyn BatchSampler, slot: SlotId, freed: SlotId) {
    for (fields, words) in misfits() {
        assert_refused(
            sampler.set_params(slot, &fields.clone().build().unwrap()),
            words,
        );
        assert_refused(sampler.insert(&sequence(fields)), words);
    }
    let plain = || sequence(sampling(0));
    assert_refused(
        sampler.insert(&plain().with_prompt([40])),
        "`prompt` has token id 40",
    );
    assert_refused(
        sampler.insert(&plain().with_output([0, 99])),
        "`output` has token id 99",
    );
    assert_refused(
        sampler.insert(&plain().with_prompt([0; 9])),
        "capacity of 9 for `history`",
    );
    assert_refused(
        sampler.insert(&plain().with_mask([1])),
        "`mask` has length 1",
    );
    assert_refused(sampler.set_mask(slot, Some(&[1; 3])), "`mask` has length 3");
    assert_refused(sampler.push(slot, 40), "token id 40");
    assert_refused(sampler.roll_back(slot, usize::MAX), "can be rolled back");

    assert_refused(sampler.remove(freed), "not in use");
    assert_refused(sampler.fork(freed, 1), "not in use");
    assert_refused(sampler.push(freed, 0), "not in use");
    assert_refused(sampler.roll_back(freed, 0), "not in use");
    assert_refused(sampler.set_mask(freed, None), "not in use");
    assert_refused(
        sampler.set_params(freed, &SamplingParams::default()),
        "not in use",
    );
    assert_refused(sampler.save(freed), "not in use");

    let filler = sampler.insert(&plain()).unwrap();
    assert_refused(sampler.insert(&plain()), "capacity of 4 for `slots`");
    assert_refused(sampler.fork(slot, 1), "capacity of 4 for `slots`");
    sampler.remove(filler).unwrap();
}

fn refuse_steps(
    sampler: &mut dyn BatchSampler,
    logits: Logits,
    [a, b]: [SlotId; 2],
    freed: SlotId,
) {
    let narrow = Logits::new(&[0f32; 78], 39).unwrap();
    // A good pair comes first, so that a refusal halfway through would show.
    let (good, other) = (Pair::new(0, a), Pair::new(1, b));
    assert_refused(sampler.sample(narrow, &[good]), "`logits` has length 39");
    assert_refused(
        sampler.sample(logits, &[good, Pair::new(1, a)]),
        "named twice",
    );
    assert_refused(
        sampler.sample(logits, &[good, Pair::new(1, freed)]),
        "not in use",
    );
    assert_refused(
        sampler.sample(logits, &[good, Pair::new(2, b)]),
        "row 2 is named",
    );
    assert_refused(
        sampler.sample(logits, &[good, Pair::new(1 << 32, b)]),
        "is named",
    );
    assert_refused(
        sampler.sample(logits, &[good, other, Pair::SKIP, Pair::SKIP]),
        "capacity of 4 for `batch`",
    );
    assert_refused(sampler.distribution(logits, Pair::SKIP), "skipped");
    assert_refused(
        sampler.edited_logits(logits, Pair::new(0, freed)),
        "not in use",
    );

    let mut failing = |rows: &mut StagedRows| {
        rows.slices()?.for_each(|row| row.fill(0.0));
        Err("out of ideas".into())
    };
    let pairs = [good, other, Pair::SKIP];
    for (opted, words) in [
        (&[0][..], "out of ideas"),
        (&[3], "past the last"),
        (&[2], "skipped"),
        (&[1, 1], "twice"),
        (&[0, 1, 2], "`processed_rows`"),
    ] {
        assert_refused(
            sampler.sample_with(logits, &pairs, opted, &mut failing),
            words,
        );
    }

    assert_refused(sampler.score(logits, &[0], 0), "`tokens` has length 1");
    assert_refused(sampler.score(logits, &[0, 40], 0), "token id 40");
    assert_refused(sampler.score(logits, &[0, 1], 3), "`logprobs`");
    assert_refused(sampler.score(narrow, &[0, 1], 0), "`logits` has length 39");

    let rejection = Acceptance::Rejection(logits);
    let drafts = [
        (Draft::new(a, &[], 0), Acceptance::Match, "named twice"),
        (Draft::new(freed, &[], 0), Acceptance::Match, "not in use"),
        (
            Draft::new(b, &[40], 0),
            Acceptance::Match,
            "`draft` has token id 40",
        ),
        (Draft::new(b, &[1, 2], 0), Acceptance::Match, "`draft_len`"),
        (Draft::new(b, &[1], 1), Acceptance::Match, "row 2 is named"),
        (
            Draft::new(b, &[1], usize::MAX),
            Acceptance::Match,
            "is named",
        ),
        (
            Draft::new(b, &[1], 0).with_draft_row(2),
            rejection,
            "row 2 is named",
        ),
        (
            Draft::new(b, &[1], 0),
            Acceptance::Rejection(narrow),
            "has length 39",
        ),
    ];
    for (draft, rule, words) in drafts {
        assert_refused(
            sampler.verify(logits, &[Draft::new(a, &[1], 0), draft], rule),
            words,
        );
    }
}

#[test]
fn refused_calls_name_their_cause_and_change_nothing() {
    let values = RowRecipe::new(Shape::Broad, 1).build(2 * VOCAB);
    let logits = Logits::new(&values, VOCAB).unwrap();
    let capacity = Capacity::new(VOCAB)
        .slots(3)
        .history(8)
        .logprobs(2)
        .rule_ids(2)
        .draft_len(1)
        .processed_rows(2);
    let request = Request::new(sampling(1).presence_penalty(0.5).logprobs(2))
        .after(&[1, 2], &[3])
        .masked(&[!1, !0]);
    for backend in Backend::all() {
        let [refused, undisturbed] = [true, false].map(|makes_bad_calls| {
            let mut sampler = backend.build(capacity);
            // Its room is used again below, but its id must stay dead.
            let freed = sampler.insert(&request.sequence()).unwrap();
            sampler.remove(freed).unwrap();
            let slots = [0, 1].map(|index| {
                sampler
                    .insert(&request.sequence().with_index(index))
                    .unwrap()
            });
            if makes_bad_calls {
                refuse_updates(&mut *sampler, slots[0], freed);
                refuse_steps(&mut *sampler, logits, slots, freed);
            }
            let draws = outcomes(
                sampler
                    .sample(logits, &slots.map(|slot| Pair::new(0, slot)))
                    .unwrap(),
            );
            (draws, slots.map(|slot| sampler.save(slot).unwrap()))
        });
        assert_eq!(refused, undisturbed, "{backend:?}");
    }
}

#[test]
fn a_push_or_roll_back_past_the_history_is_refused() {
    let full = Request::default().after(&[0, 0], &[1]).sequence();
    for backend in Backend::all() {
        let mut sampler = backend.build(Capacity::new(2).history(3));
        let slot = sampler.insert(&full).unwrap();
        assert_refused(sampler.push(slot, 0), "capacity of 4 for `history`");
        assert_refused(sampler.roll_back(slot, 2), "can be rolled back");
        assert_eq!(sampler.save(slot).unwrap(), full);
    }
}

#[test]
fn floats_out_of_range_are_refused_by_name() {
    type Setter = fn(SamplingParamsBuilder, f32) -> SamplingParamsBuilder;
    let (below, above) = (0f32.next_down(), 1f32.next_up());
    let fields: [(&str, Setter, &[f32]); 10] = [
        (
            "temperature",
            SamplingParamsBuilder::temperature,
            &[-1.0, below, f32::NEG_INFINITY],
        ),
        ("top_p", SamplingParamsBuilder::top_p, &[below, above]),
        ("min_p", SamplingParamsBuilder::min_p, &[below, above]),
        (
            "top_p_decay",
            SamplingParamsBuilder::top_p_decay,
            &[0.0, above],
        ),
        (
            "top_p_min",
            SamplingParamsBuilder::top_p_min,
            &[below, above],
        ),
        (
            "repetition_penalty",
            SamplingParamsBuilder::repetition_penalty,
            &[0.0, -1.0],
        ),
        (
            "presence_penalty",
            SamplingParamsBuilder::presence_penalty,
            &[f32::NEG_INFINITY],
        ),
        (
            "frequency_penalty",
            SamplingParamsBuilder::frequency_penalty,
            &[f32::NEG_INFINITY],
        ),
        (
            "embedding_bias",
            |fields, value| fields.embedding_bias([0.0, value]),
            &[],
        ),
        (
            "logit_bias",
            |fields, value| fields.logit_bias([(3, value)]),
            &[],
        ),
    ];
    for (name, set, values) in fields {
        for &value in values.iter().chain(&[f32::NAN, f32::INFINITY]) {
            assert_refused(
                set(SamplingParams::builder(), value).build(),
                &format!("`{name}` must be"),
            );
        }
    }
    assert_refused(
        sampling(0).bad_token_sequences([[0; 0]]).build(),
        "`bad_token_sequences` has an empty",
    );
}

#[test]
fn a_config_is_refused_by_its_own_names() {
    let (nan, config) = (f32::NAN, SamplerConfig::default());
    let configs = [
        (
            "`temperature`",
            SamplerConfig {
                temperature: nan,
                ..config
            },
        ),
        (
            "`top_p`",
            SamplerConfig {
                top_p: nan,
                ..config
            },
        ),
        (
            "`min_p`",
            SamplerConfig {
                min_p: nan,
                ..config
            },
        ),
        (
            "`penalty_repeat`",
            SamplerConfig {
                penalty_repeat: 0.0,
                ..config
            },
        ),
        (
            "`penalty_freq`",
            SamplerConfig {
                penalty_freq: nan,
                ..config
            },
        ),
        (
            "`penalty_present`",
            SamplerConfig {
                penalty_present: nan,
                ..config
            },
        ),
    ];
    for (name, config) in configs {
        assert_refused(Sampler::new(config), name);
    }
}

#[test]
fn logits_that_are_not_whole_rows_are_refused() {
    let values = [0f32; 10];
    let rows =
        |vocab, stride| -> Result<usize> { Ok(Logits::strided(&values, vocab, stride)?.rows()) };
    assert_refused(rows(0, 5), "`vocab`");
    assert_refused(rows(5, 4), "`stride`");
    assert_refused(rows(3, 3), "end within a row");
    assert_refused(rows(11, 11), "end within a row");
    assert_eq!(
        [(2, 4), (3, 5), (10, usize::MAX)].map(|(vocab, stride)| rows(vocab, stride).unwrap()),
        [3, 2, 1]
    );
    assert_refused(
        Logits::new(&values, 5).unwrap().slice(1, usize::MAX),
        "the logits have 2 rows",
    );
}
