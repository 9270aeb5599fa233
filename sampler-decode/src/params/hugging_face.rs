//! Puts a Hugging Face `generation_config.json` into this crate's names.

use serde_json::{Map, Value};

use super::json::{FromJson, is_like_a_parameter, mismatch};
use super::{GenerationParams, refuse_any};
use crate::{Error, Result};

type Fields = Map<String, Value>;

/// Only transformers itself writes these.
const SIGNATURES: [&str; 2] = ["transformers_version", "_from_model_config"];

/// These mark an object as being in transformers' words, though anyone may have written it.
const MARKERS: [&str; 5] = [
    "do_sample",
    "num_beams",
    "bos_token_id",
    "eos_token_id",
    "pad_token_id",
];

/// These describe the model or transformers' own machinery, not a request. [`translate_lengths`] has
/// read the two lengths before they are skipped.
const SKIPPED: &[&str] = &[
    "_commit_hash",
    "bos_token_id",
    "decoder_start_token_id",
    "max_length",
    "min_length",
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

/// Unknown keys past this many are refused unexamined, unless transformers signed the object.
const MOST_OWN_KEYS: usize = 64;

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
const UNSUPPORTED: &[(&str, f64)] = &[
    ("max_time", 0.0),
    ("penalty_alpha", 0.0),
    ("guidance_scale", 1.0),
    ("num_beam_groups", 1.0),
    ("diversity_penalty", 0.0),
    ("encoder_repetition_penalty", 1.0),
    ("encoder_no_repeat_ngram_size", 0.0),
    ("renormalize_logits", 0.0),
    ("remove_invalid_values", 0.0),
    ("token_healing", 0.0),
    ("forced_decoder_ids", NEVER_OFF),
    ("begin_suppress_tokens", NEVER_OFF),
    ("sequence_bias", NEVER_OFF),
    ("exponential_decay_length_penalty", NEVER_OFF),
    ("top_h", NEVER_OFF),
    ("dola_layers", NEVER_OFF),
    ("constraints", NEVER_OFF),
    ("force_words_ids", NEVER_OFF),
    ("watermarking_config", NEVER_OFF),
];

/// The starts of our fields for other engines' options. In a file that transformers wrote, they are a
/// model's own keys.
const UNKNOWN_TO_TRANSFORMERS: [&str; 13] = [
    "allowed_token_ids",
    "ban_eos",
    "dry_",
    "dynatemp_",
    "grammar_triggers",
    "logprob_token_ids",
    "min_keep",
    "mirostat",
    "reasoning_",
    "samplers",
    "temperature_last",
    "top_n_sigma",
    "xtc_",
];

/// Equals no value, for the options that only `null` turns off.
const NEVER_OFF: f64 = f64::NAN;

pub(super) fn is_config(fields: &Fields) -> bool {
    is_signed(fields) || MARKERS.iter().any(|name| fields.contains_key(*name))
}

fn is_signed(fields: &Fields) -> bool {
    SIGNATURES.iter().any(|name| fields.contains_key(*name))
}

/// The keys that a model's authors added for their own code, which transformers passes over.
///
/// An object that transformers did not sign may be a user's request. There, what looks like a
/// misspelling or another engine's option is not among them, and so is refused.
pub(super) fn own_keys(fields: &Fields) -> Vec<String> {
    let mut known = [GenerationParams::NAMES, &SIGNATURES, &MARKERS, SKIPPED].concat();
    known.extend(RENAMED.iter().map(|&(name, _)| name));
    known.extend(UNSUPPORTED.iter().map(|&(name, _)| name));
    if is_signed(fields) {
        known.retain(|name| {
            !UNKNOWN_TO_TRANSFORMERS
                .iter()
                .any(|start| name.starts_with(start))
        });
    }
    let is_unknown =
        |(name, value): &(&String, &Value)| !value.is_null() && !known.contains(&name.as_str());
    let mut keys = Vec::from_iter(
        fields
            .iter()
            .filter(is_unknown)
            .map(|(name, _)| name.clone()),
    );
    if !is_signed(fields) {
        keys.truncate(MOST_OWN_KEYS);
        // Models name many special tokens, such as `eoi_token_id`, within a letter of each other.
        keys.retain(|name| name.ends_with("_token_id") || !is_like_a_parameter(name, &known));
    }
    keys
}

/// Removes the options that have no counterpart, and refuses each one that is not off.
pub(super) fn take_unsupported(fields: &mut Fields) -> Vec<Error> {
    let is_off = |value: &Value, off: f64| {
        value.is_null() || value.as_f64().or(value.as_bool().map(f64::from)) == Some(off)
    };
    let refusal = |&(name, off): &(&str, f64)| {
        let is_on = !is_off(&fields.remove(name)?, off);
        is_on.then(|| Error::param(name, "of transformers is not supported"))
    };
    UNSUPPORTED.iter().filter_map(refusal).collect()
}

/// Rewrites a config that is about to be laid over `params`.
pub(super) fn translate(fields: &mut Fields, params: &mut GenerationParams) -> Result<()> {
    let is_signed = is_signed(fields);
    translate_names(fields)?;
    translate_strategy(fields, is_signed, params)
}

/// Servers take a config's values as defaults, but leave the choice of a strategy to each request.
pub(super) fn translate_without_strategy(fields: &mut Fields) -> Result<()> {
    translate_names(fields)?;
    for name in [
        "do_sample",
        "num_beams",
        "length_penalty",
        "early_stopping",
        "n",
    ] {
        fields.remove(name);
    }
    Ok(())
}

fn translate_names(fields: &mut Fields) -> Result<()> {
    for name in own_keys(fields) {
        fields.remove(&name);
    }
    fields.retain(|_, value| !value.is_null());
    translate_lengths(fields)?;
    fields.retain(|name, _| {
        !SKIPPED.contains(&name.as_str()) && !SIGNATURES.contains(&name.as_str())
    });
    // Older files write "no padding token" as this id.
    fields.retain(|name, value| name != "pad_token_id" || *value != -1);
    for (theirs, ours) in RENAMED {
        if let Some(value) = fields.remove(theirs) {
            put(fields, theirs, ours, value)?;
        }
    }
    translate_end_ids(fields)
}

/// `min_length` and `max_length` count what the decoder has read, which is known only if that is
/// its one start token. They give way to `min_new_tokens` and `max_new_tokens`.
fn translate_lengths(fields: &mut Fields) -> Result<()> {
    let least = take::<usize>(fields, "min_length")?.filter(|&least| least > 0);
    if !fields.contains_key("decoder_start_token_id") {
        let problem =
            "of transformers counts the prompt, and is not supported; give `min_new_tokens`";
        let is_needed = least.is_some() && !fields.contains_key("min_new_tokens");
        return refuse_any(&[("min_length", is_needed)], problem);
    }
    // By itself, `max_length` is usually just the size of the model's context.
    let most = match least.is_some() || fields.contains_key("forced_eos_token_id") {
        true => take::<usize>(fields, "max_length")?,
        false => None,
    };
    for (length, newer, ours) in [
        (least, "min_new_tokens", "min_tokens"),
        (most, "max_new_tokens", "max_tokens"),
    ] {
        if let Some(length) = length.filter(|_| !fields.contains_key(newer)) {
            fields
                .entry(ours)
                .or_insert(length.saturating_sub(1).into());
        }
    }
    Ok(())
}

fn translate_end_ids(fields: &mut Fields) -> Result<()> {
    // transformers gives all of a list the same logit, so that a greedy draw takes the lowest id.
    let name = "forced_eos_token_id";
    if let Some(id) = take::<Vec<u32>>(fields, name)?.into_iter().flatten().min() {
        fields.insert(name.into(), id.into());
    }
    let name = "eos_token_id";
    let ids = take::<Vec<u32>>(fields, name)?.unwrap_or_default();
    if let [first, others @ ..] = &ids[..] {
        put(fields, name, "end_id", (*first).into())?;
        if !others.is_empty() {
            put(fields, name, "more_end_ids", others.into())?;
        }
    }
    Ok(())
}

/// transformers picks a strategy first, and then reads only that strategy's fields.
fn translate_strategy(
    fields: &mut Fields,
    is_signed: bool,
    params: &mut GenerationParams,
) -> Result<()> {
    // transformers leaves out a field that has its default, and this one's is false.
    let do_sample = take::<bool>(fields, "do_sample")?.or(is_signed.then_some(false));
    let beams = take::<usize>(fields, "num_beams")?.filter(|&beams| beams != 1);
    match (do_sample, beams) {
        (Some(true), Some(_)) => {
            let problem = "cannot be combined with `num_beams` above 1";
            return Err(Error::param("do_sample", problem));
        }
        (Some(true), None) => _ = fields.entry("temperature").or_insert(1.into()),
        (Some(false), _) | (None, Some(_)) => {
            fields.retain(|name, _| !GenerationParams::ends_greedy(name));
            params.unset_fields_that_end_greedy();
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
