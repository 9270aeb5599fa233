//! Puts a Hugging Face `generation_config.json` into this crate's names.

use serde_json::{Map, Value};

use super::json::{FromJson, mismatch};
use crate::{Error, Result};

type Fields = Map<String, Value>;

/// Any of these marks an object as transformers'.
const MARKERS: [&str; 7] = [
    "transformers_version",
    "_from_model_config",
    "do_sample",
    "num_beams",
    "bos_token_id",
    "eos_token_id",
    "pad_token_id",
];

/// These describe the model or transformers' own machinery, not a request.
const SKIPPED: [&str; 15] = [
    "transformers_version",
    "_from_model_config",
    "_commit_hash",
    "bos_token_id",
    "decoder_start_token_id",
    "max_length",
    "use_cache",
    "cache_implementation",
    "cache_config",
    "attn_implementation",
    "output_attentions",
    "output_hidden_states",
    "output_scores",
    "output_logits",
    "return_dict_in_generate",
];

const RENAMED: [(&str, &str); 7] = [
    ("max_new_tokens", "max_tokens"),
    ("min_new_tokens", "min_tokens"),
    ("num_return_sequences", "n"),
    ("pad_token_id", "pad_id"),
    ("stop_strings", "stop"),
    ("suppress_tokens", "bad_token_ids"),
    ("bad_words_ids", "bad_token_sequences"),
];

/// Options that have no counterpart, each with the value that turns it off. `false` counts as 0.
const UNSUPPORTED: [(&str, f64); 20] = [
    ("min_length", 0.0),
    ("max_time", 0.0),
    ("typical_p", 1.0),
    ("epsilon_cutoff", 0.0),
    ("eta_cutoff", 0.0),
    ("penalty_alpha", 0.0),
    ("guidance_scale", 1.0),
    ("num_beam_groups", 1.0),
    ("diversity_penalty", 0.0),
    ("encoder_repetition_penalty", 1.0),
    ("encoder_no_repeat_ngram_size", 0.0),
    ("renormalize_logits", 0.0),
    ("remove_invalid_values", 0.0),
    ("token_healing", 0.0),
    ("forced_bos_token_id", NEVER_OFF),
    ("forced_eos_token_id", NEVER_OFF),
    ("forced_decoder_ids", NEVER_OFF),
    ("begin_suppress_tokens", NEVER_OFF),
    ("sequence_bias", NEVER_OFF),
    ("exponential_decay_length_penalty", NEVER_OFF),
];

/// Equals no value, for the options that only `null` turns off.
const NEVER_OFF: f64 = f64::NAN;

/// Leaves any other object as it is.
pub(super) fn translate(mut fields: Fields) -> Result<Fields> {
    if !MARKERS.iter().any(|name| fields.contains_key(*name)) {
        return Ok(fields);
    }
    fields.retain(|name, value| !value.is_null() && !SKIPPED.contains(&name.as_str()));
    for (name, off) in UNSUPPORTED {
        let number = |value: &Value| value.as_f64().or(value.as_bool().map(f64::from));
        if fields.remove(name).is_some_and(|v| number(&v) != Some(off)) {
            return Err(Error::param(name, "of transformers is not supported"));
        }
    }
    // Older files write "no padding token" as this id.
    fields.retain(|name, value| name != "pad_token_id" || *value != -1);
    for (theirs, ours) in RENAMED {
        if let Some(value) = fields.remove(theirs) {
            put(&mut fields, theirs, ours, value)?;
        }
    }
    translate_end_ids(&mut fields)?;
    translate_strategy(&mut fields)?;
    Ok(fields)
}

fn translate_end_ids(fields: &mut Fields) -> Result<()> {
    let name = "eos_token_id";
    let ids = match fields.remove(name) {
        None => Vec::new(),
        Some(list @ Value::Array(_)) => Vec::<u32>::from_json(name, list)?,
        Some(only) => vec![u32::from_json(name, only)?],
    };
    if let [first, others @ ..] = &ids[..] {
        put(fields, name, "end_id", (*first).into())?;
        if !others.is_empty() {
            put(fields, name, "stop_token_ids", others.into())?;
        }
    }
    Ok(())
}

/// transformers picks a strategy first, and then reads only that strategy's fields.
fn translate_strategy(fields: &mut Fields) -> Result<()> {
    let do_sample = take::<bool>(fields, "do_sample")?;
    let beams = take::<usize>(fields, "num_beams")?.filter(|&beams| beams != 1);
    match (do_sample, beams) {
        (Some(true), Some(_)) => {
            let problem = "cannot be combined with `num_beams` above 1";
            return Err(Error::param("do_sample", problem));
        }
        (Some(true), None) => _ = fields.entry("temperature").or_insert(1.into()),
        (Some(false), _) | (None, Some(_)) => {
            let filters = ["temperature", "top_k", "top_p", "min_p"];
            fields.retain(|name, _| !filters.contains(&name.as_str()));
        }
        (None, None) => {}
    }
    // A search that is asked for in this crate's own words keeps their meaning.
    if beams.is_none() && fields.contains_key("use_beam_search") {
        return Ok(());
    }
    let length_penalty = fields.remove("length_penalty").unwrap_or(1.into());
    let early_stopping = match fields.remove("early_stopping").unwrap_or(false.into()) {
        Value::Bool(at_once) => u32::from(at_once),
        never if never == "never" => 2,
        other => {
            let expected = r#"true, false or "never""#;
            return Err(mismatch("early_stopping", &other, expected));
        }
    };
    if let Some(beams) = beams {
        put(fields, "num_beams", "use_beam_search", true.into())?;
        put(fields, "num_beams", "best_of", beams.into())?;
        fields.insert("length_penalty".into(), length_penalty);
        fields.insert("early_stopping".into(), early_stopping.into());
    }
    Ok(())
}

fn take<T: FromJson>(fields: &mut Fields, name: &str) -> Result<Option<T>> {
    let value = fields.remove(name);
    value.map(|value| T::from_json(name, value)).transpose()
}

fn put(fields: &mut Fields, theirs: &str, ours: &str, value: Value) -> Result<()> {
    match fields.insert(ours.into(), value) {
        None => Ok(()),
        Some(_) => Err(Error::param(
            theirs,
            format_args!("sets `{ours}`, which is also given"),
        )),
    }
}
