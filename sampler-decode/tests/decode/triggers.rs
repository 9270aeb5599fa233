//! Grammars that wait for a trigger, structural tags, and choices.

use sampler_decode::FinishReason::Stop;
use serde_json::{Value, json};

use crate::guides::*;
use crate::toy::{END, Toy, scrambled};
use crate::{assert_refused, decoded_every_way, params};

const CALLS: [&str; 3] = ["<f=a>1</f>", "<f=a>12</f>", "<f=b>2</f>"];

pub fn tags(options: Value) -> Value {
    let tag = |begin, values| {
        let content = json!({"type": "json_schema", "json_schema": {"enum": values}});
        json!({"begin": begin, "content": content, "end": "</f>"})
    };
    let mut format = json!({
        "type": "triggered_tags",
        "triggers": ["<f="],
        "excludes": [],
        "tags": [tag("<f=a>", json!([1, 12])), tag("<f=b>", json!([2]))],
    });
    (format.as_object_mut().unwrap()).extend(options.as_object().unwrap().clone());
    let tags = json!({"type": "structural_tag", "format": format});
    json!({"guided_decoding": {"structural_tag": tags, "max_whitespace": 0}})
}

pub fn lazy(trigger: Value) -> Value {
    json!({"guided_decoding": {"choice": CALLS}, "grammar_triggers": [trigger]})
}

/// By plain search in the text: `None` if it is at fault, or else whether it may end here.
fn judge(text: &[u8], starts_free: bool, returns: bool) -> Option<bool> {
    let trigger = text.windows(3).position(|window| window == b"<f=");
    let Some(start) = (if starts_free { trigger } else { Some(0) }) else {
        return Some(true);
    };
    let (text, calls) = (&text[start..], CALLS.map(str::as_bytes));
    match calls.iter().find_map(|call| text.strip_prefix(*call)) {
        Some(rest) if returns => judge(rest, true, true),
        Some(rest) => rest.is_empty().then_some(true),
        None => (calls.iter().any(|call| call.starts_with(text))).then_some(false),
    }
}

#[test]
fn every_mask_agrees_with_a_search_of_the_text_across_roll_backs() {
    let tokenizer = tokenizer();
    let spelt = |tokens: &[u32]| -> Vec<u8> {
        let bytes = tokens.iter().flat_map(|&id| tokenizer.bytes(id).unwrap());
        bytes.copied().collect()
    };
    for (request, starts_free, returns) in [
        (tags(json!({})), true, true),
        (tags(json!({"at_least_one": true})), false, true),
        (tags(json!({"stop_after_first": true})), true, false),
        (lazy(json!("<f=")), true, false),
        (lazy(json!({"pattern": "(?:a|b)?(<f)="})), true, false),
        (
            lazy(json!({"pattern_full": r"[\s\S]*?(<f=)[\s\S]*"})),
            true,
            false,
        ),
    ] {
        let (mut guide, mut tokens) = (compile(&request, "a").unwrap(), Vec::new());
        let (mut bound_steps, mut longest) = (0, 0);
        for step in 0..150 {
            let is_complete = judge(&spelt(&tokens), starts_free, returns).unwrap();
            let fits = |&token: &u32| match token {
                END => is_complete,
                _ => judge(
                    &spelt(&[&tokens[..], &[token]].concat()),
                    starts_free,
                    returns,
                )
                .is_some(),
            };
            let mut expected: Vec<_> = (0..tokenizer.len() as u32).filter(fits).collect();
            assert_eq!(allowed(&mut guide), expected, "{request} after {tokens:?}");
            assert_eq!(guide.is_complete().unwrap(), is_complete);
            bound_steps += usize::from(!is_complete);
            longest = longest.max(tokens.len());

            expected.retain(|&token| token != END);
            let luck = |salt: u8| ((scrambled((step, salt), 1)[0] + 4.0) * 32.0) as usize;
            if expected.is_empty() || luck(0) < 20 {
                let count = luck(1) % (tokens.len().min(20) + 1);
                guide.roll_back(count).unwrap();
                tokens.truncate(tokens.len() - count);
            } else {
                tokens.push(expected[luck(2) % expected.len()]);
                guide.accept(tokens[tokens.len() - 1]).unwrap();
            }
        }
        assert!(
            bound_steps >= 5 && longest > 16,
            "{request}: {bound_steps}, {longest}"
        );
        assert_refused(guide.roll_back(tokens.len() + 1), "cannot roll back");
    }
}

#[test]
fn a_pattern_hands_the_grammar_its_first_group_or_its_whole_match() {
    let request = |choice, trigger| json!({"guided_decoding": {"choice": [choice]}, "grammar_triggers": [trigger]});
    let whole = request("ab1", json!({"pattern": "ab"}));
    assert_only(&mut after(&whole, "a", "x|a|b"), "1");
    // The first group is empty here, so the second counts.
    let grouped = request("b.1", json!({"pattern": r"(y*)a(b)\."}));
    assert_only(&mut after(&grouped, "a", "x|ab|."), "1");
    // Here the first is not, and the grammar cannot read it.
    assert_all_but(&mut after(&grouped, "a", "y|ab"), ".");

    let anchored = request("ab1", json!({"pattern": "^ ?(ab)"}));
    assert_only(&mut after(&anchored, "a", " |ab"), "1");
    assert_all_but(&mut after(&anchored, "a", "x|ab"), "");
    // A full match has to end with a token.
    let full = request("a1", json!({"pattern_full": "x*(a)"}));
    assert_only(&mut after(&full, "a", "x|a"), "1");
    assert_all_but(&mut after(&full, "a", "x|ab|a"), "");
}

#[test]
fn a_special_token_can_trigger_and_be_spelt_or_named_by_the_grammar() {
    let call = ids("[CALL]")[0];
    for (grammar, trigger) in [
        (
            r#"root ::= "[CALL]f[ARGS]1""#.into(),
            json!({"token": call}),
        ),
        (r#"root ::= "[CALL]f[ARGS]1""#.into(), json!("[CALL]")),
        (
            format!(r#"root ::= <[{call}]> "f[ARGS]1""#),
            json!({"type": 0, "value": "", "token": call}),
        ),
        (
            format!(r#"root ::= <[{call}]> "f[ARGS]1""#),
            json!({"type": 1, "value": "[CALL]"}),
        ),
    ] {
        let request =
            json!({"guided_decoding": {"grammar": grammar}, "grammar_triggers": [trigger]});
        assert_all_but(&mut after(&request, "a", "x|<turn>"), "");
        assert_only(&mut after(&request, "a", "x|[CALL]|f"), "[|[ARGS]");
        assert_only(&mut after(&request, "a", "x|[CALL]|f|[ARGS]|1"), "<end>");
    }
}

#[test]
fn a_tag_may_end_with_an_end_id_or_with_nothing() {
    let request = |end| {
        let tag = json!({"begin": "[CALL]", "schema": {"const": []}, "end": end});
        let tags = json!({"structures": [tag], "triggers": ["[CALL]"]});
        json!({"guided_decoding": {"structural_tag": tags.to_string(), "max_whitespace": 0}})
    };
    assert_only(&mut after(&request("<end>"), "a", "[CALL]|["), "]");
    assert_only(&mut after(&request("<end>"), "a", "[CALL]|[|]"), "<|<end>");
    assert_all_but(&mut after(&request(""), "a", "[CALL]|[|]"), "");
    assert_only(&mut after(&request(""), "a", "[CALL]|[|]|x|[CALL]"), "[");
}

#[test]
fn outputs_have_only_whole_calls_however_they_are_decoded() {
    let mut bias = vec![0.0; vocab()];
    bias[ids("<f=")[0] as usize] = 4.0;
    bias[END as usize] = 2.0;
    for (request, returns) in [(tags(json!({})), true), (lazy(json!("<f=")), false)] {
        let request = params(request)
            .embedding_bias(bias.clone())
            .min_tokens(3)
            .max_tokens(40);
        let model = |quirk: u8| {
            Toy::new(vocab(), move |text| {
                scrambled((text, text.len() % 4 * usize::from(quirk)), vocab())
            })
        };
        let outputs = decoded_every_way(model(0), model(1), &tokenizer(), "a", &request);
        let mut most_calls = 0;
        for output in outputs {
            let verdict = judge(output.text.as_bytes(), true, returns);
            assert!(
                verdict == Some(true) || verdict.is_some() && output.finish_reason != Stop,
                "{}",
                output.text
            );
            most_calls = most_calls.max(output.text.matches("</f>").count());
        }
        assert!(most_calls > usize::from(returns), "{most_calls}");
    }
}

#[test]
fn a_choice_is_any_one_of_its_strings() {
    let request = json!({"guided_decoding": {"choice": ["a", "ab1", "", "\"\n"]}});
    assert_only(&mut after(&request, "a", ""), "a|ab|\"|<end>");
    assert_only(&mut after(&request, "a", "a"), "b|<end>");
    assert_only(&mut after(&request, "a", "a|b"), "1");
    assert_only(&mut after(&request, "a", "\""), "\n");
}

#[test]
fn a_tag_has_the_options_and_the_list_of_a_schema() {
    let tag =
        json!({"begin": "<f=", "schema": {"type": "array", "uniqueItems": true}, "end": "\n"});
    let mut request =
        json!({"guided_decoding": {"structural_tag": {"structures": [tag], "triggers": "<f"}}});
    let mut guide = after(&request, "a", "<f=|[| |1|\n|]");
    assert_only(&mut guide, "\n");
    assert_eq!(guide.unenforced()[0].keyword, "uniqueItems");
    request["guided_decoding"]["strict"] = true.into();
    assert_refused(compile(&request, "a"), "`strict` is set");
}

#[test]
fn what_is_written_is_read_back() {
    let mut triggers = lazy(json!("<f="));
    triggers["grammar_triggers"] =
        json!(["a", {"token": 3}, {"pattern": "a"}, {"type": 3, "value": "b"}]);
    for request in [
        triggers,
        tags(json!({"at_least_one": true, "stop_after_first": true})),
    ]
    .map(params)
    {
        assert_eq!(params(serde_json::to_value(&request).unwrap()), request);
    }
}
