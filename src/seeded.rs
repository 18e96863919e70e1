//! The configuration of property tests: the same cases on every run, unless `PROPTEST_RNG_SEED` asks for others.

use proptest::test_runner::{Config, RngSeed};

pub fn config() -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    Config { rng_seed, ..config }
}
