//! The state of one sequence: a [`Header`] and a block of words.
//!
//! The same code keeps it on the host and on the device, so a block built on one serves the other.
//!
//! On the host every index is checked. A kernel cannot afford that, so there a view can be made only
//! by `new_unchecked`, whose caller answers for the indices.

mod breakers;
mod dry;
mod entries;
mod filters;
mod header;
mod history;
mod layout;
mod ngrams;

pub use breakers::MAX_BREAKER_LEN;
pub use dry::{DryRules, MAX_DRY_EXPONENT, MAX_DRY_MATCHES};
pub use entries::{Column, Entry, Rule};
pub use filters::{Filter, Filters, Order};
pub use header::{Feature, Header, Settings, State};
pub use layout::{DryLayout, Layout, Room};

use crate::noise::{Noise, Purpose};

/// Reads a sequence's state.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    /// Parameters and counters.
    pub header: &'a Header,
    layout: &'a Layout,
    words: &'a [u32],
}

/// Changes a sequence's state.
pub struct SlotMut<'a> {
    /// Parameters and counters.
    pub header: &'a mut Header,
    layout: &'a Layout,
    words: &'a mut [u32],
}

impl<'a> Slot<'a> {
    /// Views `words`, which `layout` describes.
    #[cfg(not(target_arch = "nvptx64"))]
    #[inline(always)]
    pub fn new(header: &'a Header, layout: &'a Layout, words: &'a [u32]) -> Self {
        Self {
            header,
            layout,
            words,
        }
    }

    /// Views `words`, which `layout` describes, and checks no index into them.
    ///
    /// # Safety
    ///
    /// - `words` must be aligned to 8 bytes, and hold every table that `header` puts to use, as
    ///   [`SlotMut`] left it.
    /// - The view may be asked only about tokens and groups of the row, padded to whole groups, and
    ///   about positions and entries that the slot has.
    #[cfg(target_arch = "nvptx64")]
    #[inline(always)]
    pub unsafe fn new_unchecked(header: &'a Header, layout: &'a Layout, words: &'a [u32]) -> Self {
        Self {
            header,
            layout,
            words,
        }
    }

    #[inline(always)]
    fn words<const N: usize>(&self, start: u32) -> [u32; N] {
        let start = start as usize;
        cfg_select! {
            // SAFETY: every index is a table's start plus either an argument that `new_unchecked`
            // bounds or a word that `SlotMut` wrote to point within that table.
            target_arch = "nvptx64" => unsafe { self.words.as_ptr().add(start).cast::<[u32; N]>().read() },
            _ => *self.words[start..].first_chunk().expect("the layout has room"),
        }
    }

    #[inline(always)]
    fn word(&self, index: u32) -> u32 {
        self.words::<1>(index)[0]
    }

    /// Whether the `len` words at `first` are those at `second`.
    #[inline(always)]
    fn are_equal(&self, first: u32, second: u32, len: u32) -> bool {
        (0..len).all(|offset| self.word(first + offset) == self.word(second + offset))
    }

    /// The token at a position of prompt and output.
    #[inline(always)]
    pub fn token(&self, position: u32) -> u32 {
        self.word(self.layout.history + position)
    }

    /// The bits of the caller's mask for one group.
    #[inline(always)]
    pub(crate) fn mask_of_group(&self, group: u32) -> u64 {
        self.group_bits(self.layout.mask, group)
    }

    #[inline(always)]
    fn group_bits(&self, table: u32, group: u32) -> u64 {
        cfg_select! {
            // SAFETY: as for `words`. The block is aligned, and a table starts at an even word.
            target_arch = "nvptx64" => unsafe {
                *self.words.as_ptr().add(table as usize).cast::<u64>().add(group as usize)
            },
            _ => {
                let [low, high] = self.words(table + 2 * group);
                u64::from(high) << 32 | u64::from(low)
            }
        }
    }

    /// A token's dense bias, which is padded to whole groups.
    #[inline(always)]
    pub fn dense_bias(&self, id: u32) -> f32 {
        f32::from_bits(self.word(self.layout.dense_bias + id))
    }

    /// The bits of the dense bias of `N` tokens from `id` on.
    #[inline(always)]
    pub fn dense_bias_bits<const N: usize>(&self, id: u32) -> [u32; N] {
        self.words(self.layout.dense_bias + id)
    }

    /// Where a token's dense bias lies.
    #[inline(always)]
    pub fn dense_bias_pointer(&self, id: u32) -> *const u32 {
        self.words
            .as_ptr()
            .wrapping_add((self.layout.dense_bias + id) as usize)
    }

    /// The most entries that it can come to have.
    #[inline(always)]
    pub fn max_entries(&self) -> u32 {
        self.layout.max_entries
    }

    /// Whether there is no room for another token.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.header.state.len >= self.layout.max_len
    }

    /// The current top-p, after any decay.
    #[inline(always)]
    pub fn top_p(&self) -> f32 {
        let Header { settings, state } = self.header;
        if settings.has(Feature::TopPDecay) && state.len > state.prompt_len {
            f32::from_bits(self.word(self.layout.decays + state.len - 1))
        } else {
            settings.top_p
        }
    }

    /// How far Mirostat's `mu` has moved from its start. The slot must have Mirostat.
    #[inline(always)]
    pub fn mu_shift(&self) -> f32 {
        let state = &self.header.state;
        if state.len > state.prompt_len {
            f32::from_bits(self.word(self.layout.decays + state.len - 1))
        } else {
            0.0
        }
    }

    /// One of the tokens whose logprobs are reported wherever they rank.
    #[inline(always)]
    pub fn named_token(&self, index: u32) -> u32 {
        self.word(self.layout.sequences + index)
    }

    /// The noise of the next step.
    #[inline(always)]
    pub fn noise(&self, purpose: Purpose) -> Noise {
        let Header { settings, state } = self.header;
        Noise::new(settings.seed, state.sequence, state.step, purpose)
    }
}

impl<'a> SlotMut<'a> {
    /// Views `words`, which `layout` describes.
    #[cfg(not(target_arch = "nvptx64"))]
    #[inline(always)]
    pub fn new(header: &'a mut Header, layout: &'a Layout, words: &'a mut [u32]) -> Self {
        Self {
            header,
            layout,
            words,
        }
    }

    /// Views `words`, which `layout` describes, and checks no index into them.
    ///
    /// # Safety
    ///
    /// As for [`Slot::new_unchecked`]. Also, only tokens of the row may be pushed, and only while the
    /// slot is not full; no more may be rolled back than its output has; and nothing else may change
    /// the counters that describe the tables.
    #[cfg(target_arch = "nvptx64")]
    #[inline(always)]
    pub unsafe fn new_unchecked(
        header: &'a mut Header,
        layout: &'a Layout,
        words: &'a mut [u32],
    ) -> Self {
        Self {
            header,
            layout,
            words,
        }
    }

    /// The same slot, for reading.
    #[inline(always)]
    pub fn view(&self) -> Slot<'_> {
        Slot {
            header: self.header,
            layout: self.layout,
            words: self.words,
        }
    }

    #[inline(always)]
    fn word_mut(&mut self, index: u32) -> &mut u32 {
        cfg_select! {
            // SAFETY: as for `Slot::words`. `Layout::new` sizes each table for a full history.
            target_arch = "nvptx64" => unsafe { self.words.get_unchecked_mut(index as usize) },
            _ => &mut self.words[index as usize],
        }
    }

    #[inline(always)]
    fn set(&mut self, index: u32, value: u32) {
        *self.word_mut(index) = value;
    }

    /// Sets one bit of a table of bits.
    #[inline(always)]
    fn set_bit(&mut self, table: u32, bit: u32) {
        let (word, mask) = (self.word_mut(table + bit / 32), 1u32 << (bit % 32));
        cfg_select! {
            // A reduction does not wait for the old value, so a long list costs no trip to memory
            // for each bit.
            // SAFETY: `word` is a valid reference, and the only one.
            target_arch = "nvptx64" => unsafe {
                let word = core::ptr::from_mut(word);
                core::arch::asm!("red.or.b32 [{}], {};", in(reg64) word, in(reg32) mask, options(nostack));
            }
            _ => *word |= mask,
        }
    }
}
