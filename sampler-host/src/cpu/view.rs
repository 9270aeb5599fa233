//! A summarised row, and the passes that count and list its tokens.

use fearless_simd::prelude::*;
use sampler_kernels::rank::{Key, Span};

use super::overlay::Overlay;
use super::source::{GROUP, Group, Source, Spare, at_least, kept_by, set_bits};

/// A row and its group maxima, which are padded with bans to a multiple of 64.
#[derive(Clone, Copy)]
pub(super) struct View<'a, S> {
    pub simd: S,
    pub source: &'a Source<'a>,
    pub overlay: &'a Overlay,
    pub maxima: &'a [f32],
    pub max: f32,
}

/// Runs `$body` on each group that may have a token within `$cut`. A macro, since a closure would
/// not always be inlined, and would then lose the instruction set.
macro_rules! for_each_reaching {
    ($view:expr, $cut:expr, |$group:ident, $logits:ident| $body:block) => {
        let mut spare = Spare::new();
        for chunk in 0..$view.maxima.len() / 64 {
            for offset in set_bits($view.reaching(chunk, $cut)) {
                let $group = 64 * chunk + offset;
                let $logits = $view.group($group, &mut spare);
                $body
            }
        }
    };
}
pub(super) use for_each_reaching;

/// A bit for each of the first `count` of 64 things.
#[inline(always)]
fn first_bits(count: usize) -> u64 {
    if count < 64 {
        (1 << count) - 1
    } else {
        u64::MAX
    }
}

impl<S: Simd> View<'_, S> {
    #[inline(always)]
    pub fn group<'b>(&'b self, group: usize, spare: &'b mut Spare) -> &'b Group {
        self.source.group(self.simd, self.overlay, group, spare)
    }

    /// A bit for each of 64 groups whose maximum passes `cut`. A maximum that ties with the cut's
    /// logit passes only in the groups before `first_late`.
    #[inline(always)]
    pub fn passing(&self, chunk: usize, cut: Key, first_late: usize) -> u64 {
        let maxima = &self.maxima.as_chunks().0[chunk];
        let bits = at_least(self.simd, maxima, cut.logit());
        if first_late >= 64 * (chunk + 1) {
            return bits;
        }
        let above = at_least(self.simd, maxima, Key::new(cut.logit(), 0).ahead().logit());
        bits & first_bits(first_late.saturating_sub(64 * chunk)) | above
    }

    /// A bit for each of 64 groups that may have a token within `cut`.
    #[inline(always)]
    pub fn reaching(&self, chunk: usize, cut: Key) -> u64 {
        self.passing(chunk, cut, cut.id() as usize / GROUP + 1)
    }

    #[inline(always)]
    pub fn count(&self, cut: Key) -> u32 {
        let mut count = 0;
        for_each_reaching!(self, cut, |group, logits| {
            count += kept_by(self.simd, logits, group, cut).count_ones();
        });
        count
    }

    #[inline(always)]
    pub fn first(&self) -> Key {
        for_each_reaching!(self, Key::last_at(self.max), |group, logits| {
            let member = at_least(self.simd, logits, self.max).trailing_zeros();
            if member < 64 {
                return Key::new(self.max, (group * GROUP) as u32 + member);
            }
        });
        unreachable!("some token has the row's maximum")
    }

    /// A bit for each member of a group that lies within `span`.
    #[inline(always)]
    pub fn within(&self, logits: &[f32; GROUP], group: usize, span: Span) -> u64 {
        let bits = kept_by(self.simd, logits, group, span.low);
        if span.high >= Key::new(self.max, 0) {
            return bits;
        }
        bits & !kept_by(self.simd, logits, group, span.high.ahead())
    }

    /// Lists the span's tokens by ascending id, unless they do not fit.
    #[inline(always)]
    pub fn gather(&self, span: Span, list: &mut [Key]) -> Option<u32> {
        let mut len = 0;
        for_each_reaching!(self, span.low, |group, logits| {
            for member in set_bits(self.within(logits, group, span)) {
                *list.get_mut(len)? = Key::new(logits[member], (group * GROUP + member) as u32);
                len += 1;
            }
        });
        Some(len as u32)
    }
}
