//! One step of one sequence, as a series of passes over its row.
//!
//! The rules live here, once. A back end supplies only the passes, as a [`Row`]. On the GPU a whole
//! block runs this code together, every thread with the same values, so everything is inlined.

mod draw;
mod field;
mod filter;
mod job;
mod logprobs;
mod mirostat;
mod nucleus;
mod row;
mod select;
mod step;
mod typical;

pub use draw::race_lazily;
pub use field::cut_at_gap;
pub use job::{Job, Task};
pub use mirostat::mu_at;
pub use row::{Crossing, Measure, Prospects, RoughMass, Row, Sweep};
pub(crate) use select::shortlist;
pub use select::{LIST_CAPACITY, MAX_SHORTLIST, bisect};
pub use step::{Choice, Report, check, commit, draw_from_shortlist, filter_and_draw, report, step};
