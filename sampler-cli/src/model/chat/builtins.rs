//! jinja2's tests, filters and functions that MiniJinja lacks, or answers otherwise.

use std::sync::Arc;

use minijinja::value::{Kwargs, Object, ObjectRepr, Rest, ValueKind, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use minijinja_contrib::{filters, globals};

use super::methods;

pub fn add_to(jinja: &mut Environment) {
    // In Python a string or a dictionary is a sequence too, and `None` cannot be iterated over.
    let is_collection = |value: &Value| {
        use ValueKind::{Iterable, Map, Seq, String, Undefined};
        matches!(value.kind(), Seq | Iterable | String | Map | Undefined)
    };
    jinja.add_test("iterable", is_collection);
    jinja.add_test("sequence", is_collection);

    jinja.add_filter(
        "center",
        |state: &State, text: String, width: Option<usize>| {
            methods::pad(state, &text, "center", width.unwrap_or(80), ' ')
        },
    );
    for name in ["e", "escape"] {
        jinja.add_filter(name, |value: Value| match value.is_safe() {
            true => value,
            false => escape(value.to_string()),
        });
    }
    jinja.add_filter("forceescape", escape);
    jinja.add_filter("filesizeformat", filters::filesizeformat);
    jinja.add_filter("int", int);
    jinja.add_filter("striptags", filters::striptags);
    jinja.add_filter("truncate", truncate);
    jinja.add_filter("wordcount", |text: String| {
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.filter(|word| !word.is_empty()).count()
    });

    jinja.add_function("cycler", |items: Rest<Value>| globals::cycler(items.0));
    jinja.add_function("joiner", globals::joiner);
    jinja.add_global("dict", Value::from_object(Dict));
}

fn escape(text: String) -> Value {
    let entities = [
        ('&', "&amp;"),
        ('<', "&lt;"),
        ('>', "&gt;"),
        ('"', "&#34;"),
        ('\'', "&#39;"),
    ];
    let replace = |text: String, (from, to)| text.replace::<char>(from, to);
    Value::from_safe_string(entities.into_iter().fold(text, replace))
}

/// What is not a number gives the default, and no error.
fn int(value: &Value, default: Option<Value>, named: Kwargs) -> Result<Value, Error> {
    let default = default.or(named.get("default")?).unwrap_or(0.into());
    named.assert_all_used()?;
    let text = value.to_string();
    let whole = text.trim().parse::<i128>().ok();
    let truncated = || {
        text.trim()
            .parse::<f64>()
            .ok()
            .filter(|x| x.is_finite())
            .map(|x| x as i128)
    };
    Ok(match value.kind() {
        ValueKind::Bool => i64::from(value.is_true()).into(),
        _ => whole.or_else(truncated).map_or(default, Value::from),
    })
}

/// `minijinja_contrib` takes these arguments only by name.
fn truncate(
    state: &mut State,
    value: &Value,
    length: Option<Value>,
    killwords: Option<Value>,
    named: Kwargs,
) -> Result<Value, Error> {
    let placed = [("length", length), ("killwords", killwords)];
    let placed = placed
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)));
    let named = named
        .args()
        .filter_map(|name| Some((name, named.peek(name).ok()?)));
    filters::truncate(state, value, placed.chain(named).collect())
}

/// Python's `dict`, which is called with a dictionary or with pairs, and has `fromkeys`.
#[derive(Debug)]
struct Dict;

impl Object for Dict {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(self: &Arc<Self>, state: &mut State, args: &[Value]) -> Result<Value, Error> {
        let mut entries = Vec::new();
        // Named arguments come last, as one more dictionary.
        for source in args {
            for item in source.try_iter()? {
                state.consume_fuel(1)?;
                entries.push(match source.kind() {
                    ValueKind::Map => (item.clone(), source.get_item(&item)?),
                    _ => (item.get_item_by_index(0)?, item.get_item_by_index(1)?),
                });
            }
        }
        Ok(Value::from_pairs(entries))
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State,
        name: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        if name != "fromkeys" {
            return Err(ErrorKind::UnknownMethod.into());
        }
        let (keys, value): (&Value, Option<Value>) = from_args(args)?;
        let value = value.unwrap_or(().into());
        let entry = |key| state.consume_fuel(1).map(|()| (key, value.clone()));
        let entries: Vec<_> = keys.try_iter()?.map(entry).collect::<Result<_, _>>()?;
        Ok(Value::from_pairs(entries))
    }
}
