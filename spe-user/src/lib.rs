//! Per-container cache-line contention metrics from Arm's Statistical Profiling Extension.

mod model;
mod source;
