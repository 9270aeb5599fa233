//! The one definition of a draw, which the CPU and the GPU both run, and the device kernels.
//!
//! Applications want `sampler-host`. Apart from the generators, this crate is that library's inside:
//! the two are released together, and nothing else here is a stable interface.
//!
//! Nothing in this crate allocates, and results come from IEEE add, multiply, divide and fused
//! multiply-add alone, so they have the same bits everywhere.
#![no_std]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(
        abi_ptx,
        abi_unadjusted,
        stmt_expr_attributes,
        asm_experimental_arch,
        core_float_math,
        link_llvm_intrinsics,
        stdarch_nvptx
    ),
    allow(internal_features)
)]

#[cfg(feature = "std")]
extern crate std;

#[cfg(target_arch = "nvptx64")]
mod device;
pub mod edit;
pub mod launch;
pub mod lmdeploy;
pub mod mass;
pub mod math;
pub mod noise;
pub mod outcome;
pub mod philox;
pub mod plan;
pub mod race;
pub mod rank;
pub mod shard;
pub mod slot;
pub mod spread;
pub mod xorwow;

/// Consecutive token ids that share one summary and one draw of noise. Part of the definition.
pub const GROUP: u32 = 64;

/// The most tokens a row may have. Keys and sums of mass are sized for it.
pub const MAX_VOCAB: u32 = 1 << 22;

/// Stands where a token id, a slot or a count is absent.
pub const NONE: u32 = u32::MAX;
