//! A block's passes, offered to the shared plan of a step.

use core::hint::select_unpredictable;

use super::block::{Block, THREADS, strided};
use super::each::each;
use super::intrinsics::thread;
use super::maxima::{self, Fetch};
use super::memory::LIST;
use super::pair::Pair;
use super::source::Source;
use super::view::{Reach, View};
use super::{floor, list, race, radix, spread, sums, top_p};
use crate::GROUP;
use crate::edit::{BANNED, Edits};
use crate::mass::{Mass, Weigher};
use crate::math::truncate;
use crate::outcome::Kept;
use crate::plan::{Crossing, LIST_CAPACITY, Measure, Prospects, RoughMass, Row, Sweep};
use crate::race::{Race, Runner};
use crate::rank::{Key, Span};
use crate::slot::Slot;
use crate::spread::{Centre, Depths, Ruler, Ticks};

/// One pair's row, as a block of `finish` works on it.
pub struct BlockRow<'a> {
    pub pair: Pair<'a>,
    pub block: Block,
    pub view: View<'a>,
    /// The view shows the model's own row, in place of the edited one.
    is_raw: bool,
    /// A race also lists the tokens with at least this logit, which spares a sweep for them.
    pub race_floor: f32,
    /// How many tokens the last race left in the list, or 0 if it could not list all at once.
    pub raced: u32,
}

impl<'a> BlockRow<'a> {
    /// Loads the maxima. `processed` is the pair's, and `is_long` says that there are more than
    /// `CACHED_GROUPS`. They are arguments so that a caller who knows them can give constants.
    ///
    /// # Safety
    ///
    /// `scan` must have summarised the pair, whose slot is `slot`, and `fetch` must be for those
    /// maxima. The whole block must use the row alike, and only as [`Row`] describes: with tokens
    /// that the row has, and places that the list holds.
    #[inline(always)]
    pub unsafe fn new(
        pair: Pair<'a>,
        slot: Slot<'a>,
        processed: Option<Source>,
        block: Block,
        fetch: Fetch,
        is_long: bool,
    ) -> Self {
        let step = pair.step;
        let edits = Edits::new(slot, processed.is_some());
        let mut view = View {
            source: processed.unwrap_or(pair.model),
            edits,
            applies_edits: edits.has_any(),
            entries: slot.header.state.entries,
            ceiling: Key::ABOVE_ALL,
            groups: step.groups,
            long_maxima: is_long.then_some(pair.by_group(step.summaries.long_maxima)),
            entry_keys: pair.entry_keys(),
            max: BANNED,
        };
        // SAFETY: the caller's promise.
        view.max = unsafe { maxima::load(&block, fetch, &view) };
        Self {
            pair,
            block,
            view,
            is_raw: false,
            race_floor: f32::INFINITY,
            raced: 0,
        }
    }

    /// Loads the maxima again, after a change of view.
    #[inline(always)]
    fn reload(&mut self) {
        thread::sync_threads();
        // SAFETY: `scan` wrote those maxima, and the barrier ends all use of the earlier ones.
        unsafe {
            let fetch = Fetch::start(&self.block, self.scanned(), self.view.groups);
            self.view.max = maxima::load(&self.block, fetch, &self.view);
        }
    }

    /// The maxima as `scan` wrote them, without the entries.
    #[inline(always)]
    pub fn scanned(&self) -> *const f32 {
        let (summaries, edits) = (&self.pair.step.summaries, &self.view.edits);
        let differs = self.is_raw & (edits.has_any() | edits.is_processed);
        self.pair.by_group(if differs {
            summaries.raw_maxima
        } else {
            summaries.maxima
        })
    }

    /// The sums of shares that go with those maxima, if `scan` weighed this row at this temperature.
    #[inline(always)]
    pub fn scanned_shares(&self, weigher: Weigher) -> Option<*const [u32; 4]> {
        let (step, settings) = (self.pair.step, &self.view.edits.slot.header.settings);
        let array = if self.is_raw {
            step.summaries.raw_shares
        } else {
            step.summaries.shares
        };
        let bits = |weigher: Weigher| weigher.temperature().to_bits();
        let is_as_scanned = !self.view.has_ceiling() & (bits(weigher) == bits(settings.weigher));
        (self.is_raw | step.task.weighs_edited(settings) & is_as_scanned)
            .then_some(self.pair.by_group(array).cast_const().cast())
    }

    /// Writes a token's logprob.
    ///
    /// # Safety
    ///
    /// `place` must be below the pitch, and this thread's alone.
    #[inline(always)]
    unsafe fn report(&self, place: u32, key: Key, kept: &Kept) {
        let step = self.pair.step;
        let index = self.pair.index as usize * step.top_pitch as usize + place as usize;
        // SAFETY: the caller's promise.
        unsafe { *step.top.at(index) = kept.report(key) };
    }

    /// Whether `scan` counted the tokens that can be drawn.
    #[inline(always)]
    pub fn has_scanned_counts(&self) -> bool {
        let (task, settings) = (self.pair.step.task, &self.view.edits.slot.header.settings);
        !(self.is_raw | self.view.has_ceiling())
            & task.weighs_edited(settings)
            & task.describes(settings)
    }
}

impl Row for BlockRow<'_> {
    const PATIENCE: f32 = 1.0;

    #[inline(always)]
    fn summarise(&mut self, holds_end: bool) -> f32 {
        if holds_end != self.view.edits.holds_end {
            self.view.edits.holds_end = holds_end;
            // SAFETY: the last load's barrier ended all use of the keys, and threads take different ones.
            unsafe {
                self.pair.edit_entries(
                    &self.view.source,
                    &self.view.edits,
                    self.block.thread,
                    THREADS,
                )
            };
            self.reload();
        }
        self.max()
    }

    #[inline(always)]
    fn summarise_raw(&mut self) -> f32 {
        let is_edited = self.is_edited();
        self.is_raw = true;
        (self.view.source, self.view.applies_edits, self.view.entries) =
            (self.pair.model, false, 0);
        self.view.ceiling = Key::ABOVE_ALL;
        if is_edited {
            self.reload();
        }
        self.max()
    }

    #[inline(always)]
    fn drop_ahead(&mut self, ceiling: Key) {
        self.view.ceiling = ceiling;
        // SAFETY: the keys are the pair's own, and only this launch reads them.
        self.view.max = unsafe { maxima::lower(&mut self.block, &self.view) };
    }

    #[inline(always)]
    fn ceiling(&self) -> Key {
        self.view.ceiling
    }

    #[inline(always)]
    fn max(&self) -> f32 {
        self.view.max
    }

    #[inline(always)]
    fn is_edited(&self) -> bool {
        self.view.applies_edits | self.view.edits.is_processed | self.view.has_ceiling()
    }

    #[inline(always)]
    fn logit(&self, id: u32) -> f32 {
        // SAFETY: the plan asks only for a token of the row, or one that the host has checked.
        let mut logit = unsafe { self.view.source.logit(id) };
        if self.view.applies_edits {
            logit = self.view.edits.apply(logit, id);
        }
        select_unpredictable(Key::new(logit, id) > self.view.ceiling, BANNED, logit)
    }

    #[inline(always)]
    fn draft_logit(&self, id: u32, draft: &Kept) -> f32 {
        race::draft_logit(&self.pair, self.view.edits.slot, id, draft)
    }

    /// The first group that has the largest maximum holds the token, so only that one is opened.
    #[inline(always)]
    fn first(&mut self) -> Key {
        // An index is exact as an f32, and the least is the largest once negated.
        let (max, mut negated) = (self.max(), f32::MIN);
        strided!(self.block, quad < self.view.groups / 4, {
            let (maxima, first) = (self.view.quad_maxima(quad), -((4 * quad) as f32));
            each!(|i in 4| negated = negated.max(select_unpredictable(maxima[i] == max, first - i as f32, f32::MIN)));
        });
        let id = truncate(-self.block.max(negated)) * GROUP + self.block.thread;
        let is_best =
            (self.block.thread < GROUP) & (id < self.pair.step.vocab) && self.logit(id) == max;
        Key::new(
            max,
            truncate(
                -self
                    .block
                    .max(if is_best { -(id as f32) } else { f32::MIN }),
            ),
        )
    }

    #[inline(always)]
    fn last(&mut self, cut: Key) -> Key {
        spread::last(self, cut)
    }

    #[inline(always)]
    fn floor(&mut self, k: u32) -> Key {
        floor::floor(&mut self.block, &self.view, k)
    }

    #[inline(always)]
    fn count(&mut self, cut: Key) -> u32 {
        sums::count(self, cut)
    }

    #[inline(always)]
    fn mass(&mut self, cut: Key, weigher: Weigher) -> Mass {
        sums::mass_of(self, cut, weigher)
    }

    #[inline(always)]
    fn top_p_cut(&mut self, weigher: Weigher, top_p: f32) -> Option<Key> {
        if self.view.long_maxima.is_some() {
            return None;
        }
        let total = self.mass(Key::FINITE, weigher);
        Some(top_p::tally(self, weigher, top_p, total)?.cut)
    }

    #[inline(always)]
    fn depths(&mut self, cut: Key, weigher: Weigher) -> Depths {
        spread::depths(self, cut, weigher)
    }

    #[inline(always)]
    fn ticks(&mut self, cut: Key, ruler: Ruler) -> Ticks {
        spread::ticks(self, cut, ruler)
    }

    /// The exact total is at hand, so a rough one would save nothing.
    #[inline(always)]
    fn rough_mass(&mut self, _: Key, _: Weigher, _: Sweep) -> Option<RoughMass> {
        None
    }

    #[inline(always)]
    fn cross(&mut self, span: Span, measure: Measure, goal: Mass) -> Option<Crossing> {
        radix::cross(&mut self.block, &self.view, span, measure, goal)
    }

    #[inline(always)]
    fn cross_around(
        &mut self,
        cut: Key,
        centre: &Centre,
        span: Span,
        measure: Measure,
        goal: Mass,
    ) -> Option<Crossing> {
        spread::cross_around(self, cut, centre, span, measure, goal)
    }

    #[inline(always)]
    fn gather(&mut self, span: Span) -> Option<u32> {
        let (places, has_top) = (self.block.listed, span.high == Key::new(self.max(), 0));
        // A span within one logit is a range of ids.
        let is_tied = !has_top & (span.low.logit() == span.high.logit());
        self.view.sweep(
            &mut self.block,
            Reach::Narrow,
            (),
            #[inline(always)]
            |group, max| {
                let is_outside = (group < span.high.id() / GROUP) | (group > span.low.id() / GROUP);
                (max >= span.low.least_logit_in(group)) & !(is_tied & is_outside)
            },
            #[inline(always)]
            |_, part| {
                let mut bits = part.kept_by(span.low);
                if !has_top {
                    bits &= !part.kept_by(span.high.ahead());
                }
                if bits != 0 {
                    // SAFETY: this is within the sweep's barriers.
                    unsafe { list::append(places, part, bits) };
                }
            },
            #[inline(always)]
            |_, key| {
                if (key >= span.low) & (has_top | (key <= span.high)) {
                    // SAFETY: as above.
                    unsafe { list::append_key(places, key) };
                }
            },
        );
        // SAFETY: the sweep ended with a barrier.
        Some(unsafe { self.block.listed.take() }).filter(|&len| len <= LIST_CAPACITY)
    }

    #[inline(always)]
    fn sort(&mut self, len: u32, _: u32) {
        // SAFETY: `new` was promised that the list holds that many, and a barrier ends each listing.
        unsafe { list::sort(&self.block, len) };
    }

    #[inline(always)]
    fn listed(&self, place: u32) -> Key {
        // SAFETY: `new` was promised that the list holds the place, and a barrier ends each change.
        unsafe { LIST.get(place) }
    }

    /// A barrier counts for the whole block at once, which is quicker than a search.
    #[inline(always)]
    fn listed_within(&self, len: u32, cut: Key) -> u32 {
        let mut within = 0;
        loop {
            thread::do_not_unroll();
            let place = within + self.block.thread;
            let count = thread::sync_threads_count(place < len && self.listed(place) >= cut);
            within += count;
            if count < THREADS {
                return within;
            }
        }
    }

    #[inline(always)]
    fn list_mass(&mut self, len: u32, weigher: Weigher) -> Mass {
        let mut total = 0;
        strided!(self.block, place < len, {
            total += self.view.token_mass(self.listed(place), weigher);
        });
        self.block.sum_mass(total)
    }

    #[inline(always)]
    fn list_within(&mut self, len: u32, weigher: Weigher, limit: Mass) -> u32 {
        let (mut start, mut before, mut within) = (0, 0, 0);
        while start < len && before < limit {
            let place = start + self.block.thread;
            let own = if place < len {
                self.view.token_mass(self.listed(place), weigher)
            } else {
                0
            };
            let (ahead, total) = self.block.prefix_sum(len - start, own);
            within += thread::sync_threads_count((place < len) & (before + ahead < limit));
            (start, before) = (start + THREADS, before + total);
        }
        within
    }

    #[inline(always)]
    fn race_list(&mut self, len: u32, race: &Race) -> Runner {
        race::race_list(self, len, race)
    }

    #[inline(always)]
    fn prospects(&mut self, race: &Race) -> Prospects {
        race::prospects(self, race)
    }

    #[inline(always)]
    fn race_from(&mut self, lead: f32, race: &Race) -> Runner {
        race::race_from(self, lead, race)
    }

    #[inline(always)]
    fn report_top(&mut self, len: u32, kept: &Kept) {
        strided!(self.block, place < len, {
            // SAFETY: the host admits no more logprobs than the pitch.
            unsafe { self.report(place, self.listed(place), kept) };
        });
    }

    #[inline(always)]
    fn report_named(&mut self, start: u32, len: u32, kept: &Kept) {
        strided!(self.block, index < len, {
            let id = self.view.edits.slot.named_token(index);
            // SAFETY: the host counts these among the logprobs.
            unsafe { self.report(start + index, Key::new(self.logit(id), id), kept) };
        });
    }
}
