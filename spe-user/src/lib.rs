//! Per-container cache-line contention metrics from Arm's Statistical Profiling Extension.
//!
//! Data flows one way, through one module for each stage:
//!
//! ```text
//! source -> decode -> classify -> attribute -> sharing, aggregate -> export, report
//! ```
//!
//! `model` holds the types that they share, and `agent` joins them. The product's interface is
//! its command line, its metrics and its JSON, so this library exports only [`main`].

mod agent;
mod aggregate;
mod attribute;
mod classify;
mod cli;
mod counting;
mod decode;
mod doctor;
mod export;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod governor;
mod host;
mod inspect;
mod model;
mod naming;
mod report;
mod sharing;
mod source;
mod symbols;
#[cfg(test)]
mod testing;

pub use cli::main;
