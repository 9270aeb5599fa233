//! Lengths, stops, bans and the text of a whole request.

use sampler_decode::FinishReason::{Length, Stop};
use sampler_decode::{CompletionOutput, Generator, Piece, StopReason, Tokenizer};
use serde_json::{Value, json};

use crate::toy::{END, MARK, Toy, VOCAB, ids, tokenizer};
use crate::{generator, outputs, params, run};

fn saying(script: &str, json: Value) -> CompletionOutput {
    outputs(Toy::scripted(VOCAB, &ids(script)), json).remove(0)
}

/// Has the model say each piece as a token of its own.
fn saying_pieces(pieces: &[&[u8]], json: Value) -> CompletionOutput {
    let table = pieces.iter().map(|piece| Piece::Bytes(piece.to_vec()));
    let tokenizer =
        Tokenizer::from_pieces([Piece::Special("<end>".into())].into_iter().chain(table));
    let script: Vec<_> = (1..=pieces.len() as u32).collect();
    let mut generator =
        Generator::new(Toy::scripted(pieces.len() + 2, &script), tokenizer).unwrap();
    run(&mut generator, [END], &params(json)).outputs.remove(0)
}

#[test]
fn the_end_id_is_in_the_ids_but_not_in_the_text() {
    let output = saying("cd", json!({}));
    assert_eq!(output.token_ids, ids("cd<end>"));
    assert_eq!(
        (&*output.text, output.finish_reason, output.stop_reason),
        ("cd", Stop, None)
    );

    let output = saying("cde", json!({"end_id": ids("d")[0]}));
    assert_eq!((output.token_ids, &*output.text), (ids("cd"), "c"));
}

#[test]
fn every_end_id_of_the_model_ends_an_output_unless_the_request_names_its_own() {
    let mut model = Toy::scripted(VOCAB, &ids("c<mark>d"));
    model.info.end_ids.push(MARK);
    assert_eq!(outputs(model.clone(), json!({}))[0].text, "c");
    assert_eq!(outputs(model, json!({"end_id": END}))[0].text, "cd");
}

#[test]
fn an_output_ends_at_max_tokens_or_with_the_context_full() {
    let output = saying("cde", json!({"max_tokens": 2}));
    assert_eq!((&*output.text, output.finish_reason), ("cd", Length));
    assert_eq!(saying("cd", json!({"max_tokens": 3})).finish_reason, Stop);
    assert_eq!(saying("", json!({"ignore_eos": true})).token_ids, [END; 32]);

    let mut model = Toy::chaotic();
    model.info.context_length = 300;
    let output = &outputs(model, json!({"max_tokens": usize::MAX, "ignore_eos": true}))[0];
    assert_eq!(
        (output.token_ids.len(), output.finish_reason),
        (299, Length)
    );
}

#[test]
fn a_stop_id_is_trimmed_with_its_logprob_unless_it_is_to_be_included() {
    let stop = ids("d")[0];
    for (is_included, text) in [(false, "c"), (true, "cd")] {
        let output = saying(
            "cde",
            json!({"stop_token_ids": [stop], "include_stop_str_in_output": is_included, "logprobs": 0}),
        );
        assert_eq!((&*output.text, &output.token_ids), (text, &ids(text)));
        assert_eq!(output.logprobs.unwrap().len(), text.len());
        assert_eq!(output.stop_reason, Some(StopReason::Token(stop)));
    }
}

#[test]
fn min_tokens_holds_off_end_ids_stop_ids_and_stop_strings() {
    let second_choice = VOCAB as u32 - 1;
    let output = saying("c", json!({"min_tokens": 3}));
    assert_eq!(
        output.token_ids,
        [ids("c")[0], second_choice, second_choice, END]
    );
    let output = saying("cd", json!({"min_tokens": 1, "stop_token_ids": ids("cd")}));
    assert_eq!(output.token_ids, [second_choice]);
    let output = saying_pieces(
        &[b"a", b";", b"b", b"c", b";"],
        json!({"min_tokens": 3, "stop": ";"}),
    );
    assert_eq!(output.text, "a;bc");
}

#[test]
fn stop_strings_match_across_tokens() {
    let pieces: &[&[u8]] = &[b"go E", b"N", b"D now", b"never"];
    let output = saying_pieces(pieces, json!({"stop": "END"}));
    assert_eq!((&*output.text, output.token_ids.len()), ("go ", 3));
    assert_eq!(output.stop_reason, Some(StopReason::String("END".into())));
    let included = json!({"stop": "END", "include_stop_str_in_output": true});
    assert_eq!(saying_pieces(pieces, included).text, "go END");
    assert_eq!(
        saying_pieces(&[b"a", b"a", b"a", b"b"], json!({"stop": "aab"})).text,
        "a"
    );

    let output = saying_pieces(pieces, json!({"stop": "END", "detokenize": false}));
    assert_eq!(
        (&*output.text, output.token_ids.len(), output.finish_reason),
        ("", 3, Stop)
    );
}

#[test]
fn held_back_text_comes_out_however_an_output_ends() {
    for max_tokens in [2, 9] {
        let json = json!({"stop": "END", "max_tokens": max_tokens});
        assert_eq!(saying_pieces(&[b"the E", b"N"], json).text, "the EN");
    }
    let euro: &[&[u8]] = &[b"a\xe2\x82", b"\xac"];
    assert_eq!(saying_pieces(euro, json!({})).text, "a€");
    assert_eq!(
        saying_pieces(euro, json!({"max_tokens": 1})).text,
        "a\u{fffd}"
    );
}

#[test]
fn a_bad_word_is_banned_with_and_without_a_leading_space() {
    let tokenizer = Tokenizer::from_pieces(["pl", "um", " plum", " fig"].map(Piece::text));
    let model = Toy::new(4, |_| vec![0.0, 4.0, 5.0, 1.0]);
    let mut generator = Generator::new(model, tokenizer).unwrap();
    let params = params(json!({"bad": "plum", "max_tokens": 1}));
    assert_eq!(
        run(&mut generator, " fig", &params).outputs[0].token_ids,
        [1]
    );
    assert_eq!(run(&mut generator, "pl", &params).outputs[0].token_ids, [3]);
}

#[test]
fn special_tokens_are_shown_on_request() {
    let text = |json| saying("c<mark><mark>d", json).text;
    assert_eq!(text(json!({})), "cd");
    assert_eq!(
        text(json!({"skip_special_tokens": false})),
        "c<mark> <mark>d<end>"
    );
    let unspaced = json!({"skip_special_tokens": false, "spaces_between_special_tokens": false});
    assert_eq!(text(unspaced), "c<mark><mark>d<end>");
}

#[test]
fn a_prompt_gets_its_special_tokens_and_loses_its_start_on_request() {
    let marking = tokenizer().with_encoder(|text, add_special_tokens| {
        Ok(ids(&format!(
            "{}{text}",
            if add_special_tokens { "<mark>" } else { "" }
        )))
    });
    let mut marking = Generator::new(Toy::chaotic(), marking).unwrap();
    for (json, prompt) in [
        (json!({}), "<mark>cde"),
        (json!({"add_special_tokens": false}), "cde"),
        (json!({"truncate_prompt_tokens": 2}), "de"),
        (json!({"truncate_prompt_tokens": 99}), "<mark>cde"),
    ] {
        let expected = run(
            &mut generator(Toy::chaotic()),
            ids(prompt),
            &params(json!({})),
        );
        let found = run(&mut marking, "cde", &params(json));
        assert_eq!(
            (found.prompt_token_ids, found.outputs),
            (ids(prompt), expected.outputs)
        );
    }
}

#[test]
fn padding_is_never_drawn() {
    // The model likes its 30 columns of padding best.
    let padded = || {
        Toy::new(VOCAB + 30, |text| {
            let mut row = crate::toy::scrambled(text, VOCAB);
            row.resize(VOCAB + 30, 9.0);
            row
        })
    };
    let drafting = || Generator::builder(padded(), tokenizer()).draft_model(padded(), 3);
    for json in [
        json!({}),
        json!({"temperature": 1, "n": 3}),
        json!({"use_beam_search": true, "n": 3}),
        json!({"lookahead_config": {}}),
        #[cfg(feature = "guided")]
        json!({"guided_decoding": {"regex": "(?s).*"}, "top_k": 3}),
    ] {
        let request = params(json).max_tokens(400).min_tokens(400);
        let expected = run(&mut generator(Toy::chaotic()), "a", &request).outputs;
        let found = run(&mut drafting().build().unwrap(), "a", &request).outputs;
        assert!(
            found
                .iter()
                .map(|o| &o.token_ids)
                .eq(expected.iter().map(|o| &o.token_ids))
        );
    }

    let first =
        |mut generator, json| run(&mut generator, [2], &params(json)).outputs[0].token_ids[0];
    let padding = VOCAB as u32;
    assert_eq!(
        first(generator(padded()), json!({"end_id": padding + 7})),
        padding + 7
    );
    assert_eq!(
        first(drafting().draws_padding(true).build().unwrap(), json!({})),
        padding
    );
    let without_text = Generator::new(padded(), Tokenizer::from_pieces([])).unwrap();
    assert_eq!(first(without_text, json!({})), padding);
}

#[test]
fn a_later_end_id_is_treated_as_the_first_is() {
    for json in [
        json!({"temperature": 2, "n": 8, "logprobs": 0, "min_tokens": 4}),
        json!({"temperature": 2, "n": 8, "skip_special_tokens": false}),
        json!({"temperature": 2, "n": 8, "ignore_eos": true}),
        json!({"use_beam_search": true, "n": 8}),
        json!({"use_beam_search": true, "n": 8, "min_tokens": 4}),
        json!({"temperature": 2, "n": 8, "lookahead_config": {}}),
        #[cfg(feature = "guided")]
        json!({"use_beam_search": true, "n": 8, "guided_decoding": {"regex": "[a-e]+"}}),
        #[cfg(feature = "guided")]
        json!({"temperature": 2, "n": 8, "guided_decoding": {"regex": "[a-e]+"}}),
    ] {
        let serve = |of_model: &[u32], of_request: &[u32]| {
            let mut model = Toy::chaotic();
            model.info.end_ids = of_model.to_vec();
            let mut request = params(json.clone());
            request.update(json!({"eos_token_id": of_request})).unwrap();
            run(&mut generator(model), "a", &request).outputs
        };
        let expected = serve(&[END, MARK], &[]);
        assert!(
            expected
                .iter()
                .any(|output| output.token_ids.contains(&MARK)),
            "{json}"
        );
        assert_eq!(serve(&[MARK, END], &[]), expected);
        assert_eq!(serve(&[5], &[END, MARK]), expected);
        assert_eq!(serve(&[5], &[MARK, END]), expected);
    }
}
