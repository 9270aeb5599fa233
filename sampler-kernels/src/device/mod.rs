//! The CUDA kernels. A step is [`scan`], then [`finish`], and no block ever waits for another.

mod block;
mod each;
mod finish;
mod floor;
mod histogram;
pub(crate) mod intrinsics;
mod list;
mod lmdeploy;
mod maxima;
mod memory;
mod pair;
mod part;
mod race;
mod radix;
mod row;
mod scan;
mod shard;
mod shortcut;
mod source;
mod spread;
mod sums;
mod top_p;
mod upkeep;
mod view;
mod words;
