//! Reading a row group by group, widened and edited.

use fearless_simd::prelude::*;
use sampler_kernels::edit::{BANNED, Edits, add_bias};
use sampler_kernels::rank::Key;

use super::isa::vectorized;
use super::overlay::Overlay;
use crate::batch::Values;

pub(super) const GROUP: usize = sampler_kernels::GROUP as usize;

/// The logits of one group.
pub(super) type Group = [f32; GROUP];

/// Room for a group that has to be widened or edited. Aligned, so that loads can take its stores.
#[repr(align(64))]
pub(super) struct Spare(Group);

impl Spare {
    #[inline(always)]
    pub fn new() -> Self {
        Self([0.0; GROUP])
    }
}

#[inline(always)]
pub(super) fn widen_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

/// Has no branch and no subnormal operand, so that loops over it vectorise and never stall.
#[inline(always)]
pub(super) fn widen_f16(bits: u16) -> f32 {
    let (sign, magnitude) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff));
    let subnormal = (magnitude as i32 as f32 / (1 << 24) as f32).to_bits();
    let exponent_shift = if magnitude >= 0x7c00 {
        255 - 31
    } else {
        127 - 15
    };
    let normal = (magnitude << 13) + (exponent_shift << 23);
    f32::from_bits(sign | if magnitude < 0x400 { subnormal } else { normal })
}

#[inline(always)]
pub(super) fn widen_into(values: Values, out: &mut [f32]) {
    match values {
        Values::F32(values) => out[..values.len()].copy_from_slice(values),
        Values::F16(bits) => out
            .iter_mut()
            .zip(bits)
            .for_each(|(out, &bits)| *out = widen_f16(bits)),
        Values::Bf16(bits) => out
            .iter_mut()
            .zip(bits)
            .for_each(|(out, &bits)| *out = widen_bf16(bits)),
    }
}

/// A row and the edits that apply to it.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub values: Values<'a>,
    /// `None` where they would change nothing.
    pub edits: Option<Edits<'a>>,
    /// The tokens ahead of this count as banned.
    pub ceiling: Option<Key>,
}

impl<'a> Source<'a> {
    #[inline(always)]
    pub fn new(values: Values<'a>, edits: Edits<'a>) -> Self {
        Self {
            values,
            edits: edits.has_any().then_some(edits),
            ceiling: None,
        }
    }

    #[inline(always)]
    pub fn unedited(values: Values<'a>) -> Self {
        Self {
            values,
            edits: None,
            ceiling: None,
        }
    }

    /// Whether any logit may differ from its value.
    #[inline(always)]
    pub fn is_changed(&self) -> bool {
        self.edits.is_some() | self.ceiling.is_some()
    }

    #[inline(always)]
    pub fn groups(&self) -> usize {
        self.values.len().div_ceil(GROUP)
    }

    #[inline(always)]
    pub fn unedited_logit(&self, id: u32) -> f32 {
        match self.values {
            Values::F32(values) => values[id as usize],
            Values::F16(bits) => widen_f16(bits[id as usize]),
            Values::Bf16(bits) => widen_bf16(bits[id as usize]),
        }
    }

    #[inline(always)]
    pub fn unedited_logits(&self, ids: &[u32], logits: &mut [f32]) {
        // A copy, which no store can change, lets the test of the type leave the loop.
        let source = Self::unedited(self.values);
        for (logit, &id) in logits.iter_mut().zip(ids) {
            *logit = source.unedited_logit(id);
        }
    }

    #[inline(always)]
    pub fn logit(&self, id: u32) -> f32 {
        let logit = self.unedited_logit(id);
        let logit = self.edits.map_or(logit, |edits| edits.apply(logit, id));
        match self.ceiling {
            Some(ceiling) if Key::new(logit, id) > ceiling => BANNED,
            _ => logit,
        }
    }

    /// A group's edited logits, with bans past the end of the row. `spare` is used only if the row
    /// does not hold them as they are.
    #[inline(always)]
    pub fn group<'b, S: Simd>(
        &'b self,
        simd: S,
        overlay: &Overlay,
        group: usize,
        spare: &'b mut Spare,
    ) -> &'b Group {
        match self.ceiling {
            None => self.edited_group(simd, overlay, group, spare),
            Some(ceiling) => self.group_behind(simd, overlay, group, ceiling, spare),
        }
    }

    /// Out of line, so that the loops of other requests stay short.
    #[cold]
    #[inline(never)]
    fn group_behind<'b, S: Simd>(
        &self,
        simd: S,
        overlay: &Overlay,
        group: usize,
        ceiling: Key,
        Spare(logits): &'b mut Spare,
    ) -> &'b Group {
        vectorized!(simd, {
            *logits = *self.edited_group(simd, overlay, group, &mut Spare::new());
            for member in set_bits(kept_by(simd, logits, group, ceiling.ahead())) {
                logits[member] = BANNED;
            }
        });
        logits
    }

    #[inline(always)]
    fn edited_group<'b, S: Simd>(
        &'b self,
        simd: S,
        overlay: &Overlay,
        group: usize,
        spare: &'b mut Spare,
    ) -> &'b Group {
        let Some(edits) = &self.edits else {
            return self.unedited_group(group, spare);
        };
        let allowed = edits.allowed_in(group as u32);
        if !(edits.has_dense_bias() | overlay.has_any_in(group) | (allowed != u64::MAX)) {
            return self.unedited_group(group, spare);
        }
        let Spare(spare) = spare;
        self.widen(group, spare);
        if edits.has_dense_bias() {
            let biases: [u32; GROUP] = edits.slot.dense_bias_bits((group * GROUP) as u32);
            for (logit, &bias) in spare.iter_mut().zip(&biases) {
                *logit = add_bias(*logit, f32::from_bits(bias));
            }
        }
        if allowed != u64::MAX {
            for (index, lanes) in spare.chunks_exact_mut(S::f32s::LEN).enumerate() {
                let mask = S::mask32s::from_bitmask(simd, allowed >> (index * S::f32s::LEN));
                mask.select(
                    S::f32s::from_slice(simd, lanes),
                    S::f32s::splat(simd, BANNED),
                )
                .store_slice(lanes);
            }
        }
        overlay.patch(group, spare);
        spare
    }

    /// The same without the edits.
    #[inline(always)]
    pub fn unedited_group<'b>(&'b self, group: usize, spare: &'b mut Spare) -> &'b Group {
        if let Values::F32(values) = self.values
            && let Some(logits) = values[group * GROUP..].first_chunk()
        {
            return logits;
        }
        let Spare(spare) = spare;
        self.widen(group, spare);
        spare
    }

    #[inline(always)]
    fn widen(&self, group: usize, logits: &mut Group) {
        let start = group * GROUP;
        if start + GROUP <= self.values.len() {
            widen_into(self.values.slice(start, GROUP), logits);
        } else {
            self.widen_last(start, logits);
        }
    }

    #[cold]
    fn widen_last(&self, start: usize, logits: &mut Group) {
        logits.fill(BANNED);
        widen_into(self.values.slice(start, self.values.len() - start), logits);
    }
}

/// The positions of the set bits, in ascending order.
#[inline(always)]
pub(super) fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize % 64);
        bits &= bits.wrapping_sub(1);
        position
    })
}

/// A bit for each of 64 values that is at least `least`.
#[inline(always)]
pub(super) fn at_least<S: Simd>(simd: S, values: &Group, least: f32) -> u64 {
    let mut bits = 0;
    for (index, lanes) in values.chunks_exact(S::f32s::LEN).enumerate() {
        bits |=
            S::f32s::from_slice(simd, lanes).simd_ge(least).to_bitmask() << (index * S::f32s::LEN);
    }
    bits
}

/// A bit for each member of a group that `cut` keeps.
#[inline(always)]
pub(super) fn kept_by<S: Simd>(simd: S, logits: &Group, group: usize, cut: Key) -> u64 {
    let first = (group * GROUP) as u32;
    let bits = at_least(simd, logits, cut.least_logit(first));
    match cut.id().checked_sub(first) {
        // The cut falls among this group's ids, so the later ones need a larger logit.
        Some(last @ ..63) => {
            bits & (u64::MAX >> (63 - last) | at_least(simd, logits, cut.least_logit(first + 63)))
        }
        _ => bits,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_f16_widens_as_the_half_crate_does() {
        for bits in 0..=u16::MAX {
            let (ours, theirs) = (super::widen_f16(bits), half::f16::from_bits(bits).to_f32());
            assert!(ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan());
        }
    }
}
