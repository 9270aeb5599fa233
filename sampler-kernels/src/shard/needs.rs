//! What a request needs from the exchanges. It follows from the slot, so all ranks find the same.

use super::Setup;
use crate::plan::Task;
use crate::slot::{Feature, Filter, Slot};

/// Which logits rank the tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Ranking {
    /// Those that the token is drawn from.
    Edited,
    /// The model's own.
    Raw,
}

impl Ranking {
    /// 0 is the edited one. A loop over an array of both would need local memory on the GPU.
    #[inline(always)]
    pub fn at(index: u32) -> Self {
        if index == 0 { Self::Edited } else { Self::Raw }
    }
}

/// What the ranks have to tell each other about one pair.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// Whether the messages can carry it. If not, the row has to be gathered.
    pub(super) fits: bool,
    /// How many of the first tokens settle the draw: 1 under greedy, or top-k's `k`. With 0, the
    /// ladder does.
    pub(super) best: u32,
    /// Whether top-p has to be tested against the whole row's mass.
    pub(super) tests_top_p: bool,
    /// Whether all that min-p keeps has to be counted and weighed.
    pub(super) describes: bool,
    /// Whether raw logprobs are reported.
    pub is_raw: bool,
    /// Whether logprobs are reported that need sums over the whole row.
    pub(super) reports: bool,
}

impl Needs {
    /// The needs of the slot's next draw.
    #[inline(always)]
    pub fn of(slot: Slot, setup: &Setup) -> Self {
        let settings = &slot.header.settings;
        let order = settings.filters.order;
        let best = if order.is_at(Filter::First) {
            1
        } else if order.starts_with_top_k() & settings.has(Feature::TopK) {
            settings.top_k
        } else {
            0
        };
        let tests_top_p = (best == 0) & (slot.top_p() < 1.0);
        let describes = (best == 0) & Task::Draw.describes(settings);
        let is_raw = settings.has(Feature::RawLogprobs);
        let reports = is_raw | (best == 0) & settings.has(Feature::ProcessedLogprobs);
        let fits = (best <= setup.candidates)
            & ((best != 0) | !settings.has(Feature::NeedsPlan))
            & (!reports | (settings.filters.named_tokens == 0))
            // That takes top-p's exact cut, which lies anywhere between two rungs.
            & !(tests_top_p & describes)
            & (setup.has_answers() | !(tests_top_p | describes | reports))
            & (!reports | (settings.top_logprobs <= setup.logprobs));
        Self {
            fits,
            best,
            tests_top_p,
            describes,
            is_raw,
            reports,
        }
    }

    /// Whether the draw takes the second exchange, and so reads the slice again.
    #[inline(always)]
    pub fn takes_answers(&self) -> bool {
        self.fits & (self.weighs(Ranking::Edited) | self.is_raw)
    }

    /// Whether the answers add up the mass of these logits.
    #[inline(always)]
    pub(super) fn weighs(&self, ranking: Ranking) -> bool {
        match ranking {
            Ranking::Edited => self.tests_top_p | self.describes,
            Ranking::Raw => self.is_raw,
        }
    }

    /// Whether the logprobs, and the rank that goes with them, are of these logits.
    #[inline(always)]
    pub(super) fn reports_of(&self, ranking: Ranking) -> bool {
        self.reports & (self.is_raw == (ranking == Ranking::Raw))
    }
}
