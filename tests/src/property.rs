//! Runs a property over seeded cases.

use std::hash::{DefaultHasher, Hash, Hasher};

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::Backend;

/// The simulator gets one case for this many on the other back ends.
const SIMULATED_SHARE: u32 = 6;

/// Where a run of cases goes, and how large they may be.
#[derive(Clone, Debug)]
pub struct Scope {
    /// The back ends to compare, the fastest CPU first.
    pub backends: Vec<Backend>,
    /// The largest vocabulary to generate.
    pub max_vocab: usize,
}

impl Scope {
    /// Whether the simulator is among the back ends.
    pub fn is_simulated(&self) -> bool {
        self.backends.iter().any(|backend| backend.is_simulated())
    }
}

fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name).map_or(default, |text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}"))
    })
}

/// What multiplies the cases and the draws: `SAMPLER_TEST_DEPTH`, or 1.
pub fn depth() -> u32 {
    setting("SAMPLER_TEST_DEPTH", 1).max(1)
}

/// Checks `property`, which panics to fail, on `cases` values, and shrinks the first that fails.
///
/// The values follow from the test's name and `SAMPLER_TEST_SEED`.
pub fn for_all<S: Strategy>(
    cases: u32,
    strategy: impl Fn(&Scope) -> S,
    property: impl Fn(&Scope, S::Value),
) {
    let run = |cases: u32, scope: Scope| {
        let mut seed = DefaultHasher::new();
        (
            std::thread::current().name(),
            setting("SAMPLER_TEST_SEED", 0),
        )
            .hash(&mut seed);
        let mut runner = TestRunner::new(Config {
            cases: cases.saturating_mul(depth()),
            rng_seed: RngSeed::Fixed(seed.finish()),
            failure_persistence: None,
            max_shrink_iters: 200,
            ..Config::default()
        });
        let result = runner.run(&strategy(&scope), |value| {
            property(&scope, value);
            Ok(())
        });
        result.unwrap_or_else(|failure| panic!("{failure}\non {:?}", scope.backends));
    };
    run(
        cases,
        Scope {
            backends: Backend::all()
                .filter(|backend| !backend.is_simulated())
                .collect(),
            max_vocab: 20_000,
        },
    );
    if let Some(simulated) = Backend::all().find(|backend| backend.is_simulated()) {
        let backends = vec![Backend::fastest(), simulated];
        run(
            cases.div_ceil(SIMULATED_SHARE),
            Scope {
                backends,
                max_vocab: 9_000,
            },
        );
    }
}
