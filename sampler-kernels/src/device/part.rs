//! One thread's part of a group: 16 logits, held in registers.
//!
//! Four neighbouring lanes read a group, so that each load fetches 64 adjacent bytes for it.

use super::intrinsics::{float, global};
use crate::GROUP;
use crate::edit::{BANNED, add_bias};
use crate::launch::{Dtype, Rows};
use crate::slot::Slot;

/// Lanes that share a group.
pub const LANES: u32 = 4;
/// Logits in a part.
pub const LEN: usize = (GROUP / LANES) as usize;
/// A bit for each of them.
pub const ALL: u32 = (1 << LEN) - 1;

/// An array whose elements are spelt out, so that it never needs an address. It has a part's
/// length unless another is given.
macro_rules! each {
    (|$index:ident| $element:expr) => {
        each!(@ $index $element; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    (|$index:ident in 8| $element:expr) => {
        each!(@ $index $element; 0 1 2 3 4 5 6 7)
    };
    (|$index:ident in 4| $element:expr) => {
        each!(@ $index $element; 0 1 2 3)
    };
    (@ $index:ident $element:expr; $($value:literal)*) => {
        [$({
            let $index: usize = $value;
            $element
        }),*]
    };
}
pub(super) use each;

/// One row in global memory.
#[derive(Clone, Copy)]
pub struct Source {
    start: u64,
    dtype: Dtype,
    vocab: u32,
}

/// Which tokens a part holds: four runs of four.
#[derive(Clone, Copy)]
pub struct Members {
    first: u32,
    /// From the first run to the second, and from the third to the fourth.
    gap: u32,
}

impl Members {
    /// A part whose first member is `id`.
    #[inline(always)]
    pub fn lone(id: u32) -> Self {
        Self { first: id, gap: 0 }
    }

    /// The earlier of two parts of one lane.
    #[inline(always)]
    pub fn at_most(self, last: Self) -> Self {
        Self {
            first: self.first.min(last.first),
            ..self
        }
    }

    #[inline(always)]
    pub fn group(self) -> u32 {
        self.first / GROUP
    }

    #[inline(always)]
    fn offset(self, member: u32) -> u32 {
        member % 4 + member / 4 % 2 * self.gap + member / 8 * (GROUP / 2)
    }

    #[inline(always)]
    pub fn id(self, member: u32) -> u32 {
        self.first + self.offset(member)
    }

    /// The members' bits, out of the whole group's.
    #[inline(always)]
    pub fn bits_of(self, group_bits: u64) -> u32 {
        let byte = |half: u32| {
            let runs = half >> (self.first % (GROUP / 2));
            runs & 0xf | (runs >> self.gap & 0xf) << 4
        };
        byte(group_bits as u32) | byte((group_bits >> 32) as u32) << 8
    }

    #[inline(always)]
    pub fn add_dense_bias(self, slot: &Slot, logits: &mut [f32; LEN]) {
        let run = |run: u32| {
            let address = slot.dense_bias_pointer(self.id(4 * run)) as u64;
            // SAFETY: the table is aligned and padded to whole groups, and only the host writes it.
            unsafe { global::load_128::<0>(address) }
        };
        let runs = [run(0), run(1), run(2), run(3)];
        *logits = each!(|i| add_bias(logits[i], f32::from_bits(runs[i / 4][i % 4])));
    }
}

/// `logits[member]`. Indexing would put the array in local memory.
#[inline(always)]
pub fn pick(logits: &[f32; LEN], member: u32) -> f32 {
    let halve = |values: [f32; LEN], bit: u32| {
        each!(|i| core::hint::select_unpredictable(
            member & bit == 0,
            values[2 * i % LEN],
            values[(2 * i + 1) % LEN]
        ))
    };
    halve(halve(halve(halve(*logits, 1), 2), 4), 8)[0]
}

/// A part as it lies in memory: 16 words of f32, or 8 of two halves each.
pub type Packed = [u32; LEN];

impl Source {
    /// # Safety
    ///
    /// `rows` must have that row, with `vocab` logits that nothing writes during the launch.
    #[inline(always)]
    pub unsafe fn new(rows: &Rows, row: u32, vocab: u32) -> Self {
        Self {
            start: rows.start.0 + u64::from(row) * rows.pitch,
            dtype: rows.dtype,
            vocab,
        }
    }

    #[inline(always)]
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The same row, with its type as a constant that the compiler can fold.
    #[inline(always)]
    pub fn assume(self, dtype: Dtype) -> Self {
        Self { dtype, ..self }
    }

    /// What `lane`, from 0 to 3, holds of `group`.
    #[inline(always)]
    pub fn members(&self, group: u32, lane: u32) -> Members {
        let (per_load, gap) = if self.dtype == Dtype::F32 {
            (4, 16)
        } else {
            (8, 4)
        };
        Members {
            first: group * GROUP + lane * per_load,
            gap,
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
        let address = self.start + u64::from(members.first) * self.dtype.size() as u64;
        // SAFETY: the group lies within the row, which is aligned and not written.
        let loads = unsafe {
            let (a, b) = (
                global::load_128::<0>(address),
                global::load_128::<64>(address),
            );
            if self.dtype == Dtype::F32 {
                [
                    a,
                    b,
                    global::load_128::<128>(address),
                    global::load_128::<192>(address),
                ]
            } else {
                [a, b, a, b]
            }
        };
        each!(|i| loads[i / 4][i % 4])
    }

    /// Loads the members one by one, with bans past the end of the row.
    #[inline(always)]
    pub fn load_ragged(&self, members: Members) -> Packed {
        let left = self.vocab.saturating_sub(members.first);
        macro_rules! member {
            ($type:ty, $dtype:expr, $index:expr, $banned:expr) => {{
                let offset = self.assume($dtype).members(0, 0).offset($index as u32);
                let first = (self.start as *const $type).wrapping_add(members.first as usize);
                if offset < left {
                    // SAFETY: the member lies within the row.
                    u32::from(unsafe { *first.add(offset as usize) })
                } else {
                    $banned
                }
            }};
        }
        if self.dtype == Dtype::F32 {
            return each!(|i| member!(u32, Dtype::F32, i, BANNED.to_bits()));
        }
        let banned = if self.dtype == Dtype::F16 {
            0xfc00
        } else {
            BANNED.to_bits() >> 16
        };
        let halves = each!(|i| member!(u16, Dtype::F16, i, banned));
        each!(|i| halves[2 * i % LEN] | halves[(2 * i + 1) % LEN] << 16)
    }

    #[inline(always)]
    pub fn widen(&self, words: Packed) -> [f32; LEN] {
        match self.dtype {
            Dtype::F32 => each!(|i| f32::from_bits(words[i])),
            Dtype::F16 => each!(|i| float::widen_f16x2(words[i / 2])[i % 2]),
            Dtype::Bf16 => each!(|i| f32::from_bits(if i.is_multiple_of(2) {
                words[i / 2] << 16
            } else {
                words[i / 2] & 0xffff_0000
            })),
        }
    }

    #[inline(always)]
    pub fn load(&self, members: Members) -> [f32; LEN] {
        self.widen(if self.has_whole(members.group()) {
            // SAFETY: the condition is the one required.
            unsafe { self.load_whole(members) }
        } else {
            self.load_ragged(members)
        })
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
            if self.dtype == Dtype::F32 {
                *(self.start as *const u32).add(id as usize)
            } else {
                (*(self.start as *const u16).add(id as usize)).into()
            }
        };
        self.widen([word; LEN])[0]
    }
}
