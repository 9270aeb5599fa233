//! What a draw must be, on every back end. `docs/testing.md` has the map.

mod definition;
mod references;

use std::fmt::Debug;

use sampler_host::{SamplingParams, SamplingParamsBuilder};
use sampler_tests::Backend;

/// Temperature 1 and no filter.
fn sampling(seed: u64) -> SamplingParamsBuilder {
    SamplingParams::builder().temperature(1.0).seed(seed)
}

/// The one result that `work` must give on all the back ends.
#[track_caller]
fn agreed<T: PartialEq + Debug>(
    backends: impl IntoIterator<Item = Backend>,
    mut work: impl FnMut(Backend) -> T,
) -> T {
    let mut backends = backends.into_iter();
    let first = backends.next().expect("there is a back end");
    let result = work(first);
    for backend in backends {
        assert_eq!(work(backend), result, "{backend:?} differs from {first:?}");
    }
    result
}
