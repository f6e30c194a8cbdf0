//! What the test binaries share.

use proptest::test_runner::{Config, RngSeed};

/// A quick, seeded run of `cases` cases, unless `PROPTEST_CASES` or `PROPTEST_RNG_SEED` asks for
/// another.
pub fn config(cases: u32) -> Config {
    // The default already holds what the environment says.
    let mut config = Config::default();
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config.failure_persistence = None;
    config
}
