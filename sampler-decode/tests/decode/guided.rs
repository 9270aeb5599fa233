//! Grammars in the loop.

use sampler_decode::FinishReason::Stop;
use sampler_decode::{DraftRule, Generator, GuidedDecoding};
use serde_json::{Value, json};

use crate::toy::{END, Toy, VOCAB, ids, tokenizer};
use crate::{assert_refused, generator, outputs, params, run};

fn is_person(text: &str) -> bool {
    let person: Value = serde_json::from_str(text).unwrap();
    person["name"].is_string() && person["age"].as_f64().is_some_and(|age| age.fract() == 0.0)
}

fn is_phone_number(text: &str) -> bool {
    text.split('-').map(str::len).eq([3, 3, 4])
        && text.bytes().all(|b| b == b'-' || b.is_ascii_digit())
}

/// Folds sums and brackets away until one digit is left.
fn is_sum(text: &str) -> bool {
    let folded = text
        .replace('1', "0")
        .replace("0+0", "0")
        .replace("(0)", "0");
    folded == "0" || folded != text && is_sum(&folded)
}

#[test]
fn every_finished_output_fits_its_grammar_however_it_is_decoded() {
    let schema = json!({
        "type": "object",
        "properties": {"name": {"type": "string", "maxLength": 4}, "age": {"type": "integer"}},
        "required": ["name", "age"],
        "additionalProperties": false,
    });
    type Accepts = fn(&str) -> bool;
    let guides: [(Value, Accepts); 5] = [
        (json!({"json": schema}), is_person),
        (json!({"json_object": true}), |text| {
            serde_json::from_str::<Value>(text).unwrap().is_object()
        }),
        (json!({"regex": r"\d{3}-\d{3}-\d{4}"}), is_phone_number),
        (
            json!({"grammar": "root ::= term (\"+\" term)*\nterm ::= [01] | \"(\" root \")\""}),
            is_sum,
        ),
        (
            json!({"grammar": "start: term (\"+\" term)*\nterm: /[01]/ | \"(\" start \")\""}),
            is_sum,
        ),
    ];
    for (guide, accepts) in guides {
        let request = params(json!({"guided_decoding": guide, "max_tokens": 40})).n(8);
        let sampled = request.clone().temperature(2.0).top_k(3);
        let plain = run(&mut generator(Toy::chaotic()), "a", &sampled).outputs;
        let searched = run(
            &mut generator(Toy::chaotic()),
            "a",
            &request.use_beam_search(true),
        )
        .outputs;
        for outputs in [&plain, &searched] {
            let mut finished = outputs
                .iter()
                .filter(|output| output.finish_reason == Stop)
                .peekable();
            assert!(finished.peek().is_some(), "{guide}");
            finished.for_each(|output| assert!(accepts(&output.text), "{guide}: {}", output.text));
        }

        let guessing = sampled.clone().lookahead_config(Default::default());
        assert_eq!(
            run(&mut generator(Toy::chaotic()), "a", &guessing).outputs,
            plain
        );
        let builder =
            Generator::builder(Toy::chaotic(), tokenizer()).draft_model(Toy::repetitive(0), 3);
        let mut drafting = builder.draft_rule(DraftRule::Rejection).build().unwrap();
        assert_eq!(run(&mut drafting, "a", &sampled).outputs, plain);
    }
}

#[test]
fn the_mask_comes_before_the_filters() {
    // The model prefers "c", and top-k would keep nothing else that the grammar allows.
    let request =
        json!({"guided_decoding": {"regex": "[de]"}, "top_k": 2, "n": 16, "max_tokens": 1});
    let outputs = outputs(Toy::scripted(VOCAB, &ids("c")), request);
    let count = |text| outputs.iter().filter(|output| output.text == text).count();
    assert!(count("d") > 0 && count("e") > 0 && count("d") + count("e") == 16);
}

#[test]
fn a_grammar_wins_over_min_tokens_and_ignore_eos() {
    let request = json!({"guided_decoding": {"regex": "cd"}, "min_tokens": 10});
    assert_eq!(
        outputs(Toy::chaotic(), request)[0].token_ids,
        ids("cd<end>")
    );
    let output = &outputs(
        Toy::chaotic(),
        json!({"guided_decoding": {"regex": "cd"}, "ignore_eos": true}),
    )[0];
    assert_eq!(
        (&output.token_ids, output.finish_reason),
        (&ids("cd"), Stop)
    );
}

#[test]
fn a_stop_id_ends_only_a_complete_text() {
    let request = json!({"guided_decoding": {"regex": "c+d"}, "stop_token_ids": [1], "logit_bias": {"1": 50}});
    let output = &outputs(Toy::scripted(VOCAB, &ids("ccd")), request)[0];
    assert_eq!((&*output.text, output.finish_reason), ("ccd", Stop));
    assert!(!output.token_ids.contains(&END));
}

#[test]
fn a_grammar_that_cannot_be_compiled_or_followed_is_an_error() {
    let mut generator = generator(Toy::chaotic());
    let guided = |guide| params(json!({})).guided_decoding(guide);
    let broken = guided(GuidedDecoding::Grammar(
        "root ::= \"a\"\nother ::= (\"b\"".into(),
    ));
    assert_refused(generator.generate("a", &broken), "line 2");
    let banned = guided(GuidedDecoding::Regex("cd".into())).bad(["d"]);
    assert_refused(generator.generate("a", &banned), "no token is allowed");
    // No token spells "z", so the text must not pass for complete.
    let unspellable = guided(GuidedDecoding::Regex("cz".into()));
    assert_refused(generator.generate("a", &unspellable), "no token is allowed");
    assert_refused(
        generator.generate("a", &unspellable.ignore_eos(true)),
        "no token is allowed",
    );
    let one_way_out = guided(GuidedDecoding::Regex("cz|de".into()))
        .use_beam_search(true)
        .n(2);
    let outputs = generator.generate("a", &one_way_out).unwrap().outputs;
    assert!(outputs.iter().map(|output| &output.text).eq(["de"]));
    assert!(generator.model().caches.is_empty());
}

#[test]
fn a_complete_grammar_ends_an_output_whose_end_ids_are_banned() {
    let request = json!({"guided_decoding": {"regex": "cd"}, "ban_eos": true});
    let output = &outputs(Toy::chaotic(), request)[0];
    assert_eq!((&output.text[..], output.finish_reason), ("cd", Stop));
}
