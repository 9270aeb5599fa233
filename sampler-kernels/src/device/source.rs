//! Reading parts from a row of any type and alignment.

use super::each::{each, tree};
use super::intrinsics::{float, global, integer};
use super::part::{LEN, Members};
use crate::GROUP;
use crate::edit::BANNED;
use crate::launch::{Dtype, Rows};

/// One row in global memory.
#[derive(Clone, Copy)]
pub struct Source {
    start: u64,
    /// The type, as two flags. Given one value to compare, `ptxas` would jump through a table.
    is_f32: bool,
    is_bf16: bool,
    vocab: u32,
}

/// A part as it lies in memory: 16 words of f32, or 8 of two halves each.
pub type Packed = [u32; LEN];

impl Source {
    /// # Safety
    ///
    /// `rows` must have that row, with `vocab` logits that nothing writes during the launch.
    #[inline(always)]
    pub unsafe fn new(rows: &Rows, row: u32, vocab: u32) -> Self {
        let dtype = integer::opaque(rows.dtype as u32);
        Self {
            start: rows.start.0 + u64::from(row) * rows.pitch,
            is_f32: dtype == Dtype::F32 as u32,
            is_bf16: dtype & Dtype::Bf16 as u32 != 0,
            vocab,
        }
    }

    #[inline(always)]
    pub fn is_f32(&self) -> bool {
        self.is_f32
    }

    #[inline(always)]
    pub fn is_bf16(&self) -> bool {
        self.is_bf16
    }

    /// Bytes in one logit.
    #[inline(always)]
    fn size(&self) -> u32 {
        if self.is_f32 { 4 } else { 2 }
    }

    /// The same row, with its type as a constant that the compiler can fold.
    #[inline(always)]
    pub fn assume(self, dtype: Dtype) -> Self {
        Self {
            is_f32: dtype == Dtype::F32,
            is_bf16: dtype == Dtype::Bf16,
            ..self
        }
    }

    /// What `lane`, from 0 to 3, holds of `group`.
    #[inline(always)]
    pub fn members(&self, group: u32, lane: u32) -> Members {
        let per_load = if self.is_f32 { 4 } else { 8 };
        Members {
            first: group * GROUP + lane * per_load,
            ..Members::first_of(self.is_f32)
        }
    }

    /// Whether `group`, and all before it, can be [loaded whole](Self::load_whole).
    #[inline(always)]
    pub fn has_whole(&self, group: u32) -> bool {
        self.start.is_multiple_of(16) & (group < self.vocab / GROUP)
    }

    /// # Safety
    ///
    /// [`has_whole`](Self::has_whole) must hold for their group.
    #[inline(always)]
    pub unsafe fn load_whole(&self, members: Members) -> Packed {
        let address = self.start + u64::from(members.first) * u64::from(self.size());
        // A copy of a loaded word would wait for it, so what halves do not need stays 0.
        let mut loads = [[0; 4]; 4];
        // SAFETY: the group lies within the row, which is aligned and not written.
        unsafe {
            (loads[0], loads[1]) = (
                global::load_128::<0>(address),
                global::load_128::<64>(address),
            );
            if self.is_f32 {
                (loads[2], loads[3]) = (
                    global::load_128::<128>(address),
                    global::load_128::<192>(address),
                );
            }
        }
        each!(|i| loads[i / 4][i % 4])
    }

    /// Loads the members one by one, with bans past the end of the row.
    #[inline(always)]
    pub fn load_ragged(&self, members: Members) -> Packed {
        let left = self.vocab.saturating_sub(members.first);
        macro_rules! members {
            ($type:ty, $is_f32:expr, $banned:expr) => {{
                let first = (self.start as *const $type).wrapping_add(members.first as usize);
                // SAFETY: `left` logits of the row lie from there on.
                each!(|i| unsafe {
                    global::load_or::<_, { Members::first_of($is_f32).offset(i as u32) as usize }>(
                        first, left, $banned,
                    )
                })
            }};
        }
        if self.is_f32 {
            return members!(u32, true, BANNED.to_bits());
        }
        let banned = if self.is_bf16 {
            BANNED.to_bits() >> 16
        } else {
            0xfc00
        };
        let halves = members!(u16, false, banned);
        each!(|i| if i < LEN / 2 {
            halves[2 * i % LEN] | halves[(2 * i + 1) % LEN] << 16
        } else {
            0
        })
    }

    #[inline(always)]
    pub fn widen(&self, words: Packed) -> [f32; LEN] {
        if self.is_bf16 {
            each!(|i| f32::from_bits(if i.is_multiple_of(2) {
                words[i / 2] << 16
            } else {
                words[i / 2] & 0xffff_0000
            }))
        } else if self.is_f32 {
            each!(|i| f32::from_bits(words[i]))
        } else {
            each!(|i| float::widen_f16x2(words[i / 2])[i % 2])
        }
    }

    /// The largest of a part's logits, or +inf if one is NaN. Halves are compared two at a time.
    #[cfg(target_feature = "sm_80")]
    #[inline(always)]
    pub fn largest(&self, words: Packed) -> f32 {
        #[inline(always)]
        fn of_eight([a, b, c, d, e, f, g, h, ..]: Packed, join: impl Fn(u32, u32) -> u32) -> u32 {
            join(join(join(a, b), join(c, d)), join(join(e, f), join(g, h)))
        }
        let word = if self.is_bf16 {
            of_eight(words, float::max_or_nan_bf16x2)
        } else if self.is_f32 {
            tree(words, float::max_or_nan_f32)
        } else {
            of_eight(words, float::max_or_nan_f16x2)
        };
        let [low, high, ..] = self.widen([word; LEN]);
        float::nan_to_infinity(f32::from_bits(float::max_or_nan_f32(
            low.to_bits(),
            high.to_bits(),
        )))
    }

    /// The largest of a part's logits, or +inf if one is NaN.
    #[cfg(not(target_feature = "sm_80"))]
    #[inline(always)]
    pub fn largest(&self, words: Packed) -> f32 {
        let logits = self.widen(words);
        float::infinity_if_nan(tree(logits, f32::max), &logits)
    }

    /// Whether a [`Stream`] can read every group.
    #[inline(always)]
    pub fn can_stream(&self) -> bool {
        self.has_whole((self.vocab - 1) / GROUP) & (self.is_f32 | self.is_bf16)
    }

    #[inline(always)]
    pub fn load(&self, members: Members) -> Packed {
        if self.has_whole(members.group()) {
            // SAFETY: the condition is the one required.
            unsafe { self.load_whole(members) }
        } else {
            self.load_ragged(members)
        }
    }

    /// One logit.
    ///
    /// # Safety
    ///
    /// `id` must be within the vocabulary.
    #[inline(always)]
    pub unsafe fn logit(&self, id: u32) -> f32 {
        // SAFETY: the caller's promise.
        let word = unsafe {
            if self.is_f32 {
                *(self.start as *const u32).add(id as usize)
            } else {
                (*(self.start as *const u16).add(id as usize)).into()
            }
        };
        self.widen([word; LEN])[0]
    }
}

/// Reads part after part from a row of f32 or bf16, without a branch on its type.
///
/// Each type is loaded into registers of its own, and those of the other stay 0. So one choice of
/// bytes, from a word of each, widens either.
pub struct Stream {
    singles: [[u32; 4]; 4],
    halves: [[u32; 4]; 2],
}

impl Stream {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            singles: [[0; 4]; 4],
            halves: [[0; 4]; 2],
        }
    }

    /// Starts the loads of a part, if it `is_wanted`.
    ///
    /// # Safety
    ///
    /// [`Source::can_stream`] must hold, and the members must lie within the row.
    #[inline(always)]
    pub unsafe fn load(&mut self, source: &Source, members: Members, is_wanted: bool) {
        let address = source.start + u64::from(members.first) * u64::from(source.size());
        let (is_f32, is_bf16) = (is_wanted & source.is_f32, is_wanted & source.is_bf16);
        // SAFETY: the caller's promise. Nothing writes the row.
        unsafe {
            each!(|i in 4| global::load_128_if::<{ 64 * i }>(is_f32, address, &mut self.singles[i]));
            global::load_128_if::<0>(is_bf16, address, &mut self.halves[0]);
            global::load_128_if::<64>(is_bf16, address, &mut self.halves[1]);
        }
    }

    /// The logits of the last part that was loaded.
    #[inline(always)]
    pub fn widen(&self, source: &Source) -> [f32; LEN] {
        let bytes = if source.is_f32 {
            [0x7654; 2]
        } else {
            [0x1044, 0x3244]
        };
        each!(|i| f32::from_bits(integer::pick_bytes(
            self.halves[i / 8][i / 2 % 4],
            self.singles[i / 4][i % 4],
            bytes[i % 2]
        )))
    }
}
