//! Requests that are built to hurt their neighbours.

use sampler_decode::Prompt;
use serde_json::{Value, json};

use crate::rig::Rig;

pub const MIB: usize = 1 << 20;

pub struct Hostile {
    pub name: &'static str,
    pub prompt: Prompt,
    pub params: Value,
    pub manner: Manner,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Once,
    /// On a generator with a draft model.
    Drafted,
    /// Cancelled after its first step.
    Cancelled,
    /// Sent again at each step, asking for one more logprob.
    Rising,
}

pub fn all(rig: &Rig) -> Vec<Hostile> {
    let mut all = Vec::new();
    let mut add = |name, prompt: Prompt, params, manner| {
        all.push(Hostile {
            name,
            prompt,
            params,
            manner,
        });
    };
    let ids = |len| Prompt::Tokens(rig.ids(len));
    add("none", ids(1), json!({"max_tokens": 1}), Manner::Once);
    for (name, guide) in grammars() {
        add(
            name,
            ids(1),
            json!({"guided_decoding": guide}),
            Manner::Once,
        );
    }
    for (name, len, params) in others(rig) {
        add(name, ids(len), params, Manner::Once);
    }
    let digits_and_letters = "7".repeat(299_000) + &"ab".repeat(374_000);
    for (name, text) in [
        (
            "a prompt of 1 MiB of words",
            "several ordinary words follow one another, ",
        ),
        ("a prompt of 1 MiB of digits", "7"),
        ("a prompt of 1 MiB in one word", "ab"),
        ("a prompt of 1 MiB, 299,000 digits", &digits_and_letters),
    ] {
        add(
            name,
            text.repeat(MIB / text.len()).into(),
            json!({}),
            Manner::Once,
        );
    }
    let one_word = "ab".repeat(MIB / 2);
    for (name, text, guide) in [
        (
            "299,000 digits and the any-case regex",
            &digits_and_letters,
            json!({"regex": any_case()}),
        ),
        (
            "299,000 digits and a prime's multiples",
            &digits_and_letters,
            json!({"json": multiples()}),
        ),
        (
            "one word and a prime's multiples",
            &one_word,
            json!({"json": multiples()}),
        ),
    ] {
        let params = json!({"guided_decoding": guide});
        let len = text.len().min(MIB - params.to_string().len());
        add(name, text[..len].into(), params, Manner::Once);
    }
    let ngrams = json!({"no_repeat_ngram_size": 2});
    add(
        "n-gram ban, 120,000 ids that collide",
        colliding_ids(rig.vocab()).into(),
        ngrams,
        Manner::Once,
    );
    let wide = json!({"n": 64, "temperature": 1});
    add(
        "n 64, a draft model, 30,000 ids",
        ids(30_000),
        wide,
        Manner::Drafted,
    );
    let endless = json!({"max_tokens": 1_000_000_000, "repetition_penalty": 1.1});
    add(
        "max_tokens 1e9, cancelled",
        ids(1),
        endless,
        Manner::Cancelled,
    );
    add(
        "logprobs that rise by one",
        ids(1),
        json!({"max_tokens": 1}),
        Manner::Rising,
    );
    all
}

/// About the slowest regex to compile that is still admitted.
fn any_case() -> String {
    format!("(?i){}", "abcdefgk".repeat(40_000))
}

/// A short schema that is slow to refuse.
fn multiples() -> Value {
    json!({"type": "integer", "multipleOf": 99_999_989, "minimum": 1, "maximum": 1e17})
}

fn grammars() -> Vec<(&'static str, Value)> {
    let rules = |count: usize, body: fn(usize) -> String| {
        let rules: String = (0..count)
            .map(|n| format!("r{n} ::= {}\n", body(n + 1)))
            .collect();
        json!({"grammar": format!("root ::= r0\n{rules}r{count} ::= \"a\"")})
    };
    let repeated = "root ::= x{0,100000}\nx ::= [a-z ]? | \"(\" x \")\"";
    let nested = format!("{}a{}", "(".repeat(100_000), ")".repeat(100_000));
    let either =
        |n| json!({"anyOf": [{"required": [format!("a{n}")]}, {"required": [format!("b{n}")]}]});
    let choices = json!({"allOf": (0..40).map(either).collect::<Vec<_>>()});
    vec![
        ("schema of 40 choices at once", json!({"json": choices})),
        (
            "schema of a large prime's multiples",
            json!({"json": multiples()}),
        ),
        (
            "regex of nested repeats",
            json!({"regex": r"(\w{0,1000} ?){0,1000}"}),
        ),
        (
            "regex whose states multiply",
            json!({"regex": "(.*[a-m].{200}x)*"}),
        ),
        (
            "regex of 320,000 letters, any case",
            json!({"regex": any_case()}),
        ),
        ("GBNF x{0,100000}", json!({"grammar": repeated})),
        (
            "GBNF root root or any",
            json!({"grammar": "root ::= root root | ."}),
        ),
        (
            "GBNF of 28 doubling rules",
            rules(28, |next| format!("r{next} r{next}")),
        ),
        (
            "GBNF chain of 45,000 rules",
            rules(45_000, |next| format!("r{next} \"a\"")),
        ),
        (
            "regex of 100,000 groups in a row",
            json!({"regex": "(a|b*)".repeat(100_000)}),
        ),
        ("regex of 100,000 nested groups", json!({"regex": nested})),
    ]
}

/// Each with the length of its prompt.
fn others(rig: &Rig) -> Vec<(&'static str, usize, Value)> {
    let wide = |mut params: Value| {
        (params["n"], params["temperature"]) = (json!(512), json!(1));
        params
    };
    let words = |count: usize, len: usize| -> Vec<String> {
        (0..count)
            .map(|n| format!("{n:04}{}", "ab".repeat(len / 2 - 2)))
            .collect()
    };
    let lookahead = json!({"lookahead_config": {
        "max_window_size": 32, "max_ngram_size": 32, "max_verification_set_size": 32,
    }});
    let beams = |width: usize, field: &str, value: Value| json!({"use_beam_search": true, "best_of": width, field: value});
    let keys = words(2000, 8)
        .into_iter()
        .map(|key| (key, json!({"type": "integer"})));
    let schema = json!({"type": "object", "properties": Value::from_iter(keys)});
    let most_ids: Vec<_> = (1..rig.vocab()).filter(|id| id % 100 != 0).collect();
    let letters: Vec<_> = ('a'..='z').map(String::from).chain(words(998, 8)).collect();
    let runs = json!({"bad_token_sequences": rig.ids(140_000).chunks(2).collect::<Vec<_>>()});
    vec![
        ("n 512", 1, wide(json!({}))),
        (
            "n 512, a schema of 2,000 keys",
            1,
            wide(json!({"guided_decoding": {"json": schema}})),
        ),
        (
            "n 512, GBNF root root or any",
            1,
            wide(json!({"guided_decoding": {"grammar": "root ::= root root | ."}})),
        ),
        (
            "1,024 bad words of 4,096 bytes",
            1,
            json!({"bad": words(1024, 4096)}),
        ),
        (
            "16 bad words of 4,096 bytes",
            1,
            json!({"bad": words(16, 4096)}),
        ),
        (
            "256 stop strings of 4,096 bytes",
            1,
            json!({"stop": words(256, 4096)}),
        ),
        ("70,000 banned pairs", 1, runs),
        (
            "n 512, generation logits",
            1,
            wide(json!({"return_generation_logits": true})),
        ),
        (
            "context logits, 30,000 ids",
            30_000,
            json!({"return_context_logits": true}),
        ),
        (
            "prompt_logprobs 1,024, 3,000 ids",
            3000,
            json!({"prompt_logprobs": 1024}),
        ),
        (
            "n 512, one id banned 1e6 times",
            1,
            wide(json!({"bad_token_ids": vec![7; 1_000_000]})),
        ),
        (
            "n 512, a penalty, 8,000 ids",
            8000,
            wide(json!({"repetition_penalty": 1.1})),
        ),
        (
            "n 512, lookahead 32, 30,000 ids",
            30_000,
            wide(lookahead.clone()),
        ),
        ("lookahead 32, 30,000 ids", 30_000, lookahead),
        (
            "8 beams, 99% of ids stop",
            1,
            beams(8, "stop_token_ids", json!(most_ids)),
        ),
        (
            "512 beams, 1,024 stop strings",
            1,
            beams(512, "stop", json!(letters)),
        ),
        (
            "9 million stop ids",
            1,
            json!({"stop_token_ids": vec![7; 9_000_000]}),
        ),
    ]
}

/// Pairs of ids that crowd into one corner of a table under the unkeyed hash of version 0.1.0.
fn colliding_ids(vocab: usize) -> Vec<u32> {
    let mix = |hash: u32, id: u32| {
        (hash.rotate_left(13) ^ id)
            .wrapping_mul(0x85EB_CA6B)
            .wrapping_add(1)
    };
    let collides =
        |pair: &[u32; 2]| mix(mix(0, pair[0]), pair[1]).wrapping_mul(0x9E37_79B1) >> 22 == 0;
    let ids = || 1..vocab as u32;
    let pairs = ids().flat_map(|first| ids().map(move |second| [first, second]));
    pairs.filter(collides).flatten().take(120_000).collect()
}
