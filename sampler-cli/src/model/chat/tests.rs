//! The expected texts are those of transformers 5.27.1 with jinja2 3.1.

use std::fs;

use chrono::{Datelike, Local, NaiveDate};
use serde_json::{Value, json};

use super::{ModelFiles, apply, conversation, jinja};

/// Applies the template of a model that has the tokenizer configuration `config`, and `others`.
fn chat(
    config: &Value,
    others: &[(&str, &str)],
    system: Option<&str>,
    user: &str,
) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let config = config.to_string();
    for (name, text) in [("tokenizer_config.json", config.as_str())]
        .iter()
        .chain(others)
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let files = ModelFiles::Folder(folder.path().to_owned());
    apply(&files, conversation(system, user)).map_err(|error| format!("{error:#}"))
}

fn render(template: &str) -> Result<String, String> {
    chat(&json!({"chat_template": template}), &[], None, "<é & 'b'>")
}

#[track_caller]
fn assert_renders(cases: &[(&str, &str)]) {
    for (template, expected) in cases {
        assert_eq!(render(template).as_deref(), Ok(*expected), "{template}");
    }
}

#[test]
fn blocks_are_trimmed_and_the_prompt_stays_text() {
    let template = "{{ bos_token }}{% for m in messages %}\r\n\
        [{{ m.role.upper() }}]{{ m['content'].strip() + eos_token }}\r\n  {% endfor %}\n\
        {% if add_generation_prompt %}>{% endif %}\n";
    let config = json!({"bos_token": "<s>", "eos_token": {"content": "</s>"}});
    let files = [("chat_template.jinja", template)];
    assert_eq!(
        chat(&config, &files, Some("Be brief. "), "{{ 1 + 1 }} <b>").unwrap(),
        "<s>[SYSTEM]Be brief.</s>\n[USER]{{ 1 + 1 }} <b></s>\n>"
    );
}

#[test]
fn the_default_of_several_templates_is_chosen() {
    let config = json!({"chat_template": [
        {"name": "tool_use", "template": "a"}, {"name": "default", "template": "b"},
    ]});
    assert_eq!(chat(&config, &[], None, "").unwrap(), "b");
}

#[test]
fn every_named_token_is_a_variable() {
    let mut config = json!({
        "chat_template": "{{ bos_token }} {{ sep_token }} {{ image_token }} {{ eot }} {{ add_bos_token }}",
        "bos_token": "B", "sep_token": "S", "image_token": "I", "add_bos_token": true,
        "extra_special_tokens": {"eot": "E"},
    });
    let older = [(
        "special_tokens_map.json",
        r#"{"bos_token": {"content": "old"}}"#,
    )];
    assert_eq!(chat(&config, &older, None, "").unwrap(), "old S I E ");
    config["added_tokens_decoder"] = json!({});
    assert_eq!(chat(&config, &older, None, "").unwrap(), "B S I E ");
}

#[test]
fn strftime_now_gives_the_date() {
    let before = Local::now().year();
    let template =
        r#"{% if strftime_now is defined %}{{ strftime_now("%Y") }}{% else %}1999{% endif %}"#;
    let year = render(template).unwrap().parse().unwrap();
    assert!((before..=Local::now().year()).contains(&year));

    let day = NaiveDate::from_ymd_opt(2024, 7, 6).unwrap();
    let time = day.and_hms_micro_opt(15, 4, 5, 60).unwrap();
    assert_eq!(
        jinja::strftime(time, "%d %b %Y|%A, %B %-d|%I:%M %p|%f|%z%Z|%%|%Q").unwrap(),
        "06 Jul 2024|Saturday, July 6|03:04 PM|000060||%|%Q"
    );
}

#[test]
fn values_answer_tests_as_pythons_do() {
    assert_renders(&[
        (
            "{% if tools is iterable and tools | length > 0 %}a{% else %}b{% endif %}",
            "b",
        ),
        (
            "{{ tools is none }} {{ documents is none }} {{ documents is defined }}",
            "True True True",
        ),
        (
            "{% for x in ['a', [], {}, none, 1] %}{{ x is sequence }} {% endfor %}",
            "True True True False False ",
        ),
        (
            "{{ messages[0] }}",
            r#"{'role': 'user', 'content': "<é & 'b'>"}"#,
        ),
    ]);
}

#[test]
fn tojson_is_json_dumps() {
    assert_renders(&[
        (
            "{{ messages[0] | tojson }}",
            r#"{"role": "user", "content": "<é & 'b'>"}"#,
        ),
        (
            "{{ {'b': [1, {}], 'a': []} | tojson(indent=2) }}",
            "{\n  \"b\": [\n    1,\n    {}\n  ],\n  \"a\": []\n}",
        ),
        (
            "{{ {'b': 1, 'a': 2} | tojson(separators=(',', ':'), sort_keys=true) }}",
            r#"{"a":2,"b":1}"#,
        ),
        (
            "{{ 'é😀\\n' | tojson(ensure_ascii=true) }}{{ 'é' | tojson(true) }}",
            r#""\u00e9\ud83d\ude00\n""\u00e9""#,
        ),
        (
            "{{ {1: [none, true, 1.0, 0.00001, 1e16]} | tojson }}",
            r#"{"1": [null, true, 1.0, 1e-05, 1e+16]}"#,
        ),
    ]);
}

#[test]
fn generation_tags_and_loop_controls() {
    assert_renders(&[
        (
            "a {%- generation %}\nb{% set x = 1 %}{% endgeneration -%} c{{ x }}",
            "abc",
        ),
        (
            "{{ '{% generation %}' }}{% raw %}{% generation %}{% endraw %}",
            "{% generation %}{% generation %}",
        ),
        (
            "{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i == 3 %}{% break %}{% endif %}{{ i }}{% endfor %}",
            "02",
        ),
    ]);
}

#[test]
fn pythons_methods() {
    assert_renders(&[
        (
            "{{ 'abc'.removeprefix('a').removesuffix('c').removesuffix('x') }}",
            "b",
        ),
        (
            "{{ 'a-b-c'.partition('-') }} {{ 'abc'.rpartition('-') }}",
            "('a', '-', 'b-c') ('', '', 'abc')",
        ),
        (
            "{{ 'a-b-c'.rsplit('-', 1) }} {{ 'a b'.rsplit() }}",
            "['a-b', 'c'] ['a', 'b']",
        ),
        (
            "{{ 'éaa'.index('a') }} {{ 'éaa'.rindex('a') }} {{ [5, 6].index(6) }}",
            "1 2 1",
        ),
        (
            "{{ 'a b c'.split(maxsplit=1) }} {{ [1].copy() }}",
            "['a', 'b c'] [1]",
        ),
        (
            "{{ '-5'.zfill(4) }}{{ 'a'.ljust(2, '.') }}{{ 'b'.rjust(2) }}{{ 'ab'.center(5, '.') }}",
            "-005a. b..ab.",
        ),
    ]);
}

#[test]
fn jinja2s_filters_and_functions() {
    assert_renders(&[
        (
            "{{ dict([('b', 1)], a=2) }} {{ dict.fromkeys('yx') }}",
            "{'b': 1, 'a': 2} {'y': None, 'x': None}",
        ),
        (
            "{{ messages[0].content | e | e }}",
            "&lt;é &amp; &#39;b&#39;&gt;",
        ),
        (
            "{{ 'x' | int }} {{ 'x' | int(7) }} {{ '3.5' | int }} {{ -2.5 | int }} {{ true | int }}",
            "0 7 3 -2 1",
        ),
        (
            "{{ 'aaa bbb ccc ddd eee' | truncate(9, end='~') }}{{ 'a' | center(4) }}{{ 'a, b_c' | wordcount }}",
            "aaa bbb~ a  2",
        ),
        (
            "{% set c = cycler(1, 2) %}{% set j = joiner() %}{% for _ in 'abc' %}{{ j() }}{{ c.next() }}{% endfor %}",
            "1, 2, 1",
        ),
    ]);
}

#[test]
fn a_template_may_refuse_but_not_spin_or_fill_memory() {
    let nest = |times, list| {
        format!(
            "{{% set n = namespace(x=[]) %}}{{% for i in range({times}) %}}\
             {{% set n.x = {list} %}}{{% endfor %}}{{{{ n.x | tojson }}}}"
        )
    };
    for (template, cause) in [
        ("{{ raise_exception('no system role') }}", "no system role"),
        ("{% generation %}", "unexpected end"),
        (
            "{% for a in range(9999) %}{% for b in range(9999) %}{{ '' }}{% endfor %}{% endfor %}",
            "fuel",
        ),
        ("{{ [1] | tojson(indent=10**12) }}", "fuel"),
        (&nest(60, "[n.x, n.x]"), "fuel"),
        (&nest(200, "[n.x]"), "nested too deeply"),
        (
            &"{% generation %}{% endgeneration %}".repeat(65),
            "generation tags",
        ),
    ] {
        let message = render(template).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
