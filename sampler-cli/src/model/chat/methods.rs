//! Python's methods of strings, lists and dictionaries that `minijinja_contrib` lacks.

use minijinja::value::{Kwargs, Tuple, ValueKind, from_args};
use minijinja::{Error, State, Value};
use minijinja_contrib::pycompat;

use super::jinja::failure;

pub fn call(state: &mut State, value: &Value, name: &str, args: &[Value]) -> Result<Value, Error> {
    match (value.as_str(), name) {
        (Some(text), "removeprefix") => {
            let (prefix,): (&str,) = from_args(args)?;
            Ok(text.strip_prefix(prefix).unwrap_or(text).into())
        }
        (Some(text), "removesuffix") => {
            let (suffix,): (&str,) = from_args(args)?;
            Ok(text.strip_suffix(suffix).unwrap_or(text).into())
        }
        (Some(text), "partition" | "rpartition") => {
            let (separator,): (&str,) = from_args(args)?;
            let (halves, whole) = match name {
                "partition" => (text.split_once(separator), [text, "", ""]),
                _ => (text.rsplit_once(separator), ["", "", text]),
            };
            let parts = halves.map_or(whole, |(before, after)| [before, separator, after]);
            Ok(Value::from_object(Tuple::from(parts.map(Value::from))))
        }
        (Some(text), "split" | "rsplit") => {
            let (separator, most, named): (Option<&str>, Option<i64>, Kwargs) = from_args(args)?;
            let separator = separator.or(named.get("sep")?);
            let most = most.or(named.get("maxsplit")?).filter(|&most| most >= 0);
            named.assert_all_used()?;
            match (name, separator, most) {
                ("rsplit", Some(separator), Some(most)) => {
                    let count = (most as usize).saturating_add(1);
                    let parts = Vec::from_iter(text.rsplitn(count, separator));
                    Ok(parts.into_iter().rev().collect())
                }
                ("rsplit", None, Some(_)) => Err(failure("rsplit needs a separator with maxsplit")),
                _ => {
                    let args = [separator.into(), most.into()];
                    pycompat::unknown_method_callback(state, value, "split", &args)
                }
            }
        }
        (Some(text), "ljust" | "rjust" | "center") => {
            let (width, fill): (usize, Option<char>) = from_args(args)?;
            Ok(pad(state, text, name, width, fill.unwrap_or(' '))?.into())
        }
        (Some(text), "zfill") => {
            let (width,): (usize,) = from_args(args)?;
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            let digits = pad(
                state,
                digits,
                "rjust",
                width.saturating_sub(sign.len()),
                '0',
            )?;
            Ok(format!("{sign}{digits}").into())
        }
        // Nothing can be changed in place, so the original serves.
        (None, "copy") if matches!(value.kind(), ValueKind::Seq | ValueKind::Map) => {
            Ok(value.clone())
        }
        (Some(_), "index" | "rindex") => {
            let find = name.replace("index", "find");
            let at = pycompat::unknown_method_callback(state, value, &find, args)?;
            let is_found = at.as_usize().is_some();
            is_found
                .then_some(at)
                .ok_or_else(|| failure("substring not found"))
        }
        (None, "index") if value.kind() == ValueKind::Seq => {
            let (wanted,): (&Value,) = from_args(args)?;
            state.consume_fuel(value.len().unwrap_or(0) as u64)?;
            let at = value.try_iter()?.position(|item| item == *wanted);
            at.map(Value::from).ok_or_else(|| failure("item not found"))
        }
        _ => pycompat::unknown_method_callback(state, value, name, args),
    }
}

/// Widens `text` as the method `name` does.
pub fn pad(
    state: &State,
    text: &str,
    name: &str,
    width: usize,
    fill: char,
) -> Result<String, Error> {
    let missing = width.saturating_sub(text.chars().count());
    state.consume_fuel(missing as u64)?;
    let left = match name {
        "ljust" => 0,
        "rjust" => missing,
        // The odd character goes to the left only if the width is odd.
        _ => missing / 2 + (missing & width & 1),
    };
    let [left, right] = [left, missing - left].map(|count| fill.to_string().repeat(count));
    Ok(left + text + &right)
}
