//! The filter `tojson` as transformers defines it, which is Python's `json.dumps`.
//!
//! Jinja's own sorts keys and escapes HTML. A model was trained on neither.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, State, Value};

use super::jinja::failure;

/// Bounds the recursion, since a template can nest a list once in each turn of a loop.
const MAX_DEPTH: usize = 128;
/// As MiniJinja charges for text.
const BYTES_PER_FUEL: usize = 64;

/// The last two arguments, `separators` and `sort_keys`, are taken only by name.
pub fn filter(
    state: &State,
    value: &Value,
    ensure_ascii: Option<Value>,
    indent: Option<Value>,
    named: Kwargs,
) -> Result<String, Error> {
    let argument = |given: Option<Value>, name| -> Result<_, Error> {
        let by_name: Option<Value> = named.get(name)?;
        Ok(given.or(by_name))
    };
    let is_set = |given, name| Ok::<_, Error>(argument(given, name)?.is_some_and(|x| x.is_true()));
    let indent = match argument(indent, "indent")? {
        None => None,
        Some(text) if text.kind() == ValueKind::String => Some(text.to_string()),
        Some(width) => {
            let width = usize::try_from(i64::try_from(width)?).unwrap_or(0);
            state.consume_fuel(width as u64)?;
            Some(" ".repeat(width))
        }
    };
    let [comma, colon] = match argument(None, "separators")? {
        Some(pair) if pair.len() != Some(2) => return Err(failure("separators must be a pair")),
        Some(pair) => {
            [pair.get_item_by_index(0)?, pair.get_item_by_index(1)?].map(|x| x.to_string())
        }
        None if indent.is_some() => [",", ": "].map(String::from),
        None => [", ", ": "].map(String::from),
    };
    let style = Style {
        is_ascii: is_set(ensure_ascii, "ensure_ascii")?,
        sorts_keys: is_set(None, "sort_keys")?,
        indent,
        comma,
        colon,
    };
    named.assert_all_used()?;

    let mut json = String::new();
    let mut put = |text: &str| {
        state.consume_fuel((1 + text.len() / BYTES_PER_FUEL) as u64)?;
        json.push_str(text);
        Ok(())
    };
    style.write(value, 0, &mut put)?;
    Ok(json)
}

/// Appends to the output, and fails when the template's fuel is spent.
type Put<'a> = dyn FnMut(&str) -> Result<(), Error> + 'a;

struct Style {
    is_ascii: bool,
    sorts_keys: bool,
    indent: Option<String>,
    comma: String,
    colon: String,
}

impl Style {
    fn write(&self, value: &Value, depth: usize, put: &mut Put) -> Result<(), Error> {
        let (open, close) = match value.kind() {
            ValueKind::String => return put(&self.string(&value.to_string())),
            ValueKind::Map => ("{", "}"),
            ValueKind::Seq | ValueKind::Iterable => ("[", "]"),
            _ => return put(&scalar(value)?),
        };
        if depth == MAX_DEPTH {
            return Err(failure("the value is nested too deeply for tojson"));
        }
        let is_map = value.kind() == ValueKind::Map;
        let mut items: Box<dyn Iterator<Item = Value>> = Box::new(value.try_iter()?);
        if is_map && self.sorts_keys {
            let mut keys = Vec::from_iter(items);
            keys.sort();
            items = Box::new(keys.into_iter());
        }

        put(open)?;
        let mut is_empty = true;
        for item in items {
            if !is_empty {
                put(&self.comma)?;
            }
            is_empty = false;
            self.new_line(depth + 1, put)?;
            if is_map {
                let key = item
                    .as_str()
                    .map_or_else(|| scalar(&item), |key| Ok(key.to_owned()))?;
                put(&self.string(&key))?;
                put(&self.colon)?;
                self.write(&value.get_item(&item)?, depth + 1, put)?;
            } else {
                self.write(&item, depth + 1, put)?;
            }
        }
        if !is_empty {
            self.new_line(depth, put)?;
        }
        put(close)
    }

    fn new_line(&self, depth: usize, put: &mut Put) -> Result<(), Error> {
        let Some(indent) = &self.indent else {
            return Ok(());
        };
        put("\n")?;
        (0..depth).try_for_each(|_| put(indent))
    }

    fn string(&self, text: &str) -> String {
        let json = serde_json::Value::from(text).to_string();
        if !self.is_ascii {
            return json;
        }
        let escaped = json.encode_utf16().map(|unit| match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        });
        escaped.collect()
    }
}

fn scalar(value: &Value) -> Result<String, Error> {
    Ok(match value.kind() {
        ValueKind::None => "null".to_owned(),
        ValueKind::Bool => value.is_true().to_string(),
        ValueKind::Number if value.is_integer() => value.to_string(),
        ValueKind::Number => float(f64::try_from(value.clone())?),
        kind => {
            return Err(failure(format!(
                "tojson cannot write a value that is {kind}"
            )));
        }
    })
}

/// Rust's `{:?}` turns to an exponent where Python does, but writes `1e-5` for `1e-05`.
fn float(number: f64) -> String {
    let text = format!("{number:?}").replace("inf", "Infinity");
    match text
        .split_once('e')
        .map(|(digits, power)| (digits, power.parse::<i32>()))
    {
        Some((digits, Ok(power))) => format!("{digits}e{power:+03}"),
        _ => text,
    }
}
