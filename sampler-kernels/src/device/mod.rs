//! The CUDA kernels. A step is [`scan`], then [`finish`], and no block ever waits for another.

mod block;
mod finish;
pub(crate) mod intrinsics;
mod leaders;
mod list;
mod lmdeploy;
mod pair;
mod part;
mod row;
mod scan;
mod upkeep;
mod view;
