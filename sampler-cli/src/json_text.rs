//! Turns JSON as editors, shells and Python save it into JSON that a strict parser reads.

use anyhow::Result;

use crate::text_file;

/// Python's words for numbers that JSON lacks. 1e39 becomes infinite when it is narrowed to `f32`,
/// and the padding keeps the columns of later syntax errors right.
const NON_FINITE: [(&str, &str); 2] = [("Infinity", "1e39    "), ("NaN", "\"NaN\"")];

/// Decodes `bytes`, drops a byte-order mark, and spells `Infinity` and `NaN` in standard JSON.
pub fn standardise(bytes: &[u8]) -> Result<String> {
    Ok(replace_non_finite(&text_file::decode(bytes)?))
}

/// Spells `Infinity` and `NaN` in standard JSON.
pub fn replace_non_finite(text: &str) -> String {
    let mut standard = String::with_capacity(text.len());
    let mut copied = 0;
    let (mut in_string, mut escaped) = (false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'I' | b'N' if !in_string && at >= copied => {
                let found = NON_FINITE
                    .iter()
                    .find(|(word, _)| text[at..].starts_with(word));
                if let Some((word, replacement)) = found {
                    standard.push_str(&text[copied..at]);
                    standard.push_str(replacement);
                    copied = at + word.len();
                }
            }
            _ => {}
        }
    }
    standard + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_inside_strings_stay_text() {
        let text = r#"{"stop": ["Infinity", "a \" NaN \\"], "bias": [-Infinity, NaN]}"#;
        assert_eq!(
            standardise(text.as_bytes()).unwrap(),
            r#"{"stop": ["Infinity", "a \" NaN \\"], "bias": [-1e39    , "NaN"]}"#
        );
    }
}
