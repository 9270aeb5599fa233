//! The CPU back end.
//!
//! `sampler` checks a call, `round` and `threads` hand its rows out, and a `workspace` runs the plan
//! of a step on each. `row` offers the plan its passes, which are the other modules.

mod floor;
mod isa;
mod merge;
mod overlay;
mod race;
mod round;
mod row;
mod sampler;
mod scan;
mod shard;
mod sort;
mod source;
mod spread;
#[cfg(test)]
mod tests;
mod threads;
mod view;
mod weigh;
mod workspace;

pub use isa::InstructionSet;
pub use sampler::CpuSampler;
pub use threads::Threads;
pub(crate) use workspace::{Input, Workspace};
