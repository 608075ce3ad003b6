//! The binary, driven as its users drive it.

mod against_perf;
mod damage;
mod known_answers;
mod metrics;
mod perf_flags;
mod pods;
mod recordings;
mod serving;
mod support;
mod usage;
