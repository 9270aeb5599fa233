//! Test-only Rust kernels. `cargo xtask ptx` builds them exactly as it builds the shipped ones.
#![no_std]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(abi_ptx, stdarch_nvptx, asm_experimental_arch, link_llvm_intrinsics),
    feature(core_float_math),
    allow(internal_features)
)]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

#[cfg(target_arch = "nvptx64")]
mod device;
#[cfg(target_arch = "nvptx64")]
mod generators;
pub mod medley;

// The product's own source. Depending on its crate would bring in its kernels too.
#[cfg(target_arch = "nvptx64")]
#[allow(dead_code, unexpected_cfgs)]
#[path = "../../../../sampler-kernels/src/philox.rs"]
mod philox;
#[cfg(target_arch = "nvptx64")]
#[path = "../../../../sampler-kernels/src/xorwow.rs"]
mod xorwow;
