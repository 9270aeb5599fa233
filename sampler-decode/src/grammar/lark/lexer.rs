//! Splits Lark into words, at the same places as llguidance. Faults of syntax are left to it.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Word<'a> {
    Name(&'a str),
    /// With its quotes and flag.
    Text(&'a str),
    Regex {
        body: &'a str,
        flags: &'a str,
    },
    /// `<name>` or `<[ids]>`.
    Tokens(&'a str),
    /// `?`, `*`, `+`, `{1,5}` or `~1..5`, with its largest number.
    Repeat {
        count: u64,
        may_vanish: bool,
        is_once: bool,
    },
    /// `%ignore` and the like, and the JSON that follows some of them.
    Directive(&'a str, Option<Box<Value>>),
    Mark(char),
}

const WITH_JSON: [&str; 3] = ["%json", "%regex", "%llguidance"];
const WITHOUT_JSON: [&str; 6] = [
    "%ignore",
    "%import",
    "%override",
    "%declare",
    "%lark",
    "%if",
];

/// The first word of a text that starts with no space or comment, and its length.
pub(super) fn first_word(text: &str) -> Option<(Word<'_>, usize)> {
    let first = text.chars().next()?;
    let word = match first {
        '"' => closed(text, '"').map(|end| {
            let end = end + usize::from(text[end..].starts_with('i'));
            (Word::Text(&text[..end]), end)
        }),
        '/' => closed(text, '/').map(|end| {
            let (body, flags) = (
                &text[1..end - 1],
                run(&text[end..], |c| "imslux".contains(c)),
            );
            (Word::Regex { body, flags }, end + flags.len())
        }),
        '<' => {
            let end = 1 + run(&text[1..], |c| !"<>".contains(c) && !c.is_whitespace()).len();
            (text[end..].starts_with('>')).then(|| (Word::Tokens(&text[..=end]), end + 1))
        }
        '%' => directive(text),
        '?' | '*' | '+' | '{' | '~' => repeat(text, first),
        _ => name(text).map(|name| (Word::Name(name), name.len())),
    };
    Some(word.unwrap_or((Word::Mark(first), first.len_utf8())))
}

/// Drops spaces and a comment, but no line break.
pub(super) fn skip_space(text: &str) -> &str {
    let text = text.trim_start_matches([' ', '\t', '\r']);
    match text.starts_with('#') || text.starts_with("//") {
        true => text.trim_start_matches(|letter| letter != '\n'),
        false => text,
    }
}

fn run(text: &str, keep: impl Fn(char) -> bool) -> &str {
    &text[..text.len() - text.trim_start_matches(keep).len()]
}

/// The offset past the `quote` that closes the one at the start.
fn closed(text: &str, quote: char) -> Option<usize> {
    let mut letters = text.char_indices().skip(1);
    while let Some((at, letter)) = letters.next() {
        if letter == quote {
            return Some(at + 1);
        } else if letter == '\\' {
            letters.next();
        }
    }
    None
}

/// A name is all of one case, so `aB` is two.
fn name(text: &str) -> Option<&str> {
    let stem = text.strip_prefix('_').unwrap_or(text);
    let first = stem.chars().next().filter(char::is_ascii_alphabetic)?;
    Some(run(text, |letter| match letter.is_ascii_alphabetic() {
        true => letter.is_ascii_lowercase() == first.is_ascii_lowercase(),
        false => letter.is_ascii_digit() || "_-".contains(letter),
    }))
}

fn directive(text: &str) -> Option<(Word<'_>, usize)> {
    let starts = |name: &&str| text.starts_with(name);
    if let Some(name) = WITHOUT_JSON.into_iter().find(starts) {
        return Some((Word::Directive(name, None), name.len()));
    }
    let name = WITH_JSON.into_iter().find(starts)?;
    let mut values = serde_json::Deserializer::from_str(&text[name.len()..]).into_iter();
    let value = values.next()?.ok()?;
    let len = name.len() + values.byte_offset();
    Some((Word::Directive(name, Some(Box::new(value))), len))
}

fn repeat(text: &str, sign: char) -> Option<(Word<'_>, usize)> {
    let digits = |extra: &str| run(&text[1..], |c| c.is_ascii_digit() || extra.contains(c));
    let (bounds, len) = match sign {
        '?' | '*' => ("0,", 1),
        '+' => ("1,0", 1),
        '~' => (digits(" \t.+-"), 1 + digits(" \t.+-").len()),
        _ => {
            let bounds = digits(" \t,+-");
            text[1 + bounds.len()..].strip_prefix('}')?;
            (bounds, bounds.len() + 2)
        }
    };
    let numbers = bounds.split(|c: char| !c.is_ascii_digit());
    let numbers = numbers.filter(|digits| !digits.is_empty());
    let numbers: Vec<u64> = numbers.map(|n| n.parse().unwrap_or(u64::MAX)).collect();
    let bounds = bounds.trim();
    let is_open = bounds.starts_with(',') || bounds.ends_with(',');
    let repeat = Word::Repeat {
        count: *numbers.iter().max()?,
        may_vanish: sign != '+' && (bounds.starts_with(',') || numbers[0] == 0),
        is_once: !is_open && numbers.iter().all(|&number| number == 1),
    };
    Some((repeat, len))
}
