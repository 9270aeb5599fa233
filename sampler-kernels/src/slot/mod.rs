//! The state of one sequence: a [`Header`] and a block of words.
//!
//! The same code keeps it on the host and on the device, so a block built on one serves the other.

mod entries;
mod header;
mod history;
mod layout;
mod ngrams;

pub use entries::{Columns, Entry, Rule};
pub use header::{Feature, Header, Settings, State};
pub use layout::{Layout, Room};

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
    #[inline(always)]
    pub fn new(header: &'a Header, layout: &'a Layout, words: &'a [u32]) -> Self {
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
            // SAFETY: the host runs this same code on the same layouts with every index checked.
            target_arch = "nvptx64" => unsafe { self.words.as_ptr().add(start).cast::<[u32; N]>().read() },
            _ => *self.words[start..].first_chunk().expect("the layout has room"),
        }
    }

    #[inline(always)]
    fn word(&self, index: u32) -> u32 {
        self.words::<1>(index)[0]
    }

    /// The token at a position of prompt and output.
    #[inline(always)]
    pub fn token(&self, position: u32) -> u32 {
        self.word(self.layout.history + position)
    }

    /// 32 bits of the allowed-token mask, which is padded to whole groups.
    #[inline(always)]
    pub fn mask_word(&self, index: u32) -> u32 {
        self.word(self.layout.mask + index)
    }

    /// The mask's bits for one group.
    #[inline(always)]
    pub fn mask_of_group(&self, group: u32) -> u64 {
        self.group_bits(self.layout.mask, group)
    }

    #[inline(always)]
    fn group_bits(&self, table: u32, group: u32) -> u64 {
        cfg_select! {
            // SAFETY: as for `words`. A device's blocks and their tables are aligned.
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
}

impl<'a> SlotMut<'a> {
    /// Views `words`, which `layout` describes.
    #[inline(always)]
    pub fn new(header: &'a mut Header, layout: &'a Layout, words: &'a mut [u32]) -> Self {
        Self {
            header,
            layout,
            words,
        }
    }

    /// The same slot, for reading.
    #[inline(always)]
    pub fn view(&self) -> Slot<'_> {
        Slot::new(self.header, self.layout, self.words)
    }

    #[inline(always)]
    fn set(&mut self, index: u32, value: u32) {
        cfg_select! {
            // SAFETY: as for `Slot::words`.
            target_arch = "nvptx64" => unsafe { *self.words.get_unchecked_mut(index as usize) = value },
            _ => self.words[index as usize] = value,
        }
    }
}

/// Spreads keys over a table whose size is the power of two `1 << bits`.
#[inline(always)]
fn home(key: u32, bits: u32) -> u32 {
    key.wrapping_mul(0x9E37_79B1) >> (32 - bits)
}
