//! Version 1 of the parameters in binary formats. Users have stored these bytes: change nothing here.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{ByName, Fields, WriteField, newer_names};
use crate::LogprobsMode;

/// Declares [`Params`], with `logprobs_mode` in its place between the other fields.
macro_rules! frozen {
    ($($name:ident: $type:ty,)* [logprobs_mode], $last:ident: $last_type:ty,) => {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(rename = "SamplingParamsBuilder", default, deny_unknown_fields)]
        pub(super) struct Params {
            $($name: $type,)*
            logprobs_mode: Mode,
            $last: $last_type,
        }

        pub(super) const NAMES: &[&str] =
            &[$(stringify!($name),)* "logprobs_mode", stringify!($last)];

        impl From<Fields> for Params {
            fn from(mut fields: Fields) -> Self {
                Self {
                    $($name: std::mem::take(&mut fields.$name),)*
                    $last: std::mem::take(&mut fields.$last),
                    logprobs_mode: Mode::from(fields),
                }
            }
        }

        impl From<Params> for Fields {
            fn from(params: Params) -> Self {
                Self {
                    $($name: params.$name,)*
                    $last: params.$last,
                    ..params.logprobs_mode.into()
                }
            }
        }
    };
}

frozen! {
    temperature: Option<f32>,
    top_k: Option<u32>,
    top_p: Option<f32>,
    min_p: Option<f32>,
    top_p_decay: Option<f32>,
    top_p_min: Option<f32>,
    top_p_reset_ids: Option<u32>,
    seed: Option<u64>,
    repetition_penalty: Option<f32>,
    presence_penalty: Option<f32>,
    frequency_penalty: Option<f32>,
    prompt_ignore_length: Option<u32>,
    penalty_last_n: Option<u32>,
    no_repeat_ngram_size: Option<u32>,
    embedding_bias: Option<Vec<f32>>,
    logit_bias: BTreeMap<u32, f32>,
    bad_token_ids: Vec<u32>,
    bad_token_sequences: Vec<Vec<u32>>,
    min_tokens: Option<u32>,
    end_id: Option<u32>,
    stop_token_ids: Vec<u32>,
    logprobs: Option<u32>,
    [logprobs_mode],
    count_kept: bool,
}

/// `logprobs_mode`, and the way out of version 1.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename = "LogprobsMode", rename_all = "lowercase")]
enum Mode {
    #[default]
    Raw,
    Processed,
    /// Version 1 never wrote this index, so the release that knows only it refuses these parameters
    /// and does not misread them.
    Escape(Newer),
}

impl From<Fields> for Mode {
    fn from(fields: Fields) -> Self {
        match (newer_names(&fields).count(), fields.logprobs_mode) {
            (0, LogprobsMode::Raw) => Self::Raw,
            (0, LogprobsMode::Processed) => Self::Processed,
            _ => Self::Escape(Newer(Box::new(fields))),
        }
    }
}

impl From<Mode> for Fields {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Raw => Self::default().logprobs_mode(LogprobsMode::Raw),
            Mode::Processed => Self::default().logprobs_mode(LogprobsMode::Processed),
            Mode::Escape(Newer(fields)) => *fields,
        }
    }
}

/// A map from name to value, of `logprobs_mode` and the newer fields that are set.
struct Newer(Box<Fields>);

impl Serialize for Newer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let names = Vec::from_iter(["logprobs_mode"].into_iter().chain(newer_names(&self.0)));
        let mut map = serializer.serialize_map(Some(names.len()))?;
        for name in names {
            map.serialize_entry(name, &WriteField(&self.0, name))?;
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Newer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = deserializer.deserialize_map(ByName)?;
        let has_own_place = |name: &&&str| **name != "logprobs_mode" && fields.is_set(name);
        match NAMES.iter().find(has_own_place) {
            Some(name) => Err(de::Error::duplicate_field(name)),
            None => Ok(Self(Box::new(fields))),
        }
    }
}
