//! When a grammar holds, if that is not from the first token to the last.

use std::borrow::Cow;

use llguidance::toktrie::SimpleVob;

use super::vocabulary::Vocabulary;
use super::work::{Limit, Meter};
use crate::{GuidedDecoding, Piece, StructuralTags, Trigger};

/// What a grammar with triggers and structural tags have in common. For tags, a sentence of the
/// grammar is one tag.
pub(super) struct Lazy<'a> {
    pub triggers: Cow<'a, [Trigger]>,
    pub starts_free: bool,
    /// If free text resumes after a sentence, which bytes can end one.
    pub last_bytes: Option<[bool; 256]>,
    /// Where the request may have written the names of special tokens.
    fixed_text: String,
}

impl<'a> Lazy<'a> {
    /// `None` if the grammar always holds.
    pub fn new(guide: &GuidedDecoding, triggers: &'a [Trigger]) -> Option<Self> {
        let fixed_text = match guide {
            GuidedDecoding::StructuralTags(tags) => return Some(Self::of_tags(tags)),
            _ if triggers.is_empty() => return None,
            GuidedDecoding::Grammar(source) => source.clone(),
            GuidedDecoding::Regex(regex) => regex.replace('\\', ""),
            GuidedDecoding::Choice(options) => options.join("\n"),
            _ => String::new(),
        };
        Some(Self {
            triggers: triggers.into(),
            starts_free: true,
            last_bytes: None,
            fixed_text,
        })
    }

    fn of_tags(tags: &StructuralTags) -> Self {
        let (mut last_bytes, mut fixed_text) = ([false; 256], String::new());
        for tag in &tags.tags {
            match tag.end.bytes().last() {
                Some(byte) => last_bytes[usize::from(byte)] = true,
                None => last_bytes.fill(true),
            }
            fixed_text.extend([&tag.begin, "\n", &tag.end, "\n"]);
        }
        // A trigger that starts no tag could only be banned.
        let starts_tag = |word: &&String| tags.tags.iter().any(|tag| tag.begin.starts_with(*word));
        let words = tags.triggers.iter().filter(starts_tag);
        Self {
            triggers: words.cloned().map(Trigger::Word).collect(),
            starts_free: !tags.at_least_one,
            last_bytes: (!tags.stop_after_first).then_some(last_bytes),
            fixed_text,
        }
    }

    /// The special tokens whose names the request writes out, as `"[TOOL_CALLS]"` in a grammar does.
    pub fn named_specials(
        &self,
        vocabulary: &Vocabulary,
        meter: &mut Meter,
    ) -> Result<SimpleVob, Limit> {
        let mut named = vocabulary.empty_set();
        for token in 0..vocabulary.size {
            if let Some(Piece::Special(name)) = vocabulary.tokenizer.piece(token) {
                meter.charge_each(self.fixed_text.len(), 1)?;
                let is_named = !name.is_empty() && self.fixed_text.contains(name);
                named.set(token as usize, is_named);
            }
        }
        Ok(named)
    }
}
