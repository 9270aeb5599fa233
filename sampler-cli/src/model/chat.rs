//! Wraps a prompt in a model's chat template, as transformers does.

use std::fs;

use anyhow::{Context, Result};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind};
use serde_json::{Value, json};

use super::ModelFiles;

/// The steps that a template may take. It comes with the model, and must not run forever.
const FUEL: u64 = 1_000_000;

/// The text that asks the model to answer `user`, after the `system` message if there is one.
pub fn apply(files: &ModelFiles, system: Option<&str>, user: &str) -> Result<String> {
    let config: Value = files.json("tokenizer_config.json")?.unwrap_or_default();
    let template = match files.find("chat_template.jinja")? {
        Some(path) => fs::read_to_string(path).context("cannot read chat_template.jinja")?,
        None => configured_template(&config)
            .context("it has no chat template; drop --chat")?
            .to_owned(),
    };
    render(&template, &config, system, user).context("its chat template failed")
}

/// `chat_template` is a template, or a list of named ones.
fn configured_template(config: &Value) -> Option<&str> {
    match &config["chat_template"] {
        Value::Array(named) => {
            named.iter().find(|entry| entry["name"] == "default")?["template"].as_str()
        }
        template => template.as_str(),
    }
}

fn render(
    template: &str,
    config: &Value,
    system: Option<&str>,
    user: &str,
) -> Result<String, Error> {
    let mut jinja = Environment::new();
    jinja.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()?,
    );
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.set_fuel(Some(FUEL));
    jinja.add_function(
        "raise_exception",
        |message: String| -> Result<String, Error> {
            Err(Error::new(ErrorKind::InvalidOperation, message))
        },
    );

    let messages: Vec<_> = [("system", system), ("user", Some(user))]
        .into_iter()
        .filter_map(|(role, content)| Some(json!({"role": role, "content": content?})))
        .collect();
    let mut context = json!({"messages": messages, "add_generation_prompt": true, "tools": null});
    for name in ["bos_token", "eos_token", "pad_token", "unk_token"] {
        // A token is its text, or an object that holds it.
        if let Some(token) = config[name].as_str().or(config[name]["content"].as_str()) {
            context[name] = token.into();
        }
    }
    jinja.render_str(template, Serde(context))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renders_as_jinja_does_for_transformers_and_keeps_the_prompt_as_text() {
        let template = "{{ bos_token }}{% for m in messages %}\n\
            [{{ m.role.upper() }}]{{ m['content'].strip() + eos_token }}\n  {% endfor %}\n\
            {% if add_generation_prompt %}>{% endif %}\n";
        let config = json!({"bos_token": "<s>", "eos_token": {"content": "</s>"}});
        assert_eq!(
            render(template, &config, Some("Be brief. "), "{{ 1 + 1 }} <b>").unwrap(),
            "<s>[SYSTEM]Be brief.</s>\n[USER]{{ 1 + 1 }} <b></s>\n>"
        );
    }

    #[test]
    fn a_template_may_refuse_but_not_spin() {
        let fail = |template| {
            render(template, &Value::Null, None, "")
                .unwrap_err()
                .to_string()
        };
        assert!(fail("{{ raise_exception('no system role') }}").contains("no system role"));
        let spin =
            "{% for a in range(9999) %}{% for b in range(9999) %}{{ '' }}{% endfor %}{% endfor %}";
        assert!(fail(spin).contains("fuel"));
    }

    #[test]
    fn the_default_of_several_templates_is_chosen() {
        let config = json!({"chat_template": [
            {"name": "tool_use", "template": "a"}, {"name": "default", "template": "b"},
        ]});
        assert_eq!(configured_template(&config), Some("b"));
    }
}
