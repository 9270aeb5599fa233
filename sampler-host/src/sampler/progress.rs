//! A lone sequence's state, which learns its vocabulary from the first row and grows as needed.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::error::{check_length, check_range, check_tokens};
use crate::state::{HostSlot, check_roll_back};
use crate::{Result, SamplingParams, Sequence, limits};

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(super) enum Progress {
    /// No row has come yet. A slot cannot be laid out without the vocabulary, so this is only a list
    /// of tokens.
    Waiting {
        sequence: Sequence,
        /// Tokens join the prompt. If the sequence came with a history, they join its output.
        prompt_is_open: bool,
    },
    Running(HostSlot),
}

/// Builds a slot with room for the history to double.
pub(super) fn start(sequence: &Sequence, vocab: usize) -> Result<HostSlot> {
    check_range("vocab", vocab, 1, limits::MAX_VOCAB)?;
    sequence.params.check_vocab(vocab)?;
    sequence.check_vocab(vocab)?;
    Ok(HostSlot::new(
        sequence,
        vocab,
        (2 * sequence.len()).clamp(1024, limits::MAX_HISTORY),
    ))
}

/// Makes sure that the slot can take another token, short of the limit.
pub(super) fn make_room(slot: &mut HostSlot) -> Result<()> {
    if slot.view().is_full() {
        check_range("history", slot.history().len() + 1, 0, limits::MAX_HISTORY)?;
        *slot = start(&slot.to_sequence(), slot.vocab)?;
    }
    Ok(())
}

impl Progress {
    pub fn params(&self) -> &SamplingParams {
        match self {
            Self::Waiting { sequence, .. } => &sequence.params,
            Self::Running(slot) => &slot.params,
        }
    }

    pub fn to_sequence(&self) -> Sequence {
        match self {
            Self::Waiting { sequence, .. } => sequence.clone(),
            Self::Running(slot) => slot.to_sequence(),
        }
    }

    /// The slot that a row of `vocab` logits meets.
    pub fn slot(&self, vocab: usize) -> Result<Cow<'_, HostSlot>> {
        match self {
            Self::Waiting { sequence, .. } => start(sequence, vocab).map(Cow::Owned),
            Self::Running(slot) => {
                check_length("logits", vocab, slot.vocab).map(|()| Cow::Borrowed(slot))
            }
        }
    }

    pub fn push(&mut self, token: u32) -> Result<()> {
        match self {
            Self::Waiting {
                sequence,
                prompt_is_open,
            } => {
                check_tokens("token", [&token], limits::MAX_VOCAB)?;
                check_range("history", sequence.len() + 1, 0, limits::MAX_HISTORY)?;
                edit_tokens(sequence, *prompt_is_open, |tokens| {
                    tokens.push(token);
                    Ok(())
                })
            }
            Self::Running(slot) => make_room(slot).and_then(|()| slot.push(token)),
        }
    }

    pub fn roll_back(&mut self, count: usize) -> Result<()> {
        match self {
            Self::Waiting {
                sequence,
                prompt_is_open,
            } => edit_tokens(sequence, *prompt_is_open, |tokens| {
                check_roll_back(count, tokens.len())?;
                tokens.truncate(tokens.len() - count);
                Ok(())
            }),
            Self::Running(slot) => slot.roll_back(count),
        }
    }

    pub fn set_mask(&mut self, mask: Option<&[u32]>) -> Result<()> {
        match self {
            Self::Waiting { sequence, .. } => sequence.mask = mask.map(<[u32]>::to_vec),
            Self::Running(slot) => slot.set_mask(mask)?,
        }
        Ok(())
    }

    pub fn set_params(&mut self, params: &SamplingParams) -> Result<()> {
        match self {
            Self::Waiting { sequence, .. } => {
                sequence.params = params.clone();
                sequence.fit_mu_shifts();
            }
            Self::Running(slot) => {
                params.check_vocab(slot.vocab)?;
                slot.set_params(params);
            }
        }
        Ok(())
    }

    /// Each token in the penalties' window, and how often it occurs there.
    pub fn penalty_counts(&self) -> Vec<(u32, u32)> {
        match self {
            // The history is still unchecked, and may hold ids that no slot would take.
            Self::Waiting { sequence, .. } => {
                let window = sequence.params.settings(limits::MAX_VOCAB).penalty_window;
                let history = sequence.prompt.iter().chain(&sequence.output);
                let mut counts = BTreeMap::new();
                for &token in history.rev().take(window as usize) {
                    *counts.entry(token).or_insert(0) += 1;
                }
                counts.into_iter().collect()
            }
            Self::Running(slot) => {
                let entries = (0..slot.header.state.entries).map(|place| slot.view().entry(place));
                entries
                    .filter(|entry| entry.seen != 0)
                    .map(|entry| (entry.token, entry.seen))
                    .collect()
            }
        }
    }
}

/// Changes the list that accepted tokens join. A step that was set moves with the output's length.
fn edit_tokens(
    sequence: &mut Sequence,
    prompt_is_open: bool,
    edit: impl FnOnce(&mut Vec<u32>) -> Result<()>,
) -> Result<()> {
    if prompt_is_open {
        return edit(&mut sequence.prompt);
    }
    let before = sequence.output.len() as u32;
    edit(&mut sequence.output)?;
    sequence.fit_mu_shifts();
    let added = (sequence.output.len() as u32).wrapping_sub(before);
    sequence.step = sequence.step.map(|step| step.wrapping_add(added));
    Ok(())
}
