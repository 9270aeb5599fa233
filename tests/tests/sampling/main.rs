//! What a draw must be, on every back end. `docs/testing.md` has the map.

mod allocation;
mod allowed_ids;
mod definition;
mod dry;
mod filters;
mod frequencies;
mod growth;
mod interface;
mod invariance;
mod known_faults;
mod limits;
mod lone;
mod malformed;
mod mirostat;
mod ngrams;
mod references;
mod refusals;
mod scoring;
mod serving;
mod sessions;
mod speculation;

use std::fmt::{Debug, Display};

use sampler_host::{Capacity, Draws, RowError, SamplingParams, SamplingParamsBuilder};
use sampler_tests::Backend;
use sampler_tests::generate::RequestRecipe;

const BAN: f32 = f32::NEG_INFINITY;

/// Room for any generated request, and for a session's tokens.
fn roomy(vocab: usize, slots: usize) -> Capacity {
    let capacity = Capacity::new(vocab)
        .slots(slots)
        .history(RequestRecipe::MAX_HISTORY + 256);
    capacity
        .logprobs(1024)
        .embedding_bias(true)
        .draft_len(3)
        .processed_rows(slots)
}

fn tokens(draws: &Draws) -> Vec<Result<u32, RowError>> {
    draws.tokens().collect()
}

#[track_caller]
fn assert_refused<T>(result: Result<T, impl Display>, words: &str) {
    let Err(error) = result else {
        panic!("no refusal, where {words:?} was due");
    };
    assert!(
        error.to_string().contains(words),
        "\"{error}\" does not say {words:?}"
    );
}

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
