//! What the agent shares with its eBPF programs.

#![no_std]

mod switch;

pub use switch::{BYTES_PER_SWITCH, MAX_COUNTERS, Switch};
