//! What is asked of one pair of row and slot.

use crate::NONE;
use crate::outcome::Kept;
use crate::slot::{Feature, Settings};

/// What a launch or a call does with each of its pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Task {
    /// Draw a token and record it. A given token is accepted if it is the one drawn.
    Draw,
    /// Accept the given token with probability `min(1, p / q)` or redraw, and record the result.
    /// Without a given token, draw the bonus token.
    Reject,
    /// Find the filtered distribution, and a given token's logprob in it. Nothing is recorded.
    Describe,
    /// Report raw logprobs for the given token. Nothing is recorded.
    Score,
}

impl Task {
    /// Whether the slot takes the token.
    #[inline(always)]
    pub fn records(self) -> bool {
        matches!(self, Self::Draw | Self::Reject)
    }

    /// Whether the model's own row has to be weighed.
    #[inline(always)]
    pub fn weighs_raw(self, settings: &Settings) -> bool {
        (self == Self::Score) | self.records() & settings.has(Feature::RawLogprobs)
    }

    /// Whether the whole of the edited row is likely to be weighed.
    #[inline(always)]
    pub fn weighs_edited(self, settings: &Settings) -> bool {
        !(settings.has(Feature::Greedy) | settings.has(Feature::TopK))
            & (settings.has(Feature::TopP)
                | settings.has(Feature::WeighsRow)
                | self.describes(settings))
    }

    /// Whether the kept tokens have to be found exactly, counted and weighed.
    #[inline(always)]
    pub fn describes(self, settings: &Settings) -> bool {
        matches!(self, Self::Reject | Self::Describe)
            | settings.has(Feature::ProcessedLogprobs)
            | settings.has(Feature::KeptCount)
            | settings.has(Feature::Mirostat)
    }
}

/// One pair's task, and what goes with it.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    /// The task.
    pub task: Task,
    /// The token to verify or to score, or [`NONE`].
    pub given: u32,
    /// How many tokens this verification has recorded so far.
    pub position: u32,
    /// The draft's distribution. Only [`Task::Reject`] with a given token reads it.
    pub draft: Kept,
    /// How many of the most likely tokens [`Task::Score`] reports.
    pub score_top: u32,
}

impl Job {
    /// A task without a given token.
    #[inline(always)]
    pub fn new(task: Task) -> Self {
        Self {
            task,
            given: NONE,
            position: 0,
            draft: Kept::nothing(),
            score_top: 0,
        }
    }

    #[inline(always)]
    pub(super) fn scores_kept(&self) -> bool {
        self.task == Task::Describe && self.given != NONE
    }

    #[inline(always)]
    pub(super) fn tests_draft(&self) -> bool {
        self.task == Task::Reject && self.given != NONE
    }
}
