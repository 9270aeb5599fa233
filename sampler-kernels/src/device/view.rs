//! A summarised row, and the sweep by which a block visits the few groups that matter.

use super::block::{Block, THREADS, strided};
use super::each::each;
use super::intrinsics::{global, thread};
use super::memory::{MAXIMA, QUEUE, WINDOW};
use super::part::{LANES, Members, Part, for_each_bit};
use super::source::{Source, Stream};
use crate::GROUP;
use crate::edit::Edits;
use crate::launch::CACHED_GROUPS;
use crate::mass::{Mass, Weigher, mass};
use crate::rank::Key;

/// A row whose maxima have been [loaded](super::maxima::load).
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub source: Source,
    pub edits: Edits<'a>,
    /// Whether a dense bias, a mask or entries apply. Never so for the model's own row.
    pub applies_edits: bool,
    /// How many entries do.
    pub entries: u32,
    /// The tokens ahead of this count as banned.
    pub ceiling: Key,
    /// Padded to whole tiles.
    pub groups: u32,
    /// Where the maxima are kept, if the row is too long for shared memory to hold them.
    pub long_maxima: Option<*mut f32>,
    /// The edited key of each entry.
    pub entry_keys: *const Key,
    /// The largest logit, or +inf if one is invalid.
    pub max: f32,
}

/// How many groups a sweep expects to open. It changes only the speed.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// A part or two for each thread.
    Narrow,
    /// Much of the row.
    Wide,
}

impl View<'_> {
    /// Whether some of the first tokens have been dropped.
    #[inline(always)]
    pub fn has_ceiling(&self) -> bool {
        self.ceiling != Key::ABOVE_ALL
    }

    /// The maximum of a group of the row, entries included.
    #[inline(always)]
    pub fn group_max(&self, group: u32) -> f32 {
        // SAFETY: every group has a maximum, and none is written after the load's last barrier.
        unsafe {
            match self.long_maxima {
                None => MAXIMA.get(group),
                Some(maxima) => *maxima.add(group as usize),
            }
        }
    }

    /// Where a group's maximum lies.
    #[inline(always)]
    pub fn group_max_pointer(&self, group: u32) -> *mut f32 {
        let maxima = self.long_maxima.unwrap_or(MAXIMA.pointer());
        maxima.wrapping_add(group as usize)
    }

    /// The maxima of groups `4 * quad` to `4 * quad + 3`.
    #[inline(always)]
    pub fn quad_maxima(&self, quad: u32) -> [f32; 4] {
        // SAFETY: as for `group_max`. The array is aligned, and padded to whole quads.
        unsafe {
            match self.long_maxima {
                None => const { MAXIMA.reused::<[f32; 4]>(0, CACHED_GROUPS / 4) }.get(quad),
                Some(maxima) => global::load_quad(maxima.cast::<[f32; 4]>().add(quad as usize)),
            }
        }
    }

    /// The edited key of one of the entries.
    #[inline(always)]
    pub fn entry_key(&self, place: u32) -> Key {
        // SAFETY: there is a key for each entry, written before the load's barrier.
        unsafe { *self.entry_keys.add(place as usize) }
    }

    /// A token's mass.
    #[inline(always)]
    pub fn token_mass(&self, key: Key, weigher: Weigher) -> Mass {
        weigher.mass(key.logit(), self.group_max(key.id() / GROUP), self.max)
    }

    /// The mass of the members whose bits are 1.
    #[inline(always)]
    pub fn part_mass(&self, part: &Part, bits: u32, weigher: Weigher) -> Mass {
        let max = self.group_max(part.group());
        mass(
            part.shares(bits, weigher, max),
            weigher.group_weight(max, self.max),
        )
    }

    /// Calls `visit`, on some one thread, with each edited part of the groups that `opens` accepts,
    /// given their index and maximum. Tokens with an entry are banned there. Instead `visit_entry`
    /// gets the key of each, whatever its group. Both update the thread's own `state`.
    ///
    /// A barrier comes before the first visit and after the last.
    #[inline(always)]
    pub fn sweep<S>(
        &self,
        block: &mut Block,
        reach: Reach,
        mut state: S,
        opens: impl Fn(u32, f32) -> bool,
        visit: impl Fn(&mut S, &Part),
        visit_entry: impl Fn(&mut S, Key),
    ) -> S {
        let mut window = 0;
        loop {
            self.queue_groups(block, window, &opens);
            thread::sync_threads();
            // SAFETY: the barrier follows the queueing.
            let parts = unsafe { block.queued.take() } * LANES;
            // SAFETY: the queue is that long, and is not written again before the barrier.
            let group_of = |index: u32| window + u32::from(unsafe { QUEUE.get(index / LANES) });
            let members_of = |group: u32| self.source.members(group, block.thread % LANES);
            let is_changed = self.applies_edits | self.has_ceiling();
            if (reach == Reach::Wide) & !is_changed & self.source.can_stream() {
                // This loop has no branch, and a round starts the loads of the next.
                if block.thread < parts {
                    let (mut stream, mut members) =
                        (Stream::new(), members_of(group_of(block.thread)));
                    // SAFETY: the row can be streamed, and queued groups lie within it.
                    unsafe { stream.load(&self.source, members, true) };
                    strided!(block, index < parts, {
                        let part = Part {
                            members,
                            logits: stream.widen(&self.source),
                        };
                        members = members_of(group_of((index + THREADS).min(parts - 1)));
                        // SAFETY: as above.
                        unsafe { stream.load(&self.source, members, index + THREADS < parts) };
                        visit(&mut state, &part);
                    });
                }
            } else {
                strided!(block, index < parts, {
                    visit(&mut state, &self.open(members_of(group_of(index))));
                });
            }
            if window == 0 {
                // The last threads are the likeliest to have had no part.
                let mut place = THREADS - 1 - block.thread;
                while place < self.entries {
                    thread::do_not_unroll();
                    visit_entry(&mut state, self.entry_key(place));
                    place += THREADS;
                }
            }
            thread::sync_threads();
            window += WINDOW;
            if self.long_maxima.is_none() | (window >= self.groups) {
                return state;
            }
        }
    }

    #[inline(always)]
    fn queue_groups(&self, block: &Block, window: u32, opens: &impl Fn(u32, f32) -> bool) {
        // Bit `4 * round + i` stands for group `i` of the quad that the thread takes in that round.
        let (mut quad, mut shift, mut bits) = (window / 4 + block.thread, 0, 0);
        while quad < self.groups.min(window + WINDOW) / 4 {
            thread::do_not_unroll();
            let (maxima, mut four) = (self.quad_maxima(quad), 0);
            each!(|i in 4| four |= u32::from(opens(4 * quad + i as u32, maxima[i])) << i);
            (quad, shift, bits) = (quad + THREADS, shift + 4, bits | four << shift);
        }
        if bits != 0 {
            // SAFETY: the last sweep ended with a barrier, as did the load of the maxima.
            let mut place = unsafe { block.queued.reserve(bits.count_ones()) };
            for_each_bit(
                bits,
                #[inline(always)]
                |bit| {
                    let group = 4 * (bit / 4 * THREADS + block.thread) + bit % 4;
                    // SAFETY: a window's groups fit the queue, and each gets a place of its own.
                    unsafe { QUEUE.set(place, group as u16) };
                    place += 1;
                },
            );
        }
    }

    /// Loads and edits a part.
    #[inline(always)]
    fn open(&self, members: Members) -> Part {
        let packed = self.source.load(members);
        let ordinary = if self.applies_edits {
            self.edits.ordinary_in(members.group())
        } else {
            0
        };
        let mut part = Part {
            members,
            logits: self.source.widen(packed),
        };
        if self.applies_edits {
            if self.edits.has_dense_bias() {
                members.add_dense_bias(&self.edits.slot, &mut part.logits);
            }
            part.keep(members.bits_of(ordinary));
        }
        if self.has_ceiling() {
            part.keep(!part.kept_by(self.ceiling.ahead()));
        }
        part
    }
}
