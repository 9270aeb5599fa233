//! Tests of the public interface, in one binary so that it links once.

#[cfg(feature = "guided")]
mod grammars;
#[cfg(feature = "tokenizers")]
mod hugging_face;
mod params;
mod stops;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    }
}

#[track_caller]
fn assert_refused<T>(result: sampler_decode::Result<T>, words: &str) {
    match result {
        Ok(_) => panic!("accepted, but expected an error with {words:?}"),
        Err(error) => assert!(
            error.to_string().contains(words),
            "{words:?} not in: {error}"
        ),
    }
}
