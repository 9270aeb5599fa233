//! A summarised row, and the sweep by which a block visits the few tokens that matter.

use super::block::{Block, QUEUE, THREADS, WINDOW};
use super::intrinsics::{shared, thread};
use super::part::{self, ALL, LANES, LEN, Members, Source, each};
use crate::edit::Edits;
use crate::rank::Key;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub source: Source,
    pub edits: Edits<'a>,
    /// Off for the model's own row.
    pub applies_edits: bool,
    /// Padded to whole tiles.
    pub groups: u32,
    /// Each group's maximum, entries included. In shared memory, unless the row is very long.
    pub maxima: *mut f32,
    /// The edited key of each entry.
    pub entry_keys: *const Key,
}

#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Quad<T>(pub [T; 4]);

impl View<'_> {
    #[inline(always)]
    pub fn entries(&self) -> u32 {
        if self.applies_edits {
            self.edits.slot.header.state.entries
        } else {
            0
        }
    }

    #[inline(always)]
    pub fn group_max(&self, group: u32) -> f32 {
        // SAFETY: every group has a maximum, and none is written after the summary's last barrier.
        unsafe { *self.maxima.add(group as usize) }
    }

    /// The maxima of groups `4 * quad` to `4 * quad + 3`.
    #[inline(always)]
    pub fn quad_maxima(&self, quad: u32) -> [f32; 4] {
        // SAFETY: as for `group_max`. The array is aligned, and padded to whole quads.
        unsafe { (*self.maxima.cast::<Quad<f32>>().add(quad as usize)).0 }
    }

    /// Calls `visit`, on some one thread, for each token that `cut` keeps and whose logit is at
    /// least its group's `least`. Entries ignore `least` if `visits_entries_anyway`.
    ///
    /// A barrier comes before the first visit and after the last.
    #[inline(always)]
    pub fn sweep(
        &self,
        block: &mut Block,
        cut: Key,
        least: impl Fn(u32) -> f32,
        visits_entries_anyway: bool,
        mut visit: impl FnMut(Key),
    ) {
        let (mut window, mut entries) = (0, self.entries());
        while window < self.groups {
            self.queue_groups(block, window, cut, &least);
            thread::sync_threads();
            // The threads take the queued groups' parts, and after them an entry each.
            let parts = block.queued.take() * LANES;
            let mut item = block.thread;
            while item < parts + entries {
                let (members, logits, mut bits);
                if item < parts {
                    // SAFETY: the queue is that long, and is not written again before the barrier.
                    let group =
                        window + u32::from(unsafe { shared::load_u16::<QUEUE>(item / LANES * 2) });
                    members = self.source.members(group, item % LANES);
                    (logits, bits) = self.open(members, least(group));
                } else {
                    // SAFETY: there is a key for each entry, written before the summary's barrier.
                    let key = unsafe { *self.entry_keys.add((item - parts) as usize) };
                    (members, logits) = (Members::lone(key.id()), [key.logit(); LEN]);
                    bits = u32::from(
                        key >= cut
                            && (visits_entries_anyway || key.logit() >= least(members.group())),
                    );
                }
                while bits != 0 {
                    let member = 31 - bits.leading_zeros();
                    bits ^= 1 << member;
                    let key = Key::new(part::pick(&logits, member), members.id(member));
                    if key >= cut {
                        visit(key);
                    }
                }
                item += THREADS;
            }
            thread::sync_threads();
            (window, entries) = (window + WINDOW, 0);
        }
    }

    /// [`sweep`](Self::sweep) over all that `cut` keeps.
    #[inline(always)]
    pub fn sweep_kept(&self, block: &mut Block, cut: Key, visit: impl FnMut(Key)) {
        let least = cut.logit();
        self.sweep(
            block,
            cut,
            #[inline(always)]
            |_| least,
            true,
            visit,
        );
    }

    #[inline(always)]
    fn queue_groups(&self, block: &Block, window: u32, cut: Key, least: &impl Fn(u32) -> f32) {
        let mut quad = window / 4 + block.thread;
        while quad < self.groups.min(window + WINDOW) / 4 {
            let (maxima, mut bits) = (self.quad_maxima(quad), 0u32);
            each!(|i in 4| bits |= u32::from(maxima[i] >= least(4 * quad + i as u32)) << i);
            while bits != 0 {
                let offset = 31 - bits.leading_zeros();
                bits ^= 1 << offset;
                let group = 4 * quad + offset;
                // Where many maxima tie with the cut, this spares the groups behind it.
                if group <= cut.id() / crate::GROUP || self.group_max(group) > cut.logit() {
                    // SAFETY: a window's groups fit the queue, and each gets a place of its own.
                    unsafe {
                        shared::store_u16::<QUEUE>(2 * block.queued.next(), (group - window) as u16)
                    };
                }
            }
            quad += THREADS;
        }
    }

    /// A part's logits, and a bit for each that is at least `least`, allowed, and not an entry's.
    #[inline(always)]
    fn open(&self, members: Members, least: f32) -> ([f32; LEN], u32) {
        let (mut logits, mut open) = (self.source.load(members), ALL);
        if self.applies_edits {
            if self.edits.has_dense_bias() {
                members.add_dense_bias(&self.edits.slot, &mut logits);
            }
            open = members.bits_of(self.edits.ordinary_in(members.group()));
        }
        let mut reaching = 0;
        each!(|i| reaching |= u32::from(logits[i] >= least) << i);
        (logits, reaching & open)
    }
}
