//! The first launch of a step: many blocks read each row once, and summarise its groups.
//!
//! A token with an entry is left out of its group. Entries are edited one to a thread instead, which
//! spreads evenly however they cluster, and `finish` treats each as a token on its own.

use super::intrinsics::{float, integer, thread, warp};
use super::pair::{Pair, locate};
use super::part::{LANES, LEN, Members, Packed, Source, each};
use crate::GROUP;
use crate::edit::{BANNED, Edits, is_valid};
use crate::launch::{Address, Dtype, SCAN_THREADS, SCAN_TILE, Step, slot_index};
use crate::mass::Weigher;

/// Groups that a warp reads with one load. A thread's parts lie this many groups apart.
const APART: u32 = warp::SIZE / LANES;
/// Parts that a thread holds, all of whose loads are in flight together.
const PARTS: u32 = 4;
const _: () = assert!(SCAN_TILE == SCAN_THREADS * PARTS * LEN as u32 && PARTS == LANES);

/// # Safety
///
/// `step` must be as the host builds it, on a grid of a row's tiles by the pairs.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn scan(step: Step) {
    // SAFETY: the caller's promise.
    let pair = unsafe {
        let Ok(found) = locate(&step, thread::block_idx_y()) else {
            return;
        };
        Pair::new(&step, thread::block_idx_y(), found)
    };
    let (outline, processed) = (pair.outline(), pair.processed());
    if outline.state.id != pair.slot {
        return;
    }
    let view = |header| {
        // SAFETY: no slot is written during this launch.
        let slot = unsafe { step.slots.view(slot_index(pair.slot), header) };
        Edits::new(slot, processed.is_some())
    };
    // SAFETY: as above.
    let (outlined, header) = (view(&outline), unsafe { &*pair.header() });
    let (weighs_raw, weighs_edited) = (
        step.task.weighs_raw(&outline.settings),
        step.task.weighs_edited(&outline.settings),
    );
    let is_masked = outlined.has_mask() | outlined.has_entries();

    let place = thread::block_idx_x() * SCAN_THREADS + thread::thread_idx_x();
    let warp_start = place / warp::SIZE * PARTS * APART;
    let mut tile = Tile {
        pair,
        group: warp_start + place % warp::SIZE / LANES,
        lane: place % LANES,
        last_group: (step.vocab - 1) / GROUP,
    };
    let is_simple = !(processed.is_some() | outlined.has_dense_bias())
        & pair
            .model
            .has_whole(tile.last_group.min(warp_start + PARTS * APART - 1));

    // Most rows come one of the first two ways, so there each type has code of its own.
    macro_rules! by_dtype {
        (|$loaded:ident| $body:expr) => {{
            let run = #[inline(always)]
            |dtype| {
                // SAFETY: the warp's last group within the row is whole.
                let $loaded = unsafe { tile.load_whole(pair.model.assume(dtype)) };
                $body
            };
            match pair.model.dtype() {
                Dtype::F32 => run(Dtype::F32),
                Dtype::F16 => run(Dtype::F16),
                Dtype::Bf16 => run(Dtype::Bf16),
            }
        }};
    }
    if warp_start > tile.last_group {
        tile.pad();
    } else if is_simple & !(weighs_raw | weighs_edited) {
        by_dtype!(|loaded| tile.find_maxima(&loaded, &outlined));
    } else if is_simple & !is_masked & (weighs_raw != weighs_edited)
        && let Some(weigher) = if weighs_raw {
            Weigher::UNIT
        } else {
            header.settings.weigher
        }
        .unscaled()
    {
        let shares = if weighs_raw {
            step.summaries.raw_shares
        } else {
            step.summaries.shares
        };
        by_dtype!(|loaded| tile.weigh(&loaded, weigher, shares));
    } else {
        while tile.group < warp_start + PARTS * APART {
            tile.summarise(processed, &view(header), weighs_raw, weighs_edited);
            tile.group += 2 * APART;
        }
    }
    if place < outline.state.entries {
        let (source, stride) = (
            processed.unwrap_or(pair.model),
            thread::grid_dim_x() * SCAN_THREADS,
        );
        // SAFETY: the threads of the pair's blocks take different entries.
        unsafe { pair.edit_entries(&source, &view(header), place, stride) };
    }
}

/// One thread's share of a tile.
struct Tile<'a> {
    pair: Pair<'a>,
    group: u32,
    lane: u32,
    /// The last group of the row.
    last_group: u32,
}

/// A thread's four parts, as they lie in memory.
struct Loaded {
    source: Source,
    members: [Members; PARTS as usize],
    packed: [Packed; PARTS as usize],
}

impl Loaded {
    #[inline(always)]
    fn part(&self, index: usize) -> Part {
        Part::new(self.members[index], self.source.widen(self.packed[index]))
    }
}

struct Part {
    members: Members,
    logits: [f32; LEN],
    /// The largest, or +inf if one was invalid before any edit.
    max: f32,
}

#[inline(always)]
fn largest(logits: &[f32; LEN]) -> f32 {
    let halve = |values: [f32; LEN]| each!(|i| values[2 * i % LEN].max(values[(2 * i + 1) % LEN]));
    halve(halve(halve(halve(*logits))))[0]
}

impl Part {
    #[inline(always)]
    fn new(members: Members, logits: [f32; LEN]) -> Self {
        Self {
            members,
            logits,
            max: float::infinity_if_nan(largest(&logits), &logits),
        }
    }

    /// What `max` would be after [`keep`](Self::keep).
    #[inline(always)]
    fn max_among(&self, open: u64) -> f32 {
        let least = if is_valid(self.max) { BANNED } else { self.max };
        float::max_among(least, &self.logits, self.members.bits_of(open))
    }

    /// Bans the members whose bits in `open`, which is the group's, are 0.
    #[inline(always)]
    fn keep(&mut self, open: u64) {
        let open = self.members.bits_of(open);
        self.logits = each!(|i| if open & 1 << i != 0 {
            self.logits[i]
        } else {
            BANNED
        });
        self.max = if is_valid(self.max) {
            largest(&self.logits)
        } else {
            self.max
        };
    }

    #[inline(always)]
    fn edit(&mut self, edits: &Edits, vocab: u32) {
        if self.members.group() * GROUP < vocab {
            if edits.has_dense_bias() {
                self.members.add_dense_bias(&edits.slot, &mut self.logits);
            }
            self.keep(edits.ordinary_in(self.members.group()));
        }
    }

    /// The group's maximum, in all of its lanes.
    #[inline(always)]
    fn group_max(&self) -> f32 {
        let merge = |max: f32, distance| {
            max.max(f32::from_bits(warp::shuffle_xor(max.to_bits(), distance)))
        };
        merge(merge(self.max, 1), 2)
    }

    /// The sum of the members' shares.
    #[inline(always)]
    fn shares(&self, weigher: Weigher, group_max: f32) -> u32 {
        let sum = #[inline(always)]
        |weigher: Weigher| {
            let mut sum = 0u32;
            each!(|i| sum = sum.wrapping_add(weigher.share(self.logits[i], group_max)));
            sum
        };
        match weigher.unscaled() {
            Some(unscaled) => sum(unscaled),
            None => sum(weigher),
        }
    }

    /// The sum of the group's shares, in all of its lanes.
    #[inline(always)]
    fn group_shares(&self, weigher: Weigher, group_max: f32) -> u32 {
        let own = self.shares(weigher, group_max);
        let pair = own.wrapping_add(warp::shuffle_xor(own, 1));
        pair.wrapping_add(warp::shuffle_xor(pair, 2))
    }
}

impl Tile<'_> {
    #[inline(always)]
    fn load(&self, source: &Source) -> [Part; 2] {
        let (a, b) = (
            source.members(self.group, self.lane),
            source.members(self.group + APART, self.lane),
        );
        let packed = if source.has_whole(b.group()) {
            // SAFETY: `a` lies before `b`.
            unsafe { [source.load_whole(a), source.load_whole(b)] }
        } else {
            [source.load_ragged(a), source.load_ragged(b)]
        };
        [
            Part::new(a, source.widen(packed[0])),
            Part::new(b, source.widen(packed[1])),
        ]
    }

    /// Stores a value for each of the two groups.
    #[inline(always)]
    fn store<T: Copy>(&self, array: *mut T, [a, b]: [T; 2]) {
        if self.lane < 2 {
            // SAFETY: the array covers whole tiles, and one lane stores for each group.
            unsafe {
                *array.add((self.group + self.lane * APART) as usize) =
                    if self.lane == 0 { a } else { b }
            };
        }
    }

    /// The row's last group stands in for those past it, which keeps the last warp on the fast path.
    ///
    /// # Safety
    ///
    /// All of the warp's groups within the row must be [whole](Source::has_whole).
    #[inline(always)]
    unsafe fn load_whole(&self, source: Source) -> Loaded {
        let part_of = |group| source.members(group, self.lane);
        let last = part_of(self.last_group);
        let members = each!(|i in 4| part_of(self.group + i as u32 * APART).at_most(last));
        Loaded {
            source,
            members,
            // SAFETY: the caller's promise.
            packed: each!(|i in 4| unsafe { source.load_whole(members[i]) }),
        }
    }

    /// Of a thread's four groups, the one whose bits it fetches and whose results it stores.
    #[inline(always)]
    fn own_group(&self) -> u32 {
        self.group + self.lane * APART
    }

    #[inline(always)]
    fn is_own_in_row(&self) -> bool {
        self.own_group() <= self.last_group
    }

    /// Stores `value`, or `empty` for a group past the end of the row.
    #[inline(always)]
    fn store_own_or<T>(&self, array: Address<T>, value: T, empty: T) {
        self.store_own(array, if self.is_own_in_row() { value } else { empty });
    }

    #[inline(always)]
    fn store_own<T>(&self, array: Address<T>, value: T) {
        // SAFETY: the array covers whole tiles, and one lane stores for each group.
        unsafe { *self.pair.by_group(array).add(self.own_group() as usize) = value };
    }

    /// Merges the four lanes' values for each of four groups, and gives that of the thread's own.
    #[inline(always)]
    fn merge_own(&self, [a, b, c, d]: [u32; 4], merge: impl Fn(u32, u32) -> u32) -> u32 {
        // A lane keeps the half of the values that leads to its group, and trades the other.
        let trade = #[inline(always)]
        |first: u32, second: u32, distance: u32| {
            let (kept, traded) = if self.lane & distance == 0 {
                (first, second)
            } else {
                (second, first)
            };
            merge(kept, warp::shuffle_xor(traded, distance))
        };
        trade(trade(a, b, 1), trade(c, d, 1), 2)
    }

    /// Summarises groups that lie past the end of the row.
    #[inline(always)]
    fn pad(&self) {
        let summaries = &self.pair.step.summaries;
        self.store_own(summaries.maxima, BANNED);
        self.store_own(summaries.raw_maxima, BANNED);
        self.store_own(summaries.shares, 0);
        self.store_own(summaries.raw_shares, 0);
    }

    /// Summarises a row without edits, and weighs it.
    #[inline(always)]
    fn weigh(&self, loaded: &Loaded, weigher: Weigher, array: Address<u32>) {
        let mut own_max = 0.0;
        let shares = each!(|i in 4| {
            let part = loaded.part(i);
            let max = part.group_max();
            own_max = if self.lane == i as u32 { max } else { own_max };
            part.shares(weigher, max)
        });
        self.store_own_or(self.pair.step.summaries.maxima, own_max, BANNED);
        self.store_own_or(array, self.merge_own(shares, u32::wrapping_add), 0);
    }

    /// Summarises a row whose only edits are a mask and entries.
    #[inline(always)]
    fn find_maxima(&self, loaded: &Loaded, edits: &Edits) {
        // A warp has 32 groups, so its lanes all get the same word.
        let unusual = edits.unusual_groups(self.group / warp::SIZE);
        let parts = each!(|i in 4| loaded.part(i));
        let mut maxima = each!(|i in 4| parts[i].max);
        if unusual != 0 {
            let is_own_unusual = unusual >> (self.own_group() % warp::SIZE) & 1 != 0;
            let (low, high) = integer::split(if is_own_unusual & self.is_own_in_row() {
                edits.ordinary_in(self.own_group())
            } else {
                u64::MAX
            });
            each!(|i in 4| if unusual >> (i as u32 * APART) & ((1 << APART) - 1) != 0 {
                let low = warp::shuffle_in_four(low, i as u32);
                let high = warp::shuffle_in_four(high, i as u32);
                maxima[i] = parts[i].max_among(u64::from(high) << 32 | u64::from(low));
            });
        }
        let larger = |a, b| f32::from_bits(a).max(f32::from_bits(b)).to_bits();
        let max = self.merge_own(each!(|i in 4| maxima[i].to_bits()), larger);
        self.store_own_or(self.pair.step.summaries.maxima, f32::from_bits(max), BANNED);
    }

    /// Summarises two parts: of the model's own row if it is to be weighed, and the edited row.
    #[inline(always)]
    fn summarise(
        &self,
        processed: Option<Source>,
        edits: &Edits,
        weighs_raw: bool,
        weighs_edited: bool,
    ) {
        let (pair, summaries) = (&self.pair, &self.pair.step.summaries);
        let is_edited = edits.has_any() | processed.is_some();
        let [mut a, mut b] = self.load(&pair.model);
        let mut maxima = [a.group_max(), b.group_max()];
        if weighs_raw {
            let shares = [
                a.group_shares(Weigher::UNIT, maxima[0]),
                b.group_shares(Weigher::UNIT, maxima[1]),
            ];
            self.store(pair.by_group(summaries.raw_shares), shares);
        }
        if is_edited {
            if weighs_raw {
                self.store(pair.by_group(summaries.raw_maxima), maxima);
            }
            if let Some(processed) = processed {
                [a, b] = self.load(&processed.assume(Dtype::F32));
            }
            a.edit(edits, pair.step.vocab);
            b.edit(edits, pair.step.vocab);
            maxima = [a.group_max(), b.group_max()];
        }
        self.store(pair.by_group(summaries.maxima), maxima);
        if weighs_edited {
            let weigher = edits.slot.header.settings.weigher;
            self.store(
                pair.by_group(summaries.shares),
                [
                    a.group_shares(weigher, maxima[0]),
                    b.group_shares(weigher, maxima[1]),
                ],
            );
        }
    }
}
