//! The test controls. `sampler-simulator-control` documents them.

use std::mem::MaybeUninit;

use sampler_simulator_control::abi::{Calls, Failing, Live, RawLaunch};

use crate::driver::thread::ThreadId;
use crate::driver::{Resource, driver};
use crate::order::Order;

#[unsafe(no_mangle)]
extern "C" fn simulator_reset_counters() {
    let mut driver = driver();
    let thread = driver.thread();
    thread.calls = Calls::default();
    thread.reports.clear();
    thread.resets += 1;
}

#[unsafe(no_mangle)]
extern "C" fn simulator_calls() -> Calls {
    driver().thread().calls
}

#[unsafe(no_mangle)]
extern "C" fn simulator_live() -> Live {
    let mut driver = driver();
    let context_retains = driver.thread().context_retains;
    let count = |resource| {
        let own = (ThreadId::current(), resource);
        driver
            .owners
            .values()
            .filter(|&&owner| owner == own)
            .count() as u64
    };
    Live {
        allocations: count(Resource::Allocation),
        modules: count(Resource::Module),
        streams: count(Resource::Stream),
        events: count(Resource::Event),
        graphs: count(Resource::Graph),
        context_retains,
    }
}

#[unsafe(no_mangle)]
extern "C" fn simulator_launch(index: usize, launch: &mut MaybeUninit<RawLaunch>) -> bool {
    let mut driver = driver();
    let pending = driver.queue.enqueued_by(ThreadId::current());
    driver.complete(pending);
    let Some(report) = driver.thread().reports.get(index) else {
        return false;
    };
    launch.write(RawLaunch {
        name: report.kernel.name.as_ptr(),
        name_len: report.kernel.name.len(),
        profile: report.profile.as_ptr(),
        profile_len: report.profile.len(),
        cost: report.cost,
    });
    true
}

#[unsafe(no_mangle)]
extern "C" fn simulator_set_profiling(on: bool) {
    driver().thread().profiling = on;
}

#[unsafe(no_mangle)]
extern "C" fn simulator_set_seed(seed: u64) {
    driver().thread().order = Order(seed);
}

#[unsafe(no_mangle)]
extern "C" fn simulator_fail_nth(kind: Failing, n: u64) {
    driver().thread().injection = (n > 0).then_some((kind, n));
}

#[unsafe(no_mangle)]
extern "C" fn simulator_cancel_failure() -> bool {
    driver().thread().injection.take().is_some()
}

/// # Safety
///
/// `buffer` must point to `capacity` writable bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn simulator_take_fault(buffer: *mut u8, capacity: usize) -> usize {
    let mut driver = driver();
    let refusal = driver.thread().refusal.take();
    let fault = driver.fault(None).take().map(|fault| fault.error.message);
    let message = fault.or(refusal).unwrap_or_default();
    let len = message.len().min(capacity);
    // SAFETY: the caller's promise, and `len` is at most `capacity`.
    unsafe { buffer.copy_from(message.as_ptr(), len) };
    len
}
