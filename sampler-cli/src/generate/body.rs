//! The keys of a request body that are not parameters: its prompt or messages, and the others.

use sampler_decode::Dialect;
use serde_json::{Value, json};

use super::prompt::Source;
use crate::failure::Failure;
use crate::model::chat::{self, Conversation};
use crate::output;
use crate::params::{Fields, key_names};

/// These would change what the model reads, in ways that this command lacks.
const REFUSED: [&str; 6] = [
    "chat_template",
    "context",
    "images",
    "lora",
    "prompt_embeds",
    "template",
];

/// Nearly every body has some of these, and they need no remark.
const UNREMARKED: [&str; 7] = [
    "cache_prompt",
    "function_call",
    "model",
    "parallel_tool_calls",
    "stream",
    "stream_options",
    "tool_choice",
];

/// Removes the keys that make up the prompt, if the body has one.
pub fn take_prompt(rest: &mut Fields, dialect: Dialect) -> Result<Option<Source>, Failure> {
    if let Some(messages) = rest.shift_remove("messages") {
        return chat(messages, rest, dialect).map(Some);
    }
    let prompt = match rest.shift_remove("prompt") {
        None => return Ok(None),
        Some(Value::Array(mut batch)) if batch.len() == 1 && !batch[0].is_number() => {
            batch.remove(0)
        }
        Some(prompt) => prompt,
    };
    let is_raw =
        dialect != Dialect::Ollama || rest.shift_remove("raw").is_some_and(|raw| raw == true);
    Ok(Some(match prompt {
        Value::String(text) if text.is_empty() => return Ok(None),
        Value::String(text) if is_raw => Source::Text(text),
        Value::String(text) => {
            let system = rest.shift_remove("system").unwrap_or_default();
            let system = system.as_str().filter(|system| !system.is_empty());
            let mut conversation = chat::conversation(system, &text);
            add_variables(&mut conversation, rest);
            Source::chat(conversation)
        }
        ids => {
            Source::Tokens(serde_json::from_value(ids).map_err(|_| {
                Failure::usage("`prompt` must be one text or one list of token ids")
            })?)
        }
    }))
}

/// Refuses or remarks on the keys that are left.
pub fn pass_over(mut rest: Fields) -> Result<(), Failure> {
    rest.retain(|key, value| is_on(value) && !UNREMARKED.contains(&key.as_str()));
    if let Some(key) = REFUSED.iter().find(|&&key| rest.contains_key(key)) {
        let problem = format_args!("`{key}` is not supported by `sampler generate`");
        return Err(Failure::usage(problem));
    }
    if !rest.is_empty() {
        let keys = key_names(&rest);
        output::note(format_args!(
            "this command passes over these keys: {keys:?}"
        ));
    }
    Ok(())
}

fn is_on(value: &Value) -> bool {
    ![Value::Null, json!(false), json!(""), json!([])].contains(value)
}

fn chat(messages: Value, rest: &mut Fields, dialect: Dialect) -> Result<Source, Failure> {
    let mut messages: Vec<Fields> = (serde_json::from_value(messages).ok())
        .filter(|messages: &Vec<_>| !messages.is_empty())
        .ok_or_else(|| Failure::usage("`messages` must be a list of one or more objects"))?;
    messages.iter_mut().try_for_each(normalise)?;

    // Two of the servers continue a last message of the assistant's without being asked to.
    let continues = (rest.shift_remove("continue_final_message")).map_or(
        matches!(dialect, Dialect::LlamaCpp | Dialect::Ollama),
        |on| is_on(&on),
    );
    let begun = messages.pop_if(|last| continues && last["role"] == "assistant");
    let mut conversation = Conversation::from_iter([("messages".into(), messages.into())]);
    add_variables(&mut conversation, rest);
    let Some(begun) = begun else {
        return Ok(Source::chat(conversation));
    };
    conversation.insert("add_generation_prompt".into(), true.into());
    let begun = begun["content"].as_str().unwrap_or_default().to_owned();
    Ok(Source::Chat {
        conversation,
        begun,
    })
}

/// Moves what a chat template reads, besides the messages, out of a body.
fn add_variables(conversation: &mut Conversation, rest: &mut Fields) {
    if let Some(Value::Array(functions)) = rest.shift_remove("functions") {
        let tool = |function| json!({"type": "function", "function": function});
        (rest.entry("tools")).or_insert(functions.into_iter().map(tool).collect());
    }
    if rest.get("tools") == Some(&json!([])) {
        rest.shift_remove("tools");
    }
    if let Some(effort) = rest.get("reasoning_effort").or(rest.get("think")) {
        let thinks = is_on(effort) && effort != "none";
        conversation.insert("enable_thinking".into(), thinks.into());
        if let Some(level) = rest.shift_remove("think").filter(Value::is_string) {
            conversation.insert("reasoning_effort".into(), level);
        }
    }
    for key in [
        "tools",
        "documents",
        "add_generation_prompt",
        "reasoning_effort",
    ] {
        conversation.extend(rest.shift_remove_entry(key));
    }
    if let Some(Value::Object(variables)) = rest.shift_remove("chat_template_kwargs") {
        conversation.extend(variables);
    }
}

/// Puts a message in the form that templates expect: one text, and a call's arguments as an object.
fn normalise(message: &mut Fields) -> Result<(), Failure> {
    let not_text = || Failure::usage("`messages` may hold only text");
    match message.get_mut("role") {
        Some(role) if role == "developer" => *role = "system".into(),
        Some(Value::String(_)) => {}
        _ => return Err(Failure::usage("each of `messages` needs a `role`")),
    }
    if message.get("images").is_some_and(is_on) {
        return Err(not_text());
    }
    let content = match message.get("content").unwrap_or(&Value::Null) {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            let texts = parts.iter().map(|part| part["text"].as_str());
            texts
                .collect::<Option<Vec<_>>>()
                .ok_or_else(not_text)?
                .join("\n")
        }
        _ => return Err(not_text()),
    };
    message.insert("content".into(), content.into());
    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
    let calls = calls.into_iter().flatten();
    for arguments in calls.filter_map(|call| call.pointer_mut("/function/arguments")) {
        if let Some(Ok(object)) = arguments.as_str().map(serde_json::from_str) {
            *arguments = object;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(dialect: Dialect, body: Value) -> Option<Source> {
        take_prompt(&mut dialect.read(body).unwrap().rest, dialect).ok()?
    }

    fn chat_of(conversation: Value, begun: &str) -> Option<Source> {
        let conversation = serde_json::from_value(conversation).unwrap();
        let begun = begun.to_owned();
        Some(Source::Chat {
            conversation,
            begun,
        })
    }

    #[test]
    fn only_ollama_puts_a_prompt_in_the_template() {
        let text = || Some(Source::Text("Hi".into()));
        assert_eq!(source(Dialect::OpenAi, json!({"prompt": ["Hi"]})), text());
        assert_eq!(
            source(Dialect::Ollama, json!({"prompt": "Hi", "raw": true})),
            text()
        );
        assert_eq!(
            source(
                Dialect::Ollama,
                json!({"prompt": "Hi", "system": "Be brief"})
            ),
            Some(Source::chat(chat::conversation(Some("Be brief"), "Hi")))
        );
        assert_eq!(
            source(Dialect::Vllm, json!({"prompt": [7]})),
            Some(Source::Tokens(vec![7]))
        );
        assert_eq!(source(Dialect::Vllm, json!({"prompt": ["a", "b"]})), None);
    }

    #[test]
    fn messages_reach_the_template_as_it_expects_them() {
        let call = |arguments| json!([{"function": {"name": "f", "arguments": arguments}}]);
        let body = json!({
            "messages": [
                {"role": "developer", "content": [{"text": "a"}, {"text": "b"}]},
                {"role": "assistant", "tool_calls": call(json!(r#"{"x": 1}"#))},
            ],
            "functions": [{"name": "f"}],
            "reasoning_effort": "none",
        });
        let variables = json!({
            "messages": [
                {"role": "system", "content": "a\nb"},
                {"role": "assistant", "content": "", "tool_calls": call(json!({"x": 1}))},
            ],
            "tools": [{"type": "function", "function": {"name": "f"}}],
            "reasoning_effort": "none",
            "enable_thinking": false,
        });
        assert_eq!(source(Dialect::OpenAi, body), chat_of(variables, ""));
    }

    #[test]
    fn llama_cpp_continues_the_assistants_last_message() {
        let user = json!({"role": "user", "content": "Hi"});
        let body = json!({"messages": [user, {"role": "assistant", "content": "Well,"}]});
        let variables = json!({"messages": [user], "add_generation_prompt": true});
        assert_eq!(
            source(Dialect::LlamaCpp, body.clone()),
            chat_of(variables, "Well,")
        );
        assert_eq!(source(Dialect::Vllm, body.clone()), chat_of(body, ""));
    }
}
