//! Wraps a prompt in a model's chat template, as transformers does.

mod builtins;
mod jinja;
mod methods;
#[cfg(test)]
mod tests;
mod tojson;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::ModelFiles;
use crate::text_file;

/// A template's variables, such as `messages` and `tools`.
pub type Conversation = Map<String, Value>;

/// A message from the `user`, after the `system` message if there is one.
pub fn conversation(system: Option<&str>, user: &str) -> Conversation {
    let messages = [("system", system), ("user", Some(user))]
        .into_iter()
        .filter_map(|(role, content)| Some(json!({"role": role, "content": content?})));
    Map::from_iter([("messages".to_owned(), messages.collect())])
}

/// The text that asks the model to answer.
pub fn apply(files: &ModelFiles, conversation: Conversation) -> Result<String> {
    let config: Value = files.json("tokenizer_config.json")?.unwrap_or_default();
    let template = match files.find("chat_template.jinja")? {
        Some(path) => text_file::text(&path).context("cannot read chat_template.jinja")?,
        None => configured_template(&config, conversation.contains_key("tools"))
            .context("it has no chat template; drop --chat")?
            .to_owned(),
    };

    let mut variables = special_tokens(&config);
    // Before `added_tokens_decoder` existed, the special tokens had a file of their own.
    if config.get("added_tokens_decoder").is_none()
        && let Some(older) = files.json("special_tokens_map.json")?
    {
        variables.extend(special_tokens(&older));
    }
    variables.extend([
        ("tools".to_owned(), Value::Null),
        ("documents".to_owned(), Value::Null),
        ("add_generation_prompt".to_owned(), true.into()),
    ]);
    variables.extend(conversation);
    jinja::render(&template, &variables).context("its chat template failed")
}

/// `chat_template` is a template, or a list of named ones.
fn configured_template(config: &Value, has_tools: bool) -> Option<&str> {
    match &config["chat_template"] {
        Value::Array(named) => {
            let find = |name: &str| named.iter().find(|entry| entry["name"] == name);
            let for_tools = find("tool_use").filter(|_| has_tools);
            for_tools.or(find("default"))?["template"].as_str()
        }
        template => template.as_str(),
    }
}

/// Each token that `config` names, such as `bos_token`, with its text.
fn special_tokens(config: &Value) -> Map<String, Value> {
    let usual = config.as_object().into_iter().flatten();
    let extra = config["extra_special_tokens"].as_object();
    usual
        .filter(|(name, _)| name.ends_with("_token"))
        .chain(extra.into_iter().flatten())
        .filter_map(|(name, token)| {
            // A token is its text, or an object that holds it.
            let text = token.as_str().or(token["content"].as_str())?;
            Some((name.clone(), text.into()))
        })
        .collect()
}
