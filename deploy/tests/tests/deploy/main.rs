//! The rules, chart and packages against the real programs that use them, all on loopback.
//!
//! `cargo xtask test deploy` fetches those programs, and names each in an `SPE_TEST_*` variable.

/// The path in a variable, or else a return from the test, which says that it was skipped.
macro_rules! need {
    ($variable:literal) => {
        match crate::support::path_in($variable) {
            Some(path) => path,
            None => return,
        }
    };
}

mod alerting;
mod chart;
mod cluster;
mod history;
mod packages;
mod rules;
mod spike;
mod support;
mod tarball;
