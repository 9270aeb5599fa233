//! The simulator, tested from outside through cust.
//!
//! On a real card, the tests of results check that the expected values are a card's. Those that
//! need the simulator's checks or controls say that they are skipped.

/// The simulator's controls. On a card the test ends here.
macro_rules! simulator {
    () => {
        match sampler_simulator_control::Simulator::get_or_skip() {
            Some(simulator) => simulator,
            None => return,
        }
    };
}

/// Makes a raw driver call, and gives its result.
macro_rules! cu {
    ($name:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: the tests pass host memory that is live and of the stated size. Handles and
        // device addresses that are bad on purpose go only to the simulator, which checks them.
        unsafe { cust::sys::$name($($argument),*) }
    };
}

/// Makes a raw driver call that must succeed.
macro_rules! ok {
    ($($call:tt)+) => {
        assert_eq!(cu!($($call)+), cust::sys::CUresult::CUDA_SUCCESS)
    };
}

mod collectives;
mod controls;
mod faults;
mod refusals;
mod rig;
mod rustc;
mod scalars;
mod sm80;
mod streams;
