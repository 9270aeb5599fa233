//! The grammar mask, alone, and the translation of GBNF.

use std::sync::LazyLock;

use sampler_decode::limits::{MAX_GRAMMAR_BYTES, MAX_GRAMMAR_NESTING, MAX_GRAMMAR_REPEATS};
use sampler_decode::{Grammar, GrammarCompiler, GuidedDecoding, Piece, Result, Tokenizer};
use serde_json::json;

use crate::assert_refused;

/// Every byte is the token of that number. Then come the end, another special token and `ab`.
pub(crate) const END: u32 = 256;
const AB: u32 = 258;

pub(crate) static COMPILER: LazyLock<GrammarCompiler> = LazyLock::new(|| {
    let bytes = (0..=u8::MAX).map(|byte| Piece::Bytes(vec![byte]));
    let special = ["<end>", "<tool>"].map(|name| Piece::Special(name.into()));
    let tokenizer = Tokenizer::from_pieces(bytes.chain(special).chain([Piece::text("ab")]));
    GrammarCompiler::new(&tokenizer, 288).unwrap()
});

pub(crate) fn compile(source: &str) -> Result<Grammar> {
    COMPILER.compile(&GuidedDecoding::Grammar(source.into()), &[END])
}

pub(crate) fn allows(grammar: &mut Grammar, token: u32) -> bool {
    let mask = grammar.mask();
    mask.is_ok_and(|mask| mask[token as usize / 32] >> (token % 32) & 1 == 1)
}

pub(crate) fn matches(grammar: &Grammar, text: &str) -> bool {
    let mut grammar = grammar.clone();
    let mut tokens = text.bytes().map(u32::from).chain([END]);
    tokens.all(|token| allows(&mut grammar, token) && grammar.accept(token).is_ok())
}

#[track_caller]
pub(crate) fn assert_language(grammar: Result<Grammar>, inside: &[&str], outside: &[&str]) {
    let grammar = grammar.unwrap();
    for text in inside {
        assert!(matches(&grammar, text), "{text:?} was refused");
    }
    for text in outside {
        assert!(!matches(&grammar, text), "{text:?} was accepted");
    }
}

#[test]
fn each_kind_of_guide_restricts_the_text() {
    let guided = |guide| COMPILER.compile(&guide, &[END]);
    let schema =
        json!({"properties": {"n": {"type": "integer"}}, "required": ["n"], "type": "object"});
    assert_language(
        guided(GuidedDecoding::Json(schema)),
        &[r#"{"n": 12}"#],
        &["{}", r#"{"n": 1.5}"#],
    );
    assert_language(
        guided(GuidedDecoding::JsonObject),
        &["{}", r#"{"a":[1]}"#],
        &["[]", "{"],
    );
    assert_language(
        guided(GuidedDecoding::Regex(r"\d{2}/\d+".into())),
        &["12/3"],
        &["12/", "1/3", "12/3 ", "12/٣"],
    );
    assert_language(
        compile("start: \"a\" start? \"b\""),
        &["ab", "aabb"],
        &["aab", ""],
    );
}

#[test]
fn gbnf_covers_its_whole_syntax() {
    let source = "\u{feff}# a comment\r\nroot ::= Item-1 (\r\n  \",\" Item-1 # another\r\n){0,2}\r\n\
        Item-1 ::= [a-c\\]-] | [^\\x00-\\u00ff] |\r\n \"\\\"/\\n\\U0001F600\"\r\n | \"<\" . \"\" \"x\"{0} \"é\"{2,}";
    let inside = ["a", "],-,c", "€", "\"/\n😀", "<\nééé"];
    assert_language(
        compile(source),
        &inside,
        &["", "d", "é", "a,a,a,a", "<aé", "<axéé"],
    );
}

#[test]
fn gbnf_is_not_read_by_a_greedy_lexer() {
    let flat = r#"root ::= ("a" | "ab") "bc" [0-9]+ "0""#;
    for source in [flat, &format!(r#"{flat} | "(" root ")""#)] {
        assert_language(compile(source), &["abc10", "abbc000"], &["abc0", "ac10"]);
    }
}

#[test]
fn an_empty_negated_class_is_any_character() {
    assert_language(
        compile("root ::= [^] \"\\x7f\""),
        &["é\x7f", "\n\x7f"],
        &["\x7f"],
    );
}

#[test]
fn gbnf_names_tokens_as_llama_cpp_does() {
    let follows = |source: &str, tokens: &[u32]| {
        let mut grammar = compile(source).unwrap();
        let mut tokens = tokens.iter();
        tokens.all(|&token| {
            let is_allowed = allows(&mut grammar, token);
            assert_eq!(grammar.accept(token).is_ok(), is_allowed);
            is_allowed
        })
    };
    let (a, b, tool, padding) = (u32::from(b'a'), u32::from(b'b'), END + 1, AB + 1);
    let until_end = r#"root ::= "a" (!<end>)* <end>"#;
    assert!(follows(until_end, &[a, END]) && follows(until_end, &[a, AB, tool, 0xff, END]));
    assert!(!follows(until_end, &[END]) && !follows(until_end, &[a, padding]));
    let by_id = "root ::= <[257]> !<[97]>";
    assert!(follows(by_id, &[tool, b, END]));
    assert!(!follows(by_id, &[tool, a]) && !follows(by_id, &[tool, b, b]));
    // A token that is both named and spelt goes on as either.
    let both = r#"root ::= <[258]> "a" | "abb""#;
    assert!(follows(both, &[AB, a, END]) && follows(both, &[AB, b, END]));
    // An end id would cut this text short.
    assert!(!follows(r#"root ::= <end> "a""#, &[END]));
    assert_refused(
        compile("root ::= <nope>"),
        "column 10: `<nope>` is not a token",
    );
    assert_refused(compile("root ::= <[288]>"), "is not a token");
    assert_refused(
        compile("root ::= !<end"),
        "column 11: this `<` is never closed",
    );
}

#[test]
fn a_leading_space_is_part_of_the_text() {
    let tokenizer = Tokenizer::from_pieces(["Yes", " No", "No"].map(Piece::text));
    let compiler = GrammarCompiler::new(&tokenizer, 3).unwrap();
    for (regex, mask) in [("Yes|No", 0b101), (" ?(Yes|No)", 0b111)] {
        let grammar = compiler.compile(&GuidedDecoding::Regex(regex.into()), &[]);
        assert_eq!(grammar.unwrap().mask().unwrap(), [mask]);
    }
}

#[test]
fn grammars_are_compiled_and_followed_on_any_thread() {
    let start = std::thread::spawn(|| compile(r#"root ::= "(" root ")" | [a-z]"#));
    let start = start.join().unwrap().unwrap();
    std::thread::scope(|scope| {
        for depth in 1..5 {
            let grammar = start.clone();
            let open = format!("{}a", "(".repeat(depth * 20));
            let closed = format!("{open}{}", ")".repeat(depth * 20));
            scope.spawn(move || assert_language(Ok(grammar), &[&closed], &[&open]));
        }
    });
}

#[test]
fn a_mask_fits_the_model_and_keeps_special_tokens_out() {
    let mut grammar = compile("root ::= .*").unwrap();
    let mask = grammar.mask().unwrap();
    assert_eq!((mask.len(), mask[8]), (9, 0b101));
    assert_refused(grammar.accept(END + 1), "not allowed");
    assert_refused(grammar.accept(u32::MAX), "not allowed");
    grammar.accept(AB).unwrap();
}

#[test]
fn an_end_id_with_text_is_allowed_only_at_the_end() {
    let guide = GuidedDecoding::Regex("abab".into());
    let mut grammar = COMPILER.compile(&guide, &[AB]).unwrap();
    for byte in *b"abab" {
        assert!(!allows(&mut grammar, AB));
        grammar.accept(byte.into()).unwrap();
    }
    assert!(allows(&mut grammar, AB));
}

#[test]
fn a_bad_grammar_says_where() {
    for (source, words) in [
        (
            "root ::= a\na ::= \"x\" b",
            "line 2, column 11: the rule `b` is not",
        ),
        ("a ::= \"x\"", "the rule `root` is not defined"),
        (
            "root ::= \"é\" \"x",
            "line 1, column 14: this `\"` is never closed",
        ),
        (
            "root ::= (\"x\"\na ::= \"y\"",
            "line 1, column 10: this `(` is never",
        ),
        ("root ::= \"x\")", "column 13: expected a rule"),
        ("root ::= [z-a]", "column 11: this range runs backwards"),
        ("root ::= []", "column 10: this character class is empty"),
        ("root ::= \"\\ud800\"", "column 11: this escape"),
        ("root ::= \"x\"{3,2}", "column 13: this repetition"),
        ("root ::= * \"x\"", "column 10: expected a string"),
        (
            "root ::= \"x\"\nroot ::= \"y\"",
            "line 2, column 1: this rule is defined twice",
        ),
        ("start: a\na: \"x\" b", "at 2("),
    ] {
        assert_refused(compile(source), words);
    }
    let guided = |guide| COMPILER.compile(&guide, &[END]);
    assert_refused(
        guided(GuidedDecoding::Regex(r"\d(b".into())),
        "unclosed group, at character 3",
    );
    assert_refused(guided(GuidedDecoding::Regex(r"a\".into())), "backslash");
    assert_refused(
        guided(GuidedDecoding::Json(json!({"type": "strng"}))),
        "strng",
    );
}

#[test]
fn size_nesting_and_repeats_have_limits() {
    let padded = |len: usize| format!("root ::= \"x\"{}", " ".repeat(len - 12));
    assert_language(compile(&padded(MAX_GRAMMAR_BYTES)), &["x"], &[]);
    assert_refused(compile(&padded(MAX_GRAMMAR_BYTES + 1)), "the limit is");

    let nested = |depth| format!("root ::= {}\"x\"{}", "(".repeat(depth), ")".repeat(depth));
    assert_language(compile(&nested(MAX_GRAMMAR_NESTING)), &["x"], &[]);
    assert_refused(compile(&nested(MAX_GRAMMAR_NESTING + 1)), "nesting");
    assert_refused(
        compile(&format!("root ::= \"x\"{}", "?".repeat(9999))),
        "nesting",
    );
    assert_refused(compile(&format!("start: {}", "(".repeat(9999))), "nested");

    let schema = |depth| {
        let items = (1..depth).fold(json!({}), |inner, _| json!({"items": inner}));
        COMPILER.compile(&GuidedDecoding::Json(items), &[END])
    };
    assert_language(schema(MAX_GRAMMAR_NESTING), &["[[1]]"], &[]);
    assert_refused(schema(MAX_GRAMMAR_NESTING + 1), "nesting");

    let repeated = |count| format!("root ::= \"x\"{{1,{count}}} | \"(\" root \")\"");
    assert_language(compile(&repeated(MAX_GRAMMAR_REPEATS)), &["(xxx)"], &["()"]);
    assert_refused(compile(&repeated(MAX_GRAMMAR_REPEATS + 1)), "limit");
}

#[test]
fn a_long_chain_of_rules_does_not_overflow_the_stack() {
    let chain: String = (0..5000)
        .map(|i| format!("r{i} ::= r{}\n", i + 1))
        .collect();
    for last in ["\"y\"", "\"y\" | \"(\" root"] {
        let source = format!("root ::= r0\n{chain}r5000 ::= {last}");
        assert!(allows(&mut compile(&source).unwrap(), b'y'.into()));
    }
}
