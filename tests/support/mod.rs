//! What the test binaries share.

use proptest::test_runner::{Config, RngSeed};

/// One case in this many is run. `.ci/run` runs them all, and a plain `cargo test` a tenth.
pub fn stride() -> u32 {
    std::env::var_os("ORCHSTATE_THOROUGH").map_or(10, |_| 1)
}

/// A seeded run of `cases` cases at most, unless `PROPTEST_CASES` or `PROPTEST_RNG_SEED` asks for
/// another.
pub fn config(cases: u32) -> Config {
    // The default already holds what the environment says.
    let mut config = Config::default();
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases.div_ceil(stride());
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config.failure_persistence = None;
    config
}

/// Every item under `ORCHSTATE_THOROUGH`, and otherwise one in [`stride`].
#[allow(dead_code)]
pub fn sample<I: IntoIterator>(items: I) -> impl Iterator<Item = I::Item> {
    items.into_iter().step_by(stride() as usize)
}
