//! A lone sequence's state, which learns its vocabulary from the first row and grows as needed.

use std::borrow::Cow;

use crate::error::{check_length, check_range, check_tokens};
use crate::state::{HostSlot, check_roll_back};
use crate::{Result, SamplingParams, Sequence, limits};

#[derive(Clone, Debug)]
pub(super) enum Progress {
    /// Nothing has been drawn, so the vocabulary is unknown, and tokens join the prompt.
    Prompting(Sequence),
    /// The same, but the sequence came with a history, so tokens join its output.
    Waiting(Sequence),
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
            Self::Prompting(sequence) | Self::Waiting(sequence) => &sequence.params,
            Self::Running(slot) => &slot.params,
        }
    }

    pub fn to_sequence(&self) -> Sequence {
        match self {
            Self::Prompting(sequence) | Self::Waiting(sequence) => sequence.clone(),
            Self::Running(slot) => slot.to_sequence(),
        }
    }

    /// The slot that a row of `vocab` logits meets.
    pub fn slot(&self, vocab: usize) -> Result<Cow<'_, HostSlot>> {
        match self {
            Self::Prompting(sequence) | Self::Waiting(sequence) => {
                start(sequence, vocab).map(Cow::Owned)
            }
            Self::Running(slot) => {
                check_length("logits", vocab, slot.vocab).map(|()| Cow::Borrowed(slot))
            }
        }
    }

    pub fn push(&mut self, token: u32) -> Result<()> {
        let is_prompting = matches!(self, Self::Prompting(_));
        match self {
            Self::Prompting(sequence) | Self::Waiting(sequence) => {
                check_tokens("token", [&token], limits::MAX_VOCAB)?;
                check_range("history", sequence.len() + 1, 0, limits::MAX_HISTORY)?;
                if is_prompting {
                    sequence.prompt.push(token);
                } else {
                    sequence.output.push(token);
                    sequence.step = sequence.step.map(|step| step.wrapping_add(1));
                }
                Ok(())
            }
            Self::Running(slot) => make_room(slot).and_then(|()| slot.push(token)),
        }
    }

    pub fn roll_back(&mut self, count: usize) -> Result<()> {
        match self {
            Self::Prompting(sequence) => {
                check_roll_back(count, sequence.prompt.len())?;
                sequence.prompt.truncate(sequence.prompt.len() - count);
            }
            Self::Waiting(sequence) => {
                check_roll_back(count, sequence.output.len())?;
                sequence.output.truncate(sequence.output.len() - count);
                sequence.step = sequence.step.map(|step| step.wrapping_sub(count as u32));
            }
            Self::Running(slot) => slot.roll_back(count)?,
        }
        Ok(())
    }

    pub fn set_mask(&mut self, mask: Option<&[u32]>) -> Result<()> {
        match self {
            Self::Prompting(sequence) | Self::Waiting(sequence) => {
                sequence.mask = mask.map(<[u32]>::to_vec)
            }
            Self::Running(slot) => slot.set_mask(mask)?,
        }
        Ok(())
    }

    pub fn set_params(&mut self, params: &SamplingParams) -> Result<()> {
        match self {
            Self::Prompting(sequence) | Self::Waiting(sequence) => sequence.params = params.clone(),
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
            Self::Running(slot) => {
                let entries = (0..slot.header.state.entries).map(|place| slot.view().entry(place));
                entries
                    .filter(|entry| entry.seen != 0)
                    .map(|entry| (entry.token, entry.seen))
                    .collect()
            }
            Self::Prompting(sequence) | Self::Waiting(sequence) => {
                let window = sequence.params.settings(limits::MAX_VOCAB).penalty_window;
                let latest = sequence
                    .prompt
                    .iter()
                    .chain(&sequence.output)
                    .rev()
                    .take(window as usize);
                let mut counts = std::collections::BTreeMap::new();
                latest.for_each(|&token| *counts.entry(token).or_insert(0) += 1);
                counts.into_iter().collect()
            }
        }
    }
}
