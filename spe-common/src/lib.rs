//! What the agent shares with its eBPF programs and its build tool.

#![no_std]

mod parts;
mod switch;

pub use parts::implements_spe;
pub use switch::{BYTES_PER_SWITCH, MAX_COUNTERS, Switch};
