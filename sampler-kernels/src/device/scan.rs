//! The first launch of a step: many blocks read each row once, and summarise its groups.
//!
//! Put simply: for each group, edit its logits, store the largest and, if the whole row is to be
//! weighed, the sum of their shares. Three things make that quick:
//!
//! - A thread starts all its loads at once, before it knows what the slot asks for.
//! - Most rows need only the maxima, which are found without widening the logits.
//! - A token with an entry is left out of its group. Blocks of their own edit the entries, one to
//!   a thread, which spreads evenly however they cluster. `finish` treats each as a lone token.

use super::each::{each, tree};
use super::intrinsics::{float, integer, thread, warp};
use super::pair::{Pair, locate};
use super::part::{ALL, LANES, LEN, Members, Part};
use super::source::{Packed, Source};
use super::words::Words;
use crate::GROUP;
use crate::edit::{BANNED, Edits, is_valid};
use crate::launch::{
    Address, Dtype, SCAN_THREADS, SCAN_TILE, SCAN_WARP_GROUPS, StepArgs, slot_index,
};
use crate::mass::Weigher;
use crate::slot::{Feature, Header};

/// Groups that a warp reads with one load. A thread's parts lie this many groups apart.
const APART: u32 = warp::SIZE / LANES;
/// Parts that a thread holds.
const PARTS: u32 = 4;
const _: () = assert!(SCAN_TILE == SCAN_THREADS * PARTS * LEN as u32 && PARTS == LANES);
const _: () = assert!(SCAN_WARP_GROUPS == PARTS * APART);

/// # Safety
///
/// `step` must be as the host builds it, on a grid of `scan_blocks` by the pairs.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn scan(step: StepArgs) {
    // SAFETY: the caller's promise.
    let pair = unsafe {
        let Ok(found) = locate(&step, thread::block_idx_y()) else {
            return;
        };
        Pair::new(&step, thread::block_idx_y(), found)
    };
    // The tiles have a thread for each group.
    let place = thread::block_idx_x() * SCAN_THREADS + thread::thread_idx_x();
    if thread::block_idx_x() * SCAN_THREADS >= step.groups {
        return edit_entries(&pair, place - step.groups);
    }
    let reader = Reader {
        pair,
        warp_start: place & !(warp::SIZE - 1),
        first_group: (place & !(warp::SIZE - 1)) + place % warp::SIZE / LANES,
        lane: place % LANES,
        last_group: (step.vocab - 1) / GROUP,
    };
    // Each type gets code of its own.
    if pair.model.is_bf16() {
        reader.summarise(pair.model.assume(Dtype::Bf16));
    } else if pair.model.is_f32() {
        reader.summarise(pair.model.assume(Dtype::F32));
    } else {
        reader.summarise(pair.model.assume(Dtype::F16));
    }
}

/// The edits of the pair's slot, given its header.
#[inline(always)]
fn edits_of<'a>(pair: &Pair<'a>, header: &'a Header, is_processed: bool) -> Edits<'a> {
    // SAFETY: `locate` checked the index, and no slot is written during this launch.
    let slot = unsafe { pair.step.slots.view(slot_index(pair.slot), header) };
    Edits::new(slot, is_processed)
}

/// `place` numbers the threads of the blocks that follow the tiles.
#[inline(always)]
fn edit_entries(pair: &Pair, place: u32) {
    // SAFETY: no slot is written during this launch.
    let header = unsafe { pair.load_header::<false>() };
    if (header.state.id == pair.slot) & (place < header.state.entries) {
        let processed = pair.processed();
        let edits = edits_of(pair, &header, processed.is_some());
        let stride = thread::grid_dim_x() * SCAN_THREADS - pair.step.groups;
        // SAFETY: the threads take different entries.
        unsafe { pair.edit_entries(&processed.unwrap_or(pair.model), &edits, place, stride) };
    }
}

/// One thread's share of a tile: a part of each of four groups.
struct Reader<'a> {
    pair: Pair<'a>,
    /// The first of the warp's groups.
    warp_start: u32,
    first_group: u32,
    lane: u32,
    /// The last group of the row.
    last_group: u32,
}

/// Which members of a warp's groups are allowed and have no entry.
struct Ordinary {
    /// Whether any may not be.
    has_exceptions: bool,
    /// A bit for each member of the thread's [own group](Reader::own_group), in two words.
    own: (u32, u32),
}

impl Ordinary {
    /// The bits of the thread's part with this index. `members` is any of the thread's parts.
    #[inline(always)]
    fn bits(&self, index: u32, members: Members) -> u32 {
        let low = warp::shuffle_in_four(self.own.0, index);
        let high = warp::shuffle_in_four(self.own.1, index);
        members.bits_of(u64::from(high) << 32 | u64::from(low))
    }
}

/// A thread's four parts, in registers.
#[derive(Clone, Copy)]
struct Held {
    /// Says how to widen them.
    source: Source,
    packed: [Packed; PARTS as usize],
    /// The thread's part of the row's first group.
    members: Members,
    /// Each part's largest logit, or +inf if one is invalid.
    maxima: [f32; PARTS as usize],
}

/// Where a part's maximum starts once it is edited: at +inf if it held an invalid logit.
#[inline(always)]
fn least_after_edits(max: f32) -> f32 {
    if is_valid(max) { BANNED } else { max }
}

impl Reader<'_> {
    #[inline(always)]
    fn summarise(&self, source: Source) {
        let (pair, task) = (&self.pair, self.pair.step.task);
        let packed = self.load(source);
        // SAFETY: no slot is written during this launch.
        let (header, processed) = (unsafe { pair.load_header::<false>() }, pair.processed());
        let edits = edits_of(pair, &header, processed.is_some());
        let (weighs_raw, weighs_edited) = (
            task.weighs_raw(&header.settings),
            task.weighs_edited(&header.settings),
        );
        let (is_stale, changes_logits) = (
            header.state.id != pair.slot,
            processed.is_some() | edits.has_dense_bias(),
        );
        let mut held = self.hold(source, packed);
        // As one test, these wait for the header once.
        if integer::opaque((is_stale | weighs_raw | weighs_edited | changes_logits).into()) == 0 {
            return self.summarise_edited(held, &edits, false);
        }
        if is_stale {
            return;
        }
        if weighs_raw {
            let summaries = &pair.step.summaries;
            let max = self.merge_own(held.maxima, f32::max);
            let is_edited = edits.has_any() | processed.is_some();
            self.store_own(
                if is_edited {
                    summaries.raw_maxima
                } else {
                    summaries.maxima
                },
                max,
                BANNED,
            );
            let (shares, _) = self.weigh(&mut held, None, Weigher::UNIT, max, false);
            self.store_own(summaries.raw_shares, shares, 0);
            if !(is_edited | weighs_edited) {
                return;
            }
        }
        if !changes_logits {
            self.summarise_edited(held, &edits, weighs_edited);
        } else {
            let changed = match processed {
                Some(processed) => self.hold(processed, self.load(processed)),
                None => self.add_dense_bias(held, &edits),
            };
            self.summarise_edited(
                Held {
                    source: changed.source.assume(Dtype::F32),
                    ..changed
                },
                &edits,
                weighs_edited,
            );
        }
    }

    #[inline(always)]
    fn hold(&self, source: Source, packed: [Packed; PARTS as usize]) -> Held {
        let maxima = each!(|i in 4| source.largest(packed[i]));
        Held {
            source,
            packed,
            members: source.members(0, self.lane),
            maxima,
        }
    }

    /// The parts with their bias, as f32.
    #[inline(always)]
    fn add_dense_bias(&self, mut held: Held, edits: &Edits) -> Held {
        let mut index = 0;
        while index < integer::opaque(PARTS) {
            thread::do_not_unroll();
            let mut logits = held.source.widen(held.packed[0]);
            self.members(&held.source, index)
                .add_dense_bias(&edits.slot, &mut logits);
            let max = least_after_edits(held.maxima[0]).max(tree(logits, f32::max));
            held.packed = rotate(held.packed, each!(|i| logits[i].to_bits()));
            (held.maxima, index) = (rotate(held.maxima, max), index + 1);
        }
        held
    }

    /// The thread's part with this index. The row's last group stands in for those past it, which
    /// keeps the last warp on the same path as the others.
    #[inline(always)]
    fn members(&self, source: &Source, index: u32) -> Members {
        source.members(
            self.last_group.min(self.first_group + index * APART),
            self.lane,
        )
    }

    #[inline(always)]
    fn load(&self, source: Source) -> [Packed; PARTS as usize] {
        if source.has_whole(self.last_group.min(self.warp_start + SCAN_WARP_GROUPS - 1)) {
            // SAFETY: the warp's last group within the row is whole.
            each!(|i in 4| unsafe { source.load_whole(self.members(&source, i as u32)) })
        } else {
            each!(|i in 4| source.load_ragged(self.members(&source, i as u32)))
        }
    }

    /// Of a thread's four groups, the one whose bits it fetches and whose maximum it stores.
    #[inline(always)]
    fn own_group(&self) -> u32 {
        self.first_group + self.lane * APART
    }

    #[inline(always)]
    fn ordinary(&self, edits: &Edits) -> Ordinary {
        let is_in_row = self.warp_start <= self.last_group;
        let unusual = if is_in_row {
            edits.unusual_groups(self.warp_start / warp::SIZE)
        } else {
            0
        };
        let group = self.own_group();
        let is_unusual = (unusual >> (group % warp::SIZE) & 1 != 0) & (group <= self.last_group);
        Ordinary {
            has_exceptions: unusual != 0,
            own: integer::split(if is_unusual {
                edits.ordinary_in(group)
            } else {
                u64::MAX
            }),
        }
    }

    /// Stores the value of the thread's own group, or `empty` if that lies past the end of the row.
    #[inline(always)]
    fn store_own<T>(&self, array: Address<T>, value: T, empty: T) {
        let value = if self.own_group() <= self.last_group {
            value
        } else {
            empty
        };
        // SAFETY: the array covers whole tiles, and each group is one thread's own.
        unsafe { *self.pair.by_group(array).add(self.own_group() as usize) = value };
    }

    /// Merges the four lanes' values for each of four groups, and gives that of the thread's own.
    #[inline(always)]
    fn merge_own<T: Words>(&self, [a, b, c, d]: [T; 4], merge: impl Fn(T, T) -> T) -> T {
        // A lane keeps the half of the values that leads to its own group, and trades the other.
        let trade = #[inline(always)]
        |first: T, second: T, distance: u32| {
            let (kept, traded) = if self.lane & distance == 0 {
                (first, second)
            } else {
                (second, first)
            };
            merge(
                kept,
                traded.map(
                    #[inline(always)]
                    |_, word| warp::shuffle_xor(word, distance),
                ),
            )
        };
        trade(trade(a, b, 1), trade(c, d, 1), 2)
    }

    /// Summarises parts that lack only the mask, and still have the tokens with entries.
    #[inline(always)]
    fn summarise_edited(&self, mut held: Held, edits: &Edits, weighs: bool) {
        let (step, settings) = (self.pair.step, &edits.slot.header.settings);
        let (mut maxima, mut exceptions) = (held.maxima, None);
        if edits.has_mask() | edits.has_entries() {
            let ordinary = self.ordinary(edits);
            if ordinary.has_exceptions {
                let bits = each!(|i in 4| ordinary.bits(i as u32, held.members));
                maxima = each!(|i in 4| float::max_among(least_after_edits(maxima[i]), &held.source.widen(held.packed[i]), bits[i]));
                exceptions = Some(bits);
            }
        }
        let max = self.merge_own(maxima, f32::max);
        self.store_own(step.summaries.maxima, max, BANNED);
        if weighs && settings.has(Feature::WeighsDepths) {
            // A loop of its own, so that the usual one has no more to branch on.
            let of_part = #[inline(always)]
            |part: &Part, max| part.depth_shares(settings.weigher, max);
            let (shares, times_depth) = self.add_up(&mut held, exceptions, max, of_part);
            self.store_own(step.summaries.shares, shares, 0);
            self.store_own(step.summaries.other_sums, times_depth, 0);
        } else if weighs {
            let counts = step.task.describes(settings);
            let (shares, count) = self.weigh(&mut held, exceptions, settings.weigher, max, counts);
            self.store_own(step.summaries.shares, shares, 0);
            if counts {
                let count = warp::sum(if self.own_group() <= self.last_group {
                    count
                } else {
                    0
                });
                if self.own_group() == self.warp_start {
                    // SAFETY: there is a count for each warp, and one of its lanes stores it.
                    unsafe {
                        *self
                            .pair
                            .by_group(step.summaries.other_sums)
                            .add((self.warp_start / SCAN_WARP_GROUPS) as usize) = count
                    };
                }
            }
        }
    }

    /// The sum of the shares of the thread's own group, and how many of its tokens are not banned, if
    /// it `counts`.
    #[inline(always)]
    fn weigh(
        &self,
        held: &mut Held,
        bits: Option<[u32; 4]>,
        weigher: Weigher,
        max: f32,
        counts: bool,
    ) -> (u32, u32) {
        let of_part = #[inline(always)]
        |part: &Part, max| {
            let count = if counts {
                part.reaching(f32::MIN).count_ones()
            } else {
                0
            };
            (part.shares(ALL, weigher, max), count)
        };
        self.add_up(held, bits, max, of_part)
    }

    /// Two sums over the thread's own group, whose maximum is `max`. `of_part` is given each part with
    /// its group's maximum. Members with a 0 in `bits` are left out.
    #[inline(always)]
    fn add_up(
        &self,
        held: &mut Held,
        mut bits: Option<[u32; 4]>,
        max: f32,
        of_part: impl Fn(&Part, f32) -> (u32, u32),
    ) -> (u32, u32) {
        let mut maxima =
            each!(|i in 4| f32::from_bits(warp::shuffle_in_four(max.to_bits(), i as u32)));
        let (mut sums, mut index) = ([(0, 0); 4], 0);
        // One copy of this long code serves the four parts, as fetching it takes longer than running it.
        while index < integer::opaque(PARTS) {
            thread::do_not_unroll();
            let mut part = Part {
                members: held.members,
                logits: held.source.widen(held.packed[0]),
            };
            if let Some(bits) = &mut bits {
                part.keep(bits[0]);
                *bits = rotate(*bits, 0);
            }
            sums = rotate(sums, of_part(&part, maxima[0]));
            // After four rounds the parts are back in their places.
            (held.packed, maxima, index) = (
                rotate(held.packed, held.packed[0]),
                rotate(maxima, 0.0),
                index + 1,
            );
        }
        self.merge_own(sums, |a: (u32, u32), b| (a.0.wrapping_add(b.0), a.1 + b.1))
    }
}

/// Drops the first value and adds a last. A loop goes through an array in this way, because an
/// index would need local memory.
#[inline(always)]
fn rotate<T>([_, b, c, d]: [T; 4], last: T) -> [T; 4] {
    [b, c, d, last]
}
