//! One step of one sequence, as a series of passes over its row.
//!
//! The rules live here, once. A back end supplies only the passes, as a [`Row`]. On the GPU a whole
//! block runs this code together, every thread with the same values, so everything is inlined.

mod draw;
mod filter;
mod job;
mod logprobs;
mod nucleus;
mod row;
mod select;
mod step;

pub use draw::race_lazily;
pub use filter::min_p_cut;
pub use job::{Job, Task};
pub use row::{Crossing, Measure, Prospects, RoughMass, Row, Sweep};
pub use select::{LIST_CAPACITY, MAX_SHORTLIST, bisect};
pub use step::{Choice, Report, check, commit, filter_and_draw, report, step};
