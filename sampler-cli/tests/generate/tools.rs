//! Tool calls and reasoning budgets.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::generate;

/// The examples lack `days`, so only a grammar can bring it in.
const EXAMPLES: &str = r#"User: What is the weather in Rome?
Assistant: I will check. <function=weather>{"city": "Rome"}</function>
User: What is the weather in Paris?
Assistant:"#;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Weather {
    city: String,
    days: u32,
}

fn output(prompt: &str, params: &Value) -> Value {
    generate(prompt, params, &[])["outputs"][0].take()
}

/// The text before the first call, its arguments if they parse, and the text after it.
fn first_call(output: &Value) -> (&str, Option<Weather>, &str) {
    let text = output["text"].as_str().unwrap();
    let (before, call) = text.split_once("<function=weather>").expect(text);
    let (arguments, after) = call.split_once("</function>").expect(text);
    (before, serde_json::from_str(arguments).ok(), after)
}

#[test]
fn a_triggered_call_parses() {
    let free = output(EXAMPLES, &json!({"max_tokens": 20}));
    let (free_text, arguments, _) = first_call(&free);
    assert!(arguments.is_none() && !free_text.trim().is_empty());

    let schema = json!({
        "type": "object",
        "properties": {"city": {"type": "string"}, "days": {"type": "integer", "minimum": 1, "maximum": 7}},
        "required": ["city", "days"],
        "additionalProperties": false,
    });
    let tag = json!({"begin": "<function=weather>", "schema": schema, "end": "</function>"});
    let tags = json!({"structural_tag": {"structures": [tag], "triggers": ["<function="]}});
    let lark = json!({"grammar": format!("start: \"<function=weather>\" call \"</function>\"\ncall: %json {schema}")});
    for (params, goes_on) in [
        (json!({"max_tokens": 40, "guided_decoding": tags}), true),
        (
            json!({"max_tokens": 40, "guided_decoding": lark, "grammar_triggers": ["<function="]}),
            false,
        ),
    ] {
        let guided = output(EXAMPLES, &params);
        let (before, arguments, after) = first_call(&guided);
        let Weather { city, days } = arguments.unwrap();
        assert!(city == "Paris" && (1..=7).contains(&days), "{guided}");
        assert_eq!(
            (before, !after.is_empty()),
            (free_text, goes_on),
            "{guided}"
        );
    }
}

#[test]
fn reasoning_ends_at_its_budget_and_the_grammar_follows() {
    // The line break is the first token of the reasoning.
    const PROMPT: &str = "Is 91 a prime number?\n<think>\n";
    let free = output(PROMPT, &json!({"max_tokens": 11}));
    let thought = free["text"].as_str().unwrap();
    assert!(free["finish_reason"] == "length" && !thought.contains("</think>"));

    let params = json!({
        "reasoning_budget_tokens": 12,
        "reasoning_budget_message": " Time to answer.",
        "guided_decoding": {"choice": ["Yes", "No"]},
    });
    let bounded = output(PROMPT, &params);
    let closed = format!("{thought} Time to answer.</think>");
    let answer = bounded["text"].as_str().unwrap().strip_prefix(&closed);
    assert!(matches!(answer, Some("Yes" | "No")), "{bounded}");
    assert_eq!(bounded["finish_reason"], "stop");
}
