//! One thread's part of a group: 16 logits, held in registers.
//!
//! Four neighbouring lanes read a group, so that each load fetches 64 adjacent bytes for it.

use core::hint::select_unpredictable;

use super::each::{each, tree};
use super::intrinsics::{float, global, integer, thread};
use crate::GROUP;
use crate::edit::{BANNED, add_bias};
use crate::mass::Weigher;
use crate::rank::Key;
use crate::slot::Slot;

/// Lanes that share a group.
pub const LANES: u32 = 4;
/// Logits in a part.
pub const LEN: usize = (GROUP / LANES) as usize;
/// A bit for each of them.
pub const ALL: u32 = (1 << LEN) - 1;

/// Which tokens a part holds: four runs of four.
#[derive(Clone, Copy)]
pub struct Members {
    pub first: u32,
    /// From the first run to the second, and from the third to the fourth.
    pub gap: u32,
}

impl Members {
    /// The first part of a row of f32, or of halves.
    #[inline(always)]
    pub const fn first_of(is_f32: bool) -> Self {
        Self {
            first: 0,
            gap: if is_f32 { 16 } else { 4 },
        }
    }

    #[inline(always)]
    pub fn group(self) -> u32 {
        self.first / GROUP
    }

    #[inline(always)]
    pub const fn offset(self, member: u32) -> u32 {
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

/// A thread's 16 logits as f32, and which tokens they are.
#[derive(Clone, Copy)]
pub struct Part {
    pub members: Members,
    pub logits: [f32; LEN],
}

impl Part {
    #[inline(always)]
    pub fn group(&self) -> u32 {
        self.members.group()
    }

    /// Bans the members whose bits are 0.
    #[inline(always)]
    pub fn keep(&mut self, bits: u32) {
        self.logits = each!(|i| select_unpredictable(bits & 1 << i != 0, self.logits[i], BANNED));
    }

    /// A bit for each member whose logit is at least `least`.
    #[inline(always)]
    pub fn reaching(&self, least: f32) -> u32 {
        float::reaching(&self.logits, least)
    }

    /// A bit for each member that `cut` keeps.
    #[inline(always)]
    pub fn kept_by(&self, cut: Key) -> u32 {
        let mut bits = self.reaching(cut.least_logit_in(self.group()));
        // Only in one group can the cut fall between tied tokens.
        if (self.group() == cut.id() / GROUP) & (cut.id() % GROUP != GROUP - 1) {
            for_each_bit(
                bits,
                #[inline(always)]
                |member| bits ^= u32::from(self.key(member) < cut) << member,
            );
        }
        bits
    }

    #[inline(always)]
    pub fn key(&self, member: u32) -> Key {
        Key::new(self.logit(member), self.members.id(member))
    }

    /// A member's logit. Indexing them would put them in local memory.
    #[inline(always)]
    pub fn logit(&self, member: u32) -> f32 {
        let halve = |values: [f32; LEN], bit: u32| {
            each!(|i| select_unpredictable(
                member & bit == 0,
                values[2 * i % LEN],
                values[(2 * i + 1) % LEN]
            ))
        };
        halve(halve(halve(halve(self.logits, 1), 2), 4), 8)[0]
    }

    /// The sum of the shares of the members whose bits are 1.
    #[inline(always)]
    pub fn shares(&self, bits: u32, weigher: Weigher, group_max: f32) -> u32 {
        let shares = each!(|i| weigher.share(self.logits[i], group_max));
        let chosen = each!(|i| select_unpredictable(bits & 1 << i != 0, shares[i], 0));
        tree(chosen, u32::wrapping_add)
    }
}

/// Calls `visit` with the index of each bit that is 1.
#[inline(always)]
pub fn for_each_bit(mut bits: u32, mut visit: impl FnMut(u32)) {
    while bits != 0 {
        thread::do_not_unroll();
        let index = integer::highest_bit(bits);
        bits ^= 1 << index;
        visit(index);
    }
}
