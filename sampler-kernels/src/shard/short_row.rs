//! The row that top-k leaves, as a [`Row`] for the plan's filters.
//!
//! A token's mass depends on its group's maximum, which ranks no lower and so is in this row too.
//! So every filter finds here what it would find in the whole row.

use core::cell::Cell;

use super::{Gathered, List, Slice, Team};
use crate::GROUP;
use crate::edit::BANNED;
use crate::mass::{Mass, Weigher};
use crate::outcome::{Kept, TopToken};
use crate::plan::{Crossing, MAX_SHORTLIST, Measure, Prospects, RoughMass, Row, Sweep};
use crate::race::{Race, Runner};
use crate::rank::{Key, Span};
use crate::slot::Slot;
use crate::spread::{Centre, Depths, Ruler, Ticks};

/// Its keys lie in order in the second half of the back end's list. The first half is its own list.
pub(super) struct ShortRow<'a, S> {
    slice: &'a mut S,
    slot: Slot<'a>,
    top: &'a [Cell<TopToken>],
    start: u32,
    len: u32,
    ceiling: Key,
}

impl<'a, S: Slice> ShortRow<'a, S> {
    /// The best `len` candidates of all offers: at least one, and at most [`MAX_SHORTLIST`].
    #[inline(always)]
    pub fn new(
        slice: &'a mut S,
        slot: Slot<'a>,
        offers: &Gathered,
        len: u32,
        top: &'a [Cell<TopToken>],
    ) -> Self {
        let start = MAX_SHORTLIST;
        slice.list_best(offers, List::Candidates, len, start);
        let mut row = Self {
            slice,
            slot,
            top,
            start,
            len,
            ceiling: Key::ABOVE_ALL,
        };
        row.find_maxima();
        row
    }

    #[inline(always)]
    fn key(&self, place: u32) -> Key {
        self.slice.row().listed(self.start + place)
    }

    #[inline(always)]
    fn find_maxima(&mut self) {
        // The best of a group comes last, and so stays.
        let last = self.start + self.len - 1;
        self.slice.set_group_maxima(self.len, |row, index| {
            let key = row.listed(last - index);
            (key.id() / GROUP, key.logit())
        });
        self.slice.set_max(self.key(0).logit());
    }

    /// How many tokens `cut` keeps.
    #[inline(always)]
    fn within(&self, cut: Key) -> u32 {
        super::partition_point(self.len, |place| self.key(place) >= cut)
    }

    /// Adds up both values of each token that `cut` keeps, given its key and its group's maximum.
    #[inline(always)]
    fn sum(&mut self, cut: Key, of: impl Fn(Key, f32) -> (Mass, Mass)) -> (Mass, Mass) {
        let mut sums = (0, 0);
        self.slice.team().share(
            self.within(cut),
            #[inline(always)]
            |place| {
                let key = self.key(place);
                let more = of(key, self.slice.group_max(key.id() / GROUP));
                sums = (sums.0 + more.0, sums.1 + more.1);
            },
        );
        let team = self.slice.team_mut();
        (team.sum_mass(sums.0), team.sum_mass(sums.1))
    }

    /// [`Row::cross`], where `place_of` gives a token's place in the span. So few tokens are not worth
    /// a histogram: the bins that may hold the crossing are halved until one is left.
    #[inline(always)]
    fn cross_by(
        &mut self,
        cut: Key,
        place_of: impl Fn(Key) -> Key,
        span: Span,
        measure: Measure,
        goal: Mass,
    ) -> Crossing {
        let (max, mut bin, mut width, mut ahead) = (self.max(), 0, Span::BINS, 0);
        loop {
            // The last round sums the one bin that is left.
            let is_last = width == 1;
            width = (width / 2).max(1);
            let (sum, count) = self.sum(
                cut,
                #[inline(always)]
                |key, group_max| {
                    let place = place_of(key);
                    if !(span.contains(place) && (bin..bin + width).contains(&span.bin_of(place))) {
                        return (0, 0);
                    }
                    match measure {
                        Measure::Count => (1, 1),
                        Measure::Mass(weigher) => (weigher.mass(key.logit(), group_max, max), 1),
                    }
                },
            );
            if is_last {
                let count = if ahead + sum >= goal { count as u32 } else { 0 };
                return Crossing { bin, count, ahead };
            }
            if ahead + sum < goal {
                (bin, ahead) = (bin + width, ahead + sum);
            }
        }
    }
}

impl<S: Slice> Row for ShortRow<'_, S> {
    /// All tokens race at once.
    const PATIENCE: f32 = f32::INFINITY;

    #[inline(always)]
    fn summarise(&mut self, _: bool) -> f32 {
        self.max()
    }

    /// It stands for no model's row but itself.
    #[inline(always)]
    fn summarise_raw(&mut self) -> f32 {
        self.max()
    }

    #[inline(always)]
    fn drop_ahead(&mut self, ceiling: Key) {
        let dropped = self.within(ceiling.ahead());
        (self.start, self.len, self.ceiling) = (self.start + dropped, self.len - dropped, ceiling);
        self.find_maxima();
    }

    #[inline(always)]
    fn ceiling(&self) -> Key {
        self.ceiling
    }

    #[inline(always)]
    fn max(&self) -> f32 {
        self.slice.row().max()
    }

    #[inline(always)]
    fn is_edited(&self) -> bool {
        false
    }

    #[inline(always)]
    fn logit(&self, id: u32) -> f32 {
        let mut keys = (0..self.len).map(|place| self.key(place));
        keys.find(|key| key.id() == id).map_or(BANNED, Key::logit)
    }

    #[inline(always)]
    fn draft_logit(&self, _: u32, _: &Kept) -> f32 {
        BANNED
    }

    #[inline(always)]
    fn first(&mut self) -> Key {
        self.key(0)
    }

    #[inline(always)]
    fn last(&mut self, cut: Key) -> Key {
        self.key(self.within(cut) - 1)
    }

    #[inline(always)]
    fn floor(&mut self, _: u32) -> Key {
        Key::FINITE
    }

    #[inline(always)]
    fn count(&mut self, cut: Key) -> u32 {
        self.within(cut)
    }

    #[inline(always)]
    fn mass(&mut self, cut: Key, weigher: Weigher) -> Mass {
        let max = self.max();
        self.sum(cut, |key, group_max| {
            (weigher.mass(key.logit(), group_max, max), 0)
        })
        .0
    }

    #[inline(always)]
    fn depths(&mut self, cut: Key, weigher: Weigher) -> Depths {
        let max = self.max();
        let (mass, depth_mass) = self.sum(cut, |key, group_max| {
            let own = weigher.depths(weigher.shares(key.logit(), group_max), group_max, max);
            (own.mass, own.depth_mass)
        });
        Depths { mass, depth_mass }
    }

    #[inline(always)]
    fn ticks(&mut self, cut: Key, ruler: Ruler) -> Ticks {
        let (sum, squares) = self.sum(cut, |key, _| {
            let ticks = u64::from(ruler.ticks(key.logit()));
            (ticks.into(), (ticks * ticks).into())
        });
        Ticks {
            count: self.within(cut),
            sum: sum as u64,
            squares,
        }
    }

    #[inline(always)]
    fn rough_mass(&mut self, _: Key, _: Weigher, _: Sweep) -> Option<RoughMass> {
        None
    }

    #[inline(always)]
    fn cross(&mut self, span: Span, measure: Measure, goal: Mass) -> Crossing {
        self.cross_by(span.low, |key| key, span, measure, goal)
    }

    #[inline(always)]
    fn cross_around(
        &mut self,
        cut: Key,
        centre: &Centre,
        span: Span,
        measure: Measure,
        goal: Mass,
    ) -> Crossing {
        self.cross_by(cut, |key| centre.key(key.logit()), span, measure, goal)
    }

    #[inline(always)]
    fn gather(&mut self, span: Span) -> Option<u32> {
        let first = self.within(span.high.ahead());
        let len = self.within(span.low) - first;
        self.slice.copy_listed(self.start + first, len);
        Some(len)
    }

    /// They were listed in order.
    #[inline(always)]
    fn sort(&mut self, _: u32, _: u32) {}

    #[inline(always)]
    fn listed(&self, place: u32) -> Key {
        self.slice.row().listed(place)
    }

    #[inline(always)]
    fn list_mass(&mut self, len: u32, weigher: Weigher) -> Mass {
        self.slice.row_mut().list_mass(len, weigher)
    }

    #[inline(always)]
    fn list_within(&mut self, len: u32, weigher: Weigher, limit: Mass) -> u32 {
        self.slice.row_mut().list_within(len, weigher, limit)
    }

    #[inline(always)]
    fn race_list(&mut self, len: u32, race: &Race) -> Runner {
        self.slice.row_mut().race_list(len, race)
    }

    #[inline(always)]
    fn prospects(&mut self, _: &Race) -> Prospects {
        Prospects {
            best_lead: BANNED,
            weight: 1.0,
        }
    }

    #[inline(always)]
    fn race_from(&mut self, _: f32, race: &Race) -> Runner {
        let len = self.within(race.cut);
        self.slice.copy_listed(self.start, len);
        self.race_list(len, race)
    }

    #[inline(always)]
    fn report_top(&mut self, len: u32, kept: &Kept) {
        let report = |place: u32| self.top[place as usize].set(kept.report(self.listed(place)));
        self.slice.team().share(len, report);
    }

    #[inline(always)]
    fn report_named(&mut self, start: u32, len: u32, kept: &Kept) {
        self.slice.team().share(len, |index| {
            let id = self.slot.named_token(index);
            self.top[(start + index) as usize].set(kept.report(Key::new(self.logit(id), id)));
        });
    }
}
