//! Requests that are known to stall or abort llguidance, and the limits themselves.

use sampler_decode::GuidedDecoding::{Grammar, Json, Regex};
use sampler_decode::{GrammarLimits, GuidedDecoding};
use serde_json::{Map, Value, json};

use crate::{COMPILER, END, heap, limits, repeated, serve, take_last_token};

const COMPILE: &str = "the limit `grammar.compile_work` of";
const MASK: &str = "the limit `grammar.mask_work` of";

#[track_caller]
fn assert_fails(guide: GuidedDecoding, divisor: u64, words: &str) {
    let error = serve(&guide, divisor, 200).unwrap_err().to_string();
    assert!(error.contains(words), "{words:?} not in: {error}");
}

/// Rules `r0` to `rN`, each of which names the next where its body has `#`.
fn chain(rules: usize, body: &str, last: &str) -> GuidedDecoding {
    let rule = |i| format!("r{i} ::= {}\n", body.replace('#', &format!("r{}", i + 1)));
    Grammar(format!(
        "root ::= r0\n{}r{rules} ::= {last}",
        repeated(rules, rule)
    ))
}

fn object(count: usize, member: impl Fn(usize) -> (String, Value)) -> Value {
    (0..count).map(member).collect::<Map<_, _>>().into()
}

#[test]
fn reported_requests_are_refused_within_the_default_limits() {
    let _alone = heap::alone();
    assert_fails(chain(28, "# #", "\"a\""), 1, COMPILE);
    assert_fails(Regex("(a|b*)".repeat(100_000)), 1, COMPILE);
    let nested = format!("{}a{}", "(".repeat(100_000), ")".repeat(100_000));
    assert_fails(Regex(nested), 1, "nested parentheses/brackets (250)");
    assert_fails(chain(45_000, "\"a\" #", "\"(\" root | \"b\""), 1, COMPILE);
}

#[test]
fn ambiguous_grammars_are_served_until_a_mask_is_too_dear() {
    let _alone = heap::alone();
    let ambiguous = Grammar("root ::= root root | .".into());
    serve(&ambiguous, 20, 5).unwrap();
    assert_fails(ambiguous, 20, MASK);
    let optional = "root ::= x{0,100000}\nx ::= [a-z ]? | \"(\" x \")\"";
    assert_fails(Grammar(optional.into()), 20, MASK);
}

#[test]
fn costly_regexes_are_refused() {
    let _alone = heap::alone();
    for (regex, words) in [
        ("(a|b*)".repeat(2000), MASK),
        (r"\w".repeat(20_000), COMPILE),
        (format!("(?i){}", r"[\S]".repeat(100)), COMPILE),
        (repeated(5000, |i| format!("(?P<n{i}>a)")), COMPILE),
        (
            format!(
                "{}{}{}",
                "(".repeat(100),
                "[ab]".repeat(2000),
                "c)".repeat(100)
            ),
            COMPILE,
        ),
    ] {
        assert_fails(Regex(regex), 10, words);
    }
}

#[test]
fn costly_rules_are_refused() {
    let _alone = heap::alone();
    assert_fails(chain(100, "#* \"x\"?", "."), 10, MASK);
    assert_fails(chain(4000, "# | \"x\" root", "\"\""), 10, COMPILE);
    let letters = repeated(24, |i| format!(" & /.*{}.*/", char::from(b'a' + i as u8)));
    let doubled = repeated(60, |i| format!("T{i}: \"a\" T{0} | \"b\" T{0}\n", i + 1));
    for (lark, words) in [
        (format!("start: A\nA: /.*/{letters}"), MASK),
        (
            format!("start: A\nA: /.*/ & ~T0\n{doubled}T60: \"c\""),
            MASK,
        ),
        (
            format!("start: \"\"{}", repeated(8000, |i| format!(" | \"{i}\""))),
            COMPILE,
        ),
        (
            format!("start: {}", "a{".repeat(300_000)),
            "opens no repetition",
        ),
        (format!("start: {}", "a".repeat(500_000)), "unknown name"),
    ] {
        assert_fails(Grammar(lark), 10, words);
    }
}

#[test]
fn costly_schemas_are_refused() {
    let _alone = heap::alone();
    let either =
        |i| json!({"anyOf": [{"required": [format!("a{i}")]}, {"required": [format!("b{i}")]}]});
    let patterns: Vec<_> = ('a'..='z').map(|c| json!({"pattern": c})).collect();
    let aliases = object(200, |i| {
        (i.to_string(), json!({"$ref": format!("#/$defs/{}", i + 1)}))
    });
    for (schema, words) in [
        (
            json!({"allOf": (0..40).map(either).collect::<Vec<_>>()}),
            COMPILE,
        ),
        (json!({"allOf": patterns}), COMPILE),
        (
            json!({"properties": object(3000, |i| (i.to_string(), json!({})))}),
            COMPILE,
        ),
        (
            json!({"patternProperties": object(100, |i| (format!("^{i}$"), json!({})))}),
            COMPILE,
        ),
        (
            json!({"properties": {"a".repeat(100_000): {"allOf": vec![json!({"not": 0}); 1000]}}}),
            COMPILE,
        ),
        (
            json!({"type": "integer", "multipleOf": 99_999_989, "minimum": 1, "maximum": 1e17}),
            COMPILE,
        ),
        (
            json!({"$ref": "#/$defs/0", "$defs": aliases}),
            "the limit of 100",
        ),
        (json!({"type": "x".repeat(500_000)}), "must be a JSON type"),
    ] {
        assert_fails(Json(schema), 10, words);
    }
}

#[test]
fn large_honest_requests_fit_the_default_limits() {
    let _alone = heap::alone();
    let field =
        |i| json!({"type": "string", "maxLength": 10 + i % 50, "description": "x".repeat(100)});
    let record = |r| {
        let fields = object(20, |i| (format!("field_{r}_{i}"), field(i)));
        (
            format!("record_{r}"),
            json!({"type": "object", "properties": fields}),
        )
    };
    let words = || (0..5000).map(|i| format!("word {i}"));
    let quoted: Vec<_> = words().map(|word| format!("{word:?}")).collect();
    for guide in [
        Json(json!({"type": "object", "properties": object(100, record)})),
        Json(json!({"enum": words().collect::<Vec<_>>()})),
        Regex(words().collect::<Vec<_>>().join("|")),
        Grammar(format!("root ::= {}", quoted.join(" | "))),
        Grammar(format!(
            "root ::= \"(\" root \")\" | {}",
            quoted[..1000].join(" | ")
        )),
    ] {
        serve(&guide, 1, 20).unwrap();
    }
}

#[test]
fn a_long_chain_of_references_does_not_overflow_the_stack() {
    let _alone = heap::alone();
    let link = |i: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", (i + 1) % 2000)});
        let link =
            json!({"type": "object", "properties": {"a": next}, "additionalProperties": next});
        (i.to_string(), link)
    };
    let schema = json!({"$ref": "#/$defs/0", "$defs": object(2000, link)});
    serve(&Json(schema), 1, 3).unwrap();
}

#[test]
fn what_a_grammar_gathers_is_bounded_and_given_back() {
    let _alone = heap::alone();
    let compiler = COMPILER.clone().with_limits(limits(1).state_bytes(1 << 20));
    let guide = Regex("[^a]{0,100000}".into());
    drop(compiler.compile(&guide, &[END]));
    let before = heap::held();
    let (error, peak) = heap::peak_during(|| {
        let mut grammar = compiler.compile(&guide, &[END]).unwrap();
        let mut steps = (0..100_000).map(|_| take_last_token(&mut grammar, &limits(1)));
        steps.find_map(Result::err).unwrap().to_string()
    });
    assert!(
        error.contains("the limit `grammar.state_bytes` of 1048576"),
        "{error}"
    );
    assert!(peak < 2 << 20, "{peak}");
    assert!(heap::held() < before + 20_000);
}

#[test]
fn a_clone_costs_nothing_however_long_the_text() {
    let _alone = heap::alone();
    let guide = Grammar("root ::= \"(\" root \")\" | \"a\"".into());
    let mut grammar = COMPILER.compile(&guide, &[END]).unwrap();
    (0..2000).for_each(|_| grammar.accept(b'('.into()).unwrap());
    assert!(heap::peak_during(|| grammar.clone()).1 < 2000);
}

#[test]
fn switching_the_limits_off_admits_what_they_refuse() {
    let _alone = heap::alone();
    let unlimited = COMPILER.clone().with_limits(GrammarLimits::UNLIMITED);
    let quoted_in_errors = format!("start: r0 #{}\n", "x".repeat(900_000));
    let rules = repeated(600, |i| format!("r{i}: \"a\" r{}\n", i + 1));
    for (source, words) in [
        (format!("{quoted_in_errors}{rules}r600: \"b\""), COMPILE),
        (
            "start: text\ntext[max_tokens=2]: /a+/".into(),
            "`max_tokens=` cannot be counted",
        ),
        (
            "start: text \"b\"\ntext[stop=\"b\"]: /a+/".into(),
            "`stop=` cannot be counted",
        ),
        (
            "start: p::0\np::_ : \"a\" %if is_zeros(_)".into(),
            "`::` cannot be counted",
        ),
        (
            "start: %lark {\nstart: \"a\"\n}".into(),
            "`%lark` cannot be counted",
        ),
    ] {
        let guide = Grammar(source);
        assert_fails(guide.clone(), 1, words);
        let mut grammar = unlimited.compile(&guide, &[END]).unwrap();
        assert_eq!(grammar.mask().unwrap()[3] >> 1 & 1, 1, "`a` is not allowed");
        grammar.accept(b'a'.into()).unwrap();
        assert!(grammar.accept(b'z'.into()).is_err());
    }
}
