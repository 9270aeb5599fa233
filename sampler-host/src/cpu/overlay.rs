//! The edited logits of a slot's entries, worked out once a step and chained by group.
//!
//! A pass that opens a group then patches it without visiting the slot's tables, which the row has
//! pushed out of the cache.

use fearless_simd::prelude::*;
use sampler_kernels::NONE;
use sampler_kernels::edit::{BANNED, Edits};
use sampler_kernels::slot::Columns;

use super::isa::prefetch;
use super::scan::largest;
use super::source::{GROUP, Group, Source, Spare};

#[derive(Clone, Default)]
pub(super) struct Overlay {
    /// A link to each group's first entry: its place times 64 plus its member's index, or `NONE`.
    first: Vec<u32>,
    /// A link to each entry's next in its group.
    next: Vec<u32>,
    logits: Vec<f32>,
    /// The groups whose maxima have to be found again.
    stale: Vec<u32>,
}

impl Overlay {
    pub fn new(groups: usize, entries: usize) -> Self {
        // One more is stale, since a group is written before it is known to count.
        Self {
            first: vec![NONE; groups],
            next: vec![NONE; entries],
            logits: vec![0.0; entries],
            stale: vec![0; groups + 1],
        }
    }

    pub fn max_entries(&self) -> usize {
        self.next.len()
    }

    #[inline(always)]
    pub fn has_any_in(&self, group: usize) -> bool {
        self.first[group] != NONE
    }

    #[inline(always)]
    pub fn patch(&self, group: usize, logits: &mut Group) {
        let mut link = self.first[group];
        while link != NONE {
            let place = link as usize / GROUP;
            (logits[link as usize % GROUP], link) = (self.logits[place], self.next[place]);
        }
    }

    /// Starts to fetch the entries, so that they arrive while the row is scanned.
    #[inline(always)]
    pub fn prefetch(edits: &Edits) {
        /// Beyond this many, the hardware finds the stream by itself.
        const MOST: usize = 512;
        let Columns {
            tokens,
            seen,
            counted,
            occurrences,
            rules,
        } = edits.slot.entry_columns();
        for column in [tokens, seen, counted, occurrences, rules] {
            column
                .iter()
                .take(MOST)
                .step_by(16)
                .for_each(|word| prefetch(word));
        }
    }

    /// Edits the entries, and turns the maxima of the unedited row into those of the edited one.
    #[inline(always)]
    pub fn apply<S: Simd>(&mut self, simd: S, source: &Source, edits: &Edits, maxima: &mut [f32]) {
        let columns = edits.slot.entry_columns();
        let len = columns.tokens.len();
        let (first, logits, stale) = (
            &mut self.first[..],
            &mut self.logits[..len],
            &mut self.stale[..],
        );
        first.fill(NONE);

        // In a loop of their own, the scattered loads are all in flight together.
        source.unedited_logits(columns.tokens, logits);
        for ((&token, next), place) in columns.tokens.iter().zip(&mut self.next).zip(0..) {
            let link = place * GROUP as u32 + token % GROUP as u32;
            *next = std::mem::replace(&mut first[token as usize / GROUP], link);
        }

        // A group is read again only if an entry holds its maximum. NaN marks it.
        let mut count = 0;
        for (&token, &logit) in columns.tokens.iter().zip(&*logits) {
            let group = token as usize / GROUP;
            let is_held = logit == maxima[group];
            maxima[group] = std::hint::select_unpredictable(is_held, f32::NAN, maxima[group]);
            stale[count] = group as u32;
            count += usize::from(is_held);
        }

        let (is_dense, penalties) = (
            edits.has_dense_bias() || edits.has_mask(),
            edits.penalties(),
        );
        for ((logit, &seen), &counted) in logits.iter_mut().zip(columns.seen).zip(columns.counted) {
            *logit = penalties.apply(*logit, seen, counted);
        }
        let has_rules = columns
            .rules
            .iter()
            .chain(columns.occurrences)
            .fold(0, |any, word| any | word)
            != 0;
        for place in (0..len).filter(|_| is_dense || has_rules) {
            if is_dense || columns.rules[place] | columns.occurrences[place] != 0 {
                let entry = edits.slot.entry(place as u32);
                logits[place] =
                    edits.apply_with(source.unedited_logit(entry.token), entry.token, Some(entry));
            }
        }
        for (&token, &logit) in columns.tokens.iter().zip(&*logits) {
            let max = &mut maxima[token as usize / GROUP];
            *max = if logit > *max { logit } else { *max };
        }

        if is_dense {
            count = 0;
            for (group, max) in (0..).zip(&mut maxima[..source.groups()]) {
                let allowed = edits.allowed_in(group);
                let is_changed = edits.has_dense_bias() | (allowed != u64::MAX) | max.is_nan();
                *max = if allowed != 0 { *max } else { BANNED };
                stale[count] = group;
                count += usize::from((allowed != 0) & is_changed);
            }
        }
        let mut spare = Spare::new();
        for &group in &self.stale[..count] {
            let group = group as usize;
            maxima[group] = if edits.has_dense_bias() || self.has_any_in(group) {
                largest(simd, source.group(simd, self, group, &mut spare))
            } else {
                largest_allowed(
                    simd,
                    source.unedited_group(group, &mut spare),
                    edits.allowed_in(group as u32),
                )
            };
        }
    }
}

/// Masks in registers, since loads of a group that was just masked in memory would stall.
#[inline(always)]
fn largest_allowed<S: Simd>(simd: S, logits: &Group, allowed: u64) -> f32 {
    let mut max = S::f32s::splat(simd, BANNED);
    for (index, lanes) in logits.chunks_exact(S::f32s::LEN).enumerate() {
        let mask = S::mask32s::from_bitmask(simd, allowed >> (index * S::f32s::LEN));
        max = mask.select(max.max(S::f32s::from_slice(simd, lanes)), max);
    }
    max.reduce_max()
}
