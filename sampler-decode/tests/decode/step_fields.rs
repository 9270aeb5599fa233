//! The further filters, DRY, Mirostat and `logprob_token_ids`, as they pass through the loop.

use sampler_decode::sampler_host::{BatchSampler, Capacity, CpuSampler, Logits, Pair, Sequence};
use sampler_decode::{
    Allowed, Budget, DraftRule, Event, GenerationParams, Generator, GuideCompiler, Piece, Tokenizer,
};
use serde_json::json;

use crate::toy::{Toy, VOCAB, ids, log_softmax, tokenizer};
use crate::{assert_near, assert_refused, generator, outputs, params, run};

/// The tokens of an engine's own loop over one slot, which nothing ever moves or rebuilds.
fn own_loop(model: &Toy, request: &GenerationParams) -> Vec<u32> {
    let mut fields = request.sampling_params().unwrap().fields().clone();
    fields.dry_breaker_ids = request.dry_breakers(&tokenizer(), VOCAB).unwrap();
    let (sampling, mut text) = (fields.build().unwrap(), ids("a"));
    let mut sampler = CpuSampler::new(Capacity::new(VOCAB).fitting(&sampling)).unwrap();
    let slot = sampler
        .insert(&Sequence::new(sampling).with_prompt(&text[..]))
        .unwrap();
    let mut guide = GuideCompiler::new(&tokenizer(), VOCAB)
        .compile(request, &text, &[])
        .unwrap();
    for _ in 0..request.max_tokens {
        let token = match guide.allowed().unwrap() {
            Allowed::Forced(token) => sampler.push(slot, token).map(|()| token).unwrap(),
            _ => {
                let row = (model.law)(&text);
                let draws =
                    sampler.sample(Logits::new(&row, VOCAB).unwrap(), &[Pair::new(0, slot)]);
                draws.unwrap().get(0).unwrap().token()
            }
        };
        guide.accept(token).unwrap();
        text.push(token);
    }
    text.split_off(1)
}

#[test]
fn the_loop_gives_the_tokens_of_a_single_slot_with_or_without_guesses() {
    for fields in [
        json!({"temperature": 2, "temperature_last": true, "min_p": 0.05, "min_keep": 2, "xtc_probability": 0.5}),
        json!({"typical_p": 0.8, "dynatemp_range": 0.5, "top_n_sigma": 2, "eta_cutoff": 0.001}),
        json!({"temperature": 1, "dry_multiplier": 2, "dry_sequence_breakers": ["ab", "1"]}),
        json!({"temperature": 1, "allowed_token_ids": [2, 3, 5, 8]}),
        json!({"temperature": 4, "mirostat": 2, "mirostat_tau": 2}),
    ] {
        let (model, request) = (
            Toy::repetitive(0),
            params(fields.clone()).ignore_eos(true).max_tokens(60),
        );
        let expected = own_loop(&model, &request);
        let builder =
            || Generator::builder(model.clone(), tokenizer()).draft_model(Toy::repetitive(1), 3);
        for (mut generator, request) in [
            (generator(model.clone()), request.clone()),
            (
                generator(model.clone()),
                request.clone().lookahead_config(Default::default()),
            ),
            (builder().build().unwrap(), request.clone()),
        ] {
            assert_eq!(
                run(&mut generator, "a", &request).outputs[0].token_ids,
                expected,
                "{fields}"
            );
        }
        if request.mirostat.is_some() {
            let mut rejecting = builder().draft_rule(DraftRule::Rejection).build().unwrap();
            assert_eq!(
                run(&mut rejecting, "a", &request).outputs[0].token_ids,
                expected
            );
        }
    }
}

#[test]
fn mirostat_keeps_its_state_past_forced_tokens_larger_slots_and_larger_samplers() {
    let request = params(json!({
        "mirostat": 2, "mirostat_tau": 3, "max_tokens": 400, "ignore_eos": true, "logprob_token_ids": [4],
        "reasoning_end_str": "ND#E", "reasoning_budget_tokens": 20,
    }));
    let expected = own_loop(&Toy::chaotic(), &request);
    assert_eq!(expected[20..23], ids("ND#E"));

    let mut generator = generator(Toy::chaotic());
    let id = generator.submit("a", &request).unwrap();
    (0..50).for_each(|_| _ = generator.step());
    let wide = params(json!({"n": 9, "temperature": 1, "logprobs": 40, "max_tokens": 2}));
    generator.submit("a", &wide).unwrap();
    let finished = |event| match event {
        Event::Finished(result) if result.request_id == id => Some(result),
        _ => None,
    };
    let result = (0..400).flat_map(|_| generator.step()).find_map(finished);
    assert_eq!(result.unwrap().outputs[0].token_ids, expected);
}

#[test]
fn named_logprobs_come_with_drawn_and_forced_tokens() {
    let named: Vec<u32> = (0..VOCAB as u32).rev().collect();
    let request = |mode| {
        let request = json!({"logprob_token_ids": named, "logprobs_mode": mode, "forced_eos_token_id": 3, "max_tokens": 3, "ignore_eos": true});
        outputs(Toy::chaotic(), request).remove(0)
    };
    let (raw, mut text) = (request("raw"), ids("a"));
    for entry in raw.logprobs.as_ref().unwrap() {
        let expected = log_softmax(&(Toy::chaotic().law)(&text));
        assert!(entry.named.iter().map(|named| &named.0).eq(&named));
        (entry.named.iter()).for_each(|&(id, logprob)| assert_near(logprob, expected[id as usize]));
        text.push(entry.token.id);
    }
    assert_eq!(text.len(), 4);
    let processed = serde_json::to_value(request("processed")).unwrap();
    assert_eq!(
        processed["logprobs"][2]["named"].as_array().unwrap()[VOCAB - 4..VOCAB - 2],
        [
            json!({"id": 3, "logprob": 0.0, "bytes": b"b"}),
            json!({"id": 2, "logprob": null, "bytes": b"a"})
        ]
    );
}

#[test]
fn they_are_charged_to_the_budget() {
    let budget = Budget::default().result_bytes(20_000).state_bytes(20_000);
    let mut generator = Generator::builder(Toy::chaotic(), tokenizer())
        .budget(budget)
        .build()
        .unwrap();
    let mut generate = |request| generator.generate("a", &params(request));
    generate(json!({"logprob_token_ids": [2]})).unwrap();
    assert_refused(
        generate(json!({"logprob_token_ids": vec![2; 100]})),
        "`result_bytes`",
    );
    let breakers: Vec<_> = (0..256).map(|index| format!("a{index:08b}0000")).collect();
    generate(json!({"dry_multiplier": 1})).unwrap();
    assert_refused(
        generate(json!({"dry_multiplier": 1, "dry_sequence_breakers": breakers})),
        "`state_bytes`",
    );
    assert_refused(
        GenerationParams::from_value(json!({"logprobs": 1000, "logprob_token_ids": vec![2; 100]})),
        "1024",
    );
}

#[test]
fn beam_search_refuses_what_it_cannot_honour_and_follows_the_edits() {
    for (field, on, off) in [
        ("typical_p", json!(0.9), json!(1)),
        ("top_n_sigma", json!(1), json!(-1)),
        ("epsilon_cutoff", json!(0.1), json!(0)),
        ("eta_cutoff", json!(0.1), json!(0)),
        ("xtc_probability", json!(0.1), json!(0)),
        ("dynatemp_range", json!(0.1), json!(0)),
        ("mirostat", json!(2), json!(0)),
        ("logprob_token_ids", json!([1]), json!([])),
    ] {
        let request =
            |value| GenerationParams::from_value(json!({"use_beam_search": true, field: value}));
        assert_refused(request(on), &format!("`{field}` cannot be combined"));
        request(off).unwrap();
    }
    // One beam is greedy.
    let edits = params(json!({"dry_multiplier": 5, "allowed_token_ids": [2, 3, 4]}));
    let searched = run(
        &mut generator(Toy::repetitive(0)),
        "a",
        &edits.clone().use_beam_search(true),
    );
    assert_eq!(
        searched.outputs[0].token_ids,
        own_loop(&Toy::repetitive(0), &edits)
    );
    assert_ne!(
        searched.outputs[0].token_ids,
        own_loop(&Toy::repetitive(0), &edits.dry_multiplier(0.0))
    );
}

#[test]
fn breakers_become_the_tokens_that_hold_them_and_the_runs_that_spell_them() {
    let runs = |fields| {
        params(fields)
            .dry_multiplier(1.0)
            .dry_breakers(&tokenizer(), VOCAB)
            .unwrap()
    };
    let spelt = |runs: &[&str]| {
        let mut runs: Vec<_> = runs
            .iter()
            .map(|run| run.split('|').flat_map(ids).collect())
            .collect();
        runs.sort_unstable();
        runs as Vec<Vec<u32>>
    };
    assert_eq!(runs(json!({})), spelt(&["\n", "\"", ":", "\":"]));
    assert_eq!(runs(json!({"dry_breaker_ids": [[5, 6]]})), [[5, 6]]);
    assert!(runs(json!({"dry_sequence_breakers": ["", "az"]})).is_empty());
    let breakers = |breakers: &[&str]| runs(json!({"dry_sequence_breakers": breakers}));
    assert_eq!(breakers(&["ab"]), spelt(&["ab", "a|b", "ba|b", " a|b"]));
    assert_eq!(breakers(&["#12", "ar"]), spelt(&["#|12", "<mark>"]));
    assert_eq!(breakers(&["€"]), [ids("€")]);
    // A long one is cut to 40 bytes, and its tail to 20 tokens.
    assert_eq!(breakers(&[&"#".repeat(50)]), [ids(&"#".repeat(21))]);
    assert_eq!(
        breakers(&[&format!("#{}", "true".repeat(9) + "ull#")]),
        [ids(&format!("#{}ull", "true".repeat(9)))]
    );
    assert!(
        params(json!({}))
            .dry_breakers(&tokenizer(), VOCAB)
            .unwrap()
            .is_empty()
    );
}

#[test]
fn breakers_are_refused_past_their_limits() {
    let breakers = |count| json!({"dry_multiplier": 1, "dry_sequence_breakers": (0..count).map(|index| format!("a{index:020b}")).collect::<Vec<_>>()});
    assert_refused(
        GenerationParams::from_value(breakers(257)),
        "the limit is 256",
    );
    let words = (0..1000)
        .map(|index| format!("{index}a"))
        .chain(["0".into(), "1".into()]);
    let tokenizer = Tokenizer::from_pieces(words.map(|word| Piece::text(&word)));
    assert_refused(
        params(breakers(256)).dry_breakers(&tokenizer, 1002),
        "limit of 1048576",
    );
}
