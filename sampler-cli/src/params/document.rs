//! The JSON object that `--params` or `--model-defaults` gives or names.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use super::Fields;
use crate::{json_text, text_file};

pub fn read(flag: &str, argument: &str) -> Result<Fields> {
    if let Some(path) = argument.strip_prefix('@') {
        return text_file::bytes(Path::new(path))
            .and_then(|bytes| parse(&bytes))
            .with_context(|| format!("cannot read the parameters in {path}"));
    }
    if argument.ends_with(".json") {
        bail!("{flag} takes JSON; to read a file, write {flag} @{argument}");
    }
    parse(argument.as_bytes()).with_context(|| format!("cannot read {flag}"))
}

fn parse(bytes: &[u8]) -> Result<Fields> {
    let text = json_text::standardise(bytes)?;
    ensure!(
        !text.trim().is_empty(),
        "it is empty; for the defaults, write {{}}"
    );
    let mut json = serde_json::Deserializer::from_str(&text);
    match json
        .deserialize_map(DistinctKeys)
        .and_then(|fields| json.end().map(|()| fields))
    {
        Ok(fields) => Ok(fields),
        Err(error) if error.is_data() => bail!(error),
        Err(error) => bail!("its JSON is not valid: {error}"),
    }
}

/// An object in which no key is repeated. Keeping the last, as parsers do, would hide a mistake.
struct DistinctKeys;

impl<'de> Visitor<'de> for DistinctKeys {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of parameters")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Fields, A::Error> {
        let mut fields = Fields::new();
        while let Some(name) = entries.next_key::<String>()? {
            if fields.contains_key(&name) {
                return Err(Error::custom(format!("{name:?} is given twice")));
            }
            fields.insert(name, entries.next_value()?);
        }
        Ok(fields)
    }
}
