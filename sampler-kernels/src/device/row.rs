//! A block's passes, offered to the shared plan of a step.

use super::block::{Block, LUCK, MAXIMA, THREADS, strided};
use super::intrinsics::{shared, thread};
use super::leaders::Leaders;
use super::list;
use super::pair::Pair;
use super::part::{Source, each};
use super::view::{Quad, View};
use crate::GROUP;
use crate::edit::{BANNED, Edits};
use crate::launch::CACHED_GROUPS;
use crate::mass::{Mass, Weigher, mass};
use crate::noise::Luck;
use crate::outcome::{Kept, TopToken};
use crate::plan::{Crossing, LIST_CAPACITY, Measure, Prospects, RoughMass, Row, Sweep};
use crate::race::{Race, Runner};
use crate::rank::{Key, Span};
use crate::slot::Slot;

pub struct BlockRow<'a> {
    pair: Pair<'a>,
    block: Block,
    view: View<'a>,
    /// The maxima as `scan` wrote them, without the entries.
    scanned: *const f32,
    /// The sums of shares that go with those, or null.
    shares: *const u32,
    leaders: Leaders,
}

impl<'a> BlockRow<'a> {
    /// # Safety
    ///
    /// `scan` must have summarised the pair, whose slot is `slot`, and the whole block must use the
    /// row alike.
    #[inline(always)]
    pub unsafe fn new(pair: Pair<'a>, slot: Slot<'a>) -> Self {
        let (step, processed) = (pair.step, pair.processed());
        let (groups, edits) = (step.groups, Edits::new(slot, processed.is_some()));
        let view = View {
            source: processed.unwrap_or(pair.model),
            edits,
            applies_edits: edits.has_any(),
            groups,
            maxima: if groups <= CACHED_GROUPS {
                shared::pointer(MAXIMA as usize).cast()
            } else {
                pair.by_group(step.summaries.long_maxima)
            },
            entry_keys: pair.entry_keys(),
        };
        let is_weighed = step.task.weighs_edited(&slot.header.settings);
        Self {
            pair,
            block: Block::new(),
            view,
            scanned: pair.by_group(step.summaries.maxima),
            shares: if is_weighed {
                pair.by_group(step.summaries.shares)
            } else {
                core::ptr::null()
            },
            leaders: Leaders::NONE,
        }
    }

    #[inline(always)]
    fn luck(&self) -> *mut u8 {
        if self.view.groups <= CACHED_GROUPS {
            shared::pointer(LUCK as usize)
        } else {
            self.pair.by_group(self.pair.step.summaries.long_luck)
        }
    }

    #[inline(always)]
    fn token_mass(&self, weigher: Weigher) -> impl Fn(Key) -> Mass + use<'a> {
        let (view, max) = (self.view, self.max());
        #[inline(always)]
        move |key| weigher.mass(key.logit(), view.group_max(key.id() / GROUP), max)
    }

    /// Scores a token.
    #[inline(always)]
    fn runner(pair: &Pair, slot: Slot, race: &Race, key: Key) -> Runner {
        let in_draft = #[inline(always)]
        || {
            race.residual.map_or(
                BANNED,
                #[inline(always)]
                |residual| draft_logit(pair, slot, key.id(), &residual.draft),
            )
        };
        race.runner(key, race.noise.ln_exponential(key.id()), in_draft)
    }
}

#[inline(always)]
fn draft_logit(pair: &Pair, slot: Slot, id: u32, draft: &Kept) -> f32 {
    let step = pair.step;
    // SAFETY: the plan asks only where there is a draft token, and the host has checked its row.
    let logit = unsafe {
        Source::new(
            &step.draft_logits,
            (*step.draft_pairs.at(pair.index as usize)).row,
            step.vocab,
        )
        .logit(id)
    };
    Edits::described(slot, draft).apply(logit, id)
}

impl Row for BlockRow<'_> {
    const PATIENCE: f32 = 1.0;

    #[inline(always)]
    fn summarise(&mut self, holds_end: bool) -> f32 {
        if holds_end != self.view.edits.holds_end {
            self.view.edits.holds_end = holds_end;
            // SAFETY: the last summary's barrier ended all use of the keys, and threads take different ones.
            unsafe {
                self.pair.edit_entries(
                    &self.view.source,
                    &self.view.edits,
                    self.block.thread,
                    THREADS,
                )
            };
        }
        self.leaders = Leaders::load(&mut self.block, self.view, self.scanned);
        self.max()
    }

    #[inline(always)]
    fn summarise_raw(&mut self) -> f32 {
        let summaries = &self.pair.step.summaries;
        self.shares = self.pair.by_group(summaries.raw_shares);
        if self.is_edited() {
            self.view = View {
                source: self.pair.model,
                applies_edits: false,
                ..self.view
            };
            self.scanned = self.pair.by_group(summaries.raw_maxima);
            thread::sync_threads();
            self.leaders = Leaders::load(&mut self.block, self.view, self.scanned);
        }
        self.max()
    }

    #[inline(always)]
    fn max(&self) -> f32 {
        self.leaders.best.logit()
    }

    #[inline(always)]
    fn is_edited(&self) -> bool {
        self.view.applies_edits | self.view.edits.is_processed
    }

    #[inline(always)]
    fn logit(&self, id: u32) -> f32 {
        // SAFETY: the plan asks only for a token of the row, or one that the host has checked.
        let logit = unsafe { self.view.source.logit(id) };
        if self.view.applies_edits {
            self.view.edits.apply(logit, id)
        } else {
            logit
        }
    }

    #[inline(always)]
    fn draft_logit(&self, id: u32, draft: &Kept) -> f32 {
        draft_logit(&self.pair, self.view.edits.slot, id, draft)
    }

    #[inline(always)]
    fn first(&mut self) -> Key {
        let mut first = Key(0);
        self.view.sweep_kept(
            &mut self.block,
            self.leaders.best,
            #[inline(always)]
            |key| first = first.max(key),
        );
        self.block.reduce(first, Key::max)
    }

    #[inline(always)]
    fn floor(&mut self, k: u32) -> Key {
        self.leaders.floor(&mut self.block, self.view, k)
    }

    #[inline(always)]
    fn count(&mut self, cut: Key) -> u32 {
        let mut count = 0;
        self.view.sweep_kept(
            &mut self.block,
            cut,
            #[inline(always)]
            |_| count += 1,
        );
        self.block.reduce(count, |a, b| a + b)
    }

    #[inline(always)]
    fn mass(&mut self, cut: Key, weigher: Weigher) -> Mass {
        let (view, scanned, max, mut total) = (self.view, self.scanned, self.max(), 0);
        // The sums from `scan` hold for each group whose maximum no entry has raised.
        let has_sums = (cut == Key::FINITE) & !self.shares.is_null();
        let is_summed = #[inline(always)]
        |group: u32| {
            // SAFETY: `scan` wrote a maximum for every group.
            view.entries() == 0 || view.group_max(group) == unsafe { *scanned.add(group as usize) }
        };
        if has_sums {
            strided!(self.block, quad < view.groups / 4, {
                // SAFETY: `scan` wrote a sum for every group, in an aligned array.
                let (shares, maxima) = (
                    unsafe { (*self.shares.cast::<Quad<u32>>().add(quad as usize)).0 },
                    view.quad_maxima(quad),
                );
                each!(|i in 4| {
                    let shares = if is_summed(4 * quad + i as u32) { shares[i] } else { 0 };
                    total += mass(shares, weigher.group_weight(maxima[i], max));
                });
            });
        }
        if !has_sums || view.entries() != 0 {
            let (token_mass, cut_logit) = (self.token_mass(weigher), cut.logit());
            let least = #[inline(always)]
            |group| {
                if has_sums && is_summed(group) {
                    f32::INFINITY
                } else {
                    cut_logit
                }
            };
            view.sweep(
                &mut self.block,
                cut,
                least,
                true,
                #[inline(always)]
                |key| total += token_mass(key),
            );
        }
        self.block.reduce(total, |a, b| a + b)
    }

    /// The exact total is at hand, so a rough one would save nothing.
    #[inline(always)]
    fn rough_mass(&mut self, _: Key, _: Weigher, _: Sweep) -> Option<RoughMass> {
        None
    }

    #[inline(always)]
    fn cross(&mut self, span: Span, measure: Measure, goal: Mass) -> Option<Crossing> {
        let (view, max) = (self.view, self.max());
        list::clear_bins(&self.block);
        view.sweep_kept(
            &mut self.block,
            span.low,
            #[inline(always)]
            |key| {
                if key <= span.high {
                    let mass = match measure {
                        Measure::Count => 1,
                        Measure::Mass(weigher) => {
                            weigher.mass(key.logit(), view.group_max(key.id() / GROUP), max)
                        }
                    };
                    list::add_to_bin(span.bin_of(key), mass);
                }
            },
        );
        list::find_crossing(&mut self.block, goal)
    }

    #[inline(always)]
    fn gather(&mut self, span: Span) -> Option<u32> {
        let places = self.block.listed;
        self.view.sweep_kept(
            &mut self.block,
            span.low,
            #[inline(always)]
            |key| {
                if key <= span.high {
                    list::put(places.next(), key);
                }
            },
        );
        Some(self.block.listed.take()).filter(|&len| len <= LIST_CAPACITY)
    }

    #[inline(always)]
    fn sort(&mut self, len: u32, _: u32) {
        list::sort(&self.block, len);
    }

    #[inline(always)]
    fn listed(&self, place: u32) -> Key {
        list::get(place)
    }

    #[inline(always)]
    fn list_mass(&mut self, len: u32, weigher: Weigher) -> Mass {
        let (token_mass, mut total) = (self.token_mass(weigher), 0);
        strided!(self.block, place < len, {
            total += token_mass(list::get(place))
        });
        self.block.reduce_first(len, total, |a, b| a + b)
    }

    #[inline(always)]
    fn list_within(&mut self, len: u32, weigher: Weigher, limit: Mass) -> u32 {
        let token_mass = self.token_mass(weigher);
        let (mut start, mut before, mut within) = (0, 0, 0);
        while start < len && before < limit {
            let place = start + self.block.thread;
            let own = if place < len {
                token_mass(list::get(place))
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
        let mut best = Runner::NOBODY;
        strided!(self.block, place < len, {
            best = best.better(Self::runner(
                &self.pair,
                self.view.edits.slot,
                race,
                list::get(place),
            ));
        });
        self.block.reduce_first(len, best, Runner::better)
    }

    #[inline(always)]
    fn prospects(&mut self, race: &Race) -> Prospects {
        let (mut best_lead, mut weight) = (BANNED, 0.0);
        strided!(self.block, quad < self.view.groups / 4, {
            let luck = Luck::of_quad(race.noise.high_words(quad));
            // SAFETY: there is a byte for every group, and this quad's are this thread's.
            unsafe { *self.luck().cast::<u32>().add(quad as usize) = luck };
            let maxima = self.view.quad_maxima(quad);
            each!(|i in 4| if maxima[i] >= race.cut.logit() {
                best_lead = best_lead.max(race.best_lead(maxima[i], Luck((luck >> (8 * i)) as u8)));
                weight += race.weigher.rough_weight(maxima[i], race.max);
            });
        });
        let (best_lead, weight) = self.block.reduce((best_lead, weight), |a: (f32, f32), b| {
            (a.0.max(b.0), a.1 + b.1)
        });
        Prospects { best_lead, weight }
    }

    #[inline(always)]
    fn race_from(&mut self, lead: f32, race: &Race) -> Runner {
        let (pair, slot, luck, places) = (
            self.pair,
            self.view.edits.slot,
            self.luck(),
            self.block.listed,
        );
        // SAFETY: `prospects` wrote every group's luck before its barrier.
        let least = #[inline(always)]
        |group: u32| race.least_logit(lead, Luck(unsafe { *luck.add(group as usize) }));
        // Listing the hopefuls first spreads them over the threads.
        let mut best = Runner::NOBODY;
        self.view.sweep(
            &mut self.block,
            race.cut,
            least,
            false,
            #[inline(always)]
            |key| {
                if !list::put(places.next(), key) {
                    best = best.better(Self::runner(&pair, slot, race, key));
                }
            },
        );
        let len = self.block.listed.take().min(LIST_CAPACITY);
        strided!(self.block, place < len, {
            best = best.better(Self::runner(&pair, slot, race, list::get(place)))
        });
        self.block.reduce_first(len, best, Runner::better)
    }

    #[inline(always)]
    fn report_top(&mut self, len: u32, kept: &Kept) {
        let step = self.pair.step;
        strided!(self.block, place < len, {
            let key = list::get(place);
            let index = self.pair.index as usize * step.top_pitch as usize + place as usize;
            // SAFETY: the host admits no more logprobs than the pitch.
            unsafe {
                *step.top.at(index) = TopToken {
                    id: key.id(),
                    logprob: kept.logprob(key),
                }
            };
        });
    }
}
