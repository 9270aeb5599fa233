//! llama.cpp's `samplers`: a list of names, or a string with a letter for each.

use sampler_host::Stage;
use serde_json::Value;

use crate::Result;
use crate::dialect::body::Body;

#[derive(Clone, Copy)]
enum Sampler {
    Ours(Stage),
    AdaptiveP,
    Infill,
}

/// The names are without their `_` or `-`. Only older servers know `typicalp` and `typical`.
const SAMPLERS: [(&str, &[&str], Sampler); 11] = [
    ("e", &["penalties"], Sampler::Ours(Stage::Penalties)),
    ("d", &["dry"], Sampler::Ours(Stage::Dry)),
    ("s", &["topnsigma"], Sampler::Ours(Stage::TopNSigma)),
    ("k", &["topk"], Sampler::Ours(Stage::TopK)),
    (
        "y",
        &["typp", "typ", "typicalp", "typical"],
        Sampler::Ours(Stage::TypicalP),
    ),
    ("p", &["topp", "nucleus"], Sampler::Ours(Stage::TopP)),
    ("m", &["minp"], Sampler::Ours(Stage::MinP)),
    ("x", &["xtc"], Sampler::Ours(Stage::Xtc)),
    (
        "t",
        &["temperature", "temp"],
        Sampler::Ours(Stage::Temperature),
    ),
    ("a", &["adaptivep"], Sampler::AdaptiveP),
    ("i", &["infill"], Sampler::Infill),
];

/// No server has nearly so many samplers.
const MOST_NAMES: usize = 256;

pub(super) fn read(body: &mut Body, value: Value) -> Result<()> {
    let are_letters = value.is_string();
    let names: Vec<String> = match value {
        Value::String(letters) => {
            (letters.chars().take(MOST_NAMES + 1).map(String::from)).collect()
        }
        list => body.typed(list)?,
    };
    if names.len() > MOST_NAMES {
        return Err(body.refusal(format_args!("has more than {MOST_NAMES} entries")));
    }
    // Mirostat takes the place of the whole list.
    if body.params.mirostat.is_some_and(|version| version != 0) {
        body.ignored.insert("samplers".into(), names.into());
        return Ok(());
    }
    let target = body.unread.get("adaptive_target").and_then(Value::as_f64);
    let (mut stages, mut unknown) = (Vec::new(), Vec::new());
    for name in names {
        match find(&name, are_letters) {
            Some(Sampler::Ours(stage)) => stages.push(stage),
            // Without a target, it is the ordinary draw.
            Some(Sampler::AdaptiveP) if target.is_none_or(|target| target < 0.0) => {}
            Some(Sampler::AdaptiveP) => {
                return Err(body.refusal("lists `adaptive_p`, which is not supported"));
            }
            Some(Sampler::Infill) => {
                return Err(body.refusal("lists `infill`, which is not supported"));
            }
            None => unknown.push(name),
        }
    }
    if !unknown.is_empty() {
        body.ignored.insert("samplers".into(), unknown.into());
    }
    body.params.samplers = Some(stages);
    Ok(())
}

fn find(name: &str, is_letter: bool) -> Option<Sampler> {
    let bare = name.to_ascii_lowercase().replace(['_', '-'], "");
    let found = SAMPLERS.iter().find(|(letter, names, _)| match is_letter {
        true => *letter == name,
        false => names.contains(&bare.as_str()),
    });
    found.map(|&(.., sampler)| sampler)
}
