//! The passes that a back end supplies.

use crate::mass::{Mass, Weigher};
use crate::outcome::Kept;
use crate::race::{Race, Runner};
use crate::rank::{Key, Span};
use crate::spread::{Centre, Depths, Ruler, Ticks};

/// What a selection adds up.
#[derive(Clone, Copy, Debug)]
pub enum Measure {
    /// Each token is 1.
    Count,
    /// Each token is its mass.
    Mass(Weigher),
}

/// The bin in which a running sum reaches its goal.
#[derive(Clone, Copy, Debug)]
pub struct Crossing {
    /// The bin.
    pub bin: u32,
    /// How many tokens it holds.
    pub count: u32,
    /// The sum of the bins before it.
    pub ahead: Mass,
}

/// What the group maxima and the high words say about a race.
#[derive(Clone, Copy, Debug)]
pub struct Prospects {
    /// The largest [`Race::best_lead`] of any running group.
    pub best_lead: f32,
    /// The rough weights of the running groups' maxima, added up.
    pub weight: f32,
}

/// Which groups a rough sum reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    /// Those whose maximum is at least the cut's logit.
    Reaching,
    /// The others.
    Rest,
}

/// Sums of [`Weigher::rough_weight`] on either side of a cut.
#[derive(Clone, Copy, Debug)]
pub struct RoughMass {
    /// The tokens read that the cut keeps.
    pub ahead: f32,
    /// The other tokens read.
    pub behind: f32,
    /// The maxima of the groups not read.
    pub unread: f32,
}

/// An edited row of logits, the maxima of its groups, and a *list* of up to
/// [`LIST_CAPACITY`](super::LIST_CAPACITY) keys.
///
/// Every cut passed in is at least [`Key::FINITE`]. On the GPU every thread of the block must make
/// each call, and every thread gets the answer.
pub trait Row {
    /// How far below the winner's expected lead a race first looks. A larger value scores more
    /// tokens, and needs a second pass less often.
    const PATIENCE: f32;

    /// Finds the maxima of the edited row. Returns the largest, or +inf if a logit is invalid.
    fn summarise(&mut self, holds_end: bool) -> f32;

    /// Turns to the model's own row, which is valid, and returns its largest logit.
    fn summarise_raw(&mut self) -> f32;

    /// Bans the tokens ahead of `ceiling`, which must leave one, and finds the maxima again.
    fn drop_ahead(&mut self, ceiling: Key);

    /// The last such ceiling, or [`Key::ABOVE_ALL`].
    fn ceiling(&self) -> Key;

    /// The largest logit.
    fn max(&self) -> f32;

    /// Whether the row may differ from the model's own.
    fn is_edited(&self) -> bool;

    /// One token's logit.
    fn logit(&self, id: u32) -> f32;

    /// One token's edited logit in the draft's row.
    fn draft_logit(&self, id: u32, draft: &Kept) -> f32;

    /// The token of rank 1.
    fn first(&mut self) -> Key;

    /// The last token that `cut` keeps, of which there must be one.
    fn last(&mut self, cut: Key) -> Key;

    /// A cut that keeps the first `k` tokens, and not many more if the maxima allow. It
    /// overwrites the list.
    fn floor(&mut self, k: u32) -> Key;

    /// How many tokens `cut` keeps.
    fn count(&mut self, cut: Key) -> u32;

    /// The mass that `cut` keeps.
    fn mass(&mut self, cut: Key, weigher: Weigher) -> Mass;

    /// That mass, and a cut that very likely keeps `fraction` of it. The tighter that is, the less
    /// the search for top-p's cut has to read.
    #[inline(always)]
    fn mass_and_floor(&mut self, cut: Key, weigher: Weigher, _fraction: f32) -> (Mass, Key) {
        (self.mass(cut, weigher), Key::FINITE)
    }

    /// The cut that keeps `top_p` of the whole row's mass, if the back end has a quicker way to it
    /// than the plan's, and can prove its answer. It overwrites the list.
    #[inline(always)]
    fn top_p_cut(&mut self, _weigher: Weigher, _top_p: f32) -> Option<Key> {
        None
    }

    /// The sums for the entropy of what `cut` keeps.
    fn depths(&mut self, cut: Key, weigher: Weigher) -> Depths;

    /// The sums for the variance of what `cut` keeps.
    fn ticks(&mut self, cut: Key, ruler: Ruler) -> Ticks;

    /// The rough weights on both sides of `cut`, in the groups that `sweep` names. A back end whose
    /// exact sums are as cheap gives `None`.
    fn rough_mass(&mut self, cut: Key, weigher: Weigher, sweep: Sweep) -> Option<RoughMass>;

    /// Sums the span's bins in order, up to the one that reaches `goal`. It overwrites the list.
    fn cross(&mut self, span: Span, measure: Measure, goal: Mass) -> Option<Crossing>;

    /// The same for the tokens that `cut` keeps, where `span` holds their [`Centre::key`]s.
    fn cross_around(
        &mut self,
        cut: Key,
        centre: &Centre,
        span: Span,
        measure: Measure,
        goal: Mass,
    ) -> Option<Crossing>;

    /// Lists the span's tokens and returns how many there are, unless they do not fit.
    fn gather(&mut self, span: Span) -> Option<u32>;

    /// Puts the best `wanted` of the `len` listed keys first, in order. `1 <= wanted <= len`.
    fn sort(&mut self, len: u32, wanted: u32);

    /// A listed key.
    fn listed(&self, place: u32) -> Key;

    /// How many of the first `len` listed tokens, which are in order, `cut` keeps.
    #[inline(always)]
    fn listed_within(&self, len: u32, cut: Key) -> u32 {
        let (mut low, mut high) = (0, len);
        while low < high {
            let middle = (low + high) / 2;
            if self.listed(middle) >= cut {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// The mass of the first `len` listed tokens.
    fn list_mass(&mut self, len: u32, weigher: Weigher) -> Mass;

    /// How many of the first `len` listed tokens have less mass than `limit` listed ahead of them.
    fn list_within(&mut self, len: u32, weigher: Weigher, limit: Mass) -> u32;

    /// Races the first `len` listed tokens.
    fn race_list(&mut self, len: u32, race: &Race) -> Runner;

    /// Finds and keeps the luck of each running group.
    fn prospects(&mut self, race: &Race) -> Prospects;

    /// Races at least the tokens whose luck could give them `lead`. It overwrites the list.
    fn race_from(&mut self, lead: f32, race: &Race) -> Runner;

    /// Reports the first `len` listed tokens as the most likely ones.
    fn report_top(&mut self, len: u32, kept: &Kept);

    /// Reports the slot's `len` named tokens, after `start` most likely ones.
    fn report_named(&mut self, start: u32, len: u32, kept: &Kept);
}
