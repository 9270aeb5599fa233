//! Jinja with the settings, functions, filters and tags that transformers gives a chat template.

use std::fmt::Write;

use chrono::format::{Fixed, Item, Numeric, StrftimeItems};
use chrono::{Local, NaiveDateTime, Timelike};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind};
use serde::Serialize;

use super::{builtins, methods, tojson};

/// The steps that a template may take. It comes with the model, and must not run forever.
const FUEL: u64 = 1_000_000;

/// Each costs a parse of the template.
const MAX_GENERATION_TAGS: usize = 128;

pub fn render(template: &str, variables: &impl Serialize) -> Result<String, Error> {
    let jinja = environment()?;
    // jinja2 reads every line end as "\n".
    let mut template = template.replace("\r\n", "\n").replace('\r', "\n");
    for _ in 0..=MAX_GENERATION_TAGS {
        let error = match jinja.template_from_str(&template) {
            Ok(template) => return template.render(Serde(variables)),
            Err(error) => error,
        };
        // `{% generation %}` marks the assistant's text for training, and otherwise only opens a
        // scope, as `{% with %}` does. The parser tells the tag from the same words in a string.
        let range = error.range().unwrap_or_default();
        let is_tag = error
            .detail()
            .is_some_and(|text| text.starts_with("unknown statement"));
        match template.get(range.clone()).filter(|_| is_tag) {
            Some("generation") => template.replace_range(range, "with"),
            Some("endgeneration") => template.replace_range(range, "endwith"),
            _ => return Err(error),
        }
    }
    Err(failure(format!(
        "it has over {MAX_GENERATION_TAGS} generation tags"
    )))
}

fn environment() -> Result<Environment<'static>, Error> {
    let mut jinja = Environment::new();
    jinja.set_fuel(Some(FUEL));

    // What transformers adds to jinja2.
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .build()?;
    jinja.set_syntax(syntax);
    jinja.add_filter("tojson", tojson::filter);
    jinja.add_function("raise_exception", |message: String| {
        Err::<String, _>(failure(message))
    });
    jinja.add_function("strftime_now", |format: &str| {
        strftime(Local::now().naive_local(), format)
    });

    // What jinja2 and Python have and MiniJinja lacks, or answers otherwise.
    jinja.set_unknown_method_callback(methods::call);
    builtins::add_to(&mut jinja);
    Ok(jinja)
}

pub fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

/// Python's `strftime` of a time without a zone.
pub fn strftime(time: NaiveDateTime, format: &str) -> Result<String, Error> {
    let items = StrftimeItems::new_lenient(format).map(|item| match item {
        Item::Numeric(Numeric::Nanosecond, _) => {
            Item::OwnedLiteral(format!("{:06}", time.nanosecond() / 1000).into())
        }
        Item::Fixed(Fixed::TimezoneName | Fixed::TimezoneOffset) => Item::Literal(""),
        other => other,
    });
    let mut text = String::new();
    write!(text, "{}", time.format_with_items(items))
        .map_err(|_| failure("strftime_now cannot write that format"))?;
    Ok(text)
}
