//! The SIMD passes, offered to the shared plan of a step.

use std::ops::Range;

use fearless_simd::prelude::*;
use sampler_kernels::edit::{BANNED, Edits};
use sampler_kernels::mass::{Mass, Weigher};
use sampler_kernels::outcome::{Kept, TopToken};
use sampler_kernels::plan::{Crossing, Measure, Prospects, RoughMass, Row, Sweep};
use sampler_kernels::race::{Race, Runner};
use sampler_kernels::rank::{Key, Span};
use sampler_kernels::slot::Slot;
use sampler_kernels::spread::{Centre, Depths, Ruler, Ticks};

use super::isa::vectorized;
use super::overlay::Overlay;
use super::race::race_list;
use super::scan::{largest, scan};
use super::sort::sort;
use super::source::{Source, Spare};
use super::view::View;
use super::workspace::{Input, Scratch};

pub(super) struct CpuRow<'a, S> {
    pub simd: S,
    pub input: Input<'a>,
    pub slot: Slot<'a>,
    pub scratch: &'a mut Scratch,
    pub top: &'a mut [TopToken],
    pub source: Source<'a>,
    pub max: f32,
}

/// The row as the passes see it. Unlike a method, it leaves the other scratch free to be borrowed.
macro_rules! view {
    ($row:expr) => {
        View {
            simd: $row.simd,
            source: &$row.source,
            overlay: &$row.scratch.overlay,
            maxima: if $row.source.is_changed() {
                &$row.scratch.edited_maxima
            } else {
                &$row.scratch.maxima
            },
            max: $row.max,
        }
    };
}

impl<'a, S: Simd> CpuRow<'a, S> {
    /// A row that has yet to be summarised.
    #[inline(always)]
    pub fn new(
        simd: S,
        input: Input<'a>,
        slot: Slot<'a>,
        scratch: &'a mut Scratch,
        top: &'a mut [TopToken],
    ) -> Self {
        let (source, max) = (Source::unedited(input.model), BANNED);
        Self {
            simd,
            input,
            slot,
            scratch,
            top,
            source,
            max,
        }
    }

    /// Turns the scanned maxima into those of the source, and returns the largest. Outside `groups` the
    /// row has only bans.
    #[inline(never)]
    pub fn edit_maxima(&mut self, groups: Range<usize>) -> f32 {
        vectorized!(self.simd, {
            if let Some(edits) = &self.source.edits {
                let Scratch {
                    maxima,
                    edited_maxima,
                    overlay,
                    ..
                } = self.scratch;
                edited_maxima.copy_from_slice(maxima);
                overlay.apply(self.simd, &self.source, edits, edited_maxima, groups);
            }
            self.max = largest(self.simd, view!(self).maxima);
        });
        self.max
    }

    /// The maxima that the passes see.
    pub fn maxima(&self) -> &[f32] {
        view!(self).maxima
    }

    fn draft(&self, kept: &Kept) -> Option<Source<'a>> {
        let edits = Edits::described(self.slot, kept);
        self.input.draft.map(|values| Source::new(values, edits))
    }

    #[inline(never)]
    fn scan(&mut self) -> bool {
        vectorized!(
            self.simd,
            scan(self.simd, self.source.values, &mut self.scratch.maxima)
        )
    }
}

// The plan calls most passes from several places, so they are kept out of line.
impl<S: Simd> Row for CpuRow<'_, S> {
    const PATIENCE: f32 = 0.25;

    #[inline(never)]
    fn summarise(&mut self, holds_end: bool) -> f32 {
        let edits = Edits {
            holds_end,
            ..Edits::new(self.slot, self.input.processed.is_some())
        };
        self.source = Source::new(self.input.processed.unwrap_or(self.input.model), edits);
        Overlay::prefetch(&edits);
        if !self.scan() {
            self.max = f32::INFINITY;
            return self.max;
        }
        self.edit_maxima(0..self.source.groups())
    }

    #[inline(always)]
    fn summarise_raw(&mut self) -> f32 {
        self.source = Source::unedited(self.input.model);
        if self.input.processed.is_some() {
            self.scan();
        }
        self.max = vectorized!(self.simd, largest(self.simd, &self.scratch.maxima));
        self.max
    }

    #[inline(never)]
    fn drop_ahead(&mut self, ceiling: Key) {
        let Scratch {
            maxima,
            edited_maxima,
            overlay,
            ..
        } = self.scratch;
        if !self.source.is_changed() {
            edited_maxima.copy_from_slice(maxima);
        }
        self.source.ceiling = Some(ceiling);
        vectorized!(self.simd, {
            let (least, mut spare) = (ceiling.logit(), Spare::new());
            for (group, max) in edited_maxima.iter_mut().enumerate() {
                if *max >= least {
                    let logits = self.source.group(self.simd, overlay, group, &mut spare);
                    *max = largest(self.simd, logits);
                }
            }
            self.max = largest(self.simd, edited_maxima);
        });
    }

    fn ceiling(&self) -> Key {
        self.source.ceiling.unwrap_or(Key::ABOVE_ALL)
    }

    fn max(&self) -> f32 {
        self.max
    }

    fn is_edited(&self) -> bool {
        self.source.is_changed() || self.input.processed.is_some()
    }

    fn logit(&self, id: u32) -> f32 {
        self.source.logit(id)
    }

    fn draft_logit(&self, id: u32, draft: &Kept) -> f32 {
        self.draft(draft)
            .map_or(f32::NEG_INFINITY, |draft| draft.logit(id))
    }

    #[inline(never)]
    fn first(&mut self) -> Key {
        vectorized!(self.simd, view!(self).first())
    }

    #[inline(never)]
    fn last(&mut self, cut: Key) -> Key {
        vectorized!(self.simd, view!(self).last(cut))
    }

    #[inline(never)]
    fn floor(&mut self, k: u32) -> Key {
        let guess = vectorized!(self.simd, view!(self).sampled_floor(k));
        #[cfg(test)]
        let guess = guess.and_then(|guess| self.scratch.guesses.spoil(guess, self.max));
        match guess {
            Some(guess) if (k..=2 * k).contains(&self.count(guess)) => guess,
            _ => vectorized!(self.simd, view!(self).floor(k)),
        }
    }

    #[inline(never)]
    fn count(&mut self, cut: Key) -> u32 {
        vectorized!(self.simd, view!(self).count(cut))
    }

    #[inline(never)]
    fn mass(&mut self, cut: Key, weigher: Weigher) -> Mass {
        vectorized!(self.simd, view!(self).mass(cut, weigher, |_, _| {}))
    }

    #[inline(never)]
    fn mass_and_floor(&mut self, cut: Key, weigher: Weigher, fraction: f32) -> (Mass, Key) {
        let (mass, floor) = vectorized!(self.simd, {
            let (view, shares) = (view!(self), &mut self.scratch.shares);
            shares.fill(0);
            let mass = view.mass(cut, weigher, |group, sum| shares[group] = sum);
            (mass, view.floor_by_mass(shares, weigher, fraction))
        });
        #[cfg(test)]
        let floor = self.scratch.guesses.spoil(floor, self.max).unwrap_or(cut);
        (mass, floor)
    }

    #[inline(never)]
    fn depths(&mut self, cut: Key, weigher: Weigher) -> Depths {
        vectorized!(self.simd, view!(self).depths(cut, weigher))
    }

    #[inline(never)]
    fn ticks(&mut self, cut: Key, ruler: Ruler) -> Ticks {
        vectorized!(self.simd, view!(self).ticks(cut, ruler))
    }

    #[inline(never)]
    fn rough_mass(&mut self, cut: Key, weigher: Weigher, sweep: Sweep) -> Option<RoughMass> {
        #[cfg(test)]
        if self.scratch.guesses == super::tests::Guesses::None {
            return None;
        }
        Some(vectorized!(
            self.simd,
            view!(self).rough_mass(cut, weigher, sweep)
        ))
    }

    #[inline(never)]
    fn cross(&mut self, span: Span, measure: Measure, goal: Mass) -> Crossing {
        vectorized!(
            self.simd,
            view!(self).cross(span, measure, goal, &mut self.scratch.bins)
        )
    }

    #[inline(never)]
    fn cross_around(
        &mut self,
        cut: Key,
        centre: &Centre,
        span: Span,
        measure: Measure,
        goal: Mass,
    ) -> Crossing {
        vectorized!(
            self.simd,
            view!(self).cross_around(cut, centre, span, (measure, goal), &mut self.scratch.bins)
        )
    }

    #[inline(never)]
    fn gather(&mut self, span: Span) -> Option<u32> {
        vectorized!(self.simd, view!(self).gather(span, &mut self.scratch.list))
    }

    #[inline(never)]
    fn sort(&mut self, len: u32, wanted: u32) {
        let Scratch {
            list, spare_list, ..
        } = self.scratch;
        vectorized!(
            self.simd,
            sort(
                self.simd,
                &mut list[..len as usize],
                wanted as usize,
                spare_list
            )
        );
    }

    fn listed(&self, place: u32) -> Key {
        self.scratch.list[place as usize]
    }

    #[inline(never)]
    fn list_mass(&mut self, len: u32, weigher: Weigher) -> Mass {
        vectorized!(self.simd, {
            let mut total = 0;
            for keys in self.scratch.list[..len as usize].chunks(16) {
                total += view!(self).masses(keys, weigher).sum::<Mass>();
            }
            total
        })
    }

    #[inline(never)]
    fn list_within(&mut self, len: u32, weigher: Weigher, limit: Mass) -> u32 {
        vectorized!(self.simd, {
            let (mut ahead, mut within) = (0, 0);
            for keys in self.scratch.list[..len as usize].chunks(16) {
                for mass in view!(self).masses(keys, weigher) {
                    within += u32::from(ahead < limit);
                    ahead += mass;
                }
                if ahead >= limit {
                    break;
                }
            }
            within
        })
    }

    #[inline(never)]
    fn race_list(&mut self, len: u32, race: &Race) -> Runner {
        let draft = race
            .residual
            .and_then(|residual| self.draft(&residual.draft));
        vectorized!(
            self.simd,
            race_list(
                &self.scratch.list[..len as usize],
                race,
                draft.as_ref(),
                Runner::NOBODY
            )
        )
    }

    #[inline(never)]
    fn prospects(&mut self, race: &Race) -> Prospects {
        vectorized!(
            self.simd,
            view!(self).prospects(race, &mut self.scratch.luck)
        )
    }

    #[inline(never)]
    fn race_from(&mut self, lead: f32, race: &Race) -> Runner {
        let draft = race
            .residual
            .and_then(|residual| self.draft(&residual.draft));
        vectorized!(
            self.simd,
            view!(self).race_from(lead, race, &self.scratch.luck, draft.as_ref())
        )
    }

    fn report_top(&mut self, len: u32, kept: &Kept) {
        for (top, &key) in self.top.iter_mut().zip(&self.scratch.list[..len as usize]) {
            *top = kept.report(key);
        }
    }

    fn report_named(&mut self, start: u32, len: u32, kept: &Kept) {
        for (top, index) in self.top.iter_mut().skip(start as usize).zip(0..len) {
            let id = self.slot.named_token(index);
            *top = kept.report(Key::new(self.source.logit(id), id));
        }
    }
}
