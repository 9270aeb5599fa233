//! The first launch of a step: many blocks read each row once, and summarise its groups.
//!
//! A token with an entry is left out of its group. Entries are edited one to a thread instead, which
//! spreads evenly however they cluster, and `finish` treats each as a token on its own.

use super::intrinsics::{float, thread, warp};
use super::pair::{Pair, locate};
use super::part::{self, ALL, LANES, LEN, Members, Source, each};
use crate::GROUP;
use crate::edit::{BANNED, Edits, is_valid};
use crate::launch::{Dtype, SCAN_THREADS, SCAN_TILE, Step, slot_index};
use crate::mass::Weigher;

/// Each thread holds two parts, this many groups apart, to keep several loads in flight.
const APART: u32 = warp::SIZE / LANES;
const _: () = assert!(SCAN_TILE as usize == SCAN_THREADS as usize * 2 * part::LEN);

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
    // SAFETY: no slot is written during this launch.
    let slot = unsafe { step.slots.view(slot_index(pair.slot), &*pair.header()) };
    let processed = pair.processed();
    let edits = Edits::new(slot, processed.is_some());
    let settings = &slot.header.settings;
    if slot.header.state.id != pair.slot {
        return;
    }
    let place = thread::block_idx_x() * SCAN_THREADS + thread::thread_idx_x();
    let tile = Tile {
        pair,
        group: place / warp::SIZE * 2 * APART + place % warp::SIZE / LANES,
        lane: place % LANES,
    };
    let (weighs_raw, weighs_edited) = (
        step.task.weighs_raw(settings),
        step.task.weighs_edited(settings),
    );

    if !(processed.is_some() | edits.has_dense_bias() | weighs_raw | weighs_edited) {
        // Most rows come this way, so each type has code of its own.
        match pair.model.dtype() {
            Dtype::F32 => tile.find_maxima(pair.model.assume(Dtype::F32), &edits),
            Dtype::F16 => tile.find_maxima(pair.model.assume(Dtype::F16), &edits),
            Dtype::Bf16 => tile.find_maxima(pair.model.assume(Dtype::Bf16), &edits),
        }
    } else {
        tile.summarise(processed, &edits, weighs_raw, weighs_edited);
    }
    if place < slot.header.state.entries {
        // SAFETY: the threads of the pair's blocks take different entries.
        unsafe {
            pair.edit_entries(
                &processed.unwrap_or(pair.model),
                &edits,
                place,
                thread::grid_dim_x() * SCAN_THREADS,
            )
        };
    }
}

/// One thread's share of a tile.
struct Tile<'a> {
    pair: Pair<'a>,
    group: u32,
    lane: u32,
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

    #[inline(always)]
    fn edit(&mut self, edits: &Edits, may_have_dense_bias: bool, vocab: u32) {
        if (self.members.group() * GROUP >= vocab) | !is_valid(self.max) {
            return;
        }
        let has_dense_bias = may_have_dense_bias && edits.has_dense_bias();
        if has_dense_bias {
            self.members.add_dense_bias(&edits.slot, &mut self.logits);
        }
        let open = edits.ordinary_in(self.members.group());
        if has_dense_bias | (open != u64::MAX) {
            let open = self.members.bits_of(open) & ALL;
            self.logits = each!(|i| if open & 1 << i != 0 {
                self.logits[i]
            } else {
                BANNED
            });
            self.max = largest(&self.logits);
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

    /// The sum of the group's shares, in all of its lanes.
    #[inline(always)]
    fn group_shares(&self, weigher: Weigher, group_max: f32) -> u32 {
        let sum = |weigher: Weigher| {
            let mut sum = 0u32;
            each!(|i| sum = sum.wrapping_add(weigher.share(self.logits[i], group_max)));
            sum
        };
        let own = match weigher.unscaled() {
            Some(unscaled) => sum(unscaled),
            None => sum(weigher),
        };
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
        let packed = if source.has_whole(b) {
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

    #[inline(always)]
    fn find_maxima(&self, source: Source, edits: &Edits) {
        let step = self.pair.step;
        let [mut a, mut b] = self.load(&source);
        if edits.has_mask() | edits.has_entries() {
            a.edit(edits, false, step.vocab);
            b.edit(edits, false, step.vocab);
        }
        self.store(
            self.pair.by_group(step.summaries.maxima),
            [a.group_max(), b.group_max()],
        );
    }

    /// Summarises the model's own row if it is to be weighed, and the edited row.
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
            a.edit(edits, true, pair.step.vocab);
            b.edit(edits, true, pair.step.vocab);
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
