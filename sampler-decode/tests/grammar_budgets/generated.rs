//! Generated requests. Each is a small random pattern that is chained or repeated many times, which
//! is how a few bytes come to cost a great deal.

use std::cell::Cell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use sampler_decode::GuidedDecoding;
use serde_json::{Value, json};

use crate::{COMPILER, END, heap, limits, repeated, serve};

/// Of the default limits, so that the many requests that spend them are quick.
const DIVISOR: u64 = 20;
const COUNTS: &[usize] = &[1, 2, 5, 12, 30, 100, 400, 3000];
const REPEATS: &[&str] = &["*", "+", "?", "{2}", "{0,50}", "{3,1000}", "{0,100000}"];

/// Every request must stay in bounds, and be served or name a limit. Both must be common.
fn check(requests: impl Strategy<Value = GuidedDecoding>) {
    let _alone = heap::alone();
    let cases = std::env::var("PROPTEST_CASES").map_or(100, |cases| cases.parse().unwrap());
    let mut runner = TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    });
    let (served, limited) = (Cell::new(0), Cell::new(0));
    let outcome = runner.run(&requests, |guide| {
        check_prices(&guide)?;
        match serve(&guide, DIVISOR, 8).map_err(|error| error.to_string()) {
            Ok(()) => served.set(served.get() + 1),
            Err(error) if error.contains("limit") => limited.set(limited.get() + 1),
            Err(error) => prop_assert!(error.ends_with("no value fits the schema"), "{}", error),
        }
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{:.2000}", error.to_string()));
    let (served, limited) = (served.get(), limited.get());
    assert!(
        served.min(limited) > cases / 10,
        "{served} served, {limited} limited"
    );
}

/// Compiles under tighter limits, so that a small request meets one near its price too. A price that
/// is too low then shows in the bytes allocated, freed or not, which follow the time spent.
fn check_prices(guide: &GuidedDecoding) -> Result<(), TestCaseError> {
    let most = limits(DIVISOR);
    for work in [most.compile_work / 8, most.compile_work / 3] {
        let compiler = COMPILER.clone().with_limits(most.compile_work(work));
        let before = heap::taken();
        let result = compiler.compile(guide, &[END]);
        let taken = (heap::taken() - before) as u64;
        // With true prices, these requests take up to about a byte for each unit.
        prop_assert!(taken <= work * 3 / 2, "{taken} bytes for {work} of work");
        if result.is_ok() {
            break;
        }
    }
    Ok(())
}

/// Sequences, repetitions, and the given infix operators, in the syntax that all three notations share.
fn expression(leaves: &'static [&str], joints: &'static [&str]) -> impl Strategy<Value = String> {
    select(leaves)
        .prop_map(String::from)
        .prop_recursive(3, 8, 3, move |inner| {
            prop_oneof![
                (vec(inner.clone(), 2..4), select(joints))
                    .prop_map(|(parts, joint)| format!("({})", parts.join(joint))),
                (inner, select(REPEATS)).prop_map(|(part, repeat)| format!("({part}{repeat})")),
            ]
        })
}

/// Definitions `NAME0` to `NAMEn`, each of which names the next where the body has `#`.
fn chain(name: &str, sign: &str, body: &str, count: usize) -> String {
    let next = |i: usize| body.replace('#', &format!("{name}{}", i + 1));
    repeated(count, |i| format!("{name}{i}{sign} {}\n", next(i))) + &format!("{name}{count}{sign}")
}

#[test]
fn generated_gbnf_stays_in_bounds() {
    const LEAVES: &[&str] = &[
        "#", "#", "#", "#", "\"ab\"", "\"\"", ".", "[^x]", "root", "!<end>",
    ];
    check(
        (expression(LEAVES, &[" ", " | "]), select(COUNTS)).prop_map(|(body, count)| {
            GuidedDecoding::Grammar(format!(
                "root ::= r0\n{} [a-x]",
                chain("r", " ::=", &body, count)
            ))
        }),
    );
}

#[test]
fn generated_lark_stays_in_bounds() {
    const LEAVES: &[&str] = &["#", "#", "#", "(~#)", "\"ab\"", "\"x\"i", "/.*a/", "/\\w?/"];
    let starts = select(
        &[
            "T0",
            "(T0 | T1 \",\")*",
            "start start | T0",
            "T0\n%ignore T1",
        ][..],
    );
    let parts = (
        starts,
        expression(LEAVES, &[" ", " | ", " & "]),
        select(COUNTS),
    );
    check(parts.prop_map(|(start, body, count)| {
        GuidedDecoding::Grammar(format!(
            "start: {start}\n{} /[a-x]/",
            chain("T", ":", &body, count)
        ))
    }));
}

#[test]
fn generated_regexes_stay_in_bounds() {
    const LEAVES: &[&str] = &[
        "a",
        "ab",
        ".",
        "[^x]",
        "\\w",
        "\\pL",
        "(?i:[a-\u{2000}])",
        "()",
    ];
    let parts = (
        expression(LEAVES, &["", "|"]),
        select(COUNTS),
        select(&["", "|x"][..]),
    );
    check(
        parts.prop_map(|(part, count, joint)| GuidedDecoding::Regex(vec![part; count].join(joint))),
    );
}

/// A schema that may refer to `NEXT`, or to the root.
fn schema() -> impl Strategy<Value = Value> {
    let next = json!({"$ref": "#/$defs/NEXT"});
    let leaves = vec![
        next.clone(),
        next.clone(),
        next,
        json!({"$ref": "#"}),
        json!({"enum": ["a", "NEXT", 1, [null], {"a": 1}]}),
        json!({"pattern": "a.{0,20}NEXT", "maxLength": 30}),
        json!({"format": "uri", "minLength": 9}),
        json!({"minimum": -1e300, "exclusiveMaximum": 12.125, "multipleOf": 0.25}),
        json!({"required": ["NEXT"], "not": {"const": 0}}),
        json!(true),
    ];
    select(leaves).prop_recursive(3, 8, 3, |inner| {
        (0..9, vec(inner, 2..4)).prop_map(|(form, parts)| {
            let (a, b) = (&parts[0], &parts[1]);
            match form {
                0 | 1 => json!({"allOf": parts}),
                2 => json!({"anyOf": parts}),
                3 => json!({"oneOf": parts}),
                4 => json!({"type": "array", "prefixItems": parts, "items": a, "maxItems": 100_000}),
                5 => json!({"properties": {"a": a, "NEXT": b}, "additionalProperties": b}),
                6 => json!({"properties": {"a": a}, "patternProperties": {"^a": a, "^b": b}}),
                7 => json!({"propertyNames": a, "additionalProperties": b, "minProperties": 1}),
                _ => json!({"properties": {"a": a, "b": b}, "additionalProperties": false, "maxProperties": 1}),
            }
        })
    })
}

#[test]
fn generated_schemas_stay_in_bounds() {
    check((schema(), select(&COUNTS[..7])).prop_map(|(body, count)| {
        let body = body.to_string();
        let definition =
            |i: usize| format!("\"{i}\":{},", body.replace("NEXT", &(i + 1).to_string()));
        let definitions = repeated(count, definition);
        let text = format!(r##"{{"$ref":"#/$defs/0","$defs":{{{definitions}"{count}":{{}}}}}}"##);
        GuidedDecoding::Json(serde_json::from_str(&text).unwrap())
    }));
}
