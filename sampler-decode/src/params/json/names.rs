//! What a user may have meant by a name that is no parameter. A wrong hint is worse than none.

use serde_json::Value;

use super::excerpt;
use crate::Error;

/// Our name for an option, and the names that other engines give it.
const COUNTERPARTS: &[(&str, &[&str])] = &[
    (
        "max_tokens",
        &[
            "n_predict",
            "num_predict",
            "max_new_tokens",
            "max_completion_tokens",
            "max_output_tokens",
            "max_length",
        ],
    ),
    ("min_tokens", &["min_new_tokens", "min_length"]),
    ("temperature", &["temp"]),
    ("seed", &["random_seed"]),
    ("n", &["num_return_sequences", "n_cmpl"]),
    ("best_of", &["beam_width"]),
    ("logprobs", &["top_logprobs", "n_probs"]),
    ("repetition_penalty", &["repeat_penalty", "penalty_repeat"]),
    ("frequency_penalty", &["penalty_freq"]),
    ("presence_penalty", &["penalty_present"]),
    ("penalty_last_n", &["repeat_last_n"]),
    ("stop", &["stop_sequences", "stop_strings", "stop_words"]),
    ("bad", &["bad_words"]),
    ("bad_token_ids", &["suppress_tokens"]),
    ("bad_token_sequences", &["bad_words_ids"]),
    ("logits_processor", &["logits_processors"]),
    (
        "guided_decoding.grammar",
        &["grammar", "guided_grammar", "ebnf"],
    ),
    (
        "guided_decoding.json",
        &["json", "json_schema", "guided_json", "schema"],
    ),
    ("guided_decoding.json_object", &["json_object"]),
    ("guided_decoding.regex", &["regex", "guided_regex"]),
    ("guided_decoding.choice", &["choice", "guided_choice"]),
    ("guided_decoding.structural_tag", &["structural_tag"]),
    (
        "guided_decoding",
        &["response_format", "structured_outputs"],
    ),
    ("typical_p", &["typ_p", "typical"]),
    ("top_n_sigma", &["nsigma"]),
    ("temperature_last", &["temp_last"]),
    ("samplers", &["sampler_order", "sampler_priority"]),
    ("mirostat", &["mirostat_mode"]),
    ("mirostat_tau", &["mirostat_ent"]),
    ("mirostat_eta", &["mirostat_lr"]),
    ("dry_penalty_last_n", &["dry_range"]),
    (
        "reasoning_budget_tokens",
        &[
            "thinking_token_budget",
            "thinking_budget_tokens",
            "thinking_budget",
        ],
    ),
];

/// How the options of some samplers begin. Other engines have members that we lack.
const FAMILIES: [&str; 6] = [
    "allowed_token",
    "dry_",
    "dynatemp_",
    "mirostat",
    "typical",
    "xtc_",
];

type IsOff = fn(f64) -> bool;

/// The options of other engines' samplers that we lack, each with its sampler's name and the values
/// that turn it off. Some look like misspellings of ours.
const LACKING: [(&str, &str, IsOff); 8] = [
    ("adaptive_target", "adaptive-p", |target| target < 0.0),
    ("adaptive_decay", "adaptive-p", |_| true),
    ("top_a", "top-a", |a| a == 0.0),
    ("top_h", "top-h", |_| false),
    ("tfs", "tail-free sampling", |z| z == 1.0),
    ("tfs_z", "tail-free sampling", |z| z == 1.0),
    ("smoothing_factor", "quadratic sampling", |factor| {
        factor == 0.0
    }),
    ("p_less", "p-less sampling", |on| on == 0.0),
];

/// The refusal of `name`, which is not among the `known` keys of the object `parent`.
pub(in crate::params) fn unknown_field(parent: &str, name: &str, known: &[&str]) -> Error {
    let name = excerpt(&name);
    let field = format!("{parent}{}", name.escape_debug());
    if let Some((sampler, _)) = lacking(&name).filter(|_| parent.is_empty()) {
        let problem = format_args!("is not a parameter: {sampler} is not supported");
        return Error::param(field, problem);
    }
    let meant = match parent {
        "" => counterpart(&name).or_else(|| misspelt(&name, known)),
        _ => misspelt(&name, known),
    };
    match meant {
        Some(meant) => Error::param(
            field,
            format_args!("is not a parameter; the nearest is `{meant}`"),
        ),
        None => Error::param(field, "is not a parameter"),
    }
}

/// Whether `name` is another engine's option, or one of the `known` names misspelt.
pub(in crate::params) fn is_like_a_parameter(name: &str, known: &[&str]) -> bool {
    lacking(name).is_some()
        || FAMILIES.iter().any(|family| name.starts_with(family))
        || counterpart(name).is_some()
        || misspelt(&excerpt(&name), known).is_some()
}

/// Whether this is an option that we lack, with a value that does nothing. `false` counts as 0.
pub(super) fn is_lacking_but_off(name: &str, value: &Value) -> bool {
    let number = value.as_f64().or(value.as_bool().map(f64::from));
    lacking(name).is_some_and(|(_, is_off)| value.is_null() || number.is_some_and(is_off))
}

fn lacking(name: &str) -> Option<(&'static str, IsOff)> {
    let found = LACKING.iter().find(|(option, ..)| *option == name);
    found.map(|&(_, sampler, is_off)| (sampler, is_off))
}

fn counterpart(name: &str) -> Option<&'static str> {
    let found = COUNTERPARTS
        .iter()
        .find(|(_, theirs)| theirs.contains(&name));
    found.map(|&(ours, _)| ours)
}

/// The known name that differs from `name` only in case, separators and about one letter in five,
/// or by a leading `max`.
fn misspelt<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let letters = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
    let name = letters(name);
    let distance = |other: &'a str| {
        let letters = letters(other);
        let distance = match letters.strip_prefix("max") == Some(&name) {
            true => 1,
            false => strsim::osa_distance(&name, &letters),
        };
        (distance <= (letters.len() + 1) / 5).then_some((distance, other))
    };
    let nearest = known.iter().copied().filter_map(distance).min();
    nearest.map(|(_, other)| other)
}
