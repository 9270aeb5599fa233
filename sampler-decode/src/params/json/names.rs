//! What a user may have meant by a name that is no parameter. A wrong hint is worse than none.

use super::excerpt;
use crate::Error;

/// Our name for an option, and the names that other engines give it.
const COUNTERPARTS: [(&str, &[&str]); 21] = [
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
    (
        "guided_decoding",
        &["response_format", "structured_outputs", "guided_choice"],
    ),
];

/// How the names begin of other engines' options that we lack. Some look like misspellings of ours.
const LACKING: [&str; 12] = [
    "top_a",
    "top_h",
    "top_n",
    "typ_p",
    "typical",
    "tfs",
    "min_keep",
    "mirostat",
    "dry_",
    "xtc_",
    "dynatemp_",
    "allowed_token",
];

/// The refusal of `name`, which is not among the `known` keys of the object `parent`.
pub(in crate::params) fn unknown_field(parent: &str, name: &str, known: &[&str]) -> Error {
    let name = excerpt(&name);
    let field = format!("{parent}{}", name.escape_debug());
    let meant = match parent {
        "" if is_lacking(&name) => None,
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
    is_lacking(name) || counterpart(name).is_some() || misspelt(&excerpt(&name), known).is_some()
}

fn is_lacking(name: &str) -> bool {
    LACKING.iter().any(|start| name.starts_with(start))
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
