//! Prompts, schemas and grammars that come from files and pipes.

use std::fs;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::common::{run_with_input, sampler};
use crate::{generate, run_model, take_turn};

fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

fn name(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

#[test]
fn a_prompt_from_a_file_or_a_pipe_loses_only_its_last_line_end() {
    let expected = generate(" Café\n", &json!({"max_tokens": 1}), &[]);
    let flags = ["--max-tokens", "1", "--json"];
    let saved = file("\u{FEFF} Café\n\r\n");
    let _turn = take_turn();
    for (args, input) in [
        (&["--prompt-file", name(&saved)][..], "unread"),
        (&["--prompt-file", "-"], " Café\n\n"),
        (&[], " Café\n\n"),
    ] {
        let outcome = run_with_input(sampler("generate").args(flags).args(args), input.as_bytes());
        assert_eq!(outcome.line(), expected, "{args:?}");
    }
}

#[test]
fn a_schema_or_a_grammar_from_a_file() {
    let text =
        |args: &[&str]| run_model(&[&["--prompt", "A cat as JSON:\n"], args].concat()).text();
    let schema = file(
        r#"{"type": "object", "properties": {"b": {"const": 4}, "a": {"const": true}},
            "required": ["b", "a"], "additionalProperties": false}"#,
    );
    let spaced = text(&["--schema", name(&schema), "--max-whitespace", "-1"]);
    assert_eq!(
        serde_json::from_str::<Value>(&spaced).unwrap(),
        json!({"b": 4, "a": true})
    );
    let compact = text(&["--schema", name(&schema), "--max-whitespace", "0"]);
    assert_eq!(compact, "{\"b\":4,\"a\":true}\n");
    assert_ne!(compact, spaced);

    let grammar = file("\u{FEFF}root ::= \"mi\" tail\r\ntail ::= \"aou\"\r\n");
    assert_eq!(text(&["--grammar", name(&grammar)]), "miaou\n");
}

#[test]
fn a_keyword_that_is_not_enforced_is_noted_or_refused() {
    let schema = file(r#"{"properties": {"tags": {"type": "array", "uniqueItems": true}}}"#);
    let args = [
        "--prompt",
        "Hi",
        "--max-tokens",
        "1",
        "--schema",
        name(&schema),
    ];
    let with = |flag| run_model(&[&args[..], &[flag]].concat());
    for outcome in [run_model(&args), with("--json")] {
        let note = "note: `uniqueItems` at #/properties/tags is not enforced\n";
        assert!(outcome.stderr.contains(note), "{outcome:?}");
        assert_eq!(outcome.status, Some(0));
    }
    with("--strict").assert_refused(2, "uniqueItems");
}

#[test]
fn a_file_that_cannot_be_used_is_named() {
    let (latin, broken) = (file(b"Caf\xE9"), file("{\"type\": "));
    for (args, cause) in [
        (
            &["--prompt-file", "absent.txt"][..],
            "the prompt in absent.txt",
        ),
        (&["--prompt-file", name(&latin)], "not UTF-8"),
        (
            &["--prompt-file", "-", "--prompt", "Hi"],
            "cannot be used with",
        ),
        (&[], "--prompt-file"),
        (
            &["--prompt", "Hi", "--schema", name(&broken)],
            "line 1 column 9",
        ),
        (
            &["--prompt", "Hi", "--grammar", "absent.gbnf"],
            "the grammar in absent.gbnf",
        ),
        (&["--prompt", "Hi", "--strict"], "--schema"),
    ] {
        run_model(args).assert_refused(2, cause);
    }
}
