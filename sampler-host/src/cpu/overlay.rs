//! The edited logits of a slot's entries, worked out once a step and chained by group.
//!
//! Naively, a pass that opens a group would look each member up in the slot's tables. But reading the
//! row has pushed those out of the cache, and most passes open the same few groups.

use std::ops::Range;

use fearless_simd::prelude::*;
use sampler_kernels::NONE;
use sampler_kernels::edit::{BANNED, Edits};
use sampler_kernels::slot::{Column, Entry};

use super::isa::prefetch;
use super::scan::largest;
use super::source::{GROUP, Group, Source, Spare, set_bits};

#[derive(Clone, Default)]
pub(super) struct Overlay {
    /// A link to each group's first entry: its place times 64 plus its member's index, or `NONE`.
    first: Vec<u32>,
    /// A link to each entry's next in its group.
    next: Vec<u32>,
    logits: Vec<f32>,
    /// The groups whose maxima have to be found again. Loops avoid a branch by writing every group
    /// to the next place and moving on only if it is stale, so there is one place to spare.
    stale: Vec<u32>,
}

impl Overlay {
    pub fn new(groups: usize, entries: usize) -> Self {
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
        for column in [Column::Token, Column::Seen, Column::Counted, Column::Rules] {
            edits
                .slot
                .column(column)
                .iter()
                .take(MOST)
                .step_by(16)
                .for_each(|word| prefetch(word));
        }
    }

    /// Edits the entries, and turns the maxima of the unedited row into those of the edited one.
    /// Outside `groups` the row has only bans.
    #[inline(always)]
    pub fn apply<S: Simd>(
        &mut self,
        simd: S,
        source: &Source,
        edits: &Edits,
        maxima: &mut [f32],
        groups: Range<usize>,
    ) {
        let tokens = edits.slot.column(Column::Token);
        let len = tokens.len();
        let (first, logits, stale) = (
            &mut self.first[..],
            &mut self.logits[..len],
            &mut self.stale[..],
        );
        first.fill(NONE);

        // In a loop of their own, the scattered loads are all in flight together.
        source.unedited_logits(tokens, logits);
        for ((&token, next), place) in tokens.iter().zip(&mut self.next).zip(0..) {
            let link = place * GROUP as u32 + token % GROUP as u32;
            *next = std::mem::replace(&mut first[token as usize / GROUP], link);
        }

        // A group is read again only if an entry holds its maximum. NaN marks it.
        let mut count = 0;
        for (&token, &logit) in tokens.iter().zip(&*logits) {
            let group = token as usize / GROUP;
            let is_held = logit == maxima[group];
            maxima[group] = std::hint::select_unpredictable(is_held, f32::NAN, maxima[group]);
            stale[count] = group as u32;
            count += usize::from(is_held);
        }

        edit_entries(edits, logits);
        for (&token, &logit) in tokens.iter().zip(&*logits) {
            let max = &mut maxima[token as usize / GROUP];
            *max = if logit > *max { logit } else { *max };
        }

        if edits.has_dense_bias() || edits.has_dense_mask() {
            count = 0;
            for (group, max) in (0..).zip(&mut maxima[..source.groups()]) {
                let allowed = edits.allowed_in(group);
                let is_changed = edits.has_dense_bias() | (allowed != u64::MAX) | max.is_nan();
                *max = if allowed != 0 { *max } else { BANNED };
                stale[count] = group;
                count += usize::from((allowed != 0) & is_changed);
            }
        } else if edits.has_own_mask() {
            for index in 0..source.groups().div_ceil(32) {
                for offset in set_bits(edits.masked_groups(index as u32).into()) {
                    let group = 32 * index + offset;
                    stale[count] = group as u32;
                    count += usize::from(!maxima[group].is_nan());
                }
            }
        }
        let mut spare = Spare::new();
        for &group in &self.stale[..count] {
            let group = group as usize;
            maxima[group] = if !groups.contains(&group) {
                BANNED
            } else if edits.has_dense_bias() || self.has_any_in(group) {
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

/// [`Edits::apply_with`] for the logit of every entry, one edit at a time so that loops vectorise.
#[inline(always)]
fn edit_entries(edits: &Edits, logits: &mut [f32]) {
    let column = |column| edits.slot.column(column);
    let (tokens, rules) = (column(Column::Token), column(Column::Rules));
    if edits.has_dense_bias() {
        for (logit, &token) in logits.iter_mut().zip(tokens) {
            *logit = edits.apply_dense_bias(*logit, token);
        }
    }

    // With a copy of the header, the compiler can tell that storing a logit changes no penalty.
    let (header, mut copy) = (*edits.slot.header, *edits);
    copy.slot.header = &header;
    let counts = column(Column::Seen).iter().zip(column(Column::Counted));
    for ((logit, (&token, &rules)), (&seen, &counted)) in
        logits.iter_mut().zip(tokens.iter().zip(rules)).zip(counts)
    {
        let without_rules = Entry {
            seen,
            counted,
            ..Entry::new(token)
        };
        let edited = copy.apply_entry(*logit, &without_rules);
        *logit = std::hint::select_unpredictable(rules == 0, edited, *logit);
    }
    // Entries with rules are few and need branches, so they have a loop of their own.
    if rules.iter().fold(0, |any, rules| any | rules) != 0 {
        for (place, logit) in logits.iter_mut().enumerate() {
            if rules[place] != 0 {
                *logit = edits.apply_entry(*logit, &edits.slot.entry(place as u32));
            }
        }
    }

    if edits.has_mask() {
        for (logit, &token) in logits.iter_mut().zip(tokens) {
            *logit = edits.apply_masks(*logit, token);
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
