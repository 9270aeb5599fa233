//! Guided output, judged by parsers that share nothing with the grammar engine.

use std::collections::HashSet;

use regex_lite::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::generate;

struct Guide {
    prompt: &'static str,
    guide: Value,
    accepts: fn(&str) -> bool,
}

fn schema() -> Guide {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Person {
        name: String,
        age: u32,
    }
    Guide {
        prompt: "A person as JSON:\n",
        guide: json!({"json": {
            "type": "object",
            "properties": {
                "name": {"type": "string", "maxLength": 8},
                "age": {"type": "integer", "minimum": 0, "maximum": 120},
            },
            "required": ["name", "age"],
            "additionalProperties": false,
        }}),
        accepts: |text| {
            serde_json::from_str(text)
                .is_ok_and(|Person { name, age }| name.chars().count() <= 8 && age <= 120)
        },
    }
}

fn regex() -> Guide {
    Guide {
        prompt: "Call me on this number:\n",
        guide: json!({"regex": r"\d{3}-\d{3}-\d{4}"}),
        accepts: |text| Regex::new(r"^\d{3}-\d{3}-\d{4}$").unwrap().is_match(text),
    }
}

fn gbnf() -> Guide {
    /// What follows the term at the start of `text`.
    fn after_term(text: &str) -> Option<&str> {
        match text.strip_prefix('(') {
            Some(inner) => {
                after_term(after_term(inner)?.strip_prefix(['+', '*'])?)?.strip_prefix(')')
            }
            None => text.strip_prefix(|c: char| c.is_ascii_digit()),
        }
    }
    let grammar = "root ::= pair\n\
        pair ::= \"(\" term [+*] term \")\"  # nests to any depth\n\
        term ::= [0-9] | pair\n";
    Guide {
        prompt: "Some sums:\n(1+2)\n(3*(4+5))\n",
        guide: json!({"grammar": grammar}),
        accepts: |text| text.starts_with('(') && after_term(text) == Some(""),
    }
}

/// Returns the text, if it finished.
fn checked_text(guide: &Guide, seed: u64) -> Option<String> {
    let params =
        json!({"guided_decoding": guide.guide, "temperature": 1, "seed": seed, "max_tokens": 40});
    let output = generate(guide.prompt, &params, &[])["outputs"][0].take();
    println!(
        "seed {seed}: {} ({})",
        output["text"], output["finish_reason"]
    );
    let text = output["text"]
        .as_str()
        .filter(|_| output["finish_reason"] == "stop")?;
    assert!((guide.accepts)(text));
    assert!(!(guide.accepts)(&text[1..]), "the parser accepts anything");
    Some(text.to_owned())
}

#[test]
fn one_seed_under_each_kind_of_guide() {
    for guide in [schema(), regex(), gbnf()] {
        assert!(checked_text(&guide, 0).is_some());
    }
}

#[test]
#[ignore = "slow"]
fn twenty_seeds_under_each_kind_of_guide() {
    for guide in [schema(), regex(), gbnf()] {
        let finished: Vec<_> = (0..20)
            .filter_map(|seed| checked_text(&guide, seed))
            .collect();
        assert!(finished.len() >= 15, "too few outputs finished to judge");
        assert!(
            HashSet::<&String>::from_iter(&finished).len() >= 10,
            "the seed hardly matters"
        );
    }
}
