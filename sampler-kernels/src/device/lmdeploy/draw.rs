//! Drawing from sorted rows, with a block for each, and seeding the generators.

use super::store;
use crate::device::block::{Block, THREADS, Words};
use crate::device::intrinsics::thread;
use crate::device::source::Source;
use crate::launch::MAP_THREADS;
use crate::lmdeploy::launch::{Seeding, SortedDraw};
use crate::lmdeploy::{Choice, LIST_PITCH, Passes, Scale, State, StateKind, choose, magnitude};
use crate::mass::Mass;
use crate::outcome::Status;
use crate::philox::Philox;
use crate::xorwow::Xorwow;

/// Consecutive columns that a thread sums before the block looks for the crossing among them.
const RUN: u32 = 8;

/// Evaluates `$work` with `$state` pointing at one element of `$states`.
macro_rules! with_state {
    ($states:expr, $index:expr, |$state:ident| $work:expr) => {
        match $states.kind {
            StateKind::Philox => {
                let $state = $states.start.cast::<Philox>().at($index as usize);
                $work
            }
            StateKind::Xorwow => {
                let $state = $states.start.cast::<Xorwow>().at($index as usize);
                $work
            }
        }
    };
}

/// # Safety
///
/// Both arrays must have `count` elements, and the grid of `MAP_THREADS` to a block cover them.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn seed_states(seeding: Seeding) {
    let index = thread::block_idx_x() * MAP_THREADS + thread::thread_idx_x();
    if index < seeding.count {
        // SAFETY: the caller's promise, and each thread has its own state.
        unsafe {
            let seed = *seeding.seeds.at(index as usize);
            with_state!(seeding.states, index, |state| *state = State::seeded(seed));
        }
    }
}

/// # Safety
///
/// The arrays must be as `SortedDraw` says, and those that are written must overlap no other.
/// There must be a block like those of `finish` for each row.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn draw_sorted(draw: SortedDraw) {
    // SAFETY: the caller's promise.
    let (row, mut block) = (thread::block_idx_x(), unsafe { Block::new() });
    // SAFETY: the caller's promise. Only the first thread touches the row's single elements.
    unsafe {
        let mut inputs = (0, 0);
        if block.thread == 0 {
            let uniform = with_state!(draw.states, row, |state| (*state).peek_uniform());
            inputs = (*draw.kept.at(row as usize) as u32, uniform.to_bits());
        }
        let (kept, uniform) = block.reduce(inputs, |a, b| (a.0 | b.0, a.1 | b.1));
        let mut columns = Columns {
            source: Source::new(&draw.probabilities, row, draw.stride),
            block,
        };
        let status = match choose(
            &mut columns,
            kept as i32,
            draw.stride,
            f32::from_bits(uniform),
        ) {
            Ok(choice) => {
                publish(&draw, &columns, &choice);
                Status::Ok
            }
            Err(status) => status,
        };
        if columns.block.thread == 0 {
            *draw.statuses.at(row as usize) = status as u32;
        }
    }
}

/// # Safety
///
/// As for [`draw_sorted`], with the block's own choice.
#[inline(always)]
unsafe fn publish(draw: &SortedDraw, columns: &Columns, choice: &Choice) {
    let (row, has_list) = (thread::block_idx_x() as usize, !draw.sampled_nums.is_null());
    // SAFETY: the columns are below `kept`, and each element is written by one thread.
    unsafe {
        let id_of = |column: u32| {
            *draw
                .indices
                .at(row * draw.stride as usize + column as usize)
        };
        let mut entry = columns.block.thread;
        while has_list && entry < choice.listed {
            let column = choice.listed_column(entry);
            let logprob = choice.logprob(columns.probability(column));
            store(&draw.sampled_logprobs, row as u32, entry, logprob);
            *draw
                .sampled_indexes
                .at(row * LIST_PITCH as usize + entry as usize) = id_of(column);
            entry += THREADS;
        }
        if columns.block.thread != 0 {
            return;
        }
        with_state!(draw.states, row, |state| (*state).take_uniform());
        *draw.output_ids.at(row) = id_of(choice.column);
        *draw.sequence_length.at(row) = (*draw.sequence_length.at(row)).wrapping_add(1);
        if has_list {
            *draw.sampled_nums.at(row) = choice.listed as i32;
        }
        if !draw.output_logprobs.is_null() {
            *draw.output_logprobs.at(row) = choice.logprob(columns.probability(choice.column));
        }
        if !draw.output_positions.is_null() {
            *draw.output_positions.at(row) = choice.column as i32;
        }
    }
}

/// A row of probabilities, and the block that reads it.
struct Columns {
    source: Source,
    block: Block,
}

impl Columns {
    #[inline(always)]
    fn probability(&self, column: u32) -> f32 {
        // SAFETY: every column asked for is below a `kept` that `choose` has held against the stride.
        unsafe { self.source.logit(column) }
    }

    /// Merges what `measure` makes of each of the first `len` probabilities.
    #[inline(always)]
    fn fold<T: Words + Default>(
        &mut self,
        len: u32,
        measure: impl Fn(f32) -> T,
        merge: impl Fn(T, T) -> T + Copy,
    ) -> T {
        let (mut own, mut column) = (T::default(), self.block.thread);
        while column < len {
            own = merge(own, measure(self.probability(column)));
            column += THREADS;
        }
        self.block.reduce(own, merge)
    }
}

impl Passes for Columns {
    #[inline(always)]
    fn largest(&mut self, len: u32) -> u32 {
        self.fold(len, magnitude, u32::max)
    }

    #[inline(always)]
    fn total(&mut self, len: u32, scale: Scale) -> Mass {
        self.fold(len, |probability| scale.mass(probability), |a, b| a + b)
    }

    #[inline(always)]
    fn crossing(&mut self, len: u32, scale: Scale, mut target: Mass) -> u32 {
        let mut start = 0;
        // A sorted row has its mass in front, so the first round is usually the last.
        while start < len {
            let first = start + self.block.thread * RUN;
            let run = first..len.min(first + RUN);
            let own = run
                .clone()
                .map(|column| scale.mass(self.probability(column)))
                .sum();
            let (mut ahead, all) = self.block.prefix_sum((len - start).div_ceil(RUN), own);
            if target < all {
                // The sums only grow, so the column is the last one that is not past the target.
                let mut found = 0;
                for column in run {
                    found = if ahead <= target { column } else { found };
                    ahead += scale.mass(self.probability(column));
                }
                return self.block.reduce(found, u32::max);
            }
            (start, target) = (start + THREADS * RUN, target - all);
        }
        0
    }
}
