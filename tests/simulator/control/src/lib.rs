//! Lets a test read the simulator's counters and faults, and make its calls fail.
//!
//! Every control concerns the calling thread alone, so tests can run side by side.
//!
//! ```
//! use sampler_simulator_control::Simulator;
//!
//! if let Some(simulator) = Simulator::get() {
//!     simulator.reset_counters();
//!     // Enqueue a step here.
//!     assert_eq!(simulator.calls().waits, 0);
//! }
//! ```

#[doc(hidden)]
pub mod abi;

use std::io::Write;
use std::mem::MaybeUninit;
use std::slice;
use std::sync::OnceLock;

pub use abi::{Calls, Cost, Failing, LineCount, Live};
use libloading::Library;

/// Comes before the name of a test that did not run on a card.
pub const SKIPPED: &str = "SKIPPED, since it needs the simulator: ";

/// One launch that has run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The kernel's name.
    pub kernel: String,
    /// Its shape and counters.
    pub cost: Cost,
    /// The PTX lines that ran, in order. Empty unless [`Simulator::set_profiling`] was on.
    pub profile: Vec<LineCount>,
}

/// For a test that returns early, which Rust's test runner would count as passed. This writes a line
/// that starts with [`SKIPPED`], which `cargo xtask test` and `gpu-check` count and report.
pub fn say_skipped() {
    let thread = std::thread::current();
    let line = format!("\n{SKIPPED}{}\n", thread.name().unwrap_or("a test"));
    // Unlike `eprintln!`, this gets past the runner's capture.
    _ = std::io::stderr().write_all(line.as_bytes());
}

/// The controls of the simulator that this process runs on.
pub struct Simulator {
    reset_counters: extern "C" fn(),
    calls: extern "C" fn() -> Calls,
    live: extern "C" fn() -> Live,
    launch: extern "C" fn(usize, &mut MaybeUninit<abi::RawLaunch>) -> bool,
    set_profiling: extern "C" fn(bool),
    set_seed: extern "C" fn(u64),
    fail_nth: extern "C" fn(Failing, u64),
    cancel_failure: extern "C" fn() -> bool,
    take_fault: unsafe extern "C" fn(*mut u8, usize) -> usize,
    _library: Library,
}

impl Simulator {
    /// The simulator, or `None` if `libcuda.so.1` is a real driver or is missing.
    pub fn get() -> Option<&'static Self> {
        static SIMULATOR: OnceLock<Option<Simulator>> = OnceLock::new();
        SIMULATOR.get_or_init(Self::load).as_ref()
    }

    /// The simulator, for a test that cannot run without it and returns on `None`.
    /// It then [says that it is skipped](say_skipped).
    pub fn get_or_skip() -> Option<&'static Self> {
        let simulator = Self::get();
        if simulator.is_none() {
            say_skipped();
        }
        simulator
    }

    fn load() -> Option<Self> {
        // SAFETY: loading a CUDA driver has no preconditions. Only the simulator exports these
        // names, with the fields' signatures, and `_library` keeps the functions loaded.
        unsafe {
            let library = Library::new("libcuda.so.1").ok()?;
            Some(Self {
                reset_counters: *library.get(b"simulator_reset_counters").ok()?,
                calls: *library.get(b"simulator_calls").ok()?,
                live: *library.get(b"simulator_live").ok()?,
                launch: *library.get(b"simulator_launch").ok()?,
                set_profiling: *library.get(b"simulator_set_profiling").ok()?,
                set_seed: *library.get(b"simulator_set_seed").ok()?,
                fail_nth: *library.get(b"simulator_fail_nth").ok()?,
                cancel_failure: *library.get(b"simulator_cancel_failure").ok()?,
                take_fault: *library.get(b"simulator_take_fault").ok()?,
                _library: library,
            })
        }
    }

    /// Zeroes [`calls`](Self::calls), and records [`launches`](Self::launches) from here on.
    pub fn reset_counters(&self) {
        (self.reset_counters)();
    }

    /// The driver calls made since the last reset.
    pub fn calls(&self) -> Calls {
        (self.calls)()
    }

    /// What this thread has created and nobody has released.
    pub fn live(&self) -> Live {
        (self.live)()
    }

    /// The launches enqueued since the last reset, a graph's included. Runs those still pending.
    pub fn launches(&self) -> Vec<Launch> {
        let launch = |index| {
            let mut raw = MaybeUninit::uninit();
            // SAFETY: `true` means that `raw` was filled in. Its pointers hold until this thread
            // resets its counters, and what they point to is copied at once.
            (self.launch)(index, &mut raw).then(|| unsafe {
                let raw = raw.assume_init();
                let name = slice::from_raw_parts(raw.name, raw.name_len);
                Launch {
                    kernel: String::from_utf8_lossy(name).into_owned(),
                    cost: raw.cost,
                    profile: slice::from_raw_parts(raw.profile, raw.profile_len).to_vec(),
                }
            })
        };
        (0..).map_while(launch).collect()
    }

    /// Turns [`Launch::profile`] on or off for later launches.
    pub fn set_profiling(&self, on: bool) {
        (self.set_profiling)(on);
    }

    /// Seeds the order of blocks, warps and atomics in later launches.
    pub fn set_seed(&self, seed: u64) {
        (self.set_seed)(seed);
    }

    /// Makes the `n`th next call of a kind fail, once. The very next one is 1.
    pub fn fail_nth(&self, kind: Failing, n: u64) {
        (self.fail_nth)(kind, n);
    }

    /// Withdraws an injected failure. `true` if it had not happened yet, which ends a sweep over
    /// `n`.
    pub fn cancel_failure(&self) -> bool {
        (self.cancel_failure)()
    }

    /// The message of the pending device fault, or else of the last refused call.
    ///
    /// A fault fails every wait, and drops the thread's later work, until it is taken.
    pub fn take_fault(&self) -> Option<String> {
        let mut message = vec![0; 4096];
        // SAFETY: the simulator writes at most the given number of bytes.
        let len = unsafe { (self.take_fault)(message.as_mut_ptr(), message.len()) };
        (len > 0).then(|| String::from_utf8_lossy(&message[..len]).into_owned())
    }
}
