//! A body whose keys are taken one by one, in the order that its dialect lists them.

use std::mem;

use sampler_host::SamplingParams;
use serde_json::{Map, Value};

use super::closed::close_objects;
use super::{BodyReader, Dialect, RequestBody};
use crate::params::{FromJson, object_of, refuse_all};
use crate::{Error, GenerationParams, Result};

type Fields = Map<String, Value>;

pub(super) struct Body<'a> {
    pub reader: &'a BodyReader,
    pub params: GenerationParams,
    /// The keys that are left. Those that no rule takes are the ones that the server ignores.
    pub unread: Fields,
    pub rest: Fields,
    pub ignored: Fields,
    /// The key that is being read, and the path to the object that has it.
    key: String,
    path: String,
    /// Each field that the body has set, with the key that did.
    sources: Vec<(&'static str, String)>,
    refusals: Vec<Error>,
}

impl<'a> Body<'a> {
    /// `params` are the server's defaults.
    pub fn new(reader: &'a BodyReader, mut params: GenerationParams, body: Value) -> Result<Self> {
        params.update(reader.model_defaults.clone().into())?;
        Ok(Self {
            reader,
            params,
            unread: without_nulls(object_of(body)?),
            rest: Fields::new(),
            ignored: Fields::new(),
            key: String::new(),
            path: String::new(),
            sources: Vec::new(),
            refusals: Vec::new(),
        })
    }

    /// Whether the body continues a prompt, rather than answers messages.
    pub fn is_completion(&self) -> bool {
        let has = |key: &str| self.unread.contains_key(key) || self.rest.contains_key(key);
        (has("prompt") || has("prompt_embeds")) && !has("messages")
    }

    /// Keys that are the caller's to honour.
    pub fn hand_back(&mut self, keys: &[&str]) {
        let entries = keys.iter().filter_map(|&key| self.unread.remove_entry(key));
        self.rest.extend(entries);
    }

    /// Keys that mean what our fields of the same names do.
    pub fn same(&mut self, fields: &[&'static str]) {
        for field in fields {
            self.renamed(&[field], field);
        }
    }

    pub fn renamed(&mut self, spellings: &[&str], field: &'static str) {
        self.converted(spellings, field, |value| value);
    }

    pub fn converted(&mut self, spellings: &[&str], field: &'static str, to: fn(Value) -> Value) {
        self.with(spellings, |body, value| body.set(field, to(value)));
    }

    /// Reads the first of a key's spellings that the body has. The others are ignored.
    pub fn with(&mut self, spellings: &[&str], read: impl FnOnce(&mut Self, Value) -> Result<()>) {
        let mut spellings = spellings.iter();
        if let Some((key, value)) = spellings.find_map(|&key| self.unread.remove_entry(key)) {
            let others = spellings.filter_map(|&key| self.unread.remove_entry(key));
            self.ignored.extend(others);
            self.key = format!("{}{key}", self.path);
            let result = read(self, value);
            self.note(result);
        }
    }

    /// A key that we cannot honour, unless its value does nothing.
    pub fn lacking(&mut self, key: &str, is_off: fn(&Value) -> bool) {
        self.with(&[key], |body, value| match is_off(&value) {
            true => Ok(()),
            false => Err(body.refusal("would change the output, and is not supported")),
        });
    }

    /// Reads the object under `key` as a body of its own. What it hands back stays under that key.
    pub fn nested(&mut self, key: &str, read: fn(&mut Self)) {
        self.with(&[key], |body, value| {
            let inner = without_nulls(body.typed(value)?);
            let unread = mem::replace(&mut body.unread, inner);
            let rest = mem::take(&mut body.rest);
            let path = mem::replace(&mut body.path, format!("{}.", body.key));
            read(body);
            body.path = path;
            let unread = mem::replace(&mut body.unread, unread);
            let rest = mem::replace(&mut body.rest, rest);
            for (outer, inner) in [(&mut body.ignored, unread), (&mut body.rest, rest)] {
                outer.extend((!inner.is_empty()).then(|| (key.into(), inner.into())));
            }
            Ok(())
        });
    }

    /// Sets one of our fields, as our own JSON would, on behalf of the current key.
    pub fn set(&mut self, field: &'static str, value: Value) -> Result<()> {
        self.sources.push((field, self.key.clone()));
        self.params.set_field(field, value)
    }

    /// Sets `guided_decoding`, which only one key of a body may do.
    pub fn set_guide(&mut self, guide: Value) -> Result<()> {
        if let Some(other) = self.source_of("guided_decoding") {
            return Err(self.refusal(format_args!("cannot be combined with `{other}`")));
        }
        self.set("guided_decoding", guide)?;
        if self.reader.dialect != Dialect::OpenAi {
            (self.params.guided_decoding.iter_mut()).for_each(close_objects);
        }
        Ok(())
    }

    /// The key that has set a field.
    pub fn source_of(&self, field: &str) -> Option<&str> {
        let source = self.sources.iter().rfind(|(ours, _)| *ours == field);
        source.map(|(_, key)| key.as_str())
    }

    /// Reads the current key's value, or a part of it.
    pub fn typed<T: FromJson>(&self, value: Value) -> Result<T> {
        T::from_json(&self.key, value)
    }

    /// The name of the current key, for messages.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Makes a key that has already been taken the current one.
    pub fn speak_of(&mut self, key: &str) {
        key.clone_into(&mut self.key);
    }

    pub fn refusal(&self, problem: impl std::fmt::Display) -> Error {
        Error::param(self.key.as_str(), problem)
    }

    /// Keeps an error for the end, so that one message names every bad key.
    pub fn note(&mut self, result: Result<()>) {
        let refusal = result.err().map(|error| match &error {
            Error::Param { field, .. } if *field == self.key => error,
            _ => self.in_their_words(error),
        });
        self.refusals.extend(refusal);
    }

    pub fn finish(mut self) -> Result<RequestBody> {
        refuse_all(mem::take(&mut self.refusals).into_iter())?;
        (self.params.check()).map_err(|error| self.in_their_words(error))?;
        let has_random_seed = self.params.seed.is_none();
        if has_random_seed {
            self.params.seed = SamplingParams::builder().random_seed().seed;
        }
        self.ignored.append(&mut self.unread);
        Ok(RequestBody {
            params: self.params,
            has_random_seed,
            rest: self.rest,
            ignored: self.ignored,
        })
    }

    fn in_their_words(&self, error: Error) -> Error {
        let Error::Param { field, problem } = &error else {
            return error;
        };
        let whole = field.split('.').next().unwrap_or(field);
        match self.source_of(whole) {
            Some(key) if whole == field => Error::param(key, problem),
            Some(key) => Error::param(key, format_args!("becomes `{field}`, which {problem}")),
            None => error,
        }
    }
}

fn without_nulls(mut fields: Fields) -> Fields {
    fields.retain(|_, value| !value.is_null());
    fields
}
