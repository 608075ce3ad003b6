//! The detector as a whole, on simulated samples.

mod accuracy;
pub mod scenarios;
pub mod trace;
