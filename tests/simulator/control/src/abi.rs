//! The types that cross between the simulator and its client.

/// Driver calls that one thread has made since its last reset.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Calls {
    /// Calls that wait for the device, whether or not it was busy. Freeing memory is one.
    pub waits: u64,
    /// Allocations of device or pinned memory.
    pub allocations: u64,
    /// Copies in any direction.
    pub copies: u64,
    /// Asynchronous copies from pageable memory, for which a real driver may wait.
    pub staged_copies: u64,
    /// The bytes of all copies.
    pub copied_bytes: u64,
    /// Memory fills.
    pub fills: u64,
    /// Kernel launches, into a stream or a capture.
    pub launches: u64,
    /// Graph launches.
    pub graph_launches: u64,
}

/// What one thread has created and nobody has released.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Live {
    /// Device and pinned allocations.
    pub allocations: u64,
    /// Loaded modules.
    pub modules: u64,
    /// Streams.
    pub streams: u64,
    /// Events.
    pub events: u64,
    /// Graphs and their instances.
    pub graphs: u64,
    /// The thread's retains of the primary context, less its releases.
    pub context_retains: i64,
}

/// The shape of one launch and what it cost. These are counts, never times.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Blocks in the grid.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Dynamic shared memory per block.
    pub dynamic_shared_bytes: u32,
    /// 32 bytes for each sector of global memory that each warp-level request reads.
    pub bytes_read: u64,
    /// The same for writes. An atomic both reads and writes.
    pub bytes_written: u64,
    /// PTX instructions issued, each counted once however many lanes were active.
    pub warp_instructions: u64,
    /// The most instructions that any one warp issued.
    pub longest_warp_instructions: u64,
    /// The block-wide barriers that this longest warp passed.
    pub longest_warp_barriers: u64,
}

/// How often warps issued the instructions on one line of the PTX.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineCount {
    /// The line, from 1.
    pub line: u32,
    /// Warp instructions.
    pub count: u64,
}

/// The calls among which a failure is injected.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failing {
    /// Device and pinned allocations, with `CUDA_ERROR_OUT_OF_MEMORY`.
    Allocation,
    /// Kernel and graph launches, with `CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES`.
    Launch,
    /// Every call but those that release something or name an error. Calls of neither kind
    /// above fail with `CUDA_ERROR_UNKNOWN`.
    AnyCall,
}

/// A launch's record, borrowed from the simulator until the calling thread's next reset.
#[repr(C)]
pub struct RawLaunch {
    /// The kernel's name, in UTF-8.
    pub name: *const u8,
    /// The name's length in bytes.
    pub name_len: usize,
    /// The profile's entries.
    pub profile: *const LineCount,
    /// Their number.
    pub profile_len: usize,
    /// The launch's counters.
    pub cost: Cost,
}
