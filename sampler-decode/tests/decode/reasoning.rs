//! Budgets for reasoning, and grammars that wait for its end.

use sampler_decode::{Allowed, GenerationParams, Generator, GuideCompiler, Piece, Tokenizer};
use serde_json::{Value, json};

use crate::guides::*;
use crate::toy::{END, Toy, log_softmax, scrambled};
use crate::{assert_near, assert_refused, decoded_every_way, params, run};

fn request(fields: Value) -> Value {
    let mut request = json!({"reasoning_start_str": "<t>", "reasoning_end_str": ["</t>", "yy"]});
    (request.as_object_mut().unwrap()).extend(fields.as_object().unwrap().clone());
    request
}

fn budget(tokens: usize) -> Value {
    request(json!({"reasoning_budget_tokens": tokens}))
}

/// All the tokens that are forced after some others.
#[track_caller]
fn forced(request: &Value, prompt: &str, tokens: &str) -> Vec<u32> {
    let (mut guide, mut forced) = (after(request, prompt, tokens), Vec::new());
    while let Allowed::Forced(token) = guide.allowed().unwrap() {
        assert_eq!(allowed(&mut guide), [token]);
        guide.accept(token).unwrap();
        forced.push(token);
    }
    forced
}

/// Seldom ends, or writes a marker, by itself.
fn rambler(quirk: usize) -> Toy {
    let plain = ids("a|b|x|1|2| ");
    Toy::new(vocab(), move |text| {
        let mut row = scrambled((text, text.len() % 3 * quirk), vocab());
        plain.iter().for_each(|&id| row[id as usize] += 30.0);
        row
    })
}

#[test]
fn the_budget_counts_the_tokens_after_the_start_marker() {
    for (tokens, prompt, output, expected) in [
        (2, "a", "a|b|x", ""),
        (2, "a", "a|<t>|a", ""),
        (2, "a", "a|<t>|a|b", "</t>"),
        (2, "a", "<|t|>x|a|b", "</t>"),
        (0, "a", "<t>", "</t>"),
        // Either end marker ends it, and the next block has a budget of its own.
        (3, "a", "<t>|y|y|a|b|x", ""),
        (2, "a", "<t>|a|</t>|<t>|a", ""),
        (2, "a", "<t>|a|b|</t>|<t>|a|b", "</t>"),
        // A marker that has begun is finished.
        (2, "a", "<t>|a|</", "t>"),
        (2, "a", "<t>|a|y", "</t>"),
        // The prompt's reasoning counts, but not that of an earlier turn.
        (2, "<t>|\n", "a", "</t>"),
        (2, "<t>|a|b|x", "", "</t>"),
        (2, "<t>|a|</t>", "a|b", ""),
        (2, "<t>|a|<turn>", "a|b", ""),
    ] {
        assert_eq!(
            forced(&budget(tokens), prompt, output),
            ids(expected),
            "{prompt} {output}"
        );
    }
    let with_message =
        request(json!({"reasoning_budget_tokens": 1, "reasoning_budget_message": "ab.\n"}));
    assert_eq!(forced(&with_message, "<t>", "</"), ids("ab|.|\n|</t>"));
    let without_start = json!({"reasoning_end_str": "</t>", "reasoning_budget_tokens": 1});
    assert_eq!(forced(&without_start, "</t>|a", "a"), ids("</t>"));
    assert!(forced(&without_start, "a|</t>|\n", "a|b").is_empty());
    let special = json!({"reasoning_start_str": "[CALL]a[ARGS]", "reasoning_end_str": "<eom>", "reasoning_budget_tokens": 0});
    assert_eq!(forced(&special, "<turn>|[CALL]|a|[ARGS]", ""), ids("<eom>"));
}

#[test]
fn the_budget_waits_for_a_whole_character_but_not_for_long() {
    let [first, second] = [3, 2].map(|back| vocab() as u32 - back);
    for tokens in [&[first, second][..], &[first; 4]] {
        let mut guide = compile(&budget(1), "<t>").unwrap();
        for &token in tokens {
            assert_eq!(guide.allowed().unwrap(), Allowed::Any);
            guide.accept(token).unwrap();
        }
        assert!(guide.is_reasoning());
        assert_only(&mut guide, "</t>");
    }
}

#[test]
fn the_closing_text_has_no_space_that_an_encoder_adds() {
    let plain = Tokenizer::from_pieces(["<think>", "</think>", " "].map(Piece::text));
    let spacing = plain
        .clone()
        .with_encoder(move |text, _| plain.encode(&format!(" {text}"), false));
    let request = GenerationParams::default().reasoning_budget_tokens(0);
    let guide = GuideCompiler::new(&spacing, 3).compile(&request, &[0], &[]);
    assert_eq!(guide.unwrap().allowed().unwrap(), Allowed::Forced(1));
}

#[test]
fn a_budget_holds_however_the_output_is_decoded() {
    // Bans do not stop a forced token.
    let fields = json!({"reasoning_budget_tokens": 5, "reasoning_budget_message": "..", "bad": ["."], "max_tokens": 12});
    for output in decoded_every_way(
        rambler(0),
        rambler(1),
        &tokenizer(),
        "<t>",
        &params(request(fields)),
    ) {
        assert_eq!(output.token_ids[5..8], ids(".|.|</t>"));
        assert_eq!(
            (output.token_ids.len(), output.text.matches('.').count()),
            (12, 2)
        );
    }
}

#[test]
fn a_forced_token_has_the_models_logprob_or_is_certain() {
    let closing = ids("</t>")[0];
    let mut generator = Generator::new(rambler(0), tokenizer()).unwrap();
    let mut forced = |mode| {
        let fields = json!({"logprobs": 2, "logprobs_mode": mode, "count_kept": true, "max_tokens": 1, "reasoning_budget_tokens": 0});
        run(&mut generator, "<t>", &params(request(fields)))
            .outputs
            .remove(0)
    };
    let (raw, processed) = (forced("raw"), forced("processed"));
    let expected = log_softmax(&(rambler(0).law)(&ids("<t>")))[closing as usize];
    assert_near(raw.cumulative_logprob, expected);
    assert_eq!(raw.logprobs.unwrap()[0].top.len(), 2);
    let entry = &processed.logprobs.unwrap()[0];
    assert_eq!(
        (entry.token.id, entry.token.logprob, entry.token.rank),
        (closing, 0.0, 1)
    );
    assert_eq!(
        (&entry.top[..], processed.kept),
        (&[entry.token][..], Some(vec![1]))
    );
}

#[test]
fn bad_fields_of_reasoning_are_refused_by_name() {
    for (fields, words) in [
        (
            json!({"reasoning_start_str": ""}),
            "`reasoning_start_str` has an empty",
        ),
        (json!({"reasoning_end_str": vec!["a"; 17]}), "limit of 16"),
        (
            json!({"reasoning_budget_message": "a".repeat(5000)}),
            "the limit is 4096",
        ),
        (json!({"reasoning_budget_tokens": -2}), "is negative"),
    ] {
        assert_refused(GenerationParams::from_value(fields), words);
    }
    assert_refused(
        compile(&json!({"reasoning_budget_tokens": 1}), "a"),
        "`reasoning_end_str` cannot be spelt",
    );
    let message = json!({"reasoning_budget_tokens": 1, "reasoning_budget_message": "z"});
    assert_refused(
        compile(&request(message), "a"),
        "`reasoning_budget_message` cannot be spelt",
    );
    assert_eq!(
        params(json!({"reasoning_budget_tokens": -1})),
        GenerationParams::default()
    );
    assert_refused(
        compile(&budget(1), "a").unwrap().accept(END + 1000),
        "is not allowed",
    );
}

#[cfg(feature = "guided")]
mod with_a_grammar {
    use super::*;

    fn answer() -> Value {
        request(json!({"guided_decoding": {"choice": ["12", "<a", "1<t>"]}}))
    }

    #[test]
    fn it_waits_for_the_end_of_reasoning() {
        let at = |prompt, tokens| after(&answer(), prompt, tokens);
        // The output may not end without its answer, nor begin that within the marker's token.
        assert_all_but(&mut at("<t>", "x"), "<end>|</t>1");
        assert_all_but(&mut at("<t>", "</|t"), "<end>|</t>1|><|><f=|><f=x|>1|>x");
        for tokens in ["x|</t>", "</|t|>\n", "y|y"] {
            assert_only(&mut at("<t>", tokens), "1|12|1<|<");
        }
        // A marker within the answer is just text.
        assert_only(&mut at("<t>", "</t>|1|<t>"), "<end>");
    }

    #[test]
    fn the_model_may_open_its_reasoning_before_the_answer() {
        let at = |prompt, tokens| after(&answer(), prompt, tokens);
        assert_only(&mut at("a", ""), "1|12|1<|<|<t>");
        assert_only(&mut at("a", "<"), "a|t|t>");
        assert_only(&mut at("a", "<|a"), "<end>");
        assert_only(&mut at("a", "<|t"), ">|>\n");
        assert_only(&mut at("a", "<|t>|x|</t>"), "1|12|1<|<");
        assert_only(&mut at("<t>|</t>|\n", ""), "1|12|1<|<");
    }

    #[test]
    fn a_trigger_within_reasoning_is_ignored() {
        let lazy =
            request(json!({"guided_decoding": {"choice": ["g1"]}, "grammar_triggers": ["g"]}));
        assert_all_but(&mut after(&lazy, "a", "x|<t>|g"), "</t>1");
        assert_only(&mut after(&lazy, "a", "x|<t>|g|</t>|x|g"), "1");
    }

    #[test]
    fn the_answer_follows_a_spent_budget_however_it_is_decoded() {
        let fields = json!({"guided_decoding": {"regex": "[12]{3}"}, "reasoning_budget_tokens": 4});
        for output in decoded_every_way(
            rambler(0),
            rambler(1),
            &tokenizer(),
            "<t>",
            &params(request(fields)),
        ) {
            let (_, answer) = output.text.split_once("</t>").unwrap();
            assert!(answer.len() == 3 && answer.trim_matches(['1', '2']).is_empty());
            assert_eq!(
                (output.token_ids[4], output.token_ids.last()),
                (ids("</t>")[0], Some(&END))
            );
        }
    }
}
