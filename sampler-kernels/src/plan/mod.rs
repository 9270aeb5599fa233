//! One step of one sequence, as a series of passes over its row.
//!
//! The rules live here, once. A back end supplies only the passes, as a [`Row`]. On the GPU a whole
//! block runs this code in step, every thread with the same values, so everything is inlined.

mod draw;
mod filter;
mod job;
mod logprobs;
mod nucleus;
mod row;
mod select;
mod step;

pub use job::{Job, Task};
pub use row::{Crossing, Measure, Prospects, RoughMass, Row, Sweep};
pub use select::{LIST_CAPACITY, MAX_SHORTLIST, bisect};
pub use step::{Report, commit, step};
