//! The card that is simulated, and the environment variables that change it.
//!
//! Whatever its compute capability, its limits are those of 7.5, the tightest that the PTX must run on.

use std::ffi::CStr;

pub const NAME: &CStr = c"sampler PTX simulator (not a GPU)";
pub const MAX_THREADS: u32 = 1024;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
/// The shared memory of a block whose kernel has asked for more than the default.
pub const MAX_SHARED_BYTES: u64 = 64 << 10;

fn setting(name: &str, default: u64) -> u64 {
    match std::env::var(name) {
        Ok(text) => (text.parse()).unwrap_or_else(|_| panic!("{name} must be a whole number")),
        Err(_) => default,
    }
}

pub fn is_present() -> bool {
    setting("SAMPLER_SIM_DEVICES", 1) > 0
}

/// 1000 times the major version plus 10 times the minor.
pub fn driver_version() -> u32 {
    setting("SAMPLER_SIM_DRIVER_VERSION", 12_090) as u32
}

/// 10 times the major version plus the minor.
pub fn compute_capability() -> u32 {
    setting("SAMPLER_SIM_COMPUTE_CAPABILITY", 80) as u32
}

pub fn default_seed() -> u64 {
    setting("SAMPLER_SIM_SEED", 0)
}

/// The value of a `CUdevice_attribute`.
pub fn attribute(attribute: u32) -> Option<u32> {
    Some(match attribute {
        1 => MAX_THREADS,
        2..=4 => MAX_BLOCK[attribute as usize - 2],
        5..=7 => MAX_GRID[attribute as usize - 5],
        8 => crate::ptx::DEFAULT_SHARED_BYTES as u32,
        10 => 32,     // warp size
        12 => 65_536, // registers per block
        16 => 40,     // multiprocessors
        19 => 1,      // can map host memory
        39 => 1024,   // threads per multiprocessor
        41 => 1,      // unified addressing
        75 => compute_capability() / 10,
        76 => compute_capability() % 10,
        81 | 97 => MAX_SHARED_BYTES as u32, // per multiprocessor, and per block on request
        115 => 0,                           // memory pools
        _ => return None,
    })
}
