//! Per-container cache-line contention metrics from Arm's Statistical Profiling Extension.

mod host;
mod inspect;
mod model;
mod report;
mod sharing;
mod source;
mod symbols;
