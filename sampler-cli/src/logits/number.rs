//! One number in text.

/// The most characters of a user's text that a message repeats.
const MAX_QUOTED_CHARS: usize = 40;

/// Reads a number with a decimal point or comma. Typeset text has its own minus and infinity.
pub fn parse(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| {
        let plain = text.replace('−', "-").replace('∞', "inf");
        // "1," is a number and a separator.
        match plain.split_once(',') {
            None => plain.parse().ok(),
            Some((whole, rest)) if rest.starts_with(|c: char| c.is_ascii_digit()) => {
                format!("{whole}.{rest}").parse().ok()
            }
            Some(_) => None,
        }
    })
}

/// Whether `text` stands for values that were left out to shorten a printout.
pub fn is_ellipsis(text: &str) -> bool {
    matches!(text, ".." | "..." | "…")
}

/// Why `text`, which stands where a logit should, cannot be read as one.
pub fn complaint(text: &str) -> String {
    match text {
        "" => "the cell is empty, which may stand for -inf or NaN; write the one that is meant"
            .to_owned(),
        "#NAME?" => "a spreadsheet has taken -inf for a formula and left #NAME?".to_owned(),
        _ if is_ellipsis(text) => format!(
            "the printout is abridged with {text:?}, so logits are missing; \
             save them with numpy.save, or print their .tolist()"
        ),
        _ => format!("{} is not a number", quoted(text)),
    }
}

/// The start of `text`, in quotes.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
