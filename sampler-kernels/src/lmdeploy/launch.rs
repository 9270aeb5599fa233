//! The arguments of the kernels of LMDeploy's interface.

use super::StateKind;
use crate::launch::{Address, Rows, StepArgs};
use crate::outcome::{Kept, Outcome};
use crate::plan::LIST_CAPACITY;
use crate::rank::Key;

/// Consecutive token ids whose kept ones a block sorts.
pub const SORT_TILE: u32 = LIST_CAPACITY;
/// Runs that one launch merges into one. Two launches then serve any vocabulary in use.
pub const MERGE_WAYS: u32 = 16;

/// Each pair's kept keys, as sorted runs. A run covers whole tiles, and starts where they do.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Runs {
    /// [`SORT_TILE`] elements for each tile of each pair.
    pub keys: Address<Key>,
    /// The length of each run, with room for as many to a pair as it has tiles.
    pub lengths: Address<u32>,
}

/// The argument of `sort_tiles`, which has a block for each tile of each pair.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TileSort {
    /// A step that has described its pairs.
    pub step: StepArgs,
    /// Takes a run for each tile.
    pub runs: Runs,
}

/// The argument of `merge_runs`, which has the same grid.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Merge {
    /// The runs to merge.
    pub from: Runs,
    /// Takes the longer runs, unless each pair has only one. That goes to the arrays below.
    pub to: Runs,
    /// The tiles that a run of `from` covers.
    pub run_tiles: u32,
    /// Elements from one row of `indices` to the next.
    pub stride: u32,
    /// The step's descriptions.
    pub described: Address<Kept>,
    /// The step's outcomes.
    pub outcomes: Address<Outcome>,
    /// Takes each pair's probabilities.
    pub probabilities: Rows,
    /// Takes their token ids.
    pub indices: Address<i32>,
    /// Takes their number.
    pub kept: Address<i32>,
    /// Takes each pair's status.
    pub statuses: Address<u32>,
}

/// An array of cuRAND's states.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct States {
    /// The first.
    pub start: Address<u8>,
    /// Their type.
    pub kind: StateKind,
}

/// The argument of `seed_states`, which has a thread for each state.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Seeding {
    /// The states.
    pub states: States,
    /// A seed for each.
    pub seeds: Address<u64>,
    /// How many there are.
    pub count: u32,
}

/// The argument of `draw_sorted`, which has a block for each row. Unless stated, an array has an
/// element for each row.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct SortedDraw {
    /// Rows of `stride` probabilities.
    pub probabilities: Rows,
    /// Rows of `stride` token ids.
    pub indices: Address<i32>,
    /// How many columns of a row count.
    pub kept: Address<i32>,
    /// The generators.
    pub states: States,
    /// Takes the token.
    pub output_ids: Address<i32>,
    /// Goes up by 1.
    pub sequence_length: Address<i32>,
    /// Rows of [`LIST_PITCH`](super::LIST_PITCH) logprobs, unless `sampled_nums` is null.
    pub sampled_logprobs: Rows,
    /// Their token ids, likewise.
    pub sampled_indexes: Address<i32>,
    /// Takes the list's length, or is null.
    pub sampled_nums: Address<i32>,
    /// Takes the token's logprob, or is null.
    pub output_logprobs: Address<f32>,
    /// Takes its column, or is null.
    pub output_positions: Address<i32>,
    /// Takes the status.
    pub statuses: Address<u32>,
    /// Columns in a row.
    pub stride: u32,
}
