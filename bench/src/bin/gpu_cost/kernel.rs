//! A kernel as compiled for sm_90, and how much of a multiprocessor it can fill.

use sampler_simulator_control::Cost;
use serde::Deserialize;

/// The most warps on a multiprocessor.
const WARPS: u32 = 64;

/// What `ptxas` and `nvdisasm` say of a kernel.
#[derive(Debug, Default, Deserialize)]
pub struct Compiled {
    pub name: String,
    pub registers: u32,
    pub shared_bytes: u32,
    /// Stack and spills.
    pub local_bytes: u32,
    /// The most 128-bit global loads that are issued before the result of any is used.
    pub wide_loads_in_flight: u32,
}

impl Compiled {
    /// Static and dynamic shared memory for a block of this launch.
    pub fn shared_bytes(&self, launch: &Cost) -> u32 {
        self.shared_bytes + launch.dynamic_shared_bytes
    }

    /// The share of a multiprocessor's warps that blocks of this launch can fill.
    pub fn occupancy(&self, launch: &Cost) -> f64 {
        f64::from(self.resident_blocks(launch) * warps_of(launch)) / f64::from(WARPS)
    }

    /// How many blocks of this launch fit a multiprocessor at once.
    pub fn resident_blocks(&self, launch: &Cost) -> u32 {
        const BLOCKS: u32 = 32;
        const PARTITIONS: u32 = 4;
        const REGISTERS_IN_PARTITION: u32 = 16_384;
        const SHARED_BYTES: u32 = 228 << 10;
        const RESERVED_SHARED_BYTES: u32 = 1 << 10;

        let warps = warps_of(launch);
        let warp_registers = (self.registers.max(1) * 32).next_multiple_of(256);
        let shared = (self.shared_bytes(launch) + RESERVED_SHARED_BYTES).next_multiple_of(128);
        (WARPS / warps)
            .min(BLOCKS)
            .min(REGISTERS_IN_PARTITION / warp_registers * PARTITIONS / warps)
            .min(SHARED_BYTES / shared)
    }
}

fn warps_of(launch: &Cost) -> u32 {
    launch.block.iter().product::<u32>().div_ceil(32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn occupancy_follows_the_scarcest_resource() {
        let occupancy = |registers, threads, dynamic_shared_bytes| {
            let launch = Cost {
                block: [threads, 1, 1],
                dynamic_shared_bytes,
                ..Cost::default()
            };
            Compiled {
                registers,
                ..Compiled::default()
            }
            .occupancy(&launch)
        };
        assert_eq!(occupancy(32, 128, 0), 1.0);
        assert_eq!(occupancy(32, 32, 0), 0.5);
        assert_eq!(occupancy(85, 128, 0), 20.0 / 64.0);
        assert_eq!(occupancy(32, 256, 100 << 10), 0.25);
    }
}
