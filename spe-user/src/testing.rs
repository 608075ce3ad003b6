//! What the unit tests share.

use std::io::{self, Write};
use std::process::Command;

use proptest::test_runner::{Config, RngSeed};

/// Settings under which a property test tries the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Says so, if the test must be skipped for want of this program.
pub fn lacks(program: &str) -> bool {
    let lacks = Command::new(program).arg("--help").output().is_err();
    if lacks {
        writeln!(io::stderr(), "SKIPPED a test: {program} is not on PATH").unwrap();
    }
    lacks
}
